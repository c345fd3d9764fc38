"""Failed runs, restarted watches, bad frames and mosaics lose nothing, and leave nothing stale."""

import csv
import json
import os
import resource
import time

import h5py
import numpy as np
import pytest
import tifffile
from astropy.io import fits
from numpy.testing import assert_allclose, assert_array_equal

import etendue
from tests.formats.test_accidents import limit
from tests.neutron.test_commands import STACK, clean, names, save
from tests.support import assert_one_line, assert_valid_fits


def settled(folder, frames, prefix="f"):
    """Frames so old that a watch takes them at once."""
    for path in save(folder, frames, prefix).iterdir():
        if path.stat().st_mtime > time.time() - 60:
            os.utime(path, (0, time.time() - 3600))
    return folder


def snapshot(folder):
    return {p: (p.stat().st_ino, p.read_bytes()) for p in folder.rglob("*") if p.is_file()}


@pytest.fixture
def watch(cli):
    def run(line, status=0):
        done = cli(
            *line.split(), "--watch", "--idle", 0, "--json", "--device", "cpu", status=status
        )
        return done.stderr if status else json.loads(done.stdout)

    return run


@pytest.mark.parametrize("kind", ["tif", "npy"])
def test_a_watch_skips_its_own_results_and_keeps_another_scans(cli, watch, tmp_path, kind):
    settled(tmp_path / "one", STACK[:2])
    settled(tmp_path / "two", STACK[2:5])
    cli("despeckle", "one", "-o", "out", "--format", kind)
    before = snapshot(tmp_path / "out")
    assert watch(f"despeckle one -o out --format {kind}")["skipped"] == 2
    assert "one/f0.tif" in watch(f"despeckle two -o out --format {kind}", status=1)
    assert snapshot(tmp_path / "out") == before

    settled(tmp_path / "one", STACK[5:6])
    summary = watch(f"despeckle one -o out --format {kind}")
    assert (summary["frames"], summary["skipped"]) == (1, 1)
    assert_array_equal(etendue.read(tmp_path / f"out/f0.{kind}"), clean(STACK[5]))


def test_a_watch_neither_trusts_nor_replaces_a_foreign_file(watch, tmp_path):
    settled(tmp_path / "raw", STACK[:2])
    before = snapshot(save(tmp_path / "out", STACK[2:3]))
    assert "already exists" in watch("despeckle raw -o out", status=1)
    assert snapshot(tmp_path / "out") == before


@pytest.mark.parametrize("change", ["--flat ob --log", "--flat ob2", "--flat ob --dark dc", None])
def test_a_restarted_watch_never_mixes_results(cli, watch, tmp_path, change):
    raw = settled(tmp_path / "raw", STACK[:3])
    for name, level in (("ob", 9000), ("ob2", 7000), ("dc", 5)):
        save(tmp_path / name, np.full_like(STACK[:1], level))
    watch("normalize raw -o out --format npy --flat ob")
    before = snapshot(tmp_path / "out")
    if not change:
        change = "--flat ob"
        save(tmp_path / "ob", np.full_like(STACK[:1], 8000))
    (raw / "f1.tif").unlink()
    settled(raw, STACK[3:4], "g")
    again = f"normalize raw -o out --format npy {change}"
    assert "other parameters, flats or darks" in watch(again, status=1)
    assert snapshot(tmp_path / "out") == before

    assert watch(f"{again} -f")["frames"] == 3
    assert names(tmp_path / "out") == ["f0.npy", "f1.npy.stale", "f2.npy", "g0.npy"]
    cli("normalize", "raw", "-o", "all.npy", *change.split(), "--device", "cpu")
    results = [np.load(path) for path in sorted((tmp_path / "out").glob("*.npy"))]
    assert_array_equal(results, np.load(tmp_path / "all.npy"))


def test_results_of_frames_that_are_gone(cli, tmp_path):
    raw = save(tmp_path / "raw", STACK[:2])
    cli("despeckle", "raw", "-o", "out")
    for path in raw.iterdir():
        path.unlink()
    save(raw, STACK[2:3], "g")
    assert "out/f0.tif and 1 more" in cli("despeckle", "raw", "-o", "out").stderr
    assert names(tmp_path / "out") == ["f0.tif", "f1.tif", "g0.tif"]
    cli("despeckle", "raw", "-o", "out", "-f")
    assert names(tmp_path / "out") == ["f0.tif.stale", "f1.tif.stale", "g0.tif"]


