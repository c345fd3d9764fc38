"""The histogram of oriented gradients."""

import operator
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arrays import as_frames, grey_frames, new_frames, optional_frames
from ._card import CardArray, cosine, is_lazy, on_host
from ._operation import Result, execution, operation

__all__ = ["HogResult", "hog"]

Statistic = float | NDArray[np.float64]
Channels = int | tuple[int, int] | tuple[int, int, int] | range | None

# In the order of the library's HogField.
_FIELDS = ["image", "components", "stokes_iau", "stokes_healpix", "angle"]
_WCS_KEYWORD = re.compile(
    r"C(TYPE|UNIT|RPIX|RVAL|DELT|ROTA)[12]|(PC|CD)0*[12]_?0*[12]|EQUINOX|EPOCH|RADEC?SYS"
)


@dataclass(frozen=True, repr=False, eq=False)
class HogResult(Result):
    """What `hog` returns, under astroHOG's names. What was not computed is None.

    A statistic is a number for two maps, and otherwise an array [channel of first, channel of
    second]. With a noise level, those that have an ``s_`` deviation are Monte Carlo means.
    """

    V: Statistic
    """The projected Rayleigh statistic: above 0 for parallel gradients. Not of unit variance."""
    significance: Statistic
    """V over its standard error, which allows for correlation between pixels."""
    Vw2: Statistic
    """V normalised by the squares of the weights."""
    VoverVmax: Statistic
    ngood: Statistic
    sigma: float
    """The kernel's deviation in pixels."""
    device: str
    s_Zx: Statistic | None = None
    """The analytic error of V, for independent pixels."""
    Z: Statistic | None = None
    Zw2: Statistic | None = None
    RVL: Statistic | None = None
    meanphi: Statistic | None = None
    """The mean of twice the angle, in radians."""
    stdphi: Statistic | None = None
    Vd: Statistic | None = None
    Zd: Statistic | None = None
    RVLd: Statistic | None = None
    meanphid: Statistic | None = None
    pearsonr: Statistic | None = None
    crosscor: Statistic | None = None
    s_V: Statistic | None = None
    s_Vw2: Statistic | None = None
    s_VoverVmax: Statistic | None = None
    s_Z: Statistic | None = None
    s_Zw2: Statistic | None = None
    s_RVL: Statistic | None = None
    s_meanphi: Statistic | None = None
    s_Vd: Statistic | None = None
    s_Zd: Statistic | None = None
    s_RVLd: Statistic | None = None
    s_meanphid: Statistic | None = None
    s_pearsonr: Statistic | None = None
    s_crosscor: Statistic | None = None
    V_flip_x: Statistic | None = None
    V_flip_y: Statistic | None = None
    V_flip_xy: Statistic | None = None
    phi: NDArray[np.float32] | None = None
    """From the first gradient to the second, in [-pi/2, pi/2]; NaN where a pixel is dropped."""
    cos2phi: NDArray[np.float32] | None = None
    histogram: NDArray[np.int64] | None = None
    """Pixels in equal bins of phi from -pi/2 to pi/2."""
    blocks: NDArray[np.float64] | None = None
    """V by [block y, block x], after the channels if there are any."""


def _number_or_map(
    value: ArrayLike | None, name: str, like: NDArray[Any], usual: float
) -> tuple[float, NDArray[Any] | None]:
    if value is None or np.ndim(value) == 0:
        return usual if value is None else float(on_host(value)), None
    if np.shape(value) in ((len(like),), (len(like), 1, 1)):  # One for each channel.
        value = np.broadcast_to(on_host(value).astype(np.float32).reshape(-1, 1, 1), like.shape)
    return usual, as_frames(value, name)


def _channel_range(channels: Channels, name: str) -> tuple[int, ...] | None:
    if channels is None:
        return None
    if isinstance(channels, range) and channels:
        return channels[0], channels[-1], channels.step
    given: Any = channels if np.ndim(channels) else (channels, channels)
    # A list or an array would look like a choice of single channels.
    if isinstance(channels, slice) or not isinstance(given, tuple) or len(given) not in (2, 3):
        raise ValueError(f"{name} must be N, (first, last), (first, last, step) or a range")
    return (*map(operator.index, given), 1)[:3]


def _side(
    number: int,
    frames: NDArray[Any],
    mask: ArrayLike | None,
    noise: ArrayLike | None,
    channels: Channels,
) -> tuple[Any, ...]:
    return (
        frames,
        optional_frames(mask, f"mask{number}"),
        *_number_or_map(noise, f"noise{number}", frames, 0.0),
        _channel_range(channels, f"channels{number}"),
    )


def _radians_per_unit(second: Any, field: str) -> np.float64 | None:
    unit: Any = getattr(second._meta if is_lazy(second) else second, "unit", None)
    if field != "angle" or not hasattr(unit, "to") or unit == "":
        return None
    return np.float64(unit.to("rad"))


def _in_radians(second: Any, field: str) -> Any:
    """Angles that carry an astropy unit, converted. Anything else passes through."""
    factor = _radians_per_unit(second, field)
    return second if factor is None else as_frames(second, "second") * factor


