"""Tile-compressed FITS reads as astropy reads it, and a damaged tile is an error, not a crash."""

import numpy as np
import pytest
from astropy.io import fits

import etendue
from tests.formats.arrays import assert_reads, assert_same, pixels

METHODS = ["RICE_1", "GZIP_1", "GZIP_2", "HCOMPRESS_1", "PLIO_1", "NOCOMPRESS"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.fits"


def save(path, image, method="RICE_1", tile=None, **options):
    hdu = fits.CompImageHDU(image, compression_type=method, tile_shape=tile, **options)
    hdu.writeto(path, overwrite=True)


def hills(shape, height, noise, seed=0):
    rng = np.random.default_rng(seed)
    y, x = np.indices(shape)[-2:]
    return rng.normal(height * np.sin(x / 7) * np.cos(y / 5), noise, shape)


@pytest.mark.parametrize("method", METHODS)
def test_integers(path, method):
    for dtype in ["u1", "i2", "i4"] + ([] if method == "PLIO_1" else ["i1", "u2", "u4"]):
        for shape, tile in [((37, 53), None), ((2, 3, 37, 53), (1, 1, 16, 20))]:
            image = pixels(dtype, shape)
            if method == "PLIO_1":  # astropy's encoder overruns its buffer unless most is zero.
                image = image % min(np.iinfo(dtype).max, 1 << 24) * (image % 7 == 0)
                image[..., 5, :30] = 9
            save(path, image, method, tile)
            assert_reads(path, image)


@pytest.mark.parametrize("method", ["GZIP_1", "GZIP_2"])
def test_integers_of_64_bits(path, method):
    save(path, pixels("i8"), method)
    assert_reads(path, pixels("i8"))


@pytest.mark.parametrize("noise", [0, 0.3, 3, 300, 3e4, 3e7])
def test_rice_at_every_level_of_noise(path, noise):
    image = hills((20, 301), 0, noise)
    image[::3, ::50] += 100 * noise  # Long unary codes.
    for dtype in ("u1", "i2", "i4"):
        save(path, image.astype("i8").astype(dtype))
        assert_reads(path, image.astype("i8").astype(dtype))


@pytest.mark.parametrize(
    ("shape", "tile"),
    [((70,), (9,)), ((5, 9, 11), (2, 4, 5)), ((3, 4, 1, 5, 2, 6), (2, 3, 1, 2, 2, 4))],
)
def test_tiles_of_any_shape(path, shape, tile):
    save(path, pixels("i2", shape), tile=tile)
    assert_reads(path, pixels("i2", shape))


@pytest.mark.parametrize(("scale", "smooth"), [(0, 0), (-7, 0), (2.5, 0), (40, 1), (4, 1)])
def test_hcompress_at_any_size_and_loss(path, scale, smooth):
    rng = np.random.default_rng(2)
    for shape in [(4, 4), (4, 65), (64, 64), *map(tuple, rng.integers(4, 70, (8, 2)))]:
        image = hills(shape, 3000, rng.choice([0, 2, 50])).astype(rng.choice(["i2", "i4"]))
        save(path, image, "HCOMPRESS_1", shape, hcomp_scale=scale, hcomp_smooth=smooth)
        assert_reads(path, fits.getdata(path))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("method", ["GZIP_1", "GZIP_2"])
def test_floats_kept_exactly(path, dtype, method):
    image = pixels(dtype, (3, 170, 301))
    save(path, image, method, (2, 100, 200), quantize_level=0)
    assert_reads(path, image)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("method", ["RICE_1", "GZIP_2", "HCOMPRESS_1"])
def test_quantised_floats(path, dtype, method):
    image = hills((2, 130, 200), 5, 1).astype(dtype)
    image[0, 3, 4:9] = 0
    image[1, :120] = 7  # Cannot be quantised.
    if method != "HCOMPRESS_1":
        image[0, 7, ::9] = np.nan
    for dither in (-1, 1) if method == "HCOMPRESS_1" else (-1, 1, 2):
        save(path, image, method, (1, 120, 180), quantize_method=dither, dither_seed=9999)
        assert_reads(path, fits.getdata(path))
        np.testing.assert_allclose(etendue.read(path), image, atol=0.2)


@pytest.mark.parametrize(("scale", "smooth"), [(2, 0), (9, 0), (40, 1)])
def test_nan_survives_hcompress_only_if_that_is_lossless(path, scale, smooth):
    image = hills((32, 40), 5, 1).astype("f4")
    lossy = {"hcomp_scale": scale, "hcomp_smooth": smooth}
    save(path, image, "HCOMPRESS_1", (16, 40), **lossy)
    assert_reads(path, fits.getdata(path))
    image[20, 7] = np.nan
    save(path, image, "HCOMPRESS_1", (16, 40))
    np.testing.assert_allclose(etendue.read(path), image, atol=0.2)
    save(path, image, "HCOMPRESS_1", (16, 40), **lossy)
    with pytest.raises(OSError, match="tile 2 had NaN"):
        etendue.read(path)


@pytest.mark.parametrize("method", METHODS)
def test_no_damage_to_a_tile_crashes(path, method):
    image = np.abs(hills((16, 40), 100, 3)).astype("i2")
    save(path, image, method, (8, 20))
    whole = np.fromfile(path, "u1")
    with fits.open(path, disable_image_compression=True) as hdus:
        start, size = hdus[1].fileinfo()["datLoc"], hdus[1].size
    rng = np.random.default_rng(4)
    refusals = 0
    for _ in range(200):
        damaged = whole.copy()
        at = start + rng.integers(size)
        damaged[at : at + rng.choice([1, 4, 300])] = rng.choice([0, 255, rng.integers(256)])
        damaged.tofile(path)
        try:
            found = etendue.read(path)
        except OSError as error:
            assert "a.fits" in str(error) and "damaged" in str(error)
            refusals += 1
            continue
        if method.startswith("GZIP") and at >= start + 4 * 8:  # Nothing else has a checksum.
            assert_same(found, image)
    assert refusals > 0
