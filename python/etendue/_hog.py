"""The histogram of oriented gradients."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._gpu_arrays import cosine, is_lazy, on_host
from ._inputs import Argument, Input
from ._job import Call
from ._operation import operation
from ._result import Result

__all__ = ["HogResult", "hog"]

Statistic = float | NDArray[np.float64]
Channels = int | tuple[int, int] | tuple[int, int, int] | range | None

# For each field: the flag of its second map, if it has two, and its other flags.
_FIELDS: dict[str, tuple[str, dict[str, Any]]] = {
    "image": ("", {}),
    "angle": ("", {"angle": True}),
    "components": ("vy", {}),
    "stokes": ("stokes_u", {}),
    "stokes_iau": ("stokes_u", {"convention": "iau"}),
    "stokes_pixels": ("stokes_u", {"convention": "pixels"}),
    "stokes_healpix": ("stokes_u", {"convention": "healpix"}),
}


@dataclass(frozen=True, repr=False, eq=False)
class HogResult(Result):
    """What `hog` returns, under astroHOG's names. What was not computed is None.

    A statistic is a number for two maps, and otherwise an array [channel of first, channel of
    second]. With a noise level, those that have an ``s_`` deviation are Monte Carlo means.
    """

    V: Statistic
    """The projected Rayleigh statistic: above 0 for parallel gradients. Not of unit variance."""
    significance: Statistic
    """For unrelated maps, a normal deviate. Of cubes, each pair's own: see `p_value`."""
    p_value: float
    """The chance that unrelated inputs have a pair of channels as significant as the best."""
    Verror: Statistic
    """The scatter of V for unrelated maps."""
    Vw2: Statistic
    """V normalised by the squares of the weights."""
    VoverVmax: Statistic
    ngood: Statistic
    sigma: float
    """The kernel's deviation in pixels."""
    device: str
    Vuniform: Statistic | None = None
    """The part of V that comes from two images' mean orientations, and is not significant."""
    channel1: int | None = None
    """With `channel2`, the place of the most significant pair in these arrays."""
    channel2: int | None = None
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
    levels: list[dict[str, Any]] | None = None
    """The statistics of each bin of level."""
    level_fit: dict[str, float] | None = None
    """Of xi = slope (log10 level - turn), with their errors."""


def channels_as_flag(channels: Channels, name: str) -> str | None:
    """As the flag takes them."""
    if channels is None:
        return None
    if isinstance(channels, range) and channels:
        channels = channels[0], channels[-1], channels.step
    given: Any = channels if np.ndim(channels) else (channels, channels)
    # A list or an array would look like a choice of single channels.
    if isinstance(channels, slice) or not isinstance(given, tuple) or len(given) not in (2, 3):
        raise ValueError(f"{name} must be N, (first, last), (first, last, step) or a range")
    return ":".join(str(operator.index(each)) for each in given)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.number) or getattr(value, "ndim", None) == 0


def _number(value: Any) -> float:
    """Of an array with one element, or of a summary, whose None stands for NaN."""
    return value if isinstance(value, float) else float(np.array(value, float).item())


def _by_pixel(value: Any, image: Any) -> Any:
    """One value for each channel of `image` becomes a cube. Anything else passes through."""
    if not isinstance(value, list | tuple) and not hasattr(value, "ndim"):
        return value
    shape = np.shape(value)
    if shape[1:] not in ((), (1, 1)):
        return value
    cube = Argument("image", image).shape
    if shape[0] != np.prod(cube[:-2]):
        return value
    column = (value if is_lazy(value) else on_host(value)).astype(np.float32)
    return np.broadcast_to(column.reshape(*cube[:-2], 1, 1), cube)


