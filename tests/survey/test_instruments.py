"""Exposures as cameras and archives write them: in colour, rescaled, or as a surface brightness."""

import numpy as np
import pytest
from astropy.io import fits
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import etendue
from tests.subtract.scenes import render
from tests.support import assert_valid_fits
from tests.survey.cameras import as_mosaic, in_colour
from tests.survey.scenes import SHAPE, night, stars


@pytest.mark.parametrize(
    ("store", "cards"),
    [(np.asarray, {"CTYPE3": "RGB"}), (np.asarray, {}), (as_mosaic, {"BAYERPAT": "RGGB"})],
)
def test_colour_is_taken_as_luminance(tmp_path, store, cards):
    header = fits.Header(cards | {"EGAIN": 1.0})
    for i in range(3):
        fits.writeto(tmp_path / f"n{i}.fits", store(in_colour(i)), header)
    with pytest.warns(UserWarning, match="luminance"):
        deep = etendue.coadd(tmp_path, grid=tmp_path / "n0.fits")
    assert len(deep.frames) == 3
    deep.write(tmp_path / "deep.fits")
    assert_valid_fits(tmp_path / "deep.fits")
    assert not set(cards) & set(fits.getheader(tmp_path / "deep.fits"))
    science = fits.PrimaryHDU(store(in_colour(3, 2e4)), header)
    with pytest.warns(UserWarning, match="luminance"):
        found = etendue.subtract(science, deep, align=True, catalog=True)
    assert found.difference.shape == SHAPE
    assert_allclose(found.catalog["flux"][found.catalog["flags"] == 0], [2e4], rtol=0.06)
    found.preview(tmp_path / "p.png")


def guided(rows, frames=3):
    """Exposures without dithers, in changing seeing and transparency."""
    light = [(1 - 0.2 * i) * render(SHAPE, rows, 3 + 0.7 * i) + 500 for i in range(frames)]
    return np.random.default_rng(0).poisson(light).astype("f4")


def test_three_exposures_in_a_cube_are_not_colours():
    crowd = stars(SHAPE, 500)
    for cube in guided(stars()), guided(crowd), np.array([night(i).pixels for i in range(3)]):
        assert len(etendue.coadd(cube, gain=1).frames) == 3


def test_uneven_cloud_is_no_colour():
    rows = stars()
    clear = [1 + slope * (rows[:, :1] / SHAPE[1] - 0.5) for slope in (-0.3, 0, 0.3)]
    light = [render(SHAPE, np.c_[rows[:, :2], rows[:, 2:] * each], 3) + 500 for each in clear]
    assert len(etendue.coadd(np.random.default_rng(0).poisson(light), gain=1).frames) == 3


def test_a_crowd_in_changing_seeing_is_not_taken_for_colours():
    light = [render(SHAPE, stars(SHAPE, 1000), fwhm) + 500 for fwhm in (2.5, 2.7, 5.5)]
    with pytest.raises(etendue.DataError, match="colours or exposures"):
        etendue.coadd(np.random.default_rng(0).poisson(light), gain=1)


def test_three_planes_of_faint_stars_need_a_card_unless_they_are_a_bare_stack():
    cube = guided(stars() * [1, 1, 0] + [0, 0, 4000])
    with pytest.raises(etendue.DataError, match=r"colours or exposures.*CTYPE3"):
        etendue.coadd(fits.PrimaryHDU(cube, fits.Header({"OBJECT": "M 1"})), gain=1)
    for stack in cube, fits.PrimaryHDU(cube, fits.Header({"CTYPE3": "TIME"})):
        assert len(etendue.coadd(stack, gain=1).frames) == 3


@pytest.mark.parametrize(
    ("cards", "last"),
    [({"BAND0": "g", "BAND1": "r", "BAND2": "z"}, "z"), ({"CTYPE3": "WAVE"}, "wavelength2")],
)
def test_a_cube_of_bands_is_not_mixed(cards, last):
    cube = fits.PrimaryHDU(in_colour(0), fits.Header(cards))
    with pytest.raises(etendue.DataError, match=f"have the filters .*'{last}'"):
        etendue.coadd(cube)
    assert len(etendue.coadd(cube, filter=last, gain=1).frames) == 1


