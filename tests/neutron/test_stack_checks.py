"""Stacks that would give a plausible but wrong answer, and the Data Exchange layout."""

import dask.array as da
import h5py
import numpy as np
import pytest
import tifffile
from astropy.io import fits
from astropy.nddata import CCDData
from numpy.testing import assert_allclose, assert_array_equal

import etendue
from tests.support import assert_one_line


def frames(level, count=3):
    return np.random.default_rng(level).poisson(level, (count, 20, 24)).astype(np.uint16)


@pytest.fixture
def save(tmp_path):
    def write(name, pixels, **cards):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        fits.writeto(tmp_path / name, pixels, fits.Header(cards))
        return name

    return write


@pytest.mark.parametrize(
    "flags", ["", "--hdu /exchange/data", "--hdu exchange/data --flat scan.h5 --dark scan.h5"]
)
def test_data_exchange(cli, tmp_path, flags):
    parts = {"data": frames(600, 5), "data_white": frames(1100), "data_dark": frames(100, 1)}
    with h5py.File(tmp_path / "scan.h5", "w") as file:
        for name, pixels in parts.items():
            file[f"exchange/{name}"] = pixels
    assert not cli("normalize", "scan.h5", "-qo", "t.npy", *flags.split()).stderr
    assert_allclose(np.load(tmp_path / "t.npy"), etendue.normalize(*parts.values()), rtol=1e-6)


