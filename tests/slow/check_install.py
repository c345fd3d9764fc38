"""Installs the last commit in each way that the manual gives. `make test-slow` runs this, as root.

Each test builds Etendue. If ccache is installed they share its cache, in the fresh root too.
"""

import os
import re
import shlex
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

from tests.manual.pages import PAGES, blocks_of
from tests.support import ROOT

PYTHON = "/usr/bin/python3"  # Debian's, which the fresh roots have too.
TOUR = Path(__file__).with_name("tour.py")
BLOCKS = [block for page in sorted(PAGES) for block in blocks_of(page) if block.builds]


def take(words):
    """The manual's block that has these words, which leaves `BLOCKS`."""
    (block,) = (block for block in BLOCKS if words in block.code)
    BLOCKS.remove(block)
    return block.code


TWO_COMMANDS, WHEEL, GIT_URL = take("make demo"), take("make wheel"), take("git+file")
CONDA = take("environment.yml")


def ccache_settings(base):
    if not shutil.which("ccache"):
        return {}
    cache = subprocess.check_output(["ccache", "--get-config", "cache_dir"], text=True).strip()
    return {
        "CCACHE_DIR": cache,
        "CCACHE_BASEDIR": str(base),
        "CCACHE_NOHASHDIR": "1",
        "CMAKE_C_COMPILER_LAUNCHER": "ccache",
        "CMAKE_CXX_COMPILER_LAUNCHER": "ccache",
    }


def shell(code, **keywords):
    subprocess.run(["bash", "-euxo", "pipefail", "-c", code], check=True, **keywords)


class Home:
    """A new user's folder, with a clone and a new virtual environment that is active."""

    def __init__(self, folder):
        self.folder = folder
        shell(f"git clone -q {ROOT} etendue; {PYTHON} -m venv venv; mkdir tmp tour", cwd=folder)
        self.environment = {
            **os.environ,
            **ccache_settings(folder),
            "HOME": str(folder),
            "TMPDIR": str(folder / "tmp"),
            "PATH": f"{folder}/venv/bin:{os.environ['PATH']}",
        }

    def run(self, code, where):
        shell(code, cwd=self.folder / where, env=self.environment)

    def take_the_tour(self):
        self.run("rm -rf etendue", ".")
        self.run(f"python {TOUR}", "tour")


class Root:
    """Debian 12 with only its essential packages, and `packages`."""

    def __init__(self, folder, packages):
        self.folder = folder
        shell(f"debootstrap --variant=minbase bookworm {folder} >/dev/null")
        trusted = "usr/local/share/ca-certificates"
        shutil.copytree(f"/{trusted}", folder / trusted, dirs_exist_ok=True)
        self.run(f"apt-get update -qq; apt-get install -qq --no-install-recommends {packages}")

    def run(self, code, **settings):
        mounts = f"mount -t proc proc {self.folder}/proc; mount --rbind /dev {self.folder}/dev"
        mounts += f"; mount -t sysfs -o ro sys {self.folder}/sys"  # PoCL reads the CPU's layout.
        if cache := settings.get("CCACHE_DIR"):
            mounts += f"; mount --mkdir --bind {cache} {self.folder}{cache}"
        settings |= {"HOME": "/root", "PATH": "/usr/sbin:/usr/bin", "LANG": "C.UTF-8"}
        inner = ["chroot", str(self.folder), "env", "-i", *map("=".join, settings.items())]
        inner += ["bash", "-euxo", "pipefail", "-c", code]
        outer = f"{mounts}; exec {shlex.join(inner)}"
        subprocess.run(["unshare", "--mount", "bash", "-ec", outer], check=True)


@pytest.fixture(scope="module")
def wheel_and_home(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("wheel"))
    home.run(WHEEL, "etendue")
    home.run("build-wheel/env/bin/auditwheel show dist/*.whl >../audit.txt", "etendue")
    (built,) = home.folder.glob("etendue/dist/*.whl")
    return Path(shutil.move(built, home.folder)), home


def test_the_wheel_needs_no_more_than_red_hat_8_has(wheel_and_home):
    audit = " ".join((wheel_and_home[1].folder / "audit.txt").read_text().split())
    assert 'consistent with the following platform tag: "manylinux_2_28_x86_64"' in audit


def test_the_wheel_runs_every_family_and_finds_the_compiler_of_its_extra(wheel_and_home):
    wheel, home = wheel_and_home
    home.take_the_tour()
    probe = (
        "import etendue, sys; etendue._native.nvrtc_report('engine/kernels/pad.cl', "
        "{'FROM': 'float', 'TO': 'float', 'GROUP': '128', 'ROWS': '8'}, 90); "
        "assert any('libnvrtc' in line and sys.prefix in line for line in open('/proc/self/maps'))"
    )
    # Releases that the system has would be found too.
    home.run(f"unshare --mount sh -ec {shlex.quote(without_toolkit(probe))}", "tour")
    names = zipfile.ZipFile(wheel).namelist()
    assert not [name for name in names if re.search("jbig|libmpi|curl|ssl|tls|krb", name)]
    assert wheel.name.endswith("manylinux_2_28_x86_64.whl")
    assert "etendue/_rht.pyi" in names
    assert any("licenses/bundled/wcslib/" in name for name in names)


def without_toolkit(python):
    hide = "mount --bind /dev/null /etc/ld.so.cache"
    return f"{hide}; env -u LD_LIBRARY_PATH python -c {shlex.quote(python)}"


def test_a_type_checker_sees_the_wheels_keywords(wheel_and_home):
    _, home = wheel_and_home
    (home.folder / "tmp/use.py").write_text(
        "import etendue\n"
        "etendue.rht(etendue.read('a.fits'), wlen=11).backprojection.max()\n"
        "etendue.rht([[0]], thresh='high')  # type: ignore[arg-type]\n"
        "etendue.despeckle([[0]]).frames  # type: ignore[attr-defined]\n"
        "etendue.despeckle([[0]], details=True).frames.max()\n"
        "etendue.blobs([[0]], sigma=2)  # type: ignore[call-arg]\n"
    )
    home.run(f"{ROOT}/.venv/bin/mypy --strict --python-executable ../venv/bin/python use.py", "tmp")


def test_the_wheel_runs_for_a_user_with_no_development_packages(wheel_and_home, tmp_path):
    root = Root(tmp_path / "root", "ca-certificates python3-venv")
    for file in (wheel_and_home[0], TOUR):
        shutil.copy(file, root.folder / "opt")
    tour = "python3 -m venv v; . v/bin/activate; pip install -q /opt/*.whl; python /opt/tour.py"
    root.run(f"! command -v cc && useradd -m user && su - user -c 'set -e; {tour}'")


def test_the_git_url_runs_every_family(tmp_path):
    home = Home(tmp_path)
    home.run(GIT_URL, "etendue")
    home.take_the_tour()


def test_the_conda_environment_runs_every_family(tmp_path):
    home = Home(tmp_path)
    home.run(CONDA, "etendue")
    home.run(f"rm -rf ../etendue; micromamba run -n etendue python {TOUR}", "tour")


def test_the_two_commands_pass_in_a_fresh_root(tmp_path):
    cache = ccache_settings("/root")
    root = Root(tmp_path / "root", "ca-certificates make" + (" ccache" if cache else ""))
    shell(f"git clone -q {ROOT} {root.folder}/root/etendue")
    root.run(f"cd /root/etendue\n{TWO_COMMANDS}", **cache)


@pytest.mark.parametrize("block", BLOCKS, ids=lambda block: block.place)
def test_the_other_blocks_that_build(block, tmp_path):
    Home(tmp_path).run(block.code, "etendue")
