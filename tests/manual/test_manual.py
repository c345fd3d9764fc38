"""Runs every example in the README, in docs/ and in the commands' help.

A page's blocks run in order, in a folder that holds the files of inputs.py. Slurm's commands are
the stand-ins in bin/. tests/slow runs the blocks that build or install Etendue, and
tests/base/test_install.py those in C++ and CMake.
"""

import re
import shutil

import pytest

from tests.manual.examples import run_examples, run_shell
from tests.manual.pages import PAGES, anchors_of, prose_of
from tests.support import ROOT

pytestmark = pytest.mark.unsanitized


@pytest.mark.parametrize("page", sorted(PAGES))
def test_the_examples_run(page, example_files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(example_files, tmp_path / "page"))
    run_examples(page)


@pytest.mark.parametrize("page", [*sorted(PAGES), "CHANGELOG.md"])
def test_links_lead_somewhere_and_no_command_escapes_a_fence(page):
    prose = prose_of(page)
    assert not re.findall(r"(?m)^ {4,}etendue .*", prose)
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = (ROOT / page).parent / name if name else ROOT / page
        assert target.exists(), name
        assert not anchor or anchor in anchors_of(target), f"{name}#{anchor}"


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
