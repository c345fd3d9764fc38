"""Pixels for the tests of every format."""

import numpy as np

import etendue

TYPES = ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8"]


def pixels(dtype, shape=(37, 53)):
    """Seeded values over the type's whole range, with its extremes among them."""
    dtype = np.dtype(dtype)
    rng = np.random.default_rng(1)
    if dtype.kind == "f":
        limits = np.finfo(dtype)
        values = rng.normal(size=shape).astype(dtype)
        special = [limits.max, limits.smallest_subnormal, np.nan, -np.inf]
    else:
        limits = np.iinfo(dtype)
        values = rng.integers(limits.min, limits.max, shape, dtype.newbyteorder("=")).astype(dtype)
        special = [limits.min, limits.max]
    for i, value in enumerate(special[: values.size]):
        values.flat[i] = value
    return values


def luminance(rgb):
    red, green, blue = np.moveaxis(rgb[..., :3].astype(float), -1, 0)
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


def assert_same(found, expected):
    """The same shape, values and type, whatever the byte order."""
    assert (found.shape, found.dtype.name) == (expected.shape, expected.dtype.name)
    np.testing.assert_array_equal(found, expected)


def assert_reads(path, expected, hdu=None):
    assert_same(etendue.read(path, hdu), expected)
