"""Made-up radiographs."""

import numpy as np
from scipy import ndimage


def spotted(seed, shape, dtype=np.uint16, level=3000):
    """A shaded field with counting noise, a step, a line, and spots of several sizes."""
    rng = np.random.default_rng(seed)
    y, x = np.indices(shape)
    model = level * (0.2 + x / shape[1]) * np.where(y > x / 2 + 20, 0.5, 1)
    model[abs(y + 0.3 * x - 40) < 0.6] = 1.5 * level
    frame = rng.poisson(model).astype(float)
    for width, share in ((0, 0.004), (0.7, 0.002)):
        hits = (rng.random(shape) < share) * rng.uniform(0.2, 4, shape) * level
        frame += ndimage.gaussian_filter(hits * (1 + 3 * width), width)
    return frame.astype(dtype)


def experiment(seed, shape, frames=3):
    """Samples, flats and darks under a drifting source."""
    rng = np.random.default_rng(seed)
    gain = rng.uniform(0.9, 1.1, shape)
    passed = np.where(np.indices(shape)[1] > shape[1] / 2, 0.4, 1.0)

    def exposures(signal, count):
        drift = rng.uniform(0.8, 1.2, (count, 1, 1))
        counts = rng.poisson(100 + signal * gain * drift)
        return (counts + 9000 * (rng.random(counts.shape) < 0.002)).astype(np.uint16)

    return exposures(5000 * passed, frames), exposures(5000, 4), exposures(0, 3)


def radiograph(seed, side=1024):
    """For benchmarks: discs, a dark plate with slits, and a gamma spot in each 24 x 24 pixels."""
    rng = np.random.default_rng(seed)
    y, x = np.indices((side, side))
    passed = np.ones((side, side))
    for cy, cx, radius in rng.uniform([0, 0, 30], [side, side, 140], (14, 3)):
        passed[np.hypot(y - cy, x - cx) < radius] *= rng.uniform(0.3, 0.8)
    plate = (y > 0.7 * side) & (y < 0.95 * side)
    passed[plate] = np.where((x + y // 3) % 170 < 2, 0.9, 0.08)[plate]
    model = 12000 * ndimage.gaussian_filter(passed, 0.6)
    hits = (rng.random(model.shape) < 1 / 576) * 10 ** rng.uniform(1, 2.2, model.shape)
    spots = ndimage.gaussian_filter(hits, 0.5) * 1.6 * np.sqrt(2 * model)
    return (300 + 2 * rng.poisson(model / 2) + spots).astype(np.uint16)
