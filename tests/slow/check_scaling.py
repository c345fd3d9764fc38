"""python -m tests.slow.check_scaling [CASE...] [--side N] [--device=D] [--threads=N]

Runs each family's commands on an image and on one with ten times the pixels. The second may take
twelve times the processor time of the first, and neither may hold more than --memory. It needs
6 GB in $TMPDIR.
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
from tests.survey.scenes import PLACE, night

MEMORY = 128 << 20
SPHERE_BYTES = 32  # More for each pixel of a HEALPix map, which is held whole.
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
    "rht-template": "rht cube.fits -w 15 -s 5 --dust-template --template-fwhm 4",
    "rht-sphere": "rht sphere.fits --healpix ring -w 21 --fwhm 8",
    "hog-levels": "hog a.fits b.fits --ksz 5 --level-bins 3",
    "ridges": "ridges a.fits --method frangi --sigmas 1,3",
    "ridges-template": "ridges a.fits --method template --sigmas 2",
    "ridges-volume": "ridges volume.fits --volume --sigmas 1,2",
    "blobs-fit": "blobs science.fits --max-sigma 4 --fit",
    "blobs-volume": "blobs volume.fits --volume --max-sigma 2",
    "stripes": "normalize rows.fits --flat flat.fits --stripes sorting --bin 2",
    "align": "align night1.fits night0.fits",
    "coadd": "coadd night0.fits night1.fits night2.fits night3.fits",
    "lightcurve": "lightcurve night1.fits night2.fits --reference night0.fits --positions p.txt",
    "hotpants": "hotpants -inim science.fits -tmplim reference.fits -r 8 -iu 1e9 -tu 1e9",
}


def write_inputs(folder, side, needed):
    """Tiles small scenes, so that every size has the same content."""
    scenes = {
        "a": lambda: clouds(0, (512, 512)),
        "b": lambda: clouds(1, (512, 512)),
        "frames": lambda: np.stack([radiograph(seed, 512) for seed in range(3)]),
        "cube": lambda: clouds(2, (64, 128, 128)),
        "volume": lambda: np.random.default_rng(0).poisson(100, (64, 128, 128)).astype("f4"),
    }
    for name, make in scenes.items():
        if f" {name}.fits" in needed:
            scene = make()
            at = np.arange(side // 8 if len(scene) == 64 else side) % scene.shape[-1]
            etendue.write(folder / f"{name}.fits", scene[..., at, :][..., at], overwrite=True)
    if "science.fits" in needed:  # No kernel fits tiles, within each of which the seeing varies.
        pair = star_pair((side, side), side**2 // 1750)
        etendue.write(folder / "science.fits", pair.science, overwrite=True)
        etendue.write(folder / "reference.fits", pair.reference, overwrite=True)
    if "scan.fits" in needed:  # A scan grows by frames.
        scan = np.tile(radiograph(0, 1024), (round(5 * (side / 2048) ** 2) or 1, 1, 1))
        flats = np.random.default_rng(0).poisson(15000, (3, 1024, 1024)).astype("u2")
        etendue.write(folder / "scan.fits", scan, overwrite=True)
        etendue.write(folder / "flats.fits", flats, overwrite=True)
    if "rows.fits" in needed:  # A sinogram's length is fixed, and the frames grow.
        counts = np.random.default_rng(0).poisson(5000, (65, side // 8, side // 8)).astype("u2")
        etendue.write(folder / "rows.fits", counts[1:], overwrite=True)
        etendue.write(folder / "flat.fits", counts[0], overwrite=True)
    if "sphere.fits" in needed:
        sky = np.resize(clouds(0, (512, 512)), (3 * (side // 4), 4 * (side // 4)))
        etendue.write(folder / "sphere.fits", sky, overwrite=True)
    for number in range(4):  # Stars that repeated could not be matched.
        if f"night{number}.fits" in needed:
            frame = night(number, shape=(side, side), count=side**2 // 2000)
            frame.hdu().writeto(folder / f"night{number}.fits", overwrite=True)
    (folder / "p.txt").write_text("{} {}".format(*PLACE))
    kernel = np.random.default_rng(0).normal(size=(6, 21, 21))
    etendue.write(folder / "kernel.fits", kernel, overwrite=True)


def measure(folder, words):
    """Processor seconds and peak bytes, or the reason for a refusal."""
    output = "-outim" if words[0] == "hotpants" else "-o"
    command = ["time", "-f", "%U %S %M", PROGRAM, *words, output, "out.fits", "-q"]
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
    large_side = round(arguments.side * 10**0.5)
    limits = dict.fromkeys(CASES, MEMORY)
    limits["rht-sphere"] += SPHERE_BYTES * 12 * (large_side // 4) ** 2
    runs = {name: [] for name in arguments.cases}
    with tempfile.TemporaryDirectory() as name:
        for side in (arguments.side, large_side):
            write_inputs(Path(name), side, " ".join(CASES[case] for case in runs))
            for case, found in runs.items():
                words = [*CASES[case].split(), "--memory", str(limits[case])]
                words += flags or ["--device=cpu"]
                found.append(min(measure(Path(name), words) for _ in range(arguments.repeats)))
    failed = False
    for case, (small, large) in runs.items():
        if isinstance(small, str) or isinstance(large, str):
            print(f"{case:<15} refused: {small if isinstance(small, str) else large}")
            failed = True
            continue
        ratio, peak = large[0] / small[0], max(small[1], large[1])
        good = ratio <= 12 and peak <= limits[case]
        failed |= not good
        times = f"{small[0]:6.2f} s {large[0]:6.2f} s {ratio:5.1f} times"
        print(
            f"{case:<15} {times} {peak / 2**20:5.0f} of {limits[case] >> 20} MiB",
            "" if good else "FAILS",
        )
    return failed


if __name__ == "__main__":
    sys.exit(main())
