"""Exposures as cameras and archives write them: in colour, rescaled, or with their maps."""

import pickle

import numpy as np
import pytest
from astropy.io import fits
from astropy.nddata import CCDData
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import etendue
from tests.subtract.scenes import grid_of_sources, render
from tests.support import assert_one_line, assert_valid_fits
from tests.survey.scenes import GAIN, PLACE, SHAPE, night, stars

CPU = ("--device", "cpu", "-f")


def in_colour(seed, flux=0):
    """Red, green and blue planes of stars that differ in colour. The transient is white."""
    rng = np.random.default_rng(seed)
    colours = np.random.default_rng(0).normal(0, 0.2, len(stars()))
    shift = np.r_[rng.uniform(0, 0.9, 2) * (seed > 0), 0]
    planes = []
    for slope, sky in (1, 450), (0, 800), (-1, 300):
        rows = stars() * np.c_[np.ones((len(colours), 2)), np.exp(slope * colours)]
        rows = np.r_[rows[(rows[:, :2] < np.subtract(SHAPE[::-1], 1)).all(1)], [[*PLACE, flux]]]
        planes.append(rng.poisson(render(SHAPE, rows + shift, 4 + 0.3 * seed) + sky))
    return np.array(planes, "f4")


def as_mosaic(planes):
    y, x = np.indices(SHAPE)
    return np.choose(y % 2 + x % 2, planes)


@pytest.mark.parametrize(
    ("store", "cards"),
    [(np.asarray, {"CTYPE3": "RGB"}), (np.asarray, {}), (as_mosaic, {"BAYERPAT": "RGGB"})],
)
def test_colour_is_taken_as_luminance(tmp_path, store, cards):
    header = fits.Header(cards | {"EGAIN": 1.0})
    for i in range(3):
        fits.writeto(tmp_path / f"n{i}.fits", store(in_colour(i)), header)
    with pytest.warns(UserWarning, match="luminance"):
        deep = etendue.coadd(tmp_path, grid=tmp_path / "n0.fits")
    assert len(deep.frames) == 3
    deep.write(tmp_path / "deep.fits")
    assert_valid_fits(tmp_path / "deep.fits")
    assert not set(cards) & set(fits.getheader(tmp_path / "deep.fits"))
    science = fits.PrimaryHDU(store(in_colour(3, 2e4)), header)
    with pytest.warns(UserWarning, match="luminance"):
        found = etendue.subtract(science, deep, align=True, catalog=True)
    assert found.difference.shape == SHAPE
    assert_allclose(found.catalog["flux"][found.catalog["flags"] == 0], [2e4], rtol=0.06)
    found.preview(tmp_path / "p.png")


def guided(rows, frames=3):
    """Exposures without dithers, in changing seeing and transparency."""
    light = [(1 - 0.2 * i) * render(SHAPE, rows, 3 + 0.7 * i) + 500 for i in range(frames)]
    return np.random.default_rng(0).poisson(light).astype("f4")


def test_three_exposures_in_a_cube_are_not_colours():
    crowd = stars(SHAPE, 500)
    for cube in guided(stars()), guided(crowd), np.array([night(i).pixels for i in range(3)]):
        assert len(etendue.coadd(cube, gain=1).frames) == 3


def test_uneven_cloud_is_no_colour():
    rows = stars()
    clear = [1 + slope * (rows[:, :1] / SHAPE[1] - 0.5) for slope in (-0.3, 0, 0.3)]
    light = [render(SHAPE, np.c_[rows[:, :2], rows[:, 2:] * each], 3) + 500 for each in clear]
    assert len(etendue.coadd(np.random.default_rng(0).poisson(light), gain=1).frames) == 3


def test_a_crowd_in_changing_seeing_is_not_taken_for_colours():
    light = [render(SHAPE, stars(SHAPE, 1000), fwhm) + 500 for fwhm in (2.5, 2.7, 5.5)]
    with pytest.raises(etendue.DataError, match="colours or exposures"):
        etendue.coadd(np.random.default_rng(0).poisson(light), gain=1)


