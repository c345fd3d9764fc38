"""Bringing a reference image onto the pixel grid of a science image."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arrays import as_points
from ._inputs import Input
from ._job import Call
from ._operation import operation
from ._result import Record, ResultWithVariance

__all__ = ["AlignResult", "Alignment", "align"]


@dataclass(frozen=True, repr=False, eq=False)
class Alignment(Record):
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
class AlignResult(Alignment, ResultWithVariance):
    """What `align` returns. Maps have the science image's shape, and NaN where there is no data."""

    reference: NDArray[np.float32]
    variance: NDArray[np.floating[Any]] | None
    """float32 unless it is beyond that range."""
    points: NDArray[np.float64] | None
    """Where the given `points` are in the reference."""
    device: str


@operation("align")
def align(
    science: Input,
    reference: Input,
    *,
    variance: Input | None = None,
    science_header: Any = None,
    reference_header: Any = None,
    points: Input | None = None,
    mask_hdu: int | str | None = None,
    device: str = "auto",
    threads: int | None = None,
    memory: str | int | None = None,
    **options: Any,
) -> AlignResult:
    """Match the stars of two images, and resample the reference onto the science image's grid.

    Parameters
    ----------
    science, reference : image
        Images [y, x] of any shapes. NaN and masked pixels are missing.
    variance : image, optional
        The reference's, to be resampled with it. Without it, a reference that is more than a bare
        array gets the variance that its sky and gain imply.
    science_header, reference_header : astropy.io.fits.Header, optional
        For arrays. If both images have a WCS, the stars only refine it.
    points : array_like, optional
        Rows of (x, y) in the science image, to be found in the reference.
    mask_hdu : int or str, optional
        The HDU of the reference's file that marks its bad pixels, or "none".
    {parameters}

    Returns
    -------
    AlignResult
    """
    settings = {"device": device, "threads": threads, "memory": memory}
    call = Call(
        "align",
        {"science": science, "reference": reference},
        {"variance": variance, "points": as_points(points, "points")},
        options | settings | {"mask_hdu": mask_hdu},
        {"science": science_header, "reference": reference_header},
        one_grid=False,
    )
    call.options["no_variance"] = variance is None and call.arguments["reference"].bare
    products = call.run()
    maps, figures = products.images(), products.figures
    if not figures["luminance"]:
        maps = {name: call.shaped(values) for name, values in maps.items()}
    return AlignResult(
        reference=maps[""],
        variance=maps.get("variance"),
        points=None if points is None else np.array(figures["points"], float),
        device=figures["device"],
        **figures["alignment"],
    )._of(products)
