"""Blobs in volumes, and with a sigma for each axis."""

import json

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import ndimage, spatial
from skimage.feature import blob_log

import etendue
from tests.curvature.scenes import hills
from tests.reference.blobs import spot


def in_order(rows):
    return rows[np.lexsort(np.round(rows, 6).T)]


def rows_of(found):
    places = [found.z, found.y, found.x, found.sigma_z, found.sigma_y, found.sigma]
    return in_order(np.column_stack([column for column in places if column is not None]))


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((12, 40, 45), {"min_sigma": 1, "max_sigma": 2.5}),
        ((3, 30, 70), {"min_sigma": (0.3, 1, 1), "max_sigma": (2, 2, 3)}),
        ((20, 33, 31), {"min_sigma": (2, 1, 1), "max_sigma": (4, 2, 2), "log_scale": True}),
        ((14, 35, 36), {"min_sigma": (1, 1, 1), "max_sigma": (2, 1, 1), "exclude_border": 2}),
        ((80, 90), {"min_sigma": (1, 2), "max_sigma": (5, 3)}),
        ((80, 90), {"min_sigma": (3, 1), "max_sigma": (6, 2), "threshold_rel": 0.4}),
    ],
)
def test_candidates_are_scikit_images(device, shape, options):
    image = hills(len(shape), shape) + 2
    options = {"threshold": 0.1, "num_sigma": 4, "overlap": 1, **options}
    expected = blob_log(image.astype(float), **options)
    found = rows_of(etendue.blobs(image, volume=len(shape) == 3, device=device, **options))
    assert len(expected) > 10
    if np.isscalar(options["min_sigma"]):
        found = found[:, :4]
    assert_allclose(found, in_order(expected), rtol=1e-12)


@pytest.mark.parametrize(
    ("least", "away"), [((1, 1, 1), (0, 2, 3)), ((1.5, 1, 1), (1, 2, 3)), ((1.3, 1), (3, 4))]
)
def test_a_pair_is_pruned_at_the_overlap_that_scikit_image_sees(least, away):
    widths, options = np.array(least), {"num_sigma": 2, "threshold": 0.05}
    shape, middle = (20, 24, 24)[-len(least) :], np.array([9, 9, 9][-len(least) :])
    options |= {"min_sigma": least, "max_sigma": (5 - len(least)) * widths}
    image = 0
    for place, size in [(middle, 1.25 * options["max_sigma"]), (middle + away, widths)]:
        one = spot(shape, 1, place, size)
        image += one / one.max()
    assert len(etendue.blobs(image, overlap=1, **options)) == 2
    low, high = 0.0, 1.0
    for _ in range(10):
        overlap = (low + high) / 2
        both = len(etendue.blobs(image, overlap=overlap, **options)) == 2
        low, high = (low, overlap) if both else (overlap, high)
    assert [len(blob_log(image, overlap=each, **options)) for each in (low, high)] == [1, 2]


def field(rng, shape, widths, peak):
    starts = [np.arange(3 * w, n - 2 * w, 7 * w) for n, w in zip(shape, widths, strict=True)]
    places = np.stack(np.meshgrid(*starts), -1).reshape(-1, 3)
    places += rng.uniform(-1, 1, places.shape)
    flux = peak * (2 * np.pi) ** 1.5 * np.prod(widths)
    return sum(spot(shape, flux, place, widths) for place in places), places


def errors_of(found, places):
    refined = np.column_stack([found.z_refined, found.y_refined, found.x_refined])
    return spatial.KDTree(refined).query(places)[0]


def test_strips_slabs_and_devices_change_nothing(device):
    rng = np.random.default_rng(1)
    light, places = field(rng, (20, 150, 50), (1.3, 1.5, 1.5), 10)
    volume = (light + rng.standard_normal(light.shape)).astype(np.float32)
    options = {"volume": True, "max_sigma": 2, "polarity": "both"}
    whole = etendue.blobs(volume, device="cpu", threads=1, **options)
    assert len(whole) == len(places) and errors_of(whole, places).max() < 0.6
    assert np.median(whole.sigma_refined) == pytest.approx(1.5, rel=0.07)
    parts = etendue.blobs(volume, device=device, memory="7M", threads=3, **options)
    for name in ("x", "y", "z", "response", "z_refined", "snr"):
        assert_array_equal(getattr(parts, name), getattr(whole, name))


@pytest.mark.parametrize("kind", ["white", "blurred", "photons"])
def test_noise_in_a_volume_is_not_blobs(kind):
    rng, shape = np.random.default_rng(2), (24, 128, 128)
    photons = np.geomspace(0.03, 3, 24)[:, None, None] * np.ones(shape)
    noise = {
        "white": lambda: rng.normal(0, np.sqrt(photons)),
        "blurred": lambda: ndimage.gaussian_filter(rng.standard_normal(shape), 0.9),
        "photons": lambda: rng.gamma(rng.poisson(photons), 50) + rng.normal(0, 5, shape),
    }[kind]()
    assert len(etendue.blobs(noise, volume=True, max_sigma=4)) <= 2


PLANES = np.arange(20)[:, None, None]
BRIGHTNESS = {
    "layer": 1 + np.exp(-((PLANES - 8) ** 2) / 6),
    "bleaching": np.exp(-PLANES / 15),
    "flicker": np.random.default_rng(0).normal(1, 0.02, PLANES.shape),
    "blank end": PLANES < 17,
}


