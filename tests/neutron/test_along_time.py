"""Frames that are cleaned by comparison with their neighbours."""

import functools
import json

import dask.array as da
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import etendue
from tests.neutron.scenes import hits, turning
from tests.reference import neutron as twin

CLEAN, PORES = turning(0)
HITS = hits(0, CLEAN.shape)
SPOILT = CLEAN + HITS


def despeckle(frames, device="cpu", **options):
    return etendue.despeckle(frames, details=True, device=device, **options)


def left_of(result, clean=CLEAN, added=HITS):
    return (result.frames - clean.astype(float))[added > 0].sum() / added.sum()


@functools.cache
def twinned(dtype, count):
    stack = SPOILT[:count, 35:, :70].astype(dtype)
    stack[:, 25, 20] += 5000
    if dtype == "f4":
        stack[2, 20:23, 40:60] = stack[1:3, 5, 5] = np.nan
    return stack, twin.along_time(stack)


@pytest.mark.parametrize(("dtype", "count"), [("u2", 6), ("f4", 3)])
def test_twin(device, dtype, count):
    stack, expected = twinned(dtype, count)
    result = despeckle(stack, device)
    assert result.summary["along_time"] == count
    # The twin works in double, so a value at a threshold may fall the other way.
    assert np.sum(~np.isclose(result.frames, expected, 0, 1, equal_nan=True)) <= 2
    assert_array_equal(result.frames, despeckle(stack).frames, strict=True)
    assert_array_equal(result.spots, (result.frames != stack) & np.isfinite(stack))
    assert_array_equal(result.changed, result.spots.sum((1, 2)))
    assert result.spots[:, 25, 20].all()


def test_every_instruction_set(simd_target):
    assert abs(left_of(despeckle(SPOILT))) < 0.02


def test_strips_threads_and_files_change_nothing(device, tmp_path):
    stack = np.tile(SPOILT, (1, 5, 1))
    np.save(tmp_path / "a.npy", stack)
    whole = despeckle(stack, threads=1)
    memory = "1500K" if device == "cpu" else "600K"
    for settings in ({"threads": 3}, {"threads": 1, "memory": memory}):
        parts = despeckle(tmp_path / "a.npy", device, **settings)
        for name in ("frames", "spots", "changed"):
            assert_array_equal(getattr(parts, name), getattr(whole, name))


@pytest.mark.parametrize("step", [0, 1, 2])
def test_hits_go_and_pores_stay(step):
    clean, pores = turning(1, step=step)
    result = despeckle(clean + HITS)
    assert abs(left_of(result, clean)) < 0.02
    away = ~ndimage.maximum_filter(HITS > 0, (1, 3, 3))
    assert result.spots[pores & away].mean() < 0.005
    assert despeckle(clean, method="frame").spots[pores].mean() > 0.5


@pytest.mark.parametrize("level", [0.05, 3, 3000])
def test_false_alarms(level):
    frames = np.random.default_rng(2).poisson(level, (6, 200, 250)).astype(np.uint16)
    assert despeckle(frames).spots.mean() < (1e-5 if level > 10 else 3e-4)


@pytest.mark.parametrize("rate", [0.06, 0.25])
@pytest.mark.parametrize("count", [1, 5])
def test_a_counting_camera_keeps_its_events(device, rate, count):
    rng = np.random.default_rng(3)
    events = 40 * rng.poisson(rate, (count, 120, 130))
    frames = np.rint(rng.normal(200, 4, events.shape) + events).astype(np.uint16)
    frames[0, 50, 60] = 3000
    cleaned = despeckle(frames, device).frames
    assert cleaned[0, 50, 60] < 400
    assert (frames - cleaned.astype(float)).sum() - 2800 < 0.01 * events.sum()
    if count == 1:
        assert_array_equal(cleaned[0], twin.auto(frames[0]))


def test_a_storm_of_spots_is_not_taken_for_events(device):
    rng = np.random.default_rng(9)
    peaks = (rng.random((200, 200)) < 0.007) * rng.uniform(5e3, 3e4, (200, 200))
    frame = rng.poisson(1500 + ndimage.gaussian_filter(peaks, 0.55)).astype(np.uint16)
    assert_array_equal(despeckle(frame, device).frames, despeckle(frame, method="frame").frames)


def test_edges_are_not_taken_for_events():
    y, x = np.indices((200, 200))
    model = ndimage.gaussian_filter(np.where((0.38 * x + y) % 24 < 12, 9000.0, 2000), 1)
    frame = np.random.default_rng(7).poisson(model) + hits(7, (1, 200, 200))[0] // 3
    assert_array_equal(despeckle(frame).frames, despeckle(frame, method="frame").frames)


def test_what_appears_and_stays_is_no_hit():
    frames = turning(4, step=0)[0]
    frames[3:, 20:26, 40:46] += 2000
    assert not despeckle(frames).spots[:, 20:26, 40:46].any()


