"""Pixels, places, frames and Jacobians, against astropy."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.wcs import WCS, DistortionLookupTable
from numpy.testing import assert_allclose, assert_array_equal

import etendue
from etendue import _native
from tests.sky import headers
from tests.sky.headers import (
    FRAMES,
    SIDE,
    SURVEYS,
    astropys,
    astropys_world,
    degrees_apart,
    difference,
    images,
    plain,
    to_world,
    without,
)

PIXELS = np.random.default_rng(0).uniform(0, SIDE, (12, 2))
MILLIARCSECOND = 1 / 3.6e6
PRIOR_TPD = ["NAXES: 2", "OFFSET.1: 100", "OFFSET.2: 90", "TPD.FWD.4: 0.0001"]
LOOKUP = [("CPDIS1", "Lookup"), ("DP1", "EXTVER: 1"), ("DP1", "NAXES: 2"), ("DP1", "AXIS.1: 1")]


def drawn(survey):
    return [SURVEYS[survey](np.random.default_rng(seed)) for seed in range(3)]


@pytest.mark.parametrize("survey", SURVEYS)
def test_places_are_astropys_and_lead_back(survey):
    for cards in drawn(survey):
        expected = astropys_world(cards, PIXELS)
        assert degrees_apart(to_world(cards, PIXELS), expected).max() < 0.01 * MILLIARCSECOND
        assert_allclose(_native.sky_to_pixels(images(cards), expected.tolist()), PIXELS, atol=1e-5)


@pytest.mark.parametrize("survey", SURVEYS)
def test_the_jacobian_gives_the_length_and_position_angle_of_a_step(survey):
    cards, short = drawn(survey)[0], 0.002
    steps = np.array([[1, 0], [0, 1], [0.6, -0.8]])
    for pixel in PIXELS[:2]:
        places = SkyCoord(astropys_world(cards, [pixel, *(pixel + short * steps)]), unit="deg")
        angle = places[0].position_angle(places[1:]).rad
        length = places[0].separation(places[1:]).deg / short
        found = np.array(_native.sky_jacobian(images(cards), *pixel)) @ steps.T
        expected = length * [np.sin(angle), np.cos(angle)]
        assert_allclose(found, expected, atol=1e-4 * length.max())


@pytest.mark.parametrize("step", [1e-7, 1.0])
def test_the_jacobian_of_tiny_and_of_huge_pixels(step):
    found = _native.sky_jacobian(images(plain(centre=(359.0, 70.0), step=step)), 99, 89)
    assert_allclose(found, [[-step, 0], [0, step]], atol=1e-4 * step)


@pytest.mark.parametrize("source", FRAMES)
def test_maps_between_frames_are_astropys(source):
    rng = np.random.default_rng(1)
    for target in FRAMES.values():
        one = headers.turned(rng) | FRAMES[source]
        places = astropys(one).pixel_to_world(*PIXELS.T)
        centre = places[0].transform_to(astropys(plain(**target)).pixel_to_world(0, 0), False)
        two = plain(centre=(centre.spherical.lon.deg, centre.spherical.lat.deg), **target)
        found, warned = _native.sky_map(images(one), images(two), PIXELS.tolist())
        expected = np.transpose(astropys(two).world_to_pixel(places))
        assert_allclose(
            found, expected, rtol=0, atol=MILLIARCSECOND / headers.STEP, err_msg=str(target)
        )
        assert not warned


@pytest.mark.parametrize(
    ("odd", "clean"),
    [
        (plain(CUNIT1="Degrees", CUNIT2="DeG"), plain()),
        (headers.in_unit(plain(), "ArcSec", 3600), plain()),
        (plain(CTYPE1="ra---tan", CTYPE2="dec--tan"), plain()),
        (plain(CRVAL1="50.0", CDELT2="1D-3"), plain()),
        (plain(CTYPE3="VELO-F2V", CUNIT3="furlong", CDELT3=0.0, WCSAXES=3), plain()),
        (plain(CTYPE1A="GLON-XYZ", CRVAL1A=3.0), plain()),
        (plain(EQUINOX="B1950"), plain(RADESYS="FK4")),
        (plain(EQUINOX=0.0), plain()),
        (plain(PV2_1=0.0, PV2_2=0.0), plain()),
        (plain("TPV"), plain()),
        (plain(DQ1="good"), plain()),
        (plain("TAN-SIP", A_ORDER=2, A_2_0=1e-4, **headers.CUBE), plain(A_ORDER=2, A_2_0=1e-4)),
        (
            [*plain().items(), ("CPDIS1", "TPD"), *(("DP1", record) for record in PRIOR_TPD)],
            plain(A_ORDER=2, A_2_0=1e-4),
        ),
        (plain(PV1_1=1.01, PV2_1=1.01), plain(step=1.01e-3)),
        (plain("TPV", PV1_1=1.0, PV1_0=0.002), plain(CRPIX1=102.0)),
    ],
)
def test_odd_spellings_mean_what_clean_ones_do(odd, clean):
    assert_allclose(
        _native.sky_map(images(odd), images(clean), PIXELS.tolist())[0], PIXELS, atol=1e-6
    )
    assert difference(odd, clean) is None


def test_what_is_off_the_sky_is_nan_and_spoils_nothing_else():
    cards = plain("AIT", (0.0, 0.0), 2.0)
    pixels = np.random.default_rng(2).uniform(0, SIDE, (1500, 2))
    expected = astropys_world(cards, pixels)
    assert 0.2 < np.isnan(expected).mean() < 0.8
    assert_allclose(to_world(cards, pixels), expected, atol=1e-9)


@pytest.mark.parametrize(
    "cards", [plain("XYZ"), plain(CDELT2=0.0), plain(CUNIT1="m"), plain(CTYPE2="DEC--SIN")]
)
def test_an_unusable_wcs_is_named(cards):
    with pytest.raises(etendue.DataError, match="WCS cannot be used"):
        to_world(cards, PIXELS)
    found, warned = _native.sky_map(images(cards), images(plain()), PIXELS.tolist())
    assert not found
    assert "stars alone" in warned[0]
    assert "cannot be used" in difference(cards, plain())
    assert difference(cards, cards) is None


@pytest.mark.parametrize("record", ["-", "NAXES 2", "TPD..4: 1", "TPD.FWD.4: 0.1 2", 7])
def test_a_malformed_record_is_named_and_prints_nothing(capfd, record):
    with pytest.raises(etendue.DataError, match="DQ1 card is malformed"):
        to_world([*drawn("tpd")[0], ("DQ1", record)], PIXELS)
    assert not capfd.readouterr().out


@pytest.mark.parametrize("orders", ["3. 3. 92.", "3. 3. 0.", "3. 4. 2.", "3. x. 2."])
def test_an_iraf_polynomial_that_does_not_add_up_is_named(orders):
    cards = drawn("tnx")[0]
    cards["WAT2_001"] = cards["WAT2_001"].replace("3. 3. 2.", orders)[:68]
    with pytest.raises(etendue.DataError, match="WAT2 cards"):
        to_world(cards, PIXELS)


def test_headers_are_read_on_many_threads_at_once():
    every = [images(drawn(survey)[0]) for survey in SURVEYS]

    def work(cards):
        return _native.sky_to_world(cards, PIXELS.tolist())

    with ThreadPoolExecutor(8) as pool:
        assert_array_equal(list(pool.map(work, every * 10)), [work(cards) for cards in every] * 10)


LINEAR = {"CTYPE1": "X", "CTYPE2": "Y", "CDELT1": 2.0, "CDELT2": 2.0, "CRVAL1": 10.0}
LINEAR |= {"CUNIT1": "um", "CUNIT2": "um"}
SLICE = plain(CTYPE1="GLON-CAR", CTYPE2="VELO-LSR", CDELT2=500.0, CUNIT2="m/s")
WHOLE_SKY = plain("CAR", (0.0, 0.0), 180 / (SIDE - 1), CRPIX2=(SIDE + 1) / 2)
ECLIPTIC = plain(CTYPE1="ELON-TAN", CTYPE2="ELAT-TAN")
AXES_EXCHANGED = {"CD1_2": headers.STEP, "CD2_1": -headers.STEP}


@pytest.mark.parametrize(
    ("one", "two"),
    [
        (plain(step=1e-4), plain("ZEA", step=1e-4)),
        (plain(), plain(CRPIX1=100.08)),
        (plain(), plain(centre=(410.0, 30.0))),
        (plain(), plain(EQUINOX=2000.0)),
        (plain(), plain(LONPOLE=0.0, CROTA2=180.0)),
        (plain(), without(headers.swapped(plain()), "CDELT") | AXES_EXCHANGED),
        (plain("NCP"), plain("SIN", PV2_2=3**0.5)),
        (plain("AIT", (0.0, 0.0), 2.0), plain("AIT", (0.0, 0.0), 2.0, CRPIX1=100.01)),
        (WHOLE_SKY, WHOLE_SKY | {"EQUINOX": 2000.0}),
        (ECLIPTIC, ECLIPTIC | {"CRPIX1": 100.01}),
        (LINEAR, LINEAR | {"CUNIT1": "mm", "CDELT1": 0.002, "CRVAL1": 0.01}),
        (LINEAR, LINEAR | {"CRPIX1": 1.0, "CRVAL1": 12.0}),
        (SLICE, SLICE | {"CUNIT2": "KM/S", "CDELT2": 0.5, "CRVAL2": 0.03}),
        (plain(), {}),
    ],
)
def test_one_grid(one, two):
    assert difference(one, two) is None
    assert difference(two, one) is None


@pytest.mark.parametrize(
    ("one", "two", "why"),
    [
        (plain(), plain(CRPIX1=100.2), "0.2 pixels"),
        (plain("SIN", step=0.02), plain("SIN", step=0.02, PV2_2=1.0), "pixels apart"),
        (plain("SIN"), plain("SIN", LONPOLE=170.0), "pixels apart"),
        (plain(step=0.1), plain("ZEA", step=0.1), "pixels apart"),
        (plain(), plain(A_ORDER=2, A_2_0=1e-4), "1 pixels"),
        (plain(), plain(centre=(230.0, -30.0)), "pixels apart"),
        (plain(EQUINOX=2000.0), plain(EQUINOX=2001.0), "FK5 J2001"),
        (plain(), plain(EPOCH=1950.0), "FK4 B1950"),
        (plain(), ECLIPTIC, "ELON"),
        (plain(), LINEAR, "CTYPE1"),
        (LINEAR, LINEAR | {"CRVAL1": 11.0}, "0.5 pixels"),
        (LINEAR, LINEAR | {"CROTA2": 1.0}, "pixels apart"),
        (LINEAR, LINEAR | {"CUNIT1": "s"}, "CUNIT1"),
        (SLICE, SLICE | {"CTYPE2": "VELO-HEL"}, "CTYPE2"),
    ],
)
def test_two_grids(one, two, why):
    assert why in difference(one, two)
    assert difference(two, one)


def test_one_grid_in_two_frames():
    one = plain(step=1e-4)
    centre, north = astropys(one).pixel_to_world([99, 99], [89, 90]).galactic
    two = plain(centre=(centre.l.deg, centre.b.deg), step=1e-4, **FRAMES["galactic"])
    assert difference(one, two)
    assert difference(one, two | {"CROTA2": -centre.position_angle(north).deg}) is None


@pytest.mark.parametrize(("error", "size"), [(0.3, "up to 0.3 pixels"), (0.0, "does not give")])
def test_lookup_tables_that_are_lacking_are_not_passed_over(error, size):
    cards = [*plain().items(), *LOOKUP, ("CPERR1", error)]
    found, warned = _native.sky_map(images(plain()), images(cards), PIXELS.tolist())
    assert_allclose(found, PIXELS, atol=1e-6)
    assert size in warned[0]
    assert "lookup tables" in difference(cards, plain())
    assert difference(cards, [*cards, ("LONPOLE", 180.0)]) is None


def with_tables(seed, older):
    """A file as Hubble's are: a polynomial, and tables of the detector and of the optics."""
    rng = np.random.default_rng(seed)
    cards = plain(CTYPE1="RA---TAN-SIP", CTYPE2="DEC--TAN-SIP", A_ORDER=2, B_ORDER=2)
    wcs = astropys(cards | {"A_2_0": 3e-4, "A_1_1": -1e-4, "B_0_2": 2e-4})
    for name in ("cpdis1", "cpdis2") if older else ("cpdis1", "cpdis2", "det2im1", "det2im2"):
        table = rng.normal(0, 0.3, (5, 7)).astype("f4")
        place = rng.uniform(0, 2, 2), rng.uniform(0, 20, 2), rng.uniform(25, 40, 2)
        setattr(wcs, name, DistortionLookupTable(table, *place))
    hdus = wcs.to_fits(relax=True)
    if older:
        hdus[0].header["AXISCORR"] = 1
        nodes = fits.Header({"CRPIX1": 100.0, "CRVAL1": 100.0, "CDELT1": 1.0})
        hdus.append(fits.ImageHDU(rng.normal(0, 0.02, SIDE).astype("f4"), nodes, "D2IMARR"))
    return hdus


