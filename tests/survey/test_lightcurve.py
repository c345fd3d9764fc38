"""`lightcurve` against the truth."""

import functools
import json

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import etendue
from tests.support import assert_one_line, assert_valid_fits
from tests.survey.scenes import PLACE, SHAPE, ZERO_POINT, magnitudes, night, sky_cards, stars

FLUXES = np.array([0, 0, 4e3, 2e4, 4e4, 2.5e4, 1e4, 3e3])
UNIT = 10 ** (-0.4 * (ZERO_POINT - 25))
FAILED, OTHER_FILTER, IS_REFERENCE = 4096, 8192, 16384
NIGHTS = [night(i, flux) for i, flux in enumerate(FLUXES, 1)]


@functools.cache
def template():
    return etendue.coadd([night(i).hdu(**sky_cards(night(i).shift)) for i in (0, 20, 21, 22)])


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def test_fluxes_zero_points_and_limits_are_true(device):
    found = etendue.lightcurve(
        [each.hdu() for each in NIGHTS],
        reference=template(),
        positions=[PLACE],
        calibration=magnitudes(),
        cutouts=True,
        device=device,
    )
    rows = found.table
    assert_array_equal(rows["mjd"], [each.mjd for each in NIGHTS])
    assert_array_equal(rows["flags"], 0)
    assert rms((rows["flux"] - UNIT * FLUXES) / rows["flux_err"]) < 1.7
    assert_allclose(rows["flux"].sum(), UNIT * FLUXES.sum(), rtol=0.025)
    clear = np.array([each.clear for each in NIGHTS])
    assert_allclose(rows["zero_point"], ZERO_POINT + 2.5 * np.log10(clear), atol=0.03)
    assert_array_equal(np.isnan(rows["mag"]), FLUXES == 0)
    assert_allclose(rows["mag"][4], ZERO_POINT - 2.5 * np.log10(FLUXES[4]), atol=0.04)
    assert_allclose(rows["limit"][:2], 25 - 2.5 * np.log10(5 * rows["flux_err"][:2]), atol=0.15)
    assert found.cutouts["difference"].shape == (8, 1, 41, 41)
    sums = found.cutouts["difference"][:, 0, 12:29, 12:29].sum((1, 2))
    assert_allclose(sums, clear * FLUXES, rtol=0.05, atol=1200)


@pytest.mark.filterwarnings("ignore:.*(residuals|poor fit)")
def test_what_is_constant_scatters_as_its_errors_say_even_if_frames_are_flawed():
    """Each star of the second series is off by 3%, as under a poor flat field."""
    rng = np.random.default_rng(0)
    y, x = np.indices(SHAPE)
    nearest = np.argmin(np.hypot(x[..., None] - stars()[:, 0], y[..., None] - stars()[:, 1]), -1)
    inner = stars()[(abs(stars()[:, :2] - np.divide(SHAPE[::-1], 2)) < 65).all(1), :2]
    for flaw in (0, 0.03):
        frames = []
        for each in NIGHTS:
            response = 1 + flaw * rng.standard_normal(len(stars()))[nearest]
            response = np.roll(response, np.round(each.shift[::-1]).astype(int), (0, 1))
            frames.append((each.pixels - each.sky) * response + each.sky)
        found = etendue.lightcurve(frames, reference=template(), positions=inner, gain=2)
        pulls = found.table["flux"] / found.table["flux_err"]
        assert np.mean(found.table["flags"] == 0) > 0.8
        assert 0.7 < rms(pulls[np.isfinite(pulls)]) < 1.25, flaw


def test_without_positions_or_a_reference_it_finds_what_varies():
    frames = [night(0).hdu(), *(each.hdu() for each in NIGHTS)]
    # An asteroid is in one frame alone.
    frames[3].data[40:60, 150:170] += (night(4, 2e4).pixels - night(4, 0).pixels)[80:100, 90:110]
    with pytest.warns(UserWarning, match="relative to a coadd of 5 frames"):
        found = etendue.lightcurve(frames)
    assert found.grid == "'frames[0]'"
    assert_allclose(found.positions, [PLACE], atol=0.2)
    misses = found.table["flux"] - np.r_[0, FLUXES]
    assert rms((misses - np.median(misses)) / found.table["flux_err"]) < 2