def save_scan(path, beam):
    with h5py.File(path, "w") as file:
        detector = file.create_group("entry/instrument/detector")
        detector["data"] = np.concatenate([frames(beam, 1), frames(beam // 2, 2)])
        detector["image_key"] = [1, 0, 0]


def test_scans_do_not_share_their_flats_unless_told_to(cli, tmp_path):
    save_scan(tmp_path / "a.nxs", 1000)
    save_scan(tmp_path / "b.nxs", 1500)
    assert_one_line(cli("normalize", "*.nxs", "-o", "out", status=2), "a.nxs and b.nxs", "--flat")
    cli("normalize", "*.nxs", "--flat", "*.nxs", "-o", "pooled.npy")
    assert_allclose(np.load(tmp_path / "pooled.npy").mean((1, 2)), np.repeat([0.4, 0.6], 2), 0.02)
    cli("despeckle", "*.nxs", "-o", "both.h5")
    with h5py.File(tmp_path / "both.h5") as file:
        assert file["image_key"][:].tolist() == 2 * [1, 0, 0]


@pytest.mark.parametrize("command", ["despeckle", "curvature"])
@pytest.mark.parametrize("virtual", [False, True])
def test_a_file_that_an_input_links_to_is_an_input(cli, tmp_path, command, virtual):
    with h5py.File(tmp_path / "raw.h5", "w") as file:
        file["data"] = frames(600)
    with h5py.File(tmp_path / "scan.nxs", "w") as file:
        if virtual:
            layout = h5py.VirtualLayout(frames(600).shape, np.uint16)
            layout[:] = h5py.VirtualSource("raw.h5", "data", layout.shape)
            file.create_virtual_dataset("data", layout)
        else:
            file["data"] = h5py.ExternalLink("raw.h5", "data")
    done = cli(command, "scan.nxs", "--hdu", "data", "-fo", "raw.h5", status=2)
    assert_one_line(done, "never replaced")
    assert_array_equal(etendue.read(tmp_path / "raw.h5"), frames(600))


def test_a_watch_keeps_what_lies_in_the_masks_folder(cli, tmp_path, save):
    save("raw/f.fits", frames(600, 1))
    save("old/f.fits", frames(100, 1))
    flags = ["-o", "out", "--spot-mask", "old", "--watch", "--idle", 0.1, "-q"]
    assert_one_line(cli("despeckle", "raw", *flags, status=1), "old/f.fits", "--force")
    assert_array_equal(fits.getdata(tmp_path / "old/f.fits"), frames(100, 1))


@pytest.mark.parametrize(
    ("numbers", "doubtful"),
    [
        ("0.5 0.25", False),
        ("3.5 3.25", True),
        ("-5 -10", True),
        ("0.25 0.50 1.00 10", False),
        ("9 10 011", False),
    ],
)
def test_names_whose_numbers_are_not_whole(cli, save, numbers, doubtful):
    names = [save(f"p_{number}.fits", frames(600, 1)) for number in numbers.split()]
    assert ("comes before" in cli("despeckle", *names, "-qo", "all.h5").stderr) == doubtful


def test_a_new_quantity_loses_the_old_ones_scaling(cli, tmp_path):
    with h5py.File(tmp_path / "z.h5", "w") as file:
        file["z"] = frames(600)
        file["z"].attrs.update(scale_factor=0.01, _FillValue=0, instrument="camera")
    cli("normalize", "z.h5", "--flat", "z.h5", "-o", "t.h5")
    with h5py.File(tmp_path / "t.h5") as file:
        assert {"scale_factor", "_FillValue", "instrument"} & {*file["data"].attrs} == {
            "instrument"
        }


def test_frames_in_two_roles(cli, save):
    sample, dark = save("s.fits", frames(600)), save("cal/dark.fits", frames(100))
    save("cal/ob.fits", frames(1100))
    done = cli("normalize", sample, "--flat", "./cal/", "--dark", dark, status=2)
    assert_one_line(done, "dark.fits", "both the flats and the darks")
    done = cli("normalize", sample, "--flat", sample, "--dark", dark, "-q")
    assert_one_line(done, "both samples and flats")


def test_exposure_times(cli, save, tmp_path):
    command = ["normalize", "-qf", save("s.fits", frames(600), EXPOSURE=10.0)]
    command += ["--flat", save("ob.fits", frames(2100), EXPOSURE=20.0), "--dark"]
    same, short = (save(f"{time}.fits", frames(100), EXPTIME=time) for time in (10, 1))
    assert_one_line(cli(*command, same, "-o", "t.npy"), "20 for the flats but 10 for the darks")
    assert_allclose(np.load(tmp_path / "t.npy").mean(), 0.5, atol=0.005)
    assert_one_line(cli(*command, short, "--dose-roi", "0,0,5,5"), "1 for the darks")


def save_timed(save, folder, rate, times, lacking=None, top=None):
    for i, time in enumerate(times):
        pixels = frames(rate * time + i, 1)[0].clip(0, top)
        save(f"{folder}/f{i}.fits", pixels, **{} if i == lacking else {"EXPTIME": time})


def transmission(cli, tmp_path, *flags, flat="ob"):
    cli("normalize", "raw", "--flat", flat, "-fo", "t.npy", *flags)
    return np.load(tmp_path / "t.npy")


@pytest.mark.parametrize("lacking", [(0, None), (None, 1)])
def test_a_file_without_its_exposure_time(cli, save, tmp_path, lacking):
    save_timed(save, "raw", 100, [20] * 3, lacking[0])
    save_timed(save, "ob", 400, [5] * 3, lacking[1])
    assert_allclose(transmission(cli, tmp_path).mean((1, 2)), 0.25, rtol=0.01)
    save_timed(save, "more", 100, [20, 10, 20], 2)
    assert_one_line(cli("stats", "more", "-o", "m.fits"), "wrote")
    assert "EXPTIME" not in fits.getheader(tmp_path / "m.fits", "MEAN")
    assert "f2.fits has no exposure" in cli("normalize", "more", "--flat", "ob", status=1).stderr


@pytest.fixture
def warm_camera(save):
    """Saves frames without noise, of a camera whose pixels each have an offset and a current."""
    offset, current = np.random.default_rng(0).uniform(0.9, 1.1, (2, 20, 24)) * [[[300]], [[20]]]

    def expose(folder, rate, times, stated=None):
        for i, time in enumerate(times):
            pixels = (offset + (current + rate) * time).astype("f4")
            save(f"{folder}/f{i}.fits", pixels, EXPTIME=(stated or times)[i])

    return expose


@pytest.mark.parametrize("darks", [[0, 60], [2, 2, 10], [40, 60], [5, 12, 30, 30.5]])
@pytest.mark.parametrize(("samples", "flats"), [([30, 30], [5]), ([30, 3, 45], [5, 20, 8])])
def test_darks_of_two_times_give_those_of_any(warm_camera, tmp_path, device, darks, samples, flats):
    for folder, rate, times in ("raw", 25, samples), ("ob", 100, flats), ("dc", 0, darks):
        warm_camera(folder, rate, times)
    folders = [tmp_path / name for name in ("raw", "ob", "dc")]
    for options in {}, {"pair_flats": len(samples) == len(flats)}:
        found = etendue.normalize(*folders, device=device, details=True, **options)
        assert_allclose(found.frames, 0.25, rtol=1e-4)
        assert not found.warnings


@pytest.mark.parametrize(("darks", "stated"), [([10, 10], [10, 0]), ([10, 11], None)])
def test_darks_that_do_not_tell_their_current(cli, warm_camera, tmp_path, darks, stated):
    warm_camera("raw", 25, [30])
    warm_camera("ob", 100, [30])
    warm_camera("dc", 0, darks, stated)
    done = cli("normalize", "raw", "--flat", "ob", "--dark", "dc", "-qo", "t.npy")
    assert_one_line(done, "30 for the samples", "not scaled")
    left = 20 * (30 - darks[-1])
    assert np.load(tmp_path / "t.npy").mean() == pytest.approx((750 + left) / (3000 + left), 0.01)


@pytest.mark.parametrize(("darks", "stray"), [([0, 0, 60, 60], 10), ([0, 0, 10, 10], 30)])
def test_a_lit_dark_with_a_time_of_its_own(warm_camera, tmp_path, darks, stray):
    for folder, rate, times in ("raw", 25, [30]), ("ob", 100, [30]), ("dc", 0, darks):
        warm_camera(folder, rate, times)
    warm_camera("stray", 60, [stray])
    with pytest.warns(match="being lit.*stray"):
        found = etendue.normalize(
            tmp_path / "raw", tmp_path / "ob", [tmp_path / "dc", tmp_path / "stray"]
        )
    assert_allclose(found, 0.25, rtol=1e-4)


@pytest.fixture
def noisy_camera(save, tmp_path):
    """The same with read noise, and a hot pixel. Returns the folder."""
    rng = np.random.default_rng(1)
    current = rng.uniform(0.7, 1.3, (60, 70))
    current[30, 40] = 100

    def expose(folder, rate, times):
        for i, time in enumerate(times):
            pixels = rng.normal(500 + (current + rate) * time, 10).astype("f4")
            save(f"{folder}/f{i}.fits", pixels, EXPTIME=time)
        return tmp_path / folder

    return expose


@pytest.mark.parametrize("darks", [[20] * 10 + [18], [5] * 10 + [0]])
def test_one_dark_adds_its_level_and_not_its_noise(noisy_camera, darks):
    found = etendue.normalize(
        noisy_camera("raw", 25, [30] * 9),
        noisy_camera("ob", 100, [30] * 9),
        noisy_camera("dc", 0, darks),
    ).mean(0)
    assert found.mean() == pytest.approx(0.25, abs=0.001)
    assert found.std() < 0.004  # The plain line through both gives 0.014.
    assert found[30, 40] == pytest.approx(0.25, abs=0.05)


def test_bias_frames_hide_no_hot_pixel(noisy_camera):
    folders = [("raw", 25, [20]), ("ob", 100, [20]), ("dc", 0, [0, 0, 20, 20])]
    found = etendue.normalize(
        *(noisy_camera(*each) for each in folders), bad_pixels="nan", details=True
    )
    assert np.argwhere(found.bad).tolist() == [[30, 40]]


def test_times_that_are_lacking_are_named(noisy_camera):
    raw, ob = noisy_camera("raw", 25, [10, 20]), noisy_camera("ob", 100, [10])
    flat, bias = etendue.read(ob / "f0.fits"), noisy_camera("bias", 0, [0])
    with pytest.raises(etendue.DataError, match=r"flats have no exposure time.*10 to 20"):
        etendue.normalize(raw, flat, bias)
    with pytest.warns(match="time of 0, so no dark current"):
        etendue.normalize(raw, ob, bias)
    with pytest.warns(match="0 and 10 the longest is taken"):
        found = etendue.normalize(
            etendue.read(raw / "f0.fits"), flat, noisy_camera("dc", 0, [0, 0, 10])
        )
    assert found.mean() == pytest.approx(0.25, abs=0.002)


@pytest.mark.parametrize(
    "load",
    [
        etendue.open,
        lambda path: fits.PrimaryHDU(*fits.getdata(path, header=True)),
        lambda path: CCDData.read(path, unit="adu"),
    ],
)
def test_images_in_a_list_keep_their_times(warm_camera, tmp_path, load):
    folders = [("raw", 25, [20, 40]), ("ob", 100, [10, 10]), ("dc", 0, [10, 40])]
    lists = []
    for folder, rate, times in folders:
        warm_camera(folder, rate, times)
        lists.append([load(path) for path in sorted((tmp_path / folder).iterdir())])
    lists[1][1] = tmp_path / "ob/f1.fits"
    found = etendue.normalize(*lists, details=True)
    assert_allclose(found.frames, np.full((2, 20, 24), 0.25), rtol=1e-4)
    assert not found.warnings
    found.preview(tmp_path / "a.png")
    assert_allclose(etendue.stats(lists[0]).mean, etendue.stats(tmp_path / "raw").mean)


def test_a_strong_current_is_no_light_beside_many_bias_frames(warm_camera, tmp_path):
    folders = [("raw", 2, [30]), ("ob", 8, [30]), ("dc", 0, [0, 0, 0, 30])]
    for each in folders:
        warm_camera(*each)
    assert_allclose(etendue.normalize(*(tmp_path / each[0] for each in folders)), 0.25, rtol=1e-3)


def test_darks_with_a_header_may_be_dasks():
    dark = fits.PrimaryHDU(da.from_array(frames(100).astype("f4")), fits.Header({"EXPTIME": 1}))
    found = etendue.normalize(da.from_array(frames(600)), frames(2100), dark)
    assert found.mean().compute() == pytest.approx(0.25, abs=0.002)


def test_dask_frames_are_calibrated_as_others(warm_camera, tmp_path):
    for folder, rate, times in ("raw", 25, [30]), ("ob", 100, [30, 30]), ("dc", 0, [0, 60]):
        warm_camera(folder, rate, times)
    frame = etendue.read(tmp_path / "raw/f0.fits")
    found = etendue.normalize(da.from_array(frame), tmp_path / "ob", tmp_path / "dc")
    assert_allclose(found.compute(), 0.25, rtol=1e-4)


def test_a_mean_of_unlike_exposures_serves_as_a_flat(cli, save, tmp_path):
    save_timed(save, "raw", 100, [20])
    save_timed(save, "ob", 400, [5, 5, 20])
    cli("stats", "ob", "-o", "m.fits")
    assert transmission(cli, tmp_path, flat="m.fits").mean() == pytest.approx(0.25, rel=0.01)


def test_exposure_times_in_tiff_tags(cli, tmp_path):
    for name, time in ("raw", 40), ("ob", 10):
        (tmp_path / name).mkdir()
        tags = [(65027, "s", 0, f"ExposureTime:{time:f}", True)]
        tifffile.imwrite(tmp_path / name / "a.tif", frames(2000)[0], extratags=tags)
    assert_allclose(transmission(cli, tmp_path), 0.25)


def test_samples_that_saturate_where_the_flats_do_not(cli, save, tmp_path):
    save_timed(save, "raw", 1020, [4] * 3, top=4095)
    save_timed(save, "ob", 1020, [2] * 3)
    assert 0.3 < np.isnan(transmission(cli, tmp_path)).mean() < 0.5


def test_a_result_is_not_raw(cli, save):
    save("s.fits", frames(600))
    cli("normalize", "s.fits", "--flat", save("ob.fits", frames(1100)), "-o", "t.fits")
    assert "already" in cli("normalize", "t.fits", "--flat", "ob.fits", status=1).stderr
    cli("normalize", "t.fits", "--flat", "t.fits")


def test_the_sum_beside_an_mcp_detectors_frames(cli, save, tmp_path):
    for run in "1", "2":
        save(f"{run}/run_00000.fits", frames(50)[0])
        save(f"{run}/run_SummedImg.fits", frames(900)[0])
    assert "1 frame with" in cli("stats", "1").stderr
    assert "2 frames with" in cli("stats", "*/*Img.fits").stderr


@pytest.mark.parametrize("stray", ["p_2 (copy)", "AVG_p"])
def test_a_stray_does_not_take_an_angle(cli, save, stray):
    for name in "p_-1", "p_0", "p_0.5", "p_1", "p_2":
        save(f"raw/{name}.fits", frames(600, 1))
    assert "named like" not in cli("stats", "raw").stderr
    save(f"raw/{stray}.fits", frames(600, 1))
    assert f"{stray}.fits is not named like" in cli("stats", "raw", "-f").stderr
    assert_one_line(cli("despeckle", "raw", "--angles", "0,180", status=1), stray)


def test_names_with_an_angle_and_a_counter(cli, save, tmp_path):
    taken = [0, 111, 42, 153, 84]
    for i, angle in enumerate(taken):
        save(f"raw/p_{angle:03}_{i + 7:04}.fits", np.full((8, 8), angle, "u2"))
    for listed in taken, sorted(taken):
        cli("despeckle", "raw", "--angles", ",".join(map(str, listed)), "-fo", "a.nxs")
        with h5py.File(tmp_path / "a.nxs") as file:
            assert_array_equal(file["rotation_angle"], file["data"][:, 0, 0])
    assert_one_line(cli("despeckle", "raw", "--angles", "0,180", status=1), "counter")


def test_strays_in_a_folder(cli, save):
    save("raw/a.fits", frames(600))
    cli("despeckle", "raw", "-o", "raw/clean.fits")
    assert_one_line(cli("stats", "raw", "-q"), "clean.fits is a result of despeckle")
    small = save("b.fits", frames(100).astype(np.uint8))
    assert_one_line(cli("stats", "raw/a.fits", small, "-qo", "m.fits"), "uint8", "uint16")


def test_a_hyperstack_is_not_combined_silently(cli, tmp_path):
    stack = np.stack([frames(100), frames(900)], 1)
    tifffile.imwrite(tmp_path / "h.tif", stack, imagej=True, metadata={"axes": "TCYX"})
    assert_one_line(cli("stats", "h.tif", status=1), "channels")
    with pytest.warns(UserWarning, match="channels"):
        etendue.stats(stack)


def test_colour(cli, tmp_path):
    picture = np.dstack(frames(100)).astype(np.uint8)
    tifffile.imwrite(tmp_path / "rgb.tif", picture)
    assert_one_line(cli("despeckle", "rgb.tif", "-q"), "luminance")
    for operation in (etendue.despeckle, etendue.stats, lambda a: etendue.normalize(a, a)):
        with pytest.raises(ValueError, match="colour"):
            operation(picture)


def test_a_last_axis_of_one_is_a_dummy():
    image = frames(100)[0]
    image[10, 10] = 5000
    assert_array_equal(etendue.despeckle(image[..., None])[..., 0], etendue.despeckle(image))
