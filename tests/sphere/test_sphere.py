"""The RHT of HEALPix maps: each back end against the twin, and the files that healpy knows."""

import functools
import json

import healpy
import numpy as np
import pytest
from astropy.io import fits
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import etendue
from tests.reference import sphere as twin
from tests.support import assert_kernels_compile_with_nvrtc, assert_one_line, assert_valid_fits

SIZES = {"wlen": "24deg", "fwhm": "12deg", "angles": 7}
rht = functools.partial(etendue.rht, device="cpu", **SIZES)


def directions(nside):
    return np.array(healpy.pix2vec(nside, np.arange(12 * nside**2))).T


@functools.cache
def waves(nside=16):
    normals = np.random.default_rng(nside).normal(size=(3, 12))
    return np.cos(0.5 * nside * directions(nside) @ normals + normals[0]).sum(1).astype(np.float32)


@functools.cache
def expected_of(nside, pixels):
    """For a window of so many pixels, and a mean of half as many."""
    wlen = pixels * healpy.nside2resol(nside)
    excess = waves(nside) - twin.local_mean(waves(nside).astype(float), wlen / 2)
    assert np.abs(excess).min() > 1e-5  # Or rounding would decide.
    return twin.transform(1.0 * (excess > 0), wlen, 0.6, 5)


def check(device, nside, pixels):
    power, stokes = expected_of(nside, pixels)
    found = etendue.rht(
        waves(nside), wlen=pixels, fwhm=pixels / 2, thresh=0.6, angles=5, device=device
    )
    assert_allclose(found.backprojection, power, atol=1e-4)
    assert_allclose(found.q + 1j * found.u, stokes, atol=1e-4)
    assert_allclose(
        (np.exp(2j * found.angle) * np.abs(stokes))[power > 1e-3], stokes[power > 1e-3], atol=1e-4
    )
    assert np.isnan(found.angle[power == 0]).all()


@pytest.mark.parametrize(("nside", "pixels"), [(4, 6), (11, 10), (68, 6)])
def test_against_the_twin(device, nside, pixels):
    check(device, nside, pixels)


def test_every_simd_target(simd_target):
    check("cpu", 68, 6)


def test_the_twins_mean_is_a_round_gaussian_at_the_pole_too():
    places, sigma = directions(32), np.radians(12) / 2.35482
    for pixel in (0, 30, 2000, 6000):
        distance = np.arccos(np.minimum(places @ places[pixel], 1))
        blob, wider = (
            np.exp(-0.5 * (distance / s) ** 2) / s**2 for s in (0.1, np.hypot(0.1, sigma))
        )
        assert_allclose(twin.local_mean(blob, np.radians(12)), wider, atol=0.03 * wider.max())


@pytest.mark.parametrize("pole", [(1, 0, 0), (0.6, 0.3, 0.74), (0, 0.1, 0.995)])
def test_a_great_circle_has_its_position_angle_everywhere(pole):
    places = directions(64)
    found = etendue.rht(np.exp(-0.5 * (places @ pole / 0.02) ** 2), device="cpu")
    crest = (np.abs(places @ pole) < 0.008) & (np.abs(places[:, 2]) < 0.9995)
    east = np.cross([0, 0, 1], places[crest])
    along = np.cross(pole, places[crest])
    expected = np.arctan2((along * east).sum(1), (along * np.cross(places[crest], east)).sum(1))
    assert np.degrees(np.abs(np.sin(found.angle[crest] - expected))).max() < 3
    assert found.summary["wlen_arcmin"] == pytest.approx(1200)


def test_nested_order_is_healpys_and_a_wrong_order_is_noticed():
    nested = healpy.reorder(waves(32), r2n=True)
    assert_array_equal(rht(nested, nest=True).angle, healpy.reorder(rht(waves(32)).angle, r2n=True))
    with pytest.warns(match="smoother as NESTED"):
        rht(nested)
    with pytest.warns(match="smoother as RING"):
        rht(waves(32), nest=True)


