"""Fluxes, errors and flags on fields with the faults that real ones have."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, signal

import etendue
from tests.reference import subtract as twin
from tests.subtract import fields, scenes
from tests.subtract.fields import Camera, X, Y, gaps, lattice, points, stars

pytestmark = [pytest.mark.filterwarnings("error", "ignore:too few stars"), pytest.mark.unsanitized]

BRIGHT_STAR, SHARP, EXTENDED, HOLE = 8, 16, 32, 128
GAINS = {"science_gain": 1, "reference_gain": 1}
# The size and order that other tests have compiled.
COMPILED = {"kernel_radius": 10, "kernel_order": 2}


def run(science, reference, **options):
    usual = {"catalog": True, "device": "cpu", "threads": 1, **GAINS}
    return etendue.subtract(science, reference, **usual | options)


def exposed(seed, ours=None, theirs=None, count=120, flux=6000, **range_):
    """The generator, the two images, and the places of nine transients."""
    rng = np.random.default_rng(seed)
    scene, places = stars(rng, count, **range_), lattice(rng, 3, 80)
    science = (ours or Camera(4)).expose(rng, scene + points(places, flux))
    return rng, science, (theirs or Camera(3)).expose(rng, scene), places


def assert_only_good_at(result, places, least=8):
    good = result.catalog[result.catalog["flags"] == 0]
    assert (gaps(good, places).min(1) < 2).sum() >= least
    assert len(good) <= len(places)


def test_fields_at_random():
    """tests/slow/check_subtract.py draws many more."""
    tally = fields.survey(range(30))
    assert abs(tally.bias) < 0.01
    assert 0.85 < tally.pull < 1.2
    assert tally.false_per_megapixel < 1
    assert tally.unflagged > 0.9 * tally.clear


@pytest.mark.parametrize("seed", range(2))
def test_a_bright_transient_among_faint_stars_has_its_whole_flux(seed):
    _, science, reference, places = exposed(seed, count=30, flux=3e4, low=600, high=7000)
    rows = run(science, reference, positions=places).catalog[:9]
    assert rows["flux"].mean() == pytest.approx(3e4, rel=0.025)


def test_a_kernel_that_faint_stars_have_blurred_biases_no_flux():
    """The transients are too faint to show the PSF. Nor may the stars' scatter pass for a shift."""
    ratios = []
    for seed in range(20, 32):
        _, science, reference, places = exposed(seed, count=40, flux=2500, low=600, high=5000)
        rows = run(science, reference, positions=places).catalog[:9]
        ratios.append(np.median(rows["flux"]) / 2500)
    assert np.mean(ratios) == pytest.approx(1, abs=0.03)


def test_the_error_of_a_bright_source_covers_a_trail_under_it():
    _, science, reference, places = exposed(14, flux=3e4)
    x, y = places[4]
    science += 90 * np.exp(-(((Y - y - 0.4 * (X - x)) / 1.7) ** 2) / 2)
    row = run(science, reference, positions=places).catalog[4]
    assert abs(row["flux"] - 3e4) < 2 * row["flux_err"] < 9000


def test_long_thin_wings_leave_no_rows():
    _, science, reference, places = exposed(15, Camera((6.5, 2.5)), Camera(3.9), high=1e6)
    assert len(run(science, reference).catalog) <= len(places) + 2


@pytest.mark.parametrize("widths", [(4, 3), (3, 4)])
def test_the_flux_scale_counts_wings_beyond_the_kernel(widths):
    ours, theirs = (Camera(fwhm, 2.1 if fwhm == 4 else 4.5) for fwhm in widths)
    _, science, reference, places = exposed(2, ours, theirs, flux=4e4, high=1e6)
    result = run(science, reference, positions=places)
    assert result.kernel_sum < 0.96
    assert result.flux_scale == pytest.approx(1, abs=0.025)
    assert result.catalog["flux"][:9].mean() == pytest.approx(4e4, rel=0.025)


def test_errors_hold_on_bright_hosts():
    rng = np.random.default_rng(3)
    centres = lattice(rng, 2, 90)
    hosts = sum(fields.galaxy(centre, 6e6, 20, 4) for centre in centres)
    places, pulls = np.add(centres, [6, 2]), []
    for _ in range(4):
        scene = stars(rng, 80) + hosts
        science = Camera(4.4, 2.5).expose(rng, scene + points(places, 8000))
        reference = Camera(3, 3.6, 8).expose(rng, scene)
        rows = run(science, reference, positions=places, reference_gain=8).catalog[:4]
        pulls += list((rows["flux"] - 8000) / rows["flux_err"])
        assert (rows["flux_err"] < 2000).all()
    assert np.sqrt(np.mean(np.square(pulls))) < 1.5


