"""The Rolling Hough Transform."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arrays import as_frames, optional_frames
from ._hog import Channels, channels_as_flag
from ._inputs import ImagePart, Input, remember
from ._job import Call, Products, execution
from ._labels import is_labelled
from ._operation import operation
from ._result import Record, Result

__all__ = ["RhtResult", "RhtSpectra", "rht", "rht_cube"]


class _Usual(int):
    """A default that the job decides on, since on the sphere it is another."""


_WLEN, _SMR = _Usual(55), _Usual(15)
_TEMPLATE = ("template_i", "template_q", "template_u")


@dataclass(frozen=True, repr=False, eq=False)
class RhtSpectra(Record):
    """Power against angle for each pixel that has any, sorted by channel, y and x."""

    hi: NDArray[np.int32]
    """x."""
    hj: NDArray[np.int32]
    """y."""
    hthets: NDArray[np.float32]
    """[pixel, angle]."""
    channel: NDArray[np.int32]


@dataclass(frozen=True, repr=False, eq=False)
class RhtResult(Result):
    """What `rht` returns. Maps have the image's shape; those not asked for are None."""

    backprojection: NDArray[np.float32]
    """Power summed over angle. For method 'clark' on a flat map, each channel's peak is 1."""
    angle: NDArray[np.float32]
    """Radians from +y towards -x (for `drht`, from -y towards +x).

    Where there is no power it is NaN, or 0 for method 'juvela'. On the sphere it runs from north
    through east.
    """
    theta: NDArray[np.float64]
    """The angle of each bin of a spectrum."""
    listed: int
    """How many pixels have power."""
    device: str
    q: NDArray[np.float32] | None = None
    """With `u`: from north through east on the sky, and from +y towards -x without a WCS."""
    u: NDArray[np.float32] | None = None
    spectra: RhtSpectra | None = None
    bitmap: NDArray[np.bool_] | None = None
    """Above the local mean."""
    smr_mask: NDArray[np.bool_] | None = None
    """Where the local mean exists."""
    wlen_mask: NDArray[np.bool_] | None = None
    """Where the transform is computed."""
    template_i: NDArray[np.float32] | None = None
    """With the next two, one map: the filaments' Stokes parameters, summed over channels."""
    template_q: NDArray[np.float32] | None = None
    template_u: NDArray[np.float32] | None = None


def _size(value: Any) -> Any:
    """As its flag takes it."""
    if isinstance(value, _Usual):
        return None
    if hasattr(value, "unit"):
        return str(value)
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


