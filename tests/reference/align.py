"""Resampling, slowly and obviously, as docs/align.md defines it."""

import numpy as np


def lanczos_weights(place):
    """[..., 8], for pixels -3 to 4, with unit sum and no first moment."""
    t = np.arange(-3, 5) - place[..., None]
    window = np.sinc(t / 4)
    weights = np.sinc(t) * window
    powers = np.stack([np.ones_like(t), t], axis=-2)
    system = np.einsum("...ak,...bk,...k->...ab", powers, powers, window)
    wanted = [1, 0] - np.einsum("...ak,...k->...a", powers, weights)
    mend = np.linalg.solve(system, wanted[..., None])[..., 0]
    return weights + np.einsum("...a,...ak->...k", mend, powers) * window


def resample(reference, x, y, variance=False):
    """`x` and `y` give, for each pixel of the result, its place in the reference."""
    if variance:
        first, weights = 0, lambda place: np.stack([1 - place, place], axis=-1)
    else:
        first, weights = -3, lanczos_weights
    padded = np.pad(reference.astype(float), 8, constant_values=np.nan)
    left = np.clip(np.floor(x), -4, reference.shape[1]).astype(int) + first + 8
    top = np.clip(np.floor(y), -4, reference.shape[0]).astype(int) + first + 8
    across, down = weights(x % 1), weights(y % 1)
    taps = range(across.shape[-1])
    pixels = np.array([[padded[top + j, left + i] for i in taps] for j in taps])
    u, v, near = x % 1, y % 1, pixels[-first:, -first:]
    stand_in = (1 - v) * ((1 - u) * near[0, 0] + u * near[0, 1])
    stand_in += v * ((1 - u) * near[1, 0] + u * near[1, 1])
    total = np.einsum(
        "jiyx,yxi,yxj->yx", np.where(np.isnan(pixels), stand_in, pixels), across, down
    )
    height, width = np.subtract(reference.shape, len(taps) - 8)
    total[(left < 8) | (top < 8) | (left > width) | (top > height)] = np.nan
    (x_by_y, x_by_x), (y_by_y, y_by_x) = np.gradient(x), np.gradient(y)
    return total * np.abs(x_by_x * y_by_y - x_by_y * y_by_x)
