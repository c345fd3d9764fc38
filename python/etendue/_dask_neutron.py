"""Despeckling and normalising on Dask arrays, once their jobs have checked them."""

import dataclasses
import itertools
import warnings
from functools import partial
from operator import itemgetter
from typing import Any

import dask
import dask.array as da
import numpy as np

from . import _native
from ._chunks import Chunks, Own, TaskSettings, block_frames, lazy_frames
from ._gpu_arrays import on_host
from ._job import Call, Products

_CALIBRATION = ("flat", "dark", "scatter_sample", "scatter_flat", "scatter_mask")


def _lazy_stack(call: Call, name: str) -> Any:
    array = call.array(name)
    return lazy_frames(array, name).reshape(_native.stack_shape(np.shape(array)))


def _without(settings: TaskSettings, *names: str) -> TaskSettings:
    options = {name: value for name, value in settings.options.items() if name not in names}
    return dataclasses.replace(settings, options=options)


class _Series:
    """A stack in the order of its angles, in chunks that bring their frames' neighbours along."""

    def __init__(self, call: Call, compared: bool, halo: int | None) -> None:
        stack = _lazy_stack(call, "frames")
        count, angles = len(stack), call.options["angles"]
        self.order = np.arange(count)
        if compared and len(angles) == count:
            self.order = np.array(_native.frames_by_angle(list(angles)))
        self.chunks = Chunks(self._picked(stack, self.order), halo)
        self.blocks = self.chunks.with_halo(self._picked(stack, self.order))
        bounds = list(itertools.pairwise(np.cumsum([0, *self.chunks.sizes[0]]).tolist()))
        self.spans = {first: (first, end) for first, end in bounds}
        """By a chunk's first frame: the frames that its block has."""
        if compared and len(bounds) > 1:
            for first, end in bounds:
                windows = (_native.frame_window(frame, count) for frame in (first, end - 1))
                self.spans[first] = next(windows)[0], next(windows)[1]
            parts = [self.blocks[a:b].rechunk({0: -1}) for a, b in self.spans.values()]
            self.blocks = da.concatenate(parts)

    @staticmethod
    def _picked(values: Any, order: Any) -> Any:
        return values if (np.diff(order) > 0).all() else values[order]

    def as_given(self, values: Any) -> Any:
        return self._picked(values, np.argsort(self.order))


def _despeckle_block(
    settings: TaskSettings, details: bool, spans: Any, own: Own, corner: Any, frames: Any
) -> dict[str, Any]:
    shape = (own[0].stop, *frames.shape[1:])
    cleaned = np.empty(shape, frames.dtype)
    spots = np.empty(shape, np.uint8) if details else None
    leading = corner[0] - spans[corner[0]][0]
    _native.despeckle(block_frames(frames), leading, *settings.for_native(), cleaned, spots)
    return {"frames": cleaned[own], "spots": None if spots is None else spots[own] != 0}


def despeckle(call: Call, details: bool) -> tuple[Any, Any, Any]:
    """The frames and, with `details`, the spots and their counts."""
    settings = _without(TaskSettings.of(call), "angles")
    compared = settings.options["method"].lower() == "auto"
    series = _Series(call, compared, _native.despeckle_halo(settings.options))
    chunks = series.chunks
    parts = chunks.map(partial(_despeckle_block, settings, details, series.spans), series.blocks)
    cleaned = series.as_given(chunks.field(parts, "frames", series.blocks.dtype))
    if not details:
        return cleaned, None, None
    spots = series.as_given(chunks.field(parts, "spots", bool))
    return cleaned, spots, spots.sum((1, 2), dtype=np.int64)


def _calibrate(options: dict[str, Any], shape: Any, known: list[str], inputs: Any) -> Any:
    """The job's own calibration. Of the frames it needs only the `shape`."""
    blank = np.broadcast_to(np.zeros(shape[-1], np.float32), shape)
    call = Call("normalize", {"frames": blank}, inputs, options, stacks=True)
    calibration, told = _native.calibrate(call.request(only_check=True, computed=True))
    for message in told:
        if message not in known:
            warnings.warn(message, stacklevel=1)
    return calibration


