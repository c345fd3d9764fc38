"""From what users pass (names, HDUs, CCDData, DataArrays, results, arrays) to a job's inputs."""

import os
import sys
import weakref
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from . import _native, _zarr
from ._arrays import as_frames, white_of
from ._files import ImageFile, encoded, read
from ._gpu_arrays import is_cupys, is_lazy, on_host
from ._labels import axes_of, in_frames, is_labelled

Input: TypeAlias = ArrayLike | str | os.PathLike[str] | ImageFile

_FITS_BLOCK = 2880
_HDU_KINDS = ("HDUList", "PrimaryHDU", "ImageHDU", "CompImageHDU")


class ImagePart(NamedTuple):
    name: str
    cards: str
    array: Any
    number: int = 0
    """Of its HDU, if others that are no images may come before."""


class TablePart(NamedTuple):
    name: str
    cards: str
    columns: dict[str, Any]
    units: list[str]


Parts: TypeAlias = list[ImagePart | TablePart]


# By id: the cards of a map, and the parts that precede it in its file.
_companions: dict[int, tuple[str, str, Parts]] = {}


def remember(array: Any, name: str, cards: str, before: Parts) -> None:
    """For a map that means nothing without its file: `array` stands for that file's part."""
    _companions[id(array)] = name, cards, before
    weakref.finalize(array, _companions.pop, id(array), None)


def cards_of(header: Any) -> str:
    """An astropy header or any mapping, as 80 characters for each card."""
    if isinstance(header, str):
        return header
    if hasattr(header, "cards"):
        return str(header.tostring(endcard=False, padding=False))
    if not isinstance(header, Mapping):
        raise TypeError(f"a header must be astropy's or a mapping, not {type(header).__name__}")
    plain = str | int | float | np.number
    return str(
        _native.cards_of(
            [(str(k), np.asarray(v).item()) for k, v in header.items() if isinstance(v, plain)]
        )
    )


def _is_astropys(value: Any, module: str, *kinds: str) -> bool:
    found = sys.modules.get(f"astropy.{module}")
    return found is not None and isinstance(value, tuple(getattr(found, kind) for kind in kinds))


def _lookup_tables(hdus: Any) -> str:
    """Those of a WCS, as they follow a header's cards to the extension."""
    tables = ""
    for hdu in hdus:
        if hdu.name in ("WCSDVARR", "D2IMARR"):
            pixels = hdu.data.astype(hdu.data.dtype.newbyteorder(">")).tobytes()
            padding = bytes(-len(pixels) % _FITS_BLOCK)
            tables += "\0" + (hdu.header.tostring().encode() + pixels + padding).hex()
    return tables


def _hdu_part(hdu: Any, primary: str = "", tables: str = "") -> ImagePart:
    name = "" if hdu.name == "PRIMARY" else hdu.name
    if name and "EXTVER" in hdu.header:
        name += f",{hdu.ver}"
    return ImagePart(name, _native.fits_metadata(cards_of(hdu.header) + tables, primary), hdu.data)


def _parts_of(value: Any, name: str) -> Parts:
    if hasattr(type(value), "_products"):
        return list(value._products.file("output"))
    if _is_astropys(value, "io.fits", *_HDU_KINDS):
        hdus = value if isinstance(value, list) else [value]
        primary = cards_of(hdus[0].header) if len(hdus) > 1 else ""
        tables = _lookup_tables(hdus[1:])
        images: Parts = [
            _hdu_part(hdu, primary, tables)._replace(number=number)
            for number, hdu in enumerate(hdus)
            if hdu.is_image and hdu.shape
        ]
        if not images:
            raise ValueError(f"{name} holds no image")
        return images
    if _is_astropys(value, "nddata", "CCDData"):
        hdu, tables = value.to_hdu(None, None)[0], ""
        if getattr(value.wcs, "has_distortion", False):
            described = value.wcs.to_fits(relax=True)  # `to_hdu` leaves lookup tables out.
            tables = _lookup_tables(described[1:])
            for card in described[0].header.cards:
                if card.keyword.startswith(("CPDIS", "DP", "D2IM")):
                    hdu.header[card.keyword] = card.value
        return [_hdu_part(hdu, tables=tables)._replace(array=value)]
    if is_labelled(value):
        unit = str(value.attrs.get("units", ""))
        cards = _native.labels_as_cards(axes_of(value), unit, white_of(value.data))
        return [ImagePart("", cards, value.data)]
    unit = str(getattr(value._meta if is_lazy(value) else value, "unit", None) or "")
    white = white_of(value)
    return [ImagePart("", _native.labels_as_cards([], unit, white) if unit or white else "", value)]


