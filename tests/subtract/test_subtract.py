"""The fit and the difference, on scenes whose truth is known."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import etendue
from tests.reference import subtract as twin
from tests.subtract import scenes
from tests.support import assert_kernels_compile_with_nvrtc

pytestmark = pytest.mark.filterwarnings("error")

# One size and order, as each costs a compilation.
FIXED = {"kernel_radius": 10, "kernel_order": 2, **scenes.CARDS}


@pytest.fixture(scope="module")
def pair():
    return scenes.star_pair()


@pytest.fixture(scope="module")
def usual(pair):
    return etendue.subtract(pair.science, pair.reference, device="cpu", **FIXED)


def on_cpu(science, reference, **options):
    return etendue.subtract(science, reference, **{"device": "cpu", **scenes.CARDS, **options})


def assert_clean(result, pair):
    assert result.flux_scale == pytest.approx(scenes.SCALE, rel=0.01)
    assert np.nanstd(result.difference / np.sqrt(result.variance)) == pytest.approx(1, abs=0.05)
    assert scenes.deviation_on_stars(result, pair) == pytest.approx(1, abs=0.05)


def assert_alike(result, expected, scale=1):
    assert_array_equal(result.mask, expected.mask)
    deviation = np.sqrt(expected.variance)
    assert_allclose(result.difference / deviation / scale, expected.difference / deviation, 0, 0.01)
    assert_allclose(result.variance / scale**2, expected.variance, rtol=1e-3)


def test_difference_and_variance_are_the_twins(device, pair, usual):
    result = etendue.subtract(pair.science, pair.reference, device=device, **FIXED)
    assert_clean(result, pair)
    assert_alike(result, usual)
    kernel = result.kernel
    inside = np.s_[10:-10, 10:-10]
    model = twin.convolve(pair.reference, kernel.coefficients, kernel.background)
    assert_allclose(result.difference[inside], (pair.science - model)[inside], 0, 0.02)
    science, reference = (
        m.noise**2 + (image - m.sky) / m.gain
        for image, m in ((pair.science, result.science), (pair.reference, result.reference))
    )
    variance = science + twin.convolve(reference, kernel.coefficients, power=2)
    variance += (result.kernel_error * (model - result.science.sky)) ** 2
    assert_allclose(result.variance[inside], variance[inside], rtol=0.005)


@pytest.mark.parametrize("seed", range(1, 4))
@pytest.mark.parametrize(("fwhm", "convolved"), [((4, 2.8), "reference"), ((2.8, 4), "science")])
def test_defaults_need_no_cards(seed, fwhm, convolved):
    pair = scenes.star_pair((400, 400), 200, seed, fwhm)
    result = etendue.subtract(pair.science, pair.reference, device="cpu")
    assert result.convolved == convolved
    assert result.quality == pytest.approx(1, abs=0.2)
    assert_clean(result, pair)


@pytest.mark.parametrize("fwhm", [(4, 2.8), (2.8, 4)])
def test_a_transient_keeps_its_flux_and_stays_out_of_the_fit(fwhm):
    pair = scenes.star_pair(fwhm=fwhm)
    inner = (np.abs(pair.stars[:, :2] - 160) < 100).all(1)
    host = pair.stars[inner][:1] * [1, 1, 0] + [1, 1, 1e5]
    result = on_cpu(pair.science + scenes.render(pair.science.shape, host, fwhm[0]), pair.reference)
    assert scenes.boxes(result.difference, host, 10).sum() == pytest.approx(1e5, rel=0.03)
    assert np.abs(result.stamps - host[0, :2]).max(1).min() > 5


def test_the_flux_scale_may_vary(pair):
    slope = np.linspace(0.95, 1.05, pair.science.shape[1])
    result = on_cpu((pair.science - 500) * slope + 500, pair.reference)
    assert result.kernel.coefficients[1].sum() == pytest.approx(0.05 * scenes.SCALE, rel=0.15)
    assert_clean(result, pair)


@pytest.mark.parametrize("noise", [0, 5])
@pytest.mark.unsanitized
def test_delta_basis_recovers_a_lopsided_kernel(device, noise):
    rng = np.random.default_rng(5)
    stars = scenes.star_pair((160, 160), 60).stars
    reference = scenes.render((160, 160), stars, 2.2) + rng.normal(100, noise, (160, 160))
    v, u = np.mgrid[-3:4, -3:4]
    core = np.exp(-((u - 0.6) ** 2 + (v + 0.3) ** 2 + u * v) / 3) * rng.uniform(0.7, 1.3, (7, 7))
    truth = np.array([1, *rng.normal(0, 0.05, 5)])[:, None, None] * core / core.sum()
    truth[1:] += rng.normal(0, 0.002, (5, 7, 7))
    science = twin.convolve(reference, truth, [20, 3, -2])
    result = etendue.subtract(science, reference, basis="delta", kernel_radius=3, device=device)
    assert_allclose(result.kernel.coefficients, truth, 0, 1e-4)
    if noise and device == "cpu":
        assert_allclose(
            result.kernel.coefficients, twin.fit(science, reference, 3, 6, 3)[0], 0, 1e-4
        )


@pytest.mark.unsanitized
@pytest.mark.filterwarnings("ignore")
def test_delta_basis_beats_gaussians_on_doubled_stars():
    pair = scenes.star_pair(fwhm=(2.9, 2.8), twin=5)
    gaussian, delta = (
        on_cpu(pair.science, pair.reference, basis=b, kernel_radius=7)
        for b in ("gaussian", "delta")
    )
    assert delta.quality < gaussian.quality
    assert scenes.deviation_on_stars(delta, pair) < min(
        1.1, scenes.deviation_on_stars(gaussian, pair)
    )


def test_defects_are_masked_and_reach_no_further(device, pair, usual):
    science, reference = pair.science.copy(), pair.reference.copy()
    mask = np.zeros(science.shape, bool)
    mask[100:, 50] = True
    reference[mask] = np.linspace(1.1e30, 2e30, mask.sum())  # Unlike padding.
    science[40, 200] = np.nan
    science[60, 200] = reference[200, 200] = 1e6
    limits = {"science_saturation": 1e6, "reference_saturation": 1e6}
    result = etendue.subtract(
        science, reference, reference_mask=mask, missing="none", device=device, **limits, **FIXED
    )
    at = ([40, 150, 60, 200, 0], [200, 51, 200, 202, 100])
    assert result.mask[at].tolist() == [1, 2, 4, 8, 16]
    assert [np.count_nonzero(result.mask & bit) for bit in (1, 4)] == [1, 1]
    assert np.count_nonzero(result.mask[150] & 2) <= 11
    assert_array_equal(np.isnan(result.difference), result.mask != 0)
    assert_array_equal(np.isnan(result.variance), result.mask != 0)
    assert np.nanmax(np.abs(result.difference - usual.difference) / np.sqrt(usual.variance)) < 5


def test_a_huge_unmasked_pixel_does_not_spoil_the_fit(pair):
    reference = pair.reference.copy()
    x, y = pair.stars[(np.abs(pair.stars[:, :2] - 160) < 100).all(1)][0, :2].astype(int)
    reference[y + 9, x + 9] = 2e30  # 1e30 is a usual fill value.
    result = on_cpu(pair.science, reference, **FIXED)
    result.difference[y - 1 : y + 20, x - 1 : x + 20] = np.nan
    assert_clean(result, pair)


@pytest.mark.parametrize("padded", [0, 1])
def test_zero_padding_is_masked(pair, padded):
    images = [pair.science.copy(), pair.reference.copy()]
    images[padded][:, :70] = 0
    with pytest.warns(UserWarning, match="padded with zeros"):
        result = on_cpu(*images)
    assert (result.mask[:, :70] & (1 << padded)).all()
    assert_clean(result, pair)


def test_bright_variables_are_clipped(pair):
    variables = pair.stars[(np.abs(pair.stars[:, :2] - 160) < 120).all(1)][:2]
    extra = 0.1 * scenes.render(pair.science.shape, variables, 4, 0.08)
    result = on_cpu(pair.science + extra, pair.reference)
    assert result.stamps_clipped >= 2
    assert result.flux_scale == pytest.approx(scenes.SCALE, rel=0.01)


def test_a_shift_that_the_kernel_can_barely_take_up_is_a_warning(pair):
    with pytest.warns(Warning, match="align the images better"):
        on_cpu(np.roll(pair.science, (1, 2), (0, 1)), pair.reference)


def test_saturation_is_found_without_a_card(pair):
    result = on_cpu(pair.science, np.minimum(pair.reference, 15000))
    assert (result.science.saturation, result.reference.saturation) == (np.inf, 15000)
    assert_clean(result, pair)


def test_variance_maps_and_listed_stamps(pair):
    maps = {"science_variance": pair.science / 1.5, "reference_variance": pair.reference / 6}
    result = on_cpu(pair.science, pair.reference, stamps=pair.stars[:60, :2], **maps)
    assert {*map(tuple, result.stamps)} <= {*map(tuple, pair.stars[:60, :2].round())}
    assert_clean(result, pair)
    with pytest.warns(Warning, match="check the variance maps"):
        on_cpu(pair.science, pair.reference, **{name: 9 * map_ for name, map_ in maps.items()})


@pytest.mark.parametrize("wrong", [{"science_gain": 0.05}, {"science_gain": 0.002}])
def test_a_wrong_gain_gives_what_none_gives(pair, wrong):
    with pytest.warns(Warning, match="gain"):
        result = on_cpu(pair.science, pair.reference, **wrong)
    assert scenes.deviation_on_stars(result, pair) == pytest.approx(1, abs=0.1)
    expected = etendue.subtract(pair.science, pair.reference, device="cpu")
    assert_allclose(result.variance, expected.variance, rtol=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_one_variance_map_leaves_the_other_gain_alone(seed):
    pair = scenes.star_pair(seed=seed)
    result = on_cpu(pair.science, pair.reference, science_variance=pair.science / 1.5)
    assert result.reference.gain == scenes.CARDS["reference_gain"]


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_scaling(device, pair, usual, scale):
    options = FIXED | {name: gain / scale for name, gain in scenes.CARDS.items()}
    result = etendue.subtract(
        pair.science * scale, pair.reference * scale, device=device, **options
    )
    assert_alike(result, usual, scale)


def test_two_devices_share_the_frame(gpu):
    pair = scenes.star_pair((1201, 1100), 300)
    pair.reference[::61, 500:503] = pair.science[::97, 900] = np.nan
    work = partial(etendue.subtract, pair.science, pair.reference, catalog=True, **FIXED)
    expected, found = work(device="cpu"), work(device=f"cpu,{gpu}")
    assert found.device == f"cpu,{gpu}:0"
    assert_array_equal(found.mask, expected.mask)
    noise = np.sqrt(expected.variance)
    assert_allclose(found.difference / noise, expected.difference / noise, 0, 0.01)
    assert_allclose(found.score, expected.score, 1e-3, 0.02)


def test_threads_and_memory_change_nothing(device, pair):
    one, other = (
        etendue.subtract(pair.science, pair.reference, device=device, **FIXED, **settings)
        for settings in ({"threads": 1}, {"threads": 5, "memory": "24M"})
    )
    assert_array_equal(one.difference, other.difference)
    assert_array_equal(one.variance, other.variance)


def test_each_instruction_set(simd_target, pair, usual):
    assert_alike(on_cpu(pair.science, pair.reference, **FIXED), usual)


def test_few_stars_lower_the_order():
    pair = scenes.star_pair(count=6)
    with pytest.warns(Warning, match="too few stars"):
        result = on_cpu(pair.science, pair.reference, kernel_order=2)
    assert result.kernel_order == 0
    assert np.nanstd(result.difference / np.sqrt(result.variance)) < 1.1


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda s, r: (s[1:], r), "one pixel grid"),
        (lambda s, r: ([s, s], [r, r]), "single images"),
        (lambda s, r: (s[:1, :1], r[:1, :1]), "too few usable"),
        (lambda s, r: (s[:5, :7], r[:5, :7]), "no stars"),
        (lambda s, r: (s * np.nan, r), "too few usable"),
        (lambda s, r: (s, r * 0), "no stars"),
        (lambda s, r: (s, np.random.default_rng(0).normal(size=r.shape)), "no stars"),
        (lambda s, r: (s * 0, r), "blank"),
        (lambda s, r: (np.roll(s, 5, 1), r), r"misaligned: .*\(\+5.0, .0.0\)"),
        (lambda s, r: (np.roll(s, 40, 0), r), "misaligned or unrelated"),
        (lambda s, r: (s[::-1], r), "misaligned or unrelated"),
    ],
)
def test_what_cannot_be_subtracted_is_an_error(pair, spoil, words):
    with pytest.raises(etendue.DataError, match=words):
        on_cpu(*spoil(pair.science, pair.reference))


def test_images_of_few_photons_are_told_to_give_their_gains():
    rng = np.random.default_rng(0)
    stars = np.column_stack([rng.uniform(0, 300, (120, 2)), rng.uniform(300, 600, 120)])
    science, reference = (
        rng.poisson(scenes.render((300, 300), stars, fwhm) + 1) for fwhm in (4, 3)
    )
    with pytest.raises(etendue.DataError, match="few photons, give their gains"):
        etendue.subtract(science, reference, device="cpu")
    result = etendue.subtract(science, reference, device="cpu", science_gain=1, reference_gain=1)
    assert result.kernel_sum == pytest.approx(1, abs=0.05)


def test_a_kernel_that_cannot_match_is_an_error():
    pair = scenes.star_pair(fwhm=(7, 2))
    with pytest.raises(etendue.DataError, match="the fit failed"):
        on_cpu(pair.science, pair.reference, kernel_radius=1)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"kernel_order": 1, "scale_order": 2}, "cannot exceed"),
        ({"basis": "delta", "kernel_radius": 20}, "at most 15"),
        ({"stamps": [[5, 900]]}, "outside"),
        ({"stamps": [1, 2, 3]}, "rows of"),
        ({"science_mask": np.zeros((3, 3))}, "science mask"),
        ({"science_mask": np.ones((300, 340))}, "0 where pixels are good"),
        ({"memory": "4M"}, "too little memory"),
    ],
)
def test_bad_arguments(pair, options, words):
    with pytest.raises(ValueError, match=words):
        on_cpu(pair.science, pair.reference, **options)


def test_kernels_compile_with_nvrtc(pair):
    images = pair.science, pair.reference
    assert_kernels_compile_with_nvrtc(
        ("subtract/", "detect/", "filters/exposure/", "filters/stars/", "filters/convolution/"),
        lambda d: etendue.subtract(*images, align=True, catalog=True, device=d, **FIXED),
    )
