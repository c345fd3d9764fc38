"""astropy, tifffile, h5py and NumPy read what we write, and so do we."""

import os

import h5py
import numpy as np
import pytest
import tifffile
from astropy.io import fits

import etendue
from tests.formats.arrays import TYPES, assert_reads, assert_same, pixels
from tests.support import assert_one_line, assert_valid_fits

RHT = ["-w", "5", "-s", "2", "--device", "cpu", "-q"]


def read_fits(path):
    with fits.open(path, memmap=False) as hdus:
        hdus.verify("exception")
        assert (hdus[0].verify_checksum(), hdus[0].verify_datasum()) == (1, 1)
        return hdus[0].data


def read_hdf5(path):
    with h5py.File(path) as file:
        return file["data"][()]


PEERS = {
    ".fits": read_fits,
    ".fits.gz": read_fits,
    ".tif": tifffile.imread,
    ".h5": read_hdf5,
    ".npy": np.load,
}


@pytest.mark.parametrize("extension", PEERS)
def test_every_type(tmp_path, extension):
    for dtype in TYPES:
        image = pixels(dtype, (3, 7, 5))
        path = tmp_path / (dtype + extension)
        etendue.write(path, image)
        assert_same(PEERS[extension](path), image)
        assert_reads(path, image)


@pytest.mark.parametrize("extension", PEERS)
def test_odd_shapes(tmp_path, extension):
    path = tmp_path / ("a" + extension)
    shapes = [(1, 1), (1, 9), (9, 1), (5, 7, 1), (5, 1, 7), (1, 2, 1, 3, 4), (2, 1501, 1499)]
    for shape in shapes:
        image = pixels("u1", shape)
        etendue.write(path, image, overwrite=True)
        assert_same(PEERS[extension](path), image)
        assert_reads(path, image)


@pytest.mark.parametrize("extension", PEERS)
def test_a_name_is_only_a_name(tmp_path, monkeypatch, extension):
    monkeypatch.chdir(tmp_path)
    image = pixels("i2")
    stems = ["a[1]", "a(b.fits)", " two words ", "!x", "~", "-", "été", "%s{}", "a+1", "x" * 245]
    names = [stem + extension.upper() for stem in [*stems, os.fsdecode(b"\xe9")]]
    for name in names:
        etendue.write(name, image)
        assert_reads(name, image)
    assert sorted(os.listdir()) == sorted(names)
    os.rename(names[0], "misnamed.png")
    assert_reads("misnamed.png", image)


@pytest.fixture
def sky(tmp_path):
    """A map with a WCS and awkward cards, in sky.fits."""
    header = fits.Header()
    header.update(CTYPE1="RA---TAN", CRVAL1=83.123456789012, CDELT1=-1e-5, NCOMBINE=7, FLAT=True)
    header["OBJECT"] = "Barnard's " + "very " * 30 + "long loop"
    header["HIERARCH ESO DET GAIN"] = 1.5
    header["HISTORY"] = "first"
    header["HISTORY"] = "second"
    image = np.random.default_rng(2).normal(size=(30, 41)).astype("f4")
    fits.writeto(tmp_path / "sky.fits", image, header)
    return header


def test_hdf5_has_datasets_tables_and_attributes(cli, tmp_path, sky):
    for name in ("a.fits", "a.h5"):
        cli("rht", "sky.fits", *RHT, "--spectra", "--stokes", "-o", name)
    with fits.open(tmp_path / "a.fits") as hdus, h5py.File(tmp_path / "a.h5") as file:
        assert set(file) == {"data", "ANGLE", "Q", "U", "SPECTRA"}
        assert_same(file["Q"][()], hdus["Q"].data)
        assert len(file["SPECTRA"]) > 0
        for column in ("hi", "hj", "hthets"):
            assert_same(file["SPECTRA"][column], hdus["SPECTRA"].data[column])
        for keyword in ("CTYPE1", "CRVAL1", "NCOMBINE", "FLAT", "OBJECT", "ESO DET GAIN"):
            assert file["data"].attrs[keyword] == sky[keyword]
        assert file["data"].attrs["HISTORY"] == "first\nsecond"
        assert_reads(tmp_path / "a.h5", hdus[0].data)
        assert_reads(tmp_path / "a.h5", hdus["ANGLE"].data, "angle")


def test_tiff_has_a_series_for_each_image(cli, tmp_path, sky):
    for name in ("a.fits", "a.tif"):
        cli("rht", "sky.fits", *RHT, "--stokes", "-o", name)
    with fits.open(tmp_path / "a.fits") as hdus, tifffile.TiffFile(tmp_path / "a.tif") as file:
        assert [series.name for series in file.series] == ["", "ANGLE", "Q", "U"]
        for number, hdu in enumerate(hdus):
            assert_same(file.series[number].asarray(), hdu.data)
            assert_reads(tmp_path / "a.tif", hdu.data, number)
        assert_reads(tmp_path / "a.tif", hdus[0].data)
        assert_reads(tmp_path / "a.tif", hdus["Q"].data, "q")


@pytest.mark.parametrize("between", ["a.tif", "a.h5", "a.fits.gz"])
def test_the_header_survives_another_format(cli, tmp_path, sky, between):
    cli("rht", "sky.fits", *RHT, "-o", between)
    cli("rht", between, *RHT, "-o", "b.fits")
    header = fits.getheader(tmp_path / "b.fits")
    for keyword in sky:
        assert str(header[keyword]) == str(sky[keyword])


def test_tiff_tags_survive_fits(cli, tmp_path):
    text = "Größe='3'\nC:\\xab\\x\n" + "long " * 40 + "&"
    tifffile.imwrite(
        tmp_path / "a.tif",
        pixels("u2"),
        description=text.encode(),
        metadata=None,
        resolution=(1538.5, 0.25),
        resolutionunit="centimeter",
        datetime="2020:01:02 03:04:05",
        extratags=[(65010, "s", 0, "MotorX:1.5", True), (274, "H", 1, 4, True)],
    )
    cli("rht", "a.tif", *RHT, "-o", "b.fits")
    assert_valid_fits(tmp_path / "b.fits")
    cli("rht", "b.fits", *RHT, "-o", "c.tif")
    with tifffile.TiffFile(tmp_path / "c.tif") as file:
        page = file.pages[0]
        assert (page.resolution, page.resolutionunit) == ((1538.5, 0.25), 3)
        assert page.tags["DateTime"].value == "2020:01:02 03:04:05"
        assert (page.tags[65010].value, page.tags[274].value) == ("MotorX:1.5", 4)
        assert page.software.startswith("Etendue")
    cli("rht", "c.tif", *RHT, "-o", "d.h5")
    with h5py.File(tmp_path / "d.h5") as file:
        assert file["data"].attrs["DESCRIP"] == text


@pytest.mark.parametrize(
    ("name", "flags", "cause"),
    [
        ("a.npy", [], "second image (ANGLE)"),
        ("a.tif", ["--spectra"], "a table"),
        ("a.csv", [], "an image"),
        ("a.jpg", [], "must end in"),
        ("a.tif.gz", [], "must end in"),
    ],
)
def test_a_part_without_a_home_is_refused(cli, tmp_path, sky, name, flags, cause):
    assert_one_line(cli("rht", "sky.fits", *RHT, *flags, "-o", name, status=2), name, cause)
    assert os.listdir(tmp_path) == ["sky.fits"]
