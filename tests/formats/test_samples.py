"""Files from other projects' test suites, against what astropy, tifffile and Pillow read."""

import json

import numpy as np
import pytest

import etendue


@pytest.fixture
def samples(shared):
    expected = json.loads((shared / "formats" / "expected.json").read_text())
    assert len(expected) >= 31
    return {shared / "formats" / name: facts for name, facts in expected.items()}


def test_info_gives_the_expected_values(cli, samples):
    for path, facts in samples.items():
        info = json.loads(cli("info", path).stdout)
        for key in ("shape", "nan_count", "min", "max", "sum"):
            expected = None if facts[key] is None else pytest.approx(facts[key], rel=1e-6)
            assert info[key] == expected, (path, key)
        grey = facts.get("reader_dtype", facts["stored_dtype"])
        assert info["dtype"] == (grey if facts["colour"].startswith("grey") else "float32"), path


def test_pixels_are_in_the_expected_places(samples):
    for path, facts in samples.items():
        image = etendue.read(path, facts["hdu"])
        assert list(image.shape) == facts["shape"]
        for index, value in facts["probes"]:
            expected = pytest.approx(np.nan if value is None else value, rel=1e-6, nan_ok=True)
            assert image[tuple(index)] == expected, (path, index)