def test_the_whole_command(cli, tmp_path):
    """Places are on the sky, which only the reference knows. Some frames are ruined."""
    (tmp_path / "in").mkdir()
    for i, each in enumerate(NIGHTS[:5]):
        each.hdu(FILTER="ZTF_r").writeto(tmp_path / f"in/n{i}.fits")
    cloud = np.random.default_rng(0).normal(500, 20, SHAPE).astype("f4")
    fits.writeto(tmp_path / "in/n5.fits", cloud, fits.Header({"DATE-OBS": "2023-03-20T18:00:00"}))
    (tmp_path / "in/n6.fits").write_text("lost")
    template().write(tmp_path / "in/template.fits")
    sky = WCS(fits.Header(sky_cards())).pixel_to_world_values
    Table(sky([PLACE[0], -99], [PLACE[1], 9]), names=["ra", "dec"]).write(tmp_path / "p.csv")
    x, y, mag = magnitudes().T
    listed = Table([*sky(x, y), mag + 1, mag], names=["RAJ2000", "DEJ2000", "gmag", "rmag"])
    listed["rmag"][:2] = 99, mag[1] - 0.6
    listed.write(tmp_path / "s.csv")
    line = "lightcurve in --reference in/template.fits --positions p.csv --calibration s.csv"
    line += " -o c.fits --cutouts cut.fits --preview c.png --filter ZTF_r --json"
    assert len(json.loads(cli(*line.split()).stdout)["failed"]) == 1
    done = cli(*line.replace(" --filter ZTF_r", " -f --mag-column rmag").split())
    for word in ("measured 5 of 6", "n5.fits has no fluxes", "n6.fits has no", "1 of the 2 pos"):
        assert word in done.stderr
    assert_valid_fits(tmp_path / "c.fits")
    rows = Table.read(tmp_path / "c.fits", mask_invalid=False)
    assert_array_equal(rows["position"], [0, 1] * 7)
    assert_array_equal(rows["flags"], [0, 1] * 5 + [FAILED] * 4)
    assert rows["mjd"][10] == 60023.75
    assert np.isnan(rows["flux"][rows["flags"] != 0]).all()
    assert_allclose(rows["flux"][8], UNIT * FLUXES[4], rtol=0.04)
    assert_allclose([rows["x"][0], rows["y"][0]], PLACE, atol=1e-3)
    cutouts = fits.getdata(tmp_path / "cut.fits", "SCIENCE")
    assert_array_equal(np.isnan(cutouts).all((2, 3)).ravel(), rows["flags"] != 0)
    assert min(Image.open(tmp_path / "c.png").size) > 500


@pytest.mark.filterwarnings("ignore:fluxes in .* are relative")
def test_each_filter_has_its_own_template_and_magnitudes():
    frames = [night(i).hdu(FILTER="gr"[i % 2]) for i in range(6)] + [night(6).hdu(FILTER="i")]
    x, y, mag = magnitudes().T
    listed = {"x": x, "y": y, "g_mag": mag + 1, "r": mag}
    with pytest.warns(UserWarning, match="taken to be those of|no other frame") as told:
        found = etendue.lightcurve(frames, positions=[PLACE], calibration=listed)
    assert "'frames[0]'" in str(told[0].message)
    expected = [ZERO_POINT + 1 - i % 2 + 2.5 * np.log10(night(i).clear) for i in range(6)]
    assert_allclose(found.table["zero_point"][:6], expected, atol=0.04)
    assert found.table["flags"][6] == FAILED
    with pytest.warns(UserWarning), pytest.raises(etendue.DataError, match="several filters"):
        etendue.lightcurve(frames[:4], positions=[PLACE], calibration={"x": x, "y": y, "mag": mag})


