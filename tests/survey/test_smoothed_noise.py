"""Frames whose neighbouring pixels share their noise."""

import pickle

import numpy as np
import pytest
from astropy.io import fits
from numpy.testing import assert_allclose
from scipy import ndimage

import etendue
from tests.subtract.scenes import render
from tests.survey.cameras import as_mosaic, empty_places, exposed, raw_mosaic
from tests.survey.scenes import SHAPE, stars


@pytest.mark.filterwarnings("ignore:.*luminance")
def test_errors_against_a_colour_cameras_coadd_are_right():
    def raw(seed, *scene):
        planes = [
            exposed(3 * seed + c, *scene) * response for c, response in enumerate([0.7, 1.2, 0.9])
        ]
        return fits.PrimaryHDU(as_mosaic(planes), fits.Header({"BAYERPAT": "RGGB", "GAIN": 1.0}))

    deep = etendue.coadd([raw(i, 3.3 + i / 9, (2.3 * i, -1.4 * i)) for i in range(3)])
    nights = [raw(9 + i, 4.4, (-1.7 * i, 2.6 * i), 6000) for i in range(4)]
    rows = etendue.lightcurve(nights, reference=deep, positions=empty_places()).table
    assert np.std((rows["flux"] - 6000) / rows["flux_err"]) == pytest.approx(1, abs=0.25)
    found = etendue.subtract(nights[0], deep, align=True, catalog=True)
    assert np.count_nonzero(found.catalog["flags"] == 0) <= len(empty_places())


def smoothed(weights):
    def expose(light, rng):
        pixels = ndimage.convolve(rng.poisson(light).astype("f4"), np.outer(weights, weights))
        return fits.PrimaryHDU(pixels, fits.Header({"GAIN": 1.0}))

    return expose


def scatter_of_sums(images, variance, where):
    """Of two images' difference in squares of 24 pixels, over what the variance implies."""

    def sums(pixels):
        return ndimage.uniform_filter(np.nan_to_num(pixels), 24)[where] * 24**2

    return np.sqrt(np.mean(sums(images[0] - images[1]) ** 2 / sums(2 * variance)))


@pytest.mark.filterwarnings("ignore:.*luminance")
@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("store", [raw_mosaic, smoothed([0.5, 0.5]), smoothed([1])])
def test_the_variance_of_smoothed_frames_is_that_of_a_sum(store, count):
    count += store is not raw_mosaic  # Only a difference shows what another program has done.
    shape = (400, 430)
    light = render(shape, stars(shape, 90), 3.5) + 500
    rng = np.random.default_rng(count)
    grid, *rest = (store(light, rng) for _ in range(2 * count + 1))
    one, other = (etendue.coadd(half, grid=grid, clip=0) for half in (rest[::2], rest[1::2]))
    inner = np.s_[20:-20, 20:-20]
    scatter = scatter_of_sums((one.image, other.image), one.variance, inner)
    assert scatter == pytest.approx(1, abs=0.15)
    # Light adds one variance for each count, in sums.
    bright = (light > 3000) & np.isfinite(one.variance)
    assert one.variance[bright].sum() * count / light[bright].sum() == pytest.approx(1, abs=0.2)
    if store is raw_mosaic:
        one, other = (etendue.align(grid, each) for each in rest[:2])
        scatter = scatter_of_sums((one.reference, other.reference), one.variance, inner)
        assert scatter == pytest.approx(1, abs=0.15)


PLAIN, BLURRED, BINNED = (0, 1), (1, 1), (1, 2)


