"""Describes a GPU from what its driver reports."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch

from layersim import _core
from layersim.collect._peak_rates import measure_matmul_tflops

# GPU file key, device property, and the divisor that converts the property to the key's unit.
_PROPERTIES = [
    ("sm_count", "multi_processor_count", 1),
    ("boost_mhz", "clock_rate", 1e3),
    ("dram_gb", "total_memory", 2**30),
    ("usable_dram_gib", "total_memory", 2**30),
    ("l2_mib", "L2_cache_size", 2**20),
    ("smem_per_sm_kib", "shared_memory_per_multiprocessor", 2**10),
    ("registers_per_sm", "regs_per_multiprocessor", 1),
]


def _read_properties(properties: Any) -> dict[str, float]:
    """Older versions of PyTorch lack some properties."""
    values = {key: getattr(properties, name, 0) / unit for key, name, unit in _PROPERTIES}
    transfers_per_s = 2e3 * getattr(properties, "memory_clock_rate", 0)  # Double data rate; the clock is in kHz.
    values["dram_gb_per_s"] = transfers_per_s * getattr(properties, "memory_bus_width", 0) / 8e9
    return {key: round(value, 2) for key, value in values.items() if value}


def describe_gpu(
    properties: Any, known: Mapping[str, float] | None = None, device: torch.device | None = None
) -> tuple[str, str]:
    """A GPU's id and the text of its file, from `torch.cuda.get_device_properties` and the `known` overrides.

    The tensor core rates of a GPU that is not built in are measured on `device`, by default the current CUDA device.
    """
    if device is None and torch.cuda.is_available():
        device = torch.device("cuda", torch.cuda.current_device())
    reported = _read_properties(properties)
    if not torch.version.hip:
        reported["compute_capability"] = properties.major + properties.minor / 10
    vendor = "amd" if torch.version.hip else "nvidia"

    def run_benchmark(key: str) -> float | None:
        return None if device is None else measure_matmul_tflops(key, device)

    return _core.describe_gpu(properties.name, vendor, reported, dict(known or {}), run_benchmark)
