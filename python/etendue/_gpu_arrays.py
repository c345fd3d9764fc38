"""CuPy arrays and PyTorch tensors that lie on a GPU, and stay there."""

import functools
import math
import sys
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

_DEFAULT_STREAM = 1  # Both libraries call it 0.


def _is_tensor(array: Any) -> bool:
    return "torch" in sys.modules and isinstance(array, sys.modules["torch"].Tensor)


def is_lazy(array: Any) -> bool:
    """Whether it is Dask's."""
    return isinstance(array, getattr(sys.modules.get("dask.array"), "Array", ()))


def is_cupys(array: Any) -> bool:
    return "cupy" in sys.modules and isinstance(array, sys.modules["cupy"].ndarray)


def gpu_of(array: Any) -> int | None:
    """The number of the CUDA device that holds `array`, if it is CuPy's or PyTorch's.

    Both call an AMD card under ROCm a CUDA device too.
    """
    if _is_tensor(array):
        on_cuda = array.is_cuda and not sys.modules["torch"].version.hip
        return int(array.get_device()) if on_cuda else None
    if is_cupys(array) and not sys.modules["cupy"].cuda.runtime.is_hip:
        return int(array.device.id)
    return None


def on_host(array: Any) -> NDArray[Any]:
    """`array` as NumPy's, with any mask, and copied from a GPU if it lies on one."""
    if _is_tensor(array):
        array = array.detach().cpu()
    elif is_cupys(array):
        array = array.get()
    if is_lazy(array):
        array = array.compute()  # NumPy's conversion would drop a mask.
    if isinstance(array, list | tuple):
        array = [on_host(each) if is_lazy(each) else each for each in array]
    plain: NDArray[Any] = np.asanyarray(array)
    # NumPy drops the masks of the frames in a list.
    if isinstance(array, list) and any(hasattr(each, "mask") for each in array):
        return np.ma.masked_array(plain, [np.ma.getmaskarray(on_host(each)) for each in array])
    return plain


def cosine(array: Any) -> Any:
    """Of a GPU's array, on that GPU."""
    return array.cos() if _is_tensor(array) else np.cos(array)


def empty_like(array: Any, shape: tuple[int, ...], dtype: DTypeLike) -> Any:
    """An uninitialised array of the same library, on the same GPU."""
    if _is_tensor(array):
        return array.new_empty(shape, dtype=_tensor_type(np.dtype(dtype)))
    with array.device:
        return sys.modules["cupy"].empty(shape, dtype)


class GpuArray:
    """As much of a NumPy array as the package needs, over either library's array."""

    __slots__ = ("_array", "_dense", "_torch", "dtype", "ndim", "shape", "size")

    def __init__(self, array: Any, dense: bool = False) -> None:
        """`dense`: it is known to have no gaps."""
        self._dense = dense
        self._torch = sys.modules["torch"] if _is_tensor(array) else None
        self._array = array.detach() if self._torch and array.requires_grad else array
        self.shape: tuple[int, ...] = tuple(array.shape)
        self.ndim = len(self.shape)
        self.size = math.prod(self.shape)
        self.dtype: np.dtype[Any] = _numpy_type(array.dtype) if self._torch else array.dtype

    def __len__(self) -> int:
        return self.shape[0]

    def packed(self, dtype: np.dtype[Any], shape: tuple[int, ...]) -> "GpuArray":
        """As [frame, y, x] of `dtype`, copied only for its type or if kernels cannot follow it.

        They follow any gaps between rows and between frames, but none within a row. The result
        takes this object's place.
        """
        array = self._array
        dense = array.is_contiguous() if self._torch else array.flags.c_contiguous
        if dense and self.dtype == dtype:
            self._dense, self.shape, self.ndim = True, shape, len(shape)
            return self
        if self._torch:
            if array.dtype != _tensor_type(dtype):
                array = array.to(_tensor_type(dtype))
            frames = GpuArray(array.reshape(shape))
            return frames if frames._in_rows() else GpuArray(frames._array.contiguous())
        with array.device:
            frames = GpuArray(array.astype(dtype, copy=False).reshape(shape))
            return frames if frames._in_rows() else GpuArray(frames._array.copy(order="C"))

    def device_layout(self) -> tuple[Any, ...]:
        """For the extension: address, type, shape, strides, device and the caller's stream."""
        if self._torch:
            address, device = self._array.data_ptr(), self._array.get_device()
            stream = self._torch.cuda.current_stream(device).cuda_stream
        else:
            address, device = self._array.data.ptr, self._array.device.id
            stream = sys.modules["cupy"].cuda.get_current_stream(device).ptr
        kind, size = self.dtype.kind, self.dtype.itemsize
        return address, kind, size, self.shape, self._strides(), device, stream or _DEFAULT_STREAM

    def _strides(self) -> tuple[int, int, int]:
        """In pixels. The libraries give an axis of length one any stride."""
        frames, height, width = self.shape
        if self._dense:
            return height * width, width, 1
        if self._torch:
            frame, row, column = self._array.stride()
        else:
            size = self.dtype.itemsize
            frame, row, column = [s // size if s % size == 0 else -1 for s in self._array.strides]
        row = row if height > 1 else width
        return frame if frames > 1 else row * height, row, column if width > 1 else 1

    def _in_rows(self) -> bool:
        frame, row, column = self._strides()
        return column == 1 and row >= self.shape[2] and frame >= 0


@functools.cache
def _numpy_type(tensor_type: Any) -> np.dtype[Any]:
    name = str(tensor_type).removeprefix("torch.")
    return np.dtype("float16" if name == "bfloat16" else name)


@functools.cache
def _tensor_type(dtype: np.dtype[Any]) -> Any:
    return getattr(sys.modules["torch"], dtype.name)