@pytest.mark.parametrize(
    ("band", "wrong", "right", "chosen"),
    [
        ("R", ["rmag"], "Rmag", None),
        ("SDSS i'", ["I_MAG"], "i_MAG", None),
        ("clear", ["Rmag"], "rmag", "rmag"),
        ("ip", ["mag"], "imag", None),
        ("B", ["l", "b"], "mag", None),
    ],
)
def test_a_column_that_only_looks_like_the_filters_is_passed_over(band, wrong, right, chosen):
    x, y, mag = magnitudes().T
    listed = {"x": x, "y": y} | dict.fromkeys(wrong, mag + 0.4) | {right: mag}
    found = etendue.lightcurve(
        [NIGHTS[0].hdu(FILTER=band)],
        reference=template(),
        positions=[PLACE],
        calibration=listed,
        mag_column=chosen,
    )
    expected = ZERO_POINT + 2.5 * np.log10(NIGHTS[0].clear)
    assert_allclose(found.table["zero_point"], expected, atol=0.04)


def test_other_filters_and_the_reference_itself_are_flagged(tmp_path):
    for i, name in enumerate("rrg"):
        night(i).hdu(FILTER=name).writeto(tmp_path / f"n{i}.fits")
    with pytest.warns(UserWarning, match="frames have the filter 'g'"):
        found = etendue.lightcurve(
            tmp_path, reference=tmp_path / "n0.fits", positions=[PLACE], zero_point=ZERO_POINT
        )
    assert_array_equal(found.table["flags"], [IS_REFERENCE, 0, OTHER_FILTER])
    assert_allclose(found.table["zero_point"][1], 27 + 2.5 * np.log10(night(1).clear), atol=0.03)


@pytest.mark.parametrize(
    ("cards", "mjd"),
    [
        ({"JD": 2460000.75}, 60000.25),
        ({"DATE-OBS": "2023-02-25", "TIME-OBS": "06:00:00"}, 60000.25),
        ({"DATE-OBS": "2023-02-25", "OBSJD": 2460000.75}, 60000.25),
        ({"DATE-OBS": "25/02/23"}, np.nan),
        ({"DATE-OBS": "25/02/96", "UT": 6.0}, 50138.25),
        ({"DATE-OBS": "2023/02/25", "UTC": 21600.0}, 60000.25),
        ({"DATE-OBS": "2023-02-24T22:30:00-07:30"}, 60000.25),
        ({"DATE-OBS": "2023-02-25T07:00:00+0100"}, 60000.25),
        ({"DATE-OBS": "2023-02-25T06:00:00", "MJD": 60000}, 60000.25),
        ({"DATE-OBS": "2019-01-01T06:00:00", "MJD-OBS": 60000.0}, 60000),
        ({"DATE-OBS": "2023-02-25", "MJD-END": 60000.3, "MJD-STR": 60000.25}, 60000.25),
    ],
)
def test_dates_are_read_in_their_usual_forms(cards, mjd):
    blank = fits.PrimaryHDU(np.zeros((9, 9)), fits.Header(cards))
    with pytest.warns(UserWarning, match="has no fluxes"):
        found = etendue.lightcurve(
            [blank, NIGHTS[0].hdu()], reference=template(), positions=[PLACE]
        )
    assert_array_equal(found.table["mjd"][0], mjd)


def test_a_date_without_its_time_is_pointed_out():
    frame = fits.PrimaryHDU(NIGHTS[0].pixels, fits.Header({"DATE-OBS": "2023-02-25"}))
    with pytest.warns(UserWarning, match="no time of day"):
        found = etendue.lightcurve([frame], reference=template(), positions=[PLACE])
    assert found.table["mjd"][0] == 60000


START = {"DATE-OBS": "2023-02-25T06:00:00"}
HALF_DAYS = {"CTYPE3": "TIME", "CDELT3": 43200.0, "CRPIX3": 1.0}


def dates_of_cube(cards):
    cube = fits.PrimaryHDU(np.array([n.pixels for n in NIGHTS[:2]]), fits.Header(cards))
    return etendue.lightcurve(cube, reference=template(), positions=[PLACE]).table["mjd"]