def test_three_planes_of_faint_stars_need_a_card_unless_they_are_a_bare_stack():
    cube = guided(stars() * [1, 1, 0] + [0, 0, 4000])
    with pytest.raises(etendue.DataError, match=r"colours or exposures.*CTYPE3"):
        etendue.coadd(fits.PrimaryHDU(cube, fits.Header({"OBJECT": "M 1"})), gain=1)
    for stack in cube, fits.PrimaryHDU(cube, fits.Header({"CTYPE3": "TIME"})):
        assert len(etendue.coadd(stack, gain=1).frames) == 3


@pytest.mark.parametrize(
    ("cards", "last"),
    [({"BAND0": "g", "BAND1": "r", "BAND2": "z"}, "z"), ({"CTYPE3": "WAVE"}, "wavelength2")],
)
def test_a_cube_of_bands_is_not_mixed(cards, last):
    cube = fits.PrimaryHDU(in_colour(0), fits.Header(cards))
    with pytest.raises(etendue.DataError, match=f"have the filters .*'{last}'"):
        etendue.coadd(cube)
    assert len(etendue.coadd(cube, filter=last, gain=1).frames) == 1


def test_a_colour_that_saturates_at_14_bits_is_not_averaged_away():
    planes = np.minimum(3 * in_colour(0), 16383).astype("u2")
    with pytest.warns(UserWarning, match="luminance"):
        found = etendue.coadd(fits.PrimaryHDU(planes, fits.Header({"CTYPE3": "RGB"})))
    clipped = found.image[(planes == 16383).any(0)]
    assert np.nanmax(clipped) == pytest.approx(np.nanmin(clipped), rel=0.01)


def test_a_stale_bayer_card_changes_nothing():
    found = etendue.coadd([night(i).hdu(BAYERPAT="GBRG") for i in range(2)])
    assert_array_equal(found.image, etendue.coadd([night(i).hdu() for i in range(2)]).image)


def test_asinh_scaling_is_undone_once(tmp_path):
    linear = night(0).pixels - night(0).sky
    header = fits.Header({"BSOFTEN": 19.0, "BOFFSET": 1.5})
    scaled = 2.5 * np.log10(np.e) * np.arcsinh((linear - 1.5) / 38)
    for name, pixels in ("scaled.fits", scaled), ("stale.fits", linear):
        fits.writeto(tmp_path / name, pixels, header)
        assert_allclose(etendue.read(tmp_path / name), linear, rtol=1e-5, atol=1e-3)
        assert "BSOFTEN" not in etendue.open(tmp_path / name).header
    found = etendue.align(night(1).pixels, fits.PrimaryHDU(scaled, header), variance=linear**2)
    expected = etendue.align(night(1).pixels, linear)
    assert_allclose(found.reference, expected.reference, rtol=1e-3, atol=0.5)


@pytest.mark.parametrize("on_disk", [True, False])
@pytest.mark.parametrize(
    ("name", "bit", "used"),
    [
        ("DQ", 16, True),
        ("BPM", 1, True),
        ("MASK", 1, True),
        ("MASK", 255, True),
        ("MASK", 32, False),
    ],
)
def test_the_flags_of_an_exposures_own_file_are_heeded(tmp_path, on_disk, name, bit, used):
    def flagged(where):
        flags = np.zeros(SHAPE, "i2")
        flags[where] = bit
        parts = [fits.ImageHDU(night(1).pixels, name="SCI"), fits.ImageHDU(flags, name=name)]
        parts[0].header["GAIN"] = GAIN
        hdus = fits.HDUList([fits.PrimaryHDU(), *parts])
        hdus.writeto(tmp_path / "a.fits", overwrite=True)
        return tmp_path / "a.fits" if on_disk else hdus

    def is_masked(frame, **flags):
        found = etendue.subtract(frame, night(0).pixels, align=True, **flags).mask[85, 100] & 1
        count = etendue.coadd([frame], grid=night(1).pixels, **flags).count[85, 100]
        aligned = etendue.align(night(1).pixels, frame, fill=0, **flags).reference[85, 100]
        assert found == 1 - count == np.isnan(aligned)
        return found

    small = flagged(np.s_[80:92, 95:107])
    assert is_masked(small) == used
    assert not is_masked(small, mask_hdu="none")
    if used:
        with pytest.warns(UserWarning, match=f"give --mask-hdu {name} or none"):
            assert not is_masked(flagged(np.s_[60:120, 70:130]))


