"""Control groups, and cards that the compiler does not know, from stand-ins for the system."""

import json
import os
import subprocess
import sys
import types

import numpy as np
import pytest

import etendue
from etendue import _native
from etendue._gpu_arrays import GpuArray, gpu_of
from tests.support import require_nvrtc

pytestmark = pytest.mark.unsanitized

# The process's own two files come from the current folder.
REDIRECT = r"""
#include <dlfcn.h>
#include <cstring>
static void* redirected(const char* name, const char* path, const char* mode) {
  if (!strcmp(path, "/proc/self/cgroup") || !strcmp(path, "/proc/self/mountinfo")) path += 11;
  return ((void* (*)(const char*, const char*))dlsym(RTLD_NEXT, name))(path, mode);
}
#define OPEN(f) extern "C" void* f(const char* p, const char* m) { return redirected(#f, p, m); }
OPEN(fopen) OPEN(fopen64)
"""
GIB = 1 << 30
GROUPS = {
    "nested": (
        "0::/job/step\n",
        "9 1 0:9 / {0}/v2 rw shared:4 - cgroup2 none rw\n",
        {"v2/job/memory.max": GIB, "v2/job/step/memory.max": "max", "v2/job/cpu.max": "500 1000"},
    ),
    "version 1": (
        "5:cpuset:/other\n4:cpu,cpuacct:/job\n3:memory:/job/step\n",
        "8 1 0:8 / {0}/m rw - cgroup none memory\n9 1 0:9 / {0}/c rw - cgroup none cpu,cpuacct\n",
        {"m/memory.limit_in_bytes": 2**63 - 4096, "m/job/memory.limit_in_bytes": GIB}
        | {"c/cpu.cfs_quota_us": -1, "c/job/cpu.cfs_quota_us": 9, "c/job/cpu.cfs_period_us": 9},
    ),
    "a container that sees only its own": (
        "0::/pods/a\n",
        "9 1 0:9 /pods/a {0}/v2 rw - cgroup2 none rw\n",
        {"v2/memory.max": GIB, "v2/cpu.max": "1000 1000", "v2/pods/a/memory.max": 5},
    ),
}


@pytest.mark.parametrize("name", GROUPS)
def test_memory_and_threads_are_the_control_groups(cli, tmp_path, name):
    own, mounts, files = GROUPS[name]
    for file, text in ({"cgroup": own, "mountinfo": mounts.format(tmp_path)} | files).items():
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).write_text(str(text))
    build = ["c++", "-shared", "-fPIC", "-xc++", "-", "-o", tmp_path / "redirect.so"]
    subprocess.run(build, input=REDIRECT, text=True, check=True)
    env = os.environ | {"LD_PRELOAD": str(tmp_path / "redirect.so"), "OMP_NUM_THREADS": ""}
    cpu = json.loads(cli("devices", "--json", env=env).stdout)["devices"][0]
    assert (cpu["memory"], cpu["description"].split()[0]) == (GIB, "1")


def test_a_card_newer_than_the_compiler_gets_ptx_and_an_ancient_one_is_refused():
    require_nvrtc()
    program = (
        "gpu/kernels/copy.cl",
        dict(FROM="int", TO="int", GROUP="64", PER_THREAD="4", ROWS="8"),
    )
    assert "registers" not in _native.nvrtc_report(*program, 990)
    with pytest.raises(etendue.DeviceError, match="no longer serves this card"):
        _native.nvrtc_report(*program, 20)


@pytest.fixture
def torch(monkeypatch):
    """As much of PyTorch as a tensor on the second card needs."""

    class Tensor:
        shape, dtype, is_cuda, requires_grad = (1, 9, 9), "torch.float32", True, False

        def get_device(self):
            return 1

        def data_ptr(self):
            return 4096

        def stride(self):
            return 81, 9, 1

        def detach(self):
            return self

        def cpu(self):
            return np.eye(9, dtype=np.float32)

    def current_stream(device):
        return types.SimpleNamespace(cuda_stream=70 + device)

    module = types.SimpleNamespace(
        Tensor=Tensor,
        version=types.SimpleNamespace(hip=None),
        cuda=types.SimpleNamespace(current_stream=current_stream),
    )
    monkeypatch.setitem(sys.modules, "torch", module)
    return module


def test_a_tensor_is_used_on_its_own_card_and_that_cards_stream(torch):
    assert gpu_of(torch.Tensor()) == 1
    assert GpuArray(torch.Tensor()).device_layout()[-2:] == (1, 71)


def test_a_tensor_of_rocm_comes_through_the_host(torch):
    torch.version.hip = "6.2"
    np.testing.assert_array_equal(
        etendue.curvature(torch.Tensor())[0], etendue.curvature(np.eye(9))
    )
