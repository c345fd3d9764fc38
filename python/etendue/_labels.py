"""xarray's labels. Pixels are taken by position, so labels that say otherwise are refused."""

import sys
from collections.abc import Iterable
from typing import Any

_FRAME_AXES = {"x", "y", "lon", "lat", "longitude", "latitude", "ra", "dec"}


def check_labels(arguments: Iterable[Any]) -> None:
    """Raise ValueError if a DataArray's frames are not its last two axes, or are turned or
    mirrored against those of another."""
    kind = getattr(sys.modules.get("xarray"), "DataArray", ())
    if not kind:
        return
    spread = (each for a in arguments for each in (a if isinstance(a, list | tuple) else [a]))
    arrays = [each.squeeze() for each in spread if isinstance(each, kind)]
    images = [each for each in arrays if each.ndim >= 2]
    for image in images:
        named = [dim for dim in image.dims if str(dim).lower() in _FRAME_AXES]
        if len(named) == 2 and set(named) != set(image.dims[-2:]):
            raise ValueError(
                f"the last two of the dimensions {image.dims} would be taken for a frame: "
                f"pass array.transpose(..., {named[0]!r}, {named[1]!r})"
            )
        _require_same_way_up(images[0], image)


def _require_same_way_up(first: Any, other: Any) -> None:
    if first.dims[-2:] == other.dims[-2:][::-1]:
        raise ValueError(
            f"one array has the dimensions {first.dims} and another {other.dims}: transpose one"
        )
    for dim in set(first.dims[-2:]) & set(first.indexes) & set(other.indexes):
        one, two = first.indexes[dim], other.indexes[dim]
        if (one[0] < one[-1]) != (two[0] < two[-1]):
            raise ValueError(
                f"{dim!r} rises in one array and falls in another: use sortby({dim!r})"
            )