def _column(named: tuple[str, Any], unit: str) -> tuple[str, str, bool, Any]:
    name, values = named[0], np.ascontiguousarray(named[1])
    rows = values if values.ndim == 2 else values[:, None]
    text = values.dtype.kind == "S"
    return name, unit, text, rows.view(np.uint8) if text else rows


def _shape_of(array: Any) -> tuple[int, ...]:
    return tuple(array.shape if hasattr(array, "shape") else np.shape(array))


def _at_their_numbers(parts: Parts) -> Parts:
    """With an empty table for each HDU that was left out. A lone image is taken by any number."""
    if len(parts) == 1:
        return parts
    spaced: Parts = []
    for part in parts:
        gap = part.number - len(spaced) if isinstance(part, ImagePart) else 0
        spaced += [TablePart("", "", {}, [])] * gap + [part]
    return spaced


def memory_file(
    parts: Parts,
    label: str = "image",
    without_pixels: bool = False,
    stack: bool = False,
    memory: int = 0,
) -> Any:
    """The extension's form of a file in memory. It refers to the arrays.

    The frames of a `stack` may be one pixel high or wide.
    """
    file = _native.MemoryFile()
    for part in _at_their_numbers(parts):
        if isinstance(part, TablePart):
            columns = [
                _column(*each) for each in zip(part.columns.items(), part.units, strict=True)
            ]
            file.add_table(part.name, part.cards, columns)
            continue
        array = part.array
        if _zarr.streams(array):
            bands = _zarr.Bands(array, label, memory)
            file.add_fetched(part.name, part.cards, array.shape, bands.like, bands)
            continue
        if without_pixels and is_lazy(array):
            array = np.broadcast_to(np.zeros(array.shape[-1:], array.dtype), array.shape)
        frames = as_frames(array, label)
        shape = _shape_of(array)
        if stack and isinstance(frames, np.ndarray):
            frames = frames.reshape(_native.stack_shape(shape))
        file.add_image(part.name, part.cards, shape, frames)
    return file


class Argument:
    """One input of a call."""

    __slots__ = ("_chosen", "_weak", "header", "labels", "name", "parts", "paths", "value")

    def __init__(self, name: str, value: Any, header: Any = None, like: Any = None) -> None:
        """`header` replaces the value's own. A DataArray is turned as `like`, another, is."""
        self.name, self.header = name, header
        self._take(value, like)

    def _take(self, value: Any, like: Any) -> None:
        self.value = value
        self.labels: Any = None
        self.paths: list[bytes] = []
        self.parts: Parts = []
        self._chosen = ""
        self._weak: Any = None
        plain = type(value) is np.ndarray or is_cupys(value)
        if plain and value.dtype.kind != "b" and id(value) not in _companions:
            self.parts = [ImagePart("", "", value)]
        elif not self._take_names(value):
            self._take_pixels(value, like)
        if self.header is not None:
            if not self.parts:
                raise ValueError(f"{self.name} is a file, which has a header of its own")
            cards = _native.fits_metadata(cards_of(self.header), "")
            self.parts[self._main()] = self.parts[self._main()]._replace(cards=cards)

    def _take_names(self, value: Any) -> bool:
        if isinstance(value, ImageFile):
            value, self._chosen = value.path, "" if value.hdu is None else str(value.hdu)
        names = value if type(value) in (list, tuple) else [value]
        if names and all(isinstance(each, str | bytes | os.PathLike) for each in names):
            self.paths = [encoded(each) for each in names]
        return bool(self.paths)

    def _take_pixels(self, value: Any, like: Any) -> None:
        known = _companions.get(id(value))
        if is_labelled(value):
            self.labels = value = in_frames(value, like)
        listed = type(value) in (list, tuple)
        self.parts = _stack_of(value, self.name, like) if listed else _parts_of(value, self.name)
        if known:
            self._chosen, cards, before = known
            before = [_unlabelled(part, like) for part in before]
            self.parts = [*before, ImagePart(self._chosen, cards, self.array)]

    def _main(self) -> int:
        return -1 if self._chosen else 0

    @property
    def array(self) -> Any:
        """The main image's pixels, as they were given; None for a file."""
        return getattr(self.parts[self._main()], "array", None) if self.parts else None

    @property
    def shape(self) -> tuple[int, ...]:
        if self.parts:
            return _shape_of(self.array)
        return ImageFile(self.paths[0], self._chosen or None).shape

    @property
    def bare(self) -> bool:
        """Whether it was given as an array, and not as a file or a part of one."""
        return self.array is self.value or self.labels is not None or type(self.value) is list

    @property
    def bytes_held(self) -> int:
        if not self.parts:
            return 0
        array = self.array
        return int(array.nbytes if hasattr(array, "nbytes") else np.asarray(array).nbytes)

    def pixels(self, hdu: int | str | None = None, ignore_checksums: bool = False) -> Any:
        """`array`, or what its files hold."""
        if self.parts:
            return self.array
        frames = [
            read(path, self._chosen or hdu, ignore_checksums=ignore_checksums)
            for path in _native.list_images(self.paths)
        ]
        return frames[0] if len(frames) == 1 else frames

    def image_called(self, name: str) -> Any:
        """The pixels of a part of its file, whichever was chosen; with no name, the main one's."""
        if not self.parts:
            return read(self.paths[0], name or None)
        images = (part for part in self.parts if isinstance(part, ImagePart))
        return next(part.array for part in images if name in ("", part.name))

    def for_native(self, without_pixels: bool, stack: bool, memory: int) -> Any:
        if self.parts:
            file = memory_file(self.parts, self.name, without_pixels, stack, memory)
            return _native.JobInput(file, self._chosen, self.name)
        if self._chosen:
            return _native.JobInput(self.paths[0], self._chosen)
        return self.paths

    def anchor(self) -> None:
        """Its files stay the same ones if the current folder changes."""
        self.paths = [os.path.abspath(path) for path in self.paths]

    def loosen(self) -> None:
        """From now on it does not keep the caller's array alive."""
        if self.parts and type(self.value) not in (list, tuple):
            self._weak = weakref.ref(self.value)
        elif self.parts:
            self._weak = type(None)
        else:
            return
        self.value, self.labels, self.parts = None, None, []

    def again(self, like: Any) -> "Argument":
        """As it was before `loosen`, if the array is still there."""
        if self._weak is None:
            return self
        if (value := self._weak()) is None:
            raise ValueError(
                f"this needs the array that was given as {self.name}, which no longer exists: "
                "keep it, or write and draw each result before making many more"
            )
        return Argument(self.name, value, self.header, like)


