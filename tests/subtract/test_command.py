"""`etendue subtract`, on files."""

import json

import numpy as np
import pytest
from astropy.io import fits
from astropy.wcs import WCS
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import etendue
from tests.subtract import scenes
from tests.support import assert_one_line, assert_valid_fits, peak_memory


@pytest.fixture
def pair(tmp_path):
    pair = scenes.star_pair()
    cards = {"GAIN": 1.5, "BUNIT": "adu", "CTYPE1": "X", "CTYPE2": "Y"}
    cards |= {f"{name}{axis}": 7.0 for name in ("CRPIX", "CRVAL", "CDELT") for axis in (1, 2)}
    fits.writeto(tmp_path / "sci.fits", pair.science, fits.Header(cards))
    camera = {"GAIN": 100, "EGAIN": "6", "SATURATE": 0}
    fits.writeto(tmp_path / "ref.fits", pair.reference, fits.Header(camera))
    return pair


def test_the_output(cli, tmp_path, pair):
    flags = ["-o", "d.fits", "--preview", "d.png", "--json", "--device", "cpu"]
    summary = json.loads(cli("subtract", "sci.fits", "ref.fits", *flags).stdout)
    expected = etendue.subtract(
        pair.science, pair.reference, catalog=True, device="cpu", **scenes.CARDS
    )
    assert_valid_fits(tmp_path / "d.fits")
    with fits.open(tmp_path / "d.fits") as parts:
        assert [part.name for part in parts] == ["PRIMARY", "VARIANCE", "MASK", "KERNEL", "SCORE"]
        arrays = expected.difference, expected.variance, expected.mask, expected.kernel.coefficients
        for part, array in zip(parts, (*arrays, expected.score), strict=True):
            assert_array_equal(part.data, array)
        header = parts[0].header
        assert (header["CRPIX1"], header["BUNIT"], parts["KERNEL"].header["KERNVER"]) == (
            7,
            "adu",
            1,
        )
    assert header["CONVOLVE"] == summary["convolved"] == "reference"
    assert header["NSTAMPS"] == summary["stamps_used"] == len(expected.stamps)
    assert header["KERNSUM"] == summary["kernel_sum"] == expected.kernel_sum
    assert header["QUALITY"] == summary["quality"] == expected.quality
    width, height = Image.open(tmp_path / "d.png").size
    assert width > 3 * height

    cli("convolve", "ref.fits", "--kernel", "d.fits", "--subtract-from", "sci.fits", "-o", "c.fits")
    inside = np.s_[15:-15, 15:-15]
    assert_allclose(fits.getdata(tmp_path / "c.fits")[inside], expected.difference[inside], 0, 0.02)


def test_from_unaligned_exposures_to_a_catalogue(cli, tmp_path):
    pair = scenes.star_pair()
    sources = scenes.grid_of_sources(pair.science.shape, 90)
    science, reference = scenes.added(pair, sources), scenes.turned_reference(pair, (320, 350), 17)
    headers = scenes.sky_header((170, 150), 0, 1), scenes.sky_header((184, 154), 17, 1.03)
    headers[0].update(GAIN=1.5, BUNIT="adu")
    headers[1].update(GAIN=6)
    fits.writeto(tmp_path / "sci.fits", science, headers[0])
    fits.writeto(tmp_path / "ref.fits", reference, headers[1])
    ra, dec = WCS(headers[0]).all_pix2world(*sources[4, :2], 0)
    (tmp_path / "at.csv").write_text(f"name,RA,Dec\nSN 1,{ra},{dec}\n")
    flags = ["--align", "--positions", "at.csv", "--preview", "d.png", "-o", "d.fits", "--json"]
    catalogs = ["--catalog", "c.csv", "c.fits", "--catalog", "c.reg"]
    summary = json.loads(cli("subtract", *flags, *catalogs, "sci.fits", "ref.fits").stdout)

    names = {"science_header": headers[0], "reference_header": headers[1]}  # With the gains.
    expected = etendue.subtract(science, reference, align=True, positions=sources[4, :2], **names)
    assert summary["alignment"]["stars"] == expected.alignment.stars
    assert summary["catalog"]["rows"] == len(expected.catalog) > len(sources)
    for name in ("d.fits", "c.fits"):
        assert_valid_fits(tmp_path / name)
    assert_array_equal(fits.getdata(tmp_path / "d.fits", "SCORE"), expected.score)
    text = np.genfromtxt(tmp_path / "c.csv", delimiter=",", names=True)
    table = fits.getdata(tmp_path / "c.fits", "CATALOG")
    assert table.columns["flux"].unit == "adu"
    for name in expected.catalog.dtype.names:
        assert_array_equal(text[name], table[name])
        assert_allclose(text[name], expected.catalog[name], 1e-6)
    sky = WCS(headers[0]).all_pix2world(text["x"], text["y"], 0)
    assert_allclose([text["ra"], text["dec"]], sky, 0, 1e-9)
    regions = (tmp_path / "c.reg").read_text().splitlines()
    assert regions[2].startswith("circle({:.3f},{:.3f},".format(*sources[4, :2] + 1))
    assert len(regions) == 2 + len(text)
    width, height = Image.open(tmp_path / "d.png").size
    assert width < 3 * height

    (tmp_path / "at.csv").write_text(f"x,y,ra,dec\n9,9,{ra},{dec}\n50,50,,\n")
    done = cli("subtract", "sci.fits", "ref.fits", "-f", *flags, *catalogs, status=1)
    assert_one_line(done, "at.csv", "line 3")
    assert_one_line(cli("convolve", "sci.fits", "--kernel", "d.fits", "-q"), "after --align")


