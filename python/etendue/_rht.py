"""The Rolling Hough Transform."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arrays import as_frames, new_frames, optional_frames
from ._operation import Result, execution, operation

__all__ = ["RhtResult", "RhtSpectra", "rht", "rht_cube"]


@dataclass(frozen=True, repr=False, eq=False)
class RhtSpectra(Result):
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
    """Power summed over angle. For method 'clark', each channel's peak is 1."""
    angle: NDArray[np.float32]
    """Radians from +y towards -x (for `drht`, from -y towards +x).

    Where there is no power it is NaN, or 0 for method 'juvela'.
    """
    theta: NDArray[np.float64]
    """The angle of each bin of a spectrum."""
    listed: int
    """How many pixels have power."""
    device: str
    q: NDArray[np.float32] | None = None
    u: NDArray[np.float32] | None = None
    spectra: RhtSpectra | None = None
    bitmap: NDArray[np.bool_] | None = None
    """Above the local mean."""
    smr_mask: NDArray[np.bool_] | None = None
    """Where the local mean exists."""
    wlen_mask: NDArray[np.bool_] | None = None
    """Where the transform is computed."""


class _SpectraCollector:
    def __init__(self, angles: int) -> None:
        none = np.empty(0, np.int32)
        self._batches = [(none, none, np.empty((0, angles), np.float32), none)]

    def __call__(self, frame: int, x: NDArray[Any], y: NDArray[Any], power: NDArray[Any]) -> None:
        self._batches.append((x[0], y[0], power, np.full(len(power), frame, np.int32)))

    def result(self) -> RhtSpectra:
        return RhtSpectra(*(np.concatenate(column) for column in zip(*self._batches, strict=True)))


@operation(_native.rht_parameters())
def rht(
    image: ArrayLike,
    *,
    mask: ArrayLike | None = None,
    spectra: bool = False,
    stokes: bool = False,
    masks: bool = False,
    device: str = "auto",
    threads: int | None = None,
    memory: str | int | None = None,
    **options: Any,
) -> RhtResult:
    """Find filaments with the Rolling Hough Transform (Clark, Peek & Putman 2014).

    Parameters
    ----------
    image : array_like
        A map [y, x], or a cube to take channel by channel. NaN and infinity are missing.
    mask : array_like, optional
        Pixels where this is zero are missing too.
    spectra : bool
        Also return the power against angle of each pixel that has any.
    stokes : bool
        Also return Q and U.
    masks : bool
        Also return the bitmap and the two masks.
    {parameters}

    Returns
    -------
    RhtResult
    """
    arrays = as_frames(image), optional_frames(mask, "mask")
    settings = execution(device, threads, memory)
    return transform(*arrays, np.shape(image), options, settings, [], spectra, stokes, masks)


def transform(
    frames: NDArray[Any],
    mask: NDArray[Any] | None,
    shape: tuple[int, ...],
    options: dict[str, Any],
    settings: Any,
    peaks: list[int],
    spectra: bool,
    stokes: bool,
    masks: bool,
) -> RhtResult:
    """`peaks` are those of the whole frames, if these are only parts of them."""
    theta = np.array(_native.rht_angles(options))
    names = ["backprojection", "angle", *(["q", "u"] if stokes else [])]
    maps = {name: new_frames(frames) for name in names}
    flags = new_frames(frames, np.uint8) if masks else None
    collector = _SpectraCollector(len(theta)) if spectra else None
    listed, used = _native.rht(
        frames,
        mask,
        options,
        settings,
        peaks,
        [maps["backprojection"], maps["angle"], maps.get("q"), maps.get("u"), flags],
        collector,
    )
    if flags is not None:
        for bit, name in enumerate(["bitmap", "smr_mask", "wlen_mask"]):
            maps[name] = flags.reshape(-1) & (1 << bit) != 0
    return RhtResult(
        theta=theta,
        listed=listed,
        device=used,
        spectra=collector.result() if collector else None,
        **{name: values.reshape(shape) for name, values in maps.items()},
    )


@operation(_native.rht_parameters(), without=["method"], wlen=11, smr=2)
def rht_cube(
    image: ArrayLike,
    *,
    mask: ArrayLike | None = None,
    device: str = "auto",
    threads: int | None = None,
    memory: str | int | None = None,
    **options: Any,
) -> NDArray[np.float64]:
    """The spectrum of every pixel, with the image mirrored at its edges, as convRHT gives it.

    Parameters
    ----------
    image : array_like
        A map [y, x]. A pixel whose local mean touches NaN is off.
    mask : array_like, optional
        Pixels where this is zero are off, but still enter the means.
    {parameters}

    Returns
    -------
    ndarray
        float64 [y, x, angle].
    """
    frames = as_frames(image)
    _, height, width = frames.shape
    cube = np.empty((height * width, len(_native.rht_angles(options))))
    settings = execution(device, threads, memory)
    _native.rht_cube(frames, optional_frames(mask, "mask"), options, settings, cube)
    return cube.reshape(height, width, -1)
