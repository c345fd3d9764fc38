"""Radiographs: gamma spots, normalisation, and statistics of a stack."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._inputs import Input
from ._job import Call
from ._labels import labelled
from ._operation import operation
from ._result import Result

__all__ = ["DespeckleResult", "NormalizeResult", "StatsResult", "despeckle", "normalize", "stats"]


@dataclass(frozen=True, repr=False, eq=False)
class DespeckleResult(Result):
    """What `despeckle` returns with ``details=True``."""

    frames: NDArray[Any]
    spots: NDArray[np.bool_]
    """Where a pixel changed."""
    changed: NDArray[np.int64]
    """How many did in each frame."""
    device: str


@dataclass(frozen=True, repr=False, eq=False)
class NormalizeResult(Result):
    """What `normalize` returns with ``details=True``."""

    frames: NDArray[np.float32]
    changed: NDArray[np.int64]
    """Pixels that despeckling changed in each frame."""
    dose: NDArray[np.float64] | None
    """Each frame's dose over the open beam's, if there is a `dose_roi`."""
    bad: NDArray[np.uint8] | None
    """1 for a wrong response plus 2 for a hot pixel; None if bad pixels are kept."""
    device: str


@dataclass(frozen=True, repr=False, eq=False)
class StatsResult(Result):
    """What `stats` returns: five maps, and the mean of each frame."""

    mean: NDArray[np.float32]
    deviation: NDArray[np.float32]
    """As `numpy.std` gives it, with no correction for degrees of freedom."""
    minimum: NDArray[np.float32]
    maximum: NDArray[np.float32]
    median: NDArray[np.float32]
    frame_means: NDArray[np.float64]
    device: str


@operation("despeckle", without=["idle"])
def despeckle(
    frames: Input,
    *,
    details: bool = False,
    device: str = "auto",
    threads: int | None = None,
    memory: str | int | None = None,
    **options: Any,
) -> Any:
    """Replace gamma spots and hot pixels, and leave every other pixel as it is.

    Parameters
    ----------
    frames : image
        An image [y, x] or a stack [frame, y, x]. NaN and infinity are missing, and stay.
        Frames that are like their neighbours are compared with them.
    details : bool
        Return a `DespeckleResult`, which adds the spot mask and the counts.
    {parameters}

    Returns
    -------
    ndarray or DespeckleResult
        The frames, with their shape and type.
    """
    settings = {"device": device, "threads": threads, "memory": memory}
    call = Call("despeckle", {"frames": frames}, {}, options | settings, stacks=True)
    products = call.run(only_check=call.lazy, spot_mask=details)
    if call.lazy:
        from . import _dask_neutron

        cleaned, spots, changed = _dask_neutron.despeckle(call, details)
    else:
        cleaned = products.images()[""]
        spots = products.images("spot_mask")[""] if details else None
        changed = np.array(products.figures["changed"], np.int64) if details else None
    cleaned = call.shaped(cleaned, cards=products.cards())
    if not details:
        return cleaned
    used = device if call.lazy else products.figures["device"]
    return DespeckleResult(cleaned, call.shaped(spots != 0), changed, used)._of(products)


def _cut_size(call: Call) -> tuple[int, int] | None:
    """The height and width of a result that is cropped or binned."""
    crop, side = call.options["crop"], call.options["bin"]
    if len(crop) == 0 and side == 1:
        return None
    _, height, width = _native.stack_shape(call.first.shape)
    return (
        (int(crop[3]) // side, int(crop[2]) // side)
        if len(crop)
        else (height // side, width // side)
    )


def _shaped(call: Call, values: Any) -> Any:
    """As `Call.shaped`, for frames that may be cropped or binned."""
    first = call.first
    size = _cut_size(call) if first.parts else None
    if size is None:
        return call.shaped(values)
    plain = first.shape[-2:] == tuple(_native.stack_shape(first.shape)[1:])
    plain &= values.size == math.prod((*first.shape[:-2], *size))
    values = values.reshape((*(first.shape[:-2] if plain else [-1]), *size))
    labels = first.labels
    if labels is None or not plain:
        return values
    side, (left, top, *_) = call.options["bin"], call.options["crop"] or (0, 0)
    for dim, start, count in zip(labels.dims[-2:], (int(top), int(left)), size, strict=True):
        part = labels.isel({dim: slice(start, start + count * side)})
        labels = part.isel({dim: slice(None, None, side)})
        if side > 1 and dim in part.coords and part[dim].dtype.kind in "iuf":
            centres = part[dim].values.reshape(count, side).mean(1)
            labels = labels.assign_coords({dim: (dim, centres, part[dim].attrs)})
    return labelled(values, labels, first.value.dims)


@operation("normalize", without=["idle"])
def normalize(
    frames: Input,
    flat: Input | None = None,
    dark: Input | None = None,
    *,
    scatter_sample: Input | None = None,
    scatter_flat: Input | None = None,
    scatter_mask: Input | None = None,
    details: bool = False,
    device: str = "auto",
    threads: int | None = None,
    memory: str | int | None = None,
    **options: Any,
) -> Any:
    """Turn radiographs into transmission, (frame - dark) / (flat - dark), or attenuation.

    Parameters
    ----------
    frames : image
        An image [y, x] or a stack [frame, y, x].
    flat : image, optional
        One or more open-beam frames; by default those in an NXtomo or Data Exchange file.
    dark : image, optional
        One or more frames with the beam off.
    scatter_sample, scatter_flat : image, optional
        The sample and the open beam behind a grid of black bodies, to correct for scatter.
    scatter_mask : image, optional
        Not zero in the black bodies' cores.
    details : bool
        Return a `NormalizeResult`, which adds the doses, the counts and the bad pixels.
    {parameters}

    Returns
    -------
    ndarray or NormalizeResult
        float32, with the shape of `frames` unless they are cropped or binned.
        NaN where there is no value.
    """
    settings = {"device": device, "threads": threads, "memory": memory}
    further = {"flat": flat, "dark": dark, "scatter_sample": scatter_sample}
    further |= {"scatter_flat": scatter_flat, "scatter_mask": scatter_mask}
    call = Call("normalize", {"frames": frames}, further, options | settings, stacks=True)
    lazy = call.lazy and call.first.bare  # The frames of a file have roles and times of their own.
    products = call.run(only_check=lazy, bad_map=details)
    if lazy:
        from . import _dask_neutron

        result, changed, dose, bad = _dask_neutron.normalize(call, products, _cut_size(call))
    else:
        result, figures = products.images()[""], products.figures
        changed = np.array(figures["changed"], np.int64)
        dose = np.array(figures["dose"], float) if "dose" in figures else None
        bad = products.images("bad_map")[""] if "bad_map" in products.files else None
    if not details:
        return _shaped(call, result)
    used = device if lazy else products.figures["device"]
    return NormalizeResult(_shaped(call, result), changed, dose, bad, used)._of(products)


@operation("stats", without=["idle"])
def stats(
    frames: Input,
    *,
    device: str = "auto",
    threads: int | None = None,
    memory: str | int | None = None,
    **options: Any,
) -> StatsResult:
    """The mean, deviation, minimum, maximum and median of each pixel through a stack.

    Parameters
    ----------
    frames : image
        A stack [frame, y, x]. NaN and infinity are left out.
    {parameters}

    Returns
    -------
    StatsResult
    """
    settings = {"device": device, "threads": threads, "memory": memory}
    call = Call("stats", {"frames": frames}, {}, options | settings, stacks=True)
    products = call.run()
    maps = {
        name: call.shaped(values, True, products.cards(name))
        for name, values in products.images().items()
    }
    means = np.array(products.figures["frame_means"], float)
    return StatsResult(**maps, frame_means=means, device=products.figures["device"])._of(products)