def test_a_convolution_that_scales_drops_the_unit(cli, tmp_path, pair):
    for total, kept in ((1, True), (40, False)):
        np.save(tmp_path / "k.npy", np.full((3, 3), total / 9))
        cli("convolve", "sci.fits", "--kernel", "k.npy", "-fo", "c.fits")
        header = fits.getheader(tmp_path / "c.fits")
        assert ("BUNIT" in header, "GAIN" in header) == (kept, kept)


def test_the_score_alone(cli, tmp_path, pair, device):
    cli("subtract", "sci.fits", "ref.fits", "-o", "d.fits", "--device", device)
    assert np.nanstd(fits.getdata(tmp_path / "d.fits", "SCORE")) == pytest.approx(1, abs=0.05)


def test_a_catalogue_without_the_score(cli, tmp_path, pair):
    fits.writeto(tmp_path / "sci.fits", scenes.added(pair, [(200, 100, 2e4)]), overwrite=True)
    cli("subtract", "sci.fits", "ref.fits", "--no-score", "--catalog", "c.csv", "-o", "d.fits")
    with fits.open(tmp_path / "d.fits") as parts:
        assert parts[-1].name == "KERNEL"
    found = np.loadtxt(tmp_path / "c.csv", delimiter=",", skiprows=1, ndmin=2)
    assert_allclose(found[0, :2], (200, 100), atol=0.1)


def test_python_reads_the_same_cards(pair):
    header = fits.Header({"EGAIN": 1.5, "SATURATE": 9000})
    result = etendue.subtract(pair.science, pair.reference, science_header=header)
    assert (result.science.gain, result.science.saturation) == (1.5, 9000)


def test_a_mask_named_without_a_version_is_that_of_the_images_detector(cli, tmp_path, pair):
    hdus = [fits.PrimaryHDU()]
    for version in (1, 2):
        mask = np.zeros(pair.science.shape, np.uint8)
        mask[50 * version, 60] = 1
        hdus += [fits.ImageHDU(pair.science, name="SCI", ver=version)]
        hdus += [fits.ImageHDU(mask, name="DQ", ver=version)]
    fits.HDUList(hdus).writeto(tmp_path / "two.fits")
    flags = "two.fits ref.fits --reference-hdu 0 --science-mask two.fits --mask-hdu DQ -fo d.fits"
    cli("subtract", *flags.split(), "--hdu", "SCI,2")
    assert np.argwhere(fits.getdata(tmp_path / "d.fits", "MASK") & 1).tolist() == [[100, 60]]
    assert_one_line(cli("subtract", *flags.split(), "--hdu", 3, status=2), "several HDUs")


