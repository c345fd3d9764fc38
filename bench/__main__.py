"""Run the suites named on the command line, or all of them."""

import argparse
import importlib
import pkgutil
from pathlib import Path

import etendue
from bench.harness import Bench


def main() -> None:
    modules = (module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)]))
    known = [name for name in modules if name not in ("__main__", "harness")]
    parser = argparse.ArgumentParser(prog="python -m bench")
    parser.add_argument("suites", nargs="*", help=f"any of: {', '.join(known)}")
    parser.add_argument("--only", choices=["cpu", "gpu"], help="leave out the other rows")
    arguments = parser.parse_args()

    for info in etendue.devices():
        print(f"{info.device}: {info.description}")
    bench = Bench(arguments.only)
    for name in arguments.suites or known:
        importlib.import_module(f"bench.{name}").run(bench)


main()
