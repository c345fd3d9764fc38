"""Image subtraction, and convolution with a kernel that varies over the image."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._align import Alignment
from ._arrays import as_points
from ._gpu_arrays import on_host
from ._inputs import Input
from ._job import Call, Products
from ._operation import operation
from ._result import Record, Result

__all__ = [
    "ConvolveResult",
    "ExposureModel",
    "MosaicResult",
    "SubtractResult",
    "VaryingKernel",
    "convolve",
    "subtract",
]


@dataclass(frozen=True, repr=False, eq=False)
class VaryingKernel(Record):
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
class ExposureModel(Record):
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
    """Science units for one of the reference, there: the ratio of a star's whole light."""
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
    """With `catalog` or `score`: the matched filter's signal-to-noise ratio; NaN where masked."""
    catalog: NDArray[np.void] | None = None
    """With ``catalog=True``: a row for each of `positions`, then the candidates, strongest first.

    The fields are x, y, ra, dec, flux, flux_err, snr, flags, partner, dx and dy. The bits of flags
    are 1 edge, 2 mask, 4 dipole, 8 bright star, 16 too sharp, 32 extended, 64 forced and 128 hole.
    For a moving object, partner is the row of its other place and (dx, dy) its displacement.
    """
    matched: NDArray[np.float32] | None = None
    """With ``matched=True``: the reference as it was subtracted; NaN where masked."""
    kernel_error: float = 0
    """The rms of what the kernel leaves of a star beyond its noise, over the star's own."""
    blur: NDArray[np.float64] | None = None
    """If the PSFs cross: the kernel [v, u] that the image that is not `convolved` went through."""
    decorrelation: NDArray[np.float64] | None = None
    """With ``decorrelate=True``: the kernel [v, u] that the difference went through."""


@dataclass(frozen=True, repr=False, eq=False)
class MosaicResult(Result):
    """What `subtract` returns for a file of several chips."""

    chips: dict[str, SubtractResult]
    """By the name that ``hdu=`` takes. One that failed is not here. Each writes the whole."""
    device: str
    catalog: NDArray[np.void] | None = None
    """The rows of all the chips, with the further field chip."""


@dataclass(frozen=True, repr=False, eq=False)
class ConvolveResult(Result):
    """What `convolve` returns with ``details=True``."""

    image: NDArray[np.float32]
    device: str


@operation("convolve")
def convolve(
    image: Input,
    kernel: VaryingKernel | Input,
    *,
    subtract_from: Input | None = None,
    details: bool = False,
    device: str = "auto",
    threads: int | None = None,
    memory: str | int | None = None,
    **options: Any,
) -> Any:
    """Convolve with a kernel that is a polynomial in position, exactly at every pixel.

    Parameters
    ----------
    image : image
        An image [y, x], or a stack to take frame by frame.
    kernel : VaryingKernel or image
        A result of `subtract`, its `kernel`, or the file that it was saved to. A bare array, of
        coefficients [term, v, u] or one kernel [v, u], has no background.
    subtract_from : image, optional
        Return this minus the convolution.
    details : bool
        Return a `ConvolveResult`.
    {parameters}

    Returns
    -------
    ndarray or ConvolveResult
        float32, with NaN where the kernel reaches NaN, infinity or past the edge.
    """
    header = None
    if isinstance(kernel, VaryingKernel):
        background: Any = [] if kernel.background is None else np.ravel(on_host(kernel.background))
        header = _native.kernel_header(list(background), *(kernel.shape or (0, 0)))
        kernel = kernel.coefficients
    settings = {"device": device, "threads": threads, "memory": memory}
    further = {"kernel": kernel, "subtract_from": subtract_from}
    call = Call("convolve", {"image": image}, further, options | settings, {"kernel": header})
    products = call.run()
    result = call.shaped(products.images()[""], cards=products.cards())
    if not details:
        return result
    return ConvolveResult(result, products.figures["device"])._of(products)


def _catalog_of(products: Products) -> NDArray[np.void]:
    columns = products.table("catalog")
    table = np.empty(len(columns["x"]), [(name, values.dtype) for name, values in columns.items()])
    for name, values in columns.items():
        table[name] = values
    return table


def _model_of(figures: dict[str, Any]) -> ExposureModel:
    """JSON has null for infinity."""
    return ExposureModel(**{k: np.inf if value is None else value for k, value in figures.items()})