def test_a_failed_run_replaces_nothing(cli, tmp_path):
    raw = save(tmp_path / "raw", STACK)
    line = [
        "despeckle",
        "raw",
        "-o",
        "out",
        "--spot-mask",
        "m.fits",
        "--table",
        "t.csv",
        "--preview",
        "p.png",
        "-f",
    ]
    cli(*line)
    os.truncate(raw / "f7.tif", 300)
    before = snapshot(tmp_path)
    done = cli(*line, "--sigmas", 3, status=1)
    assert "nothing is written" in done.stderr and "wrote" not in done.stderr
    assert snapshot(tmp_path) == before


def test_a_late_error_leaves_no_frames(cli, tmp_path):
    save(tmp_path / "raw", STACK)
    assert_one_line(cli("despeckle", "raw", "-o", "out", "--table", "t.npy", status=2), "t.npy")
    assert names(tmp_path / "out") == []


def test_more_frames_than_open_files(cli, tmp_path):
    first = save(tmp_path / "raw", STACK[:1]) / "f0.tif"
    for i in range(1, 150):
        os.link(first, first.with_name(f"f{i}.tif"))
    line = ["despeckle", "raw", "-o", "out", "--threads", 2, "--device", "cpu"]
    cli(*line, preexec_fn=limit(resource.RLIMIT_NOFILE, 32))
    modes = [0o600, 0o444, 0o664]
    for i in range(150):
        (tmp_path / f"out/f{i}.tif").chmod(modes[i % 3])
    cli(*line, "-f", preexec_fn=limit(resource.RLIMIT_NOFILE, 32), umask=0o022)
    assert len(names(tmp_path / "out")) == 150
    assert [(tmp_path / f"out/f{i}.tif").stat().st_mode & 0o777 for i in range(150)] == modes * 50


def spoil_page(path, page):
    with tifffile.TiffFile(path) as file:
        start = file.pages[page].dataoffsets[0]
    with open(path, "r+b") as file:
        file.seek(start)
        file.write(bytes(200))


@pytest.mark.parametrize("output", ["all.npy", "out/in.tif"])
def test_a_bad_frame_among_integers_is_nan(cli, tmp_path, output):
    tifffile.imwrite(tmp_path / "in.tif", STACK[:6].astype("u2"), compression="zlib")
    spoil_page(tmp_path / "in.tif", 2)
    done = cli("despeckle", "in.tif", "-o", output.split("/")[0], "-q", status=1)
    assert_one_line(done, "frame 2", "blank")
    expected = clean(STACK[:6].astype("u2") * (np.arange(6) != 2)[:, None, None]).astype("f4")
    expected[2] = np.nan
    assert_array_equal(etendue.read(tmp_path / output), expected, strict=True)


@pytest.mark.parametrize("output", ["all.fits", "all.h5", "all.tif"])
def test_a_stack_keeps_each_files_place_and_name(cli, tmp_path, output):
    raw = save(tmp_path / "raw", STACK[:5].astype("u2"), "=é,")
    files = [f"=é,{i}.tif" for i in range(5)]
    (raw / files[0]).write_bytes(b"")
    tifffile.imwrite(raw / files[3], STACK[0, 1:])
    (raw / "overview.tif").write_bytes(b"")
    cli("despeckle", "raw", "-o", output, "--table", "t.csv", status=1)
    expected = clean(STACK[:5].astype("u2") * np.uint16([0, 1, 1, 0, 1])[:, None, None]).astype(
        "f4"
    )
    expected[[0, 3]] = np.nan
    assert_array_equal(etendue.read(tmp_path / output), expected)
    with open(tmp_path / "t.csv", encoding="utf-8") as table:
        assert [row["file"] for row in csv.DictReader(table)] == ["'" + name for name in files]
    if output == "all.h5":
        with h5py.File(tmp_path / output) as file:
            assert [name.decode() for name in file["FRAMES"]["file"]] == files
    elif output == "all.fits":
        assert_valid_fits(tmp_path / output)
        assert fits.getdata(tmp_path / output, "FRAMES")["file"][4] == r"=\xc3\xa9,4.tif"
    else:
        assert rb"Frame 4: =\xc3\xa9,4.tif" in (tmp_path / output).read_bytes()


