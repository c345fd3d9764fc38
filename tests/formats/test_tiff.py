"""TIFF as tifffile, Pillow and ImageJ write it."""

import json
import struct

import numpy as np
import pytest
import tifffile
from PIL import Image

import etendue
from tests.formats.arrays import TYPES, assert_reads, luminance, pixels
from tests.support import peak_memory

LAYOUTS = [
    {},
    {"byteorder": ">", "rowsperstrip": 5},
    {"bigtiff": True, "tile": (16, 32)},
    {"compression": "zlib", "rowsperstrip": 7},
    {"compression": "lzma", "tile": (32, 16), "byteorder": ">"},
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


def set_tags(path, **values):
    with tifffile.TiffFile(path, mode="r+b") as file:
        for name, value in values.items():
            file.pages[0].tags[name].overwrite(value)


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_every_type_in_every_layout(path, layout):
    for dtype in [*TYPES, "f2"]:
        stack = pixels(dtype, (2, 37, 53))
        tifffile.imwrite(path, stack, **layout)
        assert_reads(path, stack.astype("f4") if dtype == "f2" else stack)


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
@pytest.mark.parametrize("planes", ["contig", "separate"])
def test_colour_is_luminance_and_channels_are_frames(path, layout, planes):
    samples = pixels("u2", (37, 53, 4))
    stored = samples if planes == "contig" else np.moveaxis(samples, -1, 0)
    tifffile.imwrite(path, stored, photometric="rgb", planarconfig=planes, **layout)
    assert_reads(path, luminance(samples).astype("f4"), "colour")
    assert_reads(path, np.moveaxis(samples, -1, 0), "frames")
    tifffile.imwrite(path, stored, photometric="minisblack", planarconfig=planes, **layout)
    assert_reads(path, np.moveaxis(samples, -1, 0))


@pytest.mark.parametrize("compression", ["tiff_lzw", "packbits", "zstd", "jpeg", "group4"])
def test_compressions(path, compression):
    grey = pixels("u1", (37, 53)) > 99 if compression == "group4" else pixels("u1")
    Image.fromarray(grey).save(path, compression=compression)
    with Image.open(path) as image:
        assert_reads(path, np.asarray(image.convert("L")) // (255 if grey.dtype == bool else 1))


def test_jpeg_in_ycbcr(path):
    Image.fromarray(pixels("u1", (48, 64, 3))).convert("YCbCr").save(path, compression="jpeg")
    with Image.open(path) as image:
        assert_reads(path, luminance(np.asarray(image.convert("RGB"))).astype("f4"))


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("bits", [1, 4, 10, 14, 24])
def test_packed_samples(path, bits, order):
    values = pixels("u4", (6, 11)) >> (32 - bits)
    digits = (values[..., None] >> np.arange(bits)[::-1] & 1).astype("u1")
    packed = np.packbits(digits.reshape(6, -1), axis=1)
    if bits == 24 and order == "<":
        packed = packed.reshape(6, 11, 3)[..., ::-1].reshape(6, -1)
    tifffile.imwrite(path, packed, byteorder=order, metadata=None)
    set_tags(path, ImageWidth=11, BitsPerSample=bits)
    assert_reads(path, values.astype(np.min_scalar_type(2**bits - 1)))


def test_strips_out_of_order(path):
    image = pixels("u2", (4, 9))
    tifffile.imwrite(path, image, rowsperstrip=1)
    with tifffile.TiffFile(path) as file:
        offsets = file.pages[0].dataoffsets
    set_tags(path, StripOffsets=offsets[::-1])
    assert_reads(path, image[::-1])


def test_many_threads_share_compressed_pages(path):
    stack = pixels("u2", (5, 1100, 1000)) // 4096
    squeeze = {"compression": "zlib", "compressionargs": {"level": 1}, "predictor": True}
    tifffile.imwrite(path, stack, rowsperstrip=700, **squeeze)
    assert_reads(path, stack)


@pytest.mark.unsanitized
def test_one_huge_strip_is_streamed(cli, tmp_path, path):
    image = np.add.outer(np.arange(4000.0), np.zeros(4000))
    tifffile.imwrite(
        path, image, compression="zlib", compressionargs={"level": 1}, rowsperstrip=4000
    )
    assert json.loads(cli("info", path).stdout)["sum"] == image.sum()
    assert peak_memory("info", path, cwd=tmp_path) < image.nbytes / 2


def test_imagej_hyperstack(path):
    stack = pixels("u2", (2, 3, 5, 7, 9))
    tifffile.imwrite(path, stack, imagej=True, metadata={"axes": "TZCYX"})
    assert_reads(path, stack)


def test_imagej_stack_with_one_directory(path):
    stack = pixels("u2", (5, 7, 9))
    tifffile.imwrite(path, stack, imagej=True, truncate=True, byteorder=">")
    assert_reads(path, stack)
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(OSError, match="truncated"):
        etendue.read(path)


def test_a_frame_that_kept_its_stacks_description(path):
    image = pixels("u2")
    tifffile.imwrite(path, image, description="ImageJ=1.53\nimages=30\n", metadata=None)
    assert_reads(path, image)


def test_thumbnails_are_skipped_and_other_odd_pages_are_named(path):
    big, small = pixels("u2"), pixels("u1", (5, 6))
    with tifffile.TiffWriter(path) as file:
        file.write(big)
        file.write(small, subfiletype=1)
        file.write(big // 2)
    assert_reads(path, np.stack([big, big // 2]))
    tifffile.imwrite(path, small, append=True)
    with pytest.raises(OSError, match=r"--hdu.*0 \(53 x 37 x 2 uint16\) 1 \(6 x 5 uint8\)"):
        etendue.read(path)
    assert_reads(path, small, 1)


def test_pages_in_a_loop(path):
    tifffile.imwrite(path, pixels("u1"))
    contents = bytearray(path.read_bytes())
    struct.pack_into("<I", contents, 10 + 12 * contents[8], 8)
    path.write_bytes(contents)
    try:
        assert_reads(path, pixels("u1"))
    except OSError as error:
        assert "not valid TIFF" in str(error)


def test_unsupported_pixels_are_named(path):
    tifffile.imwrite(path, np.zeros((5, 6), "c8"))
    with pytest.raises(OSError, match="complex"):
        etendue.read(path)
    Image.new("CMYK", (5, 6)).save(path)
    with pytest.raises(OSError, match="colour model"):
        etendue.read(path)


@pytest.mark.parametrize(
    ("dtype", "value", "text"),
    [
        ("i2", -32768, "-32768"),
        ("f4", -999.9, "-999.9"),
        ("f4", np.finfo("f4").min, "-3.40282e+38"),
    ],
)
def test_a_height_map_keeps_its_holes_and_its_place(cli, tmp_path, path, dtype, value, text):
    heights = pixels("u1").astype(dtype)
    heights[3:6, 7] = value
    place = {
        33550: ("d", (0.1, 1 / 3, 0)),
        33922: ("d", (0, 0, 0, 512345.678, -4e6, 0)),
        34735: ("H", (1, 1, 0, 1, 3072, 0, 1, 32633)),
        34737: ("s", "WGS 84|"),
    }
    tags = [(tag, kind, len(held), held) for tag, (kind, held) in place.items()]
    tifffile.imwrite(path, heights, extratags=[*tags, (42113, "s", 0, text)])
    assert_reads(path, np.where(heights == heights[3, 7], np.nan, heights).astype("f4"))
    cli("curvature", path, "-o", "out.tif")
    with tifffile.TiffFile(tmp_path / "out.tif") as output:
        found = output.pages[0].tags
        assert {tag: found[tag].value for tag in place} == {t: v[1] for t, v in place.items()}
        assert found[42113].value == "nan"


@pytest.mark.parametrize("axes", ["TCYX", "CZTYX", "ZYX"])
def test_ome_gives_the_axes_and_the_series(path, axes):
    shape = (*(5, 2, 3)[: len(axes) - 2], 9, 11)
    first, second = np.arange(2 * np.prod(shape), dtype=np.uint16).reshape(2, *shape)
    options = {"metadata": {"axes": axes}, "photometric": "minisblack"}
    tifffile.imwrite(path, first, ome=True, **options)
    np.testing.assert_array_equal(etendue.read(path), first, strict=True)
    with tifffile.TiffWriter(path, ome=True) as file:
        file.write(first, **options)
        file.write(second, **options)
    np.testing.assert_array_equal(etendue.read(path, hdu=1), second, strict=True)
    with pytest.raises(OSError, match="several series"):
        etendue.read(path)
    tifffile.tiffcomment(path, tifffile.tiffcomment(path).replace('IFD="0"', 'IFD="1"'))
    with pytest.warns(match="plain stack"):
        assert etendue.read(path).ndim == 3


OME_STACK = np.arange(12 * 9 * 11, dtype=np.uint16).reshape(4, 3, 9, 11)
TIMES_AND_SLICES = list(np.ndindex(4, 3))


def save_ome_set(path, *images):
    """Each image gives the (t, z) of each page of its files. The file "own" is written."""
    text = '<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:own">'
    for files in images:
        text += '<Image><Pixels DimensionOrder="XYZCT" SizeZ="3" SizeC="1" SizeT="4">'
        for name, places in files.items():
            for page, (t, z) in enumerate(places):
                text += f'<TiffData FirstT="{t}" FirstZ="{z}" IFD="{page}">'
                text += f'<UUID FileName="{name}.ome.tif">urn:uuid:{name}</UUID></TiffData>'
        text += "</Pixels></Image>"
    pages = [OME_STACK[place] for files in images for place in files.get("own", [])]
    options = {"description": text + "</OME>", "metadata": None, "photometric": "minisblack"}
    tifffile.imwrite(path, np.array(pages), **options)


@pytest.mark.parametrize(
    ("images", "part"),
    [
        ([{"other": TIMES_AND_SLICES}, {"own": TIMES_AND_SLICES}], np.s_[:]),
        ([{"own": sorted(TIMES_AND_SLICES, key=lambda place: -place[1])}], np.s_[:]),
        ([{"other": TIMES_AND_SLICES[:6], "own": TIMES_AND_SLICES[6:]}], np.s_[2:]),
        ([{"own": TIMES_AND_SLICES[:9]}], np.s_[:3]),
    ],
    ids=["positions", "shuffled", "split", "stopped"],
)
def test_ome_says_where_each_plane_is(path, images, part):
    save_ome_set(path, *images)
    np.testing.assert_array_equal(etendue.read(path), OME_STACK[part], strict=True)


def test_an_ome_acquisition_that_stopped_within_a_volume(path):
    save_ome_set(path, {"own": TIMES_AND_SLICES[:8]})
    with pytest.warns(match="plain stack"):
        assert len(etendue.read(path)) == 8
    with pytest.warns(match="last 2 pages are left out"):
        assert etendue.ridges(path, sigmas=[1]).shape == OME_STACK[:2].shape
    save_ome_set(path, {"own": TIMES_AND_SLICES[:5] + TIMES_AND_SLICES[6:]})
    with pytest.warns(match="plain stack"):
        assert len(etendue.read(path)) == 11


def test_a_colour_stack_in_one_page_is_refused(path):
    tifffile.imwrite(path, np.ones((5, 9, 11, 3), np.uint8), photometric="rgb", truncate=True)
    with pytest.raises(OSError, match="in one page"):
        etendue.read(path)


def test_a_metamorph_stack(path):
    stack = np.arange(4 * 9 * 11, dtype="<u2").reshape(4, 9, 11)
    times = bytes(24 * len(stack))
    tags = {256: 11, 257: 9, 258: 16, 262: 1, 273: 8, 279: stack[0].nbytes}
    entries = [struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items()]
    entries.append(struct.pack("<HHII", 33629, 5, len(stack), 8 + stack.nbytes))
    start = b"II*\0" + struct.pack("<I", 8 + stack.nbytes + len(times))
    directory = struct.pack("<H", len(entries)) + b"".join(entries) + bytes(4)
    path.write_bytes(start + stack.tobytes() + times + directory)
    np.testing.assert_array_equal(etendue.read(path), stack)


def test_colour_frames_without_pages_are_not_dropped(path):
    tifffile.imwrite(path, np.ones((6, 32, 32, 3), np.uint8), imagej=True, truncate=True)
    with pytest.raises(OSError, match="in one page"):
        etendue.read(path)