def test_an_empty_mask_does_not_hide_the_flags():
    flags = np.zeros(SHAPE, "i2")
    parts = [fits.ImageHDU(flags.copy(), name="MASK"), fits.ImageHDU(flags, name="DQ")]
    flags[84:87, 99:102] = 4
    assert etendue.coadd([fits.HDUList([night(1).hdu(), *parts])]).count[85, 100] == 0


@pytest.mark.parametrize("seed", range(3))
def test_scattered_bad_pixels_leave_enough_stars(seed):
    rng = np.random.default_rng(seed)
    shape = (400, 400)
    new = grid_of_sources(shape, 45)
    new[:, 2] = 8000
    field = stars(shape, 150)
    lights = render(shape, np.r_[field, new], 3.6), render(shape, field, 2.8)
    pair = [np.where(rng.random(shape) < 0.012, np.nan, rng.poisson(x + 300)) for x in lights]
    found = etendue.subtract(*pair, align=True, positions=new[:, :2]).catalog["flux"][: len(new)]
    assert np.nanmedian(found) == pytest.approx(8000, rel=0.06)


def test_maps_are_taken_from_the_images_own_file(cli, tmp_path):
    science = night(0).pixels
    reference = render(SHAPE, stars(), 2.2) + np.random.default_rng(1).normal(100, 5, SHAPE)
    bad = np.zeros(SHAPE, "u1")
    bad[80:95, 95:110] = 1
    maps = {"DQ": 4 * bad, "VAR": science / GAIN, "ERR": np.sqrt(science / GAIN)}
    maps["IVAR"] = GAIN / science
    parts = [fits.ImageHDU(pixels, name=name) for name, pixels in maps.items()]
    fits.HDUList([night(0).hdu(), *parts]).writeto(tmp_path / "s.fits")
    fits.writeto(tmp_path / "r.fits", reference)
    variances = []
    for name in "VAR", "ERR", "IVAR":
        cli(*f"subtract s.fits r.fits -o d.fits --mask-hdu DQ --variance-hdu {name}".split(), *CPU)
        assert_array_equal(fits.getdata(tmp_path / "d.fits", "MASK") & 1, bad)
        variances.append(fits.getdata(tmp_path / "d.fits", "VARIANCE"))
    assert_allclose(variances[1:], [variances[0]] * 2, rtol=1e-3)
    for line in "subtract s.fits r.fits", "hog s.fits r.fits", "rht s.fits":
        assert_one_line(cli(*line.split(), "--mask-hdu", "BPM", status=1), "no HDU 'BPM'")

    CCDData(science, unit="adu", mask=bad).write(tmp_path / "ccd.fits")
    for flags, expected in ([], bad), (["--mask-hdu", "none"], 0):
        cli("subtract", "ccd.fits", "r.fits", "-o", "d.fits", *flags, *CPU)
        assert_array_equal(fits.getdata(tmp_path / "d.fits", "MASK") & 1, expected)
    assert etendue.coadd([tmp_path / "ccd.fits"]).count[87, 102] == 0


