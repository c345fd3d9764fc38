"""Real frames against what published programs make of them, and the scored scene."""

import functools
import runpy

import numpy as np
import pytest
import tifffile
from astropy.io import fits
from numpy.testing import assert_allclose

import etendue

pytestmark = pytest.mark.filterwarnings("ignore")

FRAMES = {
    "balls": "spots/balls.tif",
    "edge": "edges/edge20mm_0000.tif",
    "ct": "ct/ct5s_00001.tif",
    "water": "water_bb_00001.fits",
}
PEERS = {
    "beamline_default": {"method": "li"},
    "beamline_high": {"method": "li", "thresholds": (200, 400, 1600)},
    "paper_high": {"method": "schock", "thresholds": (200, 400, 1600)},
    "tomopy": {"method": "outlier", "dif": 1000},
    "imagej": {"method": "imagej", "dif": 1000},
}


@pytest.mark.parametrize("name", FRAMES)
def test_despeckle(shared, device, name):
    path = shared / "neutron" / FRAMES[name]
    frame = (fits.getdata if name == "water" else tifffile.imread)(path)
    for peer, delta in np.load(shared / "neutron" / f"{name}_expected.npz").items():
        result = etendue.despeckle(frame, device=device, **PEERS[peer.removesuffix("_delta")])
        # A response within float32 rounding of a threshold may fall on either side.
        allowed = 0 if peer.startswith(("tomopy", "imagej")) else 1e-5 * frame.size
        assert np.sum(result != frame + delta) <= allowed, peer
    assert np.mean(etendue.despeckle(frame, device=device) != frame) < 0.05


def test_normalize(shared, device):
    folder = shared / "neutron"
    sample, flats, darks = (
        tifffile.imread(sorted(folder.glob(f"ct/{kind}_*.tif"))) for kind in ("ct5s", "ob", "dc")
    )
    expected = np.load(folder / "ct_normalised.npz")
    roi = (20, 10, 100, 100)
    for peer, options in {
        "tomopy": {},
        "neunorm": {"dose_roi": roi, "combine": "median", "dark_combine": "mean"},
        "psi_neglog": {"dose_roi": roi, "log": True, "floor": 1},
    }.items():
        result = etendue.normalize(sample[0], flats, darks, device=device, **options)
        assert_allclose(result, expected[peer], rtol=1e-6, atol=1e-6, err_msg=peer)


@functools.cache
def scene_of(path):
    names = runpy.run_path(path)
    names["score"].__globals__["scene"] = functools.cache(names["scene"])
    return names["score"].__globals__["scene"], names["score"]


@pytest.mark.unsanitized
@pytest.mark.parametrize("seed", [3, 4, 5])
def test_scored_scene(shared, device, seed):
    scene, score = scene_of(str(shared / "neutron" / "scene.py"))
    figures = score(etendue.despeckle(scene(seed)[0], device=device), seed)
    assert figures["removed"] >= 0.97
    assert figures["clean_changed"] <= 1e-4
    assert figures["slit_kept"] >= 0.98
