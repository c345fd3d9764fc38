"""Dask arrays give what plain ones give, however they are cut, and wherever the tasks run."""

import dataclasses
import functools
import os
import pickle
import signal

import dask
import dask.array as da
import numpy as np
import pytest
from astropy import units
from astropy.nddata import CCDData
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

import etendue
from etendue import _native
from tests.hog.scenes import related
from tests.neutron.scenes import experiment, spotted
from tests.rht.scenes import clouds

CPU = {"device": "cpu"}


@pytest.fixture(autouse=True)
def one_task_at_a_time():
    with dask.config.set(scheduler="synchronous"):
        yield


def cut(array, seed=0, most=3):
    """In chunks of random sizes, down to one pixel."""
    rng = np.random.default_rng(seed)
    edges = ({0, n, *rng.integers(0, n, rng.integers(most + 1))} for n in array.shape)
    return da.from_array(array, tuple(tuple(np.diff(sorted(e)).tolist()) for e in edges))


def assert_same(found, expected, tolerance=0):
    if not dataclasses.is_dataclass(expected):
        assert np.shape(found) == np.shape(expected)
        assert np.asarray(found).dtype == np.asarray(expected).dtype
        return assert_allclose(found, expected, rtol=tolerance, atol=tolerance)
    for name, value in vars(expected).items():
        if value is None:
            assert getattr(found, name) is None, name
        elif name != "device":
            assert_same(getattr(found, name), value, tolerance)


def check(operation, arrays, seed, tolerance=0, **keywords):
    lazy = operation(*(cut(each, seed + i) for i, each in enumerate(arrays)), **keywords)
    assert_same(dask.compute(lazy)[0], operation(*arrays, **keywords), tolerance)


def with_holes(image):
    image = image.copy()
    image[..., 30, 41] = image[..., 7, 60:63] = np.nan
    return image


@pytest.mark.unsanitized
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("options", [{}, {"method": "juvela"}, {"drht": True}, {"spectra": True}])
def test_rht(options, seed):
    image = with_holes(clouds(seed, [(80, 95), (3, 70, 81), (2, 1, 2, 61, 70)][seed]))
    mask = np.ones(image.shape[-2:], bool)
    mask[50:55, 10:30] = False
    keywords = {"wlen": 11, "smr": 3, "stokes": True, "masks": True, "mask": mask}
    check(etendue.rht, [image], seed, **keywords, **options, **CPU)


@pytest.mark.unsanitized
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("edge", ["slope", "reflect", "zero"])
def test_curvature(edge, seed):
    image = with_holes(clouds(seed, (2, 60, 70))) + np.array([1e4, 0])[:, None, None]
    image = [image, image[0].astype(">f4"), image[:, :5], np.nan_to_num(image).astype(int)][seed]
    check(etendue.curvature, [image], seed, kind=["mean", "dxy"], sigma=3 - seed, edge=edge, **CPU)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "li", "thresholds": [200, 400, 1600]},
        {"method": "schock", "thresholds": [200, 400, 1600], "dilate": True},
        {"method": "imagej", "dif": 300, "radius": 3},
    ],
)
def test_despeckle(options):
    frames = np.stack([spotted(seed, (90, 110)) for seed in range(3)])
    check(etendue.despeckle, [frames], 4, details=True, **options, **CPU)
    check(etendue.despeckle, [frames[0]], 5, **options, **CPU)


@pytest.mark.parametrize(
    "options", [{}, {"despeckle": True, "dose_roi": [2, 2, 9, 9], "log": True}]
)
def test_normalize(options):
    check(etendue.normalize, experiment(0, (64, 80), 5), 3, details=True, **options, **CPU)


HOG_SHAPE = (100, 130)
RAMP = np.geomspace(1e-3, 10, HOG_SHAPE[1]) * np.ones(HOG_SHAPE)


@pytest.mark.parametrize(
    ("channels", "options"),
    [
        (None, {"ksz": 5, "angles": True, "bins": 6, "mask1": RAMP * 20}),
        (None, {"sigma": 2, "weights": RAMP, "mask2": RAMP > 0.1, "mode": "mirror"}),
        (None, {"sigma": 2, "field": "angle", "weights": 0.25}),
        (None, {"ksz": 3, "noise1": 0.1, "blocks": 2, "null_tests": True}),
        ((5, 4), {"ksz": 3, "channels1": (0, 4, 2), "weights": np.arange(1.0, 6)}),
        ((3, 4), {"ksz": 3, "only_v": True}),
    ],
)
def test_hog(channels, options, device):
    first, second = related(1, HOG_SHAPE, channels)
    first = with_holes(first) + 1e3
    if channels is None:
        first[:, 90:] = np.nan
    # Each chunk rounds to float32 about an offset of its own.
    check(etendue.hog, [first, second], 6, 2e-4, device=device, **options)


def test_hog_of_cubes_whose_channels_are_cut_differently():
    first, second = related(1, HOG_SHAPE, (4, 3))
    hog = functools.partial(etendue.hog, ksz=3, **CPU)
    for other in (second, second[0]):
        assert_same(hog(da.from_array(first, (1, 60, 70)), other), hog(first, other), 2e-4)


def test_hog_of_a_vector_field_and_of_nothing():
    first, second = related(1, HOG_SHAPE)
    hog = functools.partial(etendue.hog, field="stokes_iau", sigma=2, **CPU)
    assert_same(hog(first, (cut(second, 4), first)), hog(first, (second, first)), 2e-4)
    with pytest.raises(etendue.DataError, match="no pixel is usable"):
        etendue.hog(cut(first * np.nan, 4), second)


