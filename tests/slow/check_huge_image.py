"""python -m tests.slow.check_huge_image [--device=D]

Takes an image of more than 2^31 pixels through `etendue curvature`, and checks every pixel of the
result. It needs 11 GB in $TMPDIR.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from astropy.io import fits

from tests.reference import curvature as twin
from tests.support import peak_memory

# The image repeats a patch with prime sides, so a wrapped index cannot land on an equal pixel.
PATCH = np.random.default_rng(0).integers(0, 256, (101, 103), np.uint8)
HEIGHT, WIDTH = 460 * 101, 452 * 103
MEMORY = 1 << 30


def stretched(small):
    """Three patches side by side, with the middle one repeated to fill the width."""
    left, middle, right = np.hsplit(small, 3)
    return np.hstack([left, np.tile(middle, WIDTH // 103 - 2), right])


def main():
    assert HEIGHT * WIDTH > 2**31
    small = np.tile(PATCH, (3, 3))
    top, middle, bottom = np.vsplit(stretched(twin.curvature(small, sigma=2)["mean"]), 3)
    with tempfile.TemporaryDirectory() as name:
        image = np.lib.format.open_memmap(Path(name, "in.npy"), "w+", np.uint8, (HEIGHT, WIDTH))
        image.reshape(-1, 101, WIDTH)[:] = stretched(small)[:101]
        del image
        words = f"curvature in.npy --sigma 2 --memory {MEMORY} -o out.fits".split()
        peak = peak_memory(*words, *sys.argv[1:], cwd=name)
        with fits.open(Path(name, "out.fits")) as hdus:
            assert hdus[0].shape == (HEIGHT, WIDTH)
            bands = hdus[0].data.reshape(-1, 101, WIDTH)
            pairs = [(bands[0], top), (bands[1], middle), (bands[-1], bottom)]
            error = np.max([np.abs(found - wanted).max() for found, wanted in pairs])
            assert all(np.array_equal(band, bands[1]) for band in bands[2:-1])
    error /= np.abs(middle).max()
    print(f"{HEIGHT * WIDTH} pixels, largest error {error:.1e} of the range, {peak >> 20} MiB held")
    assert error < 1e-4 and peak < MEMORY


if __name__ == "__main__":
    main()