def test_subtracting_another_filter_is_pointed_out():
    def subtract(ours, theirs):
        etendue.subtract(night(1).hdu(FILTER=ours), night(0).hdu(FILTER=theirs), align=True)

    subtract("ZTF_r", "r.00000")
    with pytest.warns(UserWarning, match="filter 'ZTF_g', and the reference 'ZTF_r'"):
        subtract("ZTF_g", "ZTF_r")


@pytest.mark.parametrize(("unit", "area"), [("MJy/sr", 1), ("Jy beam-1", 1), ("K", 1), ("nJy", 4)])
def test_aligning_keeps_a_surface_brightness(unit, area):
    coarse = night(1).pixels[:, :-1].reshape(95, 2, -1, 2).sum((1, 3))
    found = etendue.align(coarse, night(0).hdu(BUNIT=unit), variance=np.full(SHAPE, 8.0))
    assert np.nanmedian(found.reference) == pytest.approx(area * np.median(night(0).pixels), 0.02)
    assert np.nanmedian(found.variance) == pytest.approx(8 * area**2 / 4, rel=0.01)


def empty_places():
    """Rows of x and y, away from the stars and from each other."""
    grid = np.reshape(np.meshgrid(np.arange(30.3, 190, 22), np.arange(30.6, 165, 22)), (2, -1)).T
    return grid[np.hypot(*(grid[:, None] - stars()[:, :2]).T).min(0) > 10]


def exposed(seed, fwhm, shift=(0, 0), flux=0):
    """With a transient of this flux at each empty place."""
    rows = np.r_[stars(), np.c_[empty_places(), np.full(len(empty_places()), flux)]] + [*shift, 0]
    rows = rows[((rows[:, :2] >= 0) & (rows[:, :2] < SHAPE[::-1])).all(1)]
    return np.random.default_rng(seed).poisson(render(SHAPE, rows, fwhm) + 500).astype("f4")


def smeared_hot_pixels(count):
    rng = np.random.default_rng(5)
    hot = np.zeros(SHAPE, "f4")
    hot.flat[rng.choice(hot.size, count)] = 10 ** rng.uniform(2.8, 4.3, count)
    return ndimage.convolve(hot, np.outer([0.5, 1, 0.5], [0.5, 1, 0.5]))


def assert_unflagged_rows_are_right(rows, flux, least):
    good = rows[rows["flags"] == 0]
    assert len(good) >= least * len(empty_places())
    assert np.median(good["flux"]) == pytest.approx(flux, rel=0.04)
    assert np.abs((good["flux"] - flux) / good["flux_err"]).max() < 4


@pytest.mark.parametrize("count", [8, 50])
@pytest.mark.parametrize("shift", [(0, 0), (6.4, -4.7)])
def test_debayered_hot_pixels_are_no_stars(shift, count):
    hot = smeared_hot_pixels(count)
    science, reference = exposed(0, 4.6, flux=8000) + hot, exposed(1, 3.6, shift) + hot
    found = etendue.subtract(science, reference, align=any(shift), catalog=True)
    assert_unflagged_rows_are_right(found.catalog, 8000, 0.6)


def assert_peaks_survive(image, rows):
    x, y = np.rint(rows[:, :2]).astype(int).T
    found = etendue.coadd([image], gain=1).image
    assert_allclose(found[y, x], image[y, x] - 500, rtol=0.1)


def inner_stars(count):
    rng = np.random.default_rng(count)
    places = rng.uniform(12, np.subtract(SHAPE[::-1], 12), (count, 2))
    return np.c_[places, 10 ** rng.uniform(3.7, 5, count)]


@pytest.mark.parametrize("fwhm", [1.6, 2.2])
def test_stars_that_are_centred_on_pixels_are_not_hot(fwhm):
    rows = np.rint(inner_stars(40))
    light = render(SHAPE, rows, fwhm) + render(SHAPE, inner_stars(30), 5) + 500
    assert_peaks_survive(np.random.default_rng(0).poisson(light).astype("f4"), rows)


