"""Whole images from and to files, through the readers and writers of the command line."""

import os
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _native
from ._arrays import as_frames
from ._gpu_arrays import on_host

__all__ = ["ImageFile", "open", "read", "write"]

Name = str | bytes | os.PathLike[str]


def encoded(path: Name) -> bytes:
    name = os.fsencode(path)
    if b"\0" in name:
        raise ValueError("a file's name cannot hold a null byte")
    return name


def refuse_existing(path: Name, overwrite: bool) -> None:
    if not overwrite and os.path.lexists(path):
        name = os.fsdecode(path)
        raise FileExistsError(f"{name} already exists: pass overwrite=True to replace it")


def _part(path: Name, hdu: int | str | None) -> tuple[bytes, str]:
    name = encoded(path)
    os.stat(name)  # For FileNotFoundError and its like.
    return name, "" if hdu is None else str(hdu)


class ImageFile:
    """An image in a file, with all that the file says of it. Operations read it as they go."""

    def __init__(self, path: Name, hdu: int | str | None = None) -> None:
        self.path = os.path.abspath(os.fsdecode(path))
        self.hdu = hdu
        shape, dtype, header = _native.inspect_image(*_part(path, hdu))
        self.shape: tuple[int, ...] = tuple(shape)
        """The axes as stored."""
        self.dtype: np.dtype[Any] = np.dtype(dtype)
        self.header: dict[str, bool | int | float | str] = header
        """Metadata as FITS keywords, whatever the format."""

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(read(self.path, self.hdu), dtype)

    def __repr__(self) -> str:
        part = "" if self.hdu is None else f", hdu={self.hdu!r}"
        return f"ImageFile({self.path!r}{part}: {self.dtype} {' x '.join(map(str, self.shape))})"


def open(path: Name, hdu: int | str | None = None) -> ImageFile:
    """An image of a file, to pass to an operation in place of an array. No pixel is read yet.

    Parameters
    ----------
    path : str or path
        The file.
    hdu : int or str, optional
        As for `read`.

    Returns
    -------
    ImageFile
    """
    return ImageFile(path, hdu)


def read(
    path: Name, hdu: int | str | None = None, *, ignore_checksums: bool = False
) -> NDArray[Any]:
    """The pixels of a FITS, TIFF, HDF5, PNG, JPEG or .npy file.

    Parameters
    ----------
    path : str or path
        The file. Its contents decide the format, not its name.
    hdu : int or str, optional
        A FITS HDU or a series of TIFF pages, by number or name, or the path of an HDF5 dataset.
        By default, the file's main image.
    ignore_checksums : bool
        Read a FITS file whose checksum is wrong, with a warning.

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
    pixels: NDArray[Any] = _native.read_image(
        *_part(path, hdu), ignore_checksums, _native.execution("cpu", 0, "")
    )
    return pixels


def write(path: Name, image: ArrayLike, *, overwrite: bool = False) -> None:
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
    refuse_existing(path, overwrite)
    pixels, file = on_host(image), _native.MemoryFile()
    file.add_image("", "", pixels.shape, as_frames(pixels))
    file.write(encoded(path), overwrite, _native.execution("cpu", 0, ""))
