"""Flats and darks as beamlines record them, and the steps before reconstruction."""

import dask.array as da
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import etendue
from tests.neutron.scenes import experiment
from tests.reference import neutron as twin


def counts(level, frames, seed=0, shape=(48, 64)):
    rng = np.random.default_rng([seed, frames])
    return rng.poisson(level, (frames, *shape)).astype(np.uint16)


SAMPLES, FLATS, DARKS = counts(1700, 3), counts(3200, 8), counts(200, 6)


def normalize(frames=SAMPLES, flats=FLATS, darks=DARKS, device="cpu", **options):
    return etendue.normalize(frames, flats, darks, device=device, **options)


@pytest.mark.parametrize(
    ("odd", "level"),
    [
        ([1], 200),
        ([0, 2, 3, 4, 7], 200),
        ([6], 2500),
        ([5], 6200),
        ([3], np.where(np.arange(64) < 10, 1500, 3200)),
    ],
    ids=["beam off", "mostly off", "a short trip", "exposed twice", "sample in"],
)
def test_flats_that_do_not_belong(odd, level):
    flats = FLATS.copy()
    flats[odd] = counts(level, len(odd))
    with pytest.warns(match=f"left out.*frame {odd[-1]} of 'flat'$"):
        result = normalize(flats=flats, details=True)
    assert result.summary["flats"] == 8 - len(odd)
    assert_array_equal(result.frames, normalize(flats=np.delete(FLATS, odd, 0)))


@pytest.mark.parametrize(("odd", "level"), [([2], 3200), ([0, 1, 2, 5], 300), ([4], 0)])
def test_darks_that_do_not_belong(odd, level):
    darks = DARKS.copy()
    darks[odd] = counts(level, len(odd))
    with pytest.warns(match=f"left out.*frame {odd[-1]} of 'dark'$"):
        result = normalize(darks=darks)
    assert_array_equal(result, normalize(darks=np.delete(DARKS, odd, 0)))


@pytest.mark.parametrize(("clean", "shaded"), [(1, 1), (2, 3), (1, 6)])
@pytest.mark.parametrize("columns", [10, 30, 54])
def test_most_flats_may_have_the_sample_in_them(clean, shaded, columns):
    beam = 3000 * (1 - ((np.arange(64) - 30) / 70) ** 2)
    good = counts(200 + beam, clean)
    bad = counts(200 + 1.04 * beam * np.where(np.arange(64) < columns, 0.6, 1), shaded)
    with pytest.warns(match=f"^{shaded} of the flats.*something in the beam"):
        result = normalize(flats=np.concatenate([bad, good]))
    assert_array_equal(result, normalize(flats=good))


def test_a_dark_that_was_read_in_part():
    darks = DARKS[:3].copy()
    darks[2, 20:] = 0
    with pytest.warns(match="partly blank: frame 2"):
        assert_array_equal(normalize(darks=darks), normalize(darks=darks[:2]))


def test_a_detectors_gaps_do_not_hide_a_bad_flat():
    frames, flats = SAMPLES.astype("u4"), FLATS.astype("u4")
    flats[5] = 200
    frames[:, :, 30:34] = flats[:, :, 30:34] = 2**32 - 1
    with pytest.warns(match="no beam|saturated"):
        assert np.nanmean(normalize(frames, flats)) == pytest.approx(0.5, abs=0.002)


def test_nothing_is_filled_in_outside_the_beam():
    beam = 3000 * (np.arange(64) < 40)
    with pytest.warns(match="pixels are NaN"):
        result = normalize(counts(200 + beam / 2, 3), counts(200 + beam, 8), despeckle=True)
    assert np.isnan(result[..., 42:]).all()
    assert_allclose(result[..., :42], 0.5, atol=0.08)


@pytest.mark.parametrize("beam", [2, 30, 3000])
def test_good_flats_and_darks_are_all_kept(beam):
    for seed in range(12):
        count = 3 + seed % 6
        drift = np.random.default_rng(seed).normal(1, 0.02, (2, count, 1, 1))
        frames, flats = (counts(beam * each, count, seed + i) for i, each in enumerate(drift))
        result = normalize(frames, flats, counts(beam / 50, count), floor=1, details=True)
        assert (result.summary["flats"], result.summary["darks"]) == (count, count)


