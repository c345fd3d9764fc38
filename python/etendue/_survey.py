"""From many exposures of a field to a template, and to light curves."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._gpu_arrays import on_host
from ._inputs import Input, Series
from ._job import Call
from ._operation import operation
from ._result import Result, ResultWithVariance

__all__ = ["CoaddResult", "LightCurveResult", "coadd", "lightcurve"]


@dataclass(frozen=True, repr=False, eq=False)
class CoaddResult(ResultWithVariance):
    """What `coadd` returns. Maps have the grid's shape."""

    image: NDArray[np.float32]
    """Less its sky, on the grid's flux scale; NaN where no frame has a pixel."""
    variance: NDArray[np.floating[Any]]
    """With that of the stars' light; float32 unless it is beyond that range."""
    count: NDArray[np.int16]
    """Frames that were kept at each pixel."""
    grid: str
    """The image that gave the grid and the flux scale."""
    fwhm: float
    frames: NDArray[np.void]
    """A row for each frame used: file, weight, scale, fwhm, noise, stars, rms and overlap."""
    left_out: dict[str, str]
    """The cause for each of the others."""
    device: str


@dataclass(frozen=True, repr=False, eq=False)
class LightCurveResult(Result):
    """What `lightcurve` returns."""

    table: NDArray[np.void]
    """A row for each frame and position, frame by frame.

    The fields are file, position, mjd, filter, flux, flux_err, mag, mag_err, zero_point, limit,
    fwhm, flags, x, y, ra and dec. Fluxes are the frame's less the reference's, on zero point 25.
    """
    positions: NDArray[np.float64]
    """Rows of (x, y) in the pixels of `grid`."""
    grid: str
    failed: dict[str, str]
    """The cause for each frame that has no fluxes."""
    device: str
    cutouts: dict[str, NDArray[np.float32]] | None = None
    """With ``cutouts=True``: 'science', 'reference' and 'difference': [frame, position, y, x]."""


def _as_frames(frames: Any) -> Any:
    """Images in a list keep their own shapes and headers."""
    if type(frames) not in (list, tuple) or not frames:
        return frames
    names = all(isinstance(each, str | bytes | os.PathLike) for each in frames)
    return frames if names else Series("frames", frames)


def _as_list(places: Any, name: str) -> tuple[Any, dict[str, str] | None]:
    """Rows of numbers, and a header that names their columns. A file's name passes through."""
    if places is None or isinstance(places, str | os.PathLike):
        return places, None
    if hasattr(places, "icrs"):
        places = {"ra_icrs": places.icrs.ra.deg, "dec_icrs": places.icrs.dec.deg}
    names = getattr(getattr(places, "dtype", None), "names", None) or getattr(places, "columns", [])
    names = list(places if isinstance(places, Mapping) else names)
    if not any(isinstance(each, str) for each in names):
        if str(getattr(places, "unit", "")) not in ("", "pix"):
            raise ValueError(f"{name} must be in pixels, or a table with the columns ra and dec")
        return np.array(on_host(places), np.float64, order="C", ndmin=2), None
    columns = {}
    for heading in names:
        values = places[heading]
        if str(getattr(values, "unit", "")) in ("rad", "hourangle"):
            values = values.to("deg")
        if np.asarray(values).dtype.kind in "iuf" and np.ndim(values) <= 1:
            plain = np.where(np.ma.getmaskarray(values), np.nan, np.asarray(values, np.float64))
            columns[str(heading).replace(",", "")] = np.atleast_1d(plain)
    if len(columns) < 2:
        raise ValueError(f"{name} must have numbers in the columns x and y, or ra and dec")
    return np.column_stack(list(columns.values())), {"COLUMNS": ",".join(columns)}


def _records(columns: Mapping[str, Any]) -> NDArray[np.void]:
    arrays = {name: np.asarray(values) for name, values in columns.items()}
    for name, values in arrays.items():
        if values.dtype.kind == "S":
            arrays[name] = np.char.decode(values, errors="replace")
    table = np.empty(len(arrays["file"]), [(name, values.dtype) for name, values in arrays.items()])
    for name, values in arrays.items():
        table[name] = values
    return table


def _causes(problems: Sequence[Mapping[str, str]]) -> dict[str, str]:
    return {each["file"]: each["cause"] for each in problems}


