"""`ridges` on a Dask array, once its job has checked it."""

from functools import partial
from typing import Any

import numpy as np

from . import _native
from ._chunks import Chunks, Own, TaskSettings, lazy_frames
from ._dask_missing import mended
from ._job import Call

_MAPS = ("", "angle", "sigma", "tilt")  # In the order of the extension's arguments.


def _survey(settings: TaskSettings, own: Own, image: Any) -> Any:
    box = [n for side in own[1:] for n in (side.start, side.stop - side.start)]
    return _native.survey_ridges(image, *settings.for_native(), box)


def _fill(settings: TaskSettings, maps: dict[str, Any], image: Any, gammas: Any) -> None:
    known = [] if gammas is None else gammas.ravel().tolist()
    _native.map_ridges(image, *settings.for_native(), known, [maps.get(name) for name in _MAPS])


def ridges(call: Call, names: list[str], layout: dict[str, Any]) -> dict[str, Any]:
    """A volume has `depth` planes, which lie `stride` frames apart. Its chunks have them all."""
    depth, stride = layout["depth"], layout["stride"]
    settings = TaskSettings.of(call, volume=depth > 1, aspect=layout["aspect"])
    del settings.options["planes"]
    frames = mended(call, lazy_frames(call.array("image")))
    if depth == 1:
        return _maps(settings, names, frames)
    order = np.arange(len(frames)).reshape(-1, depth, stride).swapaxes(1, 2).ravel()
    volumes = (frames[order] if stride > 1 else frames).rechunk({0: depth, 1: "auto", 2: "auto"})
    maps = _maps(settings, names, volumes)
    return {name: each[order.argsort()] if stride > 1 else each for name, each in maps.items()}


def _maps(settings: TaskSettings, names: list[str], frames: Any) -> dict[str, Any]:
    chunks = Chunks(frames, _native.ridge_reach(settings.options))
    image, gammas = chunks.with_halo(frames), None
    if settings.options["method"].lower() == "frangi" and settings.options["gamma"] is None:
        gammas = chunks.largest(partial(_survey, settings), float, image)
    return chunks.fill(partial(_fill, settings), names, image, gammas)
