"""What an HDF5 file lacks, packs or masks is not taken for values."""

import h5py
import numpy as np
import pytest

import etendue
from tests.formats.arrays import assert_reads, pixels

STACK = pixels("u2", (6, 12, 14)) % 900 + 100


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.h5"


def without(array, *places):
    expected = array.astype("f4")
    for place in places:
        expected[place] = np.nan
    return expected


def mean_of(cli, tmp_path, path):
    done = cli("stats", path, "-fo", "stats.h5")
    return etendue.read(tmp_path / "stats.h5", "MEAN"), done.stderr


@pytest.mark.parametrize("layout", [{}, {"compression": "gzip"}, {"fletcher32": True}], ids=str)
def test_any_chunks_that_were_never_written(cli, path, layout):
    rng = np.random.default_rng(2)
    stack = pixels("u2", (2, 5, 12, 14)) % 3
    for chunks in [(1, 1, 12, 14), (1, 2, 5, 4), (2, 5, 1, 14)]:
        expected = np.full(stack.shape, np.nan, "f4")
        with h5py.File(path, "w") as file:
            dataset = file.create_dataset("x", stack.shape, "u2", chunks=chunks, **layout)
            for place in dataset.iter_chunks():
                if rng.random() < 0.6:
                    dataset[place] = expected[place] = stack[place]
        with pytest.warns(UserWarning, match="written"):
            assert_reads(path, expected)
    assert "never written" in cli("info", path).stderr


def test_a_mask_may_be_written_only_where_it_is_set(path):
    with h5py.File(path, "w") as file:
        mask = file.create_dataset("x", (12, 14), bool, chunks=(4, 4))
        mask[5, 6] = True
        expected = mask[()].astype("u1")
    assert_reads(path, expected)


@pytest.mark.parametrize("chunks", [None, (1, 12, 14), (4, 6, 7), (6, 1, 14)], ids=str)
def test_a_scan_that_stopped_early(cli, tmp_path, path, chunks):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", STACK.shape, "u2", chunks=chunks)[:3] = STACK[:3]
    mean, messages = mean_of(cli, tmp_path, path)
    np.testing.assert_allclose(mean, STACK[:3].mean(0), rtol=1e-6)
    assert "only the first 3 of its 6 frames" in messages


def test_frames_without_counts_are_values(cli, tmp_path, path):
    counts = (STACK > 950).astype("u2")
    counts[4:] = 0
    with h5py.File(path, "w") as file:
        file["x"] = counts
    np.testing.assert_allclose(mean_of(cli, tmp_path, path)[0], counts.mean(0), rtol=1e-6)


def test_gaps_in_a_virtual_dataset_and_in_its_sources(tmp_path, path):
    """Two writers take turns, and leave two columns out. One of them stops early."""
    stack = STACK % 3
    layout = h5py.VirtualLayout(stack.shape, "u2")
    for writer, written in enumerate((3, 1)):
        with h5py.File(tmp_path / f"{writer}.h5", "w") as file:
            dataset = file.create_dataset("x", (3, 12, 12), "u2", chunks=(1, 6, 12), compression=1)
            dataset[:written] = stack[writer::2, :, 2:][:written]
            layout[writer::2, :, 2:] = h5py.VirtualSource(dataset)
    with h5py.File(path, "w") as file:
        file.create_virtual_dataset("x", layout)
    with pytest.warns(UserWarning, match="42.9% of its pixels"):
        assert_reads(path, without(stack, np.s_[..., :2], np.s_[3::2]))


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"scale_factor": 0.5, "add_offset": 10}, [9, 10, 12.5, 60]),
        ({"scale_factor": 0.5, "_FillValue": np.int16(-2)}, [np.nan, 0, 2.5, 50]),
        ({"missing_value": [0, 100]}, [-2, np.nan, 5, np.nan]),
        ({"valid_range": [0, 5], "scale_factor": 2.0}, [np.nan, 0, 10, np.nan]),
        ({"valid_range": [0.0, 5.0], "scale_factor": 0.01}, [np.nan, 0, 0.05, 1]),
        ({"valid_max": 5}, [-2, 0, 5, np.nan]),
        ({"_Unsigned": "true", "_FillValue": 5}, [65534, 0, np.nan, 100]),
    ],
    ids=str,
)
def test_netcdf_packing(path, attributes, expected):
    with h5py.File(path, "w") as file:
        file["x"] = np.array([[-2, 0], [5, 100]], "i2")
        file["x"].attrs.update(attributes)
    assert_reads(path, np.array(expected, "f4").reshape(2, 2))


