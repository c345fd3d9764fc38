"""A result keeps what is still true of its input, in terms that other programs read."""

import json
from itertools import pairwise

import h5py
import numpy as np
import pytest
import tifffile
from astropy.io import fits
from astropy.nddata import CCDData
from astropy.wcs import WCS, DistortionLookupTable

import etendue
from tests.formats.arrays import assert_reads, pixels
from tests.support import assert_valid_fits

STACK = pixels("u2", (5, 2, 19, 21))
SOURCES = {
    "ome": {
        "ome": True,
        "metadata": {
            "axes": "TCYX",
            **{"PhysicalSizeX": 0.65, "PhysicalSizeY": 0.5},
            **{"TimeIncrement": 20, "TimeIncrementUnit": "ms"},
        },
    },
    "imagej": {
        "imagej": True,
        "resolution": (1 / 0.65, 2),
        "metadata": {"axes": "TCYX", "unit": "micron", "finterval": 20, "tunit": "msec"},
    },
}


def through(cli, tmp_path, *names):
    for source, target in pairwise(names):
        cli("curvature", source, "--spacing", "1", "-qo", target)
    return tmp_path / names[-1]


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("between", [[], ["b.fits"], ["b.h5"], ["b.nxs"], ["b.ome.tif"]], ids=str)
def test_axes_and_steps_reach_ome_and_imagej(cli, tmp_path, source, between):
    tifffile.imwrite(tmp_path / "a.tif", STACK, **SOURCES[source])
    with tifffile.TiffFile(through(cli, tmp_path, "a.tif", *between, "c.ome.tif")) as file:
        assert (file.series[0].axes, file.series[0].shape) == ("TCYX", STACK.shape)
        found = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]
    assert (found["PhysicalSizeX"], found["PhysicalSizeY"]) == pytest.approx((0.65, 0.5))
    assert found["PhysicalSizeXUnit"] == "µm"
    assert (found["TimeIncrement"], found["TimeIncrementUnit"]) == (20, "ms")
    with tifffile.TiffFile(through(cli, tmp_path, "c.ome.tif", "d.tif")) as file:
        assert (file.series[0].axes, file.imagej_metadata["finterval"]) == ("TCYX", 20)
        assert file.imagej_metadata["unit"] in ("um", "micron")
        assert file.pages[0].resolution == pytest.approx((1 / 0.65, 2))


def test_a_map_of_a_stack_keeps_only_the_pixel_size(cli, tmp_path):
    metadata = SOURCES["ome"]["metadata"] | {"axes": "TZYX"}  # Channels would be refused.
    tifffile.imwrite(tmp_path / "a.tif", STACK, **SOURCES["ome"] | {"metadata": metadata})
    for name in ("b.fits", "b.tif", "b.ome.tif"):
        cli("stats", "a.tif", "-o", name)
    assert_valid_fits(tmp_path / "b.fits")
    header = fits.getheader(tmp_path / "b.fits", "MEAN")
    assert (header["CDELT1"], header["CDELT2"], header["CUNIT1"]) == (0.65, 0.5, "um")
    assert "AXNAME3" not in header
    for name in ("b.tif", "b.ome.tif"):
        with tifffile.TiffFile(tmp_path / name) as file:
            assert file.pages[0].get_resolution("micrometer") == pytest.approx((1 / 0.65, 2))
            assert file.series[3].name == "MAXIMUM"
        assert_reads(tmp_path / name, STACK.max((0, 1)).astype("f4"), "MAXIMUM")


def geotiff(model, *more):
    keys = (1, 1, 0, 1 + len(more) // 4, 1024, 0, 1, model, *more)
    return {"extratags": [(33550, "d", 3, (2, 3, 0)), (34735, "H", len(keys), keys)]}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"resolution": (2000, 2000), "resolutionunit": "centimeter"}, (0.0005, "cm")),
        ({"resolution": (118.11, 118.11), "resolutionunit": "centimeter"}, (None, None)),
        ({"resolution": (300, 300), "resolutionunit": "inch"}, (None, None)),
        ({"resolution": (72, 72), "imagej": True, "metadata": {"unit": "inch"}}, (None, None)),
        ({"resolution": (4, 4), "description": "ImageJ=1.54\nunit=\\u00B5m\n"}, (0.25, "um")),
        (geotiff(1), (2, "m")),
        (geotiff(1, 3076, 0, 1, 9002), (2, "ft")),
        (geotiff(2), (2, "deg")),
    ],
)
def test_a_pixel_size_is_told_from_a_print_resolution(cli, tmp_path, options, expected):
    tifffile.imwrite(tmp_path / "a.tif", STACK[0, 0], **options)
    header = fits.getheader(through(cli, tmp_path, "a.tif", "b.fits"))
    assert (header.get("AXSTEP1"), header.get("AXUNIT1")) == expected


