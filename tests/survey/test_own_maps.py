"""Bad pixels, and the masks and variances in an exposure's own file."""

import numpy as np
import pytest
from astropy.io import fits
from astropy.nddata import CCDData
from numpy.testing import assert_allclose, assert_array_equal

import etendue
from tests.subtract.scenes import grid_of_sources, render
from tests.support import assert_one_line
from tests.survey.scenes import GAIN, SHAPE, night, stars

CPU = ("--device", "cpu", "-f")


@pytest.mark.parametrize("on_disk", [True, False])
@pytest.mark.parametrize(
    ("name", "bit", "used"),
    [
        ("DQ", 16, True),
        ("BPM", 1, True),
        ("MASK", 1, True),
        ("MASK", 255, True),
        ("MASK", 32, False),
    ],
)
def test_the_flags_of_an_exposures_own_file_are_heeded(tmp_path, on_disk, name, bit, used):
    def flagged(where):
        flags = np.zeros(SHAPE, "i2")
        flags[where] = bit
        parts = [fits.ImageHDU(night(1).pixels, name="SCI"), fits.ImageHDU(flags, name=name)]
        parts[0].header["GAIN"] = GAIN
        hdus = fits.HDUList([fits.PrimaryHDU(), *parts])
        hdus.writeto(tmp_path / "a.fits", overwrite=True)
        return tmp_path / "a.fits" if on_disk else hdus

    def is_masked(frame, **flags):
        found = etendue.subtract(frame, night(0).pixels, align=True, **flags).mask[85, 100] & 1
        count = etendue.coadd([frame], grid=night(1).pixels, **flags).count[85, 100]
        aligned = etendue.align(night(1).pixels, frame, fill=0, **flags).reference[85, 100]
        assert found == 1 - count == np.isnan(aligned)
        return found

    small = flagged(np.s_[80:92, 95:107])
    assert is_masked(small) == used
    assert not is_masked(small, mask_hdu="none")
    if used:
        with pytest.warns(UserWarning, match="9% of the pixels, which are left out"):
            assert is_masked(flagged(np.s_[60:120, 70:130]))
        with pytest.warns(UserWarning, match=f"give --mask-hdu {name} or none"):
            assert not is_masked(flagged(np.s_[20:170, 20:200]))


@pytest.mark.parametrize("given", [None, np.zeros((400, 400), "u1")])
def test_many_flagged_hot_pixels_do_not_spoil_fluxes(given):
    rng = np.random.default_rng(0)
    shape = (400, 400)
    new = grid_of_sources(shape, 45)
    new[:, 2] = 8000
    field = stars(shape, 150)
    hot = rng.random(shape) < 0.03
    science = rng.poisson(render(shape, np.r_[field, new], 3.6) + 300)
    science = science + hot * rng.exponential(6000, shape)
    parts = [fits.PrimaryHDU(science), fits.ImageHDU(16 * hot.astype("i2"), name="DQ")]
    reference = rng.poisson(render(shape, field, 2.8) + 300)
    with pytest.warns(UserWarning, match="3% of the pixels"):
        found = etendue.subtract(
            fits.HDUList(parts), reference, science_mask=given, positions=new[:, :2]
        )
    fluxes = found.catalog["flux"][: len(new)]
    assert np.isfinite(fluxes).mean() > 0.9
    assert np.sqrt(np.nanmean((fluxes / 8000 - 1) ** 2)) < 0.05


@pytest.mark.parametrize("side", ["science", "reference"])
def test_a_given_mask_adds_to_an_exposures_own_flags(side, device):
    hits, detector = np.zeros((2, *SHAPE), np.uint8)
    hits[70:78, 70:78] = detector[100:110, 100:110] = 1
    pair = {"science": night(1).hdu(), "reference": night(0).hdu()}
    pair[side] = fits.HDUList([pair[side], fits.ImageHDU(4 * hits, name="DQ")])
    dx, dy = np.rint(night(1).shift).astype(int) * (side == "reference")

    def bad(mask, **flags):
        flags[f"{side}_mask"] = mask
        found = etendue.subtract(*pair.values(), align=True, device=device, **flags)
        return [bool(found.mask[at + dy, at + dx] & 3) for at in (74, 105)]

    assert bad(detector) == [True, True]
    assert bad(detector, mask_hdu="none") == [False, True]
    with pytest.raises(etendue.DataError, match="but the image is"):
        bad(detector[1:])


def test_an_empty_mask_does_not_hide_the_flags():
    flags = np.zeros(SHAPE, "i2")
    parts = [fits.ImageHDU(flags.copy(), name="MASK"), fits.ImageHDU(flags, name="DQ")]
    flags[84:87, 99:102] = 4
    assert etendue.coadd([fits.HDUList([night(1).hdu(), *parts])]).count[85, 100] == 0


@pytest.mark.parametrize("seed", range(3))
def test_scattered_bad_pixels_leave_enough_stars(seed):
    rng = np.random.default_rng(seed)
    shape = (400, 400)
    new = grid_of_sources(shape, 45)
    new[:, 2] = 8000
    field = stars(shape, 150)
    lights = render(shape, np.r_[field, new], 3.6), render(shape, field, 2.8)
    pair = [np.where(rng.random(shape) < 0.012, np.nan, rng.poisson(x + 300)) for x in lights]
    found = etendue.subtract(*pair, align=True, positions=new[:, :2]).catalog["flux"][: len(new)]
    assert np.nanmedian(found) == pytest.approx(8000, rel=0.06)


def test_maps_are_taken_from_the_images_own_file(cli, tmp_path):
    science = night(0).pixels
    reference = render(SHAPE, stars(), 2.2) + np.random.default_rng(1).normal(100, 5, SHAPE)
    bad = np.zeros(SHAPE, "u1")
    bad[80:95, 95:110] = 1
    maps = {"DQ": 4 * bad, "VAR": science / GAIN, "ERR": np.sqrt(science / GAIN)}
    maps["IVAR"] = GAIN / science
    parts = [fits.ImageHDU(pixels, name=name) for name, pixels in maps.items()]
    fits.HDUList([night(0).hdu(), *parts]).writeto(tmp_path / "s.fits")
    fits.writeto(tmp_path / "r.fits", reference)
    variances = []
    for name in "VAR", "ERR", "IVAR":
        cli(*f"subtract s.fits r.fits -o d.fits --mask-hdu DQ --variance-hdu {name}".split(), *CPU)
        assert_array_equal(fits.getdata(tmp_path / "d.fits", "MASK") & 1, bad)
        variances.append(fits.getdata(tmp_path / "d.fits", "VARIANCE"))
    assert_allclose(variances[1:], [variances[0]] * 2, rtol=1e-3)
    for line in "subtract s.fits r.fits", "hog s.fits r.fits", "rht s.fits":
        assert_one_line(cli(*line.split(), "--mask-hdu", "BPM", status=1), "no HDU 'BPM'")

    CCDData(science, unit="adu", mask=bad).write(tmp_path / "ccd.fits")
    for flags, expected in ([], bad), (["--mask-hdu", "none"], 0):
        cli("subtract", "ccd.fits", "r.fits", "-o", "d.fits", *flags, *CPU)
        assert_array_equal(fits.getdata(tmp_path / "d.fits", "MASK") & 1, expected)
    assert etendue.coadd([tmp_path / "ccd.fits"]).count[87, 102] == 0
