"""Padding is missing and small holes are filled, alike in every operation."""

import json
import warnings

import dask.array as da
import numpy as np
import pytest
from astropy.io import fits
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter

import etendue
from etendue import _native
from tests.reference import missing as twin
from tests.subtract.scenes import star_pair
from tests.support import require_nvrtc

AS_IT_IS = {"missing": "none", "fill": 0}
Y, X = np.indices((117, 139))
OUTSIDE = abs(X - 69) + abs(Y - 58) > 85


def cloud(seed=0, smooth=1.0):
    field = gaussian_filter(np.random.default_rng(seed).normal(size=X.shape), smooth)
    return (field / field.std()).astype(np.float32)


def damaged(seed, value=0.0):
    rng = np.random.default_rng(seed)
    image = np.where(OUTSIDE, np.float32(value), 20 + cloud(seed))
    image[rng.random(X.shape) < 0.004] = np.nan
    image[46:49, 60:63] = image[70:74, 50] = image[0, 69] = np.inf
    image[30, 70] = 0
    return image


def hog_angles(image, **how):
    how.pop("fill", None)
    return etendue.hog(image, cloud(9), sigma=0.7, angles=True, **how).phi


OPERATIONS = {
    "curvature": lambda image, **how: etendue.curvature(image, "dxx", **how),
    "smoothed": lambda image, **how: etendue.curvature(image, "dx", sigma=1, **how),
    "rht": lambda image, **how: etendue.rht(image, wlen=9, smr=3, **how).backprojection,
    "hog": hog_angles,
    "blobs": lambda image, **how: etendue.blobs(image, max_sigma=2, threshold=0.3, **how).response,
}


def takes_for_padding(image):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = etendue.curvature(image, device="cpu")
    assert len(caught) == np.isnan(result).any()
    return len(caught) == 1


@pytest.mark.filterwarnings("ignore:some pixels are missing")
@pytest.mark.parametrize("name", OPERATIONS)
@pytest.mark.parametrize(
    ("value", "word"),
    [
        (0, "zeros"),
        (-1.6375e30, "HEALPix"),
        (-999.9, "a value far"),
        (1e20, "(a value far|pixels of 1e)"),
    ],
)
def test_operations_see_the_twins_image(name, value, word, device):
    image = damaged(1, value)
    mended = twin.mend(image, padding=np.float32(value), fill=0 if name == "hog" else 3)
    with pytest.warns(UserWarning, match=f"padded with {word}"):
        found = OPERATIONS[name](image, device=device)
    expected = OPERATIONS[name](mended.astype(np.float32), device=device, **AS_IT_IS)
    assert np.isfinite(expected).mean() > 0.4
    assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize(("dtype", "value"), [("i2", -999), ("f4", -999.9), ("u4", 2**32 - 1)])
@pytest.mark.parametrize("fill", [0, 1, 5])
def test_a_named_value(dtype, value, fill):
    image = np.where(
        np.isfinite(damaged(2, np.nan)), 200 + 20 * cloud().astype(float), value
    ).astype(dtype)
    image[50:60, 80:90] = 0
    mended = twin.mend(image, value=image.dtype.type(value), fill=fill)
    found = etendue.curvature(image, "dx", missing=value, fill=fill)
    assert_allclose(found, etendue.curvature(mended, "dx", **AS_IT_IS), atol=1e-4)


def test_every_instruction_set_finds_a_hole_in_any_column(simd_target):
    for dtype in np.float32, np.float64:
        stack = np.tile(cloud()[:7, :75].astype(dtype), (75, 1, 1))
        stack[range(75), 3, range(75)] = np.nan
        assert np.isfinite(etendue.curvature(stack, device="cpu")).all()


@pytest.mark.filterwarnings("ignore:.*padded with")
@pytest.mark.parametrize(
    ("value", "missing"), [(0, None), (-0.0, None), (-999, None), (1e10, None), (7, 7)]
)
def test_a_kernel_vouches_for_no_row_with_a_flaw(simd_target, value, missing):
    """Each frame has one short run, in another row and column. Tiles have 16 rows."""
    stack = np.random.default_rng(0).normal(20, 1, (40, 40, 4100)).astype(np.float32)
    for y, x in enumerate(np.linspace(0, 4094, 40, dtype=int)):
        stack[y, y, x : x + 6] = value
    expected = etendue.curvature(np.where(stack == value, np.nan, stack), device="cpu")
    assert_array_equal(etendue.curvature(stack, missing=missing, device="cpu"), expected)


