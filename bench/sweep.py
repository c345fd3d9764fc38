"""Time against size and against each family's main parameter, from host arrays to host arrays."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from numpy.typing import NDArray

import etendue
from bench import curvature, harness, hog, neutron, rht, subtract
from bench.harness import Bench
from tests.subtract import scenes

Array = NDArray[Any]
Work = Callable[..., Array]

SIDES = (256, 511, 1024, 2047, 4096, 8191, 16384)
PLOT = harness.BUILD / "time-against-size.png"


@dataclass
class Family:
    name: str
    tiles: Callable[[], tuple[Array, ...]]
    """Inputs, to be repeated up to any size."""
    call: Work
    """Returns the numbers on which the back ends must agree."""
    tolerance: float
    parameter: str = ""
    values: tuple[int, ...] = ()


def convolve(image: Array, side: int = 7, **execution: Any) -> Array:
    return np.asarray(etendue.convolve(image, subtract.random_case((1, 1), side)[1], **execution))


def star_fields() -> tuple[Array, ...]:
    """With even sky and seeing, and no star at an edge, so that repeating them leaves no seam."""
    rng = np.random.default_rng(0)
    flux = np.minimum(2000 * rng.uniform(size=1000) ** -1.5, 4e5)
    stars = np.column_stack([rng.uniform(16, 1008, (len(flux), 2)), flux])
    return tuple(
        (rng.poisson(gain * (scenes.render((1024, 1024), stars, fwhm) + 300)) / gain).astype("f4")
        for fwhm, gain in zip((4.0, 2.8), scenes.CARDS.values(), strict=True)
    )


FAMILIES = (
    Family(
        "RHT",
        lambda: (rht.make_map(2048),),
        lambda a, **options: etendue.rht(a, **options).backprojection,
        2e-7,
        "wlen",
        (11, 31, 61, 63, 101, 151),
    ),
    Family(
        "HOG",
        lambda: hog.make_pair(2048, 2048),
        lambda a, b, sigma=2, **options: np.array(etendue.hog(a, b, sigma=sigma, **options).RVL),
        1e-4,
        "sigma",
        (1, 2, 4, 6, 8, 16),
    ),
    Family(
        "Convolution",
        lambda: hog.make_pair(2048, 2048)[:1],
        convolve,
        1e-4,
        "side",
        (5, 11, 21, 31, 51),
    ),
    Family(
        "Subtraction",
        star_fields,
        lambda a, b, **options: etendue.subtract(a, b, **scenes.CARDS, **options).difference,
        0.5,
    ),
    Family(
        "Curvature",
        lambda: (curvature.make_image(2048),),
        etendue.curvature,
        1e-4,
        "sigma",
        (1, 2, 4, 8, 16),
    ),
    Family("Despeckle", lambda: (neutron.make_frame(),), etendue.despeckle, 0),
)


def repeated(tiles: tuple[Array, ...], side: int) -> Iterator[Array]:
    for tile in tiles:
        copies = [-(-side // length) for length in tile.shape]
        yield np.ascontiguousarray(np.tile(tile, copies)[:side, :side])


def sample(result: Array) -> Array:
    return np.array(result[::7, ::7] if result.ndim else result, float)


def measure(bench: Bench, job: str, work: Work, tolerance: float) -> dict[str, float]:
    """Seconds on all cores and on the first GPU, once their results are seen to agree."""
    times: dict[str, float] = {}
    expected = None
    for device in ["cpu", *bench.gpus[:1]]:
        call = partial(work, device=device)
        start = time.perf_counter()
        result = sample(call())
        repeats = 5 if time.perf_counter() - start < 0.1 else 1
        expected = result if expected is None else expected
        # A threshold may fall either way for a value within rounding of it.
        assert np.mean(~np.isclose(result, expected, 0, tolerance, equal_nan=True)) < 1e-4, job
        times[device] = harness.seconds(call, repeats, warm=False)
        note = ""
        if device != "cpu":
            note = f"kernels {sum(harness.kernel_milliseconds(call, 1, warm=False).values()):.3g}"
        bench.row(f"{job}, {device}", 1e3 * times[device], "ms", note=note)
    return times


def plot(curves: dict[str, list[dict[str, float]]]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 5.2), dpi=90, layout="constrained")
    panels = figure.subplots(2, 3, sharex=True, sharey=True)
    for panel, (name, times) in zip(panels.flat, curves.items(), strict=True):
        for device in times[0]:
            panel.loglog(SIDES, [1e3 * each[device] for each in times], "o-", label=device)
        panel.set_title(name)
        panel.set_xticks(SIDES[::2], map(str, SIDES[::2]))
        panel.minorticks_off()
        panel.grid(alpha=0.3)
    panels[0, 0].legend()
    figure.supxlabel("Side of the image, pixels")
    figure.supylabel("Host arrays to host arrays, ms")
    figure.savefig(PLOT)
    print(f"The plot is {PLOT}")


def first_run_rows(bench: Bench) -> None:
    with harness.ram_disk() as folder:
        source, output = Path(folder, "in.fits"), Path(folder, "out.fits")
        fits.writeto(source, rht.make_map(2048))
        for device in bench.gpus:
            with tempfile.TemporaryDirectory() as cache:
                # NVIDIA's driver keeps a cache of its own.
                empty = {**os.environ, "ETENDUE_CACHE_DIR": cache, "CUDA_CACHE_PATH": cache}
                work = partial(
                    harness.command, "rht", source, "-fo", output, "--device", device, env=empty
                )
                for state in ("cold", "warm"):
                    taken = harness.seconds(work, 1, warm=False)
                    bench.row(f"etendue rht 2048², {state} kernel cache, {device}", taken, "s")


def run(bench: Bench) -> None:
    curves = {}
    for family in FAMILIES:
        tiles = family.tiles()
        curves[family.name] = [
            measure(
                bench,
                f"{family.name} {side}²",
                partial(family.call, *repeated(tiles, side)),
                family.tolerance,
            )
            for side in SIDES
        ]
        inputs = tuple(repeated(tiles, 4096))
        for value in family.values:
            work = partial(family.call, *inputs, **{family.parameter: value})
            job = f"{family.name} 4096², {family.parameter} {value}"
            measure(bench, job, work, family.tolerance)
    plot(curves)
    first_run_rows(bench)