def test_a_shallow_strip_and_a_step_in_the_template(device):
    shallow = Camera(3, depth=np.where(X < 80, 0.2, 5))
    _, science, reference, places = exposed(4, theirs=shallow, flux=9000)
    reference += 12 * (Y > 200)
    options = {"reference_gain": 5, **COMPILED}
    result = run(science, reference, device=device, **options)
    pulls = result.difference / np.sqrt(result.variance)
    for part in (np.s_[20:180, 12:62], np.s_[20:180, 100:]):
        assert 1.4826 * np.nanmedian(np.abs(pulls[part])) == pytest.approx(1, abs=0.08)
        assert 1.4826 * np.nanmedian(np.abs(result.score[part])) == pytest.approx(1, abs=0.25)
    assert abs(np.nanmedian(result.score[225:250, 100:])) < 0.4
    assert_only_good_at(result, places, 7)
    expected = run(science, reference, **options)
    assert_allclose(result.variance, expected.variance, 2e-3)
    assert_allclose(result.score, expected.score, 1e-3, 0.03)


@pytest.mark.parametrize("seed", range(3))
def test_a_shallow_strip_is_noisy_about_its_bright_stars_too(seed):
    rng = np.random.default_rng(seed)
    scene = stars(rng, 120) + points([(40, y) for y in (60, 85, 200, 230)], 3e5)
    reference = Camera(4.5, depth=np.where(X < 80, 0.25, 10)).expose(rng, scene)
    result = run(Camera(3).expose(rng, scene), reference, reference_gain=None)
    pulls = result.difference / np.sqrt(result.variance)
    assert np.nanstd(pulls[20:-20, 20:64]) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("resampled", [False, True])
def test_confusion_is_not_noise(resampled):
    _, science, reference, places = exposed(5, count=20000, low=200)
    if resampled:
        science, reference = (ndimage.shift(a, 0.3, mode="wrap") for a in (science, reference))
    result = run(science, reference, positions=places + 0.3 * resampled)
    assert result.science.gain == 1
    assert 1.4826 * np.nanmedian(np.abs(result.score)) == pytest.approx(1, abs=0.12)
    assert np.median(result.catalog["flux_err"][:9]) < 500


def test_dark_corners_are_masked(device):
    rng = np.random.default_rng(6)
    scene, images = stars(rng, 150), []
    for fwhm, centre in ((4, 150), (3, 172)):
        radius = np.hypot(X - centre, Y - 160)
        passed = (1 + 0.3 * np.exp(-(((radius - 172) / 7) ** 2))) / (1 + np.exp((radius - 180) / 2))
        images.append(
            rng.poisson(passed * (Camera(fwhm).see(scene) + 900)) + rng.normal(0, 4, X.shape)
        )
    with pytest.warns(Warning, match="little or no light"):
        result = run(*images, device=device, **COMPILED)
    assert result.flux_scale == pytest.approx(1, abs=0.02)
    assert result.mask[300, 300] & 1
    assert result.mask[20, 20] & 2
    assert not result.mask[80:240, 80:240].any()
    assert (result.catalog["flags"] > 0).all()


def test_rays_in_the_reference_are_no_stars():
    rng, science, reference, _ = exposed(7, count=40)
    rays = np.zeros_like(reference)
    fields.add_rays(rng, rays, 50)
    result = run(science, reference + ndimage.shift(rays, (0.4, 0.4), order=1))
    assert result.flux_scale == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("widths", [(4.2, 3), (3, 4.2)])
def test_rays_on_a_transient_are_not_in_its_flux(widths):
    _, science, reference, places = exposed(16, *map(Camera, widths), flux=15000)
    for i, (x, y) in enumerate(np.round(places).astype(int)):
        if i % 3:
            reference[y + i % 3 - 1, x : x + 2] += 2000
        else:
            science[y + 3, x - 1 : x + 1] += 3000
    rows = run(science, reference, positions=places).catalog[:9]
    assert (np.abs(rows["flux"] - 15000) < 3 * rows["flux_err"]).all()
    assert (rows["flux_err"] < 450).all()


def test_the_ringing_of_a_narrow_reference_is_no_ray():
    rng = np.random.default_rng(0)
    scene, places = stars(rng, 150), lattice(rng, 3, 80)
    science = Camera(3).expose(rng, scene + points(places, 1e4))
    reference = Camera(0.9, 4, 4).expose(rng, np.roll(scene, (3, 5), (0, 1)))
    result = run(science, reference, align=True, reference_gain=4)
    assert result.flux_scale == pytest.approx(1, abs=0.03)
    assert_only_good_at(result, places)


