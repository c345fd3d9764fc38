"""Image subtraction, and convolution with a kernel that varies over the image."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arrays import as_frames, new_frames, optional_frames
from ._operation import Result, execution, operation

__all__ = ["ExposureModel", "SubtractResult", "VaryingKernel", "convolve", "subtract"]


@dataclass(frozen=True, repr=False, eq=False)
class VaryingKernel(Result):
    """A kernel and a background that are polynomials in position.

    The terms are 1, X, Y, X², XY, Y², X³, X²Y, XY², Y³, where X and Y run from -1 at the first
    pixel of the frame to 1 at the last.
    """

    coefficients: NDArray[np.float64]
    """[term, v, u], with 1, 3, 6 or 10 terms and an odd side."""
    background: NDArray[np.float64] | None = None
    """[term]; added after the convolution."""
    shape: tuple[int, int] | None = None
    """The (height, width) of the frame that it was made for, if it serves no other."""


@dataclass(frozen=True, repr=False, eq=False)
class ExposureModel(Result):
    """An exposure as measured, in its own units."""

    sky: float
    noise: float
    """The deviation of a pixel of sky."""
    gain: float
    saturation: float
    """Infinity if none was given or seen."""
    fwhm: float
    """In pixels."""


@dataclass(frozen=True, repr=False, eq=False)
class SubtractResult(Result):
    """What `subtract` returns."""

    difference: NDArray[np.float32]
    """Science minus reference after matching, in science units; NaN where masked."""
    variance: NDArray[np.floating[Any]]
    """Of each pixel of the difference; float32 unless it is beyond that range."""
    mask: NDArray[np.uint8]
    """Bits: 1 and 2 bad in the science and the reference, 4 and 8 saturated, 16 near the edge."""
    kernel: VaryingKernel
    """Takes the convolved image to the other."""
    convolved: str
    """'reference' or 'science'."""
    kernel_sum: float
    """At the centre of the frame."""
    flux_scale: float
    """Science units for one of the reference, there."""
    kernel_radius: int
    kernel_order: int
    scale_order: int
    regularization: float
    quality: float
    """Reduced chi-squared on bright stars, each left out of the fit in turn. 1 is perfect."""
    stamps: NDArray[np.float64]
    """The x and y of each stamp used."""
    stamps_clipped: int
    science: ExposureModel
    reference: ExposureModel
    device: str


def _planes(coefficients: ArrayLike) -> NDArray[np.float64]:
    planes = as_frames(coefficients, "kernel")
    terms, height, width = planes.shape
    if terms not in (1, 3, 6, 10) or height != width or width % 2 == 0 or width < 3:
        raise ValueError(
            "kernel must be 1, 3, 6 or 10 square planes with an odd side of at least 3, "
            f"but its shape is {np.shape(coefficients)}"
        )
    return planes.astype(np.float64)


@operation([])
def convolve(
    image: ArrayLike,
    kernel: VaryingKernel | ArrayLike,
    *,
    subtract_from: ArrayLike | None = None,
    device: str = "auto",
    threads: int | None = None,
    memory: str | int | None = None,
) -> NDArray[np.float32]:
    """Convolve with a kernel that is a polynomial in position, exactly at every pixel.

    Parameters
    ----------
    image : array_like
        An image [y, x], or a stack to take frame by frame.
    kernel : VaryingKernel or array_like
        The `kernel` of a `subtract` result, its coefficients [term, v, u], or one kernel [v, u].
    subtract_from : array_like, optional
        Return this minus the convolution.
    {parameters}

    Returns
    -------
    ndarray
        float32, with NaN where the kernel reaches NaN, infinity or past the edge.
    """
    if not isinstance(kernel, VaryingKernel):
        kernel = VaryingKernel(np.asanyarray(kernel))
    frames = as_frames(image)
    result = new_frames(frames)
    _native.convolve(
        frames,
        _planes(kernel.coefficients),
        [] if kernel.background is None else np.ravel(kernel.background).tolist(),
        *(kernel.shape or (0, 0)),
        optional_frames(subtract_from, "subtract_from"),
        result,
        execution(device, threads, memory),
    )
    return result.reshape(np.shape(image))


def _coordinates(stamps: ArrayLike | None) -> list[float]:
    if stamps is None:
        return []
    positions = np.atleast_2d(np.asarray(stamps, float))
    if positions.ndim != 2 or positions.shape[1] != 2 or positions.size == 0:
        raise ValueError(f"stamps must be rows of (x, y), but its shape is {np.shape(stamps)}")
    return list(positions.ravel())


def _exposure(
    name: str, image: ArrayLike, mask: ArrayLike | None, variance: ArrayLike | None
) -> list[Any]:
    return [
        as_frames(image, name),
        optional_frames(mask, f"{name}_mask"),
        optional_frames(variance, f"{name}_variance"),
    ]


@operation(_native.subtract_parameters())
def subtract(
    science: ArrayLike,
    reference: ArrayLike,
    *,
    science_mask: ArrayLike | None = None,
    reference_mask: ArrayLike | None = None,
    science_variance: ArrayLike | None = None,
    reference_variance: ArrayLike | None = None,
    stamps: ArrayLike | None = None,
    device: str = "auto",
    threads: int | None = None,
    memory: str | int | None = None,
    **options: Any,
) -> SubtractResult:
    """Match two exposures with a varying kernel, and subtract (Alard & Lupton 1998; Alard 2000).

    Optional parameters that are left unset are chosen or measured from the data.

    Parameters
    ----------
    science, reference : array_like
        Images [y, x] on one pixel grid. NaN and infinity are bad pixels.
    science_mask, reference_mask : array_like, optional
        Pixels where these are not zero are bad too.
    science_variance, reference_variance : array_like, optional
        Each pixel's whole variance, with that of the stars' light.
    stamps : array_like, optional
        The (x, y) of the stars to fit on.
    {parameters}

    Returns
    -------
    SubtractResult

    Raises
    ------
    DataError
        If there are no stars, the images do not match, or the fit fails.
    """
    exposures = (
        _exposure("science", science, science_mask, science_variance),
        _exposure("reference", reference, reference_mask, reference_variance),
    )
    settings = execution(device, threads, memory)
    fit = _native.fit_kernel(*exposures, _coordinates(stamps), options, settings)
    figures = fit.figures()
    frames = exposures[0][0]
    types = {"difference": "float32", "variance": figures.pop("variance_type"), "mask": "uint8"}
    maps = {name: new_frames(frames, dtype) for name, dtype in types.items()}
    figures["device"] = _native.subtract(*exposures, fit, list(maps.values()), settings)

    side = 2 * figures["kernel_radius"] + 1
    planes = figures.pop("planes").reshape(-1, side, side)
    figures["kernel"] = VaryingKernel(planes, np.array(figures.pop("background")), frames.shape[1:])
    for name in ("science", "reference"):
        figures[name] = ExposureModel(*figures[name])
    figures |= {name: values.reshape(np.shape(science)) for name, values in maps.items()}
    return SubtractResult(**figures)
