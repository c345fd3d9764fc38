"""`curvature` on a Dask array, once its job has checked it."""

from functools import partial
from typing import Any

import dask.array as da

from . import _native
from ._chunks import Chunks, TaskSettings, block_frames, lazy_frames
from ._dask_missing import mended
from ._job import Call


def _fill(settings: TaskSettings, maps: dict[str, Any], image: Any, sample: Any) -> None:
    _native.curvature_part(
        image, block_frames(sample), *settings.for_native(), list(maps), list(maps.values())
    )


def curvature(call: Call, names: list[str], lengths: dict[str, Any]) -> dict[str, Any]:
    settings = TaskSettings.of(call, **lengths)
    frames = mended(call, lazy_frames(call.array("image")))
    chunks = Chunks(frames, _native.curvature_reach(settings.options))
    rows = (frames.shape[1] * sixths // 6 for sixths in (1, 3, 5))
    sample = chunks.by_frame(da.stack([frames[:, row] for row in rows], axis=1))
    return chunks.fill(partial(_fill, settings), names, chunks.with_halo(frames), sample)