def test_packing_that_changes_nothing_keeps_the_type(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=STACK, fillvalue=STACK[0, 0, 0])
        file["x"].attrs.update(scale_factor=1.0, add_offset=0.0, valid_range=[0, 65535])
    assert_reads(path, STACK)


def test_a_marker_as_the_fill_value(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", (12, 14), "f4", fillvalue=9.96921e36)[:5] = STACK[0, :5]
    assert_reads(path, without(STACK[0], np.s_[5:]))


def test_a_result_is_not_unpacked(cli, tmp_path, path):
    """Version 1 of a result may have its input's attributes."""
    with h5py.File(path, "w") as file:
        file["x"] = STACK
        file["x"].attrs["scale_factor"] = 0.5
    mean, _ = mean_of(cli, tmp_path, path)
    np.testing.assert_allclose(mean, STACK.mean(0) / 2, rtol=1e-6)
    with h5py.File(tmp_path / "stats.h5", "a") as file:
        assert "scale_factor" not in file["MEAN"].attrs
        file["MEAN"].attrs["scale_factor"] = 0.5
    assert_reads(tmp_path / "stats.h5", mean, "MEAN")


@pytest.fixture
def master(tmp_path, path):
    with h5py.File(path, "w") as file:
        for number, part in enumerate(np.split(STACK, [3, 5]), 1):
            with h5py.File(tmp_path / f"{number}.h5", "w") as piece:
                piece.create_dataset("entry/data/data", data=part, compression="lzf")
            file[f"entry/data/data_{number:06}"] = h5py.ExternalLink(
                f"{number}.h5", "entry/data/data"
            )
        mask = np.zeros((12, 14), "u4")
        mask[4], mask[7, 3], mask[8, 8] = 1, 16, 1 << 31
        file["entry/instrument/detector/detectorSpecific/pixel_mask"] = mask
        file["entry/instrument/detector/detectorSpecific/flatfield"] = np.ones((12, 14))
    return without(STACK, np.s_[:, 4], np.s_[:, 7, 3])


def test_a_master_file_is_one_stack_under_its_mask(cli, path, master):
    assert_reads(path, master)
    assert_reads(path, master, "entry/data")
    assert_reads(path, master[3:5], "entry/data/data_000002")
    assert "input" in cli("curvature", path, "-fo", "3.h5", status=2).stderr


def test_a_master_file_that_lacks_frames_is_refused(tmp_path, path, master):
    for number in (3, 2, 1):
        (tmp_path / f"{number}.h5").unlink()
        with pytest.raises(OSError, match=f"data_00000{number} .* missing file"):
            etendue.read(path)
    with h5py.File(path, "a") as file:
        del file["entry/data/data_000002"]
    with pytest.raises(OSError, match="missing between"):
        etendue.read(path)


def test_a_detector_is_found_by_its_class(cli, tmp_path, path):
    with h5py.File(path, "w") as file:
        classes = {"s": "NXentry", "s/i": "NXinstrument", "s/i/pco": "NXdetector"}
        for name, kind in {**classes, "s/i/diode": "NXdetector", "s/plot": "NXdata"}.items():
            file.create_group(name).attrs["NX_class"] = kind
        file["s/plot/frames"] = file.create_dataset("s/i/pco/data", data=STACK)
        file["s/i/pco/image_key"] = [2, 1, 0, 0, 0, 1]
        file["s/i/diode/data"] = h5py.ExternalLink("lost.h5", "x")
        file["s/overview"] = STACK[0]
    for signal in ("frames", "lost"):
        with h5py.File(path, "a") as file:
            file.attrs["default"], file["s"].attrs["default"] = "s", "plot"
            file["s/plot"].attrs["signal"] = signal
        np.testing.assert_allclose(mean_of(cli, tmp_path, path)[0], STACK[2:5].mean(0), rtol=1e-6)


def test_missing_none_keeps_frames_of_zeros(tmp_path):
    stack = np.random.default_rng(0).poisson(500, (3, 20, 24)) * np.array([1, 1, 0])[:, None, None]
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["a"] = stack
    with pytest.warns(match="first 2 of its 3"):
        assert np.isnan(etendue.curvature(tmp_path / "a.h5")[2]).all()
    assert (etendue.curvature(tmp_path / "a.h5", missing="none")[2] == 0).all()
