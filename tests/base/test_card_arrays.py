"""CuPy arrays and PyTorch tensors go in and come out on the GPU."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import etendue
from etendue import _native
from tests.rht.scenes import clouds

pytestmark = pytest.mark.skipif(
    not any(d.available and d.device == "cuda:0" for d in etendue.devices()),
    reason="needs a CUDA device",
)

OPERATIONS = {
    "rht": lambda image, **how: etendue.rht(image, wlen=11, smr=3, **how).backprojection,
    "convolve": lambda image, **how: etendue.convolve(image, np.ones((3, 5, 5)), **how),
    "curvature": lambda image, **how: etendue.curvature(image, "dxx", **how),
    "despeckle": lambda image, **how: etendue.despeckle(image, method="li", **how),
}
READ_THROUGH_THE_HOST = {"convolve", "curvature"}


@pytest.fixture(params=["cupy", "torch"])
def library(request):
    return pytest.importorskip(request.param)


def to_card(library, array):
    return library.asarray(array) if library.__name__ == "cupy" else library.tensor(array).cuda()


def to_host(array):
    return array.get() if hasattr(array, "get") else array.cpu().numpy()


@pytest.mark.parametrize("name", OPERATIONS)
@pytest.mark.parametrize("dtype", [np.float32, np.int16])
def test_maps_come_back_on_the_card(library, name, dtype):
    image = (1000 * clouds(0, (1030, 1100)) + 2000).astype(dtype)
    given = to_card(library, image).T
    before = _native.bytes_moved()
    result = OPERATIONS[name](given)
    assert name in READ_THROUGH_THE_HOST or _native.bytes_moved() - before < image.nbytes / 4
    assert type(result) is type(given)
    expected = OPERATIONS[name](image.T, device="cpu")
    assert_allclose(to_host(result), expected, rtol=0, atol=1e-5 * np.nanmax(np.abs(expected)))


def test_the_cpu_can_serve_them_too(library):
    image = clouds(1, (60, 70))
    result = etendue.rht(to_card(library, image), wlen=11, smr=3, masks=True, device="cpu")
    expected = etendue.rht(image, wlen=11, smr=3, masks=True, device="cpu")
    assert np.array_equal(to_host(result.backprojection), expected.backprojection)
    assert np.array_equal(to_host(result.bitmap), expected.bitmap)


def test_work_pending_on_the_callers_stream_comes_first(library):
    image = clouds(2, (500, 500))
    source, given = to_card(library, image), to_card(library, np.zeros_like(image))
    busy = to_card(library, np.ones((8000, 8000), np.float32))
    expected = to_host(OPERATIONS["rht"](source))
    if library.__name__ == "cupy":
        stream = library.cuda.Stream(non_blocking=True)
    else:
        stream = library.cuda.stream(library.cuda.Stream())
    with stream:
        for _ in range(300):
            busy += 1
        given += source
        assert np.array_equal(to_host(OPERATIONS["rht"](given)), expected)