def _unless_in_step(settings: TaskSettings, rows: Any, calibration: Any) -> Any:
    _native.refuse_flats_in_step(*map(block_frames, rows), settings.for_native()[1])
    return calibration


def _calibration(call: Call, checked: Products, settings: TaskSettings, stack: Any) -> Any:
    """A task. Files and headers need not reach the workers, so with those it is made at once."""
    given = {name: call.arguments[name] for name in _CALIBRATION if name in call.arguments}
    options = call.options | settings.for_call()
    work = partial(_calibrate, options, stack.shape, checked.warnings)
    if all(each.bare for each in given.values()):
        made = dask.delayed(work)({name: _lazy_stack(call, name) for name in given})
    else:
        values = {n: on_host(each.array) if each.bare else each.value for n, each in given.items()}
        made = dask.delayed(work(values), traverse=False)
    if checked.figures["flats"] != len(stack) or options["pair_flats"] or len(options["dose_roi"]):
        return made
    # The flats might be one for each frame. A little of both shows that.
    some = np.s_[:: max(len(stack) // 32, 1), :: max(stack.shape[1] // 16, 1)]
    rows = stack[some], _lazy_stack(call, "flat")[some]
    return dask.delayed(partial(_unless_in_step, settings))(rows, made)


def _normalize_block(
    settings: TaskSettings,
    size: tuple[int, int],
    layout: Any,
    own: Own,
    corner: Any,
    frames: Any,
    calibration: Any,
) -> dict[str, Any]:
    spans, order = layout
    first, end = spans[corner[0]]
    result = np.empty((own[0].stop, *size), np.float32)
    place = corner[0] - first, order[first:end].tolist()
    changed, dose = _native.normalize_by(
        block_frames(frames), *place, calibration, *settings.for_native(), result
    )
    figures = {"changed": np.array(changed, np.int64), "dose": np.array(dose)}
    return {"frames": result} | {name: each.reshape(-1, 1, 1) for name, each in figures.items()}


def _stripes_block(settings: TaskSettings, sinograms: Any) -> Any:
    result = np.empty(sinograms.shape, np.float32)
    _native.remove_stripes(block_frames(sinograms), *settings.for_native(), result)
    return result


def normalize(
    call: Call, checked: Products, cut: tuple[int, int] | None
) -> tuple[Any, Any, Any, Any]:
    """The frames, their counts of changed pixels, their doses, and the bad pixels.

    `cut` is the size of a result's frame, if it is cropped or binned.
    """
    whole = _without(TaskSettings.of(call), "angles")
    settings, options = _without(whole, "stripes", "stripe_size"), whole.options
    series = _Series(call, options["despeckle"] and options["method"].lower() == "auto", None)
    chunks, stack = series.chunks, _lazy_stack(call, "frames")
    calibration = _calibration(call, checked, settings, stack)
    size = cut or stack.shape[1:]
    task = partial(_normalize_block, settings, size, (series.spans, series.order))
    parts = chunks.map(task, series.blocks, calibration)
    meta = np.empty((0, 0, 0), np.float32)
    sizes = (chunks.sizes[0], size[:1], size[1:])
    frames = series.as_given(parts.map_blocks(itemgetter("frames"), chunks=sizes, meta=meta))
    if options["stripes"]:
        sinograms = frames.rechunk({0: -1, 1: "auto", 2: -1})
        frames = sinograms.map_blocks(partial(_stripes_block, whole), meta=meta)

    def by_frame(name: str, dtype: Any) -> Any:
        return series.as_given(chunks.figures(parts, name, dtype)[:, 0, 0])

    finds_bad_pixels = _native.normalize_finds_bad_pixels(settings.options)
    return (
        frames,
        by_frame("changed", np.int64),
        by_frame("dose", float) if len(options["dose_roi"]) else None,
        da.from_delayed(calibration[2], stack.shape[1:], np.uint8) if finds_bad_pixels else None,
    )
