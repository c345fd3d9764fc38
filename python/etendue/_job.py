"""One call of a job of the library, and what it leaves in memory."""

import collections
import functools
import json
import math
import re
import sys
import threading
import warnings
import weakref
from collections.abc import Sequence
from typing import Any, ClassVar

from . import _native
from ._arrays import new_frames
from ._files import encoded, refuse_existing
from ._gpu_arrays import gpu_of, is_lazy
from ._inputs import Argument, ImagePart, Parts, Series, TablePart, has_headers, memory_file
from ._labels import labelled
from ._progress import Progress

# Results keep their inputs for a preview. Beyond so many bytes, the oldest let go of theirs.
_KEPT_BYTES = 1 << 30
_DECODER = json.JSONDecoder()
_USER = 4  # Frames up to the user's line, past the call's method, the operation and its wrapper.


def execution(device: str, threads: int | None, memory: str | int | None, call: str = "") -> Any:
    """For the extension. Tasks that name the same `call` give each warning once between them."""
    threads = threads or int(_in_dask_worker())
    return _native.execution(device, threads, "" if memory is None else str(memory), call)


def _in_dask_worker() -> bool:
    """A worker already runs a task on each of its cores."""
    worker = sys.modules.get("distributed.worker")
    return hasattr(getattr(worker, "thread_state", None), "execution_state")


def _with_keywords(message: str) -> str:
    """The library's errors name flags."""
    return re.sub(r"(?<=[ (])--([a-z][\w-]*)", lambda flag: flag[1].replace("-", "_"), message)


def _parsed(text: str) -> dict[str, Any]:
    found: dict[str, Any] = _DECODER.raw_decode(text)[0]
    return found


class Call:
    """A command with its inputs, by place and then by flag, and its other options."""

    def __init__(
        self,
        command: str,
        inputs: dict[str, Any],
        further: dict[str, Any],
        options: dict[str, Any],
        headers: dict[str, Any] | None = None,
        one_grid: bool = True,
        stacks: bool = False,
    ) -> None:
        """With `one_grid`, DataArrays are turned and mirrored as the first is.

        With `stacks`, arrays are a detector's frames.
        """
        self.stacks = stacks
        self.command, self.options, self.one_grid = command, options, one_grid
        self.by_place = len(inputs)
        self.arguments: dict[str, Argument] = {}
        like = None
        for name, value in (inputs | further).items():
            if value is not None or name in inputs:
                each = Series(name, value) if stacks and has_headers(value) else value
                if not isinstance(each, Series):
                    each = Argument(name, value, headers.get(name) if headers else None, like)
                self.arguments[name] = each
                like = each.labels if like is None and one_grid else like
        self.first = self.arguments[next(iter(inputs))]

    @property
    def lazy(self) -> bool:
        """Whether Dask holds any of its pixels."""
        return "dask.array" in sys.modules and any(
            is_lazy(each.array) for each in self.arguments.values()
        )

    def array(self, name: str) -> Any:
        """An input's pixels, read if need be; None if it was not given."""
        each = self.arguments.get(name)
        return (
            None
            if each is None
            else each.pixels(self.options["hdu"], self.options["ignore_checksums"])
        )

    def device_for(self, device: str) -> str:
        """For arrays on a GPU, 'auto' is that GPU."""
        if device == "auto":
            for each in self.arguments.values():
                if (number := gpu_of(each.array)) is not None:
                    return f"cuda:{number}"
        return device

    def shaped(self, values: Any, frame: bool = False, cards: str = "") -> Any:
        """A map with the shape and labels of the first input, or of one `frame` of it.

        Its `cards` give it a unit.
        """
        first = self.first
        # A scan's result lacks its flats and darks.
        if first.parts and not frame and values.shape != (shape := first.shape):
            values = values.reshape(shape if values.size == math.prod(shape) else values.shape)
        if first.labels is None:
            return values
        array = labelled(values, first.labels, first.value.dims)
        if unit := _native.unit_in_cards(cards):
            array.attrs["units"] = unit
        return array

    def request(self, only_check: bool = False, computed: bool = False, **more: Any) -> Any:
        """For the extension, with `more` options. A check gets Dask's pixels only if `computed`."""
        options = self.options | more
        device, threads, memory = (options.pop(name) for name in ("device", "threads", "memory"))
        settings = execution(self.device_for(device), threads, memory)
        inputs: list[Any] = []
        like = None
        for name, each in self.arguments.items():
            each = each.again(like)
            like = each.labels if like is None and self.one_grid else like
            given = each.for_native(only_check and not computed, self.stacks, settings.memory)
            if len(inputs) < self.by_place:
                inputs.append(given)
            else:
                options[name] = given
        return _native.JobRequest(self.command, inputs, options, settings, only_check)

    def run(
        self,
        *,
        only_check: bool = False,
        on_host: bool = False,
        frames_only: bool = False,
        known: Sequence[str] = (),
        **more: Any,
    ) -> "Products":
        """Maps are arrays of the first input's library, or NumPy's if they are to be `on_host`.

        With `frames_only`, those of another size than its frames are NumPy's. Warnings that are
        `known` are not given again.
        """
        told: list[str] = []
        like = None if on_host else self.first.array

        def allocate(shape: tuple[int, ...], dtype: str) -> Any:
            if frames_only and like is not None:
                follows = shape[1:] == _native.frame_shape(self.first.shape)[1:]
                return new_frames(like if follows else None, shape, dtype)
            return new_frames(like, shape, dtype)

        progress = Progress(self.command)
        try:
            made = _native.run_job(self.request(only_check, **more), allocate, told, progress)
        except (ValueError, OSError) as error:
            error.args = tuple(_with_keywords(a) if isinstance(a, str) else a for a in error.args)
            raise
        finally:
            progress.clear()
            for message in told:
                if message not in known:
                    warnings.warn(message, stacklevel=_USER)
        return Products(self, not only_check, told, *made)