def test_filling_keeps_the_curvature():
    bowl = 1e-3 * ((X - 60.0) ** 2 + 2 * (Y - 50.0) ** 2)
    bowl[20, 20] = bowl[40:43, 70:73] = bowl[80:82, 30:33] = np.nan
    assert_allclose(etendue.curvature(bowl, "dyy")[2:-2], 4e-3, rtol=2e-3)


def scenes(seed):
    """Pairs of an image and whether its zeros are padding."""
    rng = np.random.default_rng(seed)
    noise = rng.normal(size=X.shape)
    radius = np.hypot(X - 70, Y - 60)
    for data in 100 + noise, noise, cloud(seed, 4), np.exp(cloud(seed)), rng.poisson(15, X.shape):
        yield np.where(OUTSIDE, 0, data), True
    for area in Y < 2, X == 77, radius < 5, radius > 25:
        yield np.where(area, 0, 50 + noise), True
    yield np.round(25 * noise), False
    yield rng.poisson(0.3, X.shape), False
    yield rng.poisson(200 * np.exp(-(radius**2) / 200)), False
    yield np.maximum(noise - 1, 0), False
    yield np.maximum(cloud(seed, 6) + 0.01 * noise, 0), False
    yield np.sqrt(np.maximum(45**2 - radius**2, 0)).astype(np.float32), False
    yield np.where(radius < 45, 30 + 0.1 * X, 0).astype(np.float32), False
    yield 200 * (radius < 45).astype(np.uint8), False
    yield np.where((X % 20 < 7) & (Y % 20 < 7), 50 + noise, 0), False


@pytest.mark.parametrize("seed", range(5))
def test_zeros_are_values_unless_the_rest_is_noisy_and_seldom_zero(seed):
    images, expected = zip(*scenes(seed), strict=True)
    assert tuple(map(takes_for_padding, images)) == expected


@pytest.mark.parametrize("padding", [0, -999])
def test_an_island_between_the_judged_rows(padding):
    image = np.full((900, 300), padding, np.float32)
    image[35:85, 100:160] = 50 + cloud()[:50, :60]
    assert takes_for_padding(image)


@pytest.mark.filterwarnings("ignore:.*padded with")
@pytest.mark.parametrize("padding", [0, -999])
@pytest.mark.parametrize("chunks", [(1, 100, 100), (2, 47, 130), (3, 900, 70)])
def test_chunks_far_from_an_island_know_of_it(padding, chunks):
    frames = np.full((3, 900, 300), padding, np.float32)
    disc = np.hypot(*np.ogrid[-25:25, -30:30]) < 25
    frames[0, 35:85, 100:160][disc] = 50 + cloud()[:50, :60][disc]
    frames[2, 635:685, 100:160] = 7  # A clean shape.
    whole = etendue.curvature(frames, device="cpu")
    assert np.isnan(whole[:, 800, 20]).tolist() == [True, False, False]
    lazy = etendue.curvature(da.from_array(frames, chunks), device="cpu")
    assert_array_equal(lazy.compute(), whole)


@pytest.mark.filterwarnings("ignore:.*padded with")
@pytest.mark.parametrize(
    "step",
    [
        lambda x: x[10:, 3:],
        lambda x: x.rechunk((15, 70)) if hasattr(x, "dask") else x,
        lambda x: x.persist() if hasattr(x, "dask") else x,
        lambda x: np.stack([x, 2 * x.T.T]),
    ],
)
def test_chunks_may_come_from_other_steps(step):
    image = damaged(4)
    lazy = etendue.curvature(step(da.from_array(image, 20)), device="cpu")
    assert_array_equal(lazy, etendue.curvature(step(image), device="cpu"))


def test_a_tall_frame_is_read_twice_and_not_held():
    reads = []
    chunks = da.from_array(cloud(), (20, 139)).map_blocks(
        lambda block: reads.append(block.shape) or block, meta=cloud()[:0]
    )
    for missing, passes in (None, 2), ("none", 1):
        reads.clear()
        etendue.curvature(chunks, missing=missing, device="cpu").compute(scheduler="synchronous")
        assert len(reads) == passes * chunks.npartitions


