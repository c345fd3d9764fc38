"""What can be checked of installing without a new build. tests/slow has the rest."""

import ast
import inspect
import subprocess
import sys

import numpy as np
import pytest
from astropy.io import fits

import etendue
from tests.manual.pages import blocks_of
from tests.support import BUILD, ROOT

pytestmark = [
    pytest.mark.unsanitized,
    pytest.mark.skipif(not (BUILD / "CMakeCache.txt").exists(), reason="needs the build tree"),
]


def output_of(*command, cwd=None):
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def test_the_manuals_project_builds_against_the_installed_library(tmp_path):
    prefix, build = tmp_path / "prefix", tmp_path / "build"
    output_of("cmake", "--install", BUILD, "--prefix", prefix)
    assert output_of(prefix / "bin/etendue", "--version").startswith("etendue ")
    pages = "tests/interface/examples_0_1/usage.md", "docs/usage.md"
    code = dict.fromkeys((b.language, b.code) for page in pages for b in blocks_of(page))
    projects = [text for language, text in code if language == "cmake"]
    programs = [text for language, text in code if language == "cpp"]
    fits.writeto(tmp_path / "map.fits", np.eye(101))
    for project, program, printed in zip(
        projects, programs, ["-0.8\n", "101 x 101\n"], strict=True
    ):
        (tmp_path / "CMakeLists.txt").write_text(project)
        (tmp_path / "main.cpp").write_text(program)
        output_of("cmake", "-GNinja", "-S", tmp_path, "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}")
        output_of("cmake", "--build", build, "--clean-first")
        assert output_of(build / "app", cwd=tmp_path) == printed


def test_missing_dependencies_are_named_with_their_packages(tmp_path):
    command = ["cmake", "-GNinja", "-S", ROOT, "-B", tmp_path]
    command += [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("fmt", "TIFF")]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode != 0
    assert "apt install libfmt-dev libtiff-dev" in " ".join(done.stderr.split())


def test_the_stubs_name_and_type_every_keyword(tmp_path):
    output_of(sys.executable, ROOT / "python/write_stubs.py", BUILD / "python/etendue", tmp_path)
    nodes = [node for stub in tmp_path.iterdir() for node in ast.parse(stub.read_bytes()).body]
    stubs = {node.name: node.args for node in nodes if isinstance(node, ast.FunctionDef)}
    for name, function in inspect.getmembers(etendue, lambda f: hasattr(f, "__wrapped__")):
        arguments = stubs[name].args + stubs[name].kwonlyargs
        assert [a.arg for a in arguments] == list(inspect.signature(function).parameters)
        assert all(argument.annotation for argument in arguments)
    assert "thresh: float=0.7" in ast.unparse(stubs["rht"])
