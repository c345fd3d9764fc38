"""`rht` on a Dask array, once its job has checked it."""

from functools import partial
from operator import itemgetter
from typing import Any

import dask.array as da
import numpy as np

from . import _native
from ._chunks import Chunks, Own, TaskSettings, block_frames, lazy_frames, matching_frames
from ._dask_missing import mended
from ._job import Call

# In the order of the extension's arguments.
_MAPS = {
    "": np.float32,
    "angle": np.float32,
    "q": np.float32,
    "u": np.float32,
    "masks": np.uint8,
}
_TEMPLATE = ("template_i", "template_q", "template_u")


def _peaks(settings: TaskSettings, own: Own, *maps: Any) -> Any:
    return _native.rht_peaks(*maps, *settings.for_native())


def _block(
    settings: TaskSettings,
    names: list[str],
    spectra: bool,
    sky: tuple[list[str], float],
    own: Own,
    corner: tuple[int, int, int],
    image: Any,
    mask: Any,
    signal_mask: Any,
    peaks: Any,
) -> dict[str, Any]:
    maps = {
        name: np.empty(image.shape, _MAPS[name])
        if name in _MAPS
        else np.empty((1, *image.shape[1:]), np.float32)
        for name in names
    }
    channel, x, y, power = _native.rht_part(
        *map(block_frames, (image, mask, signal_mask)),
        *settings.for_native(),
        (*sky, corner[2], corner[1]),
        [] if peaks is None else peaks.ravel().tolist(),
        [maps.get(name) for name in (*_MAPS, *_TEMPLATE)],
        spectra,
    )
    inside = (y >= own[1].start) & (y < own[1].stop)
    rows = {"hi": x, "hj": y + corner[1], "hthets": power, "channel": channel + corner[0]}
    return {name: values[own] for name, values in maps.items()} | {
        name: column[inside] for name, column in rows.items()
    }


def _spectra(parts: Any, angles: int) -> dict[str, Any]:
    def column(name: str, dtype: Any, *width: int) -> Any:
        blocks = parts.to_delayed(optimize_graph=False).ravel()
        return da.concatenate([da.from_delayed(b[name], (np.nan, *width), dtype) for b in blocks])

    table = {name: column(name, np.int32) for name in ("hi", "hj", "channel")}
    return table | {"hthets": column("hthets", np.float32, angles)}


def _template(chunks: Chunks, parts: Any, name: str) -> Any:
    """The sum of the chunks' own templates. A pixel is NaN only if it is so in all."""
    sizes = ((1,) * len(chunks.sizes[0]), *chunks.sizes[1:])
    each = parts.map_blocks(itemgetter(name), chunks=sizes, meta=np.empty((0, 0, 0), np.float32))
    return da.where(da.isnan(each).all(0), np.float32(np.nan), da.nansum(each, 0))


def rht(
    call: Call,
    settled: dict[str, Any],
    cards: str,
    spectra: bool,
    stokes: bool,
    masks: bool,
    dust_template: bool,
) -> tuple[Any, Any, Any]:
    """The maps, the table of spectra, and the figures. `settled` and `cards` are the job's."""
    settings = TaskSettings.of(call, wlen=settled["wlen"], smr=settled["smr"])
    del settings.options["bin"], settings.options["angles"]
    options = settings.options
    given = lazy_frames(call.array("image"))
    frames = mended(call, given)
    if given.dtype.kind != "f" and frames is not given:  # Integers are compared in double.
        frames = frames.astype(np.float64)
    if spectra:  # They are sorted by channel, y and x.
        frames = frames.rechunk({0: 1, 1: "auto" if frames.numblocks[2] > 1 else None, 2: -1})
    chunks = Chunks(frames, options["wlen"] // 2 + options["smr"])
    others = (matching_frames(call.array(name), frames, name) for name in ("mask", "signal_mask"))
    inputs = [chunks.with_halo(each) for each in (frames, *others)]

    clark = options["method"].lower() == "clark"
    peaks = None
    if clark and len(chunks.sizes[1]) * len(chunks.sizes[2]) > 1:
        peaks = chunks.largest(partial(_peaks, settings), np.uint32, *inputs)
    names = ["", "angle", *("qu" * stokes), *(["masks"] * masks)]
    template = _TEMPLATE if dust_template else ()
    sky = [cards[i : i + 80] for i in range(0, len(cards), 80)], settled["channel_width"]
    block = partial(_block, settings, [*names, *template], spectra, sky)
    parts = chunks.map(block, *inputs, peaks)
    maps = {name: chunks.field(parts, name, _MAPS[name]) for name in names}
    maps |= {name: _template(chunks, parts, name) for name in template}
    listed = (~da.isnan(maps["angle"]) if clark else maps[""] > 0).sum()
    table = _spectra(parts, len(_native.rht_angles(options))) if spectra else None
    return maps, table, {"listed": listed, "device": settings.device}
