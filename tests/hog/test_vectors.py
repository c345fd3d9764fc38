"""Maps against vector fields."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import etendue
from tests.hog.scenes import assert_statistics, related
from tests.reference import hog as twin


def expected_for(image, field, **options):
    psi = twin.directions(twin.gradient(image, 3 / twin.FWHM), field, **options)
    found = twin.statistics(psi, image, image)
    del found["pearsonr"], found["crosscor"]
    return found


@pytest.fixture
def scene():
    image, other = related(0, (50, 141))
    other[20, 100] = np.nan
    return image, twin.gradient(other, 1)


@pytest.mark.parametrize("rotatepol", [False, True])
def test_components(device, scene, rotatepol):
    image, field = scene
    options = {"vecthres": 0.05, "rotatepol": rotatepol, "ksz": 3, "device": device}
    result = etendue.hog(image, (field.real, field.imag), field="components", **options)
    turned = field * (-1j if rotatepol else 1)
    assert_statistics(result, expected_for(image, turned, thresholds=(0, 0.05)))
    assert result.pearsonr is None
    assert (result.significance < -5) if rotatepol else (result.significance > 5)


@pytest.mark.parametrize("kind", ["angle", "stokes_iau", "stokes_healpix"])
def test_fields_without_a_direction(device, scene, kind):
    image, field = scene
    angle = np.arctan2(-field.real, field.imag)
    q, u = 1e-24 * np.cos(2 * angle), 1e-24 * np.sin(2 * angle)
    second = {"angle": angle, "stokes_iau": (q, u), "stokes_healpix": (q, -u)}[kind]
    result = etendue.hog(image, second, field=kind, ksz=3, device=device)
    expected = expected_for(image, field)
    assert_statistics(
        result, {k: v for k, v in expected.items() if not k.endswith("d") or k == "ngood"}
    )
    assert result.Vd is None


def test_a_cube_against_a_mirrored_field(device):
    cube, other = related(1, (40, 50), (3, 2))
    fields = np.array([twin.gradient(each, 3 / twin.FWHM) for each in other])
    options = {"ksz": 3, "null_tests": True, "device": device}
    result = etendue.hog(cube, (fields.real, fields.imag), field="components", **options)
    expected = etendue.hog(cube, other, **options)
    for name in ("V", "Vd", "V_flip_x", "V_flip_y", "V_flip_xy"):
        assert_allclose(getattr(result, name), getattr(expected, name), atol=1e-3, err_msg=name)


def test_the_default_kernel_is_astrohogs(scene):
    image, field = scene
    assert etendue.hog(image, np.angle(field), field="angle").sigma == 1
