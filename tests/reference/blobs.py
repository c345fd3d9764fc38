"""Blobs and their fits, slowly and plainly, in double."""

import math

import numpy as np
from scipy import ndimage, optimize, special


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


def pixel_noise(image):
    """The noise map, with a value for each cell of 16 x 16 pixels, of an image with no holes."""
    sizes = abs(np.diff(np.diff(image.astype(float), 2, 0), 2, 1)) / 6
    down, across = (np.minimum(np.arange(0, n + 2, 16), n - 16) for n in sizes.shape)
    cells = np.array([[sizes[y : y + 16, x : x + 16] for x in across] for y in down])
    means = cells.mean((2, 3), keepdims=True)
    for _ in range(2):
        means = np.minimum(cells, 3 * means).mean((2, 3), keepdims=True)
    means = means[..., 0, 0] / 0.792
    weights = np.outer([1, 2, 1], [1, 2, 1])
    total, count = (ndimage.correlate(a, weights, mode="constant") for a in (means, 0 * means + 1))
    return np.maximum(total / count, 0.8 * means)


def without_lone_pixels(image, least):
    """Each pixel that is by `least` beyond most of its neighbours becomes the fourth nearest."""
    padded = np.pad(image, 1, constant_values=np.nan)
    result = image.copy()
    for y, x in np.ndindex(image.shape):
        square = padded[y : y + 3, x : x + 3]
        for other in (lambda a: a[::-1, ::-1], lambda a: a[::-1]):
            square = np.where(np.isnan(square), other(square), square)
        ring = np.sort(np.delete(square, 4))
        if image[y, x] > ring[4] + least:
            result[y, x] = ring[4]
        elif image[y, x] < ring[3] - least:
            result[y, x] = ring[3]
    return result


def spot(shape, flux, place, widths):
    """A Gaussian, integrated over each pixel."""
    model = flux
    for size, centre, width in zip(shape, place, widths, strict=True):
        below = special.ndtr((np.arange(size + 1) - 0.5 - centre) / width)
        model = np.multiply.outer(model, np.diff(below))
    return model


def fit(window, place, width):
    """Flux, background, the place, and the widths along x and z: their values and HC3 errors."""
    axes = window.ndim
    away = np.moveaxis(np.indices(window.shape), 0, -1) - place

    def residuals(p):
        widths = [*p[3 + axes : -axes], p[2 + axes], p[2 + axes]]
        background = p[1] + away @ p[-axes:]
        return (background + spot(window.shape, p[0], p[2 : 2 + axes], widths) - window).ravel()

    floor = np.median(window)
    start = [(window - floor).sum(), floor, *place, *[width] * (axes - 1), *[0] * axes]
    best = optimize.least_squares(residuals, start, method="lm")
    pulls = np.linalg.pinv(best.jac)
    leverage = np.einsum("ij,ji->i", best.jac, pulls)
    return best.x[:-axes], np.sqrt(pulls**2 @ (best.fun / (1 - leverage)) ** 2)[:-axes]
