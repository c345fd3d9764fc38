"""Star fields as cameras record them."""

import numpy as np
from astropy.io import fits

from tests.subtract.scenes import render
from tests.survey.scenes import PLACE, SHAPE, stars


def in_colour(seed, flux=0):
    """Red, green and blue planes of stars that differ in colour. The transient is white."""
    rng = np.random.default_rng(seed)
    colours = np.random.default_rng(0).normal(0, 0.2, len(stars()))
    shift = np.r_[rng.uniform(0, 0.9, 2) * (seed > 0), 0]
    planes = []
    for slope, sky in (1, 450), (0, 800), (-1, 300):
        rows = stars() * np.c_[np.ones((len(colours), 2)), np.exp(slope * colours)]
        rows = np.r_[rows[(rows[:, :2] < np.subtract(SHAPE[::-1], 1)).all(1)], [[*PLACE, flux]]]
        planes.append(rng.poisson(render(SHAPE, rows + shift, 4 + 0.3 * seed) + sky))
    return np.array(planes, "f4")


def as_mosaic(planes):
    y, x = np.indices(SHAPE)
    return np.choose(y % 2 + x % 2, planes)


def empty_places():
    """Rows of x and y, away from the stars and from each other."""
    grid = np.reshape(np.meshgrid(np.arange(30.3, 190, 22), np.arange(30.6, 165, 22)), (2, -1)).T
    return grid[np.hypot(*(grid[:, None] - stars()[:, :2]).T).min(0) > 10]


def exposed(seed, fwhm, shift=(0, 0), flux=0):
    """With a transient of this flux at each empty place."""
    rows = np.r_[stars(), np.c_[empty_places(), np.full(len(empty_places()), flux)]] + [*shift, 0]
    rows = rows[((rows[:, :2] >= 0) & (rows[:, :2] < SHAPE[::-1])).all(1)]
    return np.random.default_rng(seed).poisson(render(SHAPE, rows, fwhm) + 500).astype("f4")


def raw_mosaic(light, rng):
    pixels = rng.poisson(light * np.tile([[0.7, 1.2], [1.2, 0.9]], np.floor_divide(light.shape, 2)))
    return fits.PrimaryHDU(pixels.astype("f4"), fits.Header({"BAYERPAT": "RGGB", "GAIN": 1.0}))
