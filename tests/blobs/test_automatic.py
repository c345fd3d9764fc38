"""Blobs with no threshold given, on scenes whose spots are known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import etendue
from tests.curvature.scenes import draw_line, draw_spots, match, spot_field
from tests.reference import blobs as twin

pytestmark = pytest.mark.filterwarnings("ignore:some pixels are missing")

FINE = {"min_sigma": 1, "max_sigma": 10, "num_sigma": 10}


@pytest.fixture(scope="module")
def fields():
    return [spot_field(seed) for seed in range(3)]


def assert_finds_spots(scenes, **options):
    errors, peaks, count = [], [], 0
    for image, spots in scenes:
        found = etendue.blobs(image, **options)
        errors.extend(match(found, spots)[0])
        peaks.extend(np.abs(spots[:, 3]))
        count += len(found)
    hits = np.isfinite(errors).sum()
    assert hits >= 0.98 * len(errors)
    assert count - hits <= 0.01 * count
    assert np.median(np.compress(peaks > np.median(peaks), errors)) < 0.2


@pytest.mark.parametrize("method", ["log", "curvature"])
def test_spots_in_noise(device, fields, method):
    assert_finds_spots(fields, method=method, device=device, **FINE)


@pytest.mark.parametrize("method", ["log", "curvature"])
@pytest.mark.unsanitized
def test_default_scales(fields, method):
    assert_finds_spots(fields, method=method)


@pytest.mark.parametrize(
    "change",
    [
        lambda image: image.astype(float) + 1e9,
        lambda image: image + 0.02 * np.arange(640) + 1000,
        lambda image: np.round(3 * image + 30).astype(np.uint8),
        lambda image: np.pad(image, (0, 500)),
        lambda image: np.pad(image, (0, 500), constant_values=np.nan)[:, :640],
        lambda image: image * np.float32(1e-25),
        lambda image: image * np.float32(1e25),
        lambda image: ndimage.gaussian_filter(image, 1),
    ],
    ids=["base", "ramp", "bytes", "zeros", "holes", "tiny", "huge", "blurred"],
)
@pytest.mark.filterwarnings("ignore:.*padded with zeros")
def test_images_as_they_come(fields, change):
    assert_finds_spots([(change(image), spots) for image, spots in fields], **FINE)


def test_dark_spots(fields):
    assert_finds_spots([(-image, spots) for image, spots in fields], polarity="dark", **FINE)


@pytest.mark.parametrize("method", ["log", "curvature"])
@pytest.mark.unsanitized
def test_bright_and_dark_spots_together(fields, method):
    mixed = [
        (image - 2 * draw_spots(image.shape, spots[::2]), spots) for image, spots in fields[:2]
    ]
    assert_finds_spots([*mixed, fields[2]], polarity="both", method=method)


def test_noise_alone_gives_nothing_even_at_the_edges():
    frames = np.random.default_rng(0).standard_normal((150, 40, 40), np.float32)
    assert len(etendue.blobs(frames, max_sigma=3, num_sigma=3, polarity="both")) <= 1


def test_threshold_follows_the_noise():
    noise = 7 * np.random.default_rng(1).standard_normal((400, 400))
    found = etendue.blobs(noise, max_sigma=3, num_sigma=3, snr=8)
    assert_allclose(found.thresholds, 8 * 7 / np.sqrt(2 * np.pi) / found.scales, rtol=0.06)


def test_snr_is_the_response_over_the_noise_map(device):
    rng = np.random.default_rng(2)
    spots = [(x, y, 2, 300) for x in range(20, 200, 40) for y in (25, 70)]
    image = draw_spots((97, 203), spots) + rng.standard_normal((97, 203)) * np.linspace(1, 9, 203)
    found = etendue.blobs(image, min_sigma=2, max_sigma=2, device=device)
    assert len(found) == len(spots)
    noise = twin.pixel_noise(image)[found.y // 16, found.x // 16] / (2 * np.sqrt(2 * np.pi))
    assert np.median(abs(found.snr * noise / found.response - 1)) < 0.005
    given = etendue.blobs(image, min_sigma=2, max_sigma=2, threshold=50, device=device)
    assert_allclose(given.snr, found.response / noise, rtol=0.15)  # From a smaller sample.


def amplified(rng, photons):
    return rng.gamma(rng.poisson(photons), 60) + rng.normal(300, 8, photons.shape)


def with_hot_pixels(rng, level):
    return rng.normal(level, 3) + 400 * rng.exponential(1, level.shape) * (
        rng.random(level.shape) < 1e-3
    )


SLOPE = np.geomspace(0.05, 20, 400) * np.ones((400, 1))
NOISES = {
    "shot": lambda rng: rng.poisson(50 * SLOPE),
    "few counts": lambda rng: rng.poisson(SLOPE / 5),
    "amplified": lambda rng: amplified(rng, SLOPE / 5),
    "clipped": lambda rng: rng.normal(-1, 1, SLOPE.shape).clip(0),
    "step": lambda rng: rng.normal(100, np.where(SLOPE > 1.1, 8, 1)),
    "blurred": lambda rng: ndimage.gaussian_filter(rng.normal(0, np.sqrt(SLOPE)), 0.8),
    "hot pixels": lambda rng: with_hot_pixels(rng, 0 * SLOPE),
}


@pytest.mark.parametrize("name", NOISES)
def test_noise_of_any_kind_is_not_blobs(name):
    frames = np.array([NOISES[name](np.random.default_rng(seed)) for seed in range(4)], np.float32)
    assert len(etendue.blobs(frames, max_sigma=4, missing="none")) <= 3


def test_chance_clumps_of_amplified_photons_are_seldom_blobs(device):
    rng = np.random.default_rng(0)
    photons = rng.poisson(0.05, (16, 500, 500))
    frames = (rng.gamma(photons, 160) + rng.normal(300, 8, photons.shape)).astype("u2")
    assert len(etendue.blobs(frames, max_sigma=4, device=device)) < 5e-6 * frames.size


def grid_of_spots(shape, apart, sigma, peak):
    places = np.mgrid[apart : shape[1] - 9 : apart, apart : shape[0] - 9 : apart].reshape(2, -1).T
    places = places + np.random.default_rng(0).uniform(-2, 2, places.shape)
    return np.column_stack([places, np.full((len(places), 2), (sigma, peak))])


def assert_lists(found, spots, extra=0):
    hits = np.isfinite(match(found, spots)[0]).sum()
    assert hits >= 0.95 * len(spots)
    assert len(found) - hits <= extra


def test_spots_in_the_dim_corner_and_in_the_glow(device):
    glow = 50 * SLOPE
    spots = grid_of_spots(glow.shape, 30, 1.5, 0)
    spots[:, 3] = 9 * np.sqrt(glow[0, spots[:, 0].astype(int)] + 4)
    image = np.random.default_rng(3).poisson(glow + draw_spots(glow.shape, spots))
    assert_lists(etendue.blobs(image, max_sigma=4, device=device), spots, 1)


def test_spots_in_long_tailed_noise_and_among_hot_pixels():
    rng = np.random.default_rng(4)
    spots = grid_of_spots((300, 300), 25, 1.6, 25)
    light = draw_spots((300, 300), spots)
    assert_lists(etendue.blobs(amplified(rng, light + 0.3), max_sigma=4), spots, 1)
    assert_lists(etendue.blobs(with_hot_pixels(rng, 2 * light), max_sigma=4), spots)


@pytest.mark.parametrize(("camera", "peak"), [(amplified, 16), (np.random.Generator.poisson, 6)])
def test_a_dim_spots_own_shot_noise_does_not_hide_it(device, camera, peak):
    spots = grid_of_spots((400, 400), 24, 1.3, peak)
    image = camera(np.random.default_rng(0), draw_spots((400, 400), spots) + 0.5)
    found = etendue.blobs(image, max_sigma=4, device=device)
    hits = np.isfinite(match(found, spots)[0]).sum()
    assert hits >= 0.88 * len(spots)
    assert len(found) - hits <= 2


def test_spots_survive_inside_a_cell_whose_rim_is_no_blob(device):
    y, x = np.indices((200, 220))
    away = np.hypot(y - 100, x - 110) * (1 + 0.04 * np.sin(7 * np.arctan2(y - 100, x - 110)))
    spots = grid_of_spots(away.shape, 17, 1.4, 220)
    spots = spots[np.hypot(spots[:, 0] - 110, spots[:, 1] - 100) < 42]
    light = 15 + 500 * ndimage.gaussian_filter(1.0 * (away < 58), 2) + draw_spots(away.shape, spots)
    found = etendue.blobs(np.random.default_rng(5).poisson(light), device=device)
    assert_lists(found, spots, 1)
    assert found.sigma.max() > 30


@pytest.mark.parametrize("slope", [(0.5, 0), (-3, 1), (2, 8)])
def test_spots_survive_on_a_slope(device, slope):
    spots = np.array([(70, 70, 1.5, 30), (150, 80, 4, 50), (110, 150, 8, 50)])
    y, x = np.indices((220, 220))
    image = draw_spots(x.shape, spots) + slope[0] * x + slope[1] * y
    image += np.random.default_rng(2).standard_normal(x.shape)
    assert_lists(etendue.blobs(image, max_sigma=10, device=device), spots)


def test_a_group_of_spots_is_no_large_blob():
    spots = grid_of_spots((50, 50), 10, 1.3, 30) + np.array([50, 50, 0, 0])
    image = draw_spots((150, 150), spots) + np.random.default_rng(6).standard_normal((150, 150))
    assert_lists(etendue.blobs(image, max_sigma=30), spots)


def test_a_crowd_is_not_noise():
    rng = np.random.default_rng(7)
    spots = grid_of_spots((250, 250), 7, 1.2, 12)
    image = draw_spots((250, 250), spots) + rng.standard_normal((250, 250))
    found = etendue.blobs(image, max_sigma=12)
    assert np.isfinite(match(found, spots)[0]).mean() > 0.9
    assert len(found) <= len(spots)


@pytest.mark.parametrize("method", ["log", "curvature"])
@pytest.mark.parametrize("height", [3, 20, 1000])
def test_lines_and_edges_are_not_blobs(device, method, height):
    shape = (400, 400)
    spots = np.array([(60, 20, 2, 12), (200, 200, 4, 12), (340, 385, 3, 12)])
    image = np.random.default_rng(height).standard_normal(shape) + draw_spots(shape, spots)
    image += height * (draw_line(shape, 0, 70, 8, 1.5) + draw_line(shape, 0, 340, -9, 3))
    step = ndimage.gaussian_filter1d(np.where(np.arange(400) < 200, 0.0, height), 1)
    edge = np.random.default_rng(0).standard_normal(shape) + step
    for picture, expected in [(image, spots), (edge, spots[:0])]:
        caps = etendue.blobs(picture, method=method, device=device, **FINE)
        assert_array_equal(np.sort(np.round(caps.x / 20)), expected[:, 0] / 20)


@pytest.mark.parametrize("blur", [0, 1.2])
def test_noise_on_a_steep_slope_is_measured(device, blur):
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(200, 200)), blur)
    image = (noise / noise.std() + 5 * np.arange(200)).astype(np.float32)
    found = etendue.blobs(image, max_sigma=4, device=device)
    assert not found.warnings
    assert np.sum(abs(found.x - 100) < 80) <= 1


def test_an_image_without_noise_is_flagged():
    image = draw_spots((80, 90), [(30, 30, 3, 1), (60, 50, 2, 0.1)]) + 5
    with pytest.warns(UserWarning, match="no noise"):
        found = etendue.blobs(image, **FINE)
    assert found.x.tolist() == [30, 60]