def against_narrow_stars(fwhm, scale):
    """The reference has pixels so many times finer, and neither image a gain."""
    rng = np.random.default_rng(1)
    table = np.column_stack([rng.uniform(0, 200, (60, 2)), 10 ** rng.uniform(3.3, 5.4, 60)])
    science = rng.poisson(scenes.render((200, 200), table, 2.0) + 300)
    finer = scenes.render((int(200 * scale),) * 2, table * (scale, scale, 1) + 0.6, fwhm * scale)
    reference = rng.poisson(4 * (finer + 300 / scale**2)) / 4
    return etendue.subtract(science, reference, align=True, catalog=True, device="cpu")


def test_a_misfit_is_not_taken_for_a_low_gain():
    with pytest.warns(UserWarning, match="a poor fit"):
        result = against_narrow_stars(1.3, 1)
    assert result.science.gain > 0.25
    assert np.count_nonzero(result.catalog["flags"] == 0) <= 1


@pytest.mark.parametrize("scale", [2.5, 4])
def test_a_finer_reference_keeps_what_it_knows_of_narrow_stars(scale):
    assert against_narrow_stars(1.3, scale).kernel_error < 0.02


def test_rays_and_a_galaxy_do_not_outvote_a_few_stars():
    for seed in range(4):
        rng = np.random.default_rng([seed, 17])
        scene = stars(rng, 35, high=5e4) + fields.galaxy((130, 120), 4e6, 22, 1)
        places = lattice(rng, 3)
        science = Camera(4.3, 4, sky=700).expose(rng, scene + points(places, 3e4))
        reference = Camera(3.7, 4, 4).expose(rng, scene)
        for image in (science, reference):
            fields.add_rays(rng, image, 25)
        result = run(science, reference, positions=places, reference_gain=4)
        assert result.kernel_order == 0
        assert_allclose(result.catalog["flux"][:9], 3e4, 0.06)


def test_a_crowd_does_not_take_the_wings_of_the_psf():
    """The transients are too faint to show the PSF themselves."""
    ratios = []
    for seed in range(6):
        rng = np.random.default_rng([seed, 18])
        scene, places = stars(rng, 1200, high=4e4), lattice(rng, 6, 30)
        science = Camera(4, 2.6).expose(rng, scene + points(places, 2500))
        reference = Camera(4.6, 2.6, 8).expose(rng, scene)
        rows = run(science, reference, positions=places, reference_gain=8).catalog[:36]
        ratios.append(rows["flux"].mean() / 2500)
    assert np.mean(ratios) == pytest.approx(1, abs=0.03)


def test_a_kernel_that_varies_as_a_cubic_is_followed():
    rng = np.random.default_rng(19)
    scene = stars(rng, 400, low=5000)
    across = 2 * X / X.max() - 1
    share = 0.5 + 1.2 * (across**3 - 0.6 * across)
    light = share * Camera(4.3).see(scene) + (1 - share) * Camera(3.7).see(scene) + 300
    science = light + np.sqrt(light) * rng.standard_normal(light.shape)
    result = run(science, Camera(3).expose(rng, scene), catalog=False)
    assert result.kernel_order == 3
    assert result.quality < 1.15


def test_dips_beside_stars_are_flagged():
    rng = np.random.default_rng(20)
    dips = lattice(rng, 3, 60)
    beside = np.add(dips, [4, 1])
    others = rng.uniform(0, fields.SIZE, (100, 2))
    others = others[gaps({"x": others[:, 0], "y": others[:, 1]}, dips).min(0) > 12]
    scene = points(others, 30000) + points(np.r_[beside, beside + 50], 12000)
    science = Camera(4).expose(rng, scene + points(dips + 50, 4000))
    reference = Camera(3.3, depth=4).expose(rng, scene - points(dips, 4000))
    rows = run(science, reference, reference_gain=4).catalog
    assert (rows["flags"][gaps(rows, dips).argmin(1)] & HOLE).all()
    assert not (rows["flags"][gaps(rows, dips + 50).argmin(1)] & HOLE).any()


def test_faint_hot_pixels_of_a_stack_are_flagged():
    rng, science, reference, places = exposed(21, Camera(3.1), Camera(2.7), count=40, flux=2500)
    hot = lattice(rng, 6, 20)
    hot = hot[gaps({"x": hot[:, 0], "y": hot[:, 1]}, places).min(0) > 12]
    falls = np.round(hot[:, None] + rng.normal(0, 0.95, (len(hot), 25, 2))).astype(int)
    np.add.at(science, (falls[..., 1], falls[..., 0]), 50)
    rows = run(science, reference).catalog
    near = gaps(rows[rows["flags"] == 0], np.r_[places, hot]).min(1) < 2
    assert near[:9].sum() >= 8
    assert near[9:].sum() <= 1


