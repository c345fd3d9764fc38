"""Despeckling and normalising, slowly and in double. docs/neutron.md has the definitions."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import ndimage

Array = NDArray[Any]
SQUARE = np.ones((3, 3), bool)
HALF_RING = [(-3, i) for i in range(-3, 3)] + [(i, 3) for i in range(-3, 3)]
RING = np.array(HALF_RING + [(-y, -x) for y, x in HALF_RING])


def missing_as_infinity(image: Array) -> Array:
    return np.where(np.isfinite(image), image.astype(float), np.inf)


def windows(image: Array, radius: int, mode: Any) -> Array:
    return sliding_window_view(np.pad(image, radius, mode), (2 * radius + 1,) * 2)


def kernel() -> Array:
    y, x = np.mgrid[-4:5, -4:5]
    g = np.exp(-(x**2 + y**2) / (2 * 0.8**2))
    return np.asarray((2 * 0.8**2 - x**2 - y**2) * g / (2 * np.pi * 0.8**6 * g.sum()))


def response(image: Array, mode: str) -> Array:
    known = np.where(np.isfinite(image), image.astype(float), np.nan)
    return np.asarray(np.einsum("yxij,ij->yx", windows(known, 4, mode), kernel()))


def by_class(image: Array, classes: Array) -> Array:
    result = image.copy()
    for size in (3, 5, 7):
        chosen = windows(image, size // 2, "edge")[classes == size]
        result[classes == size] = np.median(chosen.reshape(-1, size * size), 1)
    return result


def schock(image: Array, thresholds: Any = (50, 100, 400), dilate: bool = False) -> Array:
    value = response(image, "edge")
    classes = np.select([value >= t for t in thresholds[::-1]], [7, 5, 3])
    if dilate:
        classes[ndimage.binary_dilation(classes == 7, SQUARE)] = 7
    return by_class(image, classes)


def li(image: Array, thresholds: Any = (25, 100, 400)) -> Array:
    value = response(image, "constant")
    value -= np.median(windows(value, 1, "edge"), (2, 3))
    return by_class(image, li_classes(value, thresholds))


def li_classes(value: Array, thresholds: Any) -> Array:
    classes = np.select([value > t for t in thresholds[::-1]], [7, 5, 3])
    paired = (classes == 7) & (ndimage.correlate(1 * (classes == 7), SQUARE, mode="constant") > 1)
    classes[ndimage.binary_dilation(paired, SQUARE)] = 7
    y, x = np.indices(value.shape)
    margin = np.min([y, x, y[::-1], x[:, ::-1]], 0)
    classes[(classes == 5) & (margin < 2)] = 0
    cramped = (classes == 7) & (margin < 3)
    classes[cramped] = 3 * (value[cramped] > thresholds[0])
    return classes


def outlier(image: Array, dif: float, size: int = 3) -> Array:
    median = np.median(windows(missing_as_infinity(image), size // 2, "symmetric"), (2, 3))
    with np.errstate(invalid="ignore"):
        return np.where(np.isfinite(image) & (image - median >= dif), median, image)


def imagej(image: Array, dif: float, radius: float = 2) -> Array:
    y, x = np.mgrid[-7:8, -7:8]
    disc = x**2 + y**2 <= int(radius**2) + 1
    median = np.median(windows(missing_as_infinity(image), 7, "edge")[:, :, disc], 2)
    with np.errstate(invalid="ignore"):
        return np.where(np.isfinite(image) & (image - median > dif), median, image)


def background(around: Array, d: int) -> Array:
    lines = [(0, d), (d, 0), (d, d), (d, -d)]
    ends = [np.minimum(around[..., 8 + y, 8 + x], around[..., 8 - y, 8 - x]) for y, x in lines]
    return np.asarray(np.max(ends, 0))


def sample_places(shape: tuple[int, ...], count: int) -> tuple[Array, Array]:
    i = np.arange(count)
    return i * shape[0] // count, (i * 2654435769 % 2**32) * shape[1] >> 32


def noise_curve(level: Array, excess: Array, least: float, events: bool) -> Callable[[Any], Any]:
    distance = abs(excess)
    valid = np.isfinite(level + distance)
    if not valid.any():
        return lambda level: level + np.inf
    order = np.argsort(level[valid], kind="stable")
    level, distance, excess = (each[valid][order] for each in (level, distance, excess))
    if np.mean(distance > 0) >= 1 / 64:
        least = max(least, distance[distance > 0].min())
    group = np.arange(len(level)) * max(len(level) // 256, 1) // len(level)
    members = [np.flatnonzero(group == g) for g in range(group[-1] + 1)]
    levels = [level[m[len(m) // 2]] for m in members]
    noises = [max(np.sort(distance[m])[len(m) * 5 // 8], least) for m in members]
    quartiles = np.array([np.sort(distance[m])[len(m) // 4] for m in members])
    is_event = excess > 5 * np.maximum(1.6 * quartiles, least)[group]
    if events and is_event.mean() >= 1 / 32:
        bits = excess[is_event].astype(np.float32).view(np.uint32) >> 12
        height = float(np.uint32(int(bits.mean()) << 12).view(np.float32))
        usual = (excess[is_event] > height / 2) & (excess[is_event] < 2 * height)
        height *= is_event.mean() >= 1 / 12 or usual.mean() >= 2 / 3
        noises = [
            max(n, height * (np.sum(excess[m] > height / 2) >= 4))
            for n, m in zip(noises, members, strict=True)
        ]
    step = (levels[-1] - levels[0]) / 1024

    def noise_at(level: Any) -> Any:
        cell = np.clip((level - levels[0]) // (step or 1), 0, 1023)
        noise = np.interp(levels[0] + (np.nan_to_num(cell) + 0.5) * step, levels, noises)
        return noise * np.sqrt(np.maximum(level / levels[-1], 1)) if levels[-1] > 0 else noise

    return noise_at


def path_level(around: Array) -> float:
    """The level that the brightest path of seven steps from the centre keeps."""
    levels = []
    for turns in range(4):
        view = np.rot90(around, turns)
        reached = np.where(np.arange(17) == 8, np.inf, -np.inf)
        for row in view[9:16]:
            reached = np.minimum(ndimage.maximum_filter1d(reached, 3), row)
        levels.append(reached.max())
    return float(max(levels))


def ring(around: Array, distance: int) -> Array:
    y, x = np.rint(RING * distance / 3).astype(int).T
    return np.asarray(around[8 + y, 8 + x])


@np.errstate(invalid="ignore")
def auto(image: Array, sigmas: float = 5, events: bool = True, hot_only: bool = False) -> Array:
    """For a frame alone."""
    pixels = missing_as_infinity(image)
    around = windows(pixels, 8, "symmetric")
    level, sample = background(around, 3), around[sample_places(image.shape, 4096)]
    excess, least = sample[:, 8, 8] - background(sample, 2), float(image.dtype.kind != "f")
    rivals = sample[:, 6:11:2, 6:11:2] > (sample[:, 8, 8] - excess / 2)[:, None, None]
    excess = np.where(rivals.sum((1, 2)) <= 3, excess, -abs(excess))  # The pixel itself is one.
    noise_at = noise_curve(background(sample, 3), excess, least, events)
    noise = noise_at(level)
    padded = np.pad(pixels, 9, "symmetric")
    near = np.nan_to_num(around[..., 7:10, 7:10], posinf=-np.inf).reshape(*image.shape, 9)
    stands_out = (pixels - level > 1.5 * noise) & (near.max(2) - level > sigmas * noise)
    result = image.copy()
    for y, x in np.argwhere(stands_out & np.isfinite(pixels)):
        lines = np.sort(np.vstack([ring(around[y, x], d).reshape(2, 12) for d in (3, 4)]), 0)
        spread = np.nan_to_num(lines[3] - lines[0], nan=np.inf, posinf=np.inf)
        value = lines[1, spread.argmin()] if spread.min() < np.inf else np.inf
        top, left = np.array([y, x]) + divmod(near[y, x].argmax(), 3)
        peak = padded[top : top + 17, left : left + 17]
        line = path_level(peak)
        height = peak[8, 8] - line - 3 * max(line - np.sort(ring(peak, 6))[-6], 0)
        roughness = np.sort(abs(ring(peak, 6) - ring(peak, 3)))[11]
        spot = height > sigmas * np.max([noise[y, x], noise_at(line), 0.75 * roughness])
        third = np.sort(np.delete(peak[7:10, 7:10].ravel(), 4))[-3]
        spot &= not hot_only or peak[8, 8] - third > 3 * (third - background(peak, 3))
        if spot and pixels[y, x] - value > 1.5 * noise[y, x]:
            result[y, x] = value
    return result


def frame(image: Array, sigmas: float = 5) -> Array:
    return auto(image, sigmas, events=False)


def levelled(image: Array, like: Array, y: Array, x: Array, beside: Array) -> Array:
    """`image` at the level of `like`, judged by the pixels [y, x]."""
    key = like[y, beside]
    known = np.isfinite(like[y, x] + image[y, x] + key)
    ordered = np.sort(key[np.isfinite(key)])
    parts = (
        known & (key <= ordered[len(ordered) // 16]),
        known & (key >= np.median(ordered)) & (np.arange(len(key)) % 4 == 0),
    )
    changes = [(like - image)[y, x][part] for part in parts]
    (dark, bright), (low, high) = (
        (np.median(image[y, x][p]) for p in parts),
        map(np.median, changes),
    )
    spread = 1.4826 * np.median(abs(changes[1] - high))
    growth = high / bright if bright > 10 * spread else 0
    if bright - dark > 10 * spread:
        growth = (high - low) / (bright - dark)
    return np.asarray(image * (1 + growth) + high - growth * bright)


@np.errstate(invalid="ignore")
def along_time(stack: Array, sigmas: float = 5) -> Array:
    """For frames that are all alike, and not those of a counting camera."""
    pixels, result = missing_as_infinity(stack), stack.copy()
    y, x = sample_places(stack.shape[1:], 2048)
    beside = np.where(x + 3 < stack.shape[2], x + 3, x - 3)
    for k, own in enumerate(pixels):
        near = np.resize(np.argsort(abs(np.arange(len(stack)) - k), kind="stable")[1:5], 4)
        others = np.array([levelled(pixels[j], own, y, x, beside) for j in near])
        _, low, high, _ = np.sort(others, 0)
        median = (low + high) / 2
        excess = 0.797 * ((own - median)[y, x] - (own - median)[y, beside])
        noise = noise_curve(median[y, x], excess, float(stack.dtype.kind != "f"), False)(median)
        sizes = [5 if abs(j - k) == 1 else 9 for j in near]
        drifted = np.min([ndimage.maximum_filter(others[i], sizes[i]) for i in range(2)], 0)
        drifted += 0.4 * np.maximum(drifted - high, 0)
        known = np.isfinite(own + high) & (pixels[near[:2]] != own).any(0)
        seeds = known & (own - high > sigmas * noise) & (own - drifted > 0.6 * sigmas * noise)
        spoilt = known & ((own - high > 1.5 * noise) | (low - own > sigmas * noise))
        hits = ndimage.binary_dilation(seeds, SQUARE) & spoilt
        result[k] = auto(stack[k], sigmas, hot_only=True)
        result[k][hits] = (median if stack.dtype.kind == "f" else np.rint(median))[hits]
    return result


def despeckle(image: Array, method: str = "auto", **options: Any) -> Array:
    rules: dict[str, Any] = {f.__name__: f for f in (auto, frame, li, schock, outlier, imagej)}
    return np.asarray(rules[method](image, **options), image.dtype)


def normalize(
    frames: Array,
    flats: Array,
    darks: Array,
    combine: str = "mean",
    dose_roi: Any = None,
    bad: Array | None = None,
) -> Array:
    """Transmission, with the pixels of `bad` filled."""
    reduce = getattr(np, combine)
    dark = reduce(darks.astype(float), 0)
    net, beams = frames - dark, flats - dark
    if dose_roi:
        x, y, width, height = dose_roi
        area = np.zeros(dark.shape, bool)
        area[y : y + height, x : x + width] = True
        if bad is not None:
            area &= ~bad
        doses = beams[:, area].mean(1)[:, None, None]
        beams = beams / (doses if combine == "median" else doses.mean())
        net = net / net[:, area].mean(1)[:, None, None]
    beam = reduce(beams, 0)
    result: Array = net / np.where(beam > 0, beam, np.nan)
    if bad is not None:
        result[:, bad] = np.nan
        with warnings.catch_warnings(action="ignore"):
            for image in result:
                padded = np.pad(image, 2, constant_values=np.nan)
                wide = sliding_window_view(padded, (5, 5))[bad]
                close = np.nanmedian(wide[:, 1:4, 1:4], (1, 2))
                image[bad] = np.where(np.isnan(close), np.nanmedian(wide, (1, 2)), close)
    return result


def without_stripes(scan: Array, method: str, size: int = 21) -> Array:
    """Of attenuation [angle, y, x] that has no missing pixels."""

    def medians(values: Array) -> Array:
        return np.asarray(ndimage.median_filter(values, (1, 1, size), mode="reflect"))

    if method == "offset":
        cut = len(scan) // 4
        return np.asarray(scan - np.sort(scan - medians(scan), 0)[cut : len(scan) - cut].mean(0))
    order, result = np.argsort(scan, 0, kind="stable"), np.empty_like(scan)
    np.put_along_axis(result, order, medians(np.sort(scan, 0)), 0)
    return result


def scatter_corrected(exposures: list[Array], mask: Array, area: Any, tau: float) -> Array:
    """Transmission, from a sample and a flat and then both behind the grid, all less the dark."""
    labels, count = ndimage.label(mask, SQUARE)
    dots = np.arange(1, count + 1)

    def terms(y: Array, x: Array) -> Array:
        return np.stack([np.ones_like(x), x, y, x * x, x * y, y * y], -1)

    places = terms(*np.transpose(ndimage.center_of_mass(mask, labels, dots)))
    direct = []
    for plain, behind in zip(exposures[:2], exposures[2:], strict=True):
        weights = np.linalg.lstsq(places, ndimage.median(behind, labels, dots))[0]
        stray = terms(*np.indices(mask.shape)) @ weights
        dose = tau * behind[area].mean() + (1 - tau) * stray[area].mean()
        beam = plain - stray * plain[area].mean() / dose
        direct.append(beam / beam[area].mean())
    return np.asarray(direct[0] / direct[1])
