"""An ordinary host array to the card and back."""

import numpy as np

from bench.harness import Bench
from etendue import _native


def run(bench: Bench) -> None:
    for device in bench.gpus:
        sent = np.random.default_rng(0).random((1, 9504, 9504), np.float32)
        echo = np.ones_like(sent)
        settings = _native.execution(device, 0, "")
        times = [_native.time_round_trip(sent, echo, settings) for _ in range(8)]
        np.testing.assert_array_equal(echo, sent)
        for way, time in zip(("to", "from"), np.median(times[1:], axis=0), strict=True):
            bench.row(
                f"361 MB {way} the card, {device}",
                sent.nbytes / time / 1e9,
                "GB/s",
                at_least=15,
                aim=25,
            )
