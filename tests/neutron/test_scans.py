"""A scan stays a scan: NXtomo and Data Exchange, in and out."""

import json

import dask.array as da
import h5py
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

import etendue
from tests.support import assert_one_line

KEYS = np.array([2] * 3 + [1] * 3 + [0] * 6 + [1] * 3)
ANGLES = np.arange(15) * 111.25 % 180
LEVELS = np.array([2100, 4100, 100])[KEYS]


def exposed(levels):
    means = np.broadcast_to(np.reshape(levels, (len(levels), 1, -1)), (len(levels), 30, 40))
    return np.random.default_rng(0).poisson(means).astype(np.uint16)


def group(parent, name, kind):
    made = parent.create_group(name)
    made.attrs["NX_class"] = kind
    return made


def save_scan(path, levels=LEVELS, layout="classes", **fields):
    """Nothing in it has the name that NXtomo gives it."""
    with h5py.File(path, "w") as file:
        entry = group(file, "scan_7", "NXentry")
        if layout == "subentry":
            entry = group(entry, "tomography", "NXsubentry")
        camera = group(group(entry, "beamline", "NXinstrument"), "camera", "NXdetector")
        sizes = {"x_pixel_size": 50.0, "y_pixel_size": 40.0}
        camera.update({"data": exposed(levels), "image_key": KEYS} | sizes | fields)
        for name in sizes:
            camera[name].attrs["units"] = "micron"
        if layout == "motor":
            group(entry, "plot", "NXdata").update(stage_theta=ANGLES, kelvin=np.arange(15.0))
        else:
            sample = group(entry, "rock", "NXsample")
            sample["rotation_angle"] = np.radians(ANGLES)
            sample["rotation_angle"].attrs["units"] = "rad"


def read_nxtomo(path):
    with h5py.File(path) as file:
        entry = file["entry"]
        assert entry["definition"][()] == b"NXtomo"
        assert entry["sample/name"][()]
        assert entry["sample/rotation_angle"].attrs["units"] == "degree"
        kinds = {"instrument": "NXinstrument", "instrument/detector": "NXdetector"}
        for name, kind in (kinds | {"sample": "NXsample", "data": "NXdata"}).items():
            assert entry[name].attrs["NX_class"] == kind
        fields = {**entry["instrument/detector"], "rotation_angle": entry["sample/rotation_angle"]}
        for name in ("data", "image_key", "rotation_angle"):
            assert entry["data"][name] == fields[name]
        return {name: field[()] for name, field in fields.items()}


@pytest.mark.parametrize("layout", ["classes", "subentry", "motor"])
def test_results_are_nxtomo(cli, tmp_path, layout):
    save_scan(tmp_path / "a.nxs", layout=layout)
    cli("despeckle", "a.nxs", "-o", "clean.nxs")
    clean = read_nxtomo(tmp_path / "clean.nxs")
    assert_array_equal(clean["image_key"], KEYS)
    assert_allclose(clean["rotation_angle"], ANGLES)
    cli("normalize", "clean.nxs", "--bin", 2, "-o", "t.nxs")
    etendue.normalize(tmp_path / "clean.nxs", bin=2, details=True).write(tmp_path / "python.nxs")
    for name in ("t.nxs", "python.nxs"):
        result = read_nxtomo(tmp_path / name)
        assert_allclose(result["data"], np.full((6, 15, 20), 0.5), atol=0.04)
        assert_array_equal(result["image_key"], [0] * 6)
        assert_allclose(result["rotation_angle"], ANGLES[KEYS == 0])
        assert (result["x_pixel_size"], result["y_pixel_size"]) == (100, 80)


def test_one_row_is_still_a_scan(cli, tmp_path):
    save_scan(tmp_path / "a.nxs")
    cli("normalize", "a.nxs", "--crop", "0,7,40,1", "-o", "t.nxs")
    result = read_nxtomo(tmp_path / "t.nxs")
    assert_array_equal(result["data"], etendue.normalize(tmp_path / "a.nxs")[:, 7:8])
    assert len(result["rotation_angle"]) == 6


def test_flats_before_and_after(tmp_path, device):
    tilt = np.clip((np.arange(15) - 5) / 7, 0, 1)[:, None] * np.linspace(-0.2, 0.2, 40)
    save_scan(tmp_path / "a.nxs", 100 + 10 * (LEVELS[:, None] - 100) * (1 + tilt))
    result = etendue.normalize(tmp_path / "a.nxs", despeckle=True, device=device)
    assert_allclose(result.mean(1), 0.5, rtol=0.007)