def test_hits_stay_out_of_the_means():
    flats, darks = FLATS.copy(), DARKS.copy()
    flats[2, 10, 5:40] += 2000
    darks[1, 20:30, 20:30] += 500
    assert_allclose(normalize(flats=flats, darks=darks), normalize(), rtol=0.015)
    assert_allclose(normalize(), twin.normalize(SAMPLES, FLATS, DARKS), rtol=1e-6)
    plain = normalize(flats=flats, darks=darks, clip=0)
    assert_allclose(plain, twin.normalize(SAMPLES, flats, darks), rtol=1e-6)


@pytest.mark.parametrize("top", [1023, 3900, 65520, 65535])
@pytest.mark.parametrize("combine", ["mean", "median"])
def test_saturated_pixels_are_missing(device, top, combine):
    beam = top * np.where(np.arange(64) < 50, 0.8, np.linspace(0.2, 1.2, 64))
    flats = np.random.default_rng(top).poisson(beam, (3, 48, 64)).clip(0, top).astype("u2")
    frames = counts(200 + (beam - 200) / 2, 2)
    frames[1, 7, 7] = flats[0, 9, 9] = top
    with pytest.warns(match="saturated"):
        result = normalize(frames, flats, device=device, combine=combine)
    assert np.isnan(result[..., -4:]).all()
    assert np.argwhere(np.isnan(result[..., :50])).tolist() == [[1, 7, 7]]
    assert_allclose(np.nanmean(result), 0.5, atol=0.005)
    assert_allclose(result[:, 9, 9], 0.5, atol=0.1)


@pytest.mark.parametrize("depth", [0.2, 0.9])
def test_time_of_flight(device, depth):
    flux = 3000 * (1 - depth * np.sin(np.linspace(0, 3, 9)))[:, None, None]
    frames, flats = counts(200 + 0.4 * flux, 9), counts(200 + flux, 9, 1)
    lazy = da.from_array(frames, (2, -1, -1))
    for given in frames, lazy:
        with pytest.raises(ValueError, match=r"pair.flats"):
            np.asarray(normalize(given, flats))
        result = np.asarray(normalize(given, flats, pair_flats=True, device=device, clip=0))
        assert_allclose(result, (frames - DARKS.mean(0)) / (flats - DARKS.mean(0)), rtol=1e-5)
    with pytest.raises(ValueError, match="a flat for each of the 9"):
        normalize(frames, flats[1:], pair_flats=True)


@pytest.mark.parametrize("shade", [np.s_[:, :5], np.s_[14:20, :]])
def test_a_sample_that_enters_the_dose_rectangle(device, shade):
    frames = counts(3200, 3)
    frames[2][shade] //= 2
    with pytest.warns(match="shades a side.* 1 of the frames, from frame 2"):
        result = normalize(frames, dose_roi=(0, 0, 20, 20), device=device)
    assert_allclose(result[:, 24:, 24:].mean((1, 2)), 1, atol=0.005)


@pytest.mark.parametrize("seed", range(6))
def test_a_frame_behind_a_closed_shutter_has_no_dose(device, seed):
    frames = counts(3200, 3)
    frames[1] = np.random.default_rng(seed).normal(DARKS.mean(0), 15).round()
    with pytest.warns(match="1 frames are NaN, as they have no beam"):
        result = normalize(frames, dose_roi=(0, 0, 20, 20), device=device)
    assert_allclose(result.mean((1, 2)), [1, np.nan, 1], atol=0.005)


