"""The operations on Dask arrays. Each returns at once, and computes what the plain one would."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np

from . import _curvature, _native, _neutron, _rht
from ._arrays import refuse_colour
from ._chunks import Chunks, Own, block_frames, lazy_frames, matching_frames
from ._dask_hog import hog as hog
from ._operation import TaskSettings


def _rht_peaks(settings: TaskSettings, own: Own, corner: Any, image: Any, mask: Any) -> Any:
    peaks = _native.rht_peaks(block_frames(image), block_frames(mask), *settings.for_native())
    return {"peaks": np.array(peaks, np.uint32).reshape(-1, 1, 1)}


def _rht_block(
    settings: TaskSettings,
    wanted: dict[str, Any],
    own: Own,
    corner: tuple[int, int, int],
    image: Any,
    mask: Any,
    peaks: Any,
) -> dict[str, Any]:
    known = [] if peaks is None else peaks.ravel().tolist()
    arrays = block_frames(image), block_frames(mask)
    result = _rht.transform(*arrays, image.shape, *settings.for_native(), known, **wanted)
    part = {name: value[own] for name, value in vars(result).items() if np.ndim(value) == 3}
    if result.spectra is not None:
        rows = result.spectra
        inside = (rows.hj >= own[1].start) & (rows.hj < own[1].stop)
        part["hi"], part["hthets"] = rows.hi[inside], rows.hthets[inside]
        part["hj"], part["channel"] = rows.hj[inside] + corner[1], rows.channel[inside] + corner[0]
    return part


def _rht_spectra(parts: Any, angles: int) -> _rht.RhtSpectra:
    def column(name: str, dtype: Any, *width: int) -> Any:
        blocks = parts.to_delayed(optimize_graph=False).ravel()
        return da.concatenate([da.from_delayed(b[name], (np.nan, *width), dtype) for b in blocks])

    return _rht.RhtSpectra(
        column("hi", np.int32),
        column("hj", np.int32),
        column("hthets", np.float32, angles),
        column("channel", np.int32),
    )


def rht(
    image: Any,
    *,
    mask: Any = None,
    spectra: bool = False,
    stokes: bool = False,
    masks: bool = False,
    **keywords: Any,
) -> _rht.RhtResult:
    settings = TaskSettings.of(**keywords)
    options = settings.options
    theta = np.array(_native.rht_angles(options))
    frames = lazy_frames(image)
    if spectra:  # They are sorted by channel, y and x.
        frames = frames.rechunk({0: 1, 1: "auto" if frames.numblocks[2] > 1 else None, 2: -1})
    chunks = Chunks(frames, options["wlen"] // 2 + options["smr"])
    inputs = chunks.with_halo(frames), chunks.with_halo(matching_frames(mask, frames, "mask"))

    clark = options["method"].lower() == "clark"
    peaks = None
    if clark and len(chunks.sizes[1]) * len(chunks.sizes[2]) > 1:
        survey = chunks.map(partial(_rht_peaks, settings), *inputs)
        peaks = chunks.by_frame(
            chunks.figures(survey, "peaks", np.uint32).max((1, 2), keepdims=True)
        )
    wanted = {"spectra": spectra, "stokes": stokes, "masks": masks}
    parts = chunks.map(partial(_rht_block, settings, wanted), *inputs, peaks)

    types: dict[str, Any] = dict.fromkeys(["backprojection", "angle", *("qu" * stokes)], np.float32)
    types |= dict.fromkeys(["bitmap", "smr_mask", "wlen_mask"] * masks, bool)
    maps = {name: chunks.field(parts, name, types[name]).reshape(np.shape(image)) for name in types}
    return _rht.RhtResult(
        theta=theta,
        listed=(~da.isnan(maps["angle"]) if clark else maps["backprojection"] > 0).sum(),
        device=settings.device,
        spectra=_rht_spectra(parts, len(theta)) if spectra else None,
        **maps,
    )


def _curvature_block(
    settings: TaskSettings, names: list[str], own: Own, corner: Any, image: Any, sample: Any
) -> dict[str, Any]:
    maps = [np.empty(image.shape, np.float32) for _ in names]
    _native.curvature(
        block_frames(image), block_frames(sample), *settings.for_native(), names, maps
    )
    return {name: values[own] for name, values in zip(names, maps, strict=True)}


def curvature(image: Any, kind: str | Sequence[str] = "mean", **keywords: Any) -> Any:
    settings = TaskSettings.of(**keywords)
    refuse_colour(image.shape)
    names = _curvature.kind_names(kind)
    frames = lazy_frames(image)
    chunks = Chunks(frames, _native.curvature_reach(settings.options))
    rows = (frames.shape[1] * sixths // 6 for sixths in (1, 3, 5))
    sample = chunks.by_frame(da.stack([frames[:, row] for row in rows], axis=1))
    parts = chunks.map(partial(_curvature_block, settings, names), chunks.with_halo(frames), sample)
    maps = [chunks.field(parts, name, np.float32).reshape(image.shape) for name in names]
    return _curvature.packed(kind, names, maps, settings.device)


def _lazy_stack(array: Any, name: str) -> Any:
    frames = lazy_frames(array, name)
    return frames.reshape(_neutron.stack_shape(np.shape(array), name, name != "frames"))


def _despeckle_block(
    settings: TaskSettings, details: bool, own: Own, corner: Any, frames: Any
) -> dict[str, Any]:
    cleaned = np.empty(frames.shape, frames.dtype)
    spots = np.empty(frames.shape, np.uint8) if details else None
    _native.despeckle(block_frames(frames), *settings.for_native(), cleaned, spots)
    return {"frames": cleaned[own], "spots": None if spots is None else spots[own] != 0}


def despeckle(frames: Any, *, details: bool = False, **keywords: Any) -> Any:
    settings = TaskSettings.of(**keywords)
    stack = _lazy_stack(frames, "frames")
    chunks = Chunks(stack, _native.despeckle_halo(settings.options))
    parts = chunks.map(partial(_despeckle_block, settings, details), chunks.with_halo(stack))
    cleaned = chunks.field(parts, "frames", stack.dtype).reshape(frames.shape)
    if not details:
        return cleaned
    spots = chunks.field(parts, "spots", bool)
    changed = spots.sum((1, 2), dtype=np.int64)
    return _neutron.DespeckleResult(cleaned, spots.reshape(frames.shape), changed, settings.device)


def _calibrate(settings: TaskSettings, flats: Any, darks: Any) -> Any:
    return _native.calibrate(block_frames(flats), block_frames(darks), *settings.for_native())


def _normalize_block(
    settings: TaskSettings, own: Own, corner: Any, frames: Any, calibration: Any
) -> dict[str, Any]:
    result = np.empty(frames.shape, np.float32)
    changed, dose = _native.normalize_by(
        block_frames(frames), calibration, *settings.for_native(), result
    )
    figures = {"changed": np.array(changed, np.int64), "dose": np.array(dose)}
    return {"frames": result} | {name: each.reshape(-1, 1, 1) for name, each in figures.items()}


def normalize(
    frames: Any, flat: Any, dark: Any = None, *, details: bool = False, **keywords: Any
) -> Any:
    settings = TaskSettings.of(**keywords)
    finds_bad_pixels = _native.normalize_finds_bad_pixels(settings.options)
    stack = _lazy_stack(frames, "frames")
    darks = None if dark is None else _lazy_stack(dark, "dark")
    calibration = dask.delayed(partial(_calibrate, settings))(_lazy_stack(flat, "flat"), darks)
    chunks = Chunks(stack, None)
    parts = chunks.map(partial(_normalize_block, settings), chunks.with_halo(stack), calibration)
    result = chunks.field(parts, "frames", np.float32).reshape(np.shape(frames))
    if not details:
        return result
    return _neutron.NormalizeResult(
        result,
        chunks.figures(parts, "changed", np.int64)[:, 0, 0],
        chunks.figures(parts, "dose", float)[:, 0, 0] if settings.options["dose_roi"] else None,
        da.from_delayed(calibration[2], stack.shape[1:], np.uint8) if finds_bad_pixels else None,
        settings.device,
    )