def test_stars_in_the_best_focus_are_not_hot():
    sharp = np.c_[empty_places()[:6], np.full(6, 2e4)]
    light = render(SHAPE, sharp, 1.7) + render(SHAPE, stars(), 3.2) + 500
    image = np.random.default_rng(0).poisson(light).astype("f4")
    assert_peaks_survive(image + smeared_hot_pixels(50), sharp)


def test_the_photons_of_a_resampled_sky_are_not_hot():
    counts = np.random.default_rng(0).poisson(render(SHAPE, stars(), 3.2) / 30 + 0.015)
    image = ndimage.shift(counts.astype("f4"), (0.3, 0.1), order=1)
    inner = np.s_[8:-8, 8:-8]
    assert np.std((etendue.coadd([image], gain=1).image - image)[inner]) < 0.02


def test_debayered_hot_pixels_stay_out_of_a_light_curve():
    hot, shifts = smeared_hot_pixels(50), [(0, 0), (5.3, -3.4), (-4.6, 6.1)]
    deep = etendue.coadd([exposed(i, 3.5 + i / 9, at) + hot for i, at in enumerate(shifts)], gain=1)
    nights = [exposed(9 + i, 4.5, at, 8000) + hot for i, at in enumerate(shifts)]
    found = etendue.lightcurve(nights, reference=deep, positions=empty_places(), gain=1)
    assert_unflagged_rows_are_right(found.table, 8000, 2)


@pytest.mark.filterwarnings("ignore:.*luminance")
def test_errors_against_a_colour_cameras_coadd_are_right():
    def raw(seed, *scene):
        planes = [
            exposed(3 * seed + c, *scene) * response for c, response in enumerate([0.7, 1.2, 0.9])
        ]
        return fits.PrimaryHDU(as_mosaic(planes), fits.Header({"BAYERPAT": "RGGB", "GAIN": 1.0}))

    deep = etendue.coadd([raw(i, 3.3 + i / 9, (2.3 * i, -1.4 * i)) for i in range(3)])
    nights = [raw(9 + i, 4.4, (-1.7 * i, 2.6 * i), 6000) for i in range(4)]
    rows = etendue.lightcurve(nights, reference=deep, positions=empty_places()).table
    assert np.std((rows["flux"] - 6000) / rows["flux_err"]) == pytest.approx(1, abs=0.25)
    found = etendue.subtract(nights[0], deep, align=True, catalog=True)
    assert np.count_nonzero(found.catalog["flags"] == 0) <= len(empty_places())


def raw_mosaic(light, rng):
    pixels = rng.poisson(light * np.tile([[0.7, 1.2], [1.2, 0.9]], np.floor_divide(light.shape, 2)))
    return fits.PrimaryHDU(pixels.astype("f4"), fits.Header({"BAYERPAT": "RGGB", "GAIN": 1.0}))


def smoothed(weights):
    def expose(light, rng):
        pixels = ndimage.convolve(rng.poisson(light).astype("f4"), np.outer(weights, weights))
        return fits.PrimaryHDU(pixels, fits.Header({"GAIN": 1.0}))

    return expose


def scatter_of_sums(images, variance, where):
    """Of two images' difference in squares of 24 pixels, over what the variance implies."""

    def sums(pixels):
        return ndimage.uniform_filter(np.nan_to_num(pixels), 24)[where] * 24**2

    return np.sqrt(np.mean(sums(images[0] - images[1]) ** 2 / sums(2 * variance)))


