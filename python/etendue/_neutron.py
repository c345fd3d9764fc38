"""Radiographs: gamma spots, normalisation, and statistics of a stack."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arrays import as_frames, frame_shape, new_frames, refuse_colour
from ._operation import Result, execution, operation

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


def stack_shape(shape: tuple[int, ...], name: str, combined: bool) -> tuple[int, ...]:
    """As `frame_shape`, but a stack's last two axes are the frame even if it has one row."""
    refuse_colour(shape)
    if combined and sum(length > 1 for length in shape) > 3:
        warnings.warn(
            f"{name} has shape {shape}, and all its planes are combined: if one axis is channels, "
            "pass one at a time",
            stacklevel=5,
        )
    grey_picture = shape[-1] == 1 and min(shape[:-1]) > 4
    return shape if len(shape) == 3 and not grey_picture else frame_shape(shape)


def _as_stack(array: ArrayLike, name: str, combined: bool = False) -> NDArray[Any]:
    frames = as_frames(array, name)
    shape = stack_shape(tuple(np.shape(array)), name, combined)
    return frames.reshape(shape) if isinstance(frames, np.ndarray) else frames


@operation(_native.despeckle_parameters())
def despeckle(
    frames: ArrayLike,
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
    frames : array_like
        An image [y, x] or a stack [frame, y, x]. NaN and infinity are missing, and stay.
    details : bool
        Return a `DespeckleResult`, which adds the spot mask and the counts.
    {parameters}

    Returns
    -------
    ndarray or DespeckleResult
        The frames, with their shape and type.
    """
    stack = _as_stack(frames, "frames")
    cleaned = new_frames(stack, stack.dtype)
    spots = new_frames(stack, np.uint8) if details else None
    settings = execution(device, threads, memory)
    changed, used = _native.despeckle(stack, options, settings, cleaned, spots)
    cleaned = cleaned.reshape(np.shape(frames))
    if spots is None:
        return cleaned
    return DespeckleResult(cleaned, spots.reshape(np.shape(frames)) != 0, np.array(changed), used)


@operation(_native.normalize_parameters())
def normalize(
    frames: ArrayLike,
    flat: ArrayLike,
    dark: ArrayLike | None = None,
    *,
    details: bool = False,
    device: str = "auto",
    threads: int | None = None,
    memory: str | int | None = None,
    **options: Any,
) -> Any:
    """Turn radiographs into transmission, (frame - dark) / (flat - dark), or attenuation.

    Parameters
    ----------
    frames : array_like
        An image [y, x] or a stack [frame, y, x].
    flat : array_like
        One or more open-beam frames.
    dark : array_like, optional
        One or more frames with the beam off.
    details : bool
        Return a `NormalizeResult`, which adds the doses, the counts and the bad pixels.
    {parameters}

    Returns
    -------
    ndarray or NormalizeResult
        float32, with the shape of `frames`. NaN where there is no value.
    """
    stack = _as_stack(frames, "frames")
    result = new_frames(stack)
    changed, dose, bad, used = _native.normalize(
        stack,
        _as_stack(flat, "flat", combined=True),
        None if dark is None else _as_stack(dark, "dark", combined=True),
        options,
        execution(device, threads, memory),
        result,
    )
    result = result.reshape(np.shape(frames))
    if not details:
        return result
    return NormalizeResult(result, np.array(changed), np.array(dose) if dose else None, bad, used)


@operation([])
def stats(
    frames: ArrayLike,
    *,
    device: str = "auto",
    threads: int | None = None,
    memory: str | int | None = None,
) -> StatsResult:
    """The mean, deviation, minimum, maximum and median of each pixel through a stack.

    Parameters
    ----------
    frames : array_like
        A stack [frame, y, x]. NaN and infinity are left out.
    {parameters}

    Returns
    -------
    StatsResult
    """
    stack = _as_stack(frames, "frames", combined=True)
    first = _as_stack(stack.reshape(stack.shape)[:1], "frames")
    maps = [new_frames(first) for _ in range(5)]
    means, used = _native.stats(stack, execution(device, threads, memory), maps)
    mean, deviation, minimum, maximum, median = (m.reshape(stack.shape[1:]) for m in maps)
    return StatsResult(mean, deviation, minimum, maximum, median, np.array(means), used)