def test_scatter(device):
    y, x = np.indices((90, 120))
    passed = np.where((abs(x - 60) < 25) & (abs(y - 45) < 25), 0.1, 1)
    radius = np.hypot(y % 30 - 20, x % 30 - 20)
    grid, mask = radius > 3.5, radius < 2
    hump = 1 - ((x - 50) / 90) ** 2 - ((y - 40) / 90) ** 2
    exposures = [
        dose * (through * dots + stray * hump * np.mean(dots))
        for dots, doses in ((1, (4000, 5000)), (grid, (6000, 4500)))
        for dose, through, stray in zip(doses, (passed, 1), (0.2, 0.06), strict=True)
    ]
    frame, flat, behind, grid_alone = (np.rint(each + 200).astype("u2") for each in exposures)
    options = {"scatter_sample": behind, "scatter_flat": grid_alone, "scatter_mask": mask}
    options |= {"scatter_tau": grid.mean(), "dose_roi": (0, 0, 12, 12), "device": device}
    dark = np.full_like(flat, 200)
    result = normalize(frame, flat, dark, **options)
    assert_allclose(result, passed, atol=0.002)
    nets = [np.rint(each) for each in exposures]
    assert_allclose(result, twin.scatter_corrected(nets, mask, np.s_[:12, :12], grid.mean()), 1e-4)
    assert_array_equal(normalize(da.from_array(frame), flat, dark, **options).compute(), result)
    for change, words in [
        ({"scatter_mask": mask & (y < 60)}, "three rows"),
        ({"scatter_mask": np.roll(mask, 9, 1)}, "not dark"),
        ({"dose_roi": (0, 0, 25, 25)}, "black body in it"),
        ({"scatter_flat": None}, "needs"),
    ]:
        with pytest.raises(ValueError, match=words):
            normalize(frame, flat, dark, **options | change)


@pytest.mark.parametrize(("side", "log"), [(1, True), (3, True), (2, False)])
def test_crop_and_bin(device, side, log):
    frames, flats, darks = (each.astype("f4") for each in experiment(5, (700, 50), 2))
    frames[1, 20, 20] = np.nan
    options = {"dose_roi": (0, 0, 20, 20), "bad_pixels": "nan", "floor": 1, "device": device}
    height, width = 680 // side, 31 // side
    whole = normalize(frames, flats, darks, **options)[:, 4:, 9:][
        :, : height * side, : width * side
    ]
    bins = np.ma.masked_invalid(whole).reshape(2, height, side, width, side).mean((2, 4))
    options |= {"crop": (9, 4, 31, 680), "bin": side, "log": log}
    result = normalize(frames, flats, darks, memory="600K", threads=2, **options)
    assert_allclose(result, (-np.ma.log(bins) if log else bins).filled(np.nan), atol=2e-6)
    lazy = xr.DataArray(da.from_array(frames, 1000), dims=["t", "y", "x"], coords={"x": range(50)})
    labelled = normalize(lazy, flats, darks, **options)
    assert_array_equal(labelled, result)
    assert labelled.x[0] == 9 + (side - 1) / 2


def striped(frames=45, shape=(3, 77)):
    rng = np.random.default_rng(8)
    centre = 38 + 20 * np.sin(np.linspace(0, 6.3, frames))[:, None, None]
    passed = np.where(abs(np.arange(shape[1]) - centre) < 4, 0.4, 1)
    gain = np.exp(rng.normal(0, 0.02, shape))
    return rng.poisson(20000 * passed * gain), np.full(shape, 20000), np.zeros(shape)


@pytest.mark.parametrize("method", ["offset", "sorting"])
def test_stripes(simd_target, method):
    scan = striped()
    plain = normalize(*scan, log=True)
    result = normalize(*scan, log=True, stripes=method)
    assert_allclose(result, twin.without_stripes(plain, method), atol=1e-6)
    before, after = (np.median(abs(np.diff(np.median(each, 0), 2))) for each in (plain, result))
    assert after < before / 3


@pytest.mark.parametrize("method", ["offset", "sorting"])
def test_stripes_in_transmission_with_gaps_and_on_the_disk(device, method):
    frames, flat, dark = striped(shape=(60, 77))
    options = {"stripes": method, "stripe_size": 9, "bad_pixels": "nan", "device": device}
    expected = np.exp(-twin.without_stripes(normalize(frames, flat, dark, log=True), method, 9))
    gappy = np.insert(frames.astype("f4"), 10, np.nan, 0)
    for given, memory in (gappy, "900K"), (da.from_array(gappy, (20, -1, -1)), None):
        result = np.asarray(normalize(given, flat, dark, memory=memory, **options))
        assert np.isnan(result[10]).all()
        assert_allclose(np.delete(result, 10, 0), expected, rtol=1e-5)
    with pytest.raises(ValueError, match="8 frames"):
        normalize(frames[:3], flat, dark, stripes=method)
