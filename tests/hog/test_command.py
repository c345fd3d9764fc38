"""The command, with files as observers have them, and the checks that Python shares with it."""

import json

import numpy as np
import pytest
from astropy import units
from astropy.io import fits
from astropy.nddata import CCDData
from astropy.wcs import WCS
from numpy.testing import assert_allclose, assert_array_equal

import etendue
from tests.hog.scenes import numbers, related
from tests.support import assert_one_line, assert_valid_fits, peak_memory

SKY = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRVAL1": 50.0, "CRVAL2": 30.0}
SKY |= {"CRPIX1": 20.0, "CRPIX2": 25.0, "CDELT1": -1 / 360, "CDELT2": 1 / 360}
VELOCITY = {"CTYPE3": "VELO-LSR", "CRVAL3": 5000.0, "CRPIX3": 3.0, "CDELT3": -250.0}
FREQUENCY = {"CTYPE3": "FREQ", "CRVAL3": 1e11, "CRPIX3": 1.0, "CDELT3": 1e5, "RESTFRQ": 1e11}


@pytest.fixture
def save(tmp_path):
    def write(name, pixels, **cards):
        kept = [(key, value) for key, value in (SKY | cards).items() if value is not None]
        fits.writeto(tmp_path / name, pixels, fits.Header(kept), overwrite=True)

    return write


@pytest.fixture
def maps(save):
    a, b = related(0, (50, 60))
    save("a.fits", a)
    save("b.fits", b)
    return a, b


def summary(cli, *arguments):
    return json.loads(cli("hog", *arguments, "--json").stdout)


def assert_png(path):
    assert path.read_bytes().startswith(b"\x89PNG")


def test_a_pair(cli, tmp_path, save, maps, device):
    a, b = maps
    save("mask.fits", (a > 0.5).astype("u1"))
    save("w.fits", np.abs(b))
    flags = "--ksz 4 --mask1 mask.fits --weights w.fits --gradthres2 0.02 --mode wrap --bins 6"
    flags += " --blocks 2 --null-tests --noise1 0.1 --noise2 w.fits --nruns 2 --seed 7"
    flags += f" -o phi.fits --preview h.png --device {device}"
    found = summary(cli, "a.fits", "b.fits", *flags.split())
    options = {"ksz": 4, "mask1": a > 0.5, "weights": np.abs(b), "gradthres2": 0.02, "bins": 6}
    options |= {"mode": "wrap", "blocks": 2, "null_tests": True, "angles": True, "device": device}
    expected = numbers(etendue.hog(a, b, noise1=0.1, noise2=np.abs(b), nruns=2, seed=7, **options))
    phi, header = fits.getdata(tmp_path / "phi.fits", header=True)
    assert_array_equal(phi, expected.pop("phi"))
    del expected["cos2phi"]
    for name, value in expected.items():
        assert_array_equal(found[name], value, name)
    assert_array_equal(fits.getdata(tmp_path / "phi.fits", "BLOCKS"), expected["blocks"])
    assert (header["BUNIT"], header["KSZ"], header["CRVAL1"]) == ("rad", 4, 50)
    assert_valid_fits(tmp_path / "phi.fits")
    assert_png(tmp_path / "h.png")


def test_a_pair_prints_its_statistics_and_writes_nothing(cli, tmp_path, maps):
    lines = dict(line.split() for line in cli("hog", "a.fits", "b.fits").stdout.splitlines())
    assert float(lines["V"]) == pytest.approx(etendue.hog(*maps).V, rel=1e-5)
    assert lines["ngood"] == "3000"
    assert len(list(tmp_path.iterdir())) == 2