@operation("subtract")
def subtract(
    science: Input,
    reference: Input,
    *,
    science_mask: Input | None = None,
    reference_mask: Input | None = None,
    science_variance: Input | None = None,
    reference_variance: Input | None = None,
    reference_hdu: int | str | None = None,
    mask_hdu: int | str | None = None,
    variance_hdu: int | str | None = None,
    stamps: Input | None = None,
    align: bool = False,
    catalog: bool = False,
    score: bool | None = None,
    matched: bool = False,
    positions: Input | None = None,
    science_header: Any = None,
    reference_header: Any = None,
    device: str = "auto",
    threads: int | None = None,
    memory: str | int | None = None,
    **options: Any,
) -> Any:
    """Match two exposures with a varying kernel, and subtract (Alard & Lupton 1998; Alard 2000).

    Optional parameters that are left unset are chosen or measured from the data.

    Parameters
    ----------
    science, reference : image
        Images [y, x] on one pixel grid unless `align` is set. NaN and infinity are bad pixels.
    science_mask, reference_mask : image, optional
        Pixels where these are not zero are bad too.
    science_variance, reference_variance : image, optional
        Each pixel's whole variance, with that of the stars' light.
    reference_hdu, mask_hdu, variance_hdu : int or str, optional
        The HDU of the reference, of both masks and of both variances; by default `hdu`. Without
        masks or variances, the last two name HDUs of the images' own files.
    stamps : array_like or path, optional
        The (x, y) of the stars to fit on.
    align : bool, default False
        First bring the reference, its mask and its variance onto the science image's grid.
    catalog : bool, default False
        Also make the `score`, and the `catalog` of transients and moving objects.
    score : bool, optional
        Make the `score` even without a catalogue. By default, unless `science` is a bare array.
    matched : bool, default False
        Also give the reference as it was subtracted.
    positions : array_like or path, optional
        Rows of (x, y) to measure, which are kept out of the fit. It implies `catalog`.
    science_header, reference_header : astropy.io.fits.Header, optional
        For arrays: the gain, read noise and saturation, unless those are given, and their WCS. Both
        guide `align`, and the first gives the catalogue's ra and dec.
    {parameters}

    Returns
    -------
    SubtractResult or MosaicResult
        The second if `science` has several chips and `hdu` chooses none.

    Raises
    ------
    DataError
        If there are no stars, the images do not match, or the fit fails.
    """
    settings = {"device": device, "threads": threads, "memory": memory}
    switches = {"align": align, "catalog": catalog or positions is not None, "matched": matched}
    parts = {"reference_hdu": reference_hdu, "mask_hdu": mask_hdu, "variance_hdu": variance_hdu}
    call = Call(
        "subtract",
        {"science": science, "reference": reference},
        {
            "science_mask": science_mask,
            "science_variance": science_variance,
            "reference_mask": reference_mask,
            "reference_variance": reference_variance,
            "stamps": as_points(stamps, "stamps"),
            "positions": as_points(positions, "positions"),
        },
        options | settings | switches | parts,
        {"science": science_header, "reference": reference_header},
        one_grid=not align,
    )
    listing = call.options["catalog"]
    call.options["no_score"] = call.first.bare and not listing if score is None else not score
    products = call.run(frames_only=True)
    maps, figures = products.images(), products.figures
    rows = _catalog_of(products) if listing else None
    if "chips" in figures:
        return _mosaic_of(products, rows)
    kernels = ("kernel", "blur", "decorrelation")
    if not figures["luminance"]:
        maps = {k: values if k in kernels else call.shaped(values) for k, values in maps.items()}
    return _pair_of(maps, figures, rows)._of(products)


def _mosaic_of(products: Products, rows: NDArray[np.void] | None) -> MosaicResult:
    maps, figures, chips = products.images(), products.figures, {}
    differences = {chip["part"].lower() for chip in figures["chips"]}
    for chip, details in zip(figures["chips"], figures["chip_details"], strict=True):
        ending = f",{chip['version']}"
        own = {
            name.removesuffix(ending): values
            for name, values in maps.items()
            if name.endswith(ending) and name not in differences
        }
        own[""] = maps[chip["part"].lower()]
        own_rows = None
        if rows is not None:
            places = np.flatnonzero(rows["chip"] == chip["chip"].encode())
            own_rows = rows[places]
            own_rows["partner"][own_rows["partner"] >= 0] -= places[0] if len(places) else 0
        chips[chip["chip"]] = _pair_of(own, chip | details, own_rows)._of(products)
    return MosaicResult(chips, figures["device"], rows)._of(products)


def _pair_of(
    maps: dict[str, Any], figures: dict[str, Any], rows: NDArray[np.void] | None
) -> SubtractResult:
    planes = on_host(maps.pop("kernel"))
    filters = {
        name: on_host(maps.pop(name))[0] for name in ("blur", "decorrelation") if name in maps
    }
    copied = "convolved kernel_sum flux_scale kernel_radius kernel_order scale_order regularization"
    return SubtractResult(
        **{name or "difference": values for name, values in maps.items()},
        **{name: figures[name] for name in (*copied.split(), "stamps_clipped", "device")},
        **filters,
        kernel_error=figures["kernel_error"],
        kernel=VaryingKernel(planes, np.array(figures["background"]), tuple(figures["shape"])),
        quality=np.nan if figures["quality"] is None else figures["quality"],
        stamps=np.array(figures["stamps"], float).reshape(-1, 2),
        science=_model_of(figures["science"]),
        reference=_model_of(figures["reference"]),
        alignment=Alignment(**figures["alignment"]) if "alignment" in figures else None,
        catalog=rows,
    )
