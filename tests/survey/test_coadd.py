"""`coadd` on files."""

import json
from contextlib import nullcontext

import numpy as np
import pytest
from astropy.io import fits
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import etendue
from tests.subtract.scenes import render, star_pair
from tests.support import assert_one_line, assert_valid_fits, peak_memory
from tests.survey.scenes import GAIN, SHAPE, night, sky_cards, stars


def save(folder, count, **cards):
    folder.mkdir(exist_ok=True)
    for i in range(count):
        night(i).hdu(**sky_cards(night(i).shift), **cards).writeto(folder / f"n{i}.fits")


def test_frames_that_cannot_be_used_are_named_and_left_out(cli, tmp_path):
    save(tmp_path / "in", 5, FILTER="r", BUNIT="adu", RDNOISE=5.0)
    good = etendue.coadd(tmp_path / "in", device="cpu")  # An open GPU would round otherwise.
    noise = np.random.default_rng(0).normal(500, 20, SHAPE).astype("f4")
    fits.writeto(tmp_path / "in/cloud.fits", noise)
    fits.writeto(tmp_path / "in/elsewhere.fits", star_pair(SHAPE, 60, fwhm=(4, 2)).reference)
    (tmp_path / "in/short.fits").write_bytes((tmp_path / "in/n1.fits").read_bytes()[:20000])
    for _ in range(2):  # The second run finds the first's files in the folder.
        done = cli("coadd", "in", "-o", "in/c.fits", "--preview", "in/c.png", "--json", "-f")
    summary = json.loads(done.stdout)
    assert summary["grid"] == "in/n0.fits"
    bad = ["in/cloud.fits", "in/elsewhere.fits", "in/short.fits"]
    assert [each["file"] for each in summary["left_out"]] == bad
    assert all(f"{name} is left out" in done.stderr for name in bad)
    assert_valid_fits(tmp_path / "in/c.fits")
    with fits.open(tmp_path / "in/c.fits") as parts:
        assert_array_equal(parts[0].data, good.image)
        header = parts[0].header
        assert (header["NCOMBINE"], header["IMCMB005"], header["CRPIX1"]) == (5, "n4.fits", 90)
        assert 2 * GAIN < header["GAIN"] < 5 * GAIN
        assert "RDNOISE" not in header
        assert parts["VARIANCE"].header["BUNIT"] == "(adu)**2"
        assert parts["COUNT"].data.max() == 5
    assert_one_line(cli("coadd", *bad[::2], status=1), "no frame can be used", "cloud")
    assert "input" in cli("coadd", "in", "-o", "in/n1.fits", "-f", status=2).stderr


def test_filters_are_not_mixed_unasked(cli, tmp_path):
    for i, name in enumerate("grgr"):
        night(i).hdu(FILTER=name).writeto(tmp_path / f"n{i}.fits")
    assert_one_line(cli("coadd", "n*.fits", status=1), "'g', 'r'", "--filter")
    assert_one_line(cli("coadd", "n*.fits", "--filter", "i", status=1), "no frame has the filter i")
    assert len(etendue.coadd(tmp_path, filter="r").frames) == 2
    assert len(etendue.coadd(tmp_path, filter="any").frames) == 4


def test_frames_of_any_shape_turn_and_pixel_size_go_onto_the_grid():
    binned = night(1).pixels[:, :-1].reshape(95, 2, -1, 2).sum((1, 3))
    frames = [binned, np.rot90(night(2).pixels)[20:], night(3).pixels[::-1]]
    found = etendue.coadd(frames, grid=night(0).pixels)
    assert found.image.shape == SHAPE
    assert_allclose(found.frames["scale"], [night(i).clear for i in (1, 2, 3)], rtol=0.04)
    assert abs(np.nanmedian(found.image)) < 4


