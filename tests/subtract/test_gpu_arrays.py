"""CuPy arrays and PyTorch tensors go through a subtraction without leaving the GPU."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import etendue
from etendue import _native
from etendue._gpu_arrays import on_host
from tests.base.test_gpu_arrays import library, pytestmark, to_card  # noqa: F401
from tests.subtract import scenes


@pytest.mark.parametrize(("dtype", "whole_job"), [(np.float32, False), (np.int32, True)])
def test_maps_come_back_on_the_card(library, dtype, whole_job):  # noqa: F811
    pair = scenes.star_pair((4000, 4100), 1500)
    science = scenes.added(pair, scenes.grid_of_sources(pair.science.shape, 700)).astype(dtype)
    reference = scenes.turned_reference(pair, (3900, 4000), 17) if whole_job else pair.reference
    mask = np.zeros(reference.shape, bool)
    mask[1000:, 700] = True
    arrays = {"science": science, "reference": reference.astype(dtype), "reference_mask": mask}
    options = {"align": whole_job, "catalog": whole_job, "max_stamps": 150, **scenes.CARDS}
    given = {name: to_card(library, array) for name, array in arrays.items()}
    before = _native.bytes_moved()
    result = etendue.subtract(**given, **options)
    assert _native.bytes_moved() - before < science.nbytes * (0.75 if whole_job else 0.25)

    expected = etendue.subtract(**arrays, **options, device="cpu")
    assert type(result.difference) is type(result.mask) is type(given["science"])
    assert_array_equal(on_host(result.mask), expected.mask)
    noise = np.sqrt(expected.variance)
    assert_allclose(on_host(result.difference) / noise, expected.difference / noise, 0, 0.02)
    assert_allclose(on_host(result.variance), expected.variance, 1e-3)
    if whole_job:
        assert_allclose(on_host(result.score), expected.score, 1e-3, 0.02)
        assert_allclose(result.catalog["snr"][:20], expected.catalog["snr"][:20], 2e-3)


def test_views_are_read_where_they_lie(library):  # noqa: F811
    pair = scenes.star_pair((330, 371))
    mask = np.zeros(pair.science.shape, np.int16)
    mask[100:, 70] = 1
    arrays = {"science": pair.science, "reference": pair.reference, "reference_mask": mask}
    arrays["science_variance"] = pair.science.astype(float) / scenes.CARDS["science_gain"]
    given = {name: to_card(library, array)[3:-8, 5:-7] for name, array in arrays.items()}
    found = etendue.subtract(**given, catalog=True, **scenes.CARDS)
    copies = {name: to_card(library, array[3:-8, 5:-7].copy()) for name, array in arrays.items()}
    expected = etendue.subtract(**copies, catalog=True, **scenes.CARDS)
    for name in ("difference", "variance", "mask", "score"):
        assert_array_equal(on_host(getattr(found, name)), on_host(getattr(expected, name)))
