"""Runs every example in the README, in docs/ and in the commands' help.

A page's blocks run in order, in a folder that holds the files of inputs.py. Slurm's commands are
the stand-ins in bin/. tests/slow runs the blocks that build or install Etendue, and
tests/base/test_install.py those in C++ and CMake.
"""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import etendue
from tests.manual.inputs import arrays, write_files
from tests.manual.pages import PAGES, blocks_of, prose_of
from tests.support import PROGRAM, ROOT

pytestmark = pytest.mark.unsanitized
NOT_CODE = {"text", "json"}


@pytest.fixture(scope="session")
def example_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    write_files(folder)
    return folder


def run_shell(code, folder):
    path = [Path(__file__).parent / "bin", PROGRAM.parent, Path(sys.executable).parent]
    environment = {**os.environ, "PATH": os.pathsep.join([*map(str, path), os.environ["PATH"]])}
    # Open MPI refuses root, and more ranks than there are cores.
    environment |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    environment |= {"OMPI_MCA_rmaps_base_oversubscribe": "1"}
    command = ["bash", "-euo", "pipefail", "-c", code]
    done = subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, f"{code}\n{done.stderr}"


def lacks_a_card(code):
    """An example with CuPy or PyTorch runs only where they are installed."""
    libraries = re.findall(r"(?m)^import (cupy|torch)\b", code)
    return not all(map(importlib.util.find_spec, libraries))


@pytest.mark.parametrize("page", sorted(PAGES))
def test_the_examples_run(page, example_files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(example_files, tmp_path / "page"))
    names = {"__name__": "__main__", "etendue": etendue, "np": np, **arrays()}
    for block in blocks_of(page):
        if block.language == "sh":
            if not block.builds:
                run_shell(block.code, ".")
        elif block.language == "python":
            code = compile(block.code, block.place, "exec")
            if not lacks_a_card(block.code):
                exec(code, names)
        elif block.language in ("cpp", "cmake"):
            assert page == "docs/usage.md", f"{block.place} is built by no test"
        else:
            assert block.language in NOT_CODE, f"{block.place} is in no known language"


@pytest.mark.parametrize("page", sorted(PAGES))
def test_links_lead_somewhere_and_no_command_escapes_a_fence(page):
    prose = prose_of(page)
    assert not re.findall(r"(?m)^ {4,}etendue .*", prose)
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", prose):
        assert (ROOT / page).parent.joinpath(target).exists(), target


def test_each_command_has_an_example_that_runs(cli, example_files, tmp_path):
    commands = re.findall(r"(?m)^  (\w+) ", cli("--help").stdout.split("Subcommands:")[1])
    assert {"rht", "hog", "subtract", "curvature", "despeckle"} <= set(commands)
    folder = shutil.copytree(example_files, tmp_path / "help")
    # `convolve` reads what `subtract` writes.
    for command in sorted(commands, key=lambda name: name == "convolve"):
        example = cli(command, "--help").stdout.split("Example:\n")[1]
        assert f"etendue {command}" in example
        own = shutil.copytree(folder, tmp_path / command) if command != "subtract" else folder
        run_shell(example, own)