class Products:
    """A job's files and words. What it has not made, it makes by running the job again."""

    _keeping: ClassVar[collections.deque[tuple["weakref.ref[Products]", int]]] = collections.deque()
    _kept_bytes = 0
    _lock = threading.Lock()

    def __init__(
        self,
        call: Call,
        whole: bool,
        told: list[str],
        files: dict[str, list[Any]],
        summary: str,
        details: str,
        read: list[bytes],
        draw: Any,
    ) -> None:
        self._call: Call | None = call
        self.whole, self._draw = whole, draw
        self._texts = summary, details
        self._read = read
        self.warnings = told
        self._table = "catalog" if "catalog" in files else "table" if call.stacks else "output"
        self.files: dict[str, Parts] = {
            flag: [(ImagePart if len(part) == 3 else TablePart)(*part) for part in parts]
            for flag, parts in files.items()
        }

    def __getstate__(self) -> dict[str, Any]:
        """Inputs stay behind, unless they are Dask's."""
        return vars(self) | {"_draw": None, "_call": None if self.whole else self._call}

    def kept(self) -> "Products":
        """For products that outlive their call."""
        assert self._call is not None
        size = 0
        for each in self._call.arguments.values():
            each.anchor()
            size += each.bytes_held if self.whole else 0
        if size == 0:
            return self
        cls = Products
        with cls._lock:
            cls._kept_bytes += size
            while cls._keeping and (cls._kept_bytes > _KEPT_BYTES or not cls._keeping[0][0]()):
                older, bytes_held = cls._keeping.popleft()
                cls._kept_bytes -= bytes_held
                if (products := older()) and products._call:
                    for each in products._call.arguments.values():
                        each.loosen()
            cls._keeping.append((weakref.ref(self), size))
        return self

    @functools.cached_property
    def figures(self) -> dict[str, Any]:
        """The summary and the details of the run as it was, even if it only checked."""
        return _parsed(self._texts[0]) | _parsed(self._texts[1])

    @functools.cached_property
    def summary(self) -> dict[str, Any]:
        return _parsed((self if self.whole else self._again())._texts[0])

    def file(self, flag: str) -> Parts:
        made = self if self.whole and flag in self.files else self._again(**{flag: True})
        if flag not in made.files:
            raise ValueError(f"a result with these options has no {flag}")
        return made.files[flag]

    def images(self, flag: str = "output") -> dict[str, Any]:
        """Arrays by name, in lower case; the main one's may be empty."""
        return {p.name.lower(): p.array for p in self.files[flag] if isinstance(p, ImagePart)}

    def cards(self, name: str = "") -> str:
        """Those of one of the output's `images`."""
        return next(part.cards for part in self.files["output"] if part.name.lower() == name)

    def table(self, flag: str = "output") -> dict[str, Any]:
        return next(part.columns for part in self.files[flag] if isinstance(part, TablePart))

    def write(self, path: Any, overwrite: bool, flag: str | None) -> None:
        name = self._checked(path, overwrite)
        if flag is None:
            flag = self._table if name.lower().endswith((b".csv", b".reg")) else "output"
        memory_file(self.file(flag)).write(name, overwrite, execution("cpu", None, None))

    def preview(self, path: Any, overwrite: bool) -> None:
        name = self._checked(path, overwrite)
        if self._draw is None:
            self._again(preview=name, force=overwrite)
        else:
            files = {flag: memory_file(parts) for flag, parts in self.files.items()}
            self._draw(self._inputs().request(), files, name, overwrite)

    def _checked(self, path: Any, overwrite: bool) -> bytes:
        name = encoded(path)
        refuse_existing(path, overwrite)
        _native.refuse_if_input(name, self._read)
        return name

    def _inputs(self) -> Call:
        if self._call is None:
            raise ValueError("this needs the result's inputs, which were not pickled with it")
        return self._call

    def _again(self, **more: Any) -> "Products":
        return self._inputs().run(known=self.warnings, **more)