@operation("hog")
def hog(
    first: Input,
    second: Input,
    *,
    ksz: float | str | None = None,
    sigma: float | str | None = None,
    field: str = "image",
    angle1: bool = False,
    mask1: Input | None = None,
    mask2: Input | None = None,
    weights: Input | None = None,
    level_map: Input | None = None,
    noise1: Input | None = None,
    noise2: Input | None = None,
    channels1: Channels = None,
    channels2: Channels = None,
    header1: Mapping[str, Any] | None = None,
    header2: Mapping[str, Any] | None = None,
    ignore_wcs: bool = False,
    keep_beams: bool = False,
    angles: bool = False,
    device: str = "auto",
    threads: int | None = None,
    memory: str | int | None = None,
    **options: Any,
) -> HogResult:
    """Compare maps or cubes by the orientation of their gradients (Soler et al. 2019).

    Parameters
    ----------
    first, second : image
        Maps [y, x] or cubes [channel, y, x]. Every channel meets every channel. Those with
        headers are brought to one grid and one beam.
    ksz, sigma : float or str, optional
        The derivative kernel's FWHM or its deviation, in pixels or, with a header, as an angle
        such as '90arcsec'. By default the beam, or else 1 pixel.
    field : str
        What `second` is: 'image'; 'components', a pair (vx, vy); 'stokes_iau' or
        'stokes_healpix', a pair (Q, U), or 'stokes' if U's header gives its sign; or 'angle', a
        result of `rht`, or radians from +y towards -x. With a celestial WCS, Q and U count from
        north, unless the field is 'stokes_pixels'.
    angle1 : bool
        `first` holds angles too. A result of `rht` against a field needs no such word.
    mask1, mask2 : image, optional
        Pixels where these are below 1 are dropped, after filtering.
    weights : float or image, optional
        The weight of each pixel; 1 by default.
    level_map : image, optional
        What `level_bins` and `level_edges` cut by, if not `first`.
    noise1, noise2 : float or image, optional
        Noise levels for Monte Carlo errors: one, one for each channel, a map or a cube.
    channels1, channels2 : int, (first, last), (first, last, step) or range, optional
        The channels to take; `last` is included.
    header1, header2 : mapping, optional
        For arrays: FITS headers, for their grids and beams.
    ignore_wcs : bool
        Compare pixel by pixel even if the grids disagree.
    keep_beams : bool
        Do not smooth the inputs to one beam.
    angles : bool
        Also return the maps `phi` and `cos2phi` of one pair.
    {parameters}

    Returns
    -------
    HogResult
    """
    if field not in _FIELDS:
        raise ValueError(f"field must be one of {', '.join(_FIELDS)}, not {field!r}")
    partner, flags = _FIELDS[field]
    further = {"mask1": mask1, "mask2": mask2, "level_map": level_map}
    if partner:
        pair: Any = second
        if isinstance(pair, str) or not hasattr(pair, "__len__") or len(pair) != 2:
            raise ValueError(f"for field {field!r}, second must be a pair of maps")
        second, further[partner] = pair[0], pair[1]
    for name, value, image in (
        ("weights", weights, first),
        ("noise1", noise1, first),
        ("noise2", noise2, second),
    ):
        if value is None:
            continue
        if _is_number(value):
            options[name] = float(on_host(value))
        else:
            further[name] = _by_pixel(value, image)
    for name, scale in (("ksz", ksz), ("sigma", sigma)):
        if scale is not None:
            angular = isinstance(scale, str) or hasattr(scale, "unit")
            options[name] = str(scale) if angular else float(scale)
    options |= flags | {"device": device, "threads": threads, "memory": memory}
    options["channels1"] = channels_as_flag(channels1, "channels1")
    options["channels2"] = channels_as_flag(channels2, "channels2")
    options |= {"ignore_wcs": ignore_wcs, "keep_beams": keep_beams, "angle1": angle1}
    headers = {"first": header1, "second": header2}
    call = Call("hog", {"first": first, "second": second}, further, options, headers)

    in_chunks = call.lazy and _adds_up_over_chunks(options, further)
    products = call.run(only_check=in_chunks, on_host=not angles, output=angles or None)
    if in_chunks and products.figures["needs_whole_maps"]:
        in_chunks = False
        products = call.run(on_host=not angles, known=products.warnings, output=angles or None)
    figures = products.figures
    if angles and not figures["pair"]:
        raise ValueError("angle maps are of one pair: choose one channel of each input")
    if in_chunks:
        from . import _dask_hog

        found = _dask_hog.hog(call, figures, angles)
    else:
        found = _found_in(products.images() if "output" in products.files else {}, figures)

    shape = tuple(figures["shape"]) if figures["cubes"] else ()
    if not shape:
        del found["channel1"], found["channel2"]
    statistics: dict[str, Any] = {
        name: np.asarray(values, float).reshape(shape) if shape else _number(values)
        for name, values in found.pop("statistics").items()
    }
    for name in ("phi", "cos2phi") * (angles and figures["on_first_grid"]):
        found[name] = call.shaped(found[name], frame=True)
    if found.get("blocks") is not None:
        found["blocks"] = np.reshape(
            found["blocks"], (*shape, options["blocks"], options["blocks"])
        )
    return HogResult._with(statistics | found)._of(products)


def _adds_up_over_chunks(options: dict[str, Any], further: dict[str, Any]) -> bool:
    """These need whole maps."""
    noisy = any(given.get(f"noise{i}") is not None for given in (options, further) for i in "12")
    wraps = str(options["mode"]).lower() == "wrap"
    return not (noisy or wraps or options["null_tests"] or options["blocks"])


def _found_in(maps: dict[str, Any], figures: dict[str, Any]) -> dict[str, Any]:
    """A pair's statistics are in the summary, and those of cubes are planes of the output."""
    found = {name: figures.get(name) for name in ("sigma", "device", "levels", "level_fit")}
    found["channel1"], found["channel2"] = figures["peak"]
    found["p_value"] = _number(figures["p_value"])
    if not figures["pair"]:
        planes = {name: maps[name.lower()] for name in figures["statistics"]}
        return found | {"statistics": planes, "blocks": maps.get("blocks")}
    found["statistics"] = {name: figures[name] for name in figures["statistics"]}
    if "" in maps:
        found["phi"] = maps[""]
        found["cos2phi"] = maps["cos2phi"] if "cos2phi" in maps else cosine(2 * maps[""])
    for name, dtype in (("histogram", np.int64), ("blocks", float)):
        found[name] = np.array(figures[name], dtype) if name in figures else None
    return found