def _as_rows(name: str, given: Any, column: int | str | None = None) -> tuple[Any, Any]:
    """A HEALPix map in memory, as rows, with its table's header. Anything else passes through."""
    header = None
    if isinstance(given, list) and hasattr(given, "fileinfo") and not given[0].shape:
        given = next((hdu for hdu in given if "ORDERING" in hdu.header), given)
    if hasattr(given, "columns") and "ORDERING" in getattr(given, "header", ()):
        if given.header.get("INDXSCHM") == "EXPLICIT":
            raise ValueError(f"{name} is a list of HEALPix pixels: give its file's name")
        header = {key: given.header[key] for key in ("ORDERING", "COORDSYS") if key in given.header}
        field = column - 1 if isinstance(column, int) else column or 0
        given = np.ravel(given.data.field(field))
    if getattr(given, "ndim", None) != 1:
        return given, None
    nside = math.isqrt(given.shape[0] // 12)
    if nside == 0 or given.shape[0] != 12 * nside**2:
        raise ValueError(
            f"{name} must have rows and columns, or the 12 nside² pixels of a HEALPix map, "
            f"but its shape is {given.shape}"
        )
    return (given.data if is_labelled(given) else given).reshape(-1, 4 * nside), header or {}


@operation("rht")
def rht(
    image: Input,
    *,
    wlen: float | str = _WLEN,
    smr: int | str = _SMR,
    mask: Input | None = None,
    signal_mask: Input | None = None,
    channels: Channels = None,
    spectra: bool = False,
    stokes: bool = False,
    masks: bool = False,
    dust_template: bool = False,
    template_fwhm: float | str | None = None,
    header: Mapping[str, Any] | None = None,
    fwhm: float | str | None = None,
    nest: bool = False,
    column: int | str | None = None,
    device: str = "auto",
    threads: int | None = None,
    memory: str | int | None = None,
    **options: Any,
) -> RhtResult:
    """Find filaments with the Rolling Hough Transform (Clark, Peek & Putman 2014).

    Parameters
    ----------
    image : image
        A map [y, x], a cube to take channel by channel, or a HEALPix map: a file, a table or an
        array of one dimension. NaN and infinity are missing.
    wlen : int or str, default 55
        Diameter of the window: pixels, odd, or an angle such as '40arcmin'. On the sphere the
        default is 75 arcminutes, or 21.8 pixels if that is more.
    smr : int or str, default 15
        Radius of the local mean, in pixels or as an angle.
    mask : image, optional
        Pixels where this is zero are missing too.
    signal_mask : image, optional
        Pixels where this is zero are off, but still enter the means and the windows.
    channels : int, (first, last) or range, optional
        The channels to take; `last` is included.
    spectra : bool
        Also return the power against angle of each pixel that has any.
    stokes : bool
        Also return Q and U.
    masks : bool
        Also return the bitmap and the two masks.
    dust_template : bool
        Also return the Stokes template of Clark & Hensley 2019.
    template_fwhm : float or str, optional
        Smooth that template by a Gaussian, in pixels or as an angle.
    header : mapping, optional
        For an array: a FITS header, for its grid and its channels.
    fwhm : float or str, optional
        On the sphere, the Gaussian of the local mean; by default 0.4 `wlen`.
    nest : bool
        A HEALPix array is in NESTED order, and not in RING order.
    column : int or str, optional
        Of a HEALPix table, by name or from 1; by default its first map.
    {parameters}

    Returns
    -------
    RhtResult
    """
    wanted = {"spectra": spectra, "stokes": stokes, "masks": masks, "dust_template": dust_template}
    sizes = {"wlen": wlen, "smr": smr, "fwhm": fwhm, "template_fwhm": template_fwhm}
    if any(size is None for size in (wlen, smr)):
        raise ValueError("wlen and smr must each be pixels or an angle, not None")
    options |= wanted | {name: _size(value) for name, value in sizes.items()}
    options |= {"device": device, "threads": threads, "memory": memory}
    options["channels"] = channels_as_flag(channels, "channels")
    image, table_header = _as_rows("image", image, column)
    if table_header is None:
        options["column"] = column
    else:
        options["healpix"] = "nested" if nest else "ring"
    further, headers = {}, {"image": header or table_header or None}
    for name, given in (("mask", mask), ("signal_mask", signal_mask)):
        further[name], own = _as_rows(name, given)
        order = {"ORDERING": "NESTED" if nest else "RING"}
        headers[name] = None if own is None else order | dict(own)
    call = Call("rht", {"image": image}, further, options, headers)

    products = call.run(only_check=call.lazy)
    in_chunks = call.lazy and not products.figures.get("rebinned", True) and template_fwhm is None
    if call.lazy and not in_chunks:
        products = call.run(known=products.warnings)
    if products.figures.get("on_sphere"):
        return _on_sphere(products)
    cards = {part.name: part.cards for part in products.files["output"]}
    if in_chunks:
        from . import _dask_rht

        maps, table, figures = _dask_rht.rht(call, products.figures, cards[""], **wanted)
    else:
        maps, figures = products.images(), products.figures
        table = products.table() if spectra else None

    flags = maps.pop("masks", None)
    if flags is not None:
        for bit, name in enumerate(["bitmap", "smr_mask", "wlen_mask"]):
            maps[name] = flags & (1 << bit) != 0
    if products.figures["rebinned"]:  # Its frames are no longer those of the image.
        maps = {name or "backprojection": values for name, values in maps.items()}
    else:
        maps = {
            name or "backprojection": call.shaped(values, frame=name in _TEMPLATE)
            for name, values in maps.items()
        }
    power = ImagePart("", cards[""], maps["backprojection"])
    remember(
        maps["angle"], "ANGLE", cards["ANGLE"], [power] * products.figures["angles_need_power"]
    )
    return RhtResult(
        theta=np.array(products.figures["theta"]),
        listed=figures["listed"],
        device=figures["device"],
        spectra=None if table is None else _spectra_of(table),
        **maps,
    )._of(products)


def _on_sphere(products: Products) -> RhtResult:
    maps = {name.lower(): np.ravel(values) for name, values in products.table().items()}
    figures = products.figures
    return RhtResult(
        backprojection=maps.pop("power"),
        theta=np.array(figures["theta"]),
        listed=figures["listed"],
        device=figures["device"],
        **maps,  # type: ignore[arg-type]
    )._of(products)


def _spectra_of(table: dict[str, Any]) -> RhtSpectra:
    x, y = (table[name].astype(np.int32, copy=False) for name in ("hi", "hj"))
    return RhtSpectra(x, y, table["hthets"], table.get("channel", x * 0))


@operation("rht", without=["method", "bin", "angles"])
def rht_cube(
    image: Input,
    *,
    wlen: int = 11,
    smr: int = 2,
    mask: Input | None = None,
    device: str = "auto",
    threads: int | None = None,
    memory: str | int | None = None,
    **options: Any,
) -> NDArray[np.float64]:
    """The spectrum of every pixel, with the image mirrored at its edges, as convRHT gives it.

    Parameters
    ----------
    image : image
        A map [y, x]. A pixel whose local mean touches NaN is off.
    wlen, smr : int
        Diameter of the window, which is odd, and radius of the local mean, in pixels.
    mask : image, optional
        Pixels where this is zero are off, but still enter the means.
    {parameters}

    Returns
    -------
    ndarray
        float64 [y, x, angle].
    """
    options |= {"wlen": _size(wlen), "smr": _size(smr)}
    reading = {name: options.pop(name) for name in ("hdu", "ignore_checksums")}
    call = Call("rht", {"image": image}, {"mask": mask}, reading)
    frames, mask_frames = (
        as_frames(call.array("image")),
        optional_frames(call.array("mask"), "mask"),
    )
    _, height, width = frames.shape
    cube = np.empty((height * width, len(_native.rht_angles(options))))
    settings = execution(call.device_for(device), threads, memory)
    _native.rht_cube(frames, mask_frames, options, settings, cube)
    return cube.reshape(height, width, -1)