@pytest.mark.parametrize("kind", BRIGHTNESS)
def test_the_brightness_of_planes_is_not_blobs(device, kind):
    light = 1500 * BRIGHTNESS[kind] * np.ones((160, 160))
    light = light + spot(light.shape, 20000, (8, 70, 90), (1.3, 1.3, 1.3))
    counts = np.random.default_rng(4).poisson(light).astype("f4")
    found = etendue.blobs(counts, volume=True, max_sigma=2, device=device)
    assert len(found) <= 2 and errors_of(found, [(8, 70, 90)]) < 1


def test_faint_spots_that_are_thin_along_z_are_found():
    rng = np.random.default_rng(6)
    light, places = field(rng, (12, 90, 90), (1, 1.5, 1.5), 3.2)
    found = etendue.blobs(light + rng.standard_normal(light.shape), volume=True, max_sigma=2)
    assert np.mean(errors_of(found, places) < 2) > 0.9


@pytest.mark.parametrize("along", [(0, 0.6, 0.8), (0.7, 0.7, 0), (1, 0, 0)])
def test_a_tube_is_not_blobs(along):
    places = np.moveaxis(np.mgrid[-20:20, -20:20, -20:20], 0, -1)
    along = np.array(along) / np.linalg.norm(along)
    tube = 30 * np.exp(-((places**2).sum(-1) - (places @ along) ** 2) / 5)
    noisy = tube + np.random.default_rng(3).standard_normal(tube.shape)
    # Where it leaves the volume, it meets its mirror image.
    assert len(etendue.blobs(noisy, volume=True, max_sigma=3, exclude_border=3)) == 0


@pytest.fixture
def hyperstack(tmp_path):
    """2 times and 2 channels. The second channel has long spots at the second time."""
    rng = np.random.default_rng(5)
    spots, places = field(rng, (16, 48, 60), (1.8, 1.4, 1.4), 200)
    light = np.full((2, 16, 2, 48, 60), 80.0)
    light[1, :, 1] += spots
    labels = {"axes": "TZCYX", "spacing": 0.25, "unit": "um"}
    counts = rng.poisson(light).astype(np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", counts, imagej=True, resolution=(10, 10), metadata=labels)
    return places


def test_a_hyperstack_is_searched_by_volume(cli, tmp_path, hyperstack):
    found = etendue.blobs(tmp_path / "a.tif", max_sigma=4)
    assert len(found) == len(hyperstack) and errors_of(found, hyperstack).max() < 0.8
    assert (set(found.t), set(found.c), len(found.thresholds)) == ({1}, {1}, 4)
    assert_array_equal(found.frame, 32 + 2 * found.z + 1)

    def count(*flags):
        done = cli("blobs", "a.tif", "--max-sigma", 4, "-f", "--json", *flags)
        return json.loads(done.stdout)["count"]

    assert (count("--channel", 0), count("--channel", 1)) == (0, len(found))
    assert count("--planes", "--channel", 1) > 3 * len(found)
    cli("blobs", "a.tif", "--volume", "--planes", status=2)


def test_the_preview_has_three_projections(cli, tmp_path, hyperstack):
    cli("blobs", "a.tif", "--max-sigma", 4, "--channel", 1, "--preview", "p.png")
    picture = np.asarray(Image.open(tmp_path / "p.png"), int)
    zoom = (picture.shape[1] - 8) // (60 + 40)  # 16 planes are as long as 40 pixels.
    ringed = picture[..., 0] > picture[..., 2] + 150
    down, across = 48 * zoom, 60 * zoom
    assert (
        ringed[:down, :across].any()
        and ringed[down:, :across].any()
        and ringed[:down, across:].any()
    )
    assert (picture[down:, across:] == 255).all()


def save_as_imagej(path, stack, **keys):
    keys = {"ImageJ": "1.54f", "images": len(stack), "slices": len(stack), "unit": "um"} | keys
    text = "".join(f"{key}={value}\n" for key, value in keys.items())
    tifffile.imwrite(path, stack, description=text, metadata=None, resolution=(4, 4))


def test_imagejs_slices_may_be_depths_or_times(cli, tmp_path):
    path, stack = tmp_path / "a.tif", np.random.default_rng(0).poisson(50, (6, 24, 24)).astype("u2")
    save_as_imagej(path, stack)
    cli("despeckle", path, "-o", "clean.tif")
    for command, name in ("blobs", path), ("ridges", "clean.tif"):
        assert "--volume or --planes" in cli(command, name, status=1).stderr
    assert "4 pixels apart" in cli("ridges", path, "--volume", "-o", "r.tif").stderr
    assert "volume" in cli("blobs", "r.tif", "--max-sigma", 2).stderr
    for keys, volume in [({"spacing": 2}, 1), ({"hyperstack": "true"}, 1), ({"finterval": 3}, 0)]:
        save_as_imagej(path, stack, **keys)
        assert etendue.blobs(path, max_sigma=2).summary["volume"] == volume


@pytest.mark.parametrize("axes", ["TYX", "CYX", "CTYX"])
def test_labels_go_by_the_names_of_their_axes(tmp_path, hyperstack, axes):
    labels = np.arange(1, 1 + 2 ** (len(axes) - 2)).reshape(*[2] * (len(axes) - 2), 1, 1)
    labels = (labels * np.ones((48, 60))).astype("u2")
    tifffile.imwrite(tmp_path / "l.ome.tif", labels, metadata={"axes": axes})
    found = etendue.blobs(tmp_path / "a.tif", max_sigma=4, labels=tmp_path / "l.ome.tif")
    assert set(found.label) == {labels.max()}
