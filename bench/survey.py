"""A coadd against SWarp, and light curves from files to a table."""

import multiprocessing
import shutil
import subprocess
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.table import Table

from bench import harness
from bench.harness import Bench
from tests.subtract.scenes import boxes
from tests.survey import scenes

SHAPE = (4096, 4096)
STARS = 16000
SWARP = {
    "RESAMPLING_TYPE": "LANCZOS3",
    "COMBINE_TYPE": "CLIPPED",
    "NTHREADS": "1",
    "VERBOSE_TYPE": "QUIET",
    "WRITE_XML": "N",
    "IMAGEOUT_NAME": "swarp.fits",
}


def flux_on(night: int) -> float:
    return 3e4 * float(np.exp(-(((night - 25) / 6) ** 2)))


def write_night(number: int, path: Path) -> None:
    night = scenes.night.__wrapped__(number, flux_on(number), SHAPE, STARS)
    night.hdu(**scenes.sky_cards(night.shift)).writeto(path)


def write_nights(folder: Path, count: int, workers: int) -> list[Path]:
    paths = [folder / f"n{i:02}.fits" for i in range(count)]
    # Stars are drawn one by one, so threads would only contend for the interpreter.
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        list(pool.map(write_night, range(count), paths))
    return paths


def coadd(bench: Bench, name: str, folder: Path) -> None:
    paths = write_nights(folder, 10, bench.cores)
    output = folder / "coadd.fits"
    how = ["-o", output, "-f", "--device", "cpu", "--threads", 1]
    ours = harness.seconds(partial(harness.command, "coadd", *paths, *how), 3, warm=False)
    bright = scenes.stars(SHAPE, STARS)[100:300]
    sums = boxes(fits.getdata(output), bright, 12).sum((1, 2))
    assert abs(np.nanmedian(sums / bright[:, 2]) - 1) < 0.02
    bench.row(f"{name}, cpu, 1 thread", ours, "s")
    if not (program := shutil.which("SWarp") or shutil.which("swarp")):
        bench.footnote("SWarp is not installed: it is Debian's package swarp.")
        return
    flags = [word for key, value in SWARP.items() for word in (f"-{key}", value)]
    line = [program, *map(str, paths), *flags]
    theirs = harness.once(partial(subprocess.run, line, cwd=folder, check=True))[1]
    bench.row(f"{name}, SWarp", theirs, "s")
    bench.row(f"{name}, 1 thread over SWarp", theirs / ours, "times", at_least=2, aim=8)


def light_curve(bench: Bench, name: str, folder: Path) -> None:
    paths = write_nights(folder, 40, bench.cores)
    (folder / "place.txt").write_text("x y\n{} {}\n".format(*scenes.PLACE))
    output = folder / "curve.csv"
    ways = {"one position": ["--positions", folder / "place.txt"], "searching": []}
    for way, flags in ways.items():
        line = ["lightcurve", *paths, "--grid", paths[0], *flags, "-o", output, "-f"]
        time = harness.seconds(partial(harness.command, *line), 3)
        rows = Table.read(output)
        rows = rows[np.hypot(rows["x"] - scenes.PLACE[0], rows["y"] - scenes.PLACE[1]) < 1]
        misses = np.array(rows["flux"]) - [flux_on(i) for i in range(len(paths))]
        assert np.std((misses - np.median(misses)) / rows["flux_err"]) < 2
        bench.row(f"{name}, {way}", time, "s", at_most=15, aim=4)


def run(bench: Bench) -> None:
    rows = {"`lightcurve`, 40 × 4096², with its coadd": light_curve}
    for name, measure in (({"`coadd`, 10 × 4096²": coadd} if bench.cpu else {}) | rows).items():
        with harness.ram_disk() as folder:
            bench.attempt(name, partial(measure, bench, name, Path(folder)))
