"""HOG on Dask arrays: each chunk gives sums, which add up to the statistics of the whole."""

import functools
import warnings
from dataclasses import dataclass
from typing import Any

import dask
import dask.array as da
import numpy as np

from . import _native
from ._chunks import Chunks, Own, TaskSettings, block_frames, lazy_frames, matching_frames
from ._dask_missing import mended
from ._job import Call

_SUMS_IN_A_TASK = 8
_EVIDENCE = ("significance", "Verror", "Vuniform")
_IMAGE, _ANGLES = 0, 4  # Of HogField.


class _Everything(tuple[str, ...]):
    def __contains__(self, item: object) -> bool:
        return True


@dataclass(frozen=True)
class _Comparison:
    """What every task is told."""

    settings: TaskSettings
    field: int
    flags: dict[str, Any]
    partner: str
    weight: float
    weighted: bool
    height: int
    width: int

    def outline(self, first: int, second: int) -> tuple[Any, ...]:
        """For so many channels of each input."""
        sizes = self.width, self.height, first, second
        return *sizes, self.field, self.weighted, self.settings.options

    def sum_part(self, left: tuple[Any, ...], right: tuple[Any, ...]) -> Any:
        own, corner, first, mask1, weights = left
        _, _, second, mask2, partner = right
        maps = [
            first,
            _without_halo(mask1, first, own),
            second,
            _without_halo(mask2, second, own),
            partner,
            weights,
        ]
        return _native.hog_part(
            self.outline(len(first), len(second)),
            [block_frames(each) for each in maps],
            self.weight,
            corner[2],
            corner[1],
            self.settings.for_native()[1],
        )

    def finish(self, first: int, second: int, total: Any) -> Any:
        return _native.hog_finish(self.outline(first, second), total)

    def evidence(self, *maps: Any) -> dict[str, Any]:
        """From whole frames, as a map with few cells needs."""
        first, mask1, weights, second, mask2, partner = maps
        further = {"mask1": mask1, "mask2": mask2, "weights": weights, self.partner: partner}
        options = self.settings.for_call() | self.flags | {"only_v": True}
        if not self.weighted:
            options["weights"] = self.weight
        call = Call("hog", {"first": first, "second": second}, further, options)
        made = call.run(known=_Everything())  # The caller tells of empty pairs.
        pair = made.figures["pair"]
        return {
            name: np.array(made.figures[name], float) if pair else made.images()[name.lower()]
            for name in _EVIDENCE
            if name in made.figures["statistics"]
        }

    def angles(self, bins: int, own: Own, corner: Any, *maps: Any) -> dict[str, Any]:
        first, mask1, weights, second, mask2, partner = maps
        mask1 = _without_halo(mask1, first, own)
        further = {"mask1": mask1, "mask2": mask2, "weights": weights, self.partner: partner}
        options = self.settings.for_call() | self.flags | {"bins": bins}
        try:
            made = Call("hog", {"first": first, "second": second}, further, options).run(
                output=True
            )
        except _native.DataError:  # No usable pixel: `sum_part` reports any other cause.
            blank = np.full(first[own].shape, np.nan, np.float32)
            return {"phi": blank, "histogram": np.zeros(bins, np.int64)}
        return {"phi": made.images()[""][None][own], "histogram": made.figures.get("histogram")}


def _without_halo(mask: Any, block: Any, own: Own) -> Any:
    kept = np.zeros(block.shape if mask is not None else (1, *block.shape[1:]), np.uint8)
    kept[own] = 1 if mask is None else mask[own] >= 1
    return kept


def _bundle(*items: Any) -> tuple[Any, ...]:
    return items


def _add(*parts: Any) -> Any:
    return functools.reduce(_native.hog_add, parts)


def _total(parts: list[Any]) -> Any:
    while len(parts) > 1:
        starts = range(0, len(parts), _SUMS_IN_A_TASK)
        parts = [dask.delayed(_add)(*parts[i : i + _SUMS_IN_A_TASK]) for i in starts]
    return parts[0]


def _chosen_channels(maps: list[Any], channels: list[int]) -> list[Any]:
    first, last, step = channels
    return [None if each is None else each[first : last + 1 : step] for each in maps]


def _second_maps(call: Call, settled: dict[str, Any], partner: str) -> list[Any]:
    """The second input, its mask and its partner, as the job would take them."""
    second = call.arguments["second"]
    two = lazy_frames(second.image_called(settled["part"]), "second")
    if settled["field"] != _ANGLES:
        two = mended(call, two)
    if settled["angle_scale"] != 1 or settled["angle_zero"] != 0:
        two = two * np.float64(settled["angle_scale"]) + settled["angle_zero"]
    if settled["angles_need_power"]:
        power = second.image_called("")
        two = da.where(matching_frames(power, two, "second") != 0, two, np.nan)
    mask, other = (matching_frames(call.array(name), two, name) for name in ("mask2", partner))
    return [two, mask, mended(call, other)]