@pytest.mark.filterwarnings("ignore:.*luminance")
@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("store", [raw_mosaic, smoothed([0.5, 0.5]), smoothed([1])])
def test_the_variance_of_smoothed_frames_is_that_of_a_sum(store, count):
    count += store is not raw_mosaic  # Only a difference shows what another program has done.
    shape = (400, 430)
    light = render(shape, stars(shape, 90), 3.5) + 500
    rng = np.random.default_rng(count)
    grid, *rest = (store(light, rng) for _ in range(2 * count + 1))
    one, other = (etendue.coadd(half, grid=grid, clip=0) for half in (rest[::2], rest[1::2]))
    inner = np.s_[20:-20, 20:-20]
    scatter = scatter_of_sums((one.image, other.image), one.variance, inner)
    assert scatter == pytest.approx(1, abs=0.15)
    # Light adds one variance for each count, in sums.
    bright = (light > 3000) & np.isfinite(one.variance)
    assert one.variance[bright].sum() * count / light[bright].sum() == pytest.approx(1, abs=0.2)
    if store is raw_mosaic:
        one, other = (etendue.align(grid, each) for each in rest[:2])
        scatter = scatter_of_sums((one.reference, other.reference), one.variance, inner)
        assert scatter == pytest.approx(1, abs=0.15)


PLAIN, BLURRED, BINNED = (0, 1), (1, 1), (1, 2)


@pytest.mark.parametrize(
    "kinds",
    [
        [PLAIN] * 4 + [BLURRED],
        [PLAIN] * 2 + [BLURRED] * 2,
        [BLURRED] * 3 + [BINNED] * 2,
        [BLURRED] + [BINNED] * 3,
    ],
)
def test_frames_that_were_smoothed_unalike_each_count_for_their_own_noise(kinds):
    rng = np.random.default_rng(0)
    light = render((400, 430), stars((400, 430), 90), 5) + 500

    def expose(sigma, side):
        pixels = rng.poisson(light).reshape(-1, side, 430 // side, side).sum((1, 3))
        return ndimage.gaussian_filter(pixels.astype("f4"), sigma)

    found = etendue.coadd([expose(*kind) for kind in kinds], grid=expose(*PLAIN))
    truth = np.sum(found.frames["weight"] ** 2) * light
    assert 0.6 < np.nanmedian(found.variance / truth) < 1.4  # Binned frames come out a third low.
    assert found.frames["weight"].max() < 2.2 / len(kinds)


@pytest.mark.parametrize("weights", [[0.5, 0.5], [0.25, 0.5, 0.25]])
@pytest.mark.parametrize(
    "widths", [(1.5, 1.55), (1.4, 1.8), np.linspace(1.4, 2, 11)], ids=["like", "unlike", "many"]
)
def test_a_smoothed_crowd_is_not_taken_for_noise(weights, widths):
    rng = np.random.default_rng(0)
    shape = (256, 270)
    points = (rng.random(shape) < 0.06) * np.minimum(3000 / rng.random(shape), 1e6)
    lights = [ndimage.gaussian_filter(points, width) + 300 for width in widths]
    found = etendue.coadd([smoothed(weights)(light, rng) for light in lights])
    truth = np.tensordot(found.frames["weight"] ** 2, lights, 1)
    assert 0.7 < np.nanmedian(found.variance / truth) < 1.5


@pytest.mark.parametrize(("weights", "ratio"), [([1], 1), ([0.1, 0.8, 0.1], 2.3)])
def test_fringes_are_not_taken_for_smoothing(tmp_path, weights, ratio):
    shape = (400, 430)
    light = render(shape, stars(shape, 90), 3.5) + 500
    y, x = np.indices(shape)
    fringes = np.sin(x / 8 + 2 * np.sin(y / 40))
    rng = np.random.default_rng(0)
    frames = [smoothed(weights)(light + height * fringes, rng) for height in (0, 10, 20, 30)]
    etendue.coadd(frames).write(tmp_path / "a.fits")
    assert fits.getheader(tmp_path / "a.fits").get("SUMRATIO", 1) == pytest.approx(ratio, rel=0.2)


@pytest.mark.filterwarnings("ignore:.*luminance")
@pytest.mark.parametrize("operation", ["coadd", "align"])
def test_a_bare_variance_is_still_known_for_that_of_a_sum(tmp_path, operation):
    rng = np.random.default_rng(0)
    lights = (render(SHAPE, stars(), fwhm)[:, :-1] + 500 for fwhm in (4.5, 3.5, 3.5))
    science, *frames = (raw_mosaic(light, rng) for light in lights)
    made = etendue.coadd(frames) if operation == "coadd" else etendue.align(*frames)
    made.write(path := tmp_path / "a.fits")
    expected = etendue.subtract(science, path, variance_hdu="VARIANCE").variance
    for each in made, pickle.loads(pickle.dumps(made)):
        found = etendue.subtract(science, each, reference_variance=each.variance)
        assert_allclose(found.variance, expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda x: np.maximum(x - 500, 0), "clipped from below"),
        (lambda x: np.clip(np.round((x - 500) / 8), 0, 255).astype("u1"), "clipped from below"),
        (lambda x: np.clip(np.round((x - 505) / 22), 0, 255).astype("u1"), "clipped from below"),
        (lambda x: np.round(x / 120), "rounded to steps"),
        (lambda x: np.round((x - 480) / 100), "rounded to steps"),
    ],
)
def test_a_sky_that_has_lost_its_noise_is_refused(spoil, cause):
    science, reference = exposed(0, 4.2), exposed(1, 3.2)
    for align in False, True:
        with pytest.raises(etendue.DataError, match=f"reference image's sky is {cause}"):
            etendue.subtract(science, spoil(reference), align=align)
    with pytest.raises(etendue.DataError, match=cause):
        etendue.coadd([spoil(science), spoil(reference)])
    assert etendue.align(science, spoil(reference)).rms < 0.2
    assert (
        len(etendue.coadd([spoil(science), spoil(reference)], missing="none", gain=1).frames) == 2
    )


