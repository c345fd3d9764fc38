"""What a camera's values mean, where its file does not say."""

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose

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


def test_channels_that_are_stored_as_colour(tmp_path):
    planes = np.stack([counts(0), counts(0), counts(4000)]).astype("u2")
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, planes, photometric="rgb", planarconfig="separate", metadata=None)
    with pytest.warns(match="luminance.*frames"):
        etendue.blobs(path, max_sigma=3)
    assert etendue.blobs(path, hdu="frames", max_sigma=3).frame.tolist() == [2] * len(PLACES)