def test_cubes_carry_their_velocities(cli, tmp_path, save):
    a, b = related(1, (40, 50), (7, 5))
    save("a.fits", a, **VELOCITY)
    save("b.fits", b[None], **FREQUENCY, CTYPE4="STOKES")
    flags = "--ksz 3 --channels1 1::2 --channels2 :3 --blocks 2 --preview v.png"
    found = summary(cli, "a.fits", "b.fits", *flags.split())
    expected = etendue.hog(a[1::2], b[:4], ksz=3, blocks=2)
    with fits.open(tmp_path / "a_hog.fits") as file:
        assert_array_equal(file[0].data, expected.V)
        for name in numbers(expected).keys() - {"sigma"}:
            assert_array_equal(file[name].data, getattr(expected, name), name)
        ends = WCS(file["V"].header).wcs_pix2world([[0, 0], [3, 2]], 0)
    assert_allclose(ends, [[0, 5250], [-3e-6 * 299792458, 4250]], atol=1e-6)
    i, j = np.unravel_index(expected.significance.argmax(), (3, 4))
    assert (found["V"], found["channel1"], found["channel2"]) == (expected.V[i, j], 1 + 2 * i, j)
    assert_valid_fits(tmp_path / "a_hog.fits")
    assert_png(tmp_path / "v.png")


def test_a_map_against_a_cube_and_against_one_channel(cli, tmp_path, save, maps):
    cube = related(0, (50, 60), (4, 1))[0]
    save("cube.fits", cube, **VELOCITY)
    cli("hog", "a.fits", "cube.fits", "-o", "v.fits", "--preview", "v.png")
    assert_array_equal(fits.getdata(tmp_path / "v.fits", "V"), etendue.hog(maps[0], cube).V)
    found = summary(cli, "cube.fits", "a.fits", "--channels1", 2, "-o", "phi.fits")
    assert found["V"] == etendue.hog(cube[2], maps[0]).V
    assert WCS(fits.getheader(tmp_path / "phi.fits")).naxis == 2
    assert_valid_fits(tmp_path / "phi.fits")


@pytest.mark.unsanitized
def test_cubes_larger_than_memory(tmp_path, save):
    a, b = related(2, (512, 512), (4, 2))
    save("a.fits", np.tile(a, (30, 1, 1)))
    save("b.fits", b)
    flags = "--ksz 3 --memory 60M --device cpu -o v.fits"
    assert peak_memory("hog", "a.fits", "b.fits", *flags.split(), cwd=tmp_path) < 60 << 20
    expected = np.tile(etendue.hog(a, b, ksz=3).V, (30, 1))
    assert_allclose(fits.getdata(tmp_path / "v.fits"), expected, rtol=1e-6)


NO_CDELT = {"CDELT1": None, "CDELT2": None}
SAME_GRID = [
    {},
    NO_CDELT | {"CD1_1": -1 / 360, "CD2_2": 1 / 360},
    {"CDELT1": -10.0, "CDELT2": 10.0, "CUNIT1": "arcsec", "CUNIT2": "arcsec"}
    | {"CRVAL1": 180000.0, "CRVAL2": 108000.0},
    {"CDELT1": 1.0, "CDELT2": 1.0, "PC1_1": -1 / 360, "PC2_2": 1 / 360},
    {"CRPIX2": 35.0, "CRVAL2": 30 + 10 / 360},
    {"CTYPE1": "RA---SIN", "CTYPE2": "DEC--SIN"},
    {"EQUINOX": 0.0},
    {"RADESYS": "ICRS", "EPOCH": 2015.5},
    {"CTYPE1": "RA---CAR", "CTYPE2": "DEC--CAR", "EQUINOX": "J2000"},
    dict.fromkeys(SKY),
]


@pytest.mark.parametrize("cards", SAME_GRID)
def test_angular_scales_on_one_grid_however_it_is_spelt(cli, save, maps, cards):
    save("a.fits", maps[0], **cards)
    expected = pytest.approx(etendue.hog(*maps, ksz=3).V, rel=1e-6)
    assert summary(cli, "a.fits", "b.fits", "--ksz", "30arcsec")["V"] == expected


