"""CuPy arrays and PyTorch tensors go in and come out on the GPU."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import etendue
from etendue import _native
from etendue._arrays import as_frames
from etendue._gpu_arrays import GpuArray, on_host
from tests.neutron.scenes import experiment
from tests.rht.scenes import clouds
from tests.subtract.scenes import star_pair

pytestmark = pytest.mark.skipif(
    not any(d.available and d.device == "cuda:0" for d in etendue.devices()),
    reason="needs a CUDA device",
)

OPERATIONS = {
    "rht": lambda image, **how: etendue.rht(image, wlen=11, smr=3, **how).backprojection,
    "hog": lambda image, **how: compare(image, **how).cos2phi,
    "convolve": lambda image, **how: etendue.convolve(image, np.ones((3, 5, 5)), **how),
    "curvature": lambda image, **how: etendue.curvature(image, "dxx", **how),
    "ridges": lambda image, **how: etendue.ridges(image, sigmas=[1, 2], **how),
    "smoothed": lambda image, **how: etendue.curvature(image, "dx", sigma=2, **how),
    "despeckle": lambda image, **how: etendue.despeckle(image, method="li", **how),
    "stats": lambda image, **how: etendue.stats(image, **how).mean,
}


def compare(image, **how):
    return etendue.hog(image[1:], image[:-1], sigma=2, angles=True, **how)


@pytest.fixture(params=["cupy", "torch"])
def library(request):
    return pytest.importorskip(request.param)


def to_card(library, array):
    return library.asarray(array) if library.__name__ == "cupy" else library.tensor(array).cuda()


@pytest.mark.parametrize("name", OPERATIONS)
@pytest.mark.parametrize("dtype", [np.float32, np.int16])
def test_maps_come_back_on_the_card(library, name, dtype):
    image = (1000 * clouds(0, (1030, 1100)) + 2000).astype(dtype)
    given = to_card(library, image).T
    before = _native.bytes_moved()
    result = OPERATIONS[name](given)
    assert _native.bytes_moved() - before < image.nbytes / 4
    assert type(result) is type(given)
    expected = OPERATIONS[name](image.T, device="cpu")
    # Where a gradient is nearly zero, its angle magnifies rounding.
    tolerance = 2e-3 if name == "hog" else 1e-5 * np.nanmax(np.abs(expected))
    assert_allclose(on_host(result), expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("name", OPERATIONS)
@pytest.mark.parametrize("part", [np.s_[3:, 5:-2], np.s_[::2], np.s_[:, ::2], np.s_[1:, 4:]])
def test_slices_give_the_results_of_their_copies(library, name, part):
    image = clouds(3, (150, 172))
    given = to_card(library, image)
    expected = OPERATIONS[name](to_card(library, image[part].copy()))
    assert np.array_equal(on_host(OPERATIONS[name](given[part])), on_host(expected), equal_nan=True)
    assert np.array_equal(on_host(given), image)


def test_rows_with_gaps_between_them_are_not_copied(library):
    given = to_card(library, np.zeros((4, 30, 40), np.float32))
    start = GpuArray(given).device_layout()[0]
    address, _, _, _, strides, *_ = as_frames(given[1::2, 2:, 3:]).device_layout()
    assert (address - start, strides) == (4 * (1200 + 80 + 3), (2400, 40, 1))


def test_only_the_flats_of_a_stack_pass_through_the_host(library):
    stacks = [stack.astype(np.float32) for stack in experiment(0, (100, 120), frames=200)]
    given = [to_card(library, stack) for stack in stacks]
    before = _native.bytes_moved()
    result = etendue.normalize(*given)
    assert _native.bytes_moved() - before < stacks[0].nbytes / 4
    assert_allclose(on_host(result), etendue.normalize(*stacks, device="cpu"), rtol=1e-5)


def test_the_other_operations_take_them(library, tmp_path):
    pair = star_pair()
    operations = [
        lambda a, _: etendue.blobs(a, max_sigma=4).x,
        lambda a, b: etendue.align(a, b).reference,
        lambda a, b: etendue.convolve(a, b[:3, :3] / 1000, subtract_from=b),
        lambda a, b: etendue.rht(a, wlen=11, smr=3, mask=b > 140).backprojection,
        lambda a, b: etendue.hog(a, b, ksz=4, mask1=b > 145, weights=b, bins=8, blocks=2).blocks,
        lambda a, b: etendue.hog(a.reshape(3, 100, -1), b.reshape(3, 100, -1), null_tests=True).V,
        lambda a, _: etendue.write(tmp_path / "a.fits", a, overwrite=True) or np.zeros(1),
    ]
    given = [to_card(library, image) for image in (pair.science, pair.reference)]
    for run in operations:
        assert_allclose(on_host(run(*given)), run(pair.science, pair.reference), 1e-4, 1e-2)


def test_the_cpu_can_serve_them_too(library):
    image = clouds(1, (60, 70))
    result = etendue.rht(to_card(library, image), wlen=11, smr=3, masks=True, device="cpu")
    expected = etendue.rht(image, wlen=11, smr=3, masks=True, device="cpu")
    assert np.array_equal(on_host(result.backprojection), expected.backprojection)
    assert np.array_equal(on_host(result.bitmap), expected.bitmap)


def test_work_pending_on_the_callers_stream_comes_first(library):
    image = clouds(2, (500, 500))
    source, given = to_card(library, image), to_card(library, np.zeros_like(image))
    busy = to_card(library, np.ones((8000, 8000), np.float32))
    expected = on_host(OPERATIONS["rht"](source))
    if library.__name__ == "cupy":
        stream = library.cuda.Stream(non_blocking=True)
    else:
        stream = library.cuda.stream(library.cuda.Stream())
    with stream:
        for _ in range(300):
            busy += 1
        given += source
        assert np.array_equal(on_host(OPERATIONS["rht"](given)), expected)