@pytest.mark.parametrize("between", [[], ["b.fits"], ["b.tif"]], ids=str)
def test_a_scan_keeps_its_frames_roles_and_angles(cli, tmp_path, between):
    with h5py.File(tmp_path / "a.nxs", "w") as file:
        classes = {"s": "NXentry", "s/i": "NXinstrument", "s/i/d": "NXdetector", "s/x": "NXsample"}
        for name, kind in classes.items():
            file.create_group(name).attrs["NX_class"] = kind
        file["s/i/d"].update(data=STACK[:, 0], image_key=[2, 1, 0, 0, 0], count_time=[40] * 5)
        file["s/i/d"].update(x_pixel_size=55.0, y_pixel_size=55.0)
        file["s/x/rotation_angle"] = np.radians([0, 0, 0, 90, 180])
        units = {"count_time": "ms", "x_pixel_size": "microns", "y_pixel_size": "microns"}
        for name, unit in units.items():
            file["s/i/d"][name].attrs["units"] = unit
        file["s/x/rotation_angle"].attrs["units"] = "rad"
    with h5py.File(through(cli, tmp_path, "a.nxs", *between, "c.nxs")) as file:
        entry = file[file.attrs["default"]]
        plot = entry[entry.attrs["default"]]
        assert (entry.attrs["NX_class"], plot.attrs["NX_class"]) == ("NXentry", "NXdata")
        assert plot[plot.attrs["signal"]] == file["MEAN"]
        assert list(plot.attrs["axes"]) == [".", "y", "x"]
        assert (plot["x"][1], plot["x"].attrs["units"]) == (55, "um")
        assert list(plot["image_key"]) == [2, 1, 0, 0, 0]
        np.testing.assert_allclose(plot["rotation_angle"], [0, 0, 0, 90, 180])
        assert file["MEAN"].attrs["EXPTIME"] == 0.04


