"""What astronomers add to the transform: a WCS, a signal mask, and the sum over channels."""

import dask.array as da
import numpy as np
import pytest
from astropy import units
from astropy.io import fits
from astropy.wcs import WCS
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import etendue
from tests.reference import rht as twin
from tests.rht.scenes import clouds
from tests.sky.scenes import GRIDS, header_of, stripes
from tests.support import assert_valid_fits

SMALL = {"wlen": 11, "smr": 3}
VELOCITY = {"CTYPE3": "VRAD", "CUNIT3": "m/s", "CRPIX3": 2.0, "CRVAL3": 0.0, "CDELT3": -400.0}


@pytest.mark.filterwarnings("ignore:the header's pixels")
@pytest.mark.parametrize("grid", GRIDS)
def test_q_and_u_count_from_north(grid):
    header = header_of(**GRIDS[grid])
    image = stripes(header, 25)
    found = etendue.rht(image, header=header, wlen=31, smr=7, stokes=True, device="cpu")
    assert np.degrees(np.arctan2(found.u.sum(), found.q.sum())) / 2 == pytest.approx(25, abs=1.5)
    plain = etendue.rht(image, wlen=31, smr=7, stokes=True, device="cpu")
    assert_array_equal(found.angle, plain.angle)
    assert_allclose(np.hypot(found.q, found.u), np.hypot(plain.q, plain.u), rtol=1e-5)


def test_only_angles_on_the_sky_are_called_iau(tmp_path):
    for header, cards in ((header_of(), ("IAU", "north")), ({"POLCCONV": "COSMO"}, (None, "+y"))):
        result = etendue.rht(clouds(0, (40, 40)), header=header, stokes=True, **SMALL)
        result.write(tmp_path / "r.fits", overwrite=True)
        written = fits.getheader(tmp_path / "r.fits", "U")
        assert (written.get("POLCCONV"), written["POLZERO"]) == cards


def test_sizes_as_angles():
    image = clouds(0, (50, 60))
    found = etendue.rht(image, header=header_of(), wlen="11.8arcmin", smr=170 * units.arcsec)
    assert_array_equal(found.angle, etendue.rht(image, **SMALL).angle)
    with pytest.raises(etendue.DataError, match="wlen is an angle"):
        etendue.rht(image, wlen="11arcmin")
    with pytest.raises(ValueError, match="wlen"):
        etendue.rht(image, header=header_of(), wlen="1arcsec")


