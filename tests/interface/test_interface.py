"""What a release offers, every later one offers too."""

import numpy as np
import pytest
from astropy.io import fits
from numpy.testing import assert_allclose

from tests.interface import surface
from tests.reference import subtract as twin


@pytest.mark.parametrize("name", surface.SURFACES)
def test_the_interface_is_as_pinned(name):
    pinned = (surface.HERE / f"{name}.txt").read_text().splitlines()
    found = list(surface.SURFACES[name]())
    assert [line for line in pinned if line not in found] == [], "users' programs rely on these"
    assert found == pinned, "pin additions with `python -m tests.interface.surface`"


def test_declarations_are_found_and_private_ones_are_not():
    code = (
        "namespace a { enum class E { x, y }; int f(B b = {}); namespace detail { int g(); } "
        "class C { public: C() : v({1}) {} V v = {1}; int h() const { return 1; } "
        "private: int p; }; }"
    )
    assert list(surface.declarations(code, "file")) == [
        "file: enum class E: x",
        "file: enum class E: y",
        "file: int f(B b = {})",
        "file: class C",
        "C: C()",
        "C: V v = {1}",
        "C: int h() const",
    ]


def test_a_kernel_saved_in_layout_1(cli, tmp_path, device):
    """`etendue subtract` wrote this file from generated stars. It must never be made anew."""
    saved = surface.HERE / "kernel_version_1.fits"
    coefficients, header = fits.getdata(saved, "KERNEL", header=True)
    assert (header["KERNVER"], len(coefficients)) == (1, 3)
    background = [header[f"KERNBG{term}"] for term in range(6)]
    image = np.random.default_rng(0).normal(150, 30, (header["KERNNY"], header["KERNNX"]))
    fits.writeto(tmp_path / "in.fits", image)
    cli("convolve", "in.fits", "--kernel", saved, "-o", "out.fits", "--device", device)
    expected = twin.convolve(image, coefficients, background)
    assert_allclose(fits.getdata(tmp_path / "out.fits"), expected, rtol=1e-5)
