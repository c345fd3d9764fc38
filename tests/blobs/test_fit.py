"""Fitted fluxes, places and widths with their errors, and counts by cell."""

import json

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, spatial

import etendue
from tests.reference import blobs as twin


def scatter(shape, apart, flux, widths, seed=0):
    axes = [np.arange(step // 2, n - step // 3, step) for n, step in zip(shape, apart, strict=True)]
    places = np.stack(np.meshgrid(*axes), -1).reshape(-1, len(shape))
    light = np.zeros(shape)
    shifts = np.random.default_rng(seed).uniform(-0.5, 0.5, places.shape)
    for place, shift in zip(places, shifts, strict=True):
        box = tuple(slice(max(at - 10, 0), at + 11) for at in place)
        light[box] += twin.spot(
            light[box].shape, flux, place + shift - [b.start for b in box], widths
        )
    return light, places + shifts


@pytest.mark.parametrize(
    ("shape", "place"), [((40, 40), (20.3, 18.6)), ((21, 30, 30), (9.8, 14.4, 15.3))]
)
@pytest.mark.parametrize("sign", [1, -1])
def test_values_and_errors_are_the_twins(device, shape, place, sign):
    axes = len(shape)
    image = 500 + twin.spot(shape, sign * 300 * 4**axes, place, [1.5] * axes)
    image += np.random.default_rng(0).normal(0, 5, shape)
    options = {"polarity": "bright" if sign > 0 else "dark", "volume": axes == 3, "max_sigma": 3}
    found = etendue.blobs(image, fit=True, device=device, **options)
    assert found.flags.tolist() == [0]
    corner = np.round(place).astype(int) - 6  # The window reaches ceil(3 sigma) + 1.
    window = image[tuple(slice(at, at + 13) for at in corner)]
    values, errors = twin.fit(window, place - corner, 1.5)
    values[2 : 2 + axes] += corner
    names = ["flux", "background", *"zyx"[-axes:], "sigma", "sigma_z"][: len(values)]
    for name, value, error in zip(names, values, errors, strict=True):
        own = getattr(found, name if name in ("flux", "background") else name + "_refined")
        assert own == pytest.approx(value, abs=0.05 * error), name
        assert getattr(found, name + "_err") == pytest.approx(error, rel=0.01), name


@pytest.mark.parametrize(
    ("width", "flux", "gain", "blur"),
    [
        (0.9, 2000, 1, 0),
        (1.5, 1500, 7, 0),
        (2.2, 50000, 0.4, 0),
        (1.5, 4000, 1, 0.6),
        (1.2, 3000, 1, 1),
    ],
)
def test_errors_are_honest(width, flux, gain, blur):
    light, places = scatter((440, 440), (22, 22), flux, [width] * 2)
    counts = np.random.default_rng(1).poisson(light + 60)
    image = ndimage.gaussian_filter(counts.astype(float), blur) if blur else counts
    found = etendue.blobs(gain * image, max_sigma=4, fit=True)
    assert len(found) == len(places)
    y, x = places[spatial.KDTree(places).query(np.column_stack([found.y, found.x]))[1]].T
    assert np.mean(found.flux) == pytest.approx(gain * flux, rel=0.012)
    for pulls in [
        (found.flux - gain * flux) / found.flux_err,
        (found.background - gain * 60) / found.background_err,
        (found.sigma_refined - np.hypot(width, blur)) / found.sigma_err,
        (found.x_refined - x) / found.x_err,
        (found.y_refined - y) / found.y_err,
    ]:
        assert 0.8 < np.sqrt(np.mean(pulls**2)) < 1.2


def test_a_sloping_background_moves_no_spot():
    image = twin.spot((40, 40), 4000, (20.3, 19.4), (1.5, 1.5)) + 500 + 6 * np.arange(40)[:, None]
    found = etendue.blobs(
        image + np.random.default_rng(7).normal(0, 1, (40, 40)), max_sigma=3, fit=True
    )
    assert_allclose([found.y_refined, found.x_refined], [[20.3], [19.4]], atol=0.02)
    assert_allclose([found.flux, found.background], [[4000], [500 + 6 * 20.3]], rtol=0.01)


def test_a_long_spot_in_a_volume_gets_its_length():
    light, places = scatter((30, 80, 80), (30, 16, 16), 20000, (2.6, 1.2, 1.2))
    counts = np.random.default_rng(2).poisson(light + 40)
    found = etendue.blobs(counts, volume=True, aspect=0.4, max_sigma=3, fit=True)
    assert len(found) == len(places)
    assert_allclose(found.sigma_z_refined, 2.6, rtol=0.05)
    assert np.mean(found.flux) == pytest.approx(20000, rel=0.01)


@pytest.mark.parametrize("unit", [1, 1e-25, 1e25])
def test_neighbours_do_not_add_to_a_flux(unit):
    fluxes, places = [9000, 5000, 3000], [(20.2, 20.1), (20.6, 26.3), (26.1, 22.4)]
    image = 50 + sum(
        twin.spot((45, 45), f, p, (1.3, 1.3)) for f, p in zip(fluxes, places, strict=True)
    )
    image += np.random.default_rng(3).normal(0, 0.5, image.shape)
    found = etendue.blobs(image * unit, max_sigma=2, fit=True)
    assert_allclose(found.flux / unit, fluxes, rtol=0.005)
    assert found.flags.tolist() == [8, 8, 8]


def test_saturated_and_missing_pixels_are_left_out():
    spots = [(9000, (15, 15.3)), (900, (15.2, 45)), (900, (2.6, 70))]
    image = 20 + sum(twin.spot((32, 90), flux, place, (1.6, 1.6)) for flux, place in spots)
    image = np.round(image + np.random.default_rng(4).normal(0, 0.5, image.shape)).clip(0, 255)
    image[16, 45] = 7
    found = etendue.blobs(image.astype(np.uint8), max_sigma=4, fit=True, missing=7)
    order = np.argsort(found.x)
    assert found.flags[order].tolist() == [4, 2, 2]
    assert_allclose(found.flux[order], [9000, 900, 900], rtol=0.02)


def test_a_fit_that_fails_says_so():
    image = twin.spot((30, 30), 100, (15, 15), (1.5, 1.5))
    found = etendue.blobs(image, threshold=1, max_sigma=2, fit=True, saturation=-1)
    assert (found.flags.tolist(), np.isnan(found.flux).tolist()) == ([1 + 4], [True])
    assert found.y_refined == pytest.approx(15)


def test_blobs_are_counted_by_cell(cli, tmp_path):
    light, _ = scatter((60, 80), (20, 20), 3000, (1.4, 1.4))
    frames = np.random.default_rng(5).poisson([light + 50, 0 * light + 50]).astype(np.uint16)
    cells = np.zeros((60, 80), np.uint16)
    cells[:, :40], cells[:20, 40:], cells[58:, 78:] = 7, 300, 2
    tifffile.imwrite(tmp_path / "a.tif", frames, imagej=True, metadata={"axes": "TYX"})
    tifffile.imwrite(tmp_path / "cells.tif", cells)
    flags = "--max-sigma", 3, "--labels", "cells.tif", "--counts", "n.csv", "--json"
    assert json.loads(cli("blobs", "a.tif", *flags).stdout)["counts"] == {"2": 0, "7": 6, "300": 2}
    table = np.genfromtxt(tmp_path / "n.csv", delimiter=",", names=True, dtype=int)
    assert table[["t", "label", "count", "pixels"]].tolist() == [
        *[(0, 2, 0, 4), (0, 7, 6, 2400), (0, 300, 2, 800)],
        *[(1, 2, 0, 4), (1, 7, 0, 2400), (1, 300, 0, 800)],
    ]
    found = etendue.blobs(frames, labels=cells, max_sigma=3)
    assert_array_equal(found.label, cells[found.y, found.x])
    assert found.counts == {2: 0, 7: 6, 300: 2}
    for wrong, words in [(cells[1:], "does not fit"), (cells / 2, "whole numbers")]:
        with pytest.raises(etendue.DataError, match=words):
            etendue.blobs(frames, labels=wrong, max_sigma=3)


def test_labels_of_a_volume():
    light, _ = scatter((24, 30, 30), (12, 15, 15), 9000, (1.4, 1.4, 1.4))
    counts = np.random.default_rng(6).poisson(light + 30)
    cells = 1 + (np.indices(light.shape)[0] > 11)
    assert etendue.blobs(counts, volume=True, max_sigma=3, labels=cells).counts == {1: 4, 2: 4}
    assert etendue.blobs(counts, volume=True, max_sigma=3, labels=cells[0]).counts == {1: 8}
