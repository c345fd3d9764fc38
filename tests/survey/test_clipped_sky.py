"""Skies that have lost their noise, and sparse counts that only seem to."""

import numpy as np
import pytest
from astropy.io import fits
from scipy import ndimage

import etendue
from tests.subtract.scenes import render
from tests.survey.cameras import exposed, in_colour
from tests.survey.scenes import SHAPE, stars


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda x: np.maximum(x - 500, 0), "clipped from below"),
        (lambda x: np.clip(np.round((x - 500) / 8), 0, 255).astype("u1"), "clipped from below"),
        (lambda x: np.clip(np.round((x - 505) / 22), 0, 255).astype("u1"), "clipped from below"),
        (lambda x: np.round(x / 120), "rounded to steps"),
        (lambda x: np.round((x - 480) / 100), "rounded to steps"),
    ],
)
def test_a_sky_that_has_lost_its_noise_is_refused(spoil, cause):
    science, reference = exposed(0, 4.2), exposed(1, 3.2)
    for align in False, True:
        with pytest.raises(etendue.DataError, match=f"reference image's sky is {cause}"):
            etendue.subtract(science, spoil(reference), align=align)
    with pytest.raises(etendue.DataError, match=cause):
        etendue.coadd([spoil(science), spoil(reference)])
    assert etendue.align(science, spoil(reference)).rms < 0.2
    assert (
        len(etendue.coadd([spoil(science), spoil(reference)], missing="none", gain=1).frames) == 2
    )


DISGUISES = {
    "slope": lambda x: x - np.linspace(1, 30, x.shape[1]),
    "bilinear": lambda x: ndimage.shift(x, (0.3, 0.4), order=1, mode="nearest"),
    "turned": lambda x: ndimage.rotate(x, 3, reshape=False, mode="reflect"),
}


@pytest.mark.parametrize("disguise", DISGUISES.values(), ids=DISGUISES)
@pytest.mark.parametrize("fwhm", [2.5, 4])
def test_a_clipped_sky_is_known_without_its_equal_values(disguise, fwhm):
    shape = (400, 430)
    light = render(shape, stars(shape, 200), fwhm)
    rng = np.random.default_rng(0)
    pixels = rng.poisson(light + 500).astype(float)
    for floor in 486, 500, 510:
        with pytest.raises(etendue.DataError, match="clipped from below"):
            etendue.coadd([disguise(np.maximum(pixels, floor))], gain=1)
    crowd = ndimage.gaussian_filter(300 * rng.pareto(1.2, shape) * (rng.random(shape) < 0.1), 1.5)
    hot = (rng.random(shape) < 0.02) * rng.exponential(300, shape)
    warm = rng.lognormal(2, 1.2, shape)
    counts = [20.0 * rng.poisson(light / 20 + sky) for sky in (0.3, 2)]
    counts.append(rng.gamma(rng.poisson(light / 20 + 1), 60) + rng.normal(500, 10, shape))
    for lopsided in *(pixels + each for each in (crowd, hot, warm, crowd + hot)), *counts:
        assert len(etendue.coadd([disguise(lopsided)], gain=1).frames) == 1


@pytest.mark.filterwarnings("ignore:.*luminance")
def test_colours_that_are_clipped_one_by_one_are_refused():
    planes = np.round((in_colour(0) - np.reshape([450, 800, 300], (3, 1, 1))) / 8)
    frame = fits.PrimaryHDU(planes.clip(0, 255).astype("u1"), fits.Header({"CTYPE3": "RGB"}))
    with pytest.raises(etendue.DataError, match="clipped from below"):
        etendue.coadd(frame)


def test_a_clipped_sky_is_seen_between_the_stars_of_a_crowd():
    rng = np.random.default_rng(0)
    points = np.zeros((400, 400))
    points[tuple(rng.integers(0, 400, (2, 8000)))] = 1000 * (1 + rng.pareto(1.2, 8000))
    light = ndimage.gaussian_filter(points, 1.6)
    pixels = rng.poisson(light + 900)
    with pytest.raises(etendue.DataError, match="clipped from below"):
        etendue.coadd([np.maximum(pixels - np.percentile(pixels, 40), 0)], gain=1)
    counts = rng.poisson(light / 300).astype("f4")
    for each in counts, ndimage.shift(counts, (0.3, 0.4), order=1):
        assert len(etendue.coadd([each], gain=1).frames) == 1


@pytest.mark.parametrize("sky", [0.05, 1.0])
def test_sparse_counts_are_not_refused(sky):
    light = render(SHAPE, stars(), 3.5) / 30 + sky
    frames = np.random.default_rng(0).poisson([light] * 2)
    parts = np.random.default_rng(1).poisson([[light / 4] * 4] * 2)
    for each in frames, frames - sky, frames + 100, np.tensordot([1, 0.7, 0.4, 0.1], parts, (0, 1)):
        assert len(etendue.coadd(each, gain=1).frames) == 2
