"""DataArrays: their names and coordinates are heeded, and results have them again."""

import dask
import numpy as np
import pytest
import xarray as xr
from astropy.io import fits
from numpy.testing import assert_allclose, assert_array_equal

import etendue
from tests.rht.scenes import clouds
from tests.subtract.scenes import star_pair


def labelled(values, **more):
    height, width = values.shape[-2:]
    coords = {"y": 5 + 0.5 * np.arange(height), "x": 0.5 * np.arange(width)} | more
    return xr.DataArray(values, coords, [*more, "y", "x"])


def never(*_, **__):
    raise AssertionError("computed")


MAPS = {
    "rht": lambda a: etendue.rht(a, wlen=11, smr=3).angle,
    "curvature": lambda a: etendue.curvature(a, "dx"),
    "despeckle": etendue.despeckle,
    "normalize": lambda a: etendue.normalize(a, np.full((40, 50), 9.0), np.zeros((40, 50))),
}


@pytest.mark.parametrize("name", MAPS)
@pytest.mark.parametrize("order", [("t", "y", "x"), ("y", "x", "t"), ("x", "t", "y")])
def test_maps_come_back_as_the_input_came(name, order):
    stack = clouds(0, (3, 40, 50)).astype(np.float32)
    expected = labelled(MAPS[name](stack), t=[1, 2, 4]).transpose(*order)
    given = labelled(stack, t=[1, 2, 4]).transpose(*order)
    xr.testing.assert_identical(MAPS[name](given), expected)
    with dask.config.set(scheduler=never):
        lazy = MAPS[name](given.chunk(t=1, y=25))
    assert lazy.chunks is not None
    xr.testing.assert_identical(lazy.compute(), expected)


def test_a_map_of_a_stack_has_the_labels_of_a_frame():
    stack = labelled(clouds(0, (5, 40, 50)), t=np.arange(5)).transpose("y", "t", "x")
    xr.testing.assert_allclose(etendue.stats(stack).maximum, stack.max("t"))


def test_x_is_the_dimension_called_x():
    y, x = np.indices((40, 50))
    spot = labelled(np.exp(-((x - 30) ** 2 + (y - 10) ** 2) / 8))
    found = etendue.blobs(spot.T, threshold=0.2, max_sigma=4)
    assert (found.x.tolist(), found.y.tolist()) == ([30], [10])


@pytest.mark.parametrize("names", [{}, {"y": "lat", "x": "lon"}, {"y": "down", "x": "across"}])
def test_a_second_array_is_turned_and_mirrored_as_the_first(names):
    one = labelled(clouds(0, (40, 50))).rename(names)
    other = one[::-1].T
    assert_allclose(etendue.hog(one, other, ksz=3).VoverVmax, 1, atol=1e-6)
    assert_allclose(etendue.hog(one.chunk(20), other, ksz=3).VoverVmax, 1, atol=1e-6)


def test_coordinates_are_a_grid():
    one = labelled(clouds(0, (40, 50)))
    shifted = one.assign_coords(x=one.x + 3)
    with pytest.raises(etendue.DataError, match="ignore_wcs"):
        etendue.hog(one, shifted, ksz=3)
    assert etendue.hog(one, shifted, ksz=3, ignore_wcs=True).VoverVmax > 0.999
    for dim in "xy":
        one[dim].attrs["units"] = "arcmin"
    assert_allclose(etendue.hog(one, one, sigma="60arcsec").sigma, 2)
    with pytest.warns(UserWarning, match="times as high as wide"):
        etendue.rht(one[:, ::2], wlen=11, smr=3)


def test_coordinates_and_units_are_written(tmp_path):
    pair = star_pair()
    science, reference = labelled(pair.science).assign_attrs(units="adu"), labelled(pair.reference)
    result = etendue.subtract(science, reference[:, ::-1])
    assert_array_equal(result.difference, etendue.subtract(pair.science, pair.reference).difference)
    assert result.mask.dims == ("y", "x")
    result.write(tmp_path / "d.fits")
    header = fits.getheader(tmp_path / "d.fits")
    assert (header["BUNIT"], header["CRVAL2"], header["CDELT2"]) == ("adu", 5, 0.5)


def test_blobs_name_the_dimensions_of_a_stack():
    y, x = np.mgrid[:24, :25]
    stack = np.zeros((2, 3, 24, 25))
    stack[1, 2] = np.exp(-((x - 9) ** 2 + (y - 14) ** 2) / 8)
    array = xr.DataArray(stack, dims=["time", "channel", "y", "x"]).transpose("x", "time", ...)
    found = etendue.blobs(array, max_sigma=4, threshold=0.1)
    assert [list(each) for each in (found.t, found.c, found.y, found.x)] == [[1], [2], [14], [9]]


def test_a_map_in_the_inputs_unit_says_so():
    image = xr.DataArray(np.ones((9, 11)), dims=("y", "x"), attrs={"units": "nm"})
    assert etendue.despeckle(image).attrs == {"units": "nm"}
    assert etendue.convolve(image, np.ones((3, 3)) / 9).attrs == {"units": "nm"}
    assert etendue.convolve(image, np.ones((3, 3))).attrs == {}