def test_each_frame_has_its_exposure_time(cli, tmp_path, device):
    times = np.array([1, 4, 4, 1, 1, 1, 4, 4, 4, 4, 4, 4, 1, 1, 1.0])
    save_scan(tmp_path / "a.nxs", 100 + (LEVELS - 100 + 60) * times, count_time=times)
    cli("despeckle", "a.nxs", "-o", "clean.h5")
    for name in ("a.nxs", "clean.h5"):
        assert_allclose(etendue.normalize(tmp_path / name, device=device).mean((1, 2)), 0.5, 0.003)


def test_frames_that_are_left_out_are_named(cli, tmp_path):
    save_scan(tmp_path / "a.nxs", np.where(np.arange(15) == 13, 100, LEVELS))
    done = cli("normalize", "a.nxs", "-q", "--json", "-o", "t.fits")
    assert_one_line(done, "frame 13 of a.nxs", "no beam")
    assert (
        json.loads(done.stdout)["flats"] == etendue.open(tmp_path / "t.fits").header["NFLAT"] == 5
    )


def test_data_exchange_keeps_flats_darks_and_angles(cli, tmp_path):
    frames = exposed(LEVELS)
    spoilt = frames.copy()
    spoilt[:, 5, 5] = 30000
    names = ("data", "data_white", "data_dark")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for key, name in enumerate(names):
            file[f"exchange/{name}"] = spoilt[key == KEYS]
        file["exchange/theta"] = np.arange(6.0)
    cli("despeckle", "a.h5", "-o", "out/", "--spot-mask", "spots.h5")
    with h5py.File(tmp_path / "out/a.h5") as file:
        assert_array_equal(file["exchange/theta"], np.arange(6))
        for key, name in enumerate(names):
            assert_allclose(file[f"exchange/{name}"], frames[key == KEYS], atol=400)
    cli("despeckle", "a.h5", "-o", "a.nxs")
    assert read_nxtomo(tmp_path / "a.nxs")["image_key"].tolist() == sorted(KEYS)
    assert_array_equal(*(etendue.normalize(tmp_path / name) for name in ("out/a.h5", "a.nxs")))


def test_angles_for_a_folder(cli, tmp_path):
    (tmp_path / "raw").mkdir()
    for i, frame in enumerate(exposed([900] * 7)):
        tifffile.imwrite(tmp_path / f"raw/p{i}.tif", frame)
    assert "--angles" in cli("despeckle", "raw", "-o", "a.nxs").stderr
    cli("despeckle", "raw", "-fo", "a.nxs", "--angles", "0,180")
    assert_allclose(read_nxtomo(tmp_path / "a.nxs")["rotation_angle"], np.arange(7) * 30)
    assert_one_line(cli("despeckle", "raw", "--angles", "0,1,2", status=2), "7 projections")
    (tmp_path / "raw/p3.tif").unlink()
    assert_one_line(cli("despeckle", "raw", "--angles", "0,180", status=1), "missing between")


@pytest.mark.parametrize("name", ["a.fits", "a.tif", "a.h5", "a.npy"])
def test_frames_of_one_row_are_frames_in_files_too(cli, tmp_path, name):
    frames = exposed(np.arange(1, 8) * 1000)[:, :1]
    etendue.write(tmp_path / name, frames)
    found = json.loads(cli("stats", name, "-o", "s.fits", "--json").stdout)["frame_means"]
    assert_allclose(found, frames.mean((1, 2)), rtol=1e-6)
    cli("despeckle", name, "-o", "clean.h5")
    assert_array_equal(etendue.read(tmp_path / "clean.h5"), etendue.despeckle(frames))
    assert_array_equal(etendue.despeckle(tmp_path / name), etendue.despeckle(frames))


def test_a_scan_of_one_row_has_its_flats_and_angles(cli, tmp_path):
    save_scan(tmp_path / "a.nxs", data=exposed(LEVELS)[:, :1])
    cli("normalize", "a.nxs", "-o", "t.nxs")
    with h5py.File(tmp_path / "t.nxs") as file:
        assert file["data"].shape == (6, 1, 40)
        assert_allclose(np.mean(file["data"]), 0.5, atol=0.01)
        assert_allclose(file["rotation_angle"], ANGLES[KEYS == 0])


@pytest.mark.parametrize(
    "names",
    [
        ["-10", "-0.5", "0.25", "0.5", "10"],
        ["-2.50deg", "+0.00deg", "+2.50deg", "+10.00deg"],
        ["0.0", "0.125", "0.25", "1.0"],
        ["1.1", "1.2", "1.9", "1.10", "1.11"],
        ["3.1", "3.2", "3.11"],
        ["8.05", "8.1", "8.15"],
        ["-001", "-002", "-010"],
        ["1_9", "1_10", "2_1"],
    ],
    ids=" ".join,
)
def test_files_go_by_the_numbers_in_their_names(cli, tmp_path, names):
    files = [f"a_{name}.tif" for name in names]
    for name in files:
        tifffile.imwrite(tmp_path / name, exposed([100])[0])
    assert json.loads(cli("stats", "a_*", "-o", "s.fits", "--json").stdout)["files"] == files