@pytest.mark.parametrize(
    "cards",
    [
        {"CRPIX1": 20.5},
        {"CRPIX1": np.float32(25)},
        {"CRVAL2": 30.01},
        {"CDELT1": 1 / 360},
        {"CROTA2": 2.0},
        {"PC01_02": 0.1},
        {"PC001002": 0.1},
    ],
)
def test_grids_that_disagree_are_brought_together(maps, cards):
    with pytest.warns(match="'second' was resampled on the grid of 'first'"):
        assert etendue.hog(*maps, header1=SKY, header2=SKY | cards).ngood < 3000
    unmoved = etendue.hog(*maps, header1=SKY, header2=SKY | cards, ignore_wcs=True)
    assert unmoved.V == etendue.hog(*maps).V


@pytest.mark.parametrize(
    ("cards", "words"),
    [
        ({"EQUINOX": "B1950"}, "no part"),
        ({"CTYPE1": "GLON-TAN", "CTYPE2": "GLAT-TAN"}, "no part"),
        ({"CTYPE1": "ELON-TAN", "CTYPE2": "ELAT-TAN"}, "not on one grid"),
        ({"CTYPE1": "OFFSET", "CTYPE2": "VRAD"}, "not on one grid"),
    ],
)
def test_grids_that_cannot_be(cli, save, maps, cards, words):
    save("c.fits", maps[1], **cards)
    assert_one_line(cli("hog", "a.fits", "c.fits", status=1), "c.fits", words, "--ignore-wcs")
    assert_one_line(cli("hog", "a.fits", "b.fits", "--mask2", "c.fits", status=1), "c.fits")
    assert summary(cli, "a.fits", "c.fits", "--ignore-wcs")["V"] == etendue.hog(*maps).V


def test_angular_scales_in_python(maps):
    header = fits.Header(SKY)
    for scale in ("0.5'", "0.5 arcmin", 30 * units.arcsec):
        assert etendue.hog(*maps, sigma=scale, header2=header).sigma == pytest.approx(3)
    with pytest.raises(etendue.DataError, match="no header"):
        etendue.hog(*maps, ksz="30arcsec")
    oblong = SKY | {"CDELT2": 4 / 360}
    assert etendue.hog(*maps, sigma="30arcsec", header1=oblong).sigma == pytest.approx(1.5)


def test_the_unit_of_ccd_data_is_followed(maps):
    a, b = maps
    found = etendue.hog(a, CCDData(np.degrees(b), unit="deg"), field="angle")
    assert_allclose(found.V, etendue.hog(a, b, field="angle").V, atol=1e-4)


@pytest.mark.parametrize("channels", [[0, 2], np.array([0, 1, 2])])
def test_a_list_of_channels_is_not_taken_for_a_range(maps, channels):
    with pytest.raises(ValueError, match="first, last"):
        etendue.hog(np.stack([maps[0]] * 3), maps[1], channels1=channels)


def test_the_rhts_other_results_as_a_field(cli, tmp_path, save):
    y, x = np.indices((90, 90))
    save("stripes.fits", 2 + np.sin(0.5 * x + 0.25 * y), POLCCONV="COSMO")
    rht = ["rht", "stripes.fits", "-w", 15, "-s", 5]
    cli(*rht, "--stokes", "-o", "rht.fits")
    flags = "--hdu2 Q --stokes-u rht.fits --hdu3 U"
    assert summary(cli, "stripes.fits", "rht.fits", *flags.split())["VoverVmax"] < -0.95
    cli(*rht, "--drht", "-o", "drht.fits")
    assert_one_line(cli("hog", "stripes.fits", "drht.fits", "--angle", status=1), "--drht")


def test_vector_fields(cli, tmp_path, save, maps):
    a, b = maps
    u = np.roll(b, 9) - 1
    save("u.fits", u)
    save("cosmo.fits", u, POLCCONV="COSMO")
    save("degrees.fits", np.degrees(u), BUNIT="deg")
    for flags, second, field in [
        ("b.fits --vy u.fits", (b, u), "components"),
        ("b.fits --stokes-u u.fits --convention IAU", (b, u), "stokes_iau"),
        ("b.fits --stokes-u cosmo.fits", (b, u), "stokes_healpix"),
        ("degrees.fits --angle", u, "angle"),
    ]:
        expected = etendue.hog(a, second, field=field, angles=True, header1=SKY)
        found = summary(cli, "a.fits", *flags.split(), "-fo", "phi.fits")
        assert found["V"] == pytest.approx(expected.V, abs=1e-4)
        assert_allclose(fits.getdata(tmp_path / "phi.fits", "COS2PHI"), expected.cos2phi, atol=1e-5)


