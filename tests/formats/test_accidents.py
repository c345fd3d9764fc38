"""Damaged inputs fail quickly and by name, and no accident leaves half an output."""

import bz2
import contextlib
import ctypes
import gzip
import io
import os
import resource
import struct
import subprocess
import time
import zlib
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
from astropy.io import fits
from PIL import Image

import etendue
from tests.formats.arrays import assert_reads, pixels
from tests.support import PROGRAM, assert_one_line

RHT = ["rht", "sky.npy", "-w", "5", "-s", "2", "--device", "cpu", "-q"]
OUTPUTS = ["out.fits", "out.fits.gz", "out.tif", "out.h5"]
IMAGE = pixels("u1", (96, 120))
STACK = pixels("u2", (2, 96, 120))


def save_hdf5(file, **layout):
    with h5py.File(file, "w") as hdf5:
        hdf5.create_dataset("x", data=STACK, **layout)


WRITERS = {
    "plain.fits": lambda file: fits.writeto(file, STACK),
    "tiled.fits": lambda file: fits.CompImageHDU(STACK).writeto(file),
    "packed.fits.gz": lambda file: file.write(gzip.compress(contents_of("plain.fits"))),
    "plain.tif": lambda file: tifffile.imwrite(file, STACK, metadata=None),
    "imagej.tif": lambda file: tifffile.imwrite(file, STACK, imagej=True, truncate=True),
    "tiled.tif": lambda file: tifffile.imwrite(file, STACK, tile=(32, 32), compression="zlib"),
    "lzw.tif": lambda file: Image.fromarray(IMAGE).save(file, "tiff", compression="tiff_lzw"),
    "plain.h5": save_hdf5,
    "chunked.h5": lambda file: save_hdf5(file, chunks=(1, 32, 120), compression="gzip"),
    "a.png": lambda file: Image.fromarray(IMAGE).save(file, "png"),
    "a.jpg": lambda file: Image.fromarray(IMAGE).save(file, "jpeg"),
    "progressive.jpg": lambda file: Image.fromarray(IMAGE).save(file, "jpeg", progressive=True),
    "a.npy": lambda file: np.save(file, STACK),
}


def contents_of(name):
    file = io.BytesIO()
    WRITERS[name](file)
    return file.getvalue()


def limit(kind, value):
    return lambda: resource.setrlimit(kind, (value, value))


def assert_quick_refusal(cli, tmp_path, name, contents):
    """Within a second of CPU time, and 4 GB of address space."""
    (tmp_path / name).write_bytes(contents)
    before = sum(os.times()[2:4])
    done = cli("info", name, status=1, preexec_fn=limit(resource.RLIMIT_AS, 4 << 30), timeout=20)
    assert sum(os.times()[2:4]) - before < 1
    assert_one_line(done, name)


@pytest.mark.parametrize("name", WRITERS)
def test_no_truncated_copy_gives_wrong_pixels(tmp_path, name):
    whole = contents_of(name)
    path = tmp_path / name
    path.write_bytes(whole)
    expected = etendue.read(path)
    size = len(whole)
    for length in reversed([*range(20), *range(20, size - 20, 397), *range(size - 20, size)]):
        os.truncate(path, length)
        try:
            assert_reads(path, expected)
            assert size - length < (2880 if name.endswith(".fits") else 20)  # Only padding went.
        except OSError as error:
            assert name in str(error)


