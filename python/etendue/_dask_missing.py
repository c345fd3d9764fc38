"""The rule for missing pixels on Dask arrays, as a step before an operation's own."""

from functools import partial
from typing import Any

import numpy as np
from dask.graph_manipulation import clone

from . import _native
from ._chunks import Chunks, Own, block_frames
from ._job import Call

# The judged rows lie in many chunks, which would all be held until the last was read. Beyond so
# many rows of chunks, they are read again instead.
_MOST_HELD_ROWS = 4


def _mend_block(
    rule: dict[str, Any], islands: bool, dtype: Any, own: Own, corner: Any, block: Any, sample: Any
) -> dict[str, Any]:
    rows = np.empty(block[:, own[1]].shape, dtype)
    judged = block if sample is None else sample
    _native.mend_block(block_frames(block), block_frames(judged), rule, islands, own[1].start, rows)
    return {"pixels": rows[:, :, own[2]]}


def mended(call: Call, frames: Any, about_islands: bool = False) -> Any:
    """`frames` as floats, with NaN for padding and with small holes filled."""
    rule: dict[str, Any] = {
        name: call.options[name] for name in ("missing", "fill") if name in call.options
    }
    reach = _native.mend_reach(rule)
    if reach is None or frames is None:
        return frames
    chunks = Chunks(frames, reach)
    sample = None
    if rule["missing"] is None and frames.numblocks[1:] != (1, 1):
        whole = clone(frames) if frames.numblocks[1] > _MOST_HELD_ROWS else frames
        sample = chunks.by_frame(whole[:, _native.judged_rows(frames.shape[1])])
    dtype = np.promote_types(frames.dtype, np.float32)
    work = partial(_mend_block, rule, about_islands, dtype)
    parts = chunks.map(work, chunks.with_halo(frames), sample)
    return chunks.field(parts, "pixels", dtype).rechunk(frames.chunks)
