"""Past a limit comes a quick refusal in one line, and within them memory stays under --memory."""

import os
import re
import resource

import numpy as np
import pytest

import etendue
from tests.formats.test_accidents import limit
from tests.robust.families import OPERATIONS, outcome, stars
from tests.support import assert_one_line, peak_memory

pytestmark = pytest.mark.unsanitized

# The flags that size a buffer or a loop.
SIZES = {
    "rht a.npy": "wlen smr threads",
    "hog a.npy b.npy --noise1 1": "ksz sigma nruns blocks bins",
    "subtract a.npy b.npy": "kernel-radius kernel-order scale-order background-order max-stamps",
    "curvature a.npy": "sigma",
    "ridges a.npy": "sigmas",
    "blobs a.npy": "min-sigma max-sigma num-sigma",
    "despeckle a.npy --method outlier --dif 1": "size",
    "despeckle a.npy --method imagej --dif 1": "radius",
}


@pytest.fixture
def refusal(cli, tmp_path):
    """Within a second of CPU time and 4 GB of address space, and with nothing written."""

    def run(line):
        files = sorted(tmp_path.iterdir())
        before = sum(os.times()[2:4])
        done = cli(*line.split(), status=2, preexec_fn=limit(resource.RLIMIT_AS, 4 << 30))
        assert sum(os.times()[2:4]) - before < 1
        assert sorted(tmp_path.iterdir()) == files
        return done

    for name, image in zip("ab", stars((60, 70)), strict=False):
        np.save(tmp_path / f"{name}.npy", image)
    return run


@pytest.mark.parametrize("command", SIZES)
def test_a_size_past_its_limit(refusal, command):
    for flag in SIZES[command].split():
        done = refusal(f"{command} --{flag} 1000001")
        assert_one_line(done, flag.replace("-", "_"))
        assert re.search(r"from \S+ to \d", done.stderr)


@pytest.mark.parametrize("operation", OPERATIONS)
def test_the_memory_that_a_refusal_names_is_enough(operation):
    stack, megabytes = stars((120, 3000)), 1
    for _ in range(4):  # Each step of the work may ask for more.
        try:
            outcome(operation, stack, memory=f"{megabytes}M", device="cpu")
            return
        except ValueError as error:
            named = int(re.search(r"at least (\d+)M", str(error))[1])
        assert named > megabytes
        megabytes = named
    pytest.fail(f"refused again, with {megabytes}M")


def test_results_of_hog_that_no_memory_could_hold(refusal, tmp_path):
    np.save(tmp_path / "cube.npy", np.random.default_rng(0).integers(0, 9, (50_000, 4, 4), "u1"))
    assert_one_line(refusal("hog cube.npy cube.npy --memory 3G"), "50000 x 50000", "allow")


def test_results_of_hog_count_against_the_memory(tmp_path):
    np.save(tmp_path / "cube.npy", np.random.default_rng(0).normal(size=(600, 16, 32)))
    command = "hog cube.npy cube.npy --memory 120M --device cpu"
    assert peak_memory(*command.split(), cwd=tmp_path) < 120 << 20
    assert etendue.read(tmp_path / "cube_hog.fits").shape == (600, 600)


def test_a_wide_field_under_a_wide_kernel_stays_within_the_memory(tmp_path):
    np.save(tmp_path / "a.npy", np.random.default_rng(0).integers(0, 99, (560, 8000), "u1"))
    np.save(tmp_path / "q.npy", np.load(tmp_path / "a.npy"))
    command = "hog a.npy q.npy --stokes-u a.npy --convention iau --sigma 60 --memory 130M"
    assert peak_memory(*command.split(), "--device", "cpu", cwd=tmp_path) < 130 << 20


def test_many_threads_stay_within_the_memory(tmp_path):
    np.save(tmp_path / "a.npy", np.random.default_rng(0).integers(0, 99, (3, 2500, 6000), "u1"))
    command = "stats a.npy --memory 128M --threads 16 --device cpu"
    assert peak_memory(*command.split(), cwd=tmp_path) < 128 << 20


@pytest.mark.parametrize(
    "command",
    [
        "normalize a.npy --flat a.npy --despeckle --dose-roi 0,0,4000,3000 --bad-map bad.npy",
        "despeckle a.npy --spot-mask spots.npy",
    ],
)
def test_frames_larger_than_the_memory(tmp_path, command):
    scene = np.random.default_rng(0).normal(1000, 30, (100, 4000)).astype("f4")
    np.save(tmp_path / "a.npy", np.tile(scene, (53, 1)))
    flags = ["--memory", "80M", "--device", "cpu", "--threads", "2"]
    assert peak_memory(*command.split(), *flags, cwd=tmp_path) < 80 << 20


@pytest.mark.parametrize("command", ["stats", "curvature --kind mean,gaussian,k-max"])
@pytest.mark.parametrize("side", [300, 1600])  # One would be enlarged, and one drawn as it is.
def test_a_preview_stays_within_the_memory(tmp_path, command, side):
    np.save(tmp_path / "a.npy", np.random.default_rng(0).integers(0, 99, (side, side), "u1"))
    flags = ["--memory", "80M", "--device", "cpu", "--preview", "a.png"]
    assert peak_memory(*command.split(), "a.npy", *flags, cwd=tmp_path) < 80 << 20
    assert etendue.read(tmp_path / "a.png").std() > 10