def test_what_is_missing_blocks_arcs_unless_it_is_a_small_hole(device):
    sky, height = waves(32), directions(32)[:, 2]
    whole = rht(sky, device=device)
    cut = rht(np.where(np.abs(height) < 0.2, np.nan, sky), device=device)
    assert not cut.backprojection[np.abs(height) < 0.39].any()
    far = np.abs(height) > 0.8
    assert_allclose(cut.backprojection[far], whole.backprojection[far], atol=1e-5)
    assert cut.summary["coverage"] == pytest.approx(0.74, abs=0.03)
    assert_array_equal(rht(sky, mask=np.abs(height) >= 0.2, device=device).angle, cut.angle)
    with pytest.warns(match="HEALPix's blank"):
        unseen = rht(np.where(np.abs(height) < 0.2, healpy.UNSEEN, sky), device=device)
    assert_array_equal(unseen.angle, cut.angle)

    holed = np.where(np.arange(len(sky)) % 397 == 0, np.nan, sky)
    assert rht(holed, device=device).summary["coverage"] == 1
    assert rht(holed, fill=0, device=device).summary["coverage"] < 0.8
    signal = rht(sky, signal_mask=height > 0, device=device)
    assert signal.summary["coverage"] == 1
    assert not signal.backprojection[height < 0].any()


@pytest.mark.parametrize(("scale", "level"), [(1e-25, 0), (1e25, 0), (1e-9, 2.7)])
def test_units_and_a_high_level_change_nothing(scale, level):
    found = rht(scale * waves().astype(float) + level)
    assert_allclose(found.backprojection, rht(waves()).backprojection, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("a.fits", {}),
        ("a.fits.gz", {"nest": True, "fits_IDL": False, "dtype": float}),
        ("a.fits", {"partial": True}),
    ],
)
def test_files(cli, tmp_path, name, how):
    nest = how.get("nest", False)
    sky = np.where(directions(16)[:, 0] > 0.9, healpy.UNSEEN, waves())
    sky = healpy.reorder(sky, r2n=True) if nest else sky
    columns = {"column_names": ["A", "B"], "column_units": "K", "coord": "G"}
    healpy.write_map(
        tmp_path / name, [sky * (sky < -1e9), sky], **columns | {"dtype": np.float32} | how
    )
    flags = "-w 24deg --fwhm 12deg --angles 7 --column b --dust-template -o r.fits --preview r.png"
    summary = json.loads(cli("rht", name, *flags.split(), "--json", "--device", "cpu").stdout)
    sky[sky < -1e9] = np.nan
    expected = rht(sky, nest=nest)
    maps, header = healpy.read_map(tmp_path / "r.fits", None, nest=None, h=True)
    for found, values in zip(
        maps, (expected.backprojection, expected.angle, expected.q, expected.u, sky), strict=False
    ):
        assert_allclose(found, values, rtol=1e-6)
    assert_allclose(maps[6] * maps[0], sky * maps[3], atol=1e-5)
    assert (dict(header)["ORDERING"], dict(header)["COORDSYS"]) == (
        "NESTED" if nest else "RING",
        "G",
    )
    assert summary["listed"] == expected.listed
    assert_valid_fits(tmp_path / "r.fits")


