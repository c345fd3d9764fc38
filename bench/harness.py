"""Timing and reporting. A suite checks each result before it reports the time."""

import ctypes
import importlib
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import etendue
from etendue import _native

BUILD = Path(_native.__file__).parents[2]
PROGRAM = BUILD / "bin" / "etendue"


def once(work: Callable[[], Any]) -> tuple[Any, float]:
    """The result of slow work, and its seconds."""
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def seconds(work: Callable[[], object], repeats: int = 5, warm: bool = True) -> float:
    """The median wall time."""
    if warm:
        work()
    return statistics.median(once(work)[1] for _ in range(repeats))


def seconds_in_turn(works: Sequence[Callable[[], object]], least_seconds: float = 8) -> list[float]:
    """The median wall time of each. They take turns, so that a slow spell falls on all alike."""
    times: list[list[float]] = [[] for _ in works]
    for work in works:
        work()
    end = time.perf_counter() + least_seconds
    while len(times[0]) < 7 or time.perf_counter() < end:
        for work, each in zip(works, times, strict=True):
            each.append(once(work)[1])
    return [statistics.median(each) for each in times]


def kernel_milliseconds(
    work: Callable[[], object], repeats: int = 5, warm: bool = True
) -> dict[str, float]:
    """Time on the device by kernel, in the warm run of `work` whose total is the median.

    With one thread there is one queue, so that no kernel shares the card with another.
    """
    if warm:
        work()
    runs: list[dict[str, float]] = []
    with mock.patch.dict(os.environ, OMP_NUM_THREADS="1"):
        for _ in range(repeats):
            _native.start_timing_kernels()
            work()
            runs.append(_native.stop_timing_kernels())
    return sorted(runs, key=lambda run: sum(run.values()))[repeats // 2]


def by_kernel(milliseconds: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {taken:.3g}" for name, taken in milliseconds.items())


def judged(value: float, must: float, aim: float, *, more_is_better: bool = False) -> str:
    """In bold if it meets the aim, and marked if it misses the limit."""
    sign = 1 if more_is_better else -1
    if not sign * value >= sign * must:
        return f"MISSES: {value:.3g}"
    return f"**{value:.3g}**" if sign * value >= sign * aim else f"{value:.3g}"


def peer(name: str) -> Any:
    """Another package's module, or None."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        print(f"{name} is left out: {error}", file=sys.stderr)
        return None


def cupy_milliseconds(cupy: Any, work: Callable[[], object], repeats: int = 5) -> float:
    """The median time of warm CuPy work, until the device has finished it."""

    def finished() -> None:
        work()
        cupy.cuda.Device().synchronize()

    return 1e3 * seconds(finished, repeats)


def call_direct(name: str, *arguments: Any) -> None:
    """Call a function of bench/direct. Arrays go as pointers, ints as int and floats as double."""

    def as_c(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return ctypes.c_void_p(value.ctypes.data)
        return ctypes.c_double(value) if isinstance(value, float) else ctypes.c_int(value)

    ctypes.CDLL(str(BUILD / "lib" / "libetendue_direct.so"))[name](*map(as_c, arguments))


def command(
    *arguments: object, env: Mapping[str, str] = os.environ, program: Path = PROGRAM
) -> None:
    """Run the etendue program."""
    subprocess.run([program, *map(str, arguments), "--quiet"], check=True, env=env)


def ram_disk() -> "tempfile.TemporaryDirectory[str]":
    """A scratch folder in memory."""
    return tempfile.TemporaryDirectory(dir="/dev/shm")


class Bench:
    """What to measure on this machine, and the table of results."""

    def __init__(self, only: str | None, rows: str, peers: bool, against: Path | None) -> None:
        self.peers = peers
        self.against = against
        self.failures = 0
        self._rows = rows
        self._heading: tuple[str, ...] = ()
        self._footnotes: list[str] = []
        self.cpu = only != "gpu"
        self.cores = len(os.sched_getaffinity(0))
        self.thread_counts = sorted({1, 2, self.cores})
        present = {d.device: d.description for d in etendue.devices() if d.available}
        # OpenCL on a CPU is for testing, and its times would mean nothing.
        names = [name for name in ("cuda:0", "opencl:0") if name in present and only != "cpu"]
        on_cpu = ("pthread", "cpu", "basic")
        self.gpus = [n.split(":")[0] for n in names if not present[n].startswith(on_cpu)]

    def run_suite(self, name: str, run: Callable[["Bench"], None]) -> None:
        print(f"\n## {name}\n")
        self.table("Job", "Measured", "Verdict", "Note")
        self._survive(name, partial(run, self))
        print("", *self._footnotes, sep="\n", flush=True)
        self._footnotes.clear()

    def attempt(self, name: str, measure: Callable[[], None]) -> None:
        """Measure one row, if it is among those asked for."""
        if re.search(self._rows, name):
            self._survive(name, measure)

    def _survive(self, name: str, measure: Callable[[], None]) -> None:
        """A wrong result has no time, but it should not cost the other rows theirs."""
        try:
            measure()
        except Exception:
            self.failures += 1
            self.line(name, "FAILED")
            self.footnote(traceback.format_exc(limit=-3))

    def table(self, *columns: str) -> None:
        """The heading for the next line."""
        self._heading = columns

    def line(self, *cells: object) -> None:
        if heading := self._heading:
            print("|", " | ".join(heading), "|\n" + "|---" * len(heading) + "|")
            self._heading = ()
        print("|", " | ".join(map(str, cells)), "|", flush=True)

    def footnote(self, text: str) -> None:
        self._footnotes.append(f"- {text}")

    def row(
        self,
        job: str,
        value: float,
        unit: str,
        *,
        at_most: float | None = None,
        at_least: float | None = None,
        aim: float | None = None,
        note: str = "",
    ) -> None:
        """Print one result, and whether it meets its target and its aim."""
        verdict = ""
        if at_most is not None:
            verdict = f"{'meets' if value <= at_most else 'MISSES'} <= {at_most:.3g}"
        if at_least is not None:
            verdict = f"{'meets' if value >= at_least else 'MISSES'} >= {at_least:.4g}"
        if aim is not None:
            reached = value >= aim if at_most is None else value <= aim
            verdict += f", {'at' if reached else 'short of'} aim {aim:.4g}"
        self.line(job, f"{value:.4g} {unit}", verdict, note)

    def thread_rows(self, job: str, work: Callable[..., object], gain: float | None = 1.7) -> float:
        """Time `work(threads=n)`, judge a second thread by `gain`, and return the time on one."""
        times = seconds_in_turn([partial(work, threads=n) for n in self.thread_counts])
        for threads, taken in zip(self.thread_counts, times, strict=True):
            self.row(f"{job}, cpu, {threads} threads", 1e3 * taken, "ms")
        self.row(f"{job}, 2 threads over 1", times[0] / times[1], "times", at_least=gain)
        return times[0]

    def kernel_rows(
        self,
        job: str,
        work: Callable[[str], object],
        at_most: float | None = None,
        aim: float | None = None,
    ) -> None:
        """Time the kernels of `work(device)` on each GPU. OpenCL is judged by CUDA's time."""
        for device in self.gpus:
            kernels = kernel_milliseconds(lambda: work(device))  # noqa: B023
            total = sum(kernels.values())
            note = by_kernel(kernels)
            self.row(f"{job}, {device} kernels", total, "ms", at_most=at_most, aim=aim, note=note)
            at_most, aim = 1.5 * total, 1.1 * total
