"""`subtract` takes every chip of a mosaic."""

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
from tests.subtract.scenes import added, render, star_pair
from tests.support import assert_one_line, assert_valid_fits

SHAPE = (150, 170)
NEW = np.array([[60.3, 70.6, 2e4]])


@functools.cache
def chip(number):
    """A new star, and one that has moved."""
    pair = star_pair(SHAPE, 40, seed=10 + number)
    science = added(pair, np.r_[np.add(NEW, [10 * number, 0, 0]), [[120, 110, 1.4e4]]])
    return science, pair.reference + render(SHAPE, np.array([[120, 95, 2e4]]), 2.8)


def sky(number):
    cards = {"CTYPE1": "RA---TAN", "CRVAL1": 30.0, "CRPIX1": -200.0 * number, "CDELT1": -1e-4}
    return fits.Header(cards | {"CTYPE2": "DEC--TAN", "CRVAL2": 5.0, "CRPIX2": 1.0, "CDELT2": 1e-4})


def mosaic(role, names, numbers=(0, 1, 2), on_sky=False):
    parts = [fits.PrimaryHDU()]
    for name, number in zip(names, numbers, strict=True):
        header = sky(number) if on_sky else fits.Header()
        header["GAIN"] = (1.5, 6.0)[role]
        stem, _, version = name.partition(",")
        parts.append(fits.ImageHDU(chip(number)[role], header, stem, ver=int(version or 0) or None))
    return fits.HDUList(parts)


def test_each_chip_is_subtracted_as_it_would_be_alone(cli, tmp_path):
    names = ["SCI,1", "SCI,2", "SCI,4"]
    mosaic(0, names).writeto(tmp_path / "s.fits")
    mosaic(1, names[::-1], (2, 1, 0)).writeto(tmp_path / "r.fits")
    line = "subtract s.fits r.fits -o d.fits --catalog c.fits --preview p.png --json --device cpu"
    summary = json.loads(cli(*line.split()).stdout)
    assert [each["chip"] for each in summary["chips"]] == names
    assert_valid_fits(tmp_path / "d.fits")
    assert min(Image.open(tmp_path / "p.png").size) > 500
    rows = Table.read(tmp_path / "c.fits")
    assert summary["catalog"]["rows"] == len(rows)
    moved = rows[rows["partner"] >= 0]
    assert len(set(moved["chip"])) > 1
    assert_array_equal(rows["chip"][moved["partner"]], moved["chip"])

    files = tmp_path / "s.fits", tmp_path / "r.fits"
    whole = etendue.subtract(*files, catalog=True, device="cpu")
    alone = etendue.subtract(*files, catalog=True, hdu="SCI,4", device="cpu")
    assert_array_equal(fits.getdata(tmp_path / "d.fits", ("SCI", 4)), alone.difference)
    assert_array_equal(fits.getdata(tmp_path / "d.fits", ("VARIANCE", 4)), alone.variance)
    assert_array_equal(whole.chips["SCI,4"].score, alone.score)
    for column in ("flux", "partner"):
        assert_array_equal(whole.chips["SCI,4"].catalog[column], alone.catalog[column])
    assert_array_equal(whole.catalog["flux"], rows["flux"])
    assert_one_line(
        cli("convolve", "s.fits", "--kernel", "d.fits", "--hdu", "1", status=2), "3 chips"
    )
    matched = etendue.convolve(files[1], tmp_path / "d.fits", hdu="SCI,4")
    assert_array_equal(matched, etendue.convolve(chip(2)[1], alone.kernel))
    whole.preview(tmp_path / "q.png")
    assert (tmp_path / "q.png").read_bytes() == (tmp_path / "p.png").read_bytes()


