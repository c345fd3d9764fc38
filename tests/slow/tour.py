"""Runs the five families of an installed Etendue, from the command line and then from Python.

It needs only NumPy. Run it in an empty folder, with the environment's programs on the PATH.
"""

import subprocess
import sys

import numpy as np
from numpy.testing import assert_allclose

import etendue
from etendue import read

assert etendue.__file__.startswith(sys.prefix), etendue.__file__
subprocess.run(["etendue", "devices"], check=True)
subprocess.run(["etendue", "demo", "."], check=True)

found = etendue.rht(read("sky.fits"))
assert_allclose(found.backprojection, read("rht.fits"), atol=1e-6)
found = etendue.hog(read("hi.fits"), read("co.fits"), ksz=4)
assert_allclose(found.V, read("hog.fits"), atol=1e-3)
found = etendue.subtract(read("science.fits"), read("reference.fits"))
assert_allclose(found.difference, read("difference.fits"), atol=0.5)
found = etendue.blobs(read("spots.tif"), max_sigma=12)
assert_allclose(found.x, np.loadtxt("spots.csv", delimiter=",", skiprows=1)[:, 0])
found = etendue.normalize(read("wheel.tif"), read("flat.tif"), read("dark.tif"), despeckle=True)
assert_allclose(found, read("transmission.tif"), atol=1e-5)

for name in ("copy.fits.gz", "copy.h5", "copy.npy", "copy.tif"):
    etendue.write(name, found)
    assert_allclose(read(name), found, rtol=0)
assert read("rht.png").ndim == 2
print("Python agrees with the command line.")