@pytest.mark.parametrize(
    "kinds",
    [
        [PLAIN] * 4 + [BLURRED],
        [PLAIN] * 2 + [BLURRED] * 2,
        [BLURRED] * 3 + [BINNED] * 2,
        [BLURRED] + [BINNED] * 3,
    ],
)
def test_frames_that_were_smoothed_unalike_each_count_for_their_own_noise(kinds):
    rng = np.random.default_rng(0)
    light = render((400, 430), stars((400, 430), 90), 5) + 500

    def expose(sigma, side):
        pixels = rng.poisson(light).reshape(-1, side, 430 // side, side).sum((1, 3))
        return ndimage.gaussian_filter(pixels.astype("f4"), sigma)

    found = etendue.coadd([expose(*kind) for kind in kinds], grid=expose(*PLAIN))
    truth = np.sum(found.frames["weight"] ** 2) * light
    assert 0.6 < np.nanmedian(found.variance / truth) < 1.4  # Binned frames come out a third low.
    assert found.frames["weight"].max() < 2.2 / len(kinds)


@pytest.mark.parametrize("weights", [[0.5, 0.5], [0.25, 0.5, 0.25]])
@pytest.mark.parametrize(
    "widths", [(1.5, 1.55), (1.4, 1.8), np.linspace(1.4, 2, 11)], ids=["like", "unlike", "many"]
)
def test_a_smoothed_crowd_is_not_taken_for_noise(weights, widths):
    rng = np.random.default_rng(0)
    shape = (256, 270)
    points = (rng.random(shape) < 0.06) * np.minimum(3000 / rng.random(shape), 1e6)
    lights = [ndimage.gaussian_filter(points, width) + 300 for width in widths]
    found = etendue.coadd([smoothed(weights)(light, rng) for light in lights])
    truth = np.tensordot(found.frames["weight"] ** 2, lights, 1)
    assert 0.7 < np.nanmedian(found.variance / truth) < 1.5


@pytest.mark.parametrize(("weights", "ratio"), [([1], 1), ([0.1, 0.8, 0.1], 2.3)])
def test_fringes_are_not_taken_for_smoothing(tmp_path, weights, ratio):
    shape = (400, 430)
    light = render(shape, stars(shape, 90), 3.5) + 500
    y, x = np.indices(shape)
    fringes = np.sin(x / 8 + 2 * np.sin(y / 40))
    rng = np.random.default_rng(0)
    frames = [smoothed(weights)(light + height * fringes, rng) for height in (0, 10, 20, 30)]
    etendue.coadd(frames).write(tmp_path / "a.fits")
    assert fits.getheader(tmp_path / "a.fits").get("SUMRATIO", 1) == pytest.approx(ratio, rel=0.2)


@pytest.mark.filterwarnings("ignore:.*luminance")
@pytest.mark.parametrize("operation", ["coadd", "align"])
def test_a_bare_variance_is_still_known_for_that_of_a_sum(tmp_path, operation):
    rng = np.random.default_rng(0)
    lights = (render(SHAPE, stars(), fwhm)[:, :-1] + 500 for fwhm in (4.5, 3.5, 3.5))
    science, *frames = (raw_mosaic(light, rng) for light in lights)
    made = etendue.coadd(frames) if operation == "coadd" else etendue.align(*frames)
    made.write(path := tmp_path / "a.fits")
    expected = etendue.subtract(science, path, variance_hdu="VARIANCE").variance
    for each in made, pickle.loads(pickle.dumps(made)):
        found = etendue.subtract(science, each, reference_variance=each.variance)
        assert_allclose(found.variance, expected, rtol=1e-5)


SMOOTHINGS = {
    "Gaussian": lambda frame: ndimage.gaussian_filter(frame, 1.2),
    "rounded": lambda frame: ndimage.gaussian_filter(frame, 1.2).round(),
    "box": lambda frame: ndimage.uniform_filter(frame, 3),
}


@pytest.mark.parametrize("smooth", SMOOTHINGS.values(), ids=SMOOTHINGS)
@pytest.mark.parametrize("count", [25, 200])
def test_smoothed_noise_is_no_stars_and_no_crowd(smooth, count):
    shape = (400, 430)
    light = render(shape, stars(shape, count) * [1, 1, 4], 5) + 400
    rng = np.random.default_rng(count)
    frames = [smooth(rng.poisson(light).astype(float)) for _ in range(3)]
    result = etendue.coadd(frames, gain=1)
    assert_allclose(result.frames["fwhm"], [6] * 3, rtol=0.15)
    assert np.nanmedian(3 * result.variance / light) == pytest.approx(1, abs=0.3)
    assert etendue.subtract(*frames[:2], kernel_order=0).summary["stamps_used"] <= count


@pytest.mark.parametrize("count", [3000, 8000])
def test_a_resampled_crowd_keeps_its_stars(count):
    rng = np.random.default_rng(count)
    rows = np.c_[rng.uniform(0, 300, (count, 2)), 1e4 * 10 ** -np.sqrt(rng.uniform(size=count))]
    frames = [rng.poisson(render((300, 300), rows, fwhm) + 300) * 1.0 for fwhm in (4, 3)]
    assert etendue.align(*(ndimage.shift(each, 0.4, mode="nearest") for each in frames)).stars > 100
