"""Make a sky with filaments in it, run `etendue rht` on it, and leave a picture.

Usage: demo.py PROGRAM FOLDER
"""

import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
from astropy.io import fits
from numpy.typing import NDArray
from scipy import ndimage

SIDE = 1000


def make_sky(rng: np.random.Generator) -> NDArray[np.float32]:
    """Strands that follow a winding field, over clouds and noise."""
    strands = np.zeros((SIDE, SIDE))
    y, x = rng.uniform(0, SIDE, (2, 160))
    brightness = rng.uniform(0.5, 2, y.shape)
    for step in np.linspace(0, np.pi, 400):
        angle = 0.9 * np.sin(x / 170) + 1.1 * np.cos(y / 230)
        y, x = (y + 0.7 * np.cos(angle)) % SIDE, (x - 0.7 * np.sin(angle)) % SIDE
        np.add.at(strands, (y.astype(int), x.astype(int)), brightness * np.sin(step))
    clouds = 25 * ndimage.gaussian_filter(rng.normal(size=strands.shape), 40)
    sky = ndimage.gaussian_filter(strands, 1.6) + clouds + rng.normal(0, 0.08, strands.shape)
    return np.asarray(sky, np.float32)


def main(program: str, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    sky, result, picture = (str(folder / name) for name in ("sky.fits", "rht.fits", "rht.png"))
    fits.writeto(sky, make_sky(np.random.default_rng(1)), overwrite=True)
    command = [program, "rht", sky, "-o", result, "--preview", picture, "--force"]
    print("$", shlex.join(command), flush=True)
    subprocess.run(command, check=True)
    print(f"Open {picture} to see the filaments, coloured by angle.")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
