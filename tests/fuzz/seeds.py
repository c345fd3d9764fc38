"""python -m tests.fuzz.seeds KIND FOLDER: writes small files for a fuzzer to start from."""

import io
import struct
import sys
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from astropy.io import fits
from astropy.wcs import WCS, DistortionLookupTable
from PIL import Image, PngImagePlugin

RAMP = np.arange(2 * 9 * 12).reshape(2, 9, 12) % 50


def saved(write, *arguments, **keywords):
    write(file := io.BytesIO(), *arguments, **keywords)
    return file.getvalue()


def npy():
    for dtype in ("u1", ">i2", "f2", "f8", "?"):
        yield saved(np.save, RAMP.astype(dtype))
        yield saved(np.save, np.asfortranarray(RAMP.astype(dtype)))


def tiff():
    layouts = [{}, {"imagej": True}, {"imagej": True, "truncate": True}, {"bigtiff": True}]
    layouts += [{"tile": (16, 16)}, {"compression": "zlib", "byteorder": ">"}, {"rowsperstrip": 2}]
    for layout in layouts:
        for dtype in ("u2", "f4"):
            yield saved(tifffile.imwrite, RAMP.astype(dtype), resolution=(3, 3), **layout)
    place = [(33550, "d", 2, (1, 2)), (34735, "H", 2, (1, 1)), (42113, "s", 0, "7")]
    place.append((42112, "s", 0, '<Item role="scale">2</Item><Item role="unittype">m</Item>'))
    yield saved(tifffile.imwrite, RAMP[0].astype("f4"), extratags=place)
    colours = np.dstack([*RAMP, RAMP[0]]).astype("u1")
    yield saved(tifffile.imwrite, colours, photometric="rgb")
    yield saved(tifffile.imwrite, colours.T, photometric="rgb", planarconfig="separate")
    yield saved(tifffile.imwrite, colours[..., 0], colormap=np.ones((3, 256), "u2"))
    yield saved(tifffile.imwrite, RAMP > 20)
    yield saved(tifffile.imwrite, RAMP.astype("f4"), compression="packbits", predictor=True)
    calibrated = {"cf": 7, "c0": 1, "c1": 2, "c2": 3, "c3": 4, "vunit": "Gy"}
    yield saved(tifffile.imwrite, RAMP.astype("u1"), imagej=True, metadata=calibrated)
    yield saved(
        tifffile.imwrite, RAMP.astype("u1"), ome=True, metadata={"axes": "ZYX", "PhysicalSizeZ": 2}
    )
    sparse = iter([np.ones((16, 16), "u2"), None])
    yield saved(tifffile.imwrite, sparse, shape=(16, 32), dtype="u2", tile=(16, 16))


def pictures():
    grey = RAMP[0].astype("u1")
    colours = Image.fromarray(np.dstack([grey, grey * 2, grey * 3]))
    notes = PngImagePlugin.PngInfo()
    notes.add_text("OBJECT", "ramp")
    for mode in ("1", "L", "LA", "P", "RGB", "RGBA"):
        yield saved(colours.convert(mode).save, "PNG", dpi=(300, 300), pnginfo=notes)
    yield saved(Image.fromarray(RAMP[0].astype("u2")).save, "PNG")
    yield saved(colours.save, "PNG", save_all=True, append_images=[colours.rotate(180)])
    for mode in ("L", "RGB"):
        yield saved(colours.convert(mode).save, "JPEG", progressive=mode == "L", dpi=(72, 72))