@pytest.mark.parametrize("method", ["clark", "juvela"])
def test_a_signal_mask_turns_pixels_off_and_costs_no_border(device, method):
    image, mask = clouds(1, (900, 70)), 0.25 * (clouds(2, (900, 70), 5) > 0)
    options = {"method": method, "masks": True, "device": device, **SMALL}
    plain = etendue.rht(image, **options)
    found = etendue.rht(image, signal_mask=mask, memory="2M", threads=1, **options)
    assert_array_equal(found.bitmap, plain.bitmap & (mask > 0))
    assert_array_equal(found.wlen_mask, plain.wlen_mask)
    if method == "clark":
        sums = twin.dense(image, mask=mask > 0, **SMALL).sum(-1) * found.wlen_mask
        assert_allclose(found.backprojection, sums / sums.max(), atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_summary_says_how_much_the_windows_cover(device, dtype):
    cube = clouds(3, (2, 75, 140)).astype(dtype)
    cube[0, :, 60:70] = np.nan
    found = etendue.rht(cube, masks=True, device=device, **SMALL)
    assert found.summary["coverage"] == pytest.approx(
        found.wlen_mask.sum() / np.isfinite(cube).sum()
    )


@pytest.fixture(scope="module")
def cube():
    values = 1 + np.stack([k * clouds(k, (50, 60)) for k in range(1, 7)])
    values[1, :10, :10] = values[:, -5:, -5:] = np.nan
    return values


@pytest.mark.parametrize("method", ["clark", "juvela"])
def test_the_template_weighs_each_channel_by_its_intensity(device, cube, method):
    header = header_of(CROTA2=30.0, CRVAL2=0.0, **VELOCITY)
    options = {"method": method, "device": device, "fill": 0, **SMALL}
    found = etendue.rht(cube, header=header, dust_template=True, spectra=True, **options)
    plain = etendue.rht(cube, **options)
    assert_array_equal(found.backprojection, plain.backprojection)
    rows, expected = found.spectra, np.zeros(cube.shape, complex)
    turns = np.exp(2j * (found.theta - np.radians(30)))
    expected[rows.channel, rows.hj, rows.hi] = rows.hthets @ turns / rows.hthets.sum(1)
    blank = np.where(np.isnan(cube).all(0), np.nan, 0.4)
    assert_allclose(found.template_i, np.nansum(cube, 0) * blank, atol=1e-6)
    assert_allclose(
        found.template_q + 1j * found.template_u, np.nansum(cube * expected, 0) * blank, atol=1e-3
    )


def test_dask_gives_the_same(cube):
    options = {"header": header_of(**GRIDS["polar"], **VELOCITY), "signal_mask": cube[0] > 0.8}
    options |= {"dust_template": True, "stokes": True, "device": "cpu", **SMALL}
    lazy, expected = (
        etendue.rht(each, **options) for each in (da.from_array(cube, (4, 30, 35)), cube)
    )
    for name in ("backprojection", "q", "u", "template_i", "template_q", "template_u"):
        assert isinstance(getattr(lazy, name), da.Array)
        assert_allclose(getattr(lazy, name), getattr(expected, name), atol=3e-3, err_msg=name)


def test_a_range_of_binned_channels_and_a_smoothed_template(cli, tmp_path, cube):
    header = header_of(BUNIT="K", **VELOCITY)
    fits.writeto(tmp_path / "c.fits", cube, header)
    flags = "-w 11 -s 3 --dust-template --channels 2:5 --bin 2 --template-fwhm 6arcmin"
    assert "warning" not in cli("rht", "c.fits", *flags.split(), "--preview", "c.png").stderr
    binned = cube[2:].reshape(2, 2, 50, 60).mean(1)
    sharp = 0.8 * etendue.rht(binned, header=header_of(), dust_template=True, **SMALL).template_q
    sums, weights = (
        ndimage.gaussian_filter(each, 6 / 2.35482, mode="constant")
        for each in (np.nan_to_num(sharp), 1.0 * np.isfinite(sharp))
    )
    with fits.open(tmp_path / "c_rht.fits") as file:
        assert_allclose(WCS(file[0].header).spectral.pixel_to_world_values([0, 1]), [-600, -1400])
        assert_allclose(file["TEMPLATE_Q"].data, sums / weights + 0 * sharp, atol=1e-4)
        assert file["TEMPLATE_Q"].header["BUNIT"] == "K km/s"
    assert_valid_fits(tmp_path / "c_rht.fits")


@pytest.mark.parametrize(("kind", "step"), [("VELOCITY", 500.0), ("VELO-LSR", 0.5)])
def test_a_velocity_without_a_unit_is_judged_by_its_step(kind, step):
    cube = np.random.default_rng(0).normal(5, 1, (3, 40, 40))
    header = fits.Header({"CTYPE3": kind, "CDELT3": step, "CRPIX3": 1.0})
    with pytest.warns(UserWarning, match="no CUNIT"):
        found = etendue.rht(cube, header=header, dust_template=True, **SMALL)
    assert_allclose(found.template_i, 0.5 * cube.sum(0), rtol=1e-5)


def test_stokes_planes_are_not_summed_as_channels():
    cubes = np.random.default_rng(0).normal(5, 1, (4, 3, 40, 40))
    header = fits.Header(VELOCITY | {"CTYPE4": "STOKES"})
    with pytest.raises(etendue.DataError, match="Stokes I alone"):
        etendue.rht(fits.PrimaryHDU(cubes, header), dust_template=True, **SMALL)
