"""Redraws docs/pictures from the previews of generated scenes. It needs `etendue` on the path."""

import os
import subprocess
import tempfile
from pathlib import Path

import healpy
import numpy as np
import tifffile
from astropy.io import fits
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

PICTURES = Path(__file__).resolve().parent.parent / "docs/pictures"

# These follow `etendue demo`, which leaves the other previews and the exposures.
COMMANDS = {
    "sphere": "rht allsky.fits -w 20deg --fwhm 6deg",
    "ridges": "ridges fibres.tif --sigmas 1,2,4",
    "curvature": "curvature scan.tif --kind mean,gaussian --sigma 2",
    "coadd": "coadd nights/",
    "align": "align nights/00.fits turned.fits",
}

# The width of each page's picture.
WIDTHS = {
    "rht.jpg": 520,
    "sphere.jpg": 720,
    "ridges.jpg": 460,
    "hog.jpg": 600,
    "subtract.jpg": 765,
    "lightcurve.png": 1640,
    "coadd.jpg": 720,
    "align.jpg": 440,
    "blobs.jpg": 600,
    "curvature.jpg": 800,
    "normalize.jpg": 800,
}

# The README's picture: rows of previews, each cut to the fractions (left, top, right, bottom).
WHOLE = (0.0, 0.0, 1.0, 1.0)
OVERVIEW: list[dict[str, tuple[float, ...]]] = [
    {"rht": WHOLE, "sphere": WHOLE, "hog": WHOLE},
    {"subtract": (0, 0, 1, 0.52), "lightcurve": (0, 0, 0.46, 1)},
    {"blobs": (0, 0, 0.5, 0.5), "ridges": WHOLE, "curvature": (0, 0, 0.5, 1), "normalize": WHOLE},
]
OVERVIEW_WIDTH = 1100
GAP = 8
CAPTION_HEIGHT = 26


def write_all_sky(dice: np.random.Generator) -> None:
    """Arcs of small circles, over a bright galactic plane."""
    nside = 64
    places = np.array(healpy.pix2vec(nside, np.arange(12 * nside**2)))
    sky = 3 * np.exp(-((places[2] / 0.5) ** 2)) + dice.normal(0, 0.15, places.shape[1])
    for _ in range(45):
        pole, middle = (v / np.linalg.norm(v) for v in dice.normal(size=(2, 3)))
        across = np.arccos(pole @ places) - np.arccos(pole @ middle)
        sky += 2 * np.exp(-((across / 0.018) ** 2) + (middle @ places - 1) / 0.12)
    healpy.write_map("allsky.fits", sky, dtype=np.float32)


def write_fibres(dice: np.random.Generator) -> None:
    """Bent fibres of several widths, under uneven light."""
    y, x = np.indices((400, 400))
    light = 100 + 400 * np.exp(-((x - 280) ** 2 + (y - 150) ** 2) / 140**2)
    for width in np.linspace(0.9, 3, 16):
        radius, turn = dice.uniform(200, 700), dice.uniform(0, 2 * np.pi)
        centre = dice.uniform(40, 360, 2) + radius * np.array([np.cos(turn), np.sin(turn)])
        across = np.hypot(x - centre[0], y - centre[1]) - radius
        light += 110 * np.exp(-0.5 * (across / width) ** 2)
    tifffile.imwrite("fibres.tif", dice.poisson(light).astype(np.uint16))


def write_surface(dice: np.random.Generator) -> None:
    """Bumps and pits on a tilted, rippled plate, with 0.1 um pixels."""
    y, x = np.indices((400, 400))
    height = 0.01 * x + 0.12 * np.sin((x + 0.5 * y) / 14)
    for row, column in np.ndindex(4, 4):
        cx, cy = 100 * np.array([column, row]) + dice.uniform(30, 70, 2)
        width = dice.uniform(9, 16)
        bump = np.exp(-0.5 * ((x - cx) ** 2 + (y - cy) ** 2) / width**2)
        height += dice.choice([-1, 1]) * 0.06 * width * bump
    height += dice.normal(0, 0.001, height.shape)
    scan = height.astype(np.float32)
    tifffile.imwrite("scan.tif", scan, imagej=True, resolution=(10, 10), metadata={"unit": "um"})


def write_exposures() -> None:
    """Turns the demo's template, and gives one of its nights a satellite's trail."""
    template = fits.getdata("template.fits").astype(np.float32)
    fits.writeto("turned.fits", ndimage.rotate(template, 20, reshape=False, cval=np.nan))
    with fits.open("nights/05.fits", mode="update", checksum=True) as night:
        y, x = np.indices(night[0].data.shape)
        night[0].data += 2000 * np.exp(-0.5 * ((y - 0.4 * x - 150) / 1.5) ** 2)


def draw_previews() -> None:
    subprocess.run(["etendue", "demo", "."], check=True)
    dice = np.random.default_rng(0)
    write_all_sky(dice)
    write_fibres(dice)
    write_surface(dice)
    write_exposures()
    for name, command in COMMANDS.items():
        files = ["-o", f"{name}.fits", "--preview", f"{name}.png"]
        subprocess.run(["etendue", *command.split(), *files], check=True)


def preview(name: str, part: tuple[float, ...] = WHOLE) -> Image.Image:
    picture = Image.open(f"{name}.png").convert("RGB")
    left, top, right, bottom = np.multiply(part, picture.size * 2)
    return picture.crop((left, top, right, bottom))


def scaled(picture: Image.Image, factor: float) -> Image.Image:
    size = round(picture.width * factor), round(picture.height * factor)
    return picture.resize(size, Image.Resampling.LANCZOS)


def overview() -> Image.Image:
    """Each row's previews are as high as makes them fill the width."""
    sheet = Image.new("RGB", (OVERVIEW_WIDTH, 2 * OVERVIEW_WIDTH), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(17)
    top = 0
    for row in OVERVIEW:
        pictures = {name: preview(name, part) for name, part in row.items()}
        room = OVERVIEW_WIDTH - GAP * (len(row) - 1)
        height = int(room / sum(p.width / p.height for p in pictures.values()))
        left = 0
        for name, picture in pictures.items():
            panel = scaled(picture, height / picture.height)
            pen.text((left + 2, top + 3), name.replace("sphere", "rht, HEALPix"), "black", font)
            sheet.paste(panel, (left, top + CAPTION_HEIGHT))
            left += panel.width + GAP
        top += CAPTION_HEIGHT + height
    return sheet.crop((0, 0, OVERVIEW_WIDTH, top))


def save(picture: Image.Image, path: Path) -> None:
    if path.suffix == ".png":
        picture.save(path, optimize=True)
    else:
        picture.save(path, quality=72, subsampling=0, optimize=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        draw_previews()
        for name, width in WIDTHS.items():
            picture = preview(Path(name).stem)
            save(scaled(picture, width / picture.width), PICTURES / name)
        save(overview(), PICTURES / "overview.jpg")


if __name__ == "__main__":
    main()
