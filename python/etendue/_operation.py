"""What every operation shares: keywords from its parameter table, and where it runs."""

import dataclasses
import functools
import importlib
import inspect
import sys
from collections.abc import Callable, Collection, Iterable
from typing import Any, ParamSpec, TypeVar

import numpy as np

from . import _native
from ._card import card_of, is_lazy
from ._labels import check_labels

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")

# These take Dask arrays chunk by chunk. The others compute them first.
_CHUNKED = {"curvature", "despeckle", "hog", "normalize", "rht"}

_EXECUTION_HELP = """\
device : str, default 'auto'
    'auto', 'cpu', 'cuda[:N]' or 'opencl[:N]'. One that is named and absent is an error.
    Large work is shared among several, as in 'cuda:0,cuda:1', or 'all' the GPUs.
    For CuPy or PyTorch arrays on a GPU, 'auto' is that GPU, and maps come back as such arrays.
threads : int, optional
    CPU threads; all by default, and one in a Dask task.
memory : str or int, optional
    Working memory to stay within, as in '2G'."""


def execution(device: str, threads: int | None, memory: str | int | None) -> Any:
    """The settings of one call, for the extension."""
    threads = threads or int(_in_dask_worker())
    return _native.execution(device, threads, "" if memory is None else str(memory))


def _in_dask_worker() -> bool:
    """A worker already runs a task on each of its cores."""
    worker = sys.modules.get("distributed.worker")
    return hasattr(getattr(worker, "thread_state", None), "execution_state")


def _works_in_chunks(name: str, arguments: Iterable[Any]) -> bool:
    def lazy(value: Any) -> bool:
        vector_field = name == "hog" and isinstance(value, tuple | list) and len(value) == 2
        return any(map(is_lazy, value if vector_field else [value]))

    return name in _CHUNKED and "dask.array" in sys.modules and any(map(lazy, arguments))


@dataclasses.dataclass(frozen=True)
class TaskSettings:
    """A call's keywords as they travel to each of its Dask tasks."""

    device: str
    threads: int
    memory: str | int | None
    options: dict[str, Any]

    @classmethod
    def of(
        cls,
        device: str = "auto",
        threads: int | None = None,
        memory: str | int | None = None,
        **options: Any,
    ) -> "TaskSettings":
        execution(device, threads, memory)  # A mistake should show now, and not in a worker.
        return cls(device, threads or 1, memory, options)

    def for_native(self) -> tuple[dict[str, Any], Any]:
        return self.options, execution(self.device, self.threads, self.memory)

    def for_plain(self) -> dict[str, Any]:
        return {
            "device": self.device,
            "threads": self.threads,
            "memory": self.memory,
            **self.options,
        }


def operation(
    table: Iterable[tuple[str, Any, str, str]], without: Collection[str] = (), **defaults: Any
) -> Callable[[Callable[Arguments, Returned]], Callable[Arguments, Returned]]:
    """Give a function that takes ``**options`` the keywords of a family's parameter table.

    They join its signature, and its docstring at ``{parameters}``. The function receives every
    one of them as a plain Python value. `without` leaves some out; `defaults` overrides some.
    """
    entries = [
        (name, defaults.get(name, default), text, kind)
        for name, default, text, kind in table
        if name not in without
    ]
    usual = {name: default for name, default, _, _ in entries}

    def decorate(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
        own = inspect.signature(function)
        fixed = [p for p in own.parameters.values() if p.kind != p.VAR_KEYWORD]
        added = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)
            for name, default in usual.items()
        ]
        signature = own.replace(parameters=sorted(fixed + added, key=lambda p: p.kind))

        @functools.wraps(function)
        def call(*args: Arguments.args, **keywords: Arguments.kwargs) -> Returned:
            for name in keywords.keys() - signature.parameters.keys():
                raise TypeError(f"{function.__name__}() has no parameter {name!r}")
            if function.__name__ != "align" and not keywords.get("align"):
                check_labels((*args, *keywords.values()))
            for name, default in usual.items():
                value = keywords.get(name, default)
                if isinstance(value, np.ndarray) and hasattr(value, "unit"):
                    raise TypeError(f"{name} must be given without a unit, not as {value}")
                keywords[name] = (
                    value.tolist() if isinstance(value, np.generic | np.ndarray) else value
                )
            if _works_in_chunks(function.__name__, (*args, *keywords.values())):
                chunked = getattr(importlib.import_module("etendue._dask"), function.__name__)
                lazy: Returned = chunked(*args, **keywords)
                return lazy
            cards = (card_of(value) for value in (*args, *keywords.values()))
            card = next((number for number in cards if number is not None), None)
            if card is not None and keywords.get("device", "auto") == "auto":
                keywords["device"] = f"cuda:{card}"
            return function(*args, **keywords)

        lines = [
            f"{name} : {kind}, {'optional' if default in (None, []) else f'default {default!r}'}\n"
            f"    {text}."
            for name, default, text, kind in entries
        ]
        call.__doc__ = inspect.cleandoc(function.__doc__ or "").replace(
            "{parameters}", "\n".join([*lines, _EXECUTION_HELP])
        )
        call.__dict__["__signature__"] = signature
        return call

    return decorate


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Result:
    """Named results, shown by shape and not by value."""

    def __repr__(self) -> str:
        def show(value: Any) -> str:
            if isinstance(value, np.ndarray) or card_of(value) is not None or is_lazy(value):
                return f"<{value.dtype} {' x '.join(map(str, value.shape))}>"
            return repr(value)

        fields = (
            f"{name}={show(value)}" for name, value in vars(self).items() if value is not None
        )
        return f"{type(self).__name__}({', '.join(fields)})"
