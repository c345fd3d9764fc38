"""Pairs of star fields with known seeing, flux scale and noise."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

SCALE = 0.7
CARDS: dict[str, Any] = {"science_gain": 1.5, "reference_gain": 6.0}
HALF = 15


@dataclass
class Pair:
    science: NDArray[Any]
    reference: NDArray[Any]
    stars: NDArray[Any]
    """x, y and flux in the reference, the brightest first."""


def render(
    shape: tuple[int, int], stars: NDArray[Any], fwhm: float, slope: float = 0, twin: float = 0
) -> NDArray[Any]:
    """Moffat stars that widen by `slope` towards +x, each in two parts `twin` pixels apart."""
    image = np.zeros((shape[0] + 2 * HALF, shape[1] + 2 * HALF), np.float32)
    offsets = np.arange(-HALF, HALF + 1.0)
    for x, y, flux in stars:
        alpha = 1.15 * fwhm * (1 + slope * (2 * x / shape[1] - 1))
        dx, dy = offsets - x % 1, offsets[:, None] - y % 1
        star = sum(
            (1 + ((dx - shift) ** 2 + (dy - shift / 2) ** 2) / alpha**2) ** -4.0
            for shift in {-twin / 2, twin / 2}
        )
        image[int(y) :, int(x) :][: len(offsets), : len(offsets)] += flux * star / np.sum(star)
    return image[HALF:-HALF, HALF:-HALF]


def star_pair(
    shape: tuple[int, int] = (300, 340),
    count: int = 120,
    seed: int = 0,
    fwhm: tuple[float, float] = (4.0, 2.8),
    twin: float = 0,
) -> Pair:
    """`fwhm` is that of the science image and of the reference."""
    rng = np.random.default_rng(seed)
    flux = np.sort(np.minimum(2000 * rng.uniform(size=count) ** -1.5, 4e5))[::-1]
    stars = np.column_stack([rng.uniform(0, shape[::-1], (count, 2)), flux])
    sky = np.linspace(480, 520, shape[1], dtype=np.float32)
    science = SCALE * render(shape, stars, fwhm[0], 0.08, twin) + sky
    reference = render(shape, stars, fwhm[1]) + 150
    for image, gain in zip((science, reference), CARDS.values(), strict=True):
        image += np.sqrt(image / gain) * rng.standard_normal(shape, np.float32)
    return Pair(science, reference, stars)


def boxes(image: NDArray[Any], positions: NDArray[Any], half: int = 5) -> NDArray[Any]:
    """The square about each (x, y), with NaN outside the image."""
    padded = np.pad(image, half + 1, constant_values=np.nan)
    corners = np.round(positions[:, :2]).astype(int) + 1
    return np.array([padded[y : y + 2 * half + 1, x : x + 2 * half + 1] for x, y in corners])


def deviation_on_stars(result: Any, pair: Pair) -> float:
    """Of the difference over its own noise, on the stars above 20000."""
    pulls = boxes(result.difference / np.sqrt(result.variance), pair.stars[pair.stars[:, 2] > 2e4])
    return float(np.sqrt(np.nanmean(pulls**2)))
