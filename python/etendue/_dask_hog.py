"""HOG on Dask arrays: each chunk gives sums, which add up to the statistics of the whole."""

import functools
import warnings
from dataclasses import dataclass
from typing import Any

import dask
import dask.array as da
import numpy as np

from . import _hog, _native
from ._arrays import refuse_colour
from ._chunks import Chunks, Own, block_frames, lazy_frames, matching_frames
from ._operation import TaskSettings

_SUMS_IN_A_TASK = 8


@dataclass(frozen=True)
class _Comparison:
    """What every task is told."""

    settings: TaskSettings
    field: str
    weight: float
    weighted: bool
    height: int
    width: int

    def outline(self, first: int, second: int) -> tuple[Any, ...]:
        """For so many channels of each input."""
        field = _hog._FIELDS.index(self.field)
        return self.width, self.height, first, second, field, self.weighted, self.settings.options

    def sum_part(self, left: tuple[Any, ...], right: tuple[Any, ...]) -> Any:
        own, corner, first, mask1, weights = left
        _, _, second, mask2, partner = right
        maps = [first, _without_halo(mask1, first, own), second, mask2, partner, weights]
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

    def angles(self, bins: int, own: Own, corner: Any, *maps: Any) -> dict[str, Any]:
        first, mask1, weights, second, mask2, partner = maps
        try:
            result = _hog.hog(
                first[0],
                second[0] if partner is None else (second[0], partner[0]),
                field=self.field,
                mask1=_without_halo(mask1, first, own)[0],
                mask2=None if mask2 is None else mask2[0],
                weights=None if weights is None else weights[0],
                angles=True,
                bins=bins,
                **self.settings.for_plain(),
            )
        except _native.DataError:  # No usable pixel: `sum_part` reports any other cause.
            blank = np.full(first[own].shape, np.nan, np.float32)
            return {"phi": blank, "cos2phi": blank, "histogram": np.zeros(bins, np.int64)}
        found = {name: getattr(result, name)[None][own] for name in ("phi", "cos2phi")}
        return found | {"histogram": result.histogram}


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


def _chosen_channels(maps: list[Any], channels: _hog.Channels, name: str) -> list[Any]:
    count = len(maps[0])
    first, last, step = _hog._channel_range(channels, name) or (0, count - 1, 1)
    if not (0 <= first <= last < count and step > 0):
        raise ValueError(f"{name} must go upward within 0 to {count - 1}, not be {channels}")
    return [None if each is None else each[first : last + 1 : step] for each in maps]


def _weights_of(weights: Any, first: Any) -> tuple[float, Any]:
    if np.ndim(weights) == 0:
        return 1.0 if weights is None else float(weights), None
    if np.shape(weights) in ((len(first),), (len(first), 1, 1)):  # One for each channel.
        column = da.asarray(weights).astype(np.float32).reshape(-1, 1, 1).rechunk(-1)
        weights = da.broadcast_to(column, first.shape, chunks=(-1, *first.chunks[1:]))
    return 1.0, matching_frames(weights, first, "weights")


def _second_maps(second: Any, field: str, first: Any) -> tuple[Any, Any]:
    paired = field not in ("image", "angle")
    if field not in _hog._FIELDS or (paired and len(second) != 2):
        _hog._second_input(second, field)  # It raises.
    two = lazy_frames(second[0] if paired else second, "second")
    if (factor := _hog._radians_per_unit(second, field)) is not None:
        two = two * factor
    if two.shape[1:] != first.shape[1:]:
        raise _native.DataError(
            f"the inputs' shapes are {first.shape} and {two.shape}: put them on one grid first"
        )
    return two, matching_frames(second[1], two, "second") if paired else None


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


def _check_pixels(ngood: Any) -> None:
    empty = np.count_nonzero(ngood == 0)
    cause = "no pixel is usable: each is masked, flat, under a threshold or near a NaN"
    if empty == ngood.size:
        raise _native.DataError(cause)
    if empty:
        warnings.warn(f"{empty} of {ngood.size} channel pairs are NaN, as {cause}", stacklevel=5)


def hog(first: Any, second: Any, **keywords: Any) -> _hog.HogResult:
    noise = {name: keywords.pop(name, None) for name in ("noise1", "noise2")}
    noisy = any(level is not None for level in noise.values())
    if noisy or keywords["null_tests"] or keywords["blocks"] or keywords["mode"].lower() == "wrap":
        task = dask.delayed(_hog.hog)(first, second, **noise, **keywords)  # These need whole maps.
        whole: _hog.HogResult = task.compute()
        return whole
    return _over_chunks(first, second, **keywords)


def _over_chunks(
    first: Any,
    second: Any,
    *,
    field: str = "image",
    angles: bool = False,
    bins: int,
    **keywords: Any,
) -> _hog.HogResult:
    def take(name: str) -> Any:
        return keywords.pop(name, None)

    one = lazy_frames(first, "first")
    refuse_colour(one.shape)
    two, partner = _second_maps(second, field, one)
    grid = _hog._common_grid([take("header1"), take("header2")], one.shape, not take("ignore_wcs"))
    for name in ("ksz", "sigma"):
        keywords[name] = _hog._scale(name, take(name), grid, keywords["pxsz"])
    weight, weights = _weights_of(take("weights"), one)
    left = [one, matching_frames(take("mask1"), one, "mask1"), weights]
    right = [two, matching_frames(take("mask2"), two, "mask2"), partner]
    left = _chosen_channels(left, take("channels1"), "channels1")
    right = _chosen_channels(right, take("channels2"), "channels2")
    if (angles or bins) and len(left[0]) * len(right[0]) > 1:
        raise ValueError("angle maps and histograms are of one pair: choose one channel of each")
    settings = TaskSettings.of(**keywords)
    comparison = _Comparison(settings, field, weight, weights is not None, *one.shape[1:])

    halo = _native.hog_halo(comparison.outline(1, 1))
    model = one if isinstance(first, da.Array) else two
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
    found = {
        name: each if len(one) * len(two) > 1 else each.item() for name, each in planes.items()
    }
    for name in ("phi", "cos2phi") * angles:
        found[name] = chunks.field(parts, name, np.float32)[0]
    histogram = np.sum(counts, axis=0) if bins else None
    return _hog.HogResult(sigma=sigma, device=settings.device, histogram=histogram, **found)