@pytest.mark.parametrize("fine", [1, 3])
def test_a_binned_frame_is_not_the_grid_of_finer_ones(fine):
    binned = night(4).pixels[:, :-1].reshape(95, 2, -1, 2).sum((1, 3))
    found = etendue.coadd([binned, *(night(i).pixels for i in range(fine))])
    assert found.image.shape == SHAPE
    assert len(found.frames) == fine + 1


def test_a_mask_for_all_frames_adds_to_the_flags_of_each(tmp_path, device):
    hits, detector = np.zeros((2, *SHAPE), np.uint8)
    hits[70:82, 70:82] = detector[100:140, 100:140] = 1
    for i in range(3):
        parts = [night(i).hdu(), fits.ImageHDU(hits * (i == 0), name="DQ")]
        fits.HDUList(parts).writeto(tmp_path / f"n{i}.fits")
    how = {"mask": detector, "grid": tmp_path / "n0.fits", "device": device}
    found = etendue.coadd(tmp_path, **how)
    assert (found.count[76, 76], found.count[120, 120]) == (2, 0)
    assert etendue.coadd(tmp_path, mask_hdu="none", **how).count[76, 76] == 3


def test_masks_come_from_one_file_or_from_each_frames_own(tmp_path):
    mask = np.zeros(SHAPE, np.uint8)
    mask[50:100, 50:100] = 1
    for i in range(3):
        parts = [night(i).hdu(), fits.ImageHDU(mask * (i == 1), name="DQ")]
        fits.HDUList(parts).writeto(tmp_path / f"n{i}.fits")
    assert etendue.coadd(tmp_path, mask_hdu="DQ").count[75, 75] == 2
    with pytest.warns(UserWarning, match="DQ flags 6%"):
        assert etendue.coadd(tmp_path, mask=mask).count[75, 75] == 0
    with pytest.raises(etendue.DataError, match=r"no frame can be used.*BPM"):
        etendue.coadd(tmp_path, mask_hdu="BPM")


def test_a_chip_takes_its_own_mask(tmp_path):
    masks = np.zeros((2, *SHAPE), np.uint8)
    masks[0, 30:60, 30:60] = masks[1, 100:130, 100:130] = 1

    def write(name, **layers):
        parts = [
            fits.ImageHDU(two[i], name=n, ver=i + 1) for n, two in layers.items() for i in (0, 1)
        ]
        fits.HDUList([fits.PrimaryHDU(), *parts]).writeto(tmp_path / name)

    write("bad.fits", SCI=masks, DQ=masks)
    for i in range(3):
        write(f"n{i}.fits", SCI=[night(i).pixels] * 2, DQ=masks)
    bad = {"mask": tmp_path / "bad.fits"}
    for hdu, flags in ("SCI,2", bad), ("SCI,2", bad | {"mask_hdu": "DQ"}), (2, {"mask_hdu": "DQ"}):
        is_unasked = "mask_hdu" not in flags
        with pytest.warns(UserWarning, match="DQ flags 2%") if is_unasked else nullcontext():
            count = etendue.coadd(str(tmp_path / "n*.fits"), hdu=hdu, **flags).count
        assert (count[45, 45], count[115, 115]) == (3, 0)


@pytest.mark.unsanitized
def test_many_frames_stay_within_memory(tmp_path):
    tall = np.pad(night(1).pixels, ((0, 500), (0, 300)), constant_values=np.nan)
    tall[np.isnan(tall)] = np.random.default_rng(0).normal(600, 17, np.isnan(tall).sum())
    (tmp_path / "in").mkdir()
    for i in range(70):
        fits.writeto(tmp_path / f"in/{i}.fits", tall, fits.Header({"MJD-OBS": 60000.5 + i}))
    line = "coadd in --grid in/0.fits -o c.fits --memory 64M --device cpu"
    assert peak_memory(*line.split(), cwd=tmp_path) < 64 << 20 < 70 * tall.nbytes
    assert fits.getdata(tmp_path / "c.fits", "COUNT").max() == 70


