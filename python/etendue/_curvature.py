"""Surface curvature."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._inputs import Input
from ._job import Call
from ._operation import operation
from ._result import Result

__all__ = ["CurvatureResult", "curvature"]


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


def _refuse_misleading_coordinates(labels: Any) -> None:
    """The job sees only their mean step and their unit."""
    uneven = 0.01  # Of a step, beyond the coordinates' own rounding.
    for dim in labels.dims[-2:]:
        values = np.asarray(labels.indexes.get(dim, []))
        if values.dtype.kind not in "iuf" or len(values) < 3:
            continue
        if "units" not in labels[dim].attrs:
            if str(dim).lower() in ("lon", "longitude"):
                raise _native.DataError(
                    f"{dim} is in degrees, whose length varies: project the grid, or give spacing"
                )
            continue
        steps = np.diff(values.astype(float))
        if np.ptp(steps) > uneven * abs(steps.mean()) + 2 * np.spacing(abs(values).max()):
            raise _native.DataError(f"{dim} is not evenly spaced: resample it, or give spacing")


@operation("curvature")
def curvature(
    image: Input,
    kind: str | Sequence[str] = "mean",
    *,
    details: bool = False,
    device: str = "auto",
    threads: int | None = None,
    memory: str | int | None = None,
    **options: Any,
) -> Any:
    """The curvature of an image, taken as a height map.

    Parameters
    ----------
    image : image
        Heights [y, x], or a stack to take frame by frame. NaN and infinity are missing. A file's
        calibrated pixel size, or a DataArray's coordinates in a unit of length, give the spacing.
    kind : str or sequence of str, default 'mean'
        'mean', 'gaussian', 'k_max', 'k_min', 'direction', 'shape_index', 'surface_shape_index',
        'dx', 'dy', 'dxx', 'dxy' or 'dyy'; 'gradient' and 'hessian' stand for their parts.
        Several are made in one pass.
    details : bool
        Return a `CurvatureResult` even for one map.
    {parameters}

    Returns
    -------
    ndarray or CurvatureResult
        The float32 map if `kind` is a string that names one, or else a field for each.
    """
    kinds = [kind] if isinstance(kind, str) else list(kind)
    settings = {"device": device, "threads": threads, "memory": memory}
    call = Call("curvature", {"image": image}, {}, options | settings | {"kind": kinds})
    labels = call.first.labels
    if labels is not None and not np.size(options["spacing"]):
        _refuse_misleading_coordinates(labels)
    products = call.run(only_check=call.lazy)
    maps = products.images()
    if call.lazy:
        from . import _dask_curvature

        lengths = {name: products.figures[name] for name in ("spacing", "height_scale")}
        maps = _dask_curvature.curvature(call, list(maps), lengths)
    maps = {name: call.shaped(values, cards=products.cards(name)) for name, values in maps.items()}
    if isinstance(kind, str) and len(maps) == 1 and not details:
        return maps.popitem()[1]
    used = products.figures.get("device", device)
    return CurvatureResult(used, **maps)._of(products)