@pytest.mark.parametrize("method", ["clark", "juvela"])
def test_the_rhts_filaments_run_across_the_gradient(cli, tmp_path, save, method):
    y, x = np.indices((90, 90))
    save("stripes.fits", 2 + np.sin(0.5 * x + 0.25 * y))
    cli("rht", "stripes.fits", "-w", 15, "-s", 5, "--method", method, "-o", "rht.fits")
    found = summary(cli, "stripes.fits", "rht.fits", "--angle")
    assert found["VoverVmax"] < -0.95
    assert found["ngood"] == np.count_nonzero(fits.getdata(tmp_path / "rht.fits") > 0)
    assert summary(cli, "stripes.fits", "rht.fits", "--hdu2", "ANGLE")["V"] == found["V"]


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        ("small.fits", 1, "60 x 50 and 60 x 49"),
        ("b.fits --mask1 small.fits", 1, "mask1 is 60 x 49"),
        ("b.fits --gradthres1 99 -o out.fits", 1, "no pixel is usable"),
        ("b.fits --weights b.fits", 1, "not negative"),
        ("b.fits --weights 0", 2, "weights must be above 0"),
        ("b.fits --noise1=-1", 2, "noise1 must be"),
        ("b.fits --ksz 3 --sigma 1", 2, "not both"),
        ("b.fits --ksz 3furlongs", 2, "90arcsec"),
        ("b.fits --ksz 1arcsec", 2, "check its units"),
        ("b.fits --ksz nan", 2, "ksz must be"),
        ("b.fits --ksz 30arcsec --pxsz 10", 2, "not both"),
        ("b.fits --nruns 5", 2, "needs a noise level"),
        ("b.fits --rotatepol", 2, "need a vector field"),
        ("b.fits --stokes-u a.fits", 2, "--convention"),
        ("b.fits --vy a.fits --angle", 2, "only one"),
        ("b.fits --blocks 51", 2, "cannot make 51 blocks"),
        ("cube.fits --channels2 1:3", 2, "within 0 to 2"),
        ("cube.fits --channels2 1-2", 2, "FIRST:LAST"),
        ("cube.fits --channels2 0:2:0", 2, "steps of 0"),
        ("cube.fits --bins 9", 2, "one pair"),
        ("b.fits -fo b.fits", 2, "is an input"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(
    cli, tmp_path, save, maps, flags, status, words
):
    save("small.fits", maps[0][1:], **dict.fromkeys(SKY))
    save("cube.fits", np.stack([maps[0]] * 3))
    assert_one_line(cli("hog", "a.fits", *flags.split(), status=status), words)
    assert len(list(tmp_path.iterdir())) == 4


@pytest.mark.parametrize(
    ("axes", "first"), [(("VRAD", "STOKES"), "0:2"), (("STOKES", "VRAD"), "0:8:4")]
)
def test_stokes_planes_are_not_taken_for_channels(axes, first):
    shape = [4 if name == "STOKES" else 3 for name in axes[::-1]]
    pixels = np.random.default_rng(0).normal(size=(*shape, 40, 50))
    cube = fits.PrimaryHDU(pixels, fits.Header(dict(zip(("CTYPE3", "CTYPE4"), axes, strict=True))))
    with pytest.raises(etendue.DataError, match=f"4 Stokes planes.*channels2 {first}$"):
        etendue.hog(pixels[0, 0], cube)
    chosen = tuple(map(int, first.split(":")))
    intensity = pixels[0] if axes[1] == "STOKES" else pixels[:, 0]
    found, expected = (
        etendue.hog(pixels[0, 0], cube, channels2=chosen),
        etendue.hog(pixels[0, 0], intensity),
    )
    np.testing.assert_array_equal(found.V, expected.V)
