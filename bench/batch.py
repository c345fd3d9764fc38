"""A batch over MPI ranks, and a survey camera's exposure from files to files."""

import itertools
import json
import os
import shlex
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import etendue
from bench import harness
from bench.harness import Bench
from tests.rht.scenes import clouds
from tests.subtract import scenes

JOBS_PER_RANK = 8
TILES = 60

# Open MPI would refuse root, as in a container, and more ranks than physical cores.
OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
}


def run_batch(folder: Path, lines: list[str], *flags: object, ranks: int = 1) -> float:
    """The wall time of the whole command, with nothing done before. $MPIRUN is the launcher."""
    for name in ("out", "jobs.txt.done"):
        shutil.rmtree(folder / name, ignore_errors=True)
    (folder / "out").mkdir(parents=True)
    (folder / "jobs.txt").write_text("\n".join(lines))
    launcher = [*shlex.split(os.environ.get("MPIRUN", "mpirun")), "-n", str(ranks)]
    command = [str(harness.BUILD / "bin" / "etendue"), "batch", "jobs.txt", "--json", "-q"]
    command = [*(launcher if ranks > 1 else []), *command, *map(str, flags)]
    env = OPEN_MPI | dict(os.environ)
    start = time.perf_counter()
    done = subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, env=env)
    seconds = time.perf_counter() - start
    summary = json.loads(done.stdout)
    assert (summary["done"], summary["ranks"]) == (len(lines), ranks)
    return seconds


def scaling_rows(bench: Bench, folder: Path) -> None:
    """Each rank has the same amount of work, so the time should not grow with their number."""
    image = clouds(0, (1536, 1536))
    etendue.write(folder / "map.fits", image)
    expected = etendue.rht(image, wlen=255, device="cpu").backprojection

    def timed(name: object, ranks: int = 1) -> float:
        line = f"rht {folder}/map.fits -w 255 -o out/{{}}.fits"
        lines = [line.format(i) for i in range(JOBS_PER_RANK * ranks)]
        return run_batch(folder / str(name), lines, "--device", "cpu", "--threads", 1, ranks=ranks)

    alone = 0.0
    for ranks in (n for n in (1, 2, 4, 8, 16) if n <= bench.cores):
        seconds = timed("ranks", ranks)
        for path in (folder / "ranks/out").iterdir():
            assert np.array_equal(etendue.read(path), expected)
        alone = alone or seconds
        job = f"RHT 1536², w 255, {JOBS_PER_RANK * ranks} jobs on {ranks} ranks, efficiency"
        bench.row(job, 100 * alone / seconds, "%", at_least=70, note=f"{seconds:.2f} s")
    shutil.rmtree(folder / "ranks")
    with ThreadPoolExecutor(ranks) as pool:  # What the machine allows, with nothing to hand out.
        seconds = max(pool.map(timed, range(ranks)))
    job = f"The same as {ranks} separate batches, without MPI"
    bench.row(job, 100 * alone / seconds, "%", note=f"{seconds:.2f} s")


def write_exposure(folder: Path) -> list[str]:
    """Each tile is the same field, rolled by another number of rows."""
    pair = scenes.star_pair((4846, 4868), 20000)

    def write_tile(tile: int) -> None:
        for name, image in (("sci", pair.science), ("ref", pair.reference)):
            etendue.write(folder / f"{name}{tile}.fits", np.roll(image, 80 * tile, axis=0))

    with ThreadPoolExecutor() as pool:
        list(pool.map(write_tile, range(TILES)))
    cards: dict[str, Any] = scenes.CARDS
    flags = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in cards.items())
    return [f"subtract sci{i}.fits ref{i}.fits {flags} -o out/{i}.fits" for i in range(TILES)]


def exposure_rows(bench: Bench, folder: Path) -> None:
    if shutil.disk_usage(folder).free < 32e9:
        print("The RAM disk has under 32 GB free: the exposure of 60 tiles is left out.")
        return
    pairs = write_exposure(folder)
    devices = [*bench.gpus[:1], *(["cpu"] if bench.cpu else [])]
    for device, flag in itertools.product(devices, ("", " --no-score")):
        lines = [line + flag for line in pairs]
        run_batch(folder, lines[-1:], "--device", device)  # This also fills the kernel cache.
        expected = etendue.read(folder / f"out/{TILES - 1}.fits")
        seconds = run_batch(folder, lines, "--device", device)
        found = etendue.read(folder / f"out/{TILES - 1}.fits")
        assert np.array_equal(found, expected, equal_nan=True)
        moved = sum(path.stat().st_size for path in folder.rglob("*.fits"))
        job = f"Subtraction of {TILES} pairs of 4846 x 4868, files, {device}{flag}"
        bench.row(
            job, seconds, "s", at_most=30, aim=10, note=f"{moved / 1e9:.1f} GB read and written"
        )


def run(bench: Bench) -> None:
    if bench.cpu and (shutil.which("mpirun") or "MPIRUN" in os.environ):
        with harness.ram_disk() as folder:
            scaling_rows(bench, Path(folder))
    with harness.ram_disk() as folder:
        exposure_rows(bench, Path(folder))
