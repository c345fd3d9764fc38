"""Bringing a reference image onto the pixel grid of a science image."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arrays import as_frames, as_points, new_frames
from ._card import on_host
from ._operation import Result, execution, operation

__all__ = ["AlignResult", "Alignment", "align"]


@dataclass(frozen=True, repr=False, eq=False)
class Alignment(Result):
    """How a reference lies on a science image."""

    stars: int
    """Stars that the images share and that the fit kept."""
    rms: float
    """Their scatter about the fit, in reference pixels."""
    overlap: float
    """The fraction of the science image that the reference covers."""
    scale: float
    """Reference pixels to a science pixel."""
    rotation: float
    """Degrees from the reference's +x to the science image's, towards +y."""
    mirrored: bool


@dataclass(frozen=True, repr=False, eq=False)
class AlignResult(Alignment):
    """What `align` returns. Maps have the science image's shape, and NaN where there is no data."""

    reference: NDArray[np.float32]
    variance: NDArray[np.floating[Any]] | None
    """float32 unless it is beyond that range."""
    points: NDArray[np.float64] | None
    """Where the given `points` are in the reference."""
    device: str


def figures_of(found: Any) -> dict[str, Any]:
    """The fields of an `Alignment`, from the extension's."""
    return {field.name: getattr(found, field.name) for field in fields(Alignment)}


def cards_of(header: Any) -> str:
    """An astropy header, or None, for the extension."""
    if header is None:
        return ""
    if not hasattr(header, "cards"):
        raise TypeError(f"a header must be an astropy.io.fits.Header, not {type(header).__name__}")
    return str(header.tostring(endcard=False, padding=False))


def _resampled_variance(found: Any, variance: ArrayLike, like: NDArray[Any], settings: Any) -> Any:
    """Pixels are resampled in float32, which may hold an image and not its variance."""
    frames, result = as_frames(variance, "variance"), new_frames(like)
    sample = on_host(frames.reshape(frames.shape)[0, ::15, ::15])
    sample = sample[(sample > 0) & np.isfinite(sample)]
    unit = np.float64(np.median(sample) if sample.size else 1)
    if 1e-30 < unit < 1e26:
        found.resample(frames, result, True, settings)
        return result
    found.resample(on_host(frames.reshape(frames.shape)) / unit, result, True, settings)
    return on_host(result.reshape(result.shape)) * unit


@operation([])
def align(
    science: ArrayLike,
    reference: ArrayLike,
    *,
    variance: ArrayLike | None = None,
    science_header: Any = None,
    reference_header: Any = None,
    points: ArrayLike | None = None,
    device: str = "auto",
    threads: int | None = None,
    memory: str | int | None = None,
) -> AlignResult:
    """Match the stars of two images, and resample the reference onto the science image's grid.

    Parameters
    ----------
    science, reference : array_like
        Images [y, x] of any shapes. NaN and masked pixels are missing.
    variance : array_like, optional
        The reference's, to be resampled with it.
    science_header, reference_header : astropy.io.fits.Header, optional
        If both have a WCS, the stars only refine it.
    points : array_like, optional
        Rows of (x, y) in the science image, to be found in the reference.
    {parameters}

    Returns
    -------
    AlignResult
    """
    ours, theirs = as_frames(science, "science"), as_frames(reference, "reference")
    if variance is not None and np.shape(variance) != np.shape(reference):
        raise ValueError("variance must have the shape of reference")
    places = None if points is None else as_points(points, "points")
    settings = execution(device, threads, memory)
    found = _native.find_alignment(
        ours, theirs, cards_of(science_header), cards_of(reference_header), settings
    )
    if places is not None:
        found.map(places)
    image = new_frames(ours)
    used = found.resample(theirs, image, False, settings)
    spread = None if variance is None else _resampled_variance(found, variance, ours, settings)
    return AlignResult(
        reference=image.reshape(np.shape(science)),
        variance=None if spread is None else spread.reshape(np.shape(science)),
        points=places,
        device=used,
        **figures_of(found),
    )
