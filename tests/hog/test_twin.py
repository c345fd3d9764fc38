"""Each back end against the slow twin."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import etendue
from tests.hog.scenes import assert_same_orientations, assert_statistics, numbers, related
from tests.reference import hog as twin
from tests.support import assert_kernels_compile_with_nvrtc

MODES = ["nearest", "reflect", "mirror", "wrap", "constant"]


def extras(seed, shape1, shape2):
    rng = np.random.default_rng(seed)
    weights = rng.uniform(0, 3, shape1)
    weights[rng.random(shape1) < 0.02] = np.nan
    masks = {"mask1": rng.uniform(0.9, 2, shape1).round(2), "mask2": rng.random(shape2) < 0.9}
    return masks | {"weights": weights, "gradthres1": 0.01, "gradthres2": 0.02}


def assert_same(found, expected, tolerance):
    assert numbers(found).keys() == numbers(expected).keys()
    for name, values in numbers(expected).items():
        assert_allclose(getattr(found, name), values, tolerance, tolerance, err_msg=name)


@pytest.mark.parametrize("seed", range(10))
def test_pairs_of_odd_sizes_with_holes(device, seed):
    rng = np.random.default_rng(seed)
    a, b = related(seed, tuple(rng.integers(60, 300, 2)))
    for image, bad in ((a, np.nan), (b, np.inf), (a, -np.inf)):
        image[tuple(rng.integers(image.shape))] = bad
    options = {"ksz": rng.uniform(1, 7), "mode": MODES[seed % 5]}
    options |= extras(seed, a.shape, b.shape) if seed % 2 else {}
    result = etendue.hog(a, b, angles=True, bins=12, device=device, **options)
    weights = options.pop("weights", 1.0)
    psi = twin.angles(a, b, **options) + 0 * weights
    assert_statistics(result, twin.statistics(psi, a, b, weights))
    assert_same_orientations(result.phi, psi, 1e-3)
    assert_allclose(result.cos2phi, np.cos(2 * psi), atol=1e-3)
    counts, _ = np.histogram((psi + np.pi / 2) % np.pi, 12, (0, np.pi))
    assert result.histogram.sum() == result.ngood
    assert np.abs(result.histogram - counts).max() <= 1


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("shape", [(1, 9), (9, 1), (3, 4), (2, 33)])
def test_maps_smaller_than_the_kernel(device, shape, mode):
    a, b = related(1, shape)
    expected = twin.pair(a, b, ksz=2, mode=mode)
    del expected["stdphi"], expected["s_Zx"]  # Roots of zero, when every angle is the same.
    assert_statistics(etendue.hog(a, b, ksz=2, mode=mode, device=device), expected)


@pytest.mark.parametrize(
    "image", [np.ones((1, 1)), np.full((40, 50), 0.1), np.full((2, 9, 9), np.nan)], ids=np.shape
)
def test_no_usable_pixel_is_an_error(device, image):
    with pytest.raises(etendue.DataError, match="no pixel is usable"):
        etendue.hog(image, image, ksz=3, device=device)


@pytest.mark.unsanitized
def test_widest_kernel(device):
    a, b = related(2, (70, 150))
    result = etendue.hog(a, b, sigma=64, device=device)
    assert_statistics(result, twin.pair(a, b, ksz=64 * twin.FWHM))


@pytest.mark.unsanitized
def test_jobs_large_enough_for_kernels_of_their_own(device):
    a, b = related(3, (1010, 1050))
    assert_statistics(etendue.hog(a, b, ksz=2, device=device), twin.pair(a, b, ksz=2))

    a, b = related(4, (44, 150), (3, 4))
    # More channels than one block has, and no multiple of the GPU's squares.
    cubes = np.tile(a, (88, 1, 1)), np.tile(b, (17, 1, 1))
    result = etendue.hog(*cubes, ksz=2, only_v=True, device=device)
    assert_allclose(result.V, np.tile(twin.cubes(a, b, ksz=2)["V"], (88, 17)), rtol=1e-5)


@pytest.mark.parametrize("channels", [(5, 7), (1, 4), (3, 1), (34, 2)])
@pytest.mark.parametrize("plain", [True, False])
def test_cubes(device, channels, plain):
    a, b = related(sum(channels), (37, 75), channels)
    options = {"ksz": 3}
    if not plain:
        a[0, 5, 60] = b[-1, 30, 3] = np.nan
        options |= extras(0, a.shape, b.shape[1:]) | {"mode": "reflect"}
    expected = twin.cubes(a, b, **options)
    result = etendue.hog(a, b, device=device, **options)
    assert_statistics(result, expected)

    quick = etendue.hog(a, b, only_v=True, device=device, **options)
    assert quick.Z is None
    assert_statistics(quick, {key: expected[key] for key in ("V", "Vw2", "VoverVmax", "ngood")})
    assert_allclose(quick.significance, result.significance, rtol=1e-5)


def test_cubes_of_many_channels_give_what_a_few_of_them_give(device):
    a, b = related(3, (45, 70), (170, 90))
    a[7, 5, 60] = np.nan
    result = etendue.hog(a, b, ksz=3, threads=3, device=device)
    expected = twin.cubes(a[7::81], b[::89], ksz=3)
    for name, values in expected.items():
        assert_allclose(getattr(result, name)[7::81, ::89], values, 1e-4, 1e-5, err_msg=name)


def test_channels_of_cubes_give_what_their_pair_gives(device):
    a, b = related(5, (70, 90), (4, 5))
    options = {"ksz": 3, "null_tests": True, "device": device}
    planes = etendue.hog(a, b, channels1=(1, 3), channels2=(0, 4, 2), **options)
    chosen = etendue.hog(a, b, channels1=2, channels2=4, **options)
    for name, value in numbers(etendue.hog(a[2], b[4], **options)).items():
        assert getattr(chosen, name) == value
        if name != "sigma":
            assert getattr(planes, name)[1, 2] == pytest.approx(value, rel=2e-5, abs=2e-5), name


def test_empty_channels_are_nan_with_a_warning(device):
    a, b = related(6, (20, 30), (3, 2))
    a[1] = np.nan
    with pytest.warns(match="2 of 6 channel pairs"):
        result = etendue.hog(a, b, ksz=2, device=device)
    assert_array_equal(result.ngood, [[600, 600], [0, 0], [600, 600]])
    assert_array_equal(np.isnan(result.V), result.ngood == 0)


@pytest.mark.parametrize("channels", [None, (2, 2)])
@pytest.mark.parametrize("scale", [1e-25, 1e-22, 1e22, 1e25])
def test_scaling_changes_nothing(device, scale, channels):
    a, b = related(7, (50, 60), channels)
    weights = np.random.default_rng(0).uniform(0.5, 2, (50, 60))
    plain = etendue.hog(a, b, ksz=4, gradthres1=0.05, weights=weights, device=device)
    a, b = (image * np.float32(scale) for image in (a, b))
    scaled = etendue.hog(a, b, ksz=4, gradthres1=0.05 * scale, weights=weights, device=device)
    assert_same(scaled, plain, 1e-5)
    heavy = etendue.hog(
        a, b, ksz=4, gradthres1=0.05 * scale, weights=weights * scale, device=device
    )
    assert_allclose(heavy.V, plain.V * np.sqrt(scale), rtol=1e-5)
    assert_allclose(heavy.Vw2, plain.Vw2, rtol=1e-5)
    # It rests on differences between cells, which magnify the rounding of the weights.
    assert_allclose(heavy.significance, plain.significance, rtol=1e-4)


@pytest.mark.parametrize("channels", [None, (2, 2)])
@pytest.mark.parametrize(
    ("dtype", "level"),
    [("u1", 100), (">i2", -3000), ("u2", 60000), ("f4", 1e7), ("i4", 2e9), ("f8", 1e13)],
)
def test_integers_and_high_levels_lose_nothing(device, dtype, level, channels):
    a, b = (np.round(8 * image.astype(float)) + level for image in related(8, (50, 60), channels))
    result = etendue.hog(a.astype(dtype), b.astype(dtype), ksz=4, device=device)
    compare = twin.cubes if channels else twin.pair
    expected = compare(a - level, b - level, ksz=4)
    expected["crosscor"] = compare(a, b, ksz=4)["crosscor"]
    assert_statistics(result, expected)


def test_flat_areas_are_dropped(device):
    a, b = related(9, (60, 60))
    a[:30] = 0.1
    result = etendue.hog(a, b, sigma=1, angles=True, missing="none", device=device)
    assert_array_equal(np.isnan(result.phi), np.indices(a.shape)[0] < 26)


@pytest.mark.parametrize("channels", [None, (2, 2)])
def test_a_huge_pixel_reaches_no_further_than_the_kernel(device, channels):
    a, b = related(10, (50, 60), channels)
    mask = np.ones((50, 60))
    mask[16:25, 26:35] = 0
    expected = etendue.hog(a, b, sigma=1, mask1=mask, device=device)
    a[..., 20, 30] = 3e38
    assert_same(etendue.hog(a, b, sigma=1, mask1=mask, device=device), expected, 1e-6)


@pytest.mark.parametrize("channels", [None, (3, 2)])
def test_mirrored_null_tests_leave_the_mask_in_place(device, channels):
    a, b = related(11, (45, 70), channels)
    options = {"ksz": 3, "mask2": np.indices((45, 70)).sum(0) < 70}
    result = etendue.hog(a, b, null_tests=True, device=device, **options)
    for name, axes in (("V_flip_x", -1), ("V_flip_y", -2), ("V_flip_xy", (-1, -2))):
        expected = (twin.cubes if channels else twin.pair)(a, np.flip(b, axes), **options)
        assert_allclose(getattr(result, name), expected["V"], atol=1e-4)


def test_blocks_of_cubes_that_are_not_square(device):
    a, b = related(12, (41, 100), (2, 3))
    result = etendue.hog(a, b, ksz=3, blocks=3, device=device)
    cosines = np.cos(2 * twin.angles(a[1], b[2], ksz=3))
    y, x = np.indices(cosines.shape)
    for row, column in np.ndindex(3, 3):
        inside = cosines[(3 * y // 41 == row) & (3 * x // 100 == column)]
        expected = inside.sum() / np.sqrt(inside.size / 2)
        assert result.blocks[1, 2, row, column] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("shape", [(1, 9), (9, 1)])
def test_a_block_without_pixels_is_nan(device, shape):
    assert np.isnan(etendue.hog(*related(0, shape), blocks=1, device=device).blocks).all()


@pytest.mark.parametrize("channels", [None, (6, 5)])
def test_memory_and_threads_change_nothing(device, channels):
    a, b = related(13, (300, 70) if channels else (2100, 200), channels)
    options = {"ksz": 3, "mask1": a > 0, "null_tests": True, "blocks": 2, "device": device}
    options |= {"noise2": 0.1, "nruns": 2, "angles": not channels}
    expected = etendue.hog(a, b, threads=1, **options)
    for threads, memory in ((3, "1200K"), (2, None), (14, None)):
        assert_same(etendue.hog(a, b, threads=threads, memory=memory, **options), expected, 1e-10)


@pytest.mark.parametrize("channels", [None, (6, 5)])
def test_the_cpu_can_share_with_a_gpu(gpu, channels):
    a, b = related(14, (700, 210) if channels else (2100, 400), channels)
    options = {"ksz": 3, "null_tests": True, "blocks": 3, "angles": not channels}
    expected = etendue.hog(a, b, device="cpu", **options)
    found = etendue.hog(a, b, device=f"cpu,{gpu}", **options)
    assert found.device == f"cpu,{gpu}:0"
    assert_array_equal(found.ngood, expected.ngood)
    for name in ("V", "significance", "pearsonr", "V_flip_xy", "blocks"):
        assert_allclose(getattr(found, name), getattr(expected, name), 1e-4, 1e-3, err_msg=name)
    if not channels:
        assert_same_orientations(found.phi, expected.phi, 1e-2)


@pytest.mark.parametrize("channels", [None, (5, 4)])
def test_every_simd_target(simd_target, channels):
    a, b = related(14, (37, 75), channels)
    options = extras(1, a.shape, b.shape) | {"ksz": 3}
    expected = (twin.cubes if channels else twin.pair)(a, b, **options)
    assert_statistics(etendue.hog(a, b, device="cpu", **options), expected)


@pytest.mark.unsanitized
def test_kernels_compile_for_cuda():
    def exercise(device):
        for channels in (None, (2, 2)):
            etendue.hog(*related(0, (20, 20), channels), noise1=1, nruns=2, device=device)

    vectors = ("hog/kernels/vectors.cl", {"GROUP": "256", "FIRST": "float", "SECOND": "short"})
    assert_kernels_compile_with_nvrtc("hog/", exercise, [vectors])
