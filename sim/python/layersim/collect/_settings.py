"""The PyTorch settings that correspond to a scenario's `dtype`, `layout` and `conv_algo`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import torch

DTYPES = {"fp32": torch.float32, "tf32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
MEMORY_FORMATS = {"nchw": torch.contiguous_format, "nhwc": torch.channels_last}
FRAMEWORK = "pytorch@" + ".".join(torch.__version__.split(".")[:2])


def supports_dtype(device: torch.device, dtype: str) -> bool:
    """Whether `device` supports `dtype` natively, so that PyTorch does not fall back to another type."""
    if dtype in {"fp32", "fp16"} or device.type != "cuda":
        return dtype != "tf32"
    if torch.version.hip:
        return dtype == "bf16"
    return torch.cuda.get_device_capability(device) >= (8, 0)


@contextmanager
def use_backend_settings(dtype: str, conv_algo: str) -> Iterator[None]:
    matmul, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
    previous = matmul.allow_tf32, cudnn.allow_tf32, cudnn.benchmark
    matmul.allow_tf32, cudnn.allow_tf32, cudnn.benchmark = dtype == "tf32", dtype == "tf32", conv_algo == "fastest"
    try:
        yield
    finally:
        matmul.allow_tf32, cudnn.allow_tf32, cudnn.benchmark = previous
