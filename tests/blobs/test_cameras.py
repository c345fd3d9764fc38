"""What a camera's values mean, where its file does not say."""

import numpy as np
import pytest
import skimage.data
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import etendue
from tests.reference.blobs import spot

PLACES = [(y + 0.3, x + 0.6) for y in (15, 45, 75) for x in (15, 45, 75)]


def counts(flux):
    light = 100 + sum(spot((90, 90), flux, place, (1.6, 1.6)) for place in PLACES)
    return np.random.default_rng(0).poisson(light)


def test_a_camera_of_12_bits_saturates():
    found = etendue.blobs(counts(150000).clip(0, 4095).astype("u2"), max_sigma=4, fit=True)
    assert found.flags.tolist() == [4] * len(PLACES)
    assert_allclose(found.flux, 150000, rtol=0.05)


def test_a_counting_detectors_marks_are_missing():
    image = counts(4000).astype("u4")
    image[30:32] = image[15::30, 20::30] = 2**32 - 1
    with pytest.warns(match="missing"):
        assert len(etendue.blobs(image, max_sigma=2)) == len(PLACES)


def as_rgb(path, planes, dtype="u2", **options):
    samples = np.moveaxis(np.array(planes), -3, -1).astype(dtype)
    tifffile.imwrite(path, samples, photometric="rgb", **options)
    return path


def shifted(flux, by):
    return np.roll(counts(flux), by, (0, 1))


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_channels_that_are_stored_as_colour(tmp_path, dtype):
    path = as_rgb(tmp_path / "a.tif", [shifted(0, 3), shifted(1500, 9), counts(1000)], dtype)
    with pytest.warns(match="taken as channels"):
        found = etendue.blobs(path, max_sigma=3, fit=True)
    assert np.bincount(found.c).tolist() == [0, len(PLACES), len(PLACES)]
    assert_allclose(found.flux[found.c == 2].mean(), 1000, rtol=0.15)
    found.preview(tmp_path / "p.png")
    with pytest.warns(match="taken as channels"):
        assert etendue.ridges(path, sigmas=[1]).shape == (3, 90, 90)


def test_a_volume_in_colour_keeps_its_axes(tmp_path):
    stack = [
        [shifted(0, z), shifted(0, 9 + z), counts(f)] for z, f in enumerate([9, 2e3, 4e3, 2e3, 0])
    ]
    path = as_rgb(tmp_path / "a.ome.tif", stack, metadata={"axes": "ZYXS"})
    with pytest.warns(match="taken as channels"):
        found = etendue.blobs(path, max_sigma=3)
    assert (found.c.tolist(), found.z.tolist()) == ([2] * len(PLACES), [2] * len(PLACES))


def test_a_photograph_is_one_image(tmp_path):
    path = as_rgb(tmp_path / "a.tif", [counts(6000), counts(4000), counts(1500)])
    assert len(etendue.blobs(path, max_sigma=3)) == len(PLACES)


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_a_photograph_of_one_spot_is_one_image(tmp_path, dtype):
    y, x = np.indices((90, 90))
    light = 30 + 150 * np.exp(-((x - 41) ** 2 + (y - 50) ** 2) / 6)
    path = as_rgb(tmp_path / "a.tif", np.random.default_rng(0).poisson([light] * 3), dtype)
    assert len(etendue.blobs(path, max_sigma=3)) == 1


@pytest.mark.parametrize("dtype", ["u1", "u2"])
@pytest.mark.parametrize("common", [0, 2000])
def test_colours_that_are_partly_alike_need_a_word(tmp_path, dtype, common):
    """The third has spots of its own, and may have the others' too."""
    third = shifted(2000, 14) + sum(spot((90, 90), common, at, (1.6, 1.6)) for at in PLACES)
    planes = np.minimum([counts(2200), shifted(2000, 60), third], 255)
    path = as_rgb(tmp_path / "a.tif", planes, dtype)
    with pytest.raises(etendue.DataError, match=r"partly alike.*hdu channels"):
        etendue.blobs(path, max_sigma=3)
    found = etendue.blobs(path, hdu="channels", max_sigma=3)
    assert np.bincount(found.c)[:2].tolist() == [len(PLACES)] * 2


@pytest.mark.parametrize("colour", [(1, 0, 0), (0, 0, 1), (1, 0, 1)])
def test_a_channel_laid_over_a_grey_image_is_no_photograph(tmp_path, colour):
    light = sum(spot((90, 90), 1200, at, (1.6, 1.6)) for at in PLACES)
    planes = counts(0) + np.multiply.outer(colour, np.random.default_rng(1).poisson(light))
    with pytest.raises(etendue.DataError, match="hdu channels"):
        etendue.blobs(as_rgb(tmp_path / "a.tif", planes, "u1"), max_sigma=3)


def test_channels_that_are_stored_in_a_png(tmp_path):
    planes = np.array([shifted(0, 3), shifted(1500, 9), counts(1000)], "u1")
    Image.fromarray(np.moveaxis(planes, 0, -1)).save(path := tmp_path / "a.png")
    assert_array_equal(etendue.read(path, hdu="channels"), planes)
    assert_array_equal(etendue.read(path, hdu="colour"), etendue.read(path))
    with pytest.warns(match="taken as channels"):
        found = etendue.blobs(path, max_sigma=3)
    assert np.bincount(found.c).tolist() == [0, len(PLACES), len(PLACES)]


@pytest.mark.parametrize(("dtype", "factor"), [("u1", 1), ("u2", 257)])
def test_a_photograph_of_unlike_colours_is_known_by_its_grain(tmp_path, dtype, factor):
    planes = factor * np.moveaxis(skimage.data.rocket(), -1, 0).astype(dtype)
    assert etendue.ridges(as_rgb(tmp_path / "a.tif", planes, dtype), sigmas=[1]).ndim == 2


def test_false_colours_are_one_picture(tmp_path):
    """Black, red, yellow and white, as in the map called hot."""
    level = 3 * (counts(4000) - 70).clip(0, 255)
    path = as_rgb(tmp_path / "a.tif", [(level - 255 * c).clip(0, 255) for c in range(3)], "u1")
    assert len(etendue.blobs(path, max_sigma=3)) == len(PLACES)


@pytest.mark.parametrize("flat", [np.s_[:, 28:34], np.s_[27:35], np.s_[:, [29, 60]]])
def test_sharp_edges_are_not_taken_for_noise(flat, device):
    image = counts(1200).astype("u2")
    image[flat] = 65535
    found = etendue.blobs(image, max_sigma=2, device=device)
    assert {(round(y), round(x)) for y, x in PLACES} <= {
        (y + dy, x + dx)
        for y, x in zip(found.y, found.x, strict=True)
        for dy in (-1, 0, 1)
        for dx in (-1, 0, 1)
    }