@pytest.mark.parametrize(
    "cards",
    [
        START | HALF_DAYS,
        START | HALF_DAYS | {"MJDREF": 0.0, "CRVAL3": 1.7e9},
        START | {"CTYPE3": "UTC", "CD3_3": 12.0, "CUNIT3": "h"},
        START | {"CTYPE3": "TIME", "CDELT3": 720.0, "TIMEUNIT": "min"},
        START | {"AXNAME3": "t", "AXLEN3": 2, "AXSTEP3": 12.0, "AXUNIT3": "h"},
        START | {"FRMTIME": "100,43300"},
        HALF_DAYS | {"MJDREF": 60000.0, "CRVAL3": 64800.0, "CRPIX3": 2.0},
        HALF_DAYS | {"JDREFI": 2460000, "JDREFF": 0.75},
        HALF_DAYS | {"DATEREF": "2023-02-25T06:00:00"},
        {"CTYPE3": "MJD", "CDELT3": 0.5, "CRVAL3": 60000.25, "CRPIX3": 1.0},
        {"CTYPE3": "TIME", "CUNIT3": "days", "CDELT3": 0.5, "CRVAL3": 2460000.25},
    ],
)
def test_the_planes_of_a_cube_are_dated(cards):
    assert_allclose(dates_of_cube(cards), [60000.25, 60000.75], rtol=0, atol=1e-8)


@pytest.mark.parametrize("cards", [{}, {"CTYPE3": "TIME"}, HALF_DAYS | {"CTYPE3": "TIME-TAB"}])
def test_planes_without_times_are_pointed_out(cards):
    with pytest.warns(UserWarning, match="no time for each plane"):
        assert np.isnan(dates_of_cube(START | cards)).all()


def test_one_pixel_at_full_scale_is_saturated():
    pixels = night(1, 1e6).pixels
    frames = [np.minimum(pixels * top / pixels.max(), 65535).astype("u2") for top in (6e4, 6.6e4)]
    assert 0 < (frames[1] == 65535).sum() < 4
    found = etendue.lightcurve(frames, reference=template(), positions=[PLACE])
    assert_array_equal(found.table["flags"] != 0, [False, True])


def test_the_calibration_stars_correct_a_shifted_wcs():
    sky = WCS(fits.Header(sky_cards())).pixel_to_world_values
    x, y, mag = magnitudes().T
    place = dict(zip(("ra", "dec"), sky([PLACE[0]], [PLACE[1]]), strict=True))
    listed = dict(zip(("ra", "dec", "mag"), (*sky(x, y), mag), strict=True))
    reference = night(0).hdu(**sky_cards((0.9, -1.3)))
    with pytest.warns(UserWarning, match="WCS of .* was moved"):
        rows = etendue.lightcurve(
            [NIGHTS[4].hdu()], reference=reference, positions=place, calibration=listed
        ).table
    assert_allclose([rows["x"][0], rows["y"][0]], PLACE, atol=0.03)
    assert_allclose(rows["ra"], place["ra"], atol=1e-7, rtol=0)
    assert_allclose(rows["flux"], UNIT * FLUXES[4], rtol=0.03)


@pytest.mark.parametrize(("band", "column"), [("R", "rmag"), ("Ic", "mag_i"), ("g", "Gmag")])
def test_magnitudes_of_another_system_must_be_named(band, column):
    listed = dict(zip(("x", "y", column), magnitudes().T, strict=True))
    with pytest.raises(etendue.DataError, match=f"another system.*{column}"):
        etendue.lightcurve([NIGHTS[0].hdu(FILTER=band)], reference=template(), calibration=listed)


def test_wrong_lists_are_refused_before_the_work(cli, tmp_path):
    night(0).hdu().writeto(tmp_path / "r.fits")
    night(1).hdu().writeto(tmp_path / "n.fits")
    run = functools.partial(cli, "lightcurve", "n.fits", "--reference", "r.fits", status=1)
    lists = {
        "x y\n500 500\n": ("--positions", "no position"),
        "ra dec\n10 10\n": ("--positions", "the reference has no WCS"),
        "x y flux\n5 5 5\n": ("--calibration", "--mag-column"),
        "x y mag\n" + "".join(f"{y} {x} {m}\n" for x, y, m in magnitudes()): (
            "--calibration",
            "another grid or field",
        ),
    }
    for text, (flag, words) in lists.items():
        (tmp_path / "list.txt").write_text(text)
        assert_one_line(run(flag, "list.txt"), words)
    assert_one_line(run("-o", "c.tif", status=2), ".csv")
    assert_one_line(cli("lightcurve", "n.fits", status=1), "no other frame")
    assert "nothing varies" in run("--preview", "c.png", status=0).stderr
    assert len(Table.read(tmp_path / "n_lightcurve.csv")) == 0
