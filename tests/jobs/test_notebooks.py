"""What a notebook does with results: shows them, tabulates them, and waits for them."""

import base64
import io
import re
import sys
import tracemalloc
import warnings

import dask.array as da
import h5py
import numpy as np
import pandas as pd
import pytest
import zarr
from astropy.table import Table
from IPython.core.formatters import DisplayFormatter
from numpy.testing import assert_array_equal
from PIL import Image

import etendue
from etendue import _job, _progress
from tests.robust.families import stars

pytestmark = pytest.mark.unsanitized

STACK = stars((200, 220))
NIGHTS = STACK[[0, 1, 0]] + np.random.default_rng(0).normal(0, 5, STACK.shape)
SPHERE = np.random.default_rng(0).normal(size=12 * 16**2)
EXAMPLES = {
    "rht": lambda: etendue.rht(STACK[0], wlen=11, smr=3),
    "sphere": lambda: etendue.rht(SPHERE, wlen=5, nest=False),
    "hog": lambda: etendue.hog(STACK[0], STACK[1], ksz=3),
    "subtract": lambda: etendue.subtract(
        STACK[0], STACK[1], kernel_order=0, positions=[(50, 60), (90, 40)]
    ),
    "align": lambda: etendue.align(STACK[0], STACK[1]),
    "coadd": lambda: etendue.coadd(NIGHTS),
    "lightcurve": lambda: etendue.lightcurve(
        NIGHTS, reference=STACK[1], kernel_order=0, positions=[(50, 60)]
    ),
    "curvature": lambda: etendue.curvature(STACK[0], details=True),
    "ridges": lambda: etendue.ridges(STACK[0], details=True),
    "blobs": lambda: etendue.blobs(STACK[0], max_sigma=4),
    "despeckle": lambda: etendue.despeckle(STACK[0], details=True),
    "normalize": lambda: etendue.normalize(STACK[0], STACK[1], details=True),
    "stats": lambda: etendue.stats(STACK),
}


def example(name):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return EXAMPLES[name]()


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_result_shows_its_picture_and_its_summary(name):
    shown, _ = DisplayFormatter().format(example(name))  # As for a cell's last line.
    assert len(shown["text/plain"]) < 3000
    page = shown["text/html"]
    picture = base64.b64decode(re.search(r'base64,([^"]+)', page)[1])
    assert np.asarray(Image.open(io.BytesIO(picture))).std() > 5
    assert "<th>device</th>" in page


def test_a_warning_stays_text_and_a_lazy_result_is_not_computed():
    found = example("curvature")
    found.warnings.append("<script>a.fits")
    assert "&lt;script&gt;a.fits" in found._repr_html_()
    assert etendue.curvature(da.from_array(STACK), details=True)._repr_html_() is None


@pytest.mark.parametrize("name", ["blobs", "subtract"])
def test_tables_go_into_pandas_and_astropy(name):
    rows = getattr(found := example(name), "catalog", found)
    assert len(rows) > 1
    for table in pd.DataFrame(rows), Table(rows):
        assert_array_equal(table["y"], rows["y"])
    right = rows["x"] > np.median(rows["x"])
    assert_array_equal(pd.DataFrame(rows[right])["y"], rows["y"][right])


def test_a_long_call_shows_its_progress_and_then_clears_it(monkeypatch, capsys):
    monkeypatch.setattr(_progress, "_SECONDS_BEFORE", 0)
    image = np.tile(STACK[0], (4, 4))
    etendue.ridges(image, sigmas=range(10, 30), threads=1, device="cpu")
    assert capsys.readouterr().err == ""
    monkeypatch.setitem(sys.modules, "ipykernel", sys)
    etendue.ridges(image, sigmas=range(10, 30), threads=1, device="cpu")
    assert re.fullmatch(r"(\rridges: +\d+%)+\r +\r", capsys.readouterr().err)


@pytest.mark.parametrize("chunks", [(1, 1, 37, 50), (2, 3, 200, 220), (1, 2, 7, 220)])
@pytest.mark.parametrize("memory", [None, "2M"])
def test_a_zarr_array_gives_what_numpy_does(chunks, memory):
    pixels = np.stack([STACK, STACK[::-1]]).astype(">u2")
    found = etendue.curvature(zarr.array(pixels, chunks=chunks), sigma=1, memory=memory)
    assert_array_equal(found, etendue.curvature(pixels, sigma=1))


def test_a_zarr_array_is_never_held_whole():
    stack = zarr.full((64, 512, 512), 7, chunks=(1, 256, 512), dtype="f4")
    tracemalloc.start()
    found = etendue.stats(stack, memory="32M")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (found.mean == 7).all()
    assert peak < stack.nbytes / 3


def test_the_tasks_of_one_call_warn_once(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", (8, 8), "u2", chunks=(4, 4))[0, 0] = 1
    with warnings.catch_warnings(record=True) as told:
        warnings.simplefilter("always")
        for call in "aaab":
            settings = _job.execution("cpu", 1, None, f"{tmp_path}{call}")
            etendue._native.read_image(bytes(tmp_path / "a.h5"), "", False, settings)
    assert len(told) == 2
