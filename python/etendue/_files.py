"""Whole images from and to files, through the readers and writers of the command line."""

import os
from typing import Any

from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arrays import as_frames
from ._card import on_host

__all__ = ["read", "write"]


def _encoded(path: str | os.PathLike[str]) -> bytes:
    name = os.fsencode(path)
    if b"\0" in name:
        raise ValueError("a file's name cannot hold a null byte")
    return name


def read(path: str | os.PathLike[str], hdu: int | str | None = None) -> NDArray[Any]:
    """The pixels of a FITS, TIFF, HDF5, PNG, JPEG or .npy file.

    Parameters
    ----------
    path : str or path
        The file. Its contents decide the format, not its name.
    hdu : int or str, optional
        A FITS HDU or a series of TIFF pages, by number or name, or the path of an HDF5 dataset.
        By default, the file's main image.

    Returns
    -------
    ndarray
        With the axes as stored, in native byte order. FITS scaling is applied, BLANK becomes NaN,
        and colour becomes Rec. 709 luminance.

    Raises
    ------
    OSError
        If the file is missing, damaged or of an unsupported kind.
    """
    name = _encoded(path)
    os.stat(path)  # For FileNotFoundError and its like.
    part = "" if hdu is None else str(hdu)
    pixels: NDArray[Any] = _native.read_image(name, part, _native.execution("cpu", 0, ""))
    return pixels


def write(path: str | os.PathLike[str], image: ArrayLike, *, overwrite: bool = False) -> None:
    """Saves an image, stack or cube without loss. The file appears only once it is complete.

    Parameters
    ----------
    path : str or path
        The file, whose name ends in .fits, .fits.gz, .tif, .h5 or .npy.
    image : array_like
        With two or more axes. Masked pixels are written as NaN.
    overwrite : bool
        Replace the file if it exists.
    """
    if not overwrite and os.path.lexists(path):
        raise FileExistsError(f"{path} already exists: pass overwrite=True to replace it")
    pixels = on_host(image)
    execution = _native.execution("cpu", 0, "")
    _native.write_image(_encoded(path), as_frames(pixels), pixels.shape, overwrite, execution)