@pytest.mark.parametrize("odd", ["beam off", "no sample", "missing"])
def test_an_odd_frame_is_no_witness(odd):
    frames = SPOILT.astype(np.float32)
    level = {"beam off": 400, "no sample": 6400, "missing": np.nan}[odd]
    frames[3] = level + np.random.default_rng(5).normal(0, 10, frames[3].shape)
    result, others = despeckle(frames), np.arange(7)[:, None, None] != 3
    assert result.summary["along_time"] == 6
    assert result.changed[3] == 0
    assert abs(left_of(result, added=HITS * others)) < 0.03


@pytest.mark.parametrize(("width", "share"), [(1.5, 0.4), (7, 0.25), (6, 0.05)])
def test_unlike_frames_lose_nothing_to_their_neighbours(width, share):
    rng = np.random.default_rng(6)
    field = ndimage.gaussian_filter(rng.normal(size=(6, 300, 300)), (0, width, width))
    model = ndimage.gaussian_filter(
        800.0 + 900 * (field > np.quantile(field, 1 - share)), (0, 1, 1)
    )
    frames = rng.poisson(model)
    assert not (
        despeckle(frames).spots & ~np.array([despeckle(frame).spots for frame in frames])
    ).any()


def test_small_frames_that_each_have_a_broad_hit_are_alike():
    y, x = np.ogrid[:128, :128]
    places = [(24 + 40 * (i % 3), 30 + 34 * (i // 3)) for i in range(9)]
    spots = np.array([5000 * 0.5 ** (((y - a) ** 2 + (x - b) ** 2) / 7**2) for a, b in places])
    frames = np.random.default_rng(7).poisson(1100 + spots).astype("u2")
    assert (despeckle(frames).frames - 1100.0).sum() < 0.1 * spots.sum()


def test_small_frames_are_not_alike_by_chance():
    rng = np.random.default_rng(7)
    field = ndimage.gaussian_filter(rng.normal(size=(1500, 128, 128)), (0, 6, 6))
    frames = rng.poisson(ndimage.gaussian_filter(1000.0 + 1500 * (field > 0.02), (0, 1, 1)))
    assert despeckle(frames.astype("u2")).summary["along_time"] == 0


def test_a_gap_that_is_stuck_at_the_top_is_no_hit(device):
    stack = CLEAN.astype("u2")
    stack[:, 30:36] = 65535
    spots = despeckle(stack, device).spots
    assert not spots[:, 30:36].any()
    assert spots[:, 27:39].mean() < 0.002


def test_a_sinogram_is_cleaned():
    clean = np.random.default_rng(8).poisson(2000, (6, 1, 900)).repeat(2, 1)
    frames = clean.copy()
    frames[3, :, 400:402] += 900
    assert_allclose(despeckle(frames).frames, clean, atol=200)


def test_copies_of_a_frame_are_judged_alone():
    assert_array_equal(despeckle(SPOILT[[0] * 5]).frames[2], despeckle(SPOILT[0]).frames)


def test_neighbours_are_those_nearest_in_angle(device):
    order = [3, 6, 1, 4, 0, 5, 2]
    expected = despeckle(SPOILT)
    result = despeckle(SPOILT[order], device, angles=[10.0 * i for i in order])
    assert_array_equal(result.frames, expected.frames[order])
    assert_array_equal(result.changed, expected.changed[order])


@pytest.mark.parametrize("chunks", [1, (4, 2, 1)])
def test_dask(chunks):
    order = [3, 6, 1, 4, 0, 5, 2]
    for frames, options in (SPOILT, {}), (SPOILT[order], {"angles": [9.0 * i for i in order]}):
        lazy = despeckle(da.from_array(frames, (chunks, 40, -1)), **options)
        assert_array_equal(lazy.frames.compute(), despeckle(frames, **options).frames)


def test_undershoot_beside_a_hit_is_mended(device):
    frames, flat = CLEAN.copy(), np.full(CLEAN.shape[1:], 6400, np.uint16)
    frames[2, 58:60, 31:33], frames[2, 58, 30] = 60000, 150
    frames[4, 62, 100] = 150  # No hit explains this one, so its neighbours fill it.
    dark = np.full_like(flat, 400)
    result = etendue.normalize(frames, flat, dark, despeckle=True, log=True, device=device)
    expected = -np.log((CLEAN - 400.0) / 6000)
    for place in (2, 58, 30), (4, 62, 100):
        assert_allclose(result[place], expected[place], atol=0.1)


def test_a_watch_ends_with_the_results_of_a_plain_run(watch, tmp_path):
    (tmp_path / "raw").mkdir()
    process = watch("--idle", "1")
    for i in [0, 1, 2, 3, 5, 6, 4]:
        tifffile.imwrite(tmp_path / f"raw/f{i}.tif", SPOILT[i])
        assert f"f{i}.tif" in process.stderr.readline()
    assert json.loads(process.communicate()[0])["frames"] == 7
    results = tifffile.imread(sorted((tmp_path / "out").iterdir()))
    assert_array_equal(results, despeckle(SPOILT).frames)