def _second_input(second: Any, field: str) -> tuple[NDArray[Any], NDArray[Any] | None]:
    if field not in _FIELDS:
        raise ValueError(f"field must be one of {', '.join(_FIELDS)}, not {field!r}")
    if field in ("image", "angle"):
        return as_frames(_in_radians(second, field), "second"), None
    if len(second) != 2:
        raise ValueError(f"for field {field!r}, second must be a pair of maps")
    return as_frames(second[0], "second"), as_frames(second[1], "second")


def _common_grid(
    headers: Sequence[Mapping[str, Any] | None], shape: tuple[int, ...], check: bool
) -> dict[str, Any]:
    """The cards of the first header that has a WCS."""
    every = (
        {
            key: np.asarray(header[key]).item()
            for key in header
            if _WCS_KEYWORD.fullmatch(key)
            and isinstance(header[key], str | int | float | np.number)
        }
        for header in headers
        if header is not None
    )
    grids = [cards for cards in every if _native.has_grid(cards)]
    if check and len(grids) == 2 and (why := _native.grid_difference(*grids, shape[2], shape[1])):
        raise _native.DataError(
            f"the inputs are not on one grid: {why}; reproject, or pass ignore_wcs=True"
        )
    return grids[0] if grids else {}


def _scale(name: str, value: Any, grid: dict[str, Any], pxsz: Any) -> float | None:
    if value is None:
        return None
    if not isinstance(value, str) and not hasattr(value, "unit"):
        return float(value)
    if pxsz != 1:
        raise ValueError(f"give {name} with a unit or give pxsz, not both")
    return float(_native.length_in_pixels(name, str(value), grid))


@operation(_native.hog_parameters(), without=["ksz", "sigma"])
def hog(
    first: ArrayLike,
    second: ArrayLike,
    *,
    ksz: float | str | None = None,
    sigma: float | str | None = None,
    field: str = "image",
    mask1: ArrayLike | None = None,
    mask2: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    noise1: ArrayLike | None = None,
    noise2: ArrayLike | None = None,
    channels1: Channels = None,
    channels2: Channels = None,
    header1: Mapping[str, Any] | None = None,
    header2: Mapping[str, Any] | None = None,
    ignore_wcs: bool = False,
    angles: bool = False,
    device: str = "auto",
    threads: int | None = None,
    memory: str | int | None = None,
    **options: Any,
) -> HogResult:
    """Compare maps or cubes by the orientation of their gradients (Soler et al. 2019).

    Parameters
    ----------
    first, second : array_like
        Maps [y, x] or cubes [channel, y, x] on one grid. Every channel meets every channel.
    ksz, sigma : float or str, optional
        The derivative kernel's FWHM (default 1) or its deviation, in pixels or, with a header,
        as an angle such as '90arcsec'.
    field : str
        What `second` is: 'image'; 'components', a pair (vx, vy); 'stokes_iau' or
        'stokes_healpix', a pair (Q, U); or 'angle', radians from +y towards -x as `rht` gives.
    mask1, mask2 : array_like, optional
        Pixels where these are below 1 are dropped, after filtering.
    weights : float or array_like, optional
        The weight of each pixel; 1 by default.
    noise1, noise2 : float or array_like, optional
        Noise levels for Monte Carlo errors: one, one for each channel, a map or a cube.
    channels1, channels2 : int, (first, last), (first, last, step) or range, optional
        The channels to take; `last` is included.
    header1, header2 : mapping, optional
        FITS headers, for the size of a pixel and to check that the grids agree.
    ignore_wcs : bool
        Compare pixel by pixel even if they do not.
    angles : bool
        Also return the maps `phi` and `cos2phi` of one pair.
    {parameters}

    Returns
    -------
    HogResult
    """
    one = grey_frames(first, "first")
    two, partner = _second_input(second, field)
    grid = _common_grid([header1, header2], one.shape, not ignore_wcs)
    for name, value in (("ksz", ksz), ("sigma", sigma)):
        options[name] = _scale(name, value, grid, options["pxsz"])
    # The library takes cosines on the host, so those of a GPU's array are taken there afterwards.
    names = ["phi"] if isinstance(one, CardArray) else ["phi", "cos2phi"]
    maps = {name: new_frames(one, frames=1) for name in names if angles}
    planes, blocks, histogram, pixels, used = _native.hog(
        _side(1, one, mask1, noise1, channels1),
        _side(2, two, mask2, noise2, channels2),
        _FIELDS.index(field),
        partner,
        *_number_or_map(weights, "weights", one, 1.0),
        options,
        execution(device, threads, memory),
        maps.get("phi"),
        maps.get("cos2phi"),
    )
    shape = planes["V"].shape if len(one) * len(two) > 1 else ()
    found = {name: plane if shape else plane.item() for name, plane in planes.items()}
    found.update({name: values.reshape(one.shape[1:]) for name, values in maps.items()})
    if angles and "cos2phi" not in found:
        found["cos2phi"] = cosine(2 * found["phi"])
    side = int(options["blocks"])
    return HogResult(
        sigma=pixels,
        device=used,
        histogram=np.array(histogram, np.int64) if histogram else None,
        blocks=None if blocks is None else blocks.reshape(*shape, side, side),
        **found,
    )