DISGUISES = {
    "slope": lambda x: x - np.linspace(1, 30, x.shape[1]),
    "bilinear": lambda x: ndimage.shift(x, (0.3, 0.4), order=1, mode="nearest"),
    "turned": lambda x: ndimage.rotate(x, 3, reshape=False, mode="reflect"),
}


@pytest.mark.parametrize("disguise", DISGUISES.values(), ids=DISGUISES)
@pytest.mark.parametrize("fwhm", [2.5, 4])
def test_a_clipped_sky_is_known_without_its_equal_values(disguise, fwhm):
    shape = (400, 430)
    light = render(shape, stars(shape, 200), fwhm)
    rng = np.random.default_rng(0)
    pixels = rng.poisson(light + 500).astype(float)
    for floor in 486, 500, 510:
        with pytest.raises(etendue.DataError, match="clipped from below"):
            etendue.coadd([disguise(np.maximum(pixels, floor))], gain=1)
    crowd = ndimage.gaussian_filter(300 * rng.pareto(1.2, shape) * (rng.random(shape) < 0.1), 1.5)
    hot = (rng.random(shape) < 0.02) * rng.exponential(300, shape)
    warm = rng.lognormal(2, 1.2, shape)
    counts = [20.0 * rng.poisson(light / 20 + sky) for sky in (0.3, 2)]
    counts.append(rng.gamma(rng.poisson(light / 20 + 1), 60) + rng.normal(500, 10, shape))
    for lopsided in *(pixels + each for each in (crowd, hot, warm, crowd + hot)), *counts:
        assert len(etendue.coadd([disguise(lopsided)], gain=1).frames) == 1


@pytest.mark.filterwarnings("ignore:.*luminance")
def test_colours_that_are_clipped_one_by_one_are_refused():
    planes = np.round((in_colour(0) - np.reshape([450, 800, 300], (3, 1, 1))) / 8)
    frame = fits.PrimaryHDU(planes.clip(0, 255).astype("u1"), fits.Header({"CTYPE3": "RGB"}))
    with pytest.raises(etendue.DataError, match="clipped from below"):
        etendue.coadd(frame)