def test_python_takes_files_and_tables_and_draws_the_sky(tmp_path):
    places = directions(16)
    sky = waves() + 30 * (places @ healpy.ang2vec(90, 30, lonlat=True) > 0.97)
    healpy.write_map(
        tmp_path / "a.fits", healpy.reorder(sky, r2n=True), nest=True, dtype=np.float32
    )
    expected = healpy.reorder(rht(sky.astype(np.float32)).angle, r2n=True)
    with fits.open(tmp_path / "a.fits") as file:
        for given in (tmp_path / "a.fits", file, file[1]):
            assert_array_equal(rht(given).angle, expected)
    with pytest.warns(match="no line passed"):
        rht(tmp_path / "a.fits", thresh=1).preview(tmp_path / "a.png")
    picture = np.asarray(Image.open(tmp_path / "a.png").convert("L"), float)
    picture[:80, :80] = 0  # The key.
    y, x = np.nonzero(picture > 0.95 * picture.max())
    # Longitude 90 is to the left, and latitude 30 above.
    assert_allclose(
        [x.mean() / picture.shape[1], y.mean() / picture.shape[0]], [0.271, 0.298], atol=0.02
    )


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        ("a.fits -w 75arcmin", 2, "at nside 16"),
        ("a.fits -s 5", 2, "not for a HEALPix map"),
        ("a.fits --column Q", 1, "only T"),
        ("a.fits --mask small.fits", 1, "nside 8"),
        ("a.fits --memory 50K", 2, "allow"),
        ("cut.fits", 1, "truncated"),
        ("unordered.fits", 2, "--healpix"),
        ("flat.npy --fwhm 3", 2, "not for a flat map"),
        ("flat.npy --healpix ring", 1, "12 nside"),
    ],
)
def test_bad_input_gets_one_line(cli, tmp_path, flags, status, words):
    for name, nside in (("a", 16), ("small", 8), ("unordered", 8)):
        healpy.write_map(tmp_path / f"{name}.fits", waves(nside), dtype=np.float32)
    fits.delval(tmp_path / "unordered.fits", "ORDERING", ext=1)
    (tmp_path / "cut.fits").write_bytes((tmp_path / "a.fits").read_bytes()[:9000])
    np.save(tmp_path / "flat.npy", np.ones((90, 90)))
    assert_one_line(cli("rht", *flags.split(), "-o", "r.fits", status=status), words)
    assert not (tmp_path / "r.fits").exists()


def test_angles_are_sphericalrhts(shared):
    peer = np.load(shared / "field/sky/sphericalrht_nside64.npz")
    found = etendue.rht(peer["I"], device="cpu")
    theirs = (-peer["Q"] + 1j * peer["U"]) / peer["I"]
    strong = (peer["power"] > np.median(peer["power"][peer["power"] > 0])) & (np.abs(theirs) > 0.5)
    apart = np.angle(np.exp(2j * found.angle) * theirs.conj())[strong] / 2
    assert np.median(np.nan_to_num(np.degrees(np.abs(apart)), nan=90)) < 0.8


@pytest.mark.unsanitized
def test_kernels_compile_for_cuda():
    assert_kernels_compile_with_nvrtc("sphere/", lambda device: rht(waves(), device=device))


def test_a_table_may_have_the_whole_map_in_one_row(tmp_path):
    sky = healpy.ud_grade(waves(), 128).astype(np.float64)
    column = fits.Column("T", f"{sky.size}D", array=sky[None])
    table = fits.BinTableHDU.from_columns([column], fits.Header({"NSIDE": 128, "ORDERING": "RING"}))
    table.writeto(tmp_path / "a.fits")
    sizes = {"wlen": 9, "fwhm": 4, "angles": 2}
    assert_array_equal(rht(tmp_path / "a.fits", **sizes).angle, rht(sky, **sizes).angle)


def test_a_mask_must_be_in_the_maps_frame_and_hog_needs_a_flat_map(cli, tmp_path):
    healpy.write_map(tmp_path / "m.fits", waves(), coord="G")
    healpy.write_map(tmp_path / "k.fits", np.ones_like(waves()), coord="C")
    assert_one_line(cli("rht", "m.fits", "--mask", "k.fits", status=1), "COORDSYS C")
    assert_one_line(cli("hog", "m.fits", "m.fits", status=1), "HEALPix")


def test_a_bare_mask_is_in_the_order_that_nest_says(tmp_path):
    mask = healpy.pix2vec(16, np.arange(12 * 16**2))[0] > -0.5
    for name, values in ("m.fits", waves()), ("k.fits", mask.astype("f4")):
        healpy.write_map(tmp_path / name, healpy.reorder(values, r2n=True), nest=True)
    found = [
        etendue.rht(tmp_path / "m.fits", mask=each, wlen="20deg", fwhm="8deg").backprojection
        for each in (tmp_path / "k.fits", mask)
    ]
    assert_array_equal(*found)