def test_frames_that_were_never_reached_are_missing(cli, tmp_path):
    for name, values in (("a.h5", exposed([1000] * 4)), ("mask.h5", 1)):
        with h5py.File(tmp_path / name, "w") as file:
            file.create_dataset("data", (6, 30, 40), "u2")[:4] = values
    assert "only the first 4 of its 6 frames" in cli("curvature", "a.h5").stderr
    assert np.isnan(etendue.read(tmp_path / "a_curvature.fits")[4:]).all()
    cli("curvature", "mask.h5")
    assert not etendue.read(tmp_path / "mask_curvature.fits").any()
    assert "nan" not in cli("stats", "a.h5").stderr


def normalized_scan(cli, tmp_path, *flags):
    done = cli("normalize", "s.nxs", "-qfo", "t.nxs", *flags)
    with h5py.File(tmp_path / "t.nxs") as file:
        return file["data"][:], np.array(file.get("rotation_angle", [])), done.stderr


def test_closing_flats_with_the_sample_still_in(cli, tmp_path):
    levels = LEVELS[:, None] * np.ones(40)
    levels[-3:, 10:25] = 2100
    save_scan(tmp_path / "s.nxs", levels)
    frames, _, told = normalized_scan(cli, tmp_path)
    assert "3 of the flats" in told
    assert_allclose(frames.mean((1, 2)), 0.5, atol=0.003)


@pytest.mark.parametrize("unit", ["µs", "microsecond", "min", "secs", "Milliseconds"])
def test_the_units_of_count_time(cli, tmp_path, unit):
    save_scan(tmp_path / "s.nxs", count_time=np.where(KEYS == 1, 2.0, 4.0))
    with h5py.File(tmp_path / "s.nxs", "a") as file:
        file["scan_7/beamline/camera/count_time"].attrs["units"] = unit
    assert normalized_scan(cli, tmp_path)[0].mean() == pytest.approx(0.25, abs=0.002)


def test_frames_for_alignment_are_not_projections(cli, tmp_path):
    save_scan(tmp_path / "s.nxs", image_key_control=np.where(np.arange(15) == 11, -1, KEYS))
    assert_allclose(normalized_scan(cli, tmp_path)[1], ANGLES[6:11])


@pytest.mark.parametrize(
    ("stored", "meant"),
    [
        (np.arange(6) * np.pi / 6, np.arange(6) * 30),
        (np.linspace(-np.pi, np.pi, 6), np.linspace(-180, 180, 6)),
        (np.arange(6), np.arange(6)),
        (np.arange(8) * 20, []),
    ],
)
def test_angles_without_a_unit_or_of_another_length(cli, tmp_path, stored, meant):
    save_scan(tmp_path / "s.nxs")
    with h5py.File(tmp_path / "s.nxs", "a") as file:
        del file["scan_7/rock/rotation_angle"]
        file["scan_7/rock/rotation_angle"] = stored
    _, angles, told = normalized_scan(cli, tmp_path)
    assert_allclose(angles, meant, atol=1e-9)
    assert ("8 angles for 15 frames" in told) == (len(meant) == 0)


def test_frames_that_the_camera_dropped(cli, tmp_path):
    for first_lost, status in (6, 0), (9, 1):
        save_scan(tmp_path / "s.nxs")
        with h5py.File(tmp_path / "s.nxs", "a") as file:
            ids = np.delete(np.arange(16), first_lost)
            file["scan_7/beamline/NDAttributes/NDArrayUniqueId"] = ids
        done = cli("normalize", "s.nxs", "--angles", "0,180", "-f", status=status)
    assert_one_line(done, "dropped 1")


def test_a_scan_goes_from_call_to_call(tmp_path):
    save_scan(path := tmp_path / "a.nxs")
    cleaned = etendue.despeckle(path, details=True)
    assert_allclose(etendue.normalize(cleaned).mean((1, 2)), [0.5] * 6, atol=0.005)
    assert etendue.normalize(cleaned, bin=2).shape == (6, 15, 20)
    samples = cleaned.frames[KEYS == 0]
    lazy = etendue.normalize(da.from_array(samples, (2, -1, -1)), path, path)
    assert_array_equal(lazy.compute(), etendue.normalize(samples, path, path))