def test_a_colour_that_saturates_at_14_bits_is_not_averaged_away():
    planes = np.minimum(3 * in_colour(0), 16383).astype("u2")
    with pytest.warns(UserWarning, match="luminance"):
        found = etendue.coadd(fits.PrimaryHDU(planes, fits.Header({"CTYPE3": "RGB"})))
    clipped = found.image[(planes == 16383).any(0)]
    assert np.nanmax(clipped) == pytest.approx(np.nanmin(clipped), rel=0.01)


def test_a_stale_bayer_card_changes_nothing():
    found = etendue.coadd([night(i).hdu(BAYERPAT="GBRG") for i in range(2)])
    assert_array_equal(found.image, etendue.coadd([night(i).hdu() for i in range(2)]).image)


def test_asinh_scaling_is_undone_once(tmp_path):
    linear = night(0).pixels - night(0).sky
    header = fits.Header({"BSOFTEN": 19.0, "BOFFSET": 1.5})
    scaled = 2.5 * np.log10(np.e) * np.arcsinh((linear - 1.5) / 38)
    for name, pixels in ("scaled.fits", scaled), ("stale.fits", linear):
        fits.writeto(tmp_path / name, pixels, header)
        assert_allclose(etendue.read(tmp_path / name), linear, rtol=1e-5, atol=1e-3)
        assert "BSOFTEN" not in etendue.open(tmp_path / name).header
    found = etendue.align(night(1).pixels, fits.PrimaryHDU(scaled, header), variance=linear**2)
    expected = etendue.align(night(1).pixels, linear)
    assert_allclose(found.reference, expected.reference, rtol=1e-3, atol=0.5)


def test_subtracting_another_filter_is_pointed_out():
    def subtract(ours, theirs):
        etendue.subtract(night(1).hdu(FILTER=ours), night(0).hdu(FILTER=theirs), align=True)

    subtract("ZTF_r", "r.00000")
    with pytest.warns(UserWarning, match="filter 'ZTF_g', and the reference 'ZTF_r'"):
        subtract("ZTF_g", "ZTF_r")


@pytest.mark.parametrize(("unit", "area"), [("MJy/sr", 1), ("Jy beam-1", 1), ("K", 1), ("nJy", 4)])
def test_aligning_keeps_a_surface_brightness(unit, area):
    coarse = night(1).pixels[:, :-1].reshape(95, 2, -1, 2).sum((1, 3))
    found = etendue.align(coarse, night(0).hdu(BUNIT=unit), variance=np.full(SHAPE, 8.0))
    assert np.nanmedian(found.reference) == pytest.approx(area * np.median(night(0).pixels), 0.02)
    assert np.nanmedian(found.variance) == pytest.approx(8 * area**2 / 4, rel=0.01)


def test_a_distorted_surface_brightness_is_coadded_as_such():
    """The second frame's pixels are 6% smaller on its right than on its left."""
    light = render(SHAPE, stars(), 4.5) + 500
    y, x = np.indices(SHAPE)
    warped = ndimage.map_coordinates(
        light, [y, x - 0.03 * (x - 107) ** 2 / 215 + 0.5], mode="nearest"
    )
    rng, header = np.random.default_rng(0), fits.Header({"BUNIT": "MJy/sr", "GAIN": 100.0})
    grid, frame = (
        fits.PrimaryHDU(rng.poisson(100 * each) / 100, header) for each in (light, warped)
    )
    found = etendue.coadd([frame], grid=grid).image
    for side in (x > 10) & (x < 60), (x > 155) & (x < 205):
        lit = side & (light > 700) & np.isfinite(found)
        assert found[lit].sum() / (light - 500)[lit].sum() == pytest.approx(1, abs=0.005)
