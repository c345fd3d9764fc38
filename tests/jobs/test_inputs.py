"""Images that describe themselves, in each form that Python users have them."""

import gc
import json
import os
import pickle
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
import tifffile
from astropy.io import fits
from astropy.nddata import CCDData
from astropy.wcs import WCS
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import etendue
from etendue import _job
from tests.rht.scenes import clouds
from tests.subtract.scenes import sky_header, star_pair
from tests.support import assert_valid_fits

SMALL = {"wlen": 11, "smr": 3}


@pytest.fixture(autouse=True)
def in_a_fresh_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def on_the_sky(**cards):
    header = sky_header((30, 25), 0, 1)
    header.update(cards)
    return header


FORMS = {
    "name": lambda: "two.fits",
    "open": lambda: etendue.open("two.fits", hdu="MAP"),
    "HDU": lambda: fits.open("two.fits")["MAP"],
    "HDUList": lambda: fits.open("two.fits"),
    "CCDData": lambda: CCDData.read("two.fits", hdu=1),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_result_keeps_the_header_of_its_input(form):
    image = (1000 * clouds(0, (50, 60)) + 20000).astype(np.uint16)
    header = on_the_sky(BUNIT="K", OBJECT="Polaris")
    fits.HDUList([fits.PrimaryHDU(), fits.ImageHDU(image, header, "MAP")]).writeto("two.fits")
    result = etendue.rht(FORMS[form](), **SMALL)
    assert_array_equal(result.angle, etendue.rht(image, **SMALL).angle)
    result.write("out.fits")
    assert_valid_fits("out.fits")
    written = fits.getheader("out.fits", "ANGLE")
    assert (written["OBJECT"], written["BUNIT"], written["WLEN"]) == ("Polaris", "rad", 11)
    assert_allclose(WCS(written).all_pix2world(3, 4, 0), WCS(header).all_pix2world(3, 4, 0))
    assert_array_equal(fits.getdata("out.fits"), result.backprojection)


def test_open_tells_of_a_file_and_each_input_has_its_own_part():
    one, two = clouds(0, (2, 50, 60)).astype(np.float32)
    parts = [fits.ImageHDU(one, name="A"), fits.ImageHDU(two, fits.Header({"GAIN": 2.5}), "B")]
    fits.HDUList([fits.PrimaryHDU(), *parts]).writeto("a.fits")
    first, second = etendue.open("a.fits", "A"), etendue.open("a.fits", 2)
    assert (second.shape, second.dtype, second.header["GAIN"]) == ((50, 60), np.float32, 2.5)
    assert_array_equal(second, two)
    assert etendue.hog(first, second, ksz=3).V == etendue.hog(one, two, ksz=3).V
    assert_array_equal(etendue.curvature("a.fits", hdu="B"), etendue.curvature(two))


def test_hdus_in_memory_have_the_numbers_that_they_have_in_a_file():
    one, two = clouds(0, (2, 50, 60)).astype(np.float32)
    hdus = fits.HDUList([fits.PrimaryHDU(), fits.ImageHDU(one), fits.BinTableHDU()])
    hdus.append(fits.ImageHDU(two))
    for number, image in (1, one), (3, two):
        assert_array_equal(etendue.curvature(hdus, hdu=number), etendue.curvature(image))
    with pytest.raises(OSError, match="no image called '2'"):
        etendue.curvature(hdus, hdu=2)


@pytest.mark.parametrize("lazy", [False, True])
def test_juvelas_empty_pixels_are_no_angles(cli, lazy):
    image = clouds(3, (90, 100)).astype(np.float32)
    fits.writeto("a.fits", image)
    cli("rht", "a.fits", "-w", 11, "-s", 3, "--method", "juvela", "-o", "r.fits")
    expected = json.loads(cli("hog", "a.fits", "r.fits", "--angle", "--ksz", 4, "--json").stdout)
    given = da.from_array(image, 50) if lazy else image
    result = etendue.rht(given, method="juvela", **SMALL)
    assert expected["ngood"] == np.count_nonzero(result.backprojection) < 0.7 * image.size
    for angles in (result.angle, "r.fits", etendue.open("r.fits", "ANGLE"), result):
        found = etendue.hog(given, angles, field="angle", ksz=4)
        assert found.ngood == expected["ngood"]
        assert_allclose(found.significance, expected["significance"], rtol=1e-4)
    with pytest.raises(etendue.DataError, match="whole result"):
        etendue.hog(image, fits.open("r.fits")["ANGLE"], ksz=4)


@pytest.mark.parametrize("wrap", [np.asarray, da.from_array])
def test_directions_are_refused_as_orientations(wrap):
    image = wrap(clouds(3, (60, 70)))
    with pytest.raises(etendue.DataError, match="without drht"):
        etendue.hog(image, etendue.rht(image, drht=True, **SMALL).angle, field="angle")


def test_a_threshold_means_the_same_for_a_file_in_colour():
    y, x = np.indices((60, 70))
    grey = (20 + 200 * np.exp(-((x - 30) ** 2 + (y - 20) ** 2) / 8)).astype(np.uint8)
    grey += np.random.default_rng(0).integers(0, 9, grey.shape, np.uint8)
    tifffile.imwrite("a.tif", np.dstack([grey] * 3), photometric="rgb")
    found = etendue.blobs("a.tif", threshold=0.1, max_sigma=4)
    assert (found.x.tolist(), found.y.tolist()) == ([30], [20])


def test_a_kernel_keeps_its_background_in_every_form():
    pair = star_pair()
    result = etendue.subtract(pair.science + 400, pair.reference)
    result.write("d.fits")
    result.write("d.h5")
    expected = etendue.convolve(pair.reference, result.kernel)
    assert abs(np.nanmedian(pair.science + 400 - expected)) < 1
    saved = "d.fits", "d.h5", etendue.open("d.fits", "KERNEL"), fits.open("d.fits")["KERNEL"]
    for kernel in (*saved, result):
        assert_array_equal(etendue.convolve(pair.reference, kernel), expected)


@pytest.mark.parametrize("wrap", [np.asarray, da.from_array])
def test_python_warns_of_what_the_command_does(wrap):
    image = clouds(0, (50, 60))
    oblong = on_the_sky()
    oblong["CD1_1"] *= 2
    with pytest.warns(UserWarning, match="times as high as wide"):
        etendue.curvature(fits.ImageHDU(wrap(image), oblong), spacing=1)


@pytest.mark.parametrize("wrap", [np.asarray, da.from_array])
def test_oblong_pixels_on_the_sky_are_measured_in_length(wrap):
    image = clouds(0, (50, 60))
    oblong = on_the_sky()
    oblong["CD1_1"] *= 2
    wide = fits.ImageHDU(wrap(image), oblong)
    assert_allclose(etendue.curvature(wide), etendue.curvature(image, spacing=(1, 0.5)), 1e-4, 1e-6)
    expected = etendue.ridges(image, sigmas=[2], aspect=2)
    assert_allclose(etendue.ridges(wide, sigmas=[2]), expected, 1e-4, 1e-6)
    with pytest.raises(ValueError, match="needs square pixels"):
        etendue.ridges(wide, method="template", sigmas=[2])
    assert etendue.ridges(wide, method="template", sigmas=[2], aspect=1).shape == image.shape


def test_a_mask_on_another_grid_is_brought_to_the_maps():
    image, keep = clouds(0, (50, 60)), np.zeros((50, 60))
    keep[10:40, 12:35] = 1
    moved = on_the_sky()
    moved["CRPIX1"] += 9
    mask = fits.ImageHDU(np.roll(keep, 9, 1), moved)
    with pytest.warns(UserWarning, match="resampled on the map's grid"):
        found = etendue.rht(fits.ImageHDU(image, on_the_sky()), signal_mask=mask, **SMALL)
    expected = etendue.rht(image, signal_mask=keep, **SMALL).backprojection
    assert expected.any()
    np.testing.assert_array_equal(found.backprojection, expected)
    with pytest.raises(etendue.DataError, match="not on the map's grid"):
        etendue.rht(fits.ImageHDU(da.from_array(image), on_the_sky()), mask=mask, **SMALL)


@pytest.mark.parametrize("channels", [2, 3, 4])
def test_channels_last_are_refused_by_both_front_ends(cli, channels):
    picture = clouds(0, (30, 40, channels))
    np.save("a.npy", picture)
    assert "channels" in cli("curvature", "a.npy", status=1).stderr
    with pytest.raises(etendue.DataError, match="channels"):
        etendue.blobs(picture)


def test_results_replace_nothing_unasked_and_never_an_input():
    fits.writeto("a.fits", clouds(0, (50, 60)))
    result = etendue.rht("a.fits", **SMALL)
    os.mkdir("elsewhere")
    os.chdir("elsewhere")
    for save, name in (result.write, "r.fits"), (result.preview, "r.png"):
        save(name)
        with pytest.raises(FileExistsError):
            save(name)
        save(name, overwrite=True)
    assert Image.open("r.png").width >= 60
    with pytest.raises(ValueError, match="is an input"):
        result.write("../a.fits", overwrite=True)


def test_results_hold_no_file_open():
    fits.writeto("a.fits", clouds(0, (50, 60)))
    before = len(os.listdir("/proc/self/fd"))
    results = [etendue.blobs("a.fits", max_sigma=2, device="cpu") for _ in range(20)]
    assert len(os.listdir("/proc/self/fd")) == before
    results[0].preview("a.png")


def test_many_results_do_not_keep_all_their_inputs(monkeypatch):
    kept = clouds(0, (50, 60))
    monkeypatch.setattr(_job, "_KEPT_BYTES", 3 * kept.nbytes)
    results = [etendue.hog(kept, kept, ksz=3)]
    results += [etendue.hog(kept, clouds(seed, (50, 60)), ksz=3) for seed in range(5)]
    gc.collect()
    results[0].preview("first.png")
    results[-1].preview("last.png")
    with pytest.raises(ValueError, match="given as second"):
        results[1].preview("gone.png")


def test_a_pickled_result_writes_but_leaves_its_inputs_behind():
    image = clouds(0, (200, 200))
    found = etendue.blobs(image, max_sigma=3, threshold=0.5)
    packed = pickle.dumps(found)
    assert len(packed) < image.nbytes / 4
    again = pickle.loads(packed)
    again.write("a.csv")
    assert_array_equal(np.genfromtxt("a.csv", delimiter=",", names=True)["x"], found.x)
    assert again.summary == found.summary
    with pytest.raises(ValueError, match="pickled"):
        again.preview("a.png")


def test_a_lazy_result_writes_and_draws():
    image = clouds(0, (50, 60))
    result = etendue.rht(da.from_array(image, 30), **SMALL)
    result.write("a.fits")
    result.preview("a.png")
    plain = etendue.rht(image, **SMALL)
    assert_array_equal(fits.getdata("a.fits", "ANGLE"), plain.angle)
    assert result.summary["listed"] == plain.listed
    assert os.path.getsize("a.png") > 0


def test_a_mosaic_in_memory_names_the_chip_that_is_taken():
    chips = np.random.default_rng(0).normal(size=(2, 9, 11))
    hdus = [fits.ImageHDU(chip, name="SCI", ver=i + 1) for i, chip in enumerate(chips)]
    mosaic = fits.HDUList([fits.PrimaryHDU(), *hdus])
    with pytest.warns(UserWarning, match="2 chips, and only SCI,1"):
        etendue.curvature(mosaic)
    assert_array_equal(etendue.curvature(mosaic, hdu="SCI,2"), etendue.curvature(chips[1]))


def test_a_result_never_replaces_a_frame_of_its_folder():
    Path("raw").mkdir()
    for i in range(3):
        etendue.write(f"raw/{i}.fits", np.full((6, 7), i))
    with pytest.raises(ValueError, match="input"):
        etendue.stats("raw").write("raw/1.fits", overwrite=True)
    assert_array_equal(etendue.read("raw/1.fits"), 1)


@pytest.mark.parametrize("form", ["name", "HDUList"])
def test_an_extension_inherits_the_cards_of_an_empty_primary(form):
    primary = fits.PrimaryHDU(
        header=fits.Header({"EXPTIME": 30.0, "OBJECT": "field", "CD1_1": 9.0})
    )
    image = fits.ImageHDU(clouds(0, (50, 60)), on_the_sky(OBJECT="chip"), name="MAP")
    for hdu, gain in ((primary, 1.0), (image, 2.0)):
        hdu.header["HIERARCH DET GAIN"] = gain
    fits.HDUList([primary, image]).writeto("two.fits")
    etendue.curvature(FORMS[form](), details=True).write("out.fits")
    found = fits.getheader("out.fits")
    assert [found[name] for name in ("EXPTIME", "OBJECT", "DET GAIN")] == [30, "chip", 2]
    assert found.get("CD1_1") != 9


def test_a_list_of_images_has_their_header():
    y, x = np.mgrid[-32:32, -48:48]
    ball = 1e3 * np.sqrt(200**2 - (x / 2) ** 2 - y**2)
    cards = {"CDELT1": 0.5, "CDELT2": 1.0, "CUNIT1": "um", "CUNIT2": "um", "BUNIT": "nm"}
    hdu = fits.PrimaryHDU(ball, fits.Header(cards))
    assert_allclose(etendue.curvature([hdu, hdu])[:, 32, 48], [-1 / 200] * 2, rtol=1e-3)
    with pytest.raises(ValueError, match="differ in the size or unit"):
        etendue.curvature([hdu, fits.PrimaryHDU(ball, fits.Header(cards | {"BUNIT": "um"}))])
    with pytest.raises(ValueError, match="one HDU of each"):
        etendue.curvature([fits.HDUList([hdu, fits.ImageHDU(ball)])] * 2)


@pytest.mark.parametrize("load", [str, fits.open, etendue.open])
def test_a_saved_mask_is_used_however_its_file_is_given(load):
    pair = star_pair((150, 170), 50)
    mask = np.zeros(pair.science.shape, bool)
    mask[70:76, 80:86] = True
    for name, image in ("a.fits", pair.science), ("b.fits", pair.reference):
        CCDData(image, mask=mask, unit="adu").write(name)
    result = etendue.subtract(load("a.fits"), pair.reference, kernel_order=0)
    assert np.isnan(result.difference[mask]).all()
    assert np.isnan(etendue.coadd([load("a.fits"), load("b.fits")]).image[72:74, 82:84]).all()


def test_smoothing_widens_the_beam_and_keeps_its_unit_true():
    cards = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CDELT1": -0.01, "CDELT2": 0.01}
    header = fits.Header(cards | {"BMAJ": 0.03, "BMIN": 0.03, "BUNIT": "Jy/beam"})
    image = fits.PrimaryHDU(np.random.default_rng(0).normal(50, 1, (140, 150)), header)
    y, x = np.mgrid[-12:13, -12:13]
    kernel = 0.5 ** ((x * x + y * y) / 2**2)  # FWHM 4.
    etendue.convolve(image, kernel / kernel.sum(), details=True).write("c.fits")
    assert fits.getval("c.fits", "BMAJ") == pytest.approx(0.05, 1e-3)
    assert "BUNIT" not in fits.getheader("c.fits")
    result = etendue.rht(image, wlen=11, smr=3, dust_template=True, template_fwhm=4)
    assert np.nanmean(result.template_i) == pytest.approx(50 * 25 / 9, 0.01)
