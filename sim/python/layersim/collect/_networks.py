"""Measures the step time and the peak memory of a network."""

from __future__ import annotations

import copy

import torch

from layersim.collect._cases import Row
from layersim.collect._settings import DTYPES, FRAMEWORK, MEMORY_FORMATS, use_backend_settings
from layersim.collect._timers import measure_time_us

_LEARNING_RATE = 1e-4
_MOMENTUM = 0.9


def measure_network(
    module: torch.nn.Module,
    example: torch.Tensor,
    *,
    mode: str = "inference",
    dtype: str = "fp32",
    layout: str = "nchw",
) -> Row:
    """One step of a copy of the module, on the example's device. The row's keys up to `time_ms` are flags of `sim`."""
    device, training, is_mixed = example.device, mode == "training", dtype.startswith("amp-")
    compute_type = DTYPES[dtype.removeprefix("amp-")]
    stored_type = torch.float32 if is_mixed else compute_type
    allocated_before = torch.cuda.memory_allocated(device) if device.type == "cuda" else 0
    network = copy.deepcopy(module).to(device, stored_type).train(training)
    batch = example.to(stored_type if example.is_floating_point() else example.dtype, copy=True)
    if layout == "nhwc":
        network, batch = (item.to(memory_format=MEMORY_FORMATS[layout]) for item in (network, batch))  # type: ignore
    optimizer = torch.optim.SGD(network.parameters(), lr=_LEARNING_RATE, momentum=_MOMENTUM) if training else None

    def run_step() -> None:
        with (
            torch.set_grad_enabled(training),
            torch.autocast(device.type, compute_type if is_mixed else None, is_mixed),
        ):
            output = network(batch)
        if optimizer:
            output.float().mean().backward()
            optimizer.step()
            optimizer.zero_grad()

    row: Row = {"framework": FRAMEWORK, "mode": mode, "optimizer": "sgd" if training else ""}
    row |= {"dtype": dtype, "layout": layout, "conv_algo": "heuristic", "batch": len(example)}
    with use_backend_settings(dtype, "heuristic"):
        row["time_ms"] = round(measure_time_us(run_step, "stream", device) / 1e3, 4)
        if device.type == "cuda":
            torch.cuda.reset_peak_memory_stats(device)
            run_step()
            row["peak_memory_bytes"] = torch.cuda.max_memory_allocated(device) - allocated_before
    return row
