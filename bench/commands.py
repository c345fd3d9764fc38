"""Whole commands with the default device, from files to files on a RAM disk."""

import shutil
import statistics
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

import etendue
from bench import batch, harness, neutron, rht
from bench.harness import Bench
from tests.subtract import scenes

TILES = 60
FILES_AT_ONCE = 16
GAINS = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in scenes.CARDS.items())


def time_command(
    bench: Bench,
    name: str,
    arguments: list[Any],
    output: Path,
    check: Callable[[], None],
    limits: tuple[float, float],
    own: tuple[str, ...] = (),
) -> None:
    """With another build's program, which lacks the `own` flags, the limit is that one's time."""
    programs = [harness.PROGRAM, *([bench.against] if bench.against else [])]
    times: list[list[float]] = [[] for _ in programs]
    for turn in range(6):
        for program, each in zip(programs, times, strict=True):
            shutil.rmtree(output.parent, ignore_errors=True)  # A folder's record lies beside it.
            output.parent.mkdir()
            flags = own if each is times[0] else ()
            work = partial(harness.command, *arguments, *flags, "-o", output, program=program)
            each.append(harness.once(work)[1])
            if turn == 0 and each is times[0]:  # This turn fills the kernel cache.
                check()
    ours, *others = (statistics.median(each[1:]) for each in times)
    must, aim = (others or limits)[0], limits[1]
    bench.line(name, f"{harness.judged(ours, must, aim)} s", f"{must:.3g} s", f"{aim:.3g} s")


def subtraction(bench: Bench, name: str, folder: Path) -> None:
    pair = scenes.star_pair((4096, 4096), 16000)
    science, reference, output = (folder / f"{each}.fits" for each in ("sci", "ref", "out/a"))
    etendue.write(science, pair.science)
    etendue.write(reference, pair.reference)
    expected = etendue.subtract(pair.science, pair.reference, device="cpu", **scenes.CARDS)

    def check() -> None:
        pulls = (etendue.read(output) - expected.difference) / np.sqrt(expected.variance)
        assert np.nanstd(pulls) < 0.05

    arguments = ["subtract", science, reference, *GAINS.split()]
    time_command(bench, name, arguments, output, check, (0.22, 0.12))


def filaments(bench: Bench, name: str, folder: Path) -> None:
    image = rht.make_map(9500)
    source, output = folder / "in.fits", folder / "out/a.fits"
    etendue.write(source, image)
    expected = etendue.rht(image, device="cpu").backprojection

    def check() -> None:
        assert np.abs(etendue.read(output) - expected).max() <= 2e-7

    time_command(bench, name, ["rht", source], output, check, (0.52, 0.4))


def despeckling(bench: Bench, name: str, folder: Path) -> None:
    frame = neutron.make_frame()
    raw, clean = folder / "raw", folder / "out/clean"
    raw.mkdir()
    for i in range(640):
        tifffile.imwrite(raw / f"f{i}.tif", frame)
    expected = etendue.despeckle(frame, method="frame", device="cpu")

    def check() -> None:
        assert np.array_equal(tifffile.imread(clean / "f639.tif"), expected)

    time_command(bench, name, ["despeckle", raw], clean, check, (0.28, 0.2), ("--method", "frame"))


def write_rate(folder: Path) -> float:
    """Bytes a second to new files, several at once."""
    block = np.random.default_rng(0).bytes(256 << 20)
    paths = [folder / f"rate{i}" for i in range(FILES_AT_ONCE)]
    rates = []
    for _ in range(3):
        with ThreadPoolExecutor(FILES_AT_ONCE) as pool:
            written, time = harness.once(
                lambda: sum(pool.map(Path.write_bytes, paths, [block] * len(paths)))
            )
            list(pool.map(Path.unlink, paths))
        rates.append(written / time)
    return float(statistics.median(rates))


def survey_exposure(bench: Bench, name: str, folder: Path) -> None:
    """Each tile is the same field, rolled by another number of rows."""
    if shutil.disk_usage(folder).free < 32e9:
        bench.footnote("The RAM disk has under 32 GB free: the batch is left out.")
        return
    pair = scenes.star_pair((4846, 4868), 20000)

    def write_tile(tile: int) -> None:
        for role, image in (("sci", pair.science), ("ref", pair.reference)):
            etendue.write(folder / f"{role}{tile}.fits", np.roll(image, 80 * tile, axis=0))

    with ThreadPoolExecutor() as pool:
        list(pool.map(write_tile, range(TILES)))
    lines = [f"subtract sci{i}.fits ref{i}.fits {GAINS} -o out/{i}.fits" for i in range(TILES)]
    device = ["--device", [*bench.gpus, "cpu"][0]]
    batch.run_batch(folder, lines[-1:], *device)  # This also fills the kernel cache.
    expected = etendue.read(folder / f"out/{TILES - 1}.fits")
    time = batch.run_batch(folder, lines, *device)
    assert np.array_equal(etendue.read(folder / f"out/{TILES - 1}.fits"), expected, equal_nan=True)
    moved = sum(path.stat().st_size for path in folder.rglob("*.fits"))
    shutil.rmtree(folder / "out")
    rate = write_rate(folder)
    share = harness.judged(100 * moved / time / rate, 35, 60, more_is_better=True)
    detail = f"{moved / 1e9:.1f} GB in {time:.2f} s, against {rate / 1e9:.1f} GB/s"
    bench.line(name, f"{share}%: {detail}", "35%", "60%")


COMMANDS = {
    "`subtract`, one 4096² pair": subtraction,
    "`rht`, 9500²": filaments,
    "`despeckle --method frame`, 640 × 1024²": despeckling,
    f"`batch` of {TILES} subtractions of 4846 × 4868, of the RAM disk's rate": survey_exposure,
}


def run(bench: Bench) -> None:
    bench.table("Command", "Measured", "Must", "Aim")
    for name, measure in COMMANDS.items():
        with harness.ram_disk() as folder:
            bench.attempt(name, partial(measure, bench, name, Path(folder)))
