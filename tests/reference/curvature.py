"""Curvature and blobs, slowly and plainly, in double."""

import math

import numpy as np
from scipy import ndimage


def smooth(image, sigma, edge):
    radius = int(4 * sigma + 0.5)
    if radius == 0:
        return image
    how = {
        "slope": {"mode": "reflect", "reflect_type": "odd"},
        "reflect": {"mode": "symmetric"},
        "zero": {"mode": "constant"},
    }[edge]
    padded = np.pad(image, radius, **how)
    return ndimage.gaussian_filter(padded, sigma)[radius:-radius, radius:-radius]


def derivative(values, spacing, axis):
    return values - values if values.shape[axis] == 1 else np.gradient(values, spacing, axis=axis)


def shape_index(total, difference):
    return -2 / np.pi * np.arctan(total / difference)


@np.errstate(invalid="ignore", divide="ignore")
def curvature(image, sigma=0, spacing=1, height_scale=1, edge="slope"):
    """Every kind of map, by name."""
    hx, hy = np.broadcast_to(spacing, 2)
    f = np.where(np.isfinite(image), image, np.nan).astype(float)
    f = height_scale * smooth(f, sigma, edge)
    p, q = derivative(f, hx, 1), derivative(f, hy, 0)
    r, s, t = derivative(p, hx, 1), derivative(p, hy, 0), derivative(q, hy, 0)
    w = 1 + p**2 + q**2
    mean = ((1 + q**2) * r - 2 * p * q * s + (1 + p**2) * t) / (2 * w**1.5)
    gaussian = (r * t - s**2) / w**2
    spread = np.sqrt(np.maximum(mean**2 - gaussian, 0))
    # The direction is the null vector of II - k I: take it from the longer row.
    k = (mean + spread) * np.sqrt(w)
    a, b, c = r - k * (1 + p**2), s - k * p * q, t - k * (1 + q**2)
    return {
        "mean": mean,
        "gaussian": gaussian,
        "k_max": mean + spread,
        "k_min": mean - spread,
        "direction": np.arctan(np.where(np.abs(a) > np.abs(c), -a / b, -b / c)),
        "shape_index": shape_index(r + t, np.hypot(r - t, 2 * s)),
        "surface_shape_index": shape_index(mean, spread),
        "dx": p,
        "dy": q,
        "dxx": r,
        "dxy": s,
        "dyy": t,
    }


def hessian(image, sigma):
    """sigma² times fxx, fxy and fyy of the smoothed image, with filters that ignore a constant."""
    excess = ndimage.gaussian_filter1d(np.ones(1), sigma, order=2)[0]
    level = excess * ndimage.gaussian_filter(image, sigma)
    r, s, t = (ndimage.gaussian_filter(image, sigma, order) for order in [(0, 2), (1, 1), (2, 0)])
    return sigma**2 * (r - level), sigma**2 * s, sigma**2 * (t - level)


def candidates(image, sigmas, threshold, method="log"):
    """Bright ones, as rows of x, y, sigma and response, strongest first."""
    image = np.where(np.isfinite(image), image, np.nan).astype(float)
    if method == "log":
        cube = np.stack([-(s**2) * ndimage.gaussian_laplace(image, s) for s in sigmas], axis=-1)
        response, allowed = cube, True
    else:
        r, s, t = np.stack([hessian(image, sigma) for sigma in sigmas], axis=-1)
        cube, spread = -(r + t), np.hypot(r - t, 2 * s)
        response = cube - spread
        allowed = response > 0.4 * (cube + spread)
        allowed[[0, -1]] = allowed[:, [0, -1]] = False
    highest = ndimage.maximum_filter(np.nan_to_num(cube, nan=-np.inf), 3, mode="nearest")
    near_hole = ndimage.maximum_filter(np.isnan(cube), (3, 3, 1))
    peak = (cube == highest) & ~near_hole
    y, x, scale = np.nonzero(peak & allowed & (response > threshold) & ~peak.all())
    rows = np.column_stack([x, y, np.asarray(sigmas)[scale], response[y, x, scale]])
    return rows[np.argsort(-rows[:, 3], kind="stable")]


def shared_part(one, other):
    """Of the smaller of two blobs' discs."""
    d = math.dist(one[:2], other[:2])
    small, large = sorted(math.sqrt(2) * blob[2] for blob in (one, other))
    if d >= small + large:
        return 0
    if d <= large - small:
        return 1
    sectors = sum(
        a * a * math.acos(np.clip((d * d + a * a - b * b) / (2 * d * a), -1, 1))
        for a, b in [(small, large), (large, small)]
    )
    kite = math.sqrt(((small + large) ** 2 - d * d) * (d * d - (large - small) ** 2)) / 2
    return (sectors - kite) / (math.pi * small**2)


def prune(rows, overlap=0.5, keep="larger"):
    """`rows` are as `candidates` gives them."""
    turns = list(range(len(rows)))
    if keep == "larger":
        turns.sort(key=lambda i: (-rows[i, 2], -i))
    blobs = rows.tolist()
    kept = []
    for i in turns:
        if all(shared_part(blobs[i], blobs[j]) <= overlap for j in kept):
            kept.append(i)
    return rows[sorted(kept)]