def test_the_sky_pairs_chips_whatever_their_names_and_places_each_position(cli, tmp_path):
    mosaic(0, ["CCD1", "CCD2", "CCD3"], on_sky=True).writeto(tmp_path / "s.fits")
    mosaic(1, ["CCD1", "CCD2"], (1, 0), on_sky=True).writeto(tmp_path / "r.fits")
    ra, dec = WCS(sky(1)).pixel_to_world_values(NEW[0, 0] + 10, NEW[0, 1])
    (tmp_path / "p.txt").write_text(f"ra dec\n{ra} {dec}\n{ra} {dec + 1}\n")
    line = "subtract s.fits r.fits -o d.fits --catalog c.csv --positions p.txt --json"
    done = cli(*line.split())
    summary = json.loads(done.stdout)
    assert [each["reference_chip"] for each in summary["chips"]] == ["CCD2", "CCD1"]
    assert "chip CCD3 is left out: the reference does not cover it" in done.stderr
    assert "holds 1 of the 2 places in p.txt; the first of them is number 1," in done.stderr
    rows = Table.read(tmp_path / "c.csv")
    forced = rows[rows["flags"] & 64 > 0]
    assert list(forced["chip"]) == ["CCD2"]
    assert_allclose(forced["flux"], NEW[0, 2], rtol=0.06)

    (tmp_path / "p.txt").write_text("x y\n60 70\n")
    assert_one_line(cli(*line.split(), "-f", status=2), "any chip", "--hdu")
    fits.writeto(tmp_path / "one.fits", chip(0)[0], sky(0))
    assert "chip CCD2 is taken" in cli("subtract", "one.fits", "r.fits").stderr


def test_an_image_on_two_chips_of_the_reference_is_subtracted_whole(cli, tmp_path):
    pair = star_pair((200, 470), 150, seed=3)
    new = np.array([[100.4, 90.2, 2e4], [320.7, 110.5, 3e4]])
    fits.writeto(tmp_path / "s.fits", added(pair, new)[:, :400], sky(0))
    left = fits.ImageHDU(pair.reference[:, :230], sky(0), "CCD1")
    right = fits.ImageHDU(3 * pair.reference[:, 240:], sky(1.2), "CCD2")
    fits.HDUList([fits.PrimaryHDU(), left, right]).writeto(tmp_path / "r.fits")
    (tmp_path / "p.txt").write_text("x y\n320.7 110.5\n100.4 90.2\n")
    line = "subtract s.fits r.fits --align --matched -fo d.fits --catalog c.csv --json"
    summary = json.loads(cli(*line.split()).stdout)
    rows = Table.read(tmp_path / "c.csv")
    rows = rows[rows["flags"] == 0]
    assert_allclose(np.c_[rows["x"], rows["y"]], new[::-1, :2], atol=0.2)
    assert_allclose(rows["flux"], new[::-1, 2], rtol=0.06)
    with fits.open(tmp_path / "d.fits") as file:
        pulls = file[0].data / np.sqrt(file["VARIANCE"].data)
        for name in ("SCORE", "MATCHED"):
            assert np.isfinite(file[name].data[30:-30, 270:-30]).mean() > 0.95
        assert not file["MASK"].data[np.isfinite(pulls)].any()
    assert np.isnan(pulls[:, 230:240]).all()
    assert_allclose(summary["masked_fraction"], np.isnan(pulls).mean())
    for part in pulls[:, 130:230], pulls[:, 240:300]:
        assert_allclose(np.nanstd(part), 1, atol=0.08)
    cli(*line.split(), "--positions", "p.txt")
    assert_allclose(Table.read(tmp_path / "c.csv")["flux"][:2], new[::-1, 2], rtol=0.06)

    right.data = np.random.default_rng(0).normal(500, 20, right.shape).astype("f4")
    fits.HDUList([fits.PrimaryHDU(), left, right]).writeto(tmp_path / "r.fits", overwrite=True)
    assert "chip CCD2 is masked" in cli(*line.split()).stderr

    left.data, right.data = right.data, pair.reference[:, 240:]
    fits.HDUList([fits.PrimaryHDU(), left, right]).writeto(tmp_path / "r.fits", overwrite=True)
    assert "chip CCD1 is masked" in cli(*line.split()).stderr
    rows = Table.read(tmp_path / "c.csv")
    assert_allclose(rows["flux"][rows["flags"] == 0], new[1:, 2], rtol=0.06)


def test_a_dead_chip_is_named_and_chips_that_cannot_be_paired_are_refused():
    science = mosaic(0, ["A", "B"], (0, 1))
    science["A"].data = np.random.default_rng(0).normal(500, 20, SHAPE).astype("f4")
    with pytest.warns(UserWarning, match="chip A is left out"):
        result = etendue.subtract(science, mosaic(1, ["A", "B"], (0, 1)))
    assert list(result.chips) == ["B"]
    with pytest.raises(etendue.DataError, match="no chip of that name"):
        etendue.subtract(science, mosaic(1, ["C", "D"], (0, 1)))


