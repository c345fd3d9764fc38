"""`etendue align`."""

import json

import numpy as np
import pytest
from astropy.io import fits
from astropy.wcs import WCS, DistortionLookupTable
from numpy.testing import assert_allclose
from PIL import Image
from scipy import ndimage

from tests.align.test_align import pair, similarity, sky_header
from tests.support import assert_one_line, assert_valid_fits

NOISE = 5.0


@pytest.fixture(scope="module")
def images():
    return pair(0, similarity(20), noise=NOISE)[:2]


def test_the_result_has_one_images_grid_and_the_others_cards(cli, tmp_path, images):
    ours = sky_header(0, 1, "sip")
    ours["EXPTIME"] = 10
    theirs = fits.Header({"EXPTIME": 300, "GAIN": 2.0, "BUNIT": "adu", "CROTA2": 9.0, "PV2_1": 1.0})
    fits.writeto(tmp_path / "s.fits", images[0], ours)
    fits.writeto(tmp_path / "r.fits", images[1], theirs)
    (tmp_path / "p.txt").write_text("x y\n100 120\n")
    words = "align", "s.fits", "r.fits", "--points", "p.txt", "--preview", "p.png", "--json"
    summary = json.loads(cli(*words).stdout)
    assert "warnings" not in summary
    assert_allclose(summary["points"], similarity(20)(np.array([[100, 120]])), atol=0.05)
    assert Image.open(tmp_path / "p.png").width >= images[0].shape[1]

    assert_valid_fits(tmp_path / "r_align.fits")
    aligned, header = fits.getdata(tmp_path / "r_align.fits", header=True)
    assert (header["EXPTIME"], header["BUNIT"], header["A_2_0"]) == (300, "adu", 1e-4)
    assert "CROTA2" not in header and "PV2_1" not in header
    assert_allclose(WCS(header).all_pix2world(9, 9, 0), WCS(ours).all_pix2world(9, 9, 0))
    both = np.isfinite(aligned)
    assert np.corrcoef(aligned[both], images[0][both])[0, 1] > 0.9  # Seeing and fluxes differ.

    variance, header = fits.getdata(tmp_path / "r_align.fits", "VARIANCE", header=True)
    assert header["BUNIT"] == "(adu)**2"
    assert_allclose(np.nanquantile(variance, 0.1), NOISE**2, rtol=0.2)
    stars = ndimage.binary_dilation(aligned > 1000, iterations=3) & np.isfinite(variance + aligned)
    photons = (variance - np.nanmin(variance))[stars].sum()
    assert_allclose(photons, aligned[stars].sum() / theirs["GAIN"], rtol=0.02)


def test_a_variance_that_is_given_or_in_the_file_is_used(cli, tmp_path, images):
    fits.writeto(tmp_path / "s.fits", images[0])
    fits.writeto(tmp_path / "v.fits", np.full(images[1].shape, 7.0))
    own = fits.ImageHDU(np.full(images[1].shape, 3.0), name="VARIANCE")
    fits.HDUList([fits.PrimaryHDU(images[1]), own]).writeto(tmp_path / "r.fits")
    for flags, expected in ((), 3), (("--variance", "v.fits"), 7):
        cli("align", "s.fits", "r.fits", "-o", "a.fits", "-f", *flags)
        assert_allclose(np.nanmean(fits.getdata(tmp_path / "a.fits", 1)), expected, rtol=1e-3)
    done = cli("align", "s.fits", "r.fits", "--variance", "r.fits", status=2)
    assert_one_line(done, "--variance-hdu")
    assert_one_line(cli("align", "s.fits", "r.fits", "-o", "a.npy", status=2), "cannot hold")
    cli("align", "s.fits", "r.fits", "-o", "a.npy", "--no-variance")


def test_the_result_has_the_science_images_lookup_tables(cli, tmp_path, images):
    wcs = WCS(sky_header(0, 1, "sip"))
    table = np.linspace(0, 0.3, 16, dtype="f4").reshape(4, 4)
    wcs.cpdis1 = wcs.cpdis2 = DistortionLookupTable(table, (1, 1), (1, 1), (99, 99))
    science = wcs.to_fits(relax=True)
    science[0].data = images[0]
    science[0].header["NPOLEXT"] = "ours"
    science.writeto(tmp_path / "s.fits")
    fits.writeto(tmp_path / "r.fits", images[1], fits.Header({"NPOLEXT": "theirs"}))
    cli("align", "s.fits", "r.fits", "-o", "a.fits")
    with fits.open(tmp_path / "a.fits") as file:
        assert file[0].header["NPOLEXT"] == "ours"
        found = WCS(file[0].header, file).all_pix2world([[200, 150]], 0)
    assert_allclose(found, wcs.all_pix2world([[200, 150]], 0), rtol=0, atol=1e-9)
