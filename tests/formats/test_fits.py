"""FITS as astropy and as careless instruments write it."""

import gzip

import numpy as np
import pytest
from astropy.io import fits

import etendue
from tests.formats.arrays import TYPES, assert_reads, pixels
from tests.support import assert_valid_fits

RHT = ["-w", "5", "-s", "2", "--device", "cpu", "-q"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.fits"


def write_by_hand(path, *cards, image=None):
    """An int16 image under these very cards, without padding at the end."""
    image = pixels(">i2") if image is None else image
    start = ["SIMPLE  = T", "BITPIX  = 16", "NAXIS   = 2", "NAXIS1  = 53", "NAXIS2  = 37"]
    text = "".join(card.ljust(80) for card in [*start, *cards, "END"]).encode("latin-1")
    path.write_bytes(text + b"\0" * (-len(text) % 2880) + image.tobytes())
    return image


def test_every_type_plain_and_gzipped(path):
    for dtype in TYPES:
        image = pixels(dtype)
        fits.writeto(path, image, overwrite=True)
        assert_reads(path, image)
        whole = path.read_bytes()
        path.write_bytes(gzip.compress(whole[:3]) + gzip.compress(whole[3:]) + b"\0" * 9)
        assert_reads(path, image)


@pytest.mark.parametrize("kind", [fits.ImageHDU, fits.CompImageHDU])
@pytest.mark.parametrize("dtype", ["u1", "i2", "i4"])
@pytest.mark.parametrize(("scale", "zero"), [(1, 0), (1, 32768), (-0.37, 1e3)])
def test_scaling_and_blank(path, kind, dtype, scale, zero):
    stored = pixels(dtype) // 4
    hdu = kind(stored)
    hdu.header["BLANK"] = int(stored[3, 4])
    hdu.header["XSCALE"], hdu.header["XZERO"] = scale, zero
    fits.HDUList([fits.PrimaryHDU(), hdu]).writeto(path)
    renamed = path.read_bytes().replace(b"XSCALE", b"BSCALE").replace(b"XZERO", b"BZERO")
    path.write_bytes(renamed)
    expected = np.where(stored == stored[3, 4], np.nan, stored * float(scale) + zero)
    assert_reads(path, expected.astype("f8" if dtype == "i4" else "f4"))


def test_choosing_an_hdu(path):
    a, b = pixels("i2"), pixels("f4")
    table = fits.BinTableHDU.from_columns([fits.Column("x", "PJ()", array=[np.arange(999)])])
    images = [fits.ImageHDU(a, name="SCI", ver=1), fits.ImageHDU(b, name="SCI", ver=2)]
    fits.HDUList([fits.PrimaryHDU(), table, fits.ImageHDU(), *images]).writeto(path)
    for hdu, expected in [(None, a), (3, a), ("sci", a), ("4", b), ("SCI,2", b)]:
        assert_reads(path, expected, hdu)
    for hdu, cause in [(1, "holds no image"), (5, r"only 0 \(PRIMARY\) 1 2 3 \(SCI\)"), (-1, "no")]:
        with pytest.raises(OSError, match=cause):
            etendue.read(path, hdu)


def test_a_missing_file_is_not_replaced_by_its_gzipped_twin(tmp_path, path):
    fits.writeto(tmp_path / "a.fits.gz", pixels("u1"))
    with pytest.raises(OSError, match="No such file"):
        etendue.read(path)


@pytest.mark.parametrize(
    "card",
    [
        "BZERO   = 1.5e1",
        "bzero   = 15",
        "BZERO= 15",
        "BZERO     = 15",
        "BZERO   ='15'",
        "BZERO   = +.15d2",
    ],
)
def test_careless_scaling_cards(path, card):
    image = write_by_hand(path, card, "BZERO   = 99")
    assert_reads(path, image.astype("f4") + 15)


def test_a_scale_that_is_no_number(path):
    write_by_hand(path, "BSCALE  = 1,5")
    with pytest.raises(OSError, match="BSCALE is not a number"):
        etendue.read(path)


def test_careless_cards_come_out_valid(cli, tmp_path, path):
    kept = {
        "PIXSIZE = -1.5e-05 / deg": ("PIXSIZE", -1.5e-5),
        "gain    =2": ("GAIN", 2),
        "OBJECT  = M 31 / unquoted": ("OBJECT", "M 31"),
        "OBSERVER= 'O'Neil'": ("OBSERVER", "O'Neil"),
        "NIGHT   = 12/03/99": ("NIGHT", 12),
        "FILTER  = 'never closed": ("FILTER", "never closed"),
        "UNIT    = '5 \xb5m'": ("UNIT", "5 ?m"),
        "HIERARCH motor/x = b'1.5 mm'": ("motor/x", "1.5 mm"),
    }
    lost = ["GAIN    = 3", "BAD KEY!= 1", "CONTINUE  'of nothing'"]
    write_by_hand(path, *kept, *lost)
    cli("rht", path, *RHT, "-o", "b.fits")
    assert_valid_fits(tmp_path / "b.fits")
    with fits.open(tmp_path / "b.fits") as hdus:
        hdus.verify("exception")
        assert [(key, hdus[0].header[key]) for key, _ in kept.values()] == list(kept.values())
        assert list(hdus[0].header["COMMENT"]) == lost


def test_a_beamlines_cards_come_out_valid(cli, tmp_path, shared):
    source = shared / "neutron" / "water_bb_00001.fits"
    cli("rht", source, *RHT, "-o", "b.fits")
    assert_valid_fits(tmp_path / "b.fits")
    with fits.open(tmp_path / "b.fits") as hdus:
        hdus.verify("exception")
        assert hdus[0].header["sample_position_2/sp2_ty"] == "220.000 mm"


@pytest.mark.parametrize("inherit", [True, False])
def test_cards_of_an_empty_primary(cli, tmp_path, path, inherit):
    primary = fits.PrimaryHDU()
    primary.header.update(GAIN=2, FILTER="r", CD1_1=5.0, PROPOSAL="long " * 30 + "text")
    image = fits.CompImageHDU(pixels("u2"))
    image.header.update(FILTER="g", CTYPE1="LINEAR", CDELT1=2.0, INHERIT=inherit)
    fits.HDUList([primary, image]).writeto(path)
    cli("rht", path, *RHT, "-o", "b.fits")
    header = fits.getheader(tmp_path / "b.fits")
    assert (header["FILTER"], header.count("FILTER")) == ("g", 1)
    for keyword in ("GAIN", "PROPOSAL"):
        assert header.get(keyword) == (primary.header[keyword] if inherit else None)
    assert not {"CD1_1", "BZERO", "ZCMPTYPE", "TTYPE1"} & set(header)
