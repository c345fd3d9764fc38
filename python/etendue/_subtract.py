"""Image subtraction, and convolution with a kernel that varies over the image."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._align import Alignment, cards_of, figures_of
from ._arrays import as_frames, as_points, grey_frames, new_frames, optional_frames
from ._card import on_host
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
    alignment: Alignment | None = None
    """With ``align=True``."""
    score: NDArray[np.float32] | None = None
    """With ``catalog=True``: the matched filter's signal-to-noise ratio; NaN where masked."""
    catalog: NDArray[np.void] | None = None
    """With ``catalog=True``: a row for each of `positions`, then the candidates, strongest first.

    The fields are x, y, ra, dec, flux, flux_err, snr, flags, partner, dx and dy. The bits of flags
    are 1 edge, 2 mask, 4 dipole, 8 bright star, 16 too sharp, 32 extended and 64 forced. For a
    moving object, partner is the row of its other place and (dx, dy) its displacement.
    """


def _planes(coefficients: ArrayLike) -> NDArray[np.float64]:
    planes = as_frames(on_host(coefficients), "kernel")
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
        kernel = VaryingKernel(on_host(kernel))
    frames = grey_frames(image)
    result = new_frames(frames)
    _native.convolve(
        frames,
        _planes(kernel.coefficients),
        [] if kernel.background is None else np.ravel(on_host(kernel.background)).tolist(),
        *(kernel.shape or (0, 0)),
        optional_frames(subtract_from, "subtract_from"),
        result,
        execution(device, threads, memory),
    )
    return result.reshape(np.shape(image))


def _coordinates(places: ArrayLike | None, name: str) -> list[float]:
    return [] if places is None else list(as_points(places, name).ravel())


def _table(columns: dict[str, NDArray[Any]]) -> NDArray[np.void]:
    table = np.empty(len(columns["x"]), [(name, values.dtype) for name, values in columns.items()])
    for name, values in columns.items():
        table[name] = values[:, 0]
    return table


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
    align: bool = False,
    catalog: bool = False,
    positions: ArrayLike | None = None,
    science_header: Any = None,
    reference_header: Any = None,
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
        Images [y, x] on one pixel grid unless `align` is set. NaN and infinity are bad pixels.
    science_mask, reference_mask : array_like, optional
        Pixels where these are not zero are bad too.
    science_variance, reference_variance : array_like, optional
        Each pixel's whole variance, with that of the stars' light.
    stamps : array_like, optional
        The (x, y) of the stars to fit on.
    align : bool, default False
        First bring the reference, its mask and its variance onto the science image's grid.
    catalog : bool, default False
        Also make the `score`, and the `catalog` of transients and moving objects.
    positions : array_like, optional
        Rows of (x, y) to measure, which are kept out of the fit. It implies `catalog`.
    science_header, reference_header : astropy.io.fits.Header, optional
        For the gain, read noise and saturation, unless those are given, and for their WCS: both
        guide `align`, and the first gives the catalogue's ra and dec.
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
    listed, forced = _coordinates(stamps, "stamps"), _coordinates(positions, "positions")
    cards = cards_of(science_header), cards_of(reference_header)
    steps = _native.Subtraction(*exposures, *cards, options, execution(device, threads, memory))
    alignment = Alignment(**figures_of(steps.align())) if align else None
    frames = exposures[0][0]
    types = {"difference": "float32", "variance": "float32", "mask": "uint8"}
    maps = {name: new_frames(frames, dtype) for name, dtype in types.items()}
    figures = steps.fit(listed, forced, list(maps.values())) | {"alignment": alignment}
    if (variance_type := figures.pop("variance_type")) != types["variance"]:
        maps["variance"] = new_frames(frames, variance_type)
    figures["device"] = steps.apply(list(maps.values()))
    if catalog or forced:
        maps["score"] = new_frames(frames)
        figures["catalog"] = _table(steps.catalog(maps["difference"], maps["score"]))

    side = 2 * figures["kernel_radius"] + 1
    planes = figures.pop("planes").reshape(-1, side, side)
    figures["kernel"] = VaryingKernel(planes, np.array(figures.pop("background")), frames.shape[1:])
    for name in ("science", "reference"):
        figures[name] = ExposureModel(*figures[name])
    figures |= {name: values.reshape(np.shape(science)) for name, values in maps.items()}
    return SubtractResult(**figures)
