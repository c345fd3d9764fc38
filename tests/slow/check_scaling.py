"""python -m tests.slow.check_scaling [CASE...] [--side N] [--device=D] [--threads=N]

Runs each family's commands on an image and on one with ten times the pixels. The second may take
twelve times the processor time of the first, and neither may hold more than --memory. It needs
4 GB in $TMPDIR.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import etendue
from tests.neutron.scenes import radiograph
from tests.rht.scenes import clouds
from tests.subtract.scenes import star_pair
from tests.support import PROGRAM

MEMORY = 128 << 20
CASES = {
    "rht": "rht a.fits",
    "rht-spectra": "rht a.fits -w 15 -s 5 -t 0.95 --spectra --stokes --mask b.fits",
    "hog": "hog a.fits b.fits --ksz 5",
    "hog-stokes": "hog a.fits b.fits --stokes-u a.fits --convention iau --sigma 8",
    "hog-cubes": "hog cube.fits cube.fits --ksz 5",
    "subtract": "subtract science.fits reference.fits --kernel-radius 8",
    "transients": "subtract science.fits reference.fits --kernel-radius 8 --catalog c.csv -f",
    "convolve": "convolve a.fits --kernel kernel.fits",
    "curvature": "curvature a.fits --sigma 2 --kind mean,gaussian",
    "blobs": "blobs science.fits --max-sigma 4 --num-sigma 4",
    "despeckle": "despeckle frames.fits",
    "normalize": "normalize scan.fits --flat flats.fits --despeckle",
    "normalize-big": "normalize frames.fits --flat frames.fits --despeckle --combine median",
    "stats": "stats frames.fits",
}


def write_inputs(folder, side, needed):
    """Tiles small scenes, so that every size has the same content."""
    pair = star_pair((512, 512), 150)
    scenes = {
        "a": lambda: clouds(0, (512, 512)),
        "b": lambda: clouds(1, (512, 512)),
        "science": lambda: pair.science,
        "reference": lambda: pair.reference,
        "frames": lambda: np.stack([radiograph(seed, 512) for seed in range(3)]),
        "cube": lambda: clouds(2, (64, 128, 128)),
    }
    for name, make in scenes.items():
        if f" {name}.fits" in needed:
            scene = make()
            at = np.arange(side // 8 if name == "cube" else side) % scene.shape[-1]
            etendue.write(folder / f"{name}.fits", scene[..., at, :][..., at], overwrite=True)
    if "scan.fits" in needed:  # A scan grows by frames.
        scan = np.tile(radiograph(0, 1024), (round(5 * (side / 2048) ** 2) or 1, 1, 1))
        flats = np.random.default_rng(0).poisson(15000, (3, 1024, 1024)).astype("u2")
        etendue.write(folder / "scan.fits", scan, overwrite=True)
        etendue.write(folder / "flats.fits", flats, overwrite=True)
    kernel = np.random.default_rng(0).normal(size=(6, 21, 21))
    etendue.write(folder / "kernel.fits", kernel, overwrite=True)


def measure(folder, words):
    """Processor seconds and peak bytes, or the reason for a refusal."""
    command = ["time", "-f", "%U %S %M", PROGRAM, *words, "-o", "out.fits", "-q"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    (folder / "out.fits").unlink(missing_ok=True)
    if done.returncode != 0:
        return done.stderr.splitlines()[-3]
    user, system, kilobytes = map(float, done.stderr.split()[-3:])
    return user + system, 1024 * kilobytes


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--side", type=int, default=2896)
    parser.add_argument("--repeats", type=int, default=2)
    arguments, flags = parser.parse_known_args()
    flags = ["--memory", str(MEMORY), *(flags or ["--device=cpu"])]
    runs = {name: [] for name in arguments.cases}
    with tempfile.TemporaryDirectory() as name:
        for side in (arguments.side, round(arguments.side * 10**0.5)):
            write_inputs(Path(name), side, " ".join(CASES[case] for case in runs))
            for case, found in runs.items():
                words = CASES[case].split() + flags
                found.append(min(measure(Path(name), words) for _ in range(arguments.repeats)))
    failed = False
    for case, (small, large) in runs.items():
        if isinstance(small, str) or isinstance(large, str):
            print(f"{case:<13} refused: {small if isinstance(small, str) else large}")
            failed = True
            continue
        ratio, peak = large[0] / small[0], max(small[1], large[1])
        good = ratio <= 12 and peak <= MEMORY
        failed |= not good
        times = f"{small[0]:6.2f} s {large[0]:6.2f} s {ratio:5.1f} times"
        print(
            f"{case:<13} {times} {peak / 2**20:5.0f} of {MEMORY >> 20} MiB", "" if good else "FAILS"
        )
    return failed


if __name__ == "__main__":
    sys.exit(main())