def test_a_masked_array_keeps_its_mask():
    image = np.ma.masked_greater(spotted(0, (50, 60)), 4000)
    check(etendue.curvature, [image], 4, **CPU)


def test_nothing_is_computed_until_asked_and_mistakes_show_at_once():
    def fail(block):
        raise AssertionError("computed")

    image = da.zeros((4, 4000, 4000), chunks=(1, 500, 500)).map_blocks(
        fail, meta=np.empty((0,) * 3)
    )
    maps = [
        etendue.rht(image).backprojection,
        etendue.curvature(image, sigma=2),
        etendue.despeckle(image, method="li"),
        etendue.normalize(image, image, image),
    ]
    assert all(isinstance(each, da.Array) and each.shape == image.shape for each in maps)
    assert [each.chunks for each in maps[:3]] == [image.chunks] * 3
    for keywords in ({"wlen": 10}, {"device": "gpu"}, {"mask": np.ones((5, 5))}):
        with pytest.raises(ValueError):
            etendue.rht(image, **keywords)


def test_options_results_and_errors_pickle():
    image = clouds(0, (60, 70))
    frames, flats, darks = experiment(0, (40, 50))
    calls = [
        functools.partial(etendue.rht, image, wlen=11, smr=3, spectra=True),
        functools.partial(etendue.curvature, image, "hessian"),
        functools.partial(etendue.blobs, image, max_sigma=3, threshold=0.01),
        functools.partial(etendue.hog, image, image**2),
        functools.partial(etendue.despeckle, frames, details=True),
        functools.partial(etendue.normalize, frames, flats, darks, details=True),
        functools.partial(etendue.stats, frames),
    ]
    for call in calls:
        assert_same(pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(call))())), call())
    for error in (etendue.DataError("why"), etendue.DeviceError("why")):
        assert repr(pickle.loads(pickle.dumps(error))) == repr(error)


def local_cluster(**keywords):
    return LocalCluster(
        host="127.0.0.1", protocol="tcp://", dashboard_address=None, silence_logs=50, **keywords
    )


@pytest.mark.unsanitized
def test_a_task_takes_one_thread(monkeypatch):
    asked = []
    plain = _native.execution
    monkeypatch.setattr(
        _native, "execution", lambda *given: asked.append(given[1]) or plain(*given)
    )
    lazy = etendue.curvature(cut(np.eye(30), 4))
    asked.clear()
    lazy.compute(scheduler="threads")
    with local_cluster(processes=False, n_workers=1) as cluster, Client(cluster) as client:
        client.submit(etendue.blobs, np.eye(30), max_sigma=2, threshold=1).result()
    assert set(asked) == {1}


@pytest.mark.unsanitized
def test_a_cluster_gives_the_same_though_a_worker_is_killed(tmp_path):
    image = clouds(0, (200, 150))
    frames, flats, darks = experiment(0, (64, 80), 5)

    def die_once(block, block_id=None):
        if block_id == (2, 1) and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    def work(image, frames):
        return [
            etendue.rht(image, wlen=11, smr=3, **CPU),
            etendue.curvature(image, sigma=2, **CPU),
            etendue.despeckle(frames, **CPU),
            etendue.normalize(frames, flats, darks, **CPU),
        ]

    chunked = da.from_array(image, 50)
    doomed = chunked.map_blocks(die_once, meta=image)
    with (
        dask.config.set({"scheduler": None, "temporary-directory": str(tmp_path)}),
        local_cluster(n_workers=2, threads_per_worker=1) as cluster,
        Client(cluster),
    ):
        results = dask.compute(*work(doomed, cut(frames, 4)))
        statistics = etendue.hog(chunked, chunked**2, ksz=3, **CPU)
    assert (tmp_path / "died").exists()
    for found, expected in zip(results, work(image, frames), strict=True):
        assert_same(found, expected)
    assert_same(statistics, etendue.hog(image, image**2, ksz=3, **CPU), 2e-4)


def test_masks_and_units_are_kept_however_they_come():
    first, second = related(1, (40, 50))
    masked = np.ma.masked_equal(first, first[20, 30])
    undeclared = da.from_delayed(dask.delayed(lambda: masked)(), masked.shape, masked.dtype)
    kernel = np.full((3, 3), 1 / 9)
    for lazy in (cut(masked), undeclared):
        assert_same(etendue.curvature(lazy, **CPU).compute(), etendue.curvature(masked, **CPU))
        assert_same(etendue.convolve(lazy, kernel, **CPU), etendue.convolve(masked, kernel, **CPU))
    hog = functools.partial(etendue.hog, ksz=3, **CPU)
    wrapped = CCDData(first, unit="adu", mask=masked.mask)
    assert_same(hog(wrapped, cut(second)), hog(masked, second), 2e-4)
    degrees = da.from_array(np.degrees(second) * units.deg, 20, asarray=False)
    assert_same(hog(first, degrees, field="angle"), hog(first, second, field="angle"), 2e-4)


def test_a_list_of_lazy_frames_keeps_its_masks():
    frame = np.ma.masked_array(np.ones((9, 9), np.float32), np.eye(9))
    found = etendue.curvature([da.from_array(frame, asarray=False)] * 2)
    np.testing.assert_array_equal(found, etendue.curvature([frame] * 2))
