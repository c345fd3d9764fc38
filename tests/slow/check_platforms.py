"""Each command on an emulated Arm processor, and on an emulated OpenCL device with 32 KB."""

import os
import re
import subprocess

import numpy as np
import pytest
from astropy.io import fits

from tests.robust.families import stars
from tests.subtract.scenes import star_pair
from tests.support import PROGRAM, ROOT

ARM = ROOT / "build-arm"
QEMU = ["qemu-aarch64", "-L", ARM / "root"]
OCLGRIND = {
    # Its own launcher preloads a library, which a program that loads OpenCL itself never calls.
    "OCL_ICD_VENDORS": "/usr/lib/oclgrind/liboclgrind-rt-icd.so",
    "OMP_NUM_THREADS": "1",  # It runs one kernel at a time.
    # It cannot follow LLVM's optimiser: it lacks llvm.abs, llvm.fshl and the marks that inlining
    # leaves, and keeps 8 bits of an `x & 3` that was narrowed to 2, which misplaces writes.
    "OCLGRIND_BUILD_OPTIONS": "-cl-opt-disable -Dalways_inline=unused",
    "OCLGRIND_LOCAL_MEM_SIZE": "32768",
    "OCLGRIND_CHECK_API": "1",
    "OCLGRIND_DATA_RACES": "1",
    "OCLGRIND_MAX_ERRORS": "5",
}
COMMANDS = [
    "rht small.fits -w 31 -s 4 --stokes --spectra",
    "rht small.fits -w 15 -s 3 --method juvela",
    "rht sphere.fits --healpix ring -w 5 --angles 5",
    "hog small.fits holes.fits --ksz 3",
    "hog stack.fits stack.fits --ksz 3 --channels1 0:0 --channels2 1:2",
    "subtract a.fits b.fits --kernel-radius 4 --kernel-order 0",
    "align night0.fits night1.fits",
    "coadd night0.fits night1.fits night2.fits",
    "convolve small.fits --kernel kernel.fits",
    "curvature holes.fits --sigma 2 --kind mean,gaussian",
    "ridges small.fits --sigmas 1,2 --only-response",
    "ridges volume.fits --volume --sigmas 1 --only-response",
    "blobs small.fits --max-sigma 3 --num-sigma 3",
    "blobs volume.fits --volume --max-sigma 2 --num-sigma 2 --threshold 5",
    "despeckle stack.fits",
    "despeckle frame.fits --method frame",
    "despeckle frame.fits --method li --thresholds 20,60,200",
    "despeckle frame.fits --method schock --thresholds 20,60,200 --dilate",
    "despeckle frame.fits --method outlier --dif 30",
    "despeckle frame.fits --method imagej --dif 30",
    "normalize stack.fits --flat stack.fits",
    "stats stack.fits",
]
# These need the most local memory, and would take Oclgrind hours.
WIDEST = [
    "rht large.fits -w 301 -s 255 -t 0.55",
    "hog large.fits large2.fits --sigma 60",
    "hog cube.fits cube.fits --sigma 60 --channels1 0:0 --channels2 1:2",
    "ridges large.fits --sigmas 4,11 --only-response",
    "blobs large.fits --max-sigma 12 --num-sigma 3 --threshold 0.1",
    "convolve large.fits --kernel wide_kernel.fits",
    "despeckle large.fits --method li --thresholds 1,2,3",
]


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """Most are small, as both emulators are slow."""
    folder = tmp_path_factory.mktemp("inputs")
    rng = np.random.default_rng(0)
    a, b, _ = field = stars((90, 100))
    stack = a[:70, :90] + rng.normal(0, 5, (3, 70, 90)) + 400 * (rng.random((3, 70, 90)) < 0.01)
    crowded = star_pair((100, 110), 16)
    z, y, x = np.mgrid[-3:4, -7:8, -8:8]
    arrays = {
        "a": a,
        "b": b,
        "night0": crowded.science,
        "night1": crowded.reference,
        "night2": crowded.science + rng.normal(0, 5, crowded.science.shape),
        "small": field[0, :70, :90],
        "holes": np.where(rng.random((70, 90)) < 0.002, np.nan, b[:70, :90]),
        "stack": stack[:, :30, :40],
        "frame": stack[0, :, :50],
        "volume": 100 * np.exp(-(x**2 + y**2 + z**2) / 6) + rng.normal(size=x.shape),
        "sphere": rng.normal(size=(1, 12 * 8**2)),
        "kernel": rng.random((7, 7)),
        "wide_kernel": rng.random((61, 61)),
        "large": rng.normal(size=(900, 910)),
        "large2": rng.normal(size=(900, 910)),
        "cube": rng.normal(size=(3, 530, 510)),
    }
    for name, pixels in arrays.items():
        fits.writeto(folder / f"{name}.fits", pixels.astype("f4"))
    return folder


@pytest.fixture(scope="module")
def arm():
    subprocess.run([ROOT / "scripts/build-arm"], check=True)
    return ARM / "bin"


def assert_agree(inputs, folder, command, other, device):
    """`other` starts the program whose result is compared with this machine's CPU."""
    environment = os.environ | {"ETENDUE_CACHE_DIR": str(folder)}
    for start, name, where in ([PROGRAM], "here", "cpu"), (other, "there", device):
        words = [*start, *command.split(), "-o", folder / f"{name}.fits", "--device", where]
        done = subprocess.run(words, cwd=inputs, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        said = re.sub(r"(?m)^(etendue: .*|\d+ warnings? generated.)$", "", done.stderr)
        assert not said.strip(), said
    with fits.open(folder / "here.fits") as here, fits.open(folder / "there.fits") as there:
        for ours, theirs in zip(here, there, strict=True):
            if ours.data is None or ours.name == "ANGLE":  # It wraps, and Q and U imply it.
                continue
            for name in ours.data.dtype.names or [...]:
                expected = ours.data[name].astype(float)
                scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
                np.testing.assert_allclose(theirs.data[name], expected, atol=1e-3 * scale)


def test_the_cpp_tests_pass_on_arm(arm):
    """All but one: qemu itself aborts when the child of a fork starts a thread."""
    flags = ["--gtest_brief=1", "--gtest_filter=-Pool.WorksAfterFork"]
    subprocess.run([*QEMU, arm / "etendue_tests", *flags], env={}, check=True)


@pytest.mark.parametrize("command", COMMANDS)
def test_arm_agrees(arm, inputs, tmp_path, command):
    assert_agree(inputs, tmp_path, command, [*QEMU, arm / "etendue"], "cpu")


@pytest.mark.parametrize("command", COMMANDS)
def test_the_least_opencl_device_agrees(inputs, tmp_path, command):
    start = ["env", *map("=".join, OCLGRIND.items()), PROGRAM]
    assert_agree(inputs, tmp_path, command, start, "opencl")


@pytest.fixture(scope="module")
def strict_layer(tmp_path_factory):
    library = tmp_path_factory.mktemp("layer") / "strict.so"
    source = ROOT / "tests/slow/strict_layer.cpp"
    subprocess.run(["c++", "-std=c++20", "-shared", "-fPIC", source, "-o", library], check=True)
    return library


@pytest.mark.parametrize("command", WIDEST)
def test_wide_windows_fit_and_one_queue_writes_a_buffer(strict_layer, inputs, tmp_path, command):
    start = ["env", f"OPENCL_LAYERS={strict_layer}", f"LAYER_LOG={tmp_path}/log", PROGRAM]
    assert_agree(inputs, tmp_path, command, start, "opencl")
    assert set((tmp_path / "log").read_text().split()) == {"alone"}
