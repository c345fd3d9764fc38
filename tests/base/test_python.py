"""What every operation gets from the Python layer, tried on `rht`."""

import inspect
import os
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import etendue
from tests.rht.scenes import clouds


def transform(image, **options):
    return etendue.rht(image, wlen=11, smr=3, **options).backprojection


def test_the_table_supplies_the_signature_and_the_docstring():
    assert inspect.signature(etendue.rht).parameters["wlen"].default == 55
    assert inspect.signature(etendue.rht_cube).parameters["wlen"].default == 11
    assert "thresh : float, default 0.7" in etendue.rht.__doc__


def test_arrays_as_they_come():
    image = clouds(0, (50, 60))
    expected = transform(image)
    unaligned = np.frombuffer(b"x" + image.tobytes(), np.float32, offset=1).reshape(image.shape)
    strided = np.repeat(image[::-1], 2, axis=1)[::-1, ::2]
    for variant in (image.astype(">f4"), np.asfortranarray(image), strided, unaligned):
        assert_array_equal(transform(variant), expected)
    assert_array_equal(transform(image, thresh=np.float64(0.7), drht=np.False_), expected)


@pytest.mark.parametrize(
    ("keywords", "error", "word"),
    [
        ({"wlen": 10}, ValueError, "odd"),
        ({"wlen": 11.5}, ValueError, "integer"),
        ({"wlen": None}, ValueError, "wlen"),
        ({"wlen": 2**70}, ValueError, "wlen"),
        ({"thresh": "high"}, ValueError, "thresh"),
        ({"window": 11}, TypeError, "window"),
        ({"device": "tpu"}, ValueError, "tpu"),
        ({"image": np.zeros(99)}, ValueError, "shape"),
        ({"image": np.zeros((99, 99), complex)}, TypeError, "complex"),
        ({"image": np.zeros((9, 9))}, etendue.DataError, "smaller than the window"),
        ({"mask": np.ones((9, 9))}, etendue.DataError, "mask"),
    ],
)
def test_mistakes_are_ordinary_exceptions(keywords, error, word):
    with pytest.raises(error, match=word):
        etendue.rht(**{"image": np.zeros((99, 99)), **keywords})


def test_results_are_readable_and_pickle():
    result = etendue.rht(clouds(0, (50, 60)), wlen=11, smr=3)
    assert "backprojection=<float32 50 x 60>" in repr(result)
    assert_array_equal(pickle.loads(pickle.dumps(result)).angle, result.angle)


def test_calls_from_several_threads(device):
    images = [clouds(seed, (120, 200)) for seed in range(8)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda image: transform(image, device=device), images))
    for image, result in zip(images, results, strict=True):
        assert_array_equal(result, transform(image, device=device))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_use_the_cpu_and_is_told_about_the_gpu(gpu):
    image = clouds(0, (120, 200))
    transform(image, device=gpu)
    expected = transform(image, threads=2)
    child = os.fork()
    if child == 0:
        status = 1
        try:
            signal.alarm(60)
            assert_array_equal(transform(image, threads=2), expected)
            with pytest.raises(etendue.DeviceError, match="forked"):
                transform(image, device=gpu)
            status = 0
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0


def test_ctrl_c_interrupts_a_long_call(request):
    # A run in the background starts with the signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    image = np.tile(clouds(0, (500, 500)), (6, 6))
    threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt) as caught:
        etendue.rht(image, wlen=501, smr=3, device="cpu", threads=1)
    assert any(entry.name == "rht" for entry in caught.traceback)
