import numpy as np
from scipy import ndimage


def clouds(seed, shape, scale=1.5):
    """Smooth noise, in which many pixels have power."""
    noise = np.random.default_rng(seed).normal(size=shape)
    return ndimage.gaussian_filter(noise, scale).astype(np.float32)


def ridge(shape, degrees, width=1.5):
    """A line through the centre, turned from +y towards -x."""
    y, x = np.indices(shape)
    angle = np.radians(degrees)
    distance = (x - shape[1] // 2) * np.cos(angle) + (y - shape[0] // 2) * np.sin(angle)
    return np.exp(-0.5 * (distance / width) ** 2).astype(np.float32)