def with_extensions(hdus):
    stored = (
        each.header.tostring().encode() + each.data.astype(">f4").tobytes() for each in hdus[1:]
    )
    return [hdus[0].header.tostring(endcard=False), *("\0" + each.hex() for each in stored)]


@pytest.mark.filterwarnings("ignore:The use of ``AXISCORR``", "ignore:.*more axes")
@pytest.mark.parametrize(("seed", "older"), [(0, False), (1, False), (2, True)])
def test_lookup_tables_give_astropys_places(seed, older):
    hdus = with_tables(seed, older)
    cards, expected = with_extensions(hdus), WCS(hdus[0].header, hdus).all_pix2world(PIXELS, 0)
    found = np.array(_native.sky_to_world(cards, PIXELS.tolist()))
    assert degrees_apart(found, expected).max() < 0.01 * MILLIARCSECOND
    assert_allclose(_native.sky_to_pixels(cards, expected.tolist()), PIXELS, atol=1e-5)
    assert not _native.sky_map(cards, images(plain()), [])[1]
    assert _native.sky_difference(cards, cards, SIDE) is None
    assert "apart" in _native.sky_difference(cards, with_extensions(with_tables(9, older)), SIDE)


@pytest.mark.parametrize("damage", [{"NAXIS1": 10**9}, {"BITPIX": 16}, {"CDELT2": 0.0}])
def test_a_malformed_lookup_table_counts_as_lacking(damage):
    hdus = with_tables(0, older=False)
    hdus[1].header.update(damage)
    assert "lookup tables" in _native.sky_map(with_extensions(hdus), images(plain()), [])[1][0]


def test_a_lookup_table_after_the_matrix_is_refused():
    _, warned = _native.sky_map(images(plain()), images(plain(CQDIS1="Lookup")), [])
    assert "CQDIS1 asks for a lookup table" in warned[0]


def test_lookup_tables_too_small_to_matter():
    cards = plain(D2IMDIS1="Lookup", D2IMERR1=0.003)
    assert not _native.sky_map(images(plain()), images(cards), PIXELS.tolist())[1]
    assert difference(cards, plain()) is None
