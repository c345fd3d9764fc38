"""The score and the catalogue, on scenes whose truth is known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import etendue
from tests.reference import subtract as twin
from tests.subtract import scenes

pytestmark = pytest.mark.filterwarnings("error")

FIXED = {"kernel_radius": 10, "kernel_order": 2, "catalog": True, **scenes.CARDS}
EDGE, MASKED, DIPOLE, BRIGHT_STAR, SHARP, EXTENDED, FORCED = (1 << bit for bit in range(7))


@pytest.fixture(scope="module")
def pair():
    return scenes.star_pair()


@pytest.fixture(scope="module")
def sources(pair):
    return scenes.grid_of_sources(pair.science.shape, 85)


@pytest.fixture(scope="module")
def science(pair, sources):
    return scenes.added(pair, sources)


@pytest.fixture(scope="module")
def usual(science, pair):
    return on_cpu(science, pair.reference)


def on_cpu(science, reference, **options):
    return etendue.subtract(science, reference, **{"device": "cpu", **FIXED, **options})


def rows_at(catalog, places, within=1.5):
    """The nearest row to each place, and whether it is that near."""
    places = np.atleast_2d(places)
    gaps = np.hypot(catalog["x"] - places[:, :1], catalog["y"] - places[:, 1:2])
    return catalog[gaps.argmin(1)], gaps.min(1) < within


def empty_places(pair, count):
    places = scenes.grid_of_sources(pair.science.shape, 56)[:, :2]
    gaps = np.linalg.norm(places[:, None] - pair.stars[:, :2], axis=2).min(1)
    return places[np.argsort(-gaps)[:count]]


def assert_same_rows(catalog, expected, scale=1):
    assert_array_equal(catalog["flags"], expected["flags"])
    for name in ("x", "y"):
        assert_allclose(catalog[name], expected[name], 0, 0.02)
    assert_allclose(catalog["flux"] / scale, expected["flux"], 2e-3)
    assert_allclose(catalog["snr"], expected["snr"], 2e-3)


def test_the_score_is_the_twins(device, science, pair, usual):
    result = on_cpu(science, pair.reference, device=device)
    variances = [
        m.noise**2 + (image - m.sky) / m.gain
        for image, m in ((science, result.science), (pair.reference, result.reference))
    ]
    psf = scenes.render((13, 13), np.array([[6, 6, 1]]), 4).astype(float)
    expected = twin.score(result.difference, variances, result.kernel.coefficients[0], psf)
    inside = np.s_[20:-20, 20:-20]
    # The twin's filter comes from the true PSF, and its noise is not calibrated.
    assert_allclose(result.score[inside], expected[inside], 0.06, 0.7)
    assert np.std((result.score - expected)[inside][np.abs(expected[inside]) < 4]) < 0.15
    assert_array_equal(np.isnan(result.score), result.mask != 0)
    assert_allclose(result.score, usual.score, 1e-3, 0.02)
    assert_same_rows(result.catalog, usual.catalog)


def test_each_instruction_set(simd_target, science, pair, usual):
    assert_allclose(on_cpu(science, pair.reference).score, usual.score, 1e-3, 0.02)


@pytest.mark.parametrize(("seed", "fwhm"), [(1, (4, 2.8)), (2, (2.8, 4)), (3, (3, 2.9))])
@pytest.mark.unsanitized
def test_sources_are_found_with_honest_errors(seed, fwhm):
    pair = scenes.star_pair((421, 1101), 500, seed, fwhm)
    sources = scenes.grid_of_sources(pair.science.shape, 50, seed)
    science = scenes.added(pair, sources, fwhm[0], seed)
    result = etendue.subtract(science, pair.reference, catalog=True, device="cpu", **scenes.CARDS)
    good = result.catalog[result.catalog["flags"] == 0]
    rows, found = rows_at(good, sources)
    assert found.mean() > 0.95
    assert len(good) - found.sum() <= 2
    rows, sources = rows[found], sources[found]
    assert np.median(rows["flux"] / sources[:, 2]) == pytest.approx(1, abs=0.01)
    assert 0.8 < np.sqrt(np.mean(((rows["flux"] - sources[:, 2]) / rows["flux_err"]) ** 2)) < 1.25
    assert np.median(np.hypot(rows["x"] - sources[:, 0], rows["y"] - sources[:, 1])) < 0.12
    far = ndimage.maximum_filter(np.abs(np.nan_to_num(result.score)), 17) < 6
    assert np.nanstd(result.score[far]) == pytest.approx(1, abs=0.05)


@pytest.mark.unsanitized
def test_the_score_allows_for_stars_and_for_correlated_noise():
    pair = scenes.star_pair((500, 500), 500, 4)
    result = on_cpu(pair.science, pair.reference)
    assert np.nanstd(scenes.boxes(result.score, pair.stars[:80], 2)) == pytest.approx(1, abs=0.15)
    smooth = [ndimage.uniform_filter(image, 2) for image in (pair.science, pair.reference)]
    result = etendue.subtract(*smooth, catalog=True, device="cpu")
    assert np.nanstd(result.score) == pytest.approx(1, abs=0.05)


def test_artefacts_are_flagged(pair):
    science, reference = pair.science.copy(), pair.reference.copy()
    hit, old_hit, dipole, wide, masked, faded = places = np.round(empty_places(pair, 6))
    science[int(hit[1]), int(hit[0])] += 3000
    reference[int(old_hit[1]), int(old_hit[0])] += 5000
    science[int(masked[1]), int(masked[0]) + 3] = np.nan
    bright = pair.stars[(np.abs(pair.stars[:, :2] - 160) < 120).all(1)][0]
    edge = [7, 150]
    new = [[*dipole, 9000], [*masked, 9000], [*edge, 9000], [*bright[:2], 0.012 * bright[2]]]
    science += scenes.render(science.shape, np.array(new), 4, 0.08)
    science += scenes.render(science.shape, np.array([[*wide, 20000]]), 9)
    gone = [[dipole[0] + 2, dipole[1], 9000 / scenes.SCALE], [*faded, 9000]]
    reference += scenes.render(science.shape, np.array(gone), 2.8)
    rows, found = rows_at(on_cpu(science, reference).catalog, [*places, edge], 3)
    assert found.all()
    assert rows["flags"].tolist()[3:] == [EXTENDED, MASKED, 0, EDGE]
    assert rows["flags"].tolist()[:2] == [SHARP, SHARP]
    assert rows["flags"][2] & DIPOLE
    assert rows["flux"][5] == pytest.approx(-9000 * scenes.SCALE, rel=0.08)
    forced = on_cpu(science, reference, positions=[hit, wide, faded]).catalog
    assert forced["flags"][:3].tolist() == [FORCED | SHARP, FORCED | EXTENDED, FORCED]


def test_what_bright_stars_leave_is_flagged():
    pair = scenes.star_pair(twin=3.2, fwhm=(2.9, 2.8))
    with pytest.warns(Warning, match="poor fit|bright stars leave"):
        catalog = on_cpu(pair.science, pair.reference, kernel_radius=1).catalog
    assert len(catalog) > 20
    assert np.mean(catalog["flags"] & BRIGHT_STAR > 0) > 0.8
    assert np.count_nonzero(catalog["flags"] == 0) <= 1


def test_moving_objects_are_linked(pair):
    a, b, c = empty_places(pair, 3)
    science = scenes.added(pair, np.array([[*a, 5000], [*b, 5000], [*c, 20000]]))
    before = np.array([[*(a - [9.6, -7.2]), 5000], [c[0], c[1] + 12, 3000]]) / [1, 1, scenes.SCALE]
    reference = pair.reference + scenes.render(science.shape, before, 2.8)
    catalog = on_cpu(science, reference).catalog
    rows, found = rows_at(catalog, [a, b, c])
    assert found.all()
    assert np.count_nonzero(catalog["partner"] >= 0) == 2
    other = catalog[rows["partner"][0]]
    assert catalog[other["partner"]]["x"] == rows["x"][0]
    assert_allclose([[row["dx"], row["dy"]] for row in (rows[0], other)], [[9.6, -7.2]] * 2, 0, 0.4)
    assert np.isnan(rows["dx"][1:]).all()
    assert (on_cpu(science, reference, max_motion=10).catalog["partner"] == -1).all()


def test_neighbours_share_their_light(pair):
    (place,) = empty_places(pair, 1)
    both = np.array([[*place, 40000], [place[0] + 9, place[1], 20000]])
    rows, found = rows_at(on_cpu(scenes.added(pair, both), pair.reference).catalog, both, 0.4)
    assert found.all()
    assert_allclose(rows["flux"], both[:, 2], 0.05)


def test_forced_positions(science, pair, sources, usual):
    stamp = usual.stamps[5]
    places = np.array([sources[8, :2], stamp, [-3, 50], [1e30, np.nan], [0, 0]])
    with pytest.warns(Warning, match="2 of the 5 positions are off"):
        result = etendue.subtract(science, pair.reference, positions=places, **scenes.CARDS)
    rows = result.catalog[: len(places)]
    assert_array_equal(np.c_[rows["x"], rows["y"]], places)
    assert (rows["flags"] & FORCED).all()
    assert not (result.catalog["flags"][len(places) :] & FORCED).any()
    assert (np.abs(rows["flux"][:2] - [sources[8, 2], 0]) < 3 * rows["flux_err"][:2]).all()
    assert np.isnan(rows["flux"][2:]).all()
    assert np.abs(result.stamps - stamp).max(1).min() > 10


def test_the_threshold(science, pair, usual):
    strong = on_cpu(science, pair.reference, threshold=30).catalog
    assert len(strong) == np.count_nonzero(np.abs(usual.catalog["snr"]) >= 30) > 0
    assert len(on_cpu(science, pair.reference, threshold=1e5).catalog) == 0


def test_variance_maps(device, science, pair, usual):
    maps = {"science_variance": science / 1.5, "reference_variance": pair.reference / np.float64(6)}
    result = on_cpu(science, pair.reference, device=device, **maps)
    assert_allclose(result.score, usual.score, 0.03, 0.4)
    assert_allclose(np.sort(result.catalog["snr"])[-10:], np.sort(usual.catalog["snr"])[-10:], 0.03)


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_scaling(device, science, pair, usual, scale):
    gains = {name: gain / scale for name, gain in scenes.CARDS.items()}
    result = on_cpu(science * scale, pair.reference * scale, device=device, **gains)
    assert_allclose(result.score, usual.score, 1e-3, 0.02)
    assert_same_rows(result.catalog, usual.catalog, scale)


@pytest.fixture(scope="module")
def turned(pair):
    return scenes.turned_reference(pair, (331, 367), 17)


@pytest.mark.parametrize("degrees", [17, 180])
def test_a_turned_reference_gives_the_same_transients(device, pair, degrees):
    sources = scenes.grid_of_sources(pair.science.shape, 45)
    science = scenes.added(pair, sources)
    reference = scenes.turned_reference(pair, (331, 367), degrees)
    result = on_cpu(science, reference, align=True, device=device)
    assert np.cos(np.radians(result.alignment.rotation - degrees)) > 1 - 1e-6
    assert result.flux_scale == pytest.approx(scenes.SCALE, rel=0.01)
    assert np.mean(result.mask & 2 > 0) == pytest.approx(1 - result.alignment.overlap, abs=0.07)
    covered = sources[np.isfinite(scenes.boxes(result.difference, sources, 8)).all((1, 2))]
    good = result.catalog[result.catalog["flags"] == 0]
    rows, found = rows_at(good, covered)
    assert found.mean() >= 0.95
    assert len(covered) > 25
    assert rows_at(np.rec.fromarrays(sources.T[:2], names="x,y"), np.c_[good["x"], good["y"]])[
        1
    ].all()
    assert np.median(rows["flux"] / covered[:, 2]) == pytest.approx(1, abs=0.015)


def test_a_narrow_overlap():
    pair = scenes.star_pair((700, 700), 700)
    result = on_cpu(pair.science, pair.reference[300:390], align=True, kernel_order=0)
    assert np.isnan(result.difference[:300]).all()
    assert np.nanstd(result.difference / np.sqrt(result.variance)) == pytest.approx(1, abs=0.05)
    assert 1.4826 * np.nanmedian(np.abs(result.score)) == pytest.approx(1, abs=0.05)


def test_the_references_defects_are_carried_along(device, science, turned):
    reference, mask = np.minimum(turned, 15000), np.zeros(turned.shape, np.float32)
    mask[100:200, 150], mask[50, 50] = 1, -0.0
    reference[100:200, 150] = 1e30
    maps = {"reference_mask": mask, "reference_variance": np.minimum(turned, 15000) / 6}
    maps["missing"] = "none"  # Only the mask keeps the huge values out.
    result = on_cpu(science, reference, align=True, device=device, **maps)
    assert result.reference.saturation == pytest.approx(15000 * 1.03**2, rel=1e-3)
    assert result.reference.noise == pytest.approx(5 * 1.03, rel=0.05)
    assert 0 < np.count_nonzero(result.mask & 8) < 10000
    assert 100 * 5 < np.count_nonzero(result.mask[60:-60, 60:-60] & 2) < 100 * 16
    assert (result.catalog["flags"][result.catalog["flux"] < 0] > 0).all()
    assert_array_equal(result.mask, on_cpu(science, reference, align=True, **maps).mask)


@pytest.mark.unsanitized
def test_threads_and_memory_change_nothing(device):
    pair = scenes.star_pair((1300, 700), 150)
    science = scenes.added(pair, scenes.grid_of_sources(pair.science.shape, 150))
    reference = scenes.turned_reference(pair, (700, 1300), 88)
    one, other = (
        on_cpu(science, reference, align=True, device=device, max_stamps=60, **settings)
        for settings in ({"threads": 1}, {"threads": 3, "memory": "16M"})
    )
    for name in ("difference", "variance", "mask", "score"):
        assert_array_equal(getattr(one, name), getattr(other, name))
    assert one.catalog.tobytes() == other.catalog.tobytes()


def test_unrelated_fields_cannot_be_aligned(pair):
    with pytest.raises(etendue.DataError, match="stars do not match"):
        on_cpu(pair.science, scenes.star_pair(seed=9).reference, align=True)


def test_images_with_nothing_to_find(pair):
    small = scenes.star_pair((40, 48), 4, 3)
    for science, reference in ((pair.reference, pair.reference), (small.science, small.reference)):
        result = etendue.subtract(science, reference, catalog=True, kernel_order=0, device="cpu")
        assert np.nanmax(np.abs(result.score)) < 5
        assert len(result.catalog) == 0
