"""Hot pixels that were smeared until they look like stars."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage

import etendue
from tests.subtract.scenes import render
from tests.survey.cameras import empty_places, exposed
from tests.survey.scenes import SHAPE, stars


def smeared_hot_pixels(count):
    rng = np.random.default_rng(5)
    hot = np.zeros(SHAPE, "f4")
    hot.flat[rng.choice(hot.size, count)] = 10 ** rng.uniform(2.8, 4.3, count)
    return ndimage.convolve(hot, np.outer([0.5, 1, 0.5], [0.5, 1, 0.5]))


def assert_unflagged_rows_are_right(rows, flux, least):
    good = rows[rows["flags"] == 0]
    assert len(good) >= least * len(empty_places())
    assert np.median(good["flux"]) == pytest.approx(flux, rel=0.04)
    assert np.abs((good["flux"] - flux) / good["flux_err"]).max() < 4


@pytest.mark.parametrize("count", [8, 50])
@pytest.mark.parametrize("shift", [(0, 0), (6.4, -4.7)])
def test_debayered_hot_pixels_are_no_stars(shift, count):
    hot = smeared_hot_pixels(count)
    science, reference = exposed(0, 4.6, flux=8000) + hot, exposed(1, 3.6, shift) + hot
    found = etendue.subtract(science, reference, align=any(shift), catalog=True)
    assert_unflagged_rows_are_right(found.catalog, 8000, 0.6)


def assert_peaks_survive(image, rows):
    x, y = np.rint(rows[:, :2]).astype(int).T
    found = etendue.coadd([image], gain=1).image
    assert_allclose(found[y, x], image[y, x] - 500, rtol=0.1)


def inner_stars(count):
    rng = np.random.default_rng(count)
    places = rng.uniform(12, np.subtract(SHAPE[::-1], 12), (count, 2))
    return np.c_[places, 10 ** rng.uniform(3.7, 5, count)]


@pytest.mark.parametrize("fwhm", [1.6, 2.2])
def test_stars_that_are_centred_on_pixels_are_not_hot(fwhm):
    rows = np.rint(inner_stars(40))
    light = render(SHAPE, rows, fwhm) + render(SHAPE, inner_stars(30), 5) + 500
    assert_peaks_survive(np.random.default_rng(0).poisson(light).astype("f4"), rows)


def test_stars_in_the_best_focus_are_not_hot():
    sharp = np.c_[empty_places()[:6], np.full(6, 2e4)]
    light = render(SHAPE, sharp, 1.7) + render(SHAPE, stars(), 3.2) + 500
    image = np.random.default_rng(0).poisson(light).astype("f4")
    assert_peaks_survive(image + smeared_hot_pixels(50), sharp)


def test_the_photons_of_a_resampled_sky_are_not_hot():
    counts = np.random.default_rng(0).poisson(render(SHAPE, stars(), 3.2) / 30 + 0.015)
    image = ndimage.shift(counts.astype("f4"), (0.3, 0.1), order=1)
    inner = np.s_[8:-8, 8:-8]
    assert np.std((etendue.coadd([image], gain=1).image - image)[inner]) < 0.02


def test_debayered_hot_pixels_stay_out_of_a_light_curve():
    hot, shifts = smeared_hot_pixels(50), [(0, 0), (5.3, -3.4), (-4.6, 6.1)]
    deep = etendue.coadd([exposed(i, 3.5 + i / 9, at) + hot for i, at in enumerate(shifts)], gain=1)
    nights = [exposed(9 + i, 4.5, at, 8000) + hot for i, at in enumerate(shifts)]
    found = etendue.lightcurve(nights, reference=deep, positions=empty_places(), gain=1)
    assert_unflagged_rows_are_right(found.table, 8000, 2)
