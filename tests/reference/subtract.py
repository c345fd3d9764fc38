"""The varying convolution, its variance and the kernel fit, written plainly in double."""

import numpy as np
from scipy import ndimage, signal

POWERS = [(order - py, py) for order in range(4) for py in range(order + 1)]


def terms(shape, count):
    """The first `count` of 1, X, Y, X², XY, Y², ... at every pixel."""
    y, x = np.meshgrid(
        *(np.linspace(-1, 1, n) if n > 1 else np.zeros(1) for n in shape), indexing="ij"
    )
    return np.array([x**px * y**py for px, py in POWERS[:count]]).reshape(count, *shape)


def moved(image, radius):
    """For each tap (v, u) of a kernel, the image moved by that offset; NaN comes in at edges."""
    padded = np.pad(np.asarray(image, float), radius, constant_values=np.nan)
    padded[np.isinf(padded)] = np.nan
    height, width = np.shape(image)
    for v, u in np.ndindex(2 * radius + 1, 2 * radius + 1):
        yield v, u, padded[2 * radius - v :, 2 * radius - u :][:height, :width]


def convolve(image, coefficients, background=(), power=1):
    """Each pixel under its own kernel. With `power` 2, this carries a variance."""
    position = terms(np.shape(image), len(coefficients))
    result = np.tensordot(background, terms(np.shape(image), len(background)), 1)
    for v, u, pixels in moved(image, coefficients.shape[-1] // 2):
        result += np.tensordot(coefficients[:, v, u], position, 1) ** power * pixels
    return result


def fit(science, reference, radius, count, background_count):
    """Kernel coefficients and background by plain least squares over every pixel."""
    position = terms(science.shape, max(count, background_count))
    columns = [t * pixels for t in position[:count] for _, _, pixels in moved(reference, radius)]
    design = np.reshape([*columns, *position[:background_count]], (-1, science.size)).T
    known = np.isfinite(design).all(1) & np.isfinite(science.ravel())
    solution = np.linalg.lstsq(design[known], science.ravel()[known], rcond=None)[0]
    side = 2 * radius + 1
    return solution[: len(columns)].reshape(count, side, side), solution[len(columns) :]


def score(difference, variances, kernel, psf):
    """The matched filter's signal-to-noise ratio, for a constant kernel and a separable filter.

    `variances` are those of the target and of the source, which `kernel` was applied to.
    """
    u, _, vt = np.linalg.svd(psf)
    psf = np.abs(np.outer(u[:, 0], vt[0]))
    carried = signal.correlate2d(psf, kernel)
    noise = ndimage.correlate(variances[0], psf**2) + ndimage.correlate(variances[1], carried**2)
    return ndimage.correlate(np.nan_to_num(difference), psf) / np.sqrt(noise)
