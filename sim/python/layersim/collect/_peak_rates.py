"""Measures the rates of a GPU's matrix units, which no driver reports."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import torch

from layersim.collect._settings import DTYPES, use_backend_settings
from layersim.collect._timers import Call, measure_time_us

_log = logging.getLogger(__name__)

_MATRIX_SIZES = [4096, 8192]
_DTYPE_NAMES = {
    "fp32_matrix_tflops": "fp32",
    "tf32_tflops": "tf32",
    "fp16_fp32acc_tflops": "fp16",
    "fp16_fp16acc_tflops": "fp16",
    "bf16_tflops": "bf16",
    "fp8_tflops": "fp8",
    "int8_tops": "int8",
}


def _make_matmul(dtype_name: str, size: int, device: torch.device) -> Call:
    """The operands are zeros, which draw little power, so the GPU stays at its boost clock."""
    fp8 = torch.float8_e4m3fnuz if torch.version.hip else torch.float8_e4m3fn
    dtype = {**DTYPES, "fp8": fp8, "int8": torch.int8}[dtype_name]
    left, right = (torch.zeros(size, size, dtype=dtype, device=device) for _ in range(2))
    if dtype_name == "fp8":
        scale = torch.ones((), device=device)
        return partial(torch._scaled_mm, left, right.mT, scale, scale, out_dtype=torch.bfloat16, use_fast_accum=True)
    return partial(torch._int_mm if dtype_name == "int8" else torch.mm, left, right.mT)


@contextmanager
def _use_fp16_accumulation(is_enabled: bool) -> Iterator[None]:
    matmul = torch.backends.cuda.matmul
    previous, matmul.allow_fp16_accumulation = matmul.allow_fp16_accumulation, is_enabled
    try:
        yield
    finally:
        matmul.allow_fp16_accumulation = previous


def measure_matmul_tflops(key: str, device: torch.device) -> float | None:
    """The best TFLOP/s of large matmuls in the type of the GPU file's `key`; None if PyTorch cannot run them."""
    dtype_name = _DTYPE_NAMES[key]
    try:
        with use_backend_settings(dtype_name, "heuristic"), _use_fp16_accumulation(key == "fp16_fp16acc_tflops"):
            return max(
                2 * size**3 / measure_time_us(_make_matmul(dtype_name, size, device), "stream", device) / 1e6
                for size in _MATRIX_SIZES
            )
    except RuntimeError as error:  # Out of memory, or no kernel for this type.
        _log.warning("could not measure %s: %s", key, str(error).partition("\n")[0])
        return None
