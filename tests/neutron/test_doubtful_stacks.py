"""Stacks that would give a plausible but wrong answer, and the Data Exchange layout."""

import h5py
import numpy as np
import pytest
import tifffile
from astropy.io import fits
from numpy.testing import assert_allclose, assert_array_equal

import etendue
from tests.support import assert_one_line


def frames(level, count=3):
    return np.random.default_rng(level).poisson(level, (count, 20, 24)).astype(np.uint16)


@pytest.fixture
def save(tmp_path):
    def write(name, pixels, **cards):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        fits.writeto(tmp_path / name, pixels, fits.Header(cards))
        return name

    return write


@pytest.mark.parametrize(
    "flags", ["", "--hdu /exchange/data", "--hdu exchange/data --flat scan.h5 --dark scan.h5"]
)
def test_data_exchange(cli, tmp_path, flags):
    parts = {"data": frames(600, 5), "data_white": frames(1100), "data_dark": frames(100, 1)}
    with h5py.File(tmp_path / "scan.h5", "w") as file:
        for name, pixels in parts.items():
            file[f"exchange/{name}"] = pixels
    assert not cli("normalize", "scan.h5", "-qo", "t.npy", *flags.split()).stderr
    assert_allclose(np.load(tmp_path / "t.npy"), etendue.normalize(*parts.values()), rtol=1e-6)


def test_frames_in_two_roles(cli, save):
    sample, dark = save("s.fits", frames(600)), save("cal/dark.fits", frames(100))
    save("cal/ob.fits", frames(1100))
    done = cli("normalize", sample, "--flat", "./cal/", "--dark", dark, status=2)
    assert_one_line(done, "dark.fits", "both the flats and the darks")
    done = cli("normalize", sample, "--flat", sample, "--dark", dark, "-q")
    assert_one_line(done, "both samples and flats")


def test_exposure_times(cli, save):
    command = ["normalize", "-qf", save("s.fits", frames(600), EXPOSURE=10.0)]
    command += ["--flat", save("ob.fits", frames(2100), EXPOSURE=20.0), "--dark"]
    same, short = (save(f"{time}.fits", frames(100), EXPTIME=time) for time in (10, 1))
    assert_one_line(cli(*command, same), "20 for the flats", "--dose-roi")
    assert not cli(*command, same, "--dose-roi", "0,0,5,5").stderr
    assert_one_line(cli(*command, short, "--dose-roi", "0,0,5,5"), "1 for the darks")


def test_saturated_flats():
    flats = frames(60000)
    flats[:, 3, 3] = 65535
    etendue.normalize(frames(600), flats, frames(100))
    flats[:, 5:15, 5:15] = 65535
    with pytest.warns(UserWarning, match="saturated"):
        etendue.normalize(frames(600), flats, frames(100))


def test_strays_in_a_folder(cli, save):
    save("raw/a.fits", frames(600))
    cli("despeckle", "raw", "-o", "raw/clean.fits")
    assert_one_line(cli("stats", "raw", "-q"), "clean.fits is a result of despeckle")
    small = save("b.fits", frames(100).astype(np.uint8))
    assert_one_line(cli("stats", "raw/a.fits", small, "-qo", "m.fits"), "uint8", "uint16")


def test_a_hyperstack_is_not_combined_silently(cli, tmp_path):
    stack = np.stack([frames(100), frames(900)], 1)
    tifffile.imwrite(tmp_path / "h.tif", stack, imagej=True, metadata={"axes": "TCYX"})
    assert_one_line(cli("stats", "h.tif", "-q"), "channels")
    with pytest.warns(UserWarning, match="channels"):
        etendue.stats(stack)


def test_colour(cli, tmp_path):
    picture = np.dstack(frames(100)).astype(np.uint8)
    tifffile.imwrite(tmp_path / "rgb.tif", picture)
    assert_one_line(cli("despeckle", "rgb.tif", "-q"), "luminance")
    for operation in (etendue.despeckle, etendue.stats, lambda a: etendue.normalize(a, a)):
        with pytest.raises(ValueError, match="colour"):
            operation(picture)


def test_a_last_axis_of_one_is_a_dummy():
    image = frames(100)[0]
    image[10, 10] = 5000
    assert_array_equal(etendue.despeckle(image[..., None])[..., 0], etendue.despeckle(image))
