"""The rule for missing pixels on Dask arrays, as a step before an operation's own."""

import dataclasses
import itertools
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._chunks import Chunks, Own, block_frames, read_again
from ._job import Call

# A frame is judged by all its chunks, which would be held until the last was read. Beyond so many
# rows of chunks, they are read again instead.
_MOST_HELD_ROWS = 4


@dataclasses.dataclass
class _Excerpt:
    """What a chunk has of the rows by which one frame may be judged."""

    top: int
    columns: slice
    firsts: NDArray[Any]
    """A pixel of each row, which stands for a row of one value."""
    rows: dict[int, NDArray[Any]]
    varied: list[int]


def _varies(row: NDArray[Any]) -> bool:
    return bool((np.isfinite(row) & (row != row[0])).any())


def _excerpts(height: int, own: Own, corner: Any, block: Any) -> dict[str, Any]:
    _, top, left = corner
    judged, ranks = _native.judged_rows(height), _native.ranks_of_rows(height)
    ys = range(top, top + block.shape[1])
    by_rank = sorted(ys, key=ranks.__getitem__)
    found = []
    for frame in block:
        varied = list(
            itertools.islice((y for y in by_rank if _varies(frame[y - top])), len(judged))
        )
        rows = {y: frame[y - top].copy() for y in (*judged, *varied) if y in ys}
        columns = slice(left, left + block.shape[2])
        found.append(_Excerpt(top, columns, frame[:, 0].copy(), rows, varied))
    return {"excerpts": np.array(found, object).reshape(-1, 1, 1)}


def _sample(height: int, width: int, dtype: Any, by_frame: NDArray[Any]) -> NDArray[Any]:
    """For each frame its judged rows, and then as many others, which are blank if it lacks them."""
    judged, ranks = _native.judged_rows(height), _native.ranks_of_rows(height)
    sample = np.zeros((len(by_frame), 2 * len(judged), width), dtype)
    for rows, excerpts in zip(sample, by_frame.reshape(len(sample), -1), strict=True):
        varied = sorted({y for each in excerpts for y in each.varied}, key=ranks.__getitem__)
        for (row, y), each in itertools.product(zip(rows, judged + varied, strict=False), excerpts):
            if 0 <= y - each.top < len(each.firsts):
                row[each.columns] = each.rows.get(y, each.firsts[y - each.top])
    return sample


def _columns_of(frames: Any) -> Any:
    """The judged columns, as rows."""
    return frames[:, :, _native.judged_rows(frames.shape[2])].swapaxes(1, 2)


def _samples(frames: Any) -> Any:
    """The `_sample` of each chunk of frames."""
    chunks = Chunks(frames, 0)
    _, height, width = frames.shape
    parts = chunks.map(partial(_excerpts, height), chunks.with_halo(frames))
    return chunks.by_frame(chunks.figures(parts, "excerpts", object)).map_blocks(
        partial(_sample, height, width, frames.dtype),
        chunks=(chunks.sizes[0], 2 * len(_native.judged_rows(height)), width),
        meta=np.empty((0, 0, 0), frames.dtype),
    )


def _mend_block(
    wary: bool,
    rule: dict[str, Any],
    dtype: Any,
    own: Own,
    corner: Any,
    block: Any,
    sample: Any,
    columns: Any,
) -> dict[str, Any]:
    rows = np.empty(block[:, own[1]].shape, dtype)
    judged = (block, block) if sample is None else np.split(sample, 2, axis=1)
    if wary and columns is None:
        columns = _columns_of(block)
    _native.mend_block(*map(block_frames, (block, *judged, columns)), rule, own[1].start, rows)
    return {"pixels": rows[:, :, own[2]]}


def mended(call: Call, frames: Any) -> Any:
    """`frames` as floats, with NaN for padding and with small holes filled."""
    rule: dict[str, Any] = {
        name: call.options[name] for name in ("missing", "fill") if name in call.options
    }
    reach = _native.mend_reach(rule)
    if reach is None or frames is None:
        return frames
    chunks = Chunks(frames, reach)
    in_parts = rule["missing"] is None and frames.numblocks[1:] != (1, 1)
    dtype = np.promote_types(frames.dtype, np.float32)
    wary = call.command == "hog"
    samples = columns = None
    if in_parts:
        whole = read_again(frames) if frames.numblocks[1] > _MOST_HELD_ROWS else frames
        samples = _samples(whole)
        columns = _columns_of(whole).rechunk((frames.chunks[0], -1, -1)) if wary else None
    work = partial(_mend_block, wary, rule, dtype)
    parts = chunks.map(work, chunks.with_halo(frames), samples, columns)
    return chunks.field(parts, "pixels", dtype).rechunk(frames.chunks)