def test_saturation_that_a_flat_field_has_made_uneven():
    rng = np.random.default_rng(8)
    scene = stars(rng, 120, high=1e5) + points(lattice(rng, 2, 70), 5e6)
    images = [Camera(fwhm).expose(rng, scene) for fwhm in (4, 3)]
    tops = 3e4 * (1 + 0.02 * np.sin(X / 40) + 0.01 * rng.standard_normal(X.shape))
    result = run(*(np.minimum(image, tops) for image in images))
    assert 2.5e4 < result.science.saturation < tops.min()
    assert 2.5e4 < result.reference.saturation < tops.min()


def test_cards_from_before_a_rescaling_are_not_believed():
    _, science, reference, places = exposed(9, Camera(3), Camera(4.2))
    with pytest.warns(Warning, match="saturation level|than its gain") as caught:
        result = run(science, 50 * reference, reference_header={"SATURATE": 60000})
    assert len(caught) == 2
    assert result.reference.saturation == np.inf
    assert result.reference.gain == pytest.approx(1 / 50, rel=0.25)
    assert_only_good_at(result, places)


def test_trails_holes_and_smeared_hot_pixels_are_flagged():
    _, science, reference, places = exposed(10, Camera(3.2), Camera(2.8), count=60)
    holes, hot = np.split(np.add(places[:6], [40, 0]), 2)
    science += 45 * np.exp(-(((Y - 0.1 * X - 272) / 1.5) ** 2) / 2)
    science += Camera(2.3, 30).see(points(hot, 2500))
    reference -= Camera(3).see(points(holes, 3000))
    result = run(science, reference)
    assert_only_good_at(result, places)
    rows = result.catalog
    assert (rows["flags"][gaps(rows, holes).argmin(1)] & HOLE).all()
    assert (rows["flags"][gaps(rows, hot).argmin(1)] & SHARP).all()
    assert np.count_nonzero(rows["flags"] & EXTENDED) > 10


def test_ghosts_of_the_stars_are_flagged():
    rng = np.random.default_rng(11)
    scene, places = stars(rng, 150, high=1e6), lattice(rng, 3, 80)
    ghosts = 0.02 * np.roll(scene, (2 * 31, -2 * 44), (0, 1))
    ghosts[: 2 * 40], ghosts[:, -2 * 54 :] = 0, 0  # Their stars would be off the frame.
    science = Camera(4).expose(rng, scene + ghosts + points(places, 6000))
    result = run(science, Camera(3).expose(rng, scene))
    assert_only_good_at(result, places)
    assert np.count_nonzero(result.catalog["flags"] & BRIGHT_STAR) > 5


def test_crossing_psfs_meet_at_a_common_one(device):
    _, science, reference, places = exposed(12, Camera((2.7, 4.6)), Camera((3.8, 3)))
    science[100, 200], science[200, 120] = np.nan, 1e6
    options = {"science_saturation": 1e6, "matched": True, **COMPILED}
    result = run(science, reference, device=device, **options)
    assert result.convolved == "reference"
    assert result.quality < 1.3
    assert_only_good_at(result, places)
    assert result.mask[[100, 100, 200], [200, 201, 121]].tolist() == [1, 1, 4]
    assert np.nanstd(result.score[np.abs(result.score) < 4]) == pytest.approx(1, abs=0.08)
    model = twin.convolve(reference, result.kernel.coefficients, result.kernel.background)
    expected = twin.convolve(science, result.blur[None]) - model
    known = np.isfinite(expected + result.difference) & (np.hypot(X - 120, Y - 200) > 12)
    assert_allclose(result.difference[known], expected[known], 0, 0.05)
    assert_allclose(result.matched[known], model[known], 0, 0.05)
    assert_array_equal(np.isnan(result.matched), result.mask != 0)


@pytest.mark.parametrize("cameras", [(Camera(3), Camera(4.5, depth=15)), (Camera(5), Camera(3))])
def test_decorrelated_noise_is_white(cameras):
    _, science, reference, places = exposed(13, *cameras, count=40, flux=2e4)
    options = {"reference_gain": cameras[1].depth, "positions": places, "matched": True}
    plain, white = (run(science, reference, decorrelate=d, **options) for d in (False, True))
    pulls = white.difference / np.sqrt(white.variance)
    sums = 4 * ndimage.uniform_filter(np.nan_to_num(pulls), 4)[25:-25, 25:-25]
    assert 1.4826 * np.median(np.abs(sums)) == pytest.approx(1, abs=0.07)
    assert np.nanmedian(np.abs(pulls)) * 1.4826 == pytest.approx(1, abs=0.04)
    assert_array_equal(white.kernel.coefficients, plain.kernel.coefficients)
    assert_allclose(white.catalog["flux"][:9], plain.catalog["flux"][:9], 0.025)
    filtered = signal.fftconvolve(np.nan_to_num(plain.difference), white.decorrelation, "same")
    assert np.std((white.difference - filtered)[30:-30, 30:-30]) < 0.5
