"""Surface curvature and blobs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arrays import dtype_of, grey_frames, new_frames
from ._operation import Result, execution, operation

__all__ = ["BlobsResult", "CurvatureResult", "blobs", "curvature"]


@dataclass(frozen=True, repr=False, eq=False)
class CurvatureResult(Result):
    """Several maps from `curvature`, with the image's shape. Those not asked for are None."""

    device: str
    mean: NDArray[np.float32] | None = None
    """Negative on a bright peak, in inverse units of the spacing."""
    gaussian: NDArray[np.float32] | None = None
    k_max: NDArray[np.float32] | None = None
    k_min: NDArray[np.float32] | None = None
    direction: NDArray[np.float32] | None = None
    """Of `k_max`: radians from +x towards +y, in [-pi/2, pi/2]."""
    shape_index: NDArray[np.float32] | None = None
    """Of the Hessian, as in scikit-image: 1 on a cap, 0.5 on a ridge, -1 in a cup."""
    surface_shape_index: NDArray[np.float32] | None = None
    """Of `k_max` and `k_min`."""
    dx: NDArray[np.float32] | None = None
    dy: NDArray[np.float32] | None = None
    dxx: NDArray[np.float32] | None = None
    dxy: NDArray[np.float32] | None = None
    dyy: NDArray[np.float32] | None = None


@dataclass(frozen=True, repr=False, eq=False)
class BlobsResult(Result):
    """What `blobs` returns: an element for each blob, by frame and then strongest first."""

    x: NDArray[np.int64]
    y: NDArray[np.int64]
    sigma: NDArray[np.float64]
    """One of `scales`. The blob's radius is about sqrt(2) times this."""
    response: NDArray[np.float64]
    """Half the peak of a Gaussian spot, over `full_scale`; negative for a dark blob."""
    x_refined: NDArray[np.float64]
    y_refined: NDArray[np.float64]
    sigma_refined: NDArray[np.float64]
    frame: NDArray[np.int64]
    scales: NDArray[np.float64]
    """The sigmas that were searched."""
    thresholds: NDArray[np.float64]
    """The one used at each scale; for a stack, [frame, scale]."""
    candidates: int
    """How many there were before overlapping ones were pruned."""
    device: str

    def __len__(self) -> int:
        return len(self.x)


@operation(_native.curvature_parameters())
def curvature(
    image: ArrayLike,
    kind: str | Sequence[str] = "mean",
    *,
    device: str = "auto",
    threads: int | None = None,
    memory: str | int | None = None,
    **options: Any,
) -> Any:
    """The curvature of an image, taken as a height map.

    Parameters
    ----------
    image : array_like
        Heights [y, x], or a stack to take frame by frame. NaN and infinity are missing.
    kind : str or sequence of str, default 'mean'
        'mean', 'gaussian', 'k_max', 'k_min', 'direction', 'shape_index', 'surface_shape_index',
        'dx', 'dy', 'dxx', 'dxy' or 'dyy'; 'gradient' and 'hessian' stand for their parts.
        Several are made in one pass.
    {parameters}

    Returns
    -------
    ndarray or CurvatureResult
        The float32 map if `kind` is a string that names one, or else a field for each.
    """
    frames = grey_frames(image)
    names = kind_names(kind)
    maps = [new_frames(frames) for _ in names]
    used = _native.curvature(frames, None, options, execution(device, threads, memory), names, maps)
    return packed(kind, names, [values.reshape(np.shape(image)) for values in maps], used)


def kind_names(kind: str | Sequence[str]) -> list[str]:
    return list(_native.curvature_kinds([kind] if isinstance(kind, str) else list(kind)))


def packed(kind: str | Sequence[str], names: list[str], maps: list[Any], device: str) -> Any:
    if isinstance(kind, str) and len(maps) == 1:
        return maps[0]
    return CurvatureResult(device, **dict(zip(names, maps, strict=True)))


@operation(_native.blobs_parameters())
def blobs(
    image: ArrayLike,
    *,
    device: str = "auto",
    threads: int | None = None,
    memory: str | int | None = None,
    **options: Any,
) -> BlobsResult:
    """Find spots of any size, as peaks of the Laplacian of Gaussian (Lindeberg 1998).

    With a threshold, the candidates are those of scikit-image's ``blob_log``. As there, integers
    are taken as fractions of their type's largest value, unless `full_scale` is given.

    Parameters
    ----------
    image : array_like
        A picture [y, x], or a stack to take frame by frame. NaN and infinity are missing.
    {parameters}

    Returns
    -------
    BlobsResult
    """
    frames = grey_frames(image)
    if options["full_scale"] is None and dtype_of(image) != frames.dtype:
        options["full_scale"] = _full_scale(dtype_of(image))
    table, counts, levels, candidates, used = _native.blobs(
        frames, options, execution(device, threads, memory)
    )
    return BlobsResult(
        **table,
        frame=np.repeat(np.arange(len(frames)), counts),
        scales=np.array(_native.blob_scales(options)),
        thresholds=np.reshape(levels, (len(frames), -1) if np.ndim(image) > 2 else -1),
        candidates=candidates,
        device=used,
    )


def _full_scale(dtype: np.dtype[Any]) -> float:
    """For booleans and masked integers, which reach the extension as another type."""
    return float(np.iinfo(dtype).max) if dtype.kind in "iu" else 1.0
