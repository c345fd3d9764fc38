import subprocess

import pytest

from tests.support import BUILD, ROOT


def output_of(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.mark.unsanitized
@pytest.mark.skipif(not (BUILD / "CMakeCache.txt").exists(), reason="needs the build tree")
def test_an_outside_project_builds_against_the_installed_library(tmp_path):
    prefix, build = tmp_path / "prefix", tmp_path / "build"
    output_of("cmake", "--install", BUILD, "--prefix", prefix)
    assert output_of(prefix / "bin/etendue", "--version").startswith("etendue ")
    source = ROOT / "tests/consumer"
    output_of("cmake", "-GNinja", "-S", source, "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}")
    output_of("cmake", "--build", build)
    assert output_of(build / "consumer") == "-0.8\n"
