"""Maps for the tests, and ways to compare results."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage


def related(seed, shape, channels=None):
    """Two maps, or two cubes with these numbers of channels, that share some structure."""
    rng = np.random.default_rng(seed)
    common = 4 * ndimage.gaussian_filter(rng.standard_normal(shape), 2) + 1
    shapes = [shape, shape] if channels is None else [(n, *shape) for n in channels]
    return [(common + 0.5 * rng.standard_normal(each)).astype(np.float32) for each in shapes]


def assert_statistics(result, expected, tolerance=3e-5):
    assert_array_equal(result.ngood, expected["ngood"])
    for name, values in expected.items():
        found = getattr(result, name)
        if name.startswith("meanphi"):
            # A mean angle is only as sharp as its resultant is long.
            length = expected[name.replace("meanphi", "RVL")]
            assert np.all(np.abs(np.exp(1j * (found - values)) - 1) * length < tolerance), name
        else:
            assert_allclose(found, values, rtol=tolerance, atol=tolerance, err_msg=name)


def assert_same_orientations(found, expected, tolerance):
    assert_array_equal(np.isnan(found), np.isnan(expected))
    assert np.nanmax(np.abs(np.sin(found - expected))) < tolerance


def numbers(result):
    """Every field of a result that holds numbers."""
    return {k: v for k, v in vars(result).items() if v is not None and k != "device"}