def nexus():
    """In the terms of `add_hdf5_line`."""
    camera = "entry/instrument/detector/"
    fields = ["data 4x3x5 1", "image_key 4 0", "pixel_mask 3x5 0", "count_time 4 0.5"]
    fields += ["x_pixel_size - 0.1", "x_pixel_size@units - mm", "saturation_value - 9"]
    turns = ["entry/sample/rotation_angle 4 0.5", "entry/sample/rotation_angle@units - rad"]
    yield "\n".join([camera + field for field in fields] + turns).encode()
    yield b"exchange/data 4x1x5 1\nexchange/data_white 2x1x5 9\nexchange/theta 4 0.5"
    yield (
        b"entry/data/data_000001 2x3x5 1\nentry/data/data_000002 1x3x5 1\n"
        + b"entry@default - data"
    )
    packing = [
        "scale_factor - 0.5",
        "add_offset - 3",
        "_FillValue - 2",
        "valid_range 2 0",
        "_Unsigned - true",
    ]
    yield "\n".join(["z 3x5 1", *(f"z@{each}" for each in packing)]).encode()
    yield (
        b"p/v 3x5 0.5\np/x 5 0.5\np/x@units - um\np@axes - y:x\np@signal - v\n/@default - p\n"
        b"p/v@element_size_um 3 1"
    )


def healpix():
    header = fits.Header({"PIXTYPE": "HEALPIX", "NSIDE": 2, "ORDERING": "RING", "BAD_DATA": 3.0})
    values = np.arange(48)
    for columns in (
        [fits.Column("T", "E", "K", array=values)],
        [fits.Column("T", "16D", array=values.reshape(3, 16))],
        [
            fits.Column("PIXEL", "J", array=values[::5]),
            fits.Column("T", "I", null=5, array=values[::5]),
        ],
    ):
        yield saved(fits.BinTableHDU.from_columns(columns, header).writeto)


def kernel():
    header = fits.Header({"KERNVER": 1, "KERNNX": 40, "KERNNY": 30, "KERNBG0": 1.5, "KERNBG2": 0.5})
    yield saved(fits.writeto, np.ones((3, 3, 3)), header)


def cards():
    header = fits.Header({"OBJECT": "it's " * 30, "HIERARCH A B": 1.5, "BLANK": 3, "FLAG": True})
    header.update(CTYPE1="RA---TAN", CTYPE2="DEC--TAN", CD1_1=-1e-3, CD2_2=1e-3, HISTORY="made")
    header.update(FILTER1="ZTF_r", FILTER2="clear", UT="19:08+02", BSOFTEN=7.0, BOFFSET=0.0)
    header.add_history("AIPS   CLEAN BMAJ=  1.3E-03 BMIN=  1.1E-03 BPA=   5.00")
    header.update(CTYPE3="FREQ", CDELT3=1e3, CUNIT3="Hz", RESTFRQ=1e9)
    header.update(
        {"DATE-OBS": "2013-08-09T19:08:13.6", "FRMKEYS": "0,1", "AXNAME3": "z", "AXLEN3": 2}
    )
    for distortion in (
        {"CTYPE1": "RA---TAN-SIP", "CTYPE2": "DEC--TAN-SIP", "A_ORDER": 2, "A_2_0": 1e-5},
        {"PV1_1": 1.0, "PV2_1": 1.0, "PV1_7": 1e-3, "CPDIS1": "Lookup", "DP1": "NAXES: 2"},
        {"CTYPE1": "RA---TNX", "CTYPE2": "DEC--TNX", "WAT1_001": 'lngcor = "3 1 1 2 0 1 0 1 0.1"'},
    ):
        (own := header.copy()).update(distortion)
        yield saved(fits.writeto, RAMP.astype("u1"), own)
    wcs = WCS(header, naxis=2)
    wcs.cpdis1 = wcs.det2im2 = DistortionLookupTable(np.eye(3, dtype="f4"), (1, 1), (0, 0), (4, 4))
    (hdus := wcs.to_fits())[0].data = RAMP[0].astype("u1")
    yield saved(hdus.writeto)
    for dtype in ("u1", "u2", "i8"):
        yield saved(fits.writeto, RAMP.astype(dtype), header)
    yield saved(fits.ImageHDU(RAMP.astype("f4"), name="SCI").writeto)
    yield saved(fits.writeto, RAMP.astype("i2"), checksum=True)