@pytest.mark.unsanitized
@pytest.mark.parametrize("name", WRITERS)
def test_a_truncated_copy_is_refused_quickly(cli, tmp_path, name):
    whole = contents_of(name)
    for length in (100, len(whole) // 2):
        assert_quick_refusal(cli, tmp_path, name, whole[:length])


def with_cards(contents, **values):
    for keyword, value in values.items():
        at = contents.rindex(f"{keyword:<8}= ".encode())
        contents = contents[: at + 10] + f"{value:>20}".encode() + contents[at + 30 :]
    return contents


def with_size(name, side):
    """The file, with a header that claims frames of side x side pixels."""
    contents = contents_of(name)
    if name == "packed.fits.gz":
        return gzip.compress(with_size("plain.fits", side))
    if name.endswith(".fits"):
        stem = "ZNAXIS" if name == "tiled.fits" else "NAXIS"
        return with_cards(contents, **{stem + "1": side, stem + "2": side})
    if name.endswith(".tif"):
        with tifffile.TiffFile(file := io.BytesIO(contents)) as tiff:
            for page in tiff.pages:
                for tag in ("ImageWidth", "ImageLength"):
                    page.tags[tag].overwrite(side, dtype="I")
        return file.getvalue()
    if name.endswith(".h5"):
        return contents.replace(struct.pack("<3Q", 2, 96, 120), struct.pack("<3Q", 2, side, side))
    if name.endswith(".png"):
        chunk = b"IHDR" + struct.pack(">II", side, side) + contents[24:29]
        return contents[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + contents[33:]
    if name.endswith(".jpg"):
        return contents.replace(struct.pack(">BHH", 8, 96, 120), b"\x08\xff\x00\xff\x00", 1)
    return contents.replace(b"96, 120), }" + b" " * 20, f"{side}, {side}), }}".encode().ljust(31))


@pytest.mark.unsanitized
@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("side", [60_000, 1_000_000, 2**31 - 1])
def test_an_absurd_size_is_refused_quickly(cli, tmp_path, name, side):
    assert_quick_refusal(cli, tmp_path, name, with_size(name, side))


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    "cards",
    [
        {"NAXIS": 10**6},
        {"NAXIS2": -5},
        {"NAXIS2": 10**19},
        {"PCOUNT": 10**15},
        {"TFIELDS": 10**9},
        {"ZBITPIX": 7},
        {"ZNAXIS": 99},
        {"ZTILE1": 0},
        {"ZVAL1": 0},
        {"ZNAXIS1": 10**7, "ZTILE1": 10**7},
        {"ZNAXIS2": 96 * 10**5, "ZTILE2": 10**5},
    ],
    ids=str,
)
def test_impossible_cards_are_refused_quickly(cli, tmp_path, cards):
    assert_quick_refusal(cli, tmp_path, "a.fits", with_cards(contents_of("tiled.fits"), **cards))


@pytest.mark.unsanitized
def test_other_impossible_files_are_refused_quickly(cli, tmp_path):
    assert_quick_refusal(cli, tmp_path, "endless.fits", b"SIMPLE  = T".ljust(40 << 20))
    assert_quick_refusal(cli, tmp_path, "zeros.gz", gzip.compress(bytes(1 << 20)) * 8000)
    with h5py.File(file := io.BytesIO(), "w") as hdf5:
        hdf5.create_dataset("x", (10**6, 10**6), "u2", chunks=(100, 100))
    assert_quick_refusal(cli, tmp_path, "unwritten.h5", file.getvalue())


@pytest.mark.parametrize("name", ["packed.fits.gz", "tiled.tif", "chunked.h5", "a.png"])
def test_damage_that_a_checksum_shows(tmp_path, name):
    contents = bytearray(contents_of(name))
    contents[len(contents) * 2 // 3] ^= 1
    (tmp_path / name).write_bytes(contents)
    with pytest.raises(OSError, match=name):
        etendue.read(tmp_path / name)


@pytest.fixture
def sky(tmp_path):
    np.save(tmp_path / "sky.npy", np.random.default_rng(3).normal(size=(200, 200)))


@pytest.mark.parametrize("name", OUTPUTS)
def test_a_full_disk_harms_no_earlier_result(cli, tmp_path, sky, name):
    command = [*RHT, "-o", name, "-f", *([] if name == "out.tif" else ["--spectra"])]
    cli(*command)
    earlier = (tmp_path / name).read_bytes()
    for room in (0, 1000, 200_000, len(earlier) - 1):
        done = cli(*command, status=1, preexec_fn=limit(resource.RLIMIT_FSIZE, room))
        assert_one_line(done, "cannot write " + name)
        assert sorted(os.listdir(tmp_path)) == [name, "sky.npy"]
        assert (tmp_path / name).read_bytes() == earlier


def is_writing(process, folder):
    for link in Path(f"/proc/{process.pid}/fd").iterdir():
        with contextlib.suppress(OSError):  # It may have been closed since.
            target = link.readlink()
            if target.parent == folder and target.name != "sky.npy" and link.stat().st_size:
                return True
    return False


@pytest.mark.parametrize("name", OUTPUTS)
def test_sigkill_harms_no_earlier_result(tmp_path, name):
    np.save(tmp_path / "sky.npy", np.tile(IMAGE, (30, 30)))
    (tmp_path / name).write_text("earlier")
    command = [PROGRAM, *RHT, "-o", name, "-f", "--threads", "1"]
    with subprocess.Popen(command, cwd=tmp_path) as process:
        while not is_writing(process, tmp_path):
            assert process.poll() is None
            time.sleep(0.001)
        process.kill()
    assert process.returncode == -9
    assert (tmp_path / name).read_text() == "earlier"


def obey_permissions():
    """Takes from root the powers by which it overrides them, for the programs that it starts."""
    drop_capability = 24  # PR_CAPBSET_DROP
    for capability in (1, 2):  # CAP_DAC_OVERRIDE and CAP_DAC_READ_SEARCH
        assert os.geteuid() != 0 or ctypes.CDLL(None).prctl(drop_capability, capability) == 0


@pytest.mark.parametrize("name", [*OUTPUTS, "out.npy"])
def test_a_folder_that_cannot_be_written(cli, tmp_path, sky, name):
    earlier = tmp_path / "locked" / name
    earlier.parent.mkdir()
    earlier.write_text("earlier")
    earlier.parent.chmod(0o555)
    causes = {"absent": "No such", "sky.npy": "Not a directory", "locked": "Permission denied"}
    for folder, cause in causes.items():
        done = cli(*RHT, "-fo", f"{folder}/{name}", status=1, preexec_fn=obey_permissions)
        assert_one_line(done, f"cannot write {folder}/{name}", cause)
    assert {path.name for path in tmp_path.rglob("*")} == {"locked", name, "sky.npy"}
    assert earlier.read_text() == "earlier"


def test_a_stack_into_a_read_only_folder(cli, tmp_path, sky):
    (tmp_path / "locked").mkdir(0o555)
    for output in ("locked", "locked/new"):
        done = cli("despeckle", "sky.npy", "-o", output, status=1, preexec_fn=obey_permissions)
        assert_one_line(done, "cannot write " + output, "Permission denied")
    assert os.listdir(tmp_path / "locked") == []


def test_an_unreadable_input(cli, tmp_path, sky):
    (tmp_path / "sky.npy").chmod(0)
    done = cli("info", "sky.npy", status=1, preexec_fn=obey_permissions)
    assert_one_line(done, "cannot read sky.npy", "Permission denied")


def test_a_read_only_kernel_cache_is_no_obstacle(cli, tmp_path, sky, gpu):
    (tmp_path / "locked").mkdir(0o555)
    env = os.environ | {"ETENDUE_CACHE_DIR": str(tmp_path / "locked")}
    cli("stats", "sky.npy", "--device", gpu, env=env, preexec_fn=obey_permissions)
    assert os.listdir(tmp_path / "locked") == []


def test_an_existing_file_is_kept_unless_asked(tmp_path):
    etendue.write(tmp_path / "a.npy", IMAGE)
    with pytest.raises(OSError, match="already exists"):
        etendue.write(tmp_path / "a.npy", STACK)
    assert_reads(tmp_path / "a.npy", IMAGE)


def test_no_room_to_unpack(tmp_path, monkeypatch):
    (tmp_path / "a.fits.gz").write_bytes(contents_of("packed.fits.gz"))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "absent"))
    with pytest.raises(OSError, match=r"a copy of .*a\.fits\.gz in .*absent"):
        etendue.read(tmp_path / "a.fits.gz")


@pytest.mark.parametrize(
    ("contents", "name", "cause"),
    [
        (bz2.compress(b"SIMPLE"), "a.fits", "unpack it first"),
        (b"<!DOCTYPE html><title>404</title>", "a.fits", "<!DOCTYPE html>"),
        (b"SIMPLE", "a.fits[1]", "use --hdu"),
    ],
)
def test_a_common_mistake_is_named(cli, tmp_path, contents, name, cause):
    (tmp_path / "a.fits").write_bytes(contents)
    assert_one_line(cli("info", name, status=1), name, cause)