@pytest.mark.parametrize(
    ("stems", "gap"),
    [
        ("p_08 p_09 p_11 p_12", "p_09.npy and raw/p_11"),
        ("a_0_v2 a_10_v2 a_20_v2 a_40_v2", "a_20_v2.npy and raw/a_40_v2"),
        ("a_0 a_10 a_20 a_30 b_7 b_8 b_9 b_10", None),
        ("t_1003 t_1410 t_1822 t_2301", None),
    ],
)
def test_gaps_in_the_numbering(cli, tmp_path, stems, gap):
    (tmp_path / "raw").mkdir()
    for stem in stems.split():
        np.save(tmp_path / f"raw/{stem}.npy", STACK[0])
    messages = cli("despeckle", "raw", "-o", "all.npy", "-q").stderr
    assert gap in messages if gap else not messages


CHIPS = [STACK[0], STACK[1, 5:], STACK[2]]


def write_mosaic(path, kind=fits.ImageHDU):
    hdus = [fits.PrimaryHDU(header=fits.Header({"OBJECT": "M31"}))]
    for version, chip in enumerate(CHIPS, 1):
        for name, pixels in (("SCI", chip.astype("u2")), ("DQ", chip.astype("i2"))):
            hdus.append(kind(pixels, name=name))
            hdus[-1].header["EXTVER"] = version
    hdus.append(fits.TableHDU.from_columns([fits.Column("what", "A5", array=["ab"])], name="LOG"))
    fits.HDUList(hdus).writeto(path, checksum=kind is fits.ImageHDU)


@pytest.mark.parametrize(
    ("name", "kind"), [("m.fits", fits.ImageHDU), ("m.fits.gz", fits.CompImageHDU)]
)
def test_a_mosaic_keeps_every_chip_and_hdu(cli, tmp_path, name, kind):
    write_mosaic(save(tmp_path / "raw", STACK[:1]) / name, kind)
    done = cli("despeckle", "raw", "-o", "out", "--spot-mask", "spots", "--json")
    assert json.loads(done.stdout)["frames"] == 4
    assert_valid_fits(tmp_path / "out" / name)
    with fits.open(tmp_path / "out" / name) as file, fits.open(tmp_path / "spots" / name) as mask:
        assert [hdu.name for hdu in file] == ["PRIMARY", *["SCI", "DQ"] * 3, "LOG"]
        assert (file[0].header["OBJECT"], file["LOG"].data["what"][0]) == ("M31", "ab")
        for version, chip in enumerate(CHIPS, 1):
            assert_array_equal(file["SCI", version].data, clean(chip.astype("u2")))
            assert_array_equal(file["DQ", version].data, chip.astype("i2"))
            assert_array_equal(mask["SCI", version].data, file["SCI", version].data != chip)
    assert_array_equal(tifffile.imread(tmp_path / "out/f0.tif"), clean(STACK[0]))


def test_mosaics_in_one_file_and_in_other_commands(cli, tmp_path):
    for name in "ab":
        write_mosaic(tmp_path / f"{name}.fits")
    cli("despeckle", "a.fits", "b.fits", "-o", "all.h5")
    with h5py.File(tmp_path / "all.h5") as file:
        assert_array_equal(file["SCI,2"], [clean(CHIPS[1].astype("u2"))] * 2)
        assert list(file["FRAMES"]["file"]) == [b"a.fits", b"b.fits"] * 3
    assert_one_line(cli("despeckle", "a.fits", "-o", "a.npy", status=2), "3 chips", "--hdu")
    cli("despeckle", "a.fits", "-o", "a.npy", "--hdu", "SCI,3")
    assert_array_equal(np.load(tmp_path / "a.npy"), clean(CHIPS[2].astype("u2")))
    for line in ("stats a.fits", "normalize a.fits --flat b.fits"):
        assert "3 chips, and only SCI,1" in cli(*line.split()).stderr


@pytest.mark.unsanitized
def test_stats_unpacks_each_frame_once(cli, tmp_path):
    frames = np.random.default_rng(0).poisson(900, (40, 256, 256)).astype("u2")
    (tmp_path / "raw").mkdir()
    for i, frame in enumerate(frames):
        tifffile.imwrite(tmp_path / f"raw/{i}.tif", frame, compression="zlib", rowsperstrip=256)
    seconds = []
    for memory in ("1G", "300K"):  # One strip, and over thirty.
        before = sum(os.times()[2:4])
        cli("stats", "raw", "-fo", "s.fits", "--memory", memory, "--device", "cpu", "--threads", 1)
        seconds.append(sum(os.times()[2:4]) - before)
        assert_allclose(fits.getdata(tmp_path / "s.fits", "MEDIAN"), np.median(frames, 0))
    assert seconds[1] < 5 * seconds[0] + 0.1
