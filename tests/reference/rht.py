"""The Rolling Hough Transform, slowly and obviously, as docs/rht.md defines it."""

import math
from types import SimpleNamespace

import numpy as np


def disc(radius):
    """Offsets (dy, dx), dy slowest."""
    span = range(-radius, radius + 1)
    return [(dy, dx) for dy in span for dx in span if dx * dx + dy * dy <= radius * radius]


def angles(wlen, drht=False):
    count = math.ceil(math.pi * (wlen - 1) / math.sqrt(2))
    return np.arange(count) * ((2 if drht else 1) * math.pi / count)


def lines(wlen, drht=False):
    """For each angle, the offsets (dy, dx) of Clark's line."""
    theta = angles(wlen, drht)
    dy, dx = np.array(disc(wlen // 2)).T
    half = len(theta) // 2
    result = []
    for k, angle in enumerate(theta):
        on = np.abs(dx * math.cos(angle) + dy * math.sin(angle)) <= 0.5
        if drht:
            on &= dx >= 0 if k < half else dx <= 0
            on &= dy < 0 if k == 0 else dy > 0 if k == half else True
        result.append(list(zip(dy[on], dx[on], strict=True)))
    return result


def stepped_lines(wlen):
    steps = range(-(wlen // 2), wlen // 2 + 1)
    return [
        [(math.floor(0.5 + s * math.cos(a)), math.floor(0.5 - s * math.sin(a))) for s in steps]
        for a in angles(wlen)
    ]


def total(array, offsets, dtype, border=0, **padding):
    """For each pixel `border` or more from the edge, the sum, in order, at `offsets` from it."""
    reach = max(max(abs(dy), abs(dx)) for dy, dx in offsets)
    pad = max(reach - border, 0)
    padded = np.pad(array, pad, **padding) if pad else array
    height, width = (n - 2 * border for n in array.shape)
    result = np.zeros((height, width), dtype)
    for dy, dx in offsets:
        y, x = pad + border + dy, pad + border + dx
        result += padded[y : y + height, x : x + width]
    return result


def above_mean(image, smr, **padding):
    offsets = disc(smr)
    working = np.float32 if image.dtype.kind == "f" and image.dtype.itemsize == 4 else np.float64
    with np.errstate(invalid="ignore", over="ignore"):
        pixels = np.where(np.isfinite(image), image, np.nan).astype(np.float64)
        sums = total(pixels, offsets, np.float64, **padding)
        return pixels > sums.astype(working) / working(len(offsets))


def everywhere(mask, radius):
    """Where the whole disc is inside the image and `mask`."""
    inner = total(mask, disc(radius), int, border=radius) == len(disc(radius))
    return np.pad(inner, radius)


def summarise(power, theta, border, drht=False, **fields):
    """`power` is [y, x, k] for the pixels `border` or more from the edge."""
    listed = (power > 0).any(axis=2)
    hj, hi = np.nonzero(listed)
    phase = theta if drht else 2 * theta
    along, across = power @ np.cos(phase), power @ np.sin(phase)
    return SimpleNamespace(
        hi=hi + border,
        hj=hj + border,
        hthets=power[listed],
        listed=np.pad(listed, border),
        sums=np.pad(power.sum(axis=2), border),
        q=np.pad(power @ np.cos(2 * theta), border),
        u=np.pad(power @ np.sin(2 * theta), border),
        angle=np.pad(np.arctan2(across, along) * (1 if drht else 0.5), border),
        resultant=np.pad(np.hypot(along, across), border),
        **fields,
    )


def clark(image, wlen=55, smr=15, thresh=0.7, drht=False):
    radius = wlen // 2
    smr_mask = everywhere(np.isfinite(image), smr)
    wlen_mask = everywhere(smr_mask, radius)
    bitmap = smr_mask & above_mean(image, smr)
    fractions = [total(bitmap, line, int, radius) / len(line) for line in lines(wlen, drht)]
    power = np.maximum(np.stack(fractions, axis=2) - thresh, 0)
    power *= wlen_mask[radius:-radius, radius:-radius, None]
    result = summarise(power, angles(wlen, drht), radius, drht, bitmap=bitmap, wlen_mask=wlen_mask)
    result.smr_mask = smr_mask
    result.backprojection = result.sums / (result.sums.max() or 1)
    return result


def juvela(image, wlen=55, smr=15, thresh=0.7):
    radius = wlen // 2
    pixels = np.where(np.isfinite(image), image, 0).astype(np.float32)
    offsets = [(dy, dx) for dx, dy in disc(smr)]
    with np.errstate(invalid="ignore"):
        mean = total(pixels, offsets, np.float32) / total(pixels != 0, offsets, np.float32)
    bitmap = np.isfinite(image) & (pixels > mean)
    frame = np.zeros(image.shape, bool)
    frame[radius + 1 : -radius, radius + 1 : -radius - 1] = True
    counts = np.stack([total(bitmap, line, int, radius) for line in stepped_lines(wlen)], axis=2)
    power = np.maximum(counts - math.floor(round(thresh * wlen, 9)), 0) / wlen
    power *= frame[radius:-radius, radius:-radius, None]
    result = summarise(power, angles(wlen), radius, bitmap=bitmap, smr_mask=frame, wlen_mask=frame)
    result.backprojection = result.sums * math.pi / len(angles(wlen))
    return result


def dense(image, wlen=11, smr=2, thresh=0.7, drht=False, mask=True):
    bitmap = above_mean(image, smr, mode="symmetric") & mask
    fractions = [
        total(bitmap, line, int, mode="symmetric") / len(line) for line in lines(wlen, drht)
    ]
    return np.maximum(np.stack(fractions, axis=2) - thresh, 0)