def test_netcdf_coordinates_name_the_axes(cli, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["h"] = STACK[:, 0]
        for axis, (name, unit) in enumerate({"time": "s", "north": "m", "east": "m"}.items()):
            file[name] = np.arange(file["h"].shape[axis]) * (axis + 1.0)
            file[name].attrs["units"] = unit
            file[name].make_scale()
            file["h"].dims[axis].attach_scale(file[name])
    header = fits.getheader(through(cli, tmp_path, "a.h5", "b.fits"))
    assert [header[key] for key in ("AXNAME3", "CDELT1", "CDELT2", "CUNIT1")] == ["t", 3, 2, "m"]


def sky():
    wcs = WCS(naxis=2)
    wcs.wcs.ctype, wcs.wcs.crval = ["RA---TAN", "DEC--TAN"], [30, 40]
    wcs.wcs.cdelt = [-1e-3, 1e-3]
    return wcs


def corner(path):
    with fits.open(path) as hdus:
        return WCS(hdus[0].header, hdus).all_pix2world([[17, 15]], 0)


@pytest.mark.parametrize("between", [[], ["b.h5"], ["b.tif"]], ids=str)
def test_a_distortion_in_records_is_kept(cli, tmp_path, between):
    header = sky().to_header()
    for axis in (1, 2):
        header[f"CPDIS{axis}"] = "TPD"
        for field in ("NAXES: 2", "TPD.FWD.1: 1", "TPD.FWD.4: 0.01", "DOCORR: 0"):
            header.append(fits.Card.fromstring(f"DP{axis}     = '{field}'"))
    fits.writeto(tmp_path / "a.fits", STACK[0, 0], header)
    found = fits.getheader(through(cli, tmp_path, "a.fits", *between, "c.fits"))
    assert [tuple(card)[:2] for card in found["DP*"].cards] == [
        tuple(card)[:2] for card in header["DP*"].cards
    ]


@pytest.mark.parametrize("kind", ["HDUList", "CCDData"])
def test_astropys_objects_bring_their_lookup_tables(tmp_path, kind):
    wcs = sky()
    table = pixels("u1", (4, 4)).astype("f4") / 100
    wcs.cpdis1 = wcs.cpdis2 = DistortionLookupTable(table, (1, 1), (1, 1), (7, 7))
    wcs.det2im1 = wcs.det2im2 = DistortionLookupTable(table.T.copy(), (1, 1), (1, 1), (7, 7))
    (hdus := wcs.to_fits())[0].data = STACK[0, 0]
    given = hdus if kind == "HDUList" else CCDData(STACK[0, 0], unit="adu", wcs=wcs)
    etendue.curvature(given, details=True).write(tmp_path / "a.fits")
    expected = wcs.all_pix2world([[17, 15]], 0)
    np.testing.assert_allclose(corner(tmp_path / "a.fits"), expected, rtol=0, atol=1e-10)


def test_lookup_tables_go_with_their_cards(cli, tmp_path):
    wcs = sky()
    table = pixels("u1", (4, 4)).astype("f4") / 100
    wcs.cpdis1 = wcs.det2im1 = DistortionLookupTable(table, (1, 1), (1, 1), (7, 7))
    wcs.cpdis2 = wcs.det2im2 = DistortionLookupTable(table.T.copy(), (1, 1), (1, 1), (7, 7))
    hdus = wcs.to_fits()
    hdus[0].data = STACK[0, 0]
    hdus.writeto(tmp_path / "a.fits")
    cli("rht", "a.fits", "-w", 5, "-s", 2, "--spectra", "-o", "b.fits")
    kept = through(cli, tmp_path, "b.fits", "c.fits.gz")
    np.testing.assert_array_equal(corner(kept), corner(tmp_path / "a.fits"))
    cli("despeckle", "a.fits", "-o", "clean/")
    etendue.curvature(tmp_path / "a.fits", details=True).write(tmp_path / "f.fits")
    for path in (tmp_path / "b.fits", tmp_path / "clean" / "a.fits", tmp_path / "f.fits"):
        assert [row[1] for row in fits.info(path, False)].count("WCSDVARR") == 2
    dropped = through(cli, tmp_path, "a.fits", "d.h5", "e.fits")
    np.testing.assert_allclose(corner(dropped), sky().all_pix2world([[17, 15]], 0), atol=1e-10)


@pytest.mark.parametrize("mark", ["labels", "axistags", "element_size_um"])
def test_hdf5_marks_a_z_stack(cli, tmp_path, mark):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        data = file.create_dataset("a", data=STACK.swapaxes(0, 1))
        if mark == "labels":
            for dim, label in zip(data.dims, "CZYX", strict=True):
                dim.label = label
        else:
            tags = json.dumps({"axes": [{"key": key, "typeFlags": 2} for key in "czyx"]})
            data.attrs[mark] = tags if mark == "axistags" else [0.3, 0.1, 0.1]
    assert "2 volumes of 5 planes" in cli("ridges", "a.h5", "--sigmas", 1).stderr


def save_heights(path, places, unit="um"):
    with h5py.File(path, "w") as file:
        file["z"] = np.ones((40, 1)) * (np.arange(40) - 20.0) ** 2
        file["z"].attrs["units"] = unit
        for dim, name in zip(file["z"].dims, "yx", strict=True):
            file[name] = places
            file[name].attrs["units"] = "micrometres"
            file[name].make_scale()
            dim.attach_scale(file[name])


@pytest.mark.parametrize(("unit", "size"), [("nanometres", 1e-3), ("picometer", 1e-6), ("MM", 1e3)])
def test_single_precision_coordinates_on_a_stage(tmp_path, unit, size):
    save_heights(tmp_path / "a.h5", (60000 + 0.1 * np.arange(40)).astype("f4"), unit)
    bend = etendue.curvature(tmp_path / "a.h5", "dxx")[20, 20]
    assert bend == pytest.approx(200 * size, rel=0.003)


def test_lengths_that_cannot_be_used(cli, tmp_path):
    for power, unit, flag in (1.1, "um", "--spacing"), (1, "A", "--height-scale"):
        save_heights(tmp_path / "a.h5", np.arange(40) ** power, unit)
        assert flag in cli("curvature", "a.h5", status=1).stderr
        cli("curvature", "a.h5", flag, 1, "-f")


@pytest.mark.parametrize("unit", ["ns", "µs", "d"])
def test_ome_keeps_any_unit_of_time(cli, tmp_path, unit):
    metadata = SOURCES["ome"]["metadata"] | {"TimeIncrementUnit": unit}
    tifffile.imwrite(tmp_path / "a.tif", STACK, ome=True, metadata=metadata)
    with tifffile.TiffFile(through(cli, tmp_path, "a.tif", "b.fits", "c.ome.tif")) as file:
        found = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]
    assert (found["TimeIncrement"], found["TimeIncrementUnit"]) == (20, unit)