@operation("coadd")
def coadd(
    frames: Input | Sequence[Input],
    *,
    grid: Input | None = None,
    filter: str | None = None,
    mask: Input | None = None,
    mask_hdu: int | str | None = None,
    device: str = "auto",
    threads: int | None = None,
    memory: str | int | None = None,
    **options: Any,
) -> CoaddResult:
    """Align, scale, weight and average exposures of one field, without their hits and trails.

    Parameters
    ----------
    frames : path, list or array
        A folder, a pattern, a list of names or of images, or a stack [frame, y, x].
    grid : image, optional
        The image whose grid and flux scale to take; by default the sharpest frame.
    filter : str, optional
        Take only the frames of this filter; 'any' mixes them.
    mask : image, optional
        Pixels where it is not zero are bad in every frame.
    mask_hdu : int or str, optional
        The HDU of `mask` or, without that, of each frame's own file.
    {parameters}

    Returns
    -------
    CoaddResult
    """
    settings = {"device": device, "threads": threads, "memory": memory}
    call = Call(
        "coadd",
        {"frames": _as_frames(frames)},
        {"grid": grid, "mask": mask},
        options | settings | {"filter": filter, "mask_hdu": mask_hdu},
        one_grid=False,
    )
    products = call.run()
    maps, figures = products.images(), products.figures
    used = figures["frames"]
    return CoaddResult(
        image=maps[""],
        variance=maps["variance"],
        count=maps["count"],
        grid=figures["grid"],
        fwhm=figures["fwhm"],
        frames=_records({name: [frame[name] for frame in used] for name in used[0]}),
        left_out=_causes(figures["left_out"]),
        device=figures["device"],
    )._of(products)


@operation("lightcurve")
def lightcurve(
    frames: Input | Sequence[Input],
    *,
    reference: Input | CoaddResult | None = None,
    positions: Any = None,
    calibration: Any = None,
    cutouts: bool = False,
    mag_column: str | None = None,
    grid: Input | None = None,
    filter: str | None = None,
    mask: Input | None = None,
    mask_hdu: int | str | None = None,
    reference_hdu: int | str | None = None,
    device: str = "auto",
    threads: int | None = None,
    memory: str | int | None = None,
    **options: Any,
) -> LightCurveResult:
    """Subtract a template from each exposure, and follow fluxes through them.

    Parameters
    ----------
    frames : path, list or array
        A folder, a pattern, a list of names or of images, or a stack [frame, y, x].
    reference : image or CoaddResult, optional
        The template. By default a coadd of the best frames, to which fluxes are then relative.
    positions : path, table, SkyCoord or array_like, optional
        Places on the sky, or rows of (x, y) in the reference. By default those that vary.
    calibration : path, table or array_like, optional
        Such places with magnitudes, or rows of (x, y, mag) or (x, y, mag, mag_err).
    cutouts : bool, default False
        Keep the science image, the reference and the difference about each position.
    mag_column : str, optional
        The column of `calibration`; by default the one named after the filter, or mag.
    grid : image, optional
        Without `reference`: the image whose pixels and flux scale to take.
    filter : str, optional
        Take only the frames of this filter; 'any' treats all as one.
    mask : image, optional
        Pixels where it is not zero are bad in every frame.
    mask_hdu, reference_hdu : int or str, optional
        The HDU of `mask` or, without that, of each frame's own file; and that of `reference`.
    {parameters}

    Returns
    -------
    LightCurveResult
    """
    places, of_places = _as_list(positions, "positions")
    stars, of_stars = _as_list(calibration, "calibration")
    settings = {"device": device, "threads": threads, "memory": memory, "cutouts": cutouts}
    words = {"filter": filter, "mask_hdu": mask_hdu, "reference_hdu": reference_hdu}
    images = {"reference": reference, "grid": grid, "mask": mask}
    call = Call(
        "lightcurve",
        {"frames": _as_frames(frames)},
        images | {"positions": places, "calibration": stars},
        options | settings | words | {"mag_column": mag_column},
        {"positions": of_places, "calibration": of_stars},
        one_grid=False,
    )
    products = call.run(on_host=True)
    figures = products.figures
    table = _records(products.table())
    return LightCurveResult(
        table=table,
        positions=np.column_stack([table["x"], table["y"]])[: figures["positions"]],
        grid=figures["grid"],
        failed=_causes(figures["failed"]),
        device=figures["device"],
        cutouts=products.images("cutouts") if "cutouts" in products.files else None,
    )._of(products)