def _statistics(comparison: _Comparison, sides: list[tuple[Chunks, list[Any]]]) -> Any:
    """Delayed, [chunk of the first's channels][chunk of the second's]."""
    left, right = (
        list(zip(chunks.sizes[0], chunks.map(_bundle, *maps).to_delayed(), strict=True))
        for chunks, maps in sides
    )
    add, finish = dask.delayed(comparison.sum_part), dask.delayed(comparison.finish)
    return [
        [finish(m, n, _total(list(map(add, a.ravel(), b.ravel())))) for n, b in right]
        for m, a in left
    ]


def _add_evidence(comparison: _Comparison, left: Any, right: Any, planes: dict[str, Any]) -> None:
    """Fills in the significances that the chunks' sums could not give."""
    lacking = np.isnan(planes["significance"]) & (planes["ngood"] > 0)

    def runs(frames: Any) -> list[slice]:
        sizes = frames.rechunk({0: "auto", 1: -1, 2: -1}).chunks[0]
        return [slice(end - size, end) for size, end in zip(sizes, np.cumsum(sizes), strict=True)]

    def part(maps: list[Any], channels: slice) -> list[Any]:
        return [None if each is None else each[channels] for each in maps]

    places = [(i, j) for i in runs(left[0]) for j in runs(right[0]) if lacking[i, j].any()]
    evidence = dask.delayed(comparison.evidence)
    found = dask.compute(*(evidence(*part(left, i), *part(right, j)) for i, j in places))
    for place, each in zip(places, found, strict=True):
        for name, values in each.items():
            planes[name][place] = values


def hog(call: Call, settled: dict[str, Any], angles: bool) -> dict[str, Any]:
    """`settled` is what the job made of the call's headers and flags."""
    partner = "vy" if "vy" in call.arguments else "stokes_u"
    one = mended(call, lazy_frames(call.array("first"), "first"))
    right = _second_maps(call, settled, partner)
    weights = matching_frames(call.array("weights"), one, "weights")
    left = [one, matching_frames(call.array("mask1"), one, "mask1"), weights]
    model = one if isinstance(call.array("first"), da.Array) else right[0]
    left, right = map(_chosen_channels, (left, right), settled["channels"])
    bins = call.options["bins"]
    if bins and not settled["pair"]:
        raise ValueError("histograms are of one pair: choose one channel of each input")
    settings = TaskSettings.of(call, bins=0, missing="none", **settled["scale"])
    weight = call.options.get("weights", 1.0)
    comparison = _Comparison(
        settings,
        settled["field"],
        settled["flags"],
        partner,
        weight,
        weights is not None,
        *one.shape[1:],
    )

    halo = _native.hog_halo(comparison.outline(1, 1))
    sides = []
    for maps in (left, right):
        chunks = Chunks(maps[0].rechunk({1: model.chunks[1], 2: model.chunks[2]}), halo)
        sides.append((chunks, [chunks.with_halo(each) for each in maps]))
    if angles or bins:
        parts = chunks.map(functools.partial(comparison.angles, bins), *sides[0][1], *sides[1][1])
    counts = [part["histogram"] for part in parts.to_delayed().ravel()] if bins else []
    blocks, counts = dask.compute(_statistics(comparison, sides), counts)

    planes, sigma = blocks[0][0]
    planes = {
        name: np.block([[block[0][name] for block in row] for row in blocks]) for name in planes
    }
    _check_pixels(planes["ngood"])
    _add_evidence(comparison, left, right, planes)
    found = {"statistics": planes, "sigma": sigma, "device": settings.device}
    found["channel1"], found["channel2"], found["p_value"] = _native.hog_peak(
        planes["significance"].ravel().tolist(), len(right[0]), settled["field"] != _IMAGE
    )
    found["histogram"] = np.sum(counts, axis=0) if bins else None
    if angles:
        found["phi"] = chunks.field(parts, "phi", np.float32)[0]
        found["cos2phi"] = da.cos(2 * found["phi"])
    return found


def _check_pixels(ngood: Any) -> None:
    empty = np.count_nonzero(ngood == 0)
    cause = "no pixel is usable: each is masked, flat, under a threshold or near a NaN"
    if empty == ngood.size:
        raise _native.DataError(cause)
    if empty:
        warnings.warn(f"{empty} of {ngood.size} channel pairs are NaN, as {cause}", stacklevel=5)
