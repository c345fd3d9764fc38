"""Dask arrays as [frame, y, x] chunks with halos. Imported only once such an array is met."""

import dataclasses
import functools
import uuid
from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np
from dask.array.overlap import ensure_minimum_chunksize, overlap_internal
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph
from numpy.typing import DTypeLike, NDArray

from ._arrays import as_frames
from ._gpu_arrays import on_host
from ._job import Call, execution
from ._native import DataError, frame_shape, parameters

Own = tuple[slice, slice, slice]
"""The part of a block that is not halo."""


@dataclasses.dataclass(frozen=True)
class TaskSettings:
    """A call's keywords as they travel to each of its tasks."""

    device: str
    threads: int
    memory: str | int | None
    options: dict[str, Any]
    call: str = dataclasses.field(default_factory=lambda: uuid.uuid4().hex)

    @classmethod
    def of(cls, call: Call, **more: Any) -> "TaskSettings":
        given = call.options
        options = {name: given[name] for name, *_ in parameters(call.command) if name in given}
        return cls(given["device"], given["threads"] or 1, given["memory"], options | more)

    def for_native(self) -> tuple[dict[str, Any], Any]:
        return self.options, execution(self.device, self.threads, self.memory, self.call)

    def for_call(self) -> dict[str, Any]:
        return {
            "device": self.device,
            "threads": self.threads,
            "memory": self.memory,
        } | self.options


def _plain_block(block: Any, dtype: np.dtype[Any], name: str) -> NDArray[Any]:
    """A block may have a mask that its array does not declare."""
    if not np.ma.is_masked(block):
        return np.asarray(block, dtype)
    if dtype.kind != "f":
        raise ValueError(f"{name} has masked pixels, which become NaN: pass array.astype(float)")
    return np.asarray(np.ma.filled(block.astype(dtype), np.nan))


def lazy_frames(array: Any, name: str = "image") -> Any:
    """As `as_frames`, for an array of any kind, without computing anything."""
    wrapped = isinstance(array, list | tuple) or hasattr(array, "uncertainty")  # As CCDData is.
    pixels = da.asanyarray(on_host(array) if wrapped else array)
    if np.isnan(pixels.shape).any():
        raise ValueError(f"{name} has chunks of unknown size: call compute_chunk_sizes() first")
    kind = pixels.dtype
    if isinstance(pixels._meta, np.ma.MaskedArray):
        kind = np.promote_types(kind, np.float32)
    dtype = as_frames(np.zeros([min(n, 1) for n in pixels.shape], kind), name).dtype
    sample = np.empty((0,) * pixels.ndim, dtype.newbyteorder("="))
    plain = pixels.map_blocks(_plain_block, sample.dtype, name, meta=sample)
    return plain.reshape(frame_shape(pixels.shape))


def matching_frames(array: Any, image: Any, name: str) -> Any:
    """A mask or its like, with a frame for each of `image`'s. None passes through."""
    if array is None:
        return None
    frames = lazy_frames(array, name)
    if frames.shape == image.shape:
        return frames
    if frames.shape != (1, *image.shape[1:]):
        raise DataError(f"{name} has shape {np.shape(array)}, but the image has {image.shape}")
    return da.broadcast_to(frames, image.shape, chunks=(image.chunks[0], *frames.chunks[1:]))


def read_again(array: Any) -> Any:
    """The same values from tasks of their own, so that no chunk is held for a second use.

    Dask's `clone` leaves the tasks of a slice or a reshape with their old names, and then fails.
    """
    ending = uuid.uuid4().hex

    def renamed(key: Any) -> Any:
        return (f"{key[0]}-{ending}", *key[1:]) if isinstance(key, tuple) else f"{key}-{ending}"

    keys = set(flatten(array.__dask_keys__()))
    nodes = array.dask.cull(keys).items()
    # Tasks and aliases, but not data, which is in memory anyway.
    tasks = {key: node for key, node in nodes if hasattr(node, "func") or hasattr(node, "target")}
    layer = {renamed(key): key for key in keys}
    for key, task in tasks.items():
        needs = {each: renamed(each) for each in (key, *task.dependencies) if each in tasks}
        layer[renamed(key)] = task.substitute(needs, key=renamed(key))
    graph = HighLevelGraph.from_collections(renamed(array.name), layer, [array])
    return da.Array(graph, renamed(array.name), array.chunks, meta=array._meta)


