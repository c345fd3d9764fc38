"""From arrays as users have them to the [frame, y, x] arrays that the extension takes."""

import functools
import os
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ._gpu_arrays import GpuArray, empty_like, gpu_of, on_host
from ._native import frame_shape


@functools.cache
def _type_for_kernels(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if dtype.kind == "f":
        return np.dtype(np.float32 if dtype.itemsize <= 4 else np.float64)
    return np.dtype(np.uint8) if dtype.kind == "b" else dtype.newbyteorder("=")


def as_frames(array: ArrayLike, name: str = "image") -> NDArray[Any]:
    """`array` as [frame, y, x], copied only if its type or the layout of its rows calls for it.

    The masked pixels of a masked array become NaN. An array on a GPU stays there, as a `GpuArray`.
    """
    pixels: Any = on_host(array) if gpu_of(array) is None else GpuArray(array)
    if pixels.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {pixels.dtype}")
    if pixels.ndim < 2 or pixels.size == 0:
        raise ValueError(f"{name} must have rows and columns, but its shape is {pixels.shape}")
    dtype = _type_for_kernels(pixels.dtype)
    if isinstance(pixels, GpuArray):
        return cast(NDArray[Any], pixels.packed(dtype, frame_shape(pixels.shape)))
    if np.ma.is_masked(pixels):
        dtype = np.promote_types(dtype, np.float32)
        pixels = np.ma.filled(pixels.astype(dtype), np.nan)
    plain = np.asarray(pixels).reshape(frame_shape(pixels.shape))
    if plain.dtype.kind == "b":
        plain = plain.view(dtype)
    in_rows = plain.strides[2] == plain.itemsize and not any(
        s % plain.itemsize for s in plain.strides
    )
    if in_rows and plain.flags.aligned and plain.dtype.newbyteorder("=") == dtype:
        return plain
    return np.array(plain, dtype, order="C")


def white_of(array: Any) -> float | None:
    """The largest value of the array's type, if `as_frames` gives it a wider one."""
    kind = getattr(getattr(array, "dtype", None), "kind", None)
    if kind in ("i", "u") and np.ma.isMaskedArray(array) and np.ma.is_masked(array):
        return float(np.iinfo(array.dtype).max)
    return 1.0 if kind == "b" else None


def optional_frames(array: ArrayLike | None, name: str) -> NDArray[Any] | None:
    """`as_frames`, passing None through."""
    return None if array is None else as_frames(array, name)


def as_points(places: Any, name: str) -> Any:
    """Rows of (x, y) in pixels, as a new array. None, and the name of a list, pass through."""
    if places is None or isinstance(places, str | os.PathLike):
        return places
    if str(getattr(places, "unit", "")) not in ("", "pix"):
        raise ValueError(f"{name} must be in pixels: convert them with the image's WCS")
    table: Any = places
    names = getattr(getattr(table, "dtype", None), "names", None) or getattr(table, "columns", [])
    if any(isinstance(each, str) for each in names):
        if not {"x", "y"} <= set(names):
            raise ValueError(f"{name} must have the columns x and y, or be a plain array")
        places = np.column_stack([table["x"], table["y"]])
    rows = np.array(on_host(places), np.float64, order="C", ndmin=2)
    if rows.shape[1:] != (2,) or rows.size == 0:
        raise ValueError(f"{name} must be rows of (x, y), but its shape is {np.shape(places)}")
    return rows


def new_frames(like: Any, shape: tuple[int, ...], dtype: DTypeLike) -> tuple[Any, Any]:
    """An uninitialised array where `like` lies: for the extension, and for the user."""
    if gpu_of(like) is None:
        array = np.empty(shape, dtype)
        return array, array
    array = empty_like(like, shape, dtype)
    return GpuArray(array, dense=True), array
