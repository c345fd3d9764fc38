"""`etendue subtract`, on files."""

import json

import numpy as np
import pytest
from astropy.io import fits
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
    fits.writeto(tmp_path / "ref.fits", pair.reference, fits.Header({"EGAIN": "6", "SATURATE": 0}))
    return pair


def test_the_output(cli, tmp_path, pair):
    flags = ["-o", "d.fits", "--preview", "d.png", "--json", "--device", "cpu"]
    summary = json.loads(cli("subtract", "sci.fits", "ref.fits", *flags).stdout)
    expected = etendue.subtract(pair.science, pair.reference, device="cpu", **scenes.CARDS)
    assert_valid_fits(tmp_path / "d.fits")
    with fits.open(tmp_path / "d.fits") as parts:
        assert [part.name for part in parts] == ["PRIMARY", "VARIANCE", "MASK", "KERNEL"]
        arrays = expected.difference, expected.variance, expected.mask, expected.kernel.coefficients
        for part, array in zip(parts, arrays, strict=True):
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


@pytest.mark.parametrize(
    ("head", "line"),
    [("", "{0} {1}\n"), ("# x y\n\n", "{0}\t{1}\n"), ("\ufeffid,Y,X\r\n", '"a",{1},{0}\r\n')],
)
def test_stamp_lists_as_users_write_them(cli, tmp_path, pair, head, line):
    stars = pair.stars[:50, :2]
    (tmp_path / "stars.txt").write_text(head + "".join(line.format(*xy) for xy in stars))
    done = cli("subtract", "sci.fits", "ref.fits", "--stamps", "stars.txt", "--json")
    expected = etendue.subtract(pair.science, pair.reference, stamps=stars, **scenes.CARDS)
    assert json.loads(done.stdout)["kernel_sum"] == pytest.approx(expected.kernel_sum, rel=1e-6)


@pytest.mark.parametrize(
    ("text", "words"), [("1 2\n3\n", "line 2"), ("1,5;2,5\n", "decimals"), ("", "no positions")]
)
def test_bad_stamp_lists(cli, tmp_path, pair, text, words):
    (tmp_path / "stars.txt").write_text(text)
    assert_one_line(
        cli("subtract", "sci.fits", "ref.fits", "--stamps", "stars.txt", status=1), words
    )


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
