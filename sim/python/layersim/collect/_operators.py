"""Runs the rows of an operator table on random data."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import torch
from torch.nn import functional

from layersim.collect._cases import Row, make_all_cases
from layersim.collect._settings import DTYPES, FRAMEWORK, MEMORY_FORMATS, supports_dtype, use_backend_settings
from layersim.collect._timers import Call, measure_time_us

_log = logging.getLogger(__name__)


class _OperandFactory:
    """Makes the tensors that a row describes."""

    def __init__(self, row: Row, device: torch.device) -> None:
        self.row = row
        self._device = device

    def get_sizes(self, *columns: str) -> list[int]:
        return [int(self.row.get(column, 1)) for column in columns]

    def make_random(self, *shape: int, dtype: torch.dtype | None = None) -> torch.Tensor:
        return torch.randn(shape, dtype=dtype or DTYPES[str(self.row["dtype"])], device=self._device)

    def make_tensor(self, *columns: str) -> torch.Tensor:
        return self.make_random(*self.get_sizes(*columns))

    def make_image(self, *shape: int) -> torch.Tensor:
        image = self.make_random(*shape or self.get_sizes("n", "c", "h", "w"))
        return image.to(memory_format=MEMORY_FORMATS[str(self.row.get("layout", "nchw"))])


def _make_convolution(factory: _OperandFactory) -> Call:
    filters, channels, groups = factory.get_sizes("k", "c", "groups")
    image, weight = factory.make_image(), factory.make_image(filters, channels // groups, *factory.get_sizes("r", "s"))
    window = (
        factory.get_sizes("stride_h", "stride_w"),
        factory.get_sizes("pad_h", "pad_w"),
        [1, 1],
        False,
        [0, 0],
        groups,
    )
    forward = partial(torch.ops.aten.convolution, image, weight, None, *window)
    if factory.row["pass"] == "forward":
        return forward
    output_mask = [factory.row["pass"] == "backward_data", factory.row["pass"] == "backward_filter", False]
    return partial(
        torch.ops.aten.convolution_backward, torch.randn_like(forward()), image, weight, None, *window, output_mask
    )


def _make_matmul(factory: _OperandFactory) -> Call:
    if factory.row["batch"] == 1:
        return partial(
            functional.linear, factory.make_tensor("m", "k"), factory.make_tensor("n", "k"), factory.make_tensor("n")
        )
    return partial(torch.bmm, factory.make_tensor("batch", "m", "k"), factory.make_tensor("batch", "n", "k").mT)


def _make_attention(factory: _OperandFactory) -> Call:
    queries = factory.make_tensor("batch", "heads", "q_len", "head_dim")
    keys, values = (factory.make_tensor("batch", "kv_heads", "kv_len", "head_dim") for _ in range(2))
    return partial(
        functional.scaled_dot_product_attention, queries, keys, values, is_causal=bool(factory.row["causal"])
    )


def _make_batch_norm(factory: _OperandFactory, training: bool) -> Call:
    mean, variance, weight, bias = (
        factory.make_random(*factory.get_sizes("c"), dtype=torch.float32).abs() for _ in range(4)
    )
    return partial(functional.batch_norm, factory.make_image(), mean, variance, weight, bias, training)


def _make_pool(factory: _OperandFactory, pool: Callable[..., object]) -> Call:
    window = factory.get_sizes("r", "s"), factory.get_sizes("stride_h", "stride_w"), factory.get_sizes("pad_h", "pad_w")
    return partial(pool, factory.make_image(), *window)


def _make_layer_norm(factory: _OperandFactory) -> Call:
    weight, bias = factory.make_tensor("cols"), factory.make_tensor("cols")
    return partial(functional.layer_norm, factory.make_tensor("rows", "cols"), factory.get_sizes("cols"), weight, bias)


def _make_row_operator(factory: _OperandFactory, function: Callable[..., object], operand_count: int = 1) -> Call:
    return partial(function, *(factory.make_tensor("rows", "cols") for _ in range(operand_count)))


_CALL_FACTORIES: dict[str, Callable[[_OperandFactory], Call]] = {
    "conv": _make_convolution,
    "matmul": _make_matmul,
    "attention": _make_attention,
    "batch_norm": partial(_make_batch_norm, training=False),
    "batch_norm_training": partial(_make_batch_norm, training=True),
    "max_pool": partial(_make_pool, pool=functional.max_pool2d),
    "avg_pool": partial(_make_pool, pool=functional.avg_pool2d),
    "layer_norm": _make_layer_norm,
    "add": partial(_make_row_operator, function=torch.add, operand_count=2),
    "mul": partial(_make_row_operator, function=torch.mul, operand_count=2),
    "relu": partial(_make_row_operator, function=torch.relu),
    "gelu": partial(_make_row_operator, function=functional.gelu),
    "softmax": partial(_make_row_operator, function=partial(torch.softmax, dim=-1)),
    "sum": partial(_make_row_operator, function=partial(torch.sum, dim=-1)),
}


def make_call(row: Row, device: torch.device) -> Call:
    return _CALL_FACTORIES[str(row["op"])](_OperandFactory(row, device))


def measure_operators(device: torch.device, seconds: float, cases: Iterable[Row] | None = None) -> Iterator[Row]:
    """Yields rows with their `time_us`, for at most `seconds`. `device` must be the current device."""
    deadline = time.monotonic() + seconds
    for row in make_all_cases() if cases is None else cases:
        if time.monotonic() > deadline:
            return
        if not supports_dtype(device, str(row["dtype"])):
            continue
        try:
            with use_backend_settings(str(row["dtype"]), str(row.get("algorithm"))):
                time_us = measure_time_us(make_call(row, device), str(row["timing"]), device)
        except RuntimeError as error:  # out of memory, or no kernel for this case
            _log.warning("skipped %s in %s: %s", row["op"], row["dtype"], str(error).partition("\n")[0])
        else:
            yield {"framework": FRAMEWORK, **row, "time_us": round(time_us, 3)}
