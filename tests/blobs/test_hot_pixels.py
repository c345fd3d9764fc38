"""Spots among hot and dead pixels, which nobody has marked."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import etendue
from tests.reference import blobs as twin

SHAPE = (203, 251)
PLACES = np.mgrid[14:195:25, 13:240:25].reshape(2, -1).T
PLACES = PLACES + np.random.default_rng(0).uniform(-0.5, 0.5, PLACES.shape)


def light(flux, sigma=1.5):
    return sum(twin.spot(SHAPE, flux, place, (sigma, sigma)) for place in PLACES)


def counts(flux, sigma=1.5, sky=100):
    return np.random.default_rng(0).poisson(sky + light(flux, sigma)).astype("u2")


def with_hot_pixels(image, part, seed=1):
    rng = np.random.default_rng(seed)
    heights = 10 ** rng.uniform(1.5, 4.5, image.shape) * (rng.random(image.shape) < part)
    return image + heights.astype(image.dtype)


def assert_each_once(found, least=1.0):
    away = np.hypot(
        found.y_refined[:, None] - PLACES[:, 0], found.x_refined[:, None] - PLACES[:, 1]
    )
    assert (away.min(1) < 1).all()
    assert len(set(away.argmin(1))) == len(found) >= least * len(PLACES)


@pytest.mark.parametrize("part", [0.001, 0.005, 0.02])
def test_hot_pixels_hide_no_spot_and_add_to_no_flux(device, part):
    found = etendue.blobs(with_hot_pixels(counts(2000), part), max_sigma=3, fit=True, device=device)
    assert_each_once(found, 0.98)
    assert not found.flags.any()
    assert_allclose(found.flux.mean(), 2000, rtol=0.025)
    assert np.std((found.flux - 2000) / found.flux_err) < 1.3


def test_dead_pixels_hide_no_spot(device):
    image = counts(4500, sky=1000)
    image[np.random.default_rng(1).random(SHAPE) < 0.01] = 0
    assert_each_once(etendue.blobs(image, max_sigma=3, device=device))


@pytest.mark.parametrize("value", [1e7, -3e30])
@pytest.mark.filterwarnings("ignore:some pixels are missing")
def test_a_wild_pixel_hides_no_spot(device, value):
    image = counts(2000).astype("f4")
    image[:3, 100:150] = np.nan
    image[[0, 3, 16, 32, 202, 202], [0, 120, 15, 32, 240, 250]] = value
    assert_each_once(etendue.blobs(image, max_sigma=3, fill=0, device=device))


@pytest.mark.parametrize("shape", [(11, 70), (17, 18), (19, 33), (50, 67)])
@pytest.mark.parametrize("base", [0, 1e9])
def test_lone_pixels_count_as_their_stand_ins(device, shape, base):
    rng = np.random.default_rng(shape)
    image = rng.normal(0, 1, shape) + twin.spot(shape, 300, (2.2, 9.4), (1.5, 1.5))
    image += 1e4 * rng.choice([-1, 0, 1], shape, p=[0.004, 0.99, 0.006])
    image[0, 0] = image[-1, -1] = image[3, 10] = 1e4
    patched = twin.without_lone_pixels(image, least=100)
    assert abs(patched).max() < 100
    options = {"max_sigma": 2, "missing": "none", "device": device}
    found, expected = (etendue.blobs(a + base, **options) for a in (image, patched))
    assert len(found) == len(expected) == 1
    assert_allclose([found.response, found.snr], [expected.response, expected.snr], rtol=1e-4)


def test_each_frame_has_its_own(device):
    frames = np.array([with_hot_pixels(counts(2000), 0.01 * (i % 2), i) for i in range(4)])
    found = etendue.blobs(frames, max_sigma=3, fit=True, device=device)
    for i, frame in enumerate(frames):
        alone = etendue.blobs(frame, max_sigma=3, fit=True, device=device)
        assert_array_equal(found.flux[found.frame == i], alone.flux)


def test_a_hot_pixel_is_in_every_plane_of_a_volume(device):
    profile = np.exp(-(((np.arange(12) - 5.6) / 1.5) ** 2) / 2)[:, None, None]
    volume = np.random.default_rng(0).poisson(100 + profile * light(1500))
    volume += with_hot_pixels(np.zeros(SHAPE, int), 0.01)
    found = etendue.blobs(volume, volume=True, max_sigma=2, fit=True, device=device)
    assert_each_once(found, 0.98)
    assert_allclose(found.flux.mean(), 1500 * profile.sum(), rtol=0.02)


@pytest.mark.parametrize("sigma", [0.4, 0.6])
def test_the_top_of_a_narrow_spot_is_light(sigma):
    found = etendue.blobs(counts(30000, sigma), max_sigma=3, fit=True)
    assert len(found) > 0
    assert_allclose(found.flux, 30000, rtol=0.03)


def test_amplified_photons_are_light():
    rng = np.random.default_rng(2)
    image = rng.gamma(rng.poisson(0.02 + light(300)), 100) + rng.normal(300, 8, SHAPE)
    found = etendue.blobs(image, max_sigma=3, fit=True)
    assert_allclose(len(found), len(PLACES), atol=2)
    every_pixel = etendue.blobs(image, max_sigma=3, fit=True, threshold=400, keep="stronger")
    fluxes = [one.flux[one.flux > 15000].mean() for one in (found, every_pixel)]
    assert_allclose(*fluxes, rtol=0.01)


def test_a_given_threshold_sees_the_pixels_as_they_are(device):
    image = counts(0)
    image[40, 50] = 30000
    found = etendue.blobs(image, max_sigma=3, threshold=0.01, device=device)
    assert (found.y.tolist(), found.x.tolist()) == ([40], [50])


def test_a_search_for_single_pixels_says_when_they_are_its_noise(device):
    image = counts(2000)
    image[np.random.default_rng(1).random(SHAPE) < 0.015] = 30000
    with pytest.warns(UserWarning, match="make them NaN"):
        etendue.blobs(image, min_sigma=0.5, max_sigma=3, device=device)


def test_more_than_fit_in_memory_are_refused():
    image = with_hot_pixels(np.random.default_rng(0).poisson(100, (8000, 400)).astype("u2"), 0.04)
    with pytest.raises(etendue.DataError, match=r"hot pixels.*allow more memory"):
        etendue.blobs(image, max_sigma=1, memory="8M")
