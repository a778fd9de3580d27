"""The three timing methods of an operator table's `timing` column."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable

import torch

Call = Callable[[], object]

_WARMUP_CALLS = 3
_ROUND_COUNT = 5
_ROUND_US = 3000
_MAX_CALLS = 100


def _measure_elapsed_us(call: Call, repeats: int, device: torch.device) -> float:
    if device.type != "cuda":
        start_s = time.perf_counter()
        for _ in range(repeats):
            call()
        return (time.perf_counter() - start_s) * 1e6
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))  # type: ignore[no-untyped-call]
    torch.cuda.synchronize()
    start.record()
    for _ in range(repeats):
        call()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) * 1e3


def _capture_cuda_graph(call: Call, repeats: int) -> Call:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(repeats):
            call()
    return graph.replay


def measure_time_us(call: Call, timing: str, device: torch.device) -> float:
    """The median time of one call: synchronized (`call`), back to back (`stream`), or in a CUDA graph (`kernel`)."""
    _measure_elapsed_us(call, _WARMUP_CALLS, device)
    if timing == "call":
        return statistics.median(_measure_elapsed_us(call, 1, device) for _ in range(_MAX_CALLS))
    repeats = min(_MAX_CALLS, 1 + int(_ROUND_US / max(1.0, _measure_elapsed_us(call, 1, device))))
    timed_call, runs = (
        (_capture_cuda_graph(call, repeats), 1) if timing == "kernel" and device.type == "cuda" else (call, repeats)
    )
    return statistics.median(_measure_elapsed_us(timed_call, runs, device) for _ in range(_ROUND_COUNT)) / repeats
