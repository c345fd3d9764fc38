"""Against astroHOG's results, and Juvela's."""

import json

import numpy as np
import pytest
from astropy.io import fits
from numpy.testing import assert_allclose, assert_array_equal

import etendue
from tests.hog.scenes import assert_same_orientations

PAIRS = [
    *("plain", "default_ksz", "float32", "units_weight", "masks", "thresholds", "weight_map"),
    *("self", "flat", "nan", "polarised", "synthetic"),
    *("mode_reflect", "mode_mirror", "mode_wrap", "mode_constant"),
]


@pytest.fixture(scope="module")
def data(shared):
    folder = shared / "hog"
    found = {path.stem: dict(np.load(path)) for path in folder.glob("*.npz")}
    found["cube"] = fits.getdata(folder / "l1448_13co.fits")
    return found | json.loads((folder / "expected.json").read_text())


def assert_statistic(result, name, expected):
    # Near zero, as a mean angle often is, the tolerance has to be absolute.
    assert_allclose(getattr(result, name), expected, rtol=1e-4, atol=1e-5, err_msg=name)


@pytest.mark.parametrize("name", PAIRS)
def test_pairs(device, data, name):
    case, inputs = data["pairs"][name], data["inputs"]
    options = {key: inputs.get(value, value) for key, value in case["options"].items()}
    images = inputs[case["image1"]], inputs[case["image2"]]
    result = etendue.hog(*images, angles=True, device=device, **options)
    for key, value in case["result"].items():
        assert_statistic(result, key, value)
    assert result.ngood == case["result"]["ngood"]
    assert_same_orientations(result.phi, data["maps"][f"phi_{name}"], 2e-3)


@pytest.mark.parametrize("name", ["unit", "scalar_0.04", "wmap"])
def test_circular_statistics(device, data, name):
    inputs = data["inputs"]
    weights = {"unit": 1, "scalar_0.04": 0.04, "wmap": inputs["wmap"]}[name]
    result = etendue.hog(inputs["ch22"], inputs["ch28"], ksz=5, weights=weights, device=device)
    ours = {"Zx": "V", "mrv": "RVL"}
    for key in ("Z", "Zx", "s_Zx", "meanphi", "stdphi", "mrv", "ngood"):
        assert_statistic(result, ours.get(key, key), data["circular"][name][key])


def test_blocks_of_a_pair(device, data):
    inputs = data["inputs"]
    result = etendue.hog(inputs["ch22"], inputs["ch28"], ksz=5, blocks=4, device=device)
    assert_statistic(result, "blocks", data["maps"]["blocks4_plain"])


@pytest.mark.unsanitized
def test_monte_carlo(device, data):
    inputs, expected = data["inputs"], data["monte_carlo"]["seed2_nruns30"]
    options = {"ksz": 5, "noise1": 0.15, "noise2": 0.15, "nruns": 30}
    result = etendue.hog(inputs["ch22"], inputs["ch28"], device=device, **options)
    for name in ("V", "Z", "RVL", "VoverVmax", "Vd", "Zd", "RVLd", "pearsonr", "crosscor"):
        deviation = expected["s_" + name]
        # Each mean rests on 30 copies of the first map, so this is about four standard errors.
        assert abs(getattr(result, name) - expected[name]) < 0.75 * deviation, name
        assert getattr(result, "s_" + name) == pytest.approx(deviation, rel=0.3), name
    for name in ("meanphi", "meanphid"):
        assert abs(getattr(result, name) - expected[name]) < 0.75 * getattr(result, "s_" + name)


@pytest.mark.parametrize("kind", ["plain", "masked"])
def test_cubes(device, data, kind):
    cube, expected = data["cube"], data["cubes"]
    options = {"channels1": (10, 41, 4), "channels2": range(13, 43, 5), "ksz": 4, "weights": 0.0625}
    if kind == "masked":
        options |= {"mask1": cube > 0.4, "mask2": cube > 0.4}
    else:
        options |= {"null_tests": True, "blocks": 3}
    result = etendue.hog(cube, cube, device=device, **options)
    for key in expected:
        if key.startswith(kind):
            assert_statistic(result, key.split("_")[1], expected[key])
    assert_array_equal(result.ngood, expected[f"{kind}_ngood"])
    if kind == "plain":
        assert_statistic(result, "blocks", expected["blocks_V"].swapaxes(2, 3))
        for flip in ("flip_x", "flip_y", "flip_xy"):
            assert_statistic(result, f"V_{flip}", expected[f"{flip}_V"])


@pytest.mark.unsanitized
def test_cube_against_itself(device, data):
    result = etendue.hog(data["cube"], data["cube"], ksz=4, weights=0.0625, device=device)
    for name in ("V", "RVL", "Vd", "pearsonr"):
        assert_statistic(result, name, data["cubes"][f"auto_{name}"])


@pytest.mark.parametrize("field", ["components", "stokes_healpix"])
def test_vectors(device, data, field):
    case, inputs = data["vectors"], data["inputs"]
    second = (case["vx"], case["vy"]) if field == "components" else (inputs["Q"], inputs["U"])
    result = etendue.hog(case["image"], second, field=field, ksz=6, angles=True, device=device)
    assert_statistic(result, "V", case["V"])
    assert_allclose(result.cos2phi, case["cos2phi"], atol=1e-3)


def test_juvelas_angles(device, data):
    inputs = data["inputs"]
    result = etendue.hog(
        inputs["ch22_f32"], inputs["ch28_f32"], sigma=2, angles=True, device=device
    )
    # His kernel reaches 5 sigma and astroHOG's 4, which shows where a gradient is very short.
    error = np.abs(np.sin(result.phi - data["juvela"]["phi"]))
    assert np.median(error) < 1e-3