def has_headers(value: Any) -> bool:
    """Whether it is a list of images of which some say more than their pixels do."""
    return type(value) in (list, tuple) and any(
        isinstance(each, ImageFile)
        or hasattr(type(each), "_products")
        or _is_astropys(each, "io.fits", *_HDU_KINDS)
        or _is_astropys(each, "nddata", "CCDData")
        for each in value
    )


class Series(Argument):
    """A list of images, each of which is taken as a file of a stack is."""

    __slots__ = ("members",)

    def __init__(self, name: str, images: Any) -> None:
        self.name, self.header, self.value, self.labels = name, None, tuple(images), None
        self.paths, self.parts = [], []
        self.members = [Argument(f"{name}[{i}]", image) for i, image in enumerate(images)]

    @property
    def array(self) -> Any:
        """The first image's, which says where the work and its results belong."""
        return self.members[0].array

    @property
    def bytes_held(self) -> int:
        return sum(each.bytes_held for each in self.members)

    def pixels(self, hdu: int | str | None = None, ignore_checksums: bool = False) -> Any:
        return on_host([each.pixels(hdu, ignore_checksums) for each in self.members])

    def for_native(self, without_pixels: bool, stack: bool, memory: int) -> Any:
        inputs = []
        for each in self.members:
            given = each.again(None).for_native(without_pixels, stack, memory)
            files = _native.list_images(given) if isinstance(given, list) else []
            inputs += [_native.JobInput(path, "") for path in files] or [given]
        return inputs

    def anchor(self) -> None:
        for each in self.members:
            each.anchor()

    def loosen(self) -> None:
        self.value = ()
        for each in self.members:
            each.loosen()

    def again(self, like: Any) -> "Argument":
        return self


def _unlabelled(part: Any, like: Any) -> Any:
    """An image that may have labels, without them."""
    if not is_labelled(part.array):
        return part
    return part._replace(array=in_frames(part.array, like).data)


def _stack_of(frames: Any, name: str, like: Any) -> Parts:
    """A list of images of any kind as one, with the first one's cards."""
    pixels, headers = [], []
    for frame in frames:
        if type(frame) in (list, tuple) or np.isscalar(frame):
            return _parts_of(frames, name)  # Rows of numbers.
        each = Argument(name, frame, like=like)
        if _is_astropys(frame, "io.fits", "HDUList") and len(each.parts) > 1:
            raise ValueError(
                f"the list for {name} has files of several images: list one HDU of each"
            )
        like = each.labels if like is None else like
        pixels.append(each.pixels())
        headers.append(
            each.parts[0].cards if each.parts else cards_of(getattr(frame, "header", ""))
        )
    shape = _shape_of(pixels[0]) if pixels else ()
    if len({_native.scale_in_cards(each, shape) for each in headers if each}) > 1:
        raise ValueError(f"the images of {name} differ in the size or unit of their pixels")
    parts = _parts_of(on_host(pixels), name)
    return [parts[0]._replace(cards=headers[0])] if headers and headers[0] else parts
