"""Curvature in the units that a file or a DataArray states."""

import numpy as np
import pytest
import tifffile
import xarray as xr
from astropy.io import fits
from numpy.testing import assert_allclose

import etendue
from tests.support import assert_one_line

MIDDLE = 20, 30


def ball(step_x, step_y, radius):
    y, x = np.mgrid[-20:21, -30:31]
    return np.sqrt(radius**2 - (x * step_x) ** 2 - (y * step_y) ** 2)


def geotiff(model, step, *more):
    keys = (1, 1, 0, 1 + len(more) // 4, 1024, 0, 1, model, *more)
    return {"extratags": [(33550, "d", 3, (step, 2 * step, 0)), (34735, "H", len(keys), keys)]}


@pytest.mark.parametrize(
    ("tags", "unit"),
    [
        ({"imagej": True, "resolution": (4, 2), "metadata": {"unit": "micron"}}, "um"),
        ({"ome": True, "metadata": {"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.5}}, "um"),
        (geotiff(1, 0.25, 3076, 0, 1, 9002), "ft"),
    ],
)
def test_a_calibrated_length_is_the_spacing(cli, tmp_path, tags, unit):
    tifffile.imwrite(tmp_path / "a.tif", ball(0.25, 0.5, 40).astype(np.float32), **tags)
    assert "warning" not in cli("curvature", "a.tif", "--kind", "mean,gaussian,dx").stderr
    with fits.open(tmp_path / "a_curvature.fits") as file:
        assert [hdu.header.get("BUNIT") for hdu in file] == [f"{unit}-1", f"{unit}-2", None]
        assert_allclose([hdu.data[MIDDLE] for hdu in file], [-1 / 40, 1 / 1600, 0], rtol=2e-3)
    cli("curvature", "a.tif", "--spacing", 1, "-o", "b.fits")
    assert "BUNIT" not in fits.getheader(tmp_path / "b.fits")


def test_a_resolution_for_printing_is_no_length(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", ball(1, 1, 90), resolution=(300, 300))
    assert etendue.curvature(tmp_path / "a.tif")[MIDDLE] == pytest.approx(-1 / 90, rel=1e-3)


def labelled(values, **axes):
    coords = {
        name: (name, at, {"units": unit} if unit else {}) for name, (at, unit) in axes.items()
    }
    return xr.DataArray(values, coords, list(axes))


@pytest.mark.parametrize("lazy", [False, True])
def test_coordinates_and_heights_in_different_units(lazy):
    y, x = (500.0 * np.arange(41), "nm"), (0.25 * np.arange(61), "um")
    heights = labelled(1e-3 * ball(0.25, 0.5, 40), y=y, x=x).assign_attrs(units="mm")
    mean = etendue.curvature(heights.chunk(x=25) if lazy else heights, sigma=1)
    assert mean.attrs["units"] == "um-1"
    assert_allclose(mean[8:-8, 8:-8], -1 / 40, rtol=2e-3)
    assert etendue.curvature(heights.assign_attrs(units="K"), "dx").attrs["units"] == "K um-1"


def test_grids_that_have_no_one_spacing_are_refused(cli, tmp_path):
    heights = ball(1, 1, 90)
    tifffile.imwrite(tmp_path / "a.tif", heights, **geotiff(2, 0.001))
    assert_one_line(cli("curvature", "a.tif", status=1), "longitude", "111.195 cos", "222.39")
    cli("curvature", "a.tif", "--spacing", "80,222")
    y, x = np.arange(41.0), np.arange(61.0)
    for axes, words in [
        ({"y": (y, "degrees_north"), "x": (x, "degrees_east")}, "degrees"),
        ({"lat": (y, ""), "lon": (x, "")}, "degrees"),
        ({"y": (y, "m"), "x": (x**1.1, "m")}, "evenly"),
    ]:
        with pytest.raises(etendue.DataError, match=words):
            etendue.curvature(labelled(heights, **axes))
        etendue.curvature(labelled(heights, **axes), spacing=(1, 2))


@pytest.mark.parametrize("derivatives", ["differences", "gaussian"])
def test_smoothing_is_round_in_length(derivatives):
    y, x = np.mgrid[-60:61, -30:31]
    bump = 1e-3 * np.exp(-((2 * x) ** 2 + y**2) / (2 * 10**2))
    maps = etendue.curvature(bump, "hessian", spacing=(2, 1), sigma=8, derivatives=derivatives)
    expected = -1e-3 * 10**2 / (10**2 + 8**2) ** 2
    assert_allclose([maps.dxx[60, 30], maps.dyy[60, 30]], expected, rtol=0.03)


def with_gdal_items(tags, **roles):
    items = "".join(f'<Item sample="0" role="{role}">{text}</Item>' for role, text in roles.items())
    return {
        "extratags": [*tags["extratags"], (42112, "s", 0, f"<GDALMetadata>{items}</GDALMetadata>")]
    }


def web_mercator_at_60_degrees():
    tie = (33922, "d", 6, (0, 0, 0, 0, 6378137 * np.arccosh(2), 0))
    return {"extratags": [*geotiff(1, 0.5, 3072, 0, 1, 3857)["extratags"], tie]}


@pytest.mark.parametrize(
    ("tags", "store"),
    [
        (geotiff(1, 0.25, 4099, 0, 1, 9002), lambda z: z / 0.3048),
        (with_gdal_items(geotiff(1, 0.25), unittype="ft"), lambda z: z / 0.3048),
        (
            with_gdal_items(geotiff(1, 0.25), scale=1e-6, offset=30),
            lambda z: np.rint((z - 30) * 1e6).astype("i4"),
        ),
        (web_mercator_at_60_degrees(), lambda z: z),
    ],
    ids=["feet by key", "feet by GDAL", "scaled", "Web Mercator"],
)
def test_a_geotiffs_heights_and_lengths_are_those_on_the_ground(tmp_path, tags, store):
    tifffile.imwrite(tmp_path / "a.tif", store(ball(0.25, 0.5, 40)), **tags)
    assert etendue.curvature(tmp_path / "a.tif")[MIDDLE] == pytest.approx(-1 / 40, rel=2e-3)