@pytest.mark.filterwarnings("ignore:.*padded with")
@pytest.mark.parametrize("side", [14, 24, 36])
def test_the_rim_of_a_shared_island_is_no_agreement(side):
    found = []
    for seed in range(30):
        maps = np.zeros((2, 600, 200), np.float32)
        maps[:, 22 : 22 + side, 90 : 90 + side] = np.random.default_rng(seed).normal(
            50, 1, (2, side, side)
        )
        found.append(etendue.hog(*maps, ksz=3, device="cpu").significance)
    assert abs(np.mean(found)) < 3 / np.sqrt(30)
    assert np.max(found) < 3.5
    lazy = etendue.hog(*da.from_array(maps, (1, 100, 100)), ksz=3, device="cpu")
    assert_allclose(lazy.V, etendue.hog(*maps, ksz=3, device="cpu").V, rtol=1e-5)


@pytest.mark.parametrize("padding", [-1, 1, 9999, 1e30, 1e-30])
def test_the_rim_of_any_shared_padding_is_no_agreement(device, padding):
    maps = np.random.default_rng(5).normal(50, 1, (2, 150, 170)).astype("f4")
    outside = np.hypot(*np.ogrid[-75:75, -85:85]) > 65
    expected = etendue.hog(*np.where(outside, np.nan, maps), ksz=3, device=device)
    maps[:, outside] = padding
    with pytest.warns(UserWarning, match="padded with pixels of"):
        assert etendue.hog(*maps, ksz=3, device=device).V == expected.V
    lazy = etendue.hog(*da.from_array(maps, (1, 60, 60)), ksz=3, device="cpu")
    assert_allclose(lazy.V, expected.V, atol=1e-3)


@pytest.mark.parametrize("gaps", [np.s_[:, 104:111], np.s_[:, 30::61], np.s_[:, :, 40::53]])
@pytest.mark.parametrize(("border", "fill"), [(0, 0), (1, 0), (25, 0), (25, -999)])
def test_shared_gaps_between_chips_are_no_agreement_however_thin(device, gaps, border, fill):
    maps = np.random.default_rng(7).normal(50, 5, (2, 250, 270)).astype("f4")
    maps[gaps] = maps[:, :, :border] = np.nan
    expected = etendue.hog(*maps, sigma=2, device=device)
    maps[gaps], maps[:, :, :border] = 20, fill
    with pytest.warns(UserWarning, match="padded with pixels of 20"):
        assert etendue.hog(*maps, sigma=2, device=device).V == expected.V
    for chunks in ((1, 40, 100), (1, -1, -1)):
        lazy = etendue.hog(*da.from_array(maps, chunks), sigma=2, device="cpu")
        assert_allclose(lazy.V, expected.V, atol=1e-3)


@pytest.mark.parametrize("turn", [np.asarray, np.matrix_transpose])
@pytest.mark.parametrize("fill", [0, -999])
def test_many_thin_gaps_are_padding_either_way(device, turn, fill):
    maps = np.random.default_rng(7).normal(50, 5, (2, 250, 270)).astype("f4")
    maps[:, :, (np.arange(270) + 30) % 64 < 4] = np.nan
    maps = np.ascontiguousarray(turn(maps))
    with pytest.warns(UserWarning, match="padded with"):
        found = etendue.hog(*np.nan_to_num(maps, nan=fill), sigma=2, device=device)
    assert found.V == etendue.hog(*maps, sigma=2, device=device).V