def test_masks_and_variances_in_extensions(cli, tmp_path, pair):
    def save(name, **parts):
        hdus = [fits.ImageHDU(pixels, name=key) for key, pixels in parts.items()]
        fits.HDUList([fits.PrimaryHDU(), *hdus]).writeto(tmp_path / name)

    def masked(*arguments):
        done = cli("subtract", *arguments, "--no-score", "-f", "-o", "d.fits")
        return np.argwhere(fits.getdata(tmp_path / "d.fits", "MASK") & 1).tolist(), done.stderr

    first, second = np.zeros((2, *pair.science.shape), np.uint8)
    first[50, 60] = second[70, 80] = 1
    save("camera.fits", N1=pair.science[::-1], N2=pair.science, DQ=second, VAR=pair.science / 1.5)
    save("masks.fits", N1=first, N2=second)
    fits.writeto(tmp_path / "one.fits", first)
    files = ["camera.fits", "ref.fits", "--hdu", "N2", "--reference-hdu", 0]
    assert masked(*files, "--science-mask", "masks.fits")[0] == [[70, 80]]
    own = ["--science-mask", "camera.fits", "--science-variance", "camera.fits"]
    assert masked(*files, *own, "--mask-hdu", "DQ", "--variance-hdu", "VAR")[0] == [[70, 80]]
    assert_allclose(fits.getdata(tmp_path / "d.fits", "VARIANCE")[150, 170], 335, rtol=0.2)
    places, messages = masked(*files, "--science-mask", "one.fits")
    assert places == [[50, 60]]
    assert "its first image is used" in messages
    assert masked(*files, "--science-mask", "masks.fits", "--mask-hdu", "none")[0] == [[70, 80]]
    save("others.fits", S1=first, S2=second)
    assert_one_line(
        cli("subtract", *files, "--science-mask", "others.fits", status=1), "no HDU 'N2'"
    )


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--catalog c.txt", "must end in"),
        ("--catalog d.fits -o d.fits", "two outputs"),
        ("--catalog ref.fits -f", "is an input"),
        ("--positions ref.fits", "--catalog"),
        ("--science-variance sci.fits", "--variance-hdu"),
        ("--reference-mask ./ref.fits", "--mask-hdu"),
    ],
)
def test_bad_usage(cli, pair, flags, words):
    assert_one_line(cli("subtract", "sci.fits", "ref.fits", *flags.split(), status=2), words)


@pytest.mark.parametrize("flag", ["--science-mask", "--catalog", "-o", "--hdu"])
def test_an_empty_value_is_not_taken_for_none(cli, pair, flag):
    assert_one_line(cli("subtract", "sci.fits", "ref.fits", flag, "", status=2), flag, "empty")


def test_a_stamp_list(cli, tmp_path, pair):
    stars = pair.stars[:50, :2]
    np.savetxt(tmp_path / "stars.txt", stars)
    done = cli("subtract", "sci.fits", "ref.fits", "--stamps", "stars.txt", "--json")
    expected = etendue.subtract(pair.science, pair.reference, stamps=stars, **scenes.CARDS)
    assert json.loads(done.stdout)["kernel_sum"] == pytest.approx(expected.kernel_sum, rel=1e-6)


def test_a_failure_leaves_no_file(cli, tmp_path, pair):
    fits.writeto(tmp_path / "other.fits", pair.reference[::-1])
    assert_one_line(cli("subtract", "sci.fits", "other.fits", status=1), "unrelated")
    assert {path.name for path in tmp_path.iterdir()} == {"sci.fits", "ref.fits", "other.fits"}


@pytest.mark.unsanitized
def test_it_streams(tmp_path):
    pair = scenes.star_pair((500, 500), 200)
    for name, image in (("sci", pair.science), ("ref", pair.reference)):
        fits.writeto(tmp_path / f"{name}.fits", np.tile(image, (10, 10)))
    flags = ["--memory", "128M", "--device", "cpu", "--kernel-order", 0]
    assert peak_memory("subtract", "sci.fits", "ref.fits", *flags, cwd=tmp_path) < 128 << 20


@pytest.mark.unsanitized
def test_it_streams_with_alignment_and_a_catalogue(tmp_path):
    pair = scenes.star_pair((3000, 4000), 1500)
    fits.writeto(tmp_path / "sci.fits", pair.science)
    fits.writeto(tmp_path / "ref.fits", pair.reference.T)
    fits.writeto(tmp_path / "mask.fits", np.uint8(pair.science % 1 < 0.002).T)
    flags = ["--memory", "80M", "--device", "cpu", "--kernel-order", 1, "--max-stamps", 200]
    flags += ["--align", "--reference-mask", "mask.fits", "--catalog", "c.csv"]
    assert peak_memory("subtract", "sci.fits", "ref.fits", *flags, cwd=tmp_path) < 80 << 20
