"""Image subtraction, and convolution with a kernel that varies over the image."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arrays import as_frames, new_frames, optional_frames
from ._operation import Result, execution, operation

__all__ = ["VaryingKernel", "convolve"]


@dataclass(frozen=True, repr=False, eq=False)
class VaryingKernel(Result):
    """A kernel and a background that are polynomials in position.

    The terms are 1, X, Y, X², XY, Y², X³, X²Y, XY², Y³, where X and Y run from -1 at the first
    pixel of the frame to 1 at the last.
    """

    coefficients: NDArray[np.float64]
    """[term, v, u], with 1, 3, 6 or 10 terms and an odd side."""
    background: NDArray[np.float64] | None = None
    """[term]; added after the convolution."""
    shape: tuple[int, int] | None = None
    """The (height, width) of the frame that it was made for, if it serves no other."""


def _planes(coefficients: ArrayLike) -> NDArray[np.float64]:
    planes = as_frames(coefficients, "kernel")
    terms, height, width = planes.shape
    if terms not in (1, 3, 6, 10) or height != width or width % 2 == 0 or width < 3:
        raise ValueError(
            "kernel must be 1, 3, 6 or 10 square planes with an odd side of at least 3, "
            f"but its shape is {np.shape(coefficients)}"
        )
    return planes.astype(np.float64)


@operation([])
def convolve(
    image: ArrayLike,
    kernel: VaryingKernel | ArrayLike,
    *,
    subtract_from: ArrayLike | None = None,
    device: str = "auto",
    threads: int | None = None,
    memory: str | int | None = None,
) -> NDArray[np.float32]:
    """Convolve with a kernel that is a polynomial in position, exactly at every pixel.

    Parameters
    ----------
    image : array_like
        An image [y, x], or a stack to take frame by frame.
    kernel : VaryingKernel or array_like
        The `kernel` of a `subtract` result, its coefficients [term, v, u], or one kernel [v, u].
    subtract_from : array_like, optional
        Return this minus the convolution.
    {parameters}

    Returns
    -------
    ndarray
        float32, with NaN where the kernel reaches NaN, infinity or past the edge.
    """
    if not isinstance(kernel, VaryingKernel):
        kernel = VaryingKernel(np.asanyarray(kernel))
    frames = as_frames(image)
    result = new_frames(frames)
    _native.convolve(
        frames,
        _planes(kernel.coefficients),
        [] if kernel.background is None else np.ravel(kernel.background).tolist(),
        *(kernel.shape or (0, 0)),
        optional_frames(subtract_from, "subtract_from"),
        result,
        execution(device, threads, memory),
    )
    return result.reshape(np.shape(image))