def tiles():
    noisy = np.random.default_rng(0).normal(RAMP).astype("f4")
    noisy[0, 0, 0], noisy[1] = np.nan, 1
    for method in ("RICE_1", "GZIP_1", "GZIP_2", "HCOMPRESS_1", "PLIO_1", "NOCOMPRESS"):
        images = [RAMP.astype(dtype) for dtype in ("u1", "i2", "i4")]
        for image in images + ([] if method == "PLIO_1" else [noisy]):
            options = {"compression_type": method, "tile_shape": (1, 5, 8), "quantize_method": 2}
            yield saved(fits.CompImageHDU(image, **options).writeto)


def codecs():
    for method in ("RICE_1", "HCOMPRESS_1", "PLIO_1"):
        for image in (RAMP[0], RAMP[0] % 7 * 1000, RAMP[0] // 40):
            hdu = fits.CompImageHDU(image.astype("i2"), compression_type=method, tile_shape=(9, 12))
            table = fits.getdata(io.BytesIO(saved(hdu.writeto)), disable_image_compression=True)
            tile = table["COMPRESSED_DATA"][0]
            yield bytes([11, 8, 128 + 31]) + tile.astype(tile.dtype.newbyteorder(">")).tobytes()
    plain = RAMP[0].astype("u1").tobytes()
    block = imagecodecs.lz4_encode(plain[:104])
    yield bytes([11, 8, 16]) + struct.pack(">QII", 108, 104, len(block)) + block + plain[104:]
    yield bytes([11, 8, 0]) + struct.pack(">QII", 108, 108, 108) + plain
    for pack in (imagecodecs.blosc_encode, imagecodecs.zstd_encode, imagecodecs.zlib_encode):
        yield bytes([11, 8, 0]) + pack(plain)
    yield bytes([11, 8, 0]) + b"\x02abc\xe0\x10\x02\x20\x00"


def flags():
    yield from b"1.5GiB 2G cuda:1 opencl cuda:0,cuda:1 all".split()
    yield from b"two true -3 1e-3 1,2.5 90arcsec 1:9:2".split()


def hotpants():
    yield b"-inim a.fits -tmplim b.fits -outim d.fits -tu 5e4 -tl -10"
    yield b"-inim a.fits -tmplim b.fits -outim d.fits -gd 1 9 1 9 -ng 1 6 0.7 -c t -sconv"


def names():
    yield from (
        b"a_-10.tif a_-0.5.tif a_0.25.tif",
        b"r1.9 r1.10 r1.12",
        b"s1_001 s1_002 s1_004 s2_1",
    )


def record():
    file = b' "a.fits" 2880 17 5'
    yield b"made 1" + file + b' "in.fits" 7 9 3 1 "in.fits"\nwrote 1' + file + b"\n"
    yield b"ended 1 4 0 3 1 \"in.fits\" '{}'\nfinished 1 4 1" + file + b" '{}'\n"


def jobs():
    yield b'# Night 1\r\netendue rht \'a b.fits\' -w 55 \\\n  -o "c\\"d.fits" # done\n\ninfo a\\ b'
    yield "rht a.fits\n".encode("utf-16")


def positions():
    yield b"# stars\n10 20\n30.5\t40\n"
    yield b'\xef\xbb\xbfid,"x",y\r\n1,10.5,2e1\r\n'
    yield b"# 1 NUMBER\n# 2 X_IMAGE [pixel]\n# 3 Y_IMAGE\n1 2 3\n"
    yield b"# RA (J2000) DE_ICRS glon glat x [px] y\n1 2 3 4 5 6\n"
    yield b"ra;dec\n150,1;-2,2\n10:00:01.2;+02:12:30\n"


if __name__ == "__main__":
    for number, contents in enumerate(globals()[sys.argv[1]]()):
        Path(sys.argv[2], f"seed-{number}").write_bytes(contents)