@pytest.mark.filterwarnings("ignore:too few stars")
@pytest.mark.parametrize(("seed", "second"), [(0, 170), (1, 170), (2, 170), (3, 110)])
def test_a_narrow_part_on_another_chip_is_matched_by_its_few_stars(seed, second):
    """The chips abut, or overlap as a survey's tiles do."""
    pair = star_pair((150, 340), 90, seed=seed)

    def part(image, left, width):
        header = sky(0)
        header["CRPIX1"] = -left
        return fits.ImageHDU(image[:, left : left + width], header, f"AT{left}")

    reference = fits.HDUList(
        [fits.PrimaryHDU(), *(part(pair.reference, x, 170) for x in (0, second))]
    )
    result = etendue.subtract(part(pair.science, 50, 200), reference, align=True, device="cpu")
    pulls = (result.difference / np.sqrt(result.variance))[
        20:-20, 140 if second == 170 else 20 : -20
    ]
    assert np.isfinite(pulls).mean() > 0.9
    assert_allclose(np.nanstd(pulls), 1, atol=0.1)


@pytest.mark.parametrize("quarters", [False, True])
def test_chips_that_abut_leave_no_seam(quarters):
    """They differ in gain and sky, and the right ones are read from the other side."""
    pair = star_pair((260, 340), 220, seed=4)
    places = [(169.6, 60.3), (174.2, 129.4), (158.5, 200.7), (183.3, 225.1), (80.4, 130.6)]
    new = np.c_[places, np.full(len(places), 3e4)]
    parts = [fits.PrimaryHDU()]
    for top, bottom in [(0, 130), (130, 260)] if quarters else [(0, 260)]:
        left, right = sky(0), sky(0)
        left["CRPIX2"] = right["CRPIX2"] = 1.0 - top
        right["CRPIX1"], right["CDELT1"] = 341.0, 1e-4
        rows = pair.reference[top:bottom] * (1 + top / 500)
        parts.append(fits.ImageHDU(rows[:, :170], left, f"L{top}"))
        parts.append(fits.ImageHDU(3 * rows[:, :169:-1] - 700, right, f"R{top}"))
    science = fits.PrimaryHDU(added(pair, new), sky(0))
    how = {"align": True, "catalog": True, "device": "cpu"}
    whole = etendue.subtract(science, fits.PrimaryHDU(pair.reference, sky(0)), **how)
    result = etendue.subtract(science, fits.HDUList(parts), **how)
    pulls = result.difference / np.sqrt(result.variance)
    assert np.isfinite(pulls[25:-25, 25:-25][np.isfinite(whole.difference[25:-25, 25:-25])]).all()
    assert_allclose(np.nanstd(pulls[80:115, 160:180]), 1, atol=0.1)
    rows = result.catalog[(result.catalog["flags"] == 0) & (abs(result.catalog["snr"]) > 6)]
    rows = rows[np.argsort(rows["y"])]
    assert_allclose(np.c_[rows["x"], rows["y"]], sorted(places, key=lambda at: at[1]), atol=0.2)
    assert_allclose(rows["flux"], 3e4, rtol=0.06)
    forced = etendue.subtract(science, fits.HDUList(parts), positions=places, **how).catalog
    assert_array_equal(forced["flags"][: len(places)], 64)
    assert_allclose(forced["flux"][: len(places)], 3e4, rtol=0.06)


def test_chips_of_unlike_seeing_are_not_joined():
    sharp, soft = (star_pair((260, 340), 220, seed=4, fwhm=(4, each)) for each in (2.4, 3.6))
    right = sky(0)
    right["CRPIX1"] -= 170
    parts = [
        fits.PrimaryHDU(),
        fits.ImageHDU(sharp.reference[:, :170], sky(0), "L"),
        fits.ImageHDU(soft.reference[:, 170:], right, "R"),
    ]
    science = fits.PrimaryHDU(sharp.science, sky(0))
    result = etendue.subtract(science, fits.HDUList(parts), align=True, catalog=True)
    assert np.isnan(result.difference[:, 169:171]).all()
    assert (abs(result.catalog["snr"][result.catalog["flags"] == 0]) < 6).all()