@pytest.mark.parametrize("times", [(8, 1), (1, 8), (200, 1)])
def test_a_map_that_was_enlarged_along_one_axis_is_not_padded(times):
    small = np.random.default_rng(8).normal(50, 5, (2, 200 // times[0], 200 // times[1]))
    maps = np.kron(small, np.ones(times))
    found = etendue.hog(*maps, sigma=3, device="cpu")
    assert found.ngood == etendue.hog(*maps, sigma=3, missing="none", device="cpu").ngood


def test_flat_parts_of_counts_and_of_clean_shapes_are_compared():
    counts = np.minimum(np.random.default_rng(6).poisson(20 + 0.3 * X, (2, *X.shape)), 40)
    shapes = np.array([np.clip(np.hypot(X - 50, Y - 40), 20, 45)] * 2)
    for maps in counts, shapes:
        plain = etendue.hog(*maps, ksz=3, missing="none", device="cpu")
        assert etendue.hog(*maps, ksz=3, device="cpu").ngood == plain.ngood


def test_islands_with_nothing_but_rim_are_refused_by_name():
    specks = np.where((X % 20 < 6) & (Y % 20 < 6), 50 + cloud(0, 0), 0)
    with pytest.raises(etendue.DataError, match="missing to none"), pytest.warns(UserWarning):
        etendue.hog(specks, specks, ksz=5)


def test_a_low_area_is_padding_only_far_below_noisy_data():
    noise = np.random.default_rng(0).normal(size=X.shape)
    for value, dtype in (-99, "f4"), (-9999, "i4"), (-32768, "i2"), (-3.4e38, "f4"), (-1e30, "f8"):
        for area in OUTSIDE, Y < 2, X == 77:
            assert takes_for_padding(np.where(area, value, 50 + 3 * noise).astype(dtype))
    assert not takes_for_padding(np.maximum(300 * noise, -200))  # Clipped.
    assert not takes_for_padding(np.round(-2000 + 30 * cloud(0, 8)))  # A sea floor, in metres.
    assert not takes_for_padding(np.where(OUTSIDE, -999, 30 + 0.1 * X))
    assert not takes_for_padding(np.where((X % 9 == 0) & (Y % 9 == 0), -777, noise))


@pytest.mark.parametrize(("dtype", "value"), [("i2", -32768), ("i2", -9999), ("f4", -9999.9)])
@pytest.mark.parametrize(
    ("level", "relief", "roughness"), [(300, 20, 0), (3000, 2900, 5), (-4000, 700, 5)]
)
def test_voids_of_any_size_in_a_terrain(dtype, value, level, relief, roughness, device):
    noise = roughness * np.random.default_rng(0).normal(size=X.shape)
    terrain = (level + relief * np.sin(X / 30) * np.cos(Y / 25) + noise).astype(dtype)
    for void in np.s_[20:50, 30:60], np.s_[20:23, 30:34], np.s_[40, 40]:
        image, holed = terrain.copy(), terrain.astype("f4")
        image[void], holed[void] = value, np.nan
        with pytest.warns(UserWarning, match="padded with a value far"):
            found = etendue.curvature(image, sigma=1, device=device)
        assert_allclose(found, etendue.curvature(holed, sigma=1, device=device), atol=1e-4)


@pytest.mark.parametrize("value", [-99, -99.99, -999])
def test_lone_fill_values_in_noise(value):
    noise = np.random.default_rng(0).normal(size=X.shape)
    lone = (X % 9 == 0) & (Y % 9 == 0)
    with pytest.warns(UserWarning, match="taken as missing"):
        found = etendue.curvature(np.where(lone, value, noise))
    assert_array_equal(found, etendue.curvature(np.where(lone, np.nan, noise)))


def test_a_deep_source_may_pass_through_a_fill_value():
    noise = np.random.default_rng(0).normal(0, 5, X.shape)
    image = (noise - 3000 * np.exp(-((X - 50) ** 2 + (Y - 40) ** 2) / 8)).astype("i2")
    image[40, 53] = -999
    assert not takes_for_padding(image)


def test_a_high_area_is_padding_only_far_above_the_data():
    noise = np.random.default_rng(0).normal(size=X.shape)
    for value in 1e20, 9.96921e36, np.finfo("f4").max:
        for data in 50 + 3 * noise, 30 + 0.1 * X:
            for area in OUTSIDE, Y < 2, X == 77, (X < 5) & (Y == 9):
                assert takes_for_padding(np.where(area, value, data).astype("f4"))
    assert takes_for_padding(np.where(OUTSIDE, 1e15, noise))
    columns = (1e21 * np.exp(2 * cloud())).astype("f4")
    assert takes_for_padding(np.where(OUTSIDE, np.float32(1e30), columns))
    assert not takes_for_padding(columns)
    assert not takes_for_padding(np.clip(columns, 1e20, 1e22))
    assert takes_for_padding(np.where(OUTSIDE, 2**32 - 1, 50 + 3 * noise).astype("u4"))


@pytest.mark.filterwarnings("ignore:.*padded with")
@pytest.mark.parametrize("name", ["curvature", "smoothed", "rht", "hog"])
@pytest.mark.parametrize("padding", [0, -9999, 1e20])
def test_chunks_agree_with_the_whole(name, padding):
    image = damaged(3, padding)
    whole = OPERATIONS[name](image, device="cpu")
    for chunks in (23, 70), (117, 139):
        assert_array_equal(OPERATIONS[name](da.from_array(image, chunks), device="cpu"), whole)


@pytest.mark.filterwarnings("ignore:.*padded with")
def test_frames_are_judged_apart_whatever_the_tiles(device):
    tall = np.concatenate([damaged(seed) for seed in range(9)])
    stack = np.stack([tall, np.maximum(tall - 20.5, 0)])
    mended = np.stack([twin.mend(stack[0], padding=0, fill=0), stack[1]]).astype(np.float32)
    expected = etendue.curvature(mended, missing="none", device=device)
    for how in {"threads": 1}, {"threads": 3, "memory": "400K"}:
        assert_array_equal(etendue.curvature(stack, device=device, **how), expected)


def test_the_flags(cli, tmp_path):
    fits.writeto(tmp_path / "in.fits", np.where(OUTSIDE, 0, 9 + cloud()))
    told = json.loads(cli("curvature", "in.fits", "-o", "a.fits", "--json").stdout)["warnings"]
    assert len(told) == 1
    cli("curvature", "in.fits", "-o", "b.fits", "--missing", "none", "--fill", 0)
    result, header = fits.getdata(tmp_path / "b.fits", header=True)
    assert np.isfinite(result).all()
    assert (header["MISSING"], header["FILL"]) == ("none", 0)
    assert "a number or none" in cli("curvature", "in.fits", "--missing", "no", status=2).stderr


def test_subtraction_fills_the_sky_but_no_star(device):
    pair = star_pair()
    how = {"convolve": "reference", "device": device}
    clean = etendue.subtract(pair.science, pair.reference, **how)
    inner = np.s_[40:-40, 100:-40]
    smoothed = gaussian_filter(pair.reference, 3)[inner]
    sky, star = (
        np.add(np.unravel_index(pick(smoothed), smoothed.shape), (40, 100))
        for pick in (np.argmin, np.argmax)
    )
    reference = pair.reference.copy()
    reference[:, :50] = reference[tuple(sky)] = reference[tuple(star)] = -9999
    result = etendue.subtract(pair.science, reference, missing=-9999, **how)
    assert np.isnan(result.difference[:, :50]).all()
    assert result.mask[star[0], star[1] + 1] & 2
    assert abs(result.difference - clean.difference)[tuple(sky)] < np.sqrt(
        clean.variance[tuple(sky)]
    )
    assert etendue.subtract(pair.science, reference, missing=-9999, fill=0, **how).mask[tuple(sky)]


def test_alignment_leaves_padding_out():
    pair = star_pair()
    reference = pair.reference.copy()
    reference[:, :50] = 0
    with pytest.warns(UserWarning, match="reference is padded"):
        aligned = etendue.align(pair.science, reference).reference
    assert np.isnan(aligned[:, :49]).all()
    assert np.isfinite(aligned[10:-10, 52:-10]).all()


def test_the_kernels_compile_with_nvrtc():
    """Only arrays on a GPU reach them: tests/cpp/missing_test.cpp runs them."""
    require_nvrtc()
    macros = {"GROUP": 128, "ROWS": 16, "JUDGED_ROWS": 15, "AREA_RUN": 6, "AREA_REACH": 3}
    macros |= {"FOUND_GAP": 1, "FOUND_BLANK": 2, "FOUND_NAMED": 4, "FOUND_ZEROS": 8}
    macros |= {"FOUND_FILL": 16, "LEAST_ORDINARY": -98.5, "MOST_ORDINARY": 9e9}
    for pixel, to in ("float", "float"), ("int", "double"):
        words = {name: str(value) for name, value in macros.items()} | {"PIXEL": pixel, "TO": to}
        _native.nvrtc_report("filters/missing/kernels/mend.cl", words, 90)  # It throws if not.
