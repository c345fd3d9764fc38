"""Pairs of star fields with known seeing, flux scale and noise."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from astropy.io import fits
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


def added(pair: Pair, sources: NDArray[Any], fwhm: float = 4, seed: int = 0) -> NDArray[Any]:
    """The science image with these rows of x, y and flux in it, and their noise."""
    light = render(pair.science.shape, sources, fwhm, 0.08)
    noise = np.random.default_rng(seed).standard_normal(light.shape, np.float32)
    return pair.science + light + np.sqrt(light / CARDS["science_gain"]) * noise  # type: ignore[no-any-return]


def grid_of_sources(shape: tuple[int, int], step: int, seed: int = 0) -> NDArray[Any]:
    """Rows of x, y and flux, about `step` pixels apart."""
    rng = np.random.default_rng(seed)
    places = np.mgrid[35 : shape[1] - 35 : step, 35 : shape[0] - 35 : step].reshape(2, -1).T
    flux = 10 ** rng.uniform(3.2, 4.6, len(places))
    return np.column_stack([places + rng.uniform(-4, 4, places.shape), flux])


def turned_reference(
    pair: Pair, shape: tuple[int, int], degrees: float, scale: float = 1.03, seed: int = 1
) -> NDArray[Any]:
    """Another reference of the same stars, turned about the middle, scaled and shifted."""
    z = (pair.stars[:, :2] - np.array(pair.science.shape[::-1]) / 2) @ [1, 1j]
    z = z * scale * np.exp(1j * np.radians(degrees)) + complex(
        shape[1] / 2 + 9.3, shape[0] / 2 - 5.6
    )
    inside = (z.real >= 0) & (z.imag >= 0) & (z.real < shape[1]) & (z.imag < shape[0])
    image = render(shape, np.c_[z.real, z.imag, pair.stars[:, 2]][inside], 2.8 * scale) + 150
    noise = np.random.default_rng(seed).standard_normal(shape, np.float32)
    return image + np.sqrt(image / CARDS["reference_gain"]) * noise  # type: ignore[no-any-return]


def sky_header(middle: tuple[float, float], degrees: float, scale: float) -> Any:
    """A WCS with a slight SIP distortion, for an image turned as `turned_reference` turns it."""
    cos, sin = 1e-4 / scale * np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
    cards = {"CTYPE1": "RA---TAN-SIP", "CTYPE2": "DEC--TAN-SIP", "CRVAL1": 10.0, "CRVAL2": -40.0}
    cards |= {"CRPIX1": middle[0] + 1, "CRPIX2": middle[1] + 1}
    cards |= {"CD1_1": -cos, "CD1_2": -sin, "CD2_1": -sin, "CD2_2": cos}
    return fits.Header(cards | {"A_ORDER": 2, "B_ORDER": 2, "A_2_0": 1e-8, "B_0_2": 1e-8})