@pytest.mark.parametrize(
    ("keyword", "others", "names"),
    [
        ("HIERARCH FPA.FILTER", {}, "'F090W', 'F115W'"),
        (
            "HIERARCH ESO INS FILT2 NAME",
            {"HIERARCH ESO INS FILT1 NAME": "OPEN"},
            "'F090W', 'F115W'",
        ),
        ("FILTER01", {}, "'F090W', 'F115W'"),
        ("FILTER2", {"FILTER1": "CLEAR1S"}, "'F090W', 'F115W'"),
        ("PUPIL", {"FILTER": "CLEAR"}, "'F090W', 'F115W'"),
        ("PUPIL", {"FILTER": "F150W2"}, "'F150W2+F090W', 'F150W2+F115W'"),
    ],
)
def test_a_filter_may_be_in_any_wheel(cli, tmp_path, keyword, others, names):
    for i, name in enumerate(["F090W", "F115W"]):
        night(i).hdu(**{keyword: name}, **others).writeto(tmp_path / f"n{i}.fits")
    assert_one_line(cli("coadd", "n*.fits", status=1), names, "--filter")
    cli("coadd", "n*.fits", "--filter", "any", "-o", "c.fits", "--device", "cpu")
    header = fits.getheader(tmp_path / "c.fits")
    assert header["FILTER"] == "mixed"
    assert keyword not in header


@pytest.mark.parametrize("smear", [[0.5, 1, 0.5], [1, 1, 1], [0, 1, 1]])
def test_smeared_hot_pixels_are_not_taken_for_stars(smear):
    rng = np.random.default_rng(5)
    hot = np.zeros(SHAPE)
    hot[tuple(rng.integers(0, SHAPE, (90, 2)).T)] = 10 ** rng.uniform(3, 4.2, 90)
    hot = ndimage.convolve(hot, np.outer(smear, smear))
    clean = etendue.coadd([night(i).pixels for i in range(4)]).frames
    found = etendue.coadd([night(i).pixels + hot for i in range(4)]).frames
    assert_allclose(found["fwhm"], clean["fwhm"], rtol=0.1)
    assert_allclose(found["scale"], clean["scale"], rtol=0.05)


def test_copies_and_maps_beside_the_frames_add_no_depth(tmp_path):
    save(tmp_path, 3)
    alone = etendue.coadd(tmp_path)
    for i in range(3):
        pixels, header = fits.getdata(tmp_path / f"n{i}.fits", header=True)
        fits.CompImageHDU(2 * pixels, header, quantize_level=4).writeto(tmp_path / f"p{i}.fits.fz")
        fits.writeto(tmp_path / f"n{i}_rms.fits", np.sqrt(pixels / GAIN))
    with pytest.warns(UserWarning, match="the same exposure as"):
        found = etendue.coadd(tmp_path)
    assert len(found.left_out) == 3
    assert_array_equal(found.variance, alone.variance)


def test_undithered_frames_of_one_date_are_no_copies():
    rng = np.random.default_rng(2)
    light = render(SHAPE, stars(), 3) + 500
    assert len(etendue.coadd(rng.poisson(light, (12, *SHAPE))).frames) == 12


def test_a_coadd_has_its_frames_dates_and_not_the_grids(tmp_path):
    grid = night(0).hdu(
        **{"DATE-OBS": "2020-05-31T06:00:00", "MJD-OBS": 59000.25, "HJD": 2459000.7, "OBJDEC": 20.5}
    )
    result = etendue.coadd([night(i).hdu() for i in (2, 1)], grid=grid)
    result.write(path := tmp_path / "a.fits")
    header = fits.getheader(path)
    assert header["MJD-OBS"] == night(1).mjd
    assert "DATE-OBS" not in header
    assert "HJD" not in header
    assert header["OBJDEC"] == 20.5
    curve = etendue.lightcurve([path], reference=grid, positions=[(50, 50)])
    mean = result.frames["weight"] @ [night(2).mjd, night(1).mjd]
    assert curve.table["mjd"] == pytest.approx([mean], abs=1e-6)