def test_a_clipped_sky_is_seen_between_the_stars_of_a_crowd():
    rng = np.random.default_rng(0)
    points = np.zeros((400, 400))
    points[tuple(rng.integers(0, 400, (2, 8000)))] = 1000 * (1 + rng.pareto(1.2, 8000))
    light = ndimage.gaussian_filter(points, 1.6)
    pixels = rng.poisson(light + 900)
    with pytest.raises(etendue.DataError, match="clipped from below"):
        etendue.coadd([np.maximum(pixels - np.percentile(pixels, 40), 0)], gain=1)
    counts = rng.poisson(light / 300).astype("f4")
    for each in counts, ndimage.shift(counts, (0.3, 0.4), order=1):
        assert len(etendue.coadd([each], gain=1).frames) == 1


@pytest.mark.parametrize("sky", [0.05, 1.0])
def test_sparse_counts_are_not_refused(sky):
    light = render(SHAPE, stars(), 3.5) / 30 + sky
    frames = np.random.default_rng(0).poisson([light] * 2)
    parts = np.random.default_rng(1).poisson([[light / 4] * 4] * 2)
    for each in frames, frames - sky, frames + 100, np.tensordot([1, 0.7, 0.4, 0.1], parts, (0, 1)):
        assert len(etendue.coadd(each, gain=1).frames) == 2


def test_a_distorted_surface_brightness_is_coadded_as_such():
    """The second frame's pixels are 6% smaller on its right than on its left."""
    light = render(SHAPE, stars(), 4.5) + 500
    y, x = np.indices(SHAPE)
    warped = ndimage.map_coordinates(
        light, [y, x - 0.03 * (x - 107) ** 2 / 215 + 0.5], mode="nearest"
    )
    rng, header = np.random.default_rng(0), fits.Header({"BUNIT": "MJy/sr", "GAIN": 100.0})
    grid, frame = (
        fits.PrimaryHDU(rng.poisson(100 * each) / 100, header) for each in (light, warped)
    )
    found = etendue.coadd([frame], grid=grid).image
    for side in (x > 10) & (x < 60), (x > 155) & (x < 205):
        lit = side & (light > 700) & np.isfinite(found)
        assert found[lit].sum() / (light - 500)[lit].sum() == pytest.approx(1, abs=0.005)


SMOOTHINGS = {
    "Gaussian": lambda frame: ndimage.gaussian_filter(frame, 1.2),
    "rounded": lambda frame: ndimage.gaussian_filter(frame, 1.2).round(),
    "box": lambda frame: ndimage.uniform_filter(frame, 3),
}


@pytest.mark.parametrize("smooth", SMOOTHINGS.values(), ids=SMOOTHINGS)
@pytest.mark.parametrize("count", [25, 200])
def test_smoothed_noise_is_no_stars_and_no_crowd(smooth, count):
    shape = (400, 430)
    light = render(shape, stars(shape, count) * [1, 1, 4], 5) + 400
    rng = np.random.default_rng(count)
    frames = [smooth(rng.poisson(light).astype(float)) for _ in range(3)]
    result = etendue.coadd(frames, gain=1)
    assert_allclose(result.frames["fwhm"], [6] * 3, rtol=0.15)
    assert np.nanmedian(3 * result.variance / light) == pytest.approx(1, abs=0.3)
    assert etendue.subtract(*frames[:2], kernel_order=0).summary["stamps_used"] <= count


@pytest.mark.parametrize("count", [3000, 8000])
def test_a_resampled_crowd_keeps_its_stars(count):
    rng = np.random.default_rng(count)
    rows = np.c_[rng.uniform(0, 300, (count, 2)), 1e4 * 10 ** -np.sqrt(rng.uniform(size=count))]
    frames = [rng.poisson(render((300, 300), rows, fwhm) + 300) * 1.0 for fwhm in (4, 3)]
    assert etendue.align(*(ndimage.shift(each, 0.4, mode="nearest") for each in frames)).stars > 100
