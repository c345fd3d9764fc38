"""Benchmarks. Each module here that defines `run(bench)` is a suite; see docs/performance.md."""