def block_frames(block: NDArray[Any] | None) -> Any:
    """For the extension. Unlike in a user's array, an axis of length 1 is no dummy."""
    return None if block is None else np.require(block, requirements=["C", "A"])


def _run_block(
    task: Callable[..., Any],
    present: list[bool],
    chunks: tuple[tuple[int, ...], ...],
    halo: int,
    *blocks: Any,
    block_id: tuple[int, ...],
) -> Any:
    own, corner = [], []
    for axis, (sizes, index) in enumerate(zip(chunks, block_id, strict=True)):
        before = halo if axis > 0 and index > 0 else 0
        own.append(slice(before, before + sizes[index]))
        corner.append(sum(sizes[:index]) - before)
    given = iter(blocks)
    return task(tuple(own), tuple(corner), *(next(given) if there else None for there in present))


def _fill_block(
    task: Callable[..., None], names: list[str], own: Own, corner: Any, image: Any, *more: Any
) -> dict[str, Any]:
    maps = {name: np.empty(image.shape, np.float32) for name in names}
    task(maps, block_frames(image), *more)
    return {name: values[own] for name, values in maps.items()}


def _survey_block(
    task: Callable[..., Any], dtype: DTypeLike, own: Own, corner: Any, *blocks: Any
) -> dict[str, Any]:
    return {"figures": np.array(task(own, *map(block_frames, blocks)), dtype).reshape(-1, 1, 1)}


def _pick(part: dict[str, Any], field: str) -> Any:
    return part[field]


class Chunks:
    """How one image is cut. With no `halo`, chunks are whole frames."""

    def __init__(self, frames: Any, halo: int | None) -> None:
        self.halo = halo or 0
        if halo is None and frames.numblocks[1:] != (1, 1):
            frames = frames.rechunk({0: "auto", 1: -1, 2: -1})
        stack, *sides = (tuple(size for size in sizes if size) for sizes in frames.chunks)
        # An edge's chunk, with its one halo, is then as large as the window about a pixel.
        least = self.halo + 1
        self.sizes = (stack, *(ensure_minimum_chunksize(min(least, sum(s)), s) for s in sides))

    def with_halo(self, frames: Any) -> Any:
        """An array of the image's shape, cut as the image is."""
        if frames is None:
            return None
        cut = frames.rechunk(self.sizes)
        depths = {axis: self.halo for axis in (1, 2) if cut.numblocks[axis] > 1 and self.halo}
        return overlap_internal(cut, depths) if depths else cut

    def by_frame(self, values: Any) -> Any:
        """An array [frame, any, any], of which each block gets all that its frames have."""
        return values.rechunk((self.sizes[0], -1, -1))

    def map(self, task: Callable[..., Any], *inputs: Any) -> Any:
        """`task(own, corner, *blocks)` for each chunk. `corner` is where its block starts."""
        present = [each is not None for each in inputs]
        return da.map_blocks(
            functools.partial(_run_block, task, present, self.sizes, self.halo),
            *(each for each in inputs if each is not None),
            token="etendue",
            chunks=self.sizes,
            meta=np.empty((0, 0, 0), object),
        )

    def field(self, parts: Any, name: str, dtype: DTypeLike) -> Any:
        """Joins the arrays that the tasks returned in dicts under `name`."""
        return parts.map_blocks(_pick, name, meta=np.empty((0, 0, 0), dtype))

    def figures(self, parts: Any, name: str, dtype: DTypeLike) -> Any:
        """The same for arrays [frame, 1, 1]: the result is [frame, chunk y, chunk x]."""
        sizes = (self.sizes[0], *((1,) * len(side) for side in self.sizes[1:]))
        return parts.map_blocks(_pick, name, chunks=sizes, meta=np.empty((0, 0, 0), dtype))

    def fill(self, task: Callable[..., None], names: list[str], *inputs: Any) -> dict[str, Any]:
        """float32 maps, of which `task(maps, *blocks)` fills each chunk's with its halo."""
        parts = self.map(functools.partial(_fill_block, task, names), *inputs)
        return {name: self.field(parts, name, np.float32) for name in names}

    def largest(self, task: Callable[..., Any], dtype: DTypeLike, *inputs: Any) -> Any:
        """`by_frame`, the largest over the chunks of `task(own, *blocks)`: a number a frame."""
        parts = self.map(functools.partial(_survey_block, task, dtype), *inputs)
        return self.by_frame(self.figures(parts, "figures", dtype).max((1, 2), keepdims=True))
