"""CuPy arrays and PyTorch tensors that lie on a GPU, and stay there."""

import sys
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


def _is_tensor(array: Any) -> bool:
    return "torch" in sys.modules and isinstance(array, sys.modules["torch"].Tensor)


def is_lazy(array: Any) -> bool:
    """Whether it is Dask's."""
    return isinstance(array, getattr(sys.modules.get("dask.array"), "Array", ()))


def card_of(array: Any) -> int | None:
    """The number of the CUDA device that holds `array`, if it is CuPy's or PyTorch's."""
    if _is_tensor(array):
        return int(array.device.index) if array.is_cuda else None
    if "cupy" in sys.modules and isinstance(array, sys.modules["cupy"].ndarray):
        return int(array.device.id)
    return None


def on_host(array: Any) -> NDArray[Any]:
    """`array` as NumPy's, with any mask, and copied from a GPU if it lies on one."""
    if card_of(array) is not None:
        array = array.detach().cpu() if _is_tensor(array) else array.get()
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


class CardArray:
    """As much of a NumPy array as the package needs, over either library's array."""

    def __init__(self, array: Any) -> None:
        self._array = array.detach() if _is_tensor(array) else array
        self.shape = tuple(array.shape)
        self.ndim = len(self.shape)
        self.size = int(np.prod(self.shape))
        name = str(array.dtype).removeprefix("torch.")
        self.dtype = np.dtype("float16" if name == "bfloat16" else name)

    def __len__(self) -> int:
        return int(self.shape[0])

    def packed(self, dtype: DTypeLike, shape: tuple[int, ...]) -> "CardArray":
        """In C order as `dtype`, copied only if it is not so already."""
        if _is_tensor(self._array):
            return CardArray(self._array.to(_tensor_type(dtype)).contiguous().reshape(shape))
        with self._array.device:
            return CardArray(self._array.astype(dtype, order="C", copy=False).reshape(shape))

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> "CardArray":
        """An uninitialised array of the same library, on the same device."""
        if _is_tensor(self._array):
            return CardArray(self._array.new_empty(shape, dtype=_tensor_type(dtype)))
        with self._array.device:
            return CardArray(sys.modules["cupy"].empty(shape, dtype))

    def reshape(self, *shape: Any) -> Any:
        """The library's own array, to hand to the user."""
        return self._array.reshape(*shape)

    def __dlpack__(self, **keywords: Any) -> Any:
        # Etendue works on streams of its own and returns when they are done, so it is enough
        # that the caller's stream is done first.
        if _is_tensor(self._array):
            sys.modules["torch"].cuda.current_stream(self._array.device).synchronize()
            return self._array.__dlpack__(stream=-1)
        with self._array.device:
            sys.modules["cupy"].cuda.get_current_stream().synchronize()
            return self._array.__dlpack__(stream=-1)


def _tensor_type(dtype: DTypeLike) -> Any:
    return getattr(sys.modules["torch"], np.dtype(dtype).name)
