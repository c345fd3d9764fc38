"""`coadd` against its slow twin and the truth, on every back end."""

import functools
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import etendue
from tests.reference import coadd as twin
from tests.subtract.scenes import boxes, render
from tests.support import assert_kernels_compile_with_nvrtc
from tests.survey.scenes import GAIN, SHAPE, night, stars

INNER = np.s_[14:-14, 14:-14]


@functools.cache
def spoilt(count):
    """Each frame has hits, and one has a trail and a hole."""
    rng = np.random.default_rng(count)
    frames = np.array([night(i).pixels for i in range(count)])
    for frame in frames:
        frame[tuple(rng.integers(0, SHAPE, (25, 2)).T)] += 2500
    frames[1, 120:122] += 400
    frames[1, 30:50, 60:90] = np.nan
    return frames


def assert_matches_twin(count, **how):
    frames = spoilt(count)
    found = etendue.coadd(frames, grid=frames[0], gain=GAIN, **how)
    used, aligned = found.frames, []
    for i, frame in enumerate(frames):
        sky = ndimage.shift(night(i).sky, -night(i).shift[::-1], order=1, mode="nearest")
        aligned.append(etendue.align(frames[0], frame, fill=0, device="cpu").reference - sky)
    scaled = np.array(aligned, float) / used["scale"][:, None, None]
    image, variance, kept = twin.coadd(
        scaled, used["noise"], used["fwhm"], GAIN * used["scale"], how.get("clip", 4)
    )
    same = found.count == kept
    assert same[5:-5, 5:-5].mean() > 0.998  # Rounding decides where the first frame ends.
    same &= kept > 0
    # The twin is given the true sky, and the coadd fits a polynomial.
    y, x = np.nonzero(same)
    terms, left = np.c_[x**0, x, y, x * x, x * y, y * y], (found.image - image)[same]
    assert abs(left.mean()) < 4
    left -= terms @ np.linalg.lstsq(terms, left)[0]
    pulls = abs(left) / np.sqrt(variance[same])
    assert pulls.max() < 0.4
    assert np.median(pulls) < 0.02
    assert_allclose(found.variance[same], variance[same], rtol=0.02)
    assert_array_equal(np.isnan(found.image), found.count == 0)


@pytest.mark.parametrize(("count", "clip"), [(2, 4), (7, 4), (4, 0)])
def test_the_mean_is_the_twins(device, count, clip):
    assert_matches_twin(count, clip=clip, device=device)


def test_each_instruction_set_agrees(simd_target):
    assert_matches_twin(3, device="cpu")


def test_kernels_compile():
    assert_kernels_compile_with_nvrtc("coadd/", lambda on: etendue.coadd(spoilt(2), device=on))


@pytest.mark.parametrize("count", [2, 7])
def test_hits_go_stars_stay_and_the_variance_is_true(count):
    found = etendue.coadd(spoilt(count), gain=GAIN)
    assert found.grid == "'frames'[0]"
    light = render(SHAPE, stars(), 4.6)
    sky = (light < 1) & (found.count >= max(count - 1, 2))
    pulls = (found.image / np.sqrt(found.variance))[sky]
    assert abs(pulls.mean()) < 0.15
    assert 0.85 < pulls.std() < 1.03  # Resampling smooths single pixels a little.
    if count > 2:
        assert pulls.max() < 5.5

    clean = [night(i).pixels for i in range(count)]
    unspoilt = etendue.coadd(clean, gain=GAIN)
    assert_allclose(unspoilt.frames["scale"], [night(i).clear for i in range(count)], rtol=0.02)
    clipped, plain = unspoilt.image, etendue.coadd(clean, gain=GAIN, clip=0).image
    bright = stars()[:15]
    assert_allclose(boxes(clipped, bright), boxes(plain, bright), rtol=1e-5, atol=1e-2)
    sums = boxes(clipped, bright, 12).sum((1, 2)) / boxes(light, bright, 12).sum((1, 2))
    assert abs(np.nanmedian(sums) - 1) < 0.02
    assert np.nanmax(abs(found.image - clipped)[INNER][light[INNER] < 1]) < 150


@pytest.mark.parametrize("count", [3, 6])
def test_the_variance_and_the_clip_follow_a_noisier_amplifier(device, count):
    rng = np.random.default_rng(count)
    columns = np.arange(SHAPE[1])
    frames = [night(i).pixels + rng.normal(size=SHAPE) * 60 * (columns > 140) for i in range(count)]
    found = etendue.coadd(frames, gain=GAIN, device=device)
    even = etendue.coadd([night(i).pixels for i in range(count)], gain=GAIN, device="cpu")
    sky = (render(SHAPE, stars(), 4.6) < 1)[INNER]
    for side in (columns < 110)[14:-14], (columns > 165)[14:-14]:
        # Resampling smooths single pixels in both.
        ours, usual = (
            (r.image / np.sqrt(r.variance))[INNER][sky & side].std() for r in (found, even)
        )
        assert ours == pytest.approx(usual, rel=0.15)
        assert (found.count[INNER][sky & side] == count).mean() > 0.998


def test_threads_strips_and_a_spool_change_nothing(device):
    frames = [np.pad(frame, ((0, 0), (0, 1100)), constant_values=np.nan) for frame in spoilt(7)]
    whole = etendue.coadd(frames, device=device, threads=1)
    in_strips = etendue.coadd(frames, device=device, threads=3, memory="12M")
    for name in ("image", "variance", "count"):
        assert_array_equal(getattr(in_strips, name), getattr(whole, name))


@pytest.mark.parametrize("unit", [1e-25, 1e25])
def test_units_do_not_matter(device, unit):
    plain = etendue.coadd(spoilt(3), gain=GAIN, device=device)
    scaled = etendue.coadd(spoilt(3) * np.float32(unit), gain=GAIN / unit, device=device)
    same = scaled.count == plain.count
    assert same.mean() > 0.9995
    assert_allclose(scaled.image[same] / unit, plain.image[same], rtol=1e-3, atol=0.2)
    assert_allclose(scaled.variance[same] / unit**2, plain.variance[same], rtol=1e-2)


def test_a_star_that_saturates_in_one_frame_is_saturated(device, tmp_path):
    level = 9000
    frames = [np.minimum(night(i).pixels, level) for i in range(4)]
    found = etendue.coadd(frames, saturation=level, device=device)
    found.write(tmp_path / "c.fits")
    stated = float(etendue.open(tmp_path / "c.fits").header["SATURATE"])
    flat = (frames[0] == level) & (found.count == 4)
    assert flat.sum() > 5
    assert (found.image[flat] >= stated).all()
    assert (found.image >= stated).sum() < 5 * flat.sum()


def test_a_galaxy_that_fills_the_field_is_kept():
    y, x = np.indices(SHAPE)

    def galaxy(shift):
        return 300 * np.exp(-((x - 70 - shift[0]) ** 2 + (y - 100 - shift[1]) ** 2) / 60**2)

    frames = [night(i).pixels + night(i).clear * galaxy(night(i).shift) for i in range(5)]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        left = etendue.coadd(frames).image - galaxy((0, 0))
    sky = (render(SHAPE, stars(), 4.6) < 1) & np.isfinite(left)
    plane = np.c_[np.ones(sky.sum()), x[sky], y[sky], galaxy((0, 0))[sky]]
    assert abs(np.linalg.lstsq(plane, left[sky])[0][3]) < 0.02
