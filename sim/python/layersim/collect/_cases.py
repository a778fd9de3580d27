"""The operators to time, as rows of an operator table. Each shape exercises one regime of the cost model."""

from __future__ import annotations

import itertools
import random
from collections.abc import Iterator

Row = dict[str, str | int | float]

# Input channels, image size, filters, filter size, stride, groups.
_CONVOLUTIONS = [
    (3, 224, 64, 7, 2, 1),  # a stem: too few channels for tensor cores
    (3, 224, 384, 16, 16, 1),  # patches
    (64, 56, 64, 3, 1, 1),
    (128, 56, 128, 3, 2, 1),
    (256, 14, 256, 3, 1, 1),
    (512, 7, 512, 3, 1, 1),  # few tiles and a long reduction
    (64, 56, 256, 1, 1, 1),  # memory-bound
    (1024, 14, 256, 1, 1, 1),
    (58, 28, 116, 1, 1, 1),  # unaligned channels
    (256, 28, 256, 3, 1, 32),
    (144, 56, 144, 3, 1, 144),  # depthwise
    (384, 14, 384, 7, 1, 384),
]
_CONVOLUTION_CONFIGURATIONS = [
    ("fp32", "nchw"),
    ("tf32", "nchw"),
    ("tf32", "nhwc"),
    ("fp16", "nchw"),
    ("fp16", "nhwc"),
    ("bf16", "nhwc"),
]
# PyTorch caches the algorithm per shape, so each selection policy gets its own batch size.
_CONVOLUTION_BATCHES = [(2, "heuristic"), (48, "heuristic"), (64, "fastest")]

# Batch, m, n, k.
_MATMULS = [
    (1, 1, 4096, 4096),  # decoding
    (1, 16, 11008, 4096),
    (1, 64, 1024, 8192),  # split-K
    (1, 128, 768, 768),  # less than one wave
    (1, 788, 3072, 768),
    (1, 1000, 1000, 1001),  # unaligned
    (1, 2048, 4096, 4096),
    (1, 8192, 8192, 4096),  # power-limited
    (1, 100352, 384, 96),  # memory-bound
    (96, 197, 197, 64),
    (32, 1024, 64, 1024),
    (4096, 49, 49, 32),
]

# Batch, queries, keys, heads, key heads, head size, causal.
_ATTENTIONS = [
    (1, 128, 128, 12, 12, 64, 0),
    (64, 197, 197, 12, 12, 64, 0),
    (512, 49, 49, 6, 6, 32, 0),
    (4, 2048, 2048, 16, 16, 64, 0),
    (1, 512, 512, 32, 32, 128, 1),
    (2, 4096, 4096, 32, 32, 128, 1),
    (1, 1, 4096, 32, 32, 128, 0),
    (32, 1, 1024, 32, 32, 128, 0),
]

_ROW_OPERATORS = ["add", "mul", "relu", "gelu", "softmax", "layer_norm", "sum"]
_ROW_SHAPES = [(16, 768), (1024, 1024), (262144, 96), (16384, 4096)]  # from one block to larger than any L2
_IMAGE_OPERATORS = ["batch_norm", "batch_norm_training", "max_pool", "avg_pool"]
_IMAGE_SHAPES = [(2, 256, 14), (32, 1024, 14), (64, 64, 112)]


def _make_window(size: int, stride: int, pad: int) -> Row:
    return {"r": size, "s": size, "stride_h": stride, "stride_w": stride, "pad_h": pad, "pad_w": pad}


def _generate_convolutions() -> Iterator[Row]:
    passes = ["forward", "backward_data", "backward_filter"]
    for shape, (dtype, layout), (batch, algorithm), pass_name in itertools.product(
        _CONVOLUTIONS, _CONVOLUTION_CONFIGURATIONS, _CONVOLUTION_BATCHES, passes
    ):
        channels, size, filters, filter_size, stride, groups = shape
        yield {
            **{"op": "conv", "dtype": dtype, "layout": layout, "pass": pass_name, "algorithm": algorithm},
            **{"n": batch, "c": channels, "h": size, "w": size, "k": filters, "groups": groups},
            **_make_window(filter_size, stride, 0 if filter_size == stride else filter_size // 2),
        }


def _generate_matmuls_and_attention() -> Iterator[Row]:
    for dtype, (batch, m, n, k) in itertools.product(["fp32", "tf32", "fp16", "bf16"], _MATMULS):
        sizes = {"batch": batch, "m": m, "n": n, "k": k}
        yield {"op": "matmul", "dtype": dtype, **sizes, "trans_b": 1, "bias": int(batch == 1)}
    columns = ["batch", "q_len", "kv_len", "heads", "kv_heads", "head_dim", "causal"]
    for dtype, shape in itertools.product(["fp16", "bf16"], _ATTENTIONS):
        yield {"op": "attention", "dtype": dtype, **dict(zip(columns, shape, strict=True))}


def _generate_memory_bound() -> Iterator[Row]:
    for op, dtype, (rows, cols) in itertools.product(_ROW_OPERATORS, ["fp32", "fp16"], _ROW_SHAPES):
        yield {"op": op, "dtype": dtype, "rows": rows, "cols": cols}
    configurations = [("fp32", "nchw"), ("fp16", "nchw"), ("fp16", "nhwc")]
    for op, (dtype, layout), (batch, channels, size) in itertools.product(
        _IMAGE_OPERATORS, configurations, _IMAGE_SHAPES
    ):
        window = _make_window(3, 2, 1) if op.endswith("pool") else {}
        yield {"op": op, "dtype": dtype, "layout": layout, "n": batch, "c": channels, "h": size, "w": size, **window}


def _generate_launch_bound() -> Iterator[Row]:
    """Operators so small that launch overhead dominates their time."""
    for size, timing in itertools.product([8, 16, 32], ["stream", "call"]):
        common: Row = {"dtype": "fp32", "timing": timing}
        image = {"n": 1, "c": size, "h": 8, "w": 8}
        yield from ({**common, "op": op, "rows": size, "cols": 64} for op in _ROW_OPERATORS)
        yield {**common, "op": "matmul", "batch": 1, "m": size, "n": 64, "k": 64, "trans_b": 1, "bias": 1}
        yield {**common, "op": "batch_norm", **image}
        yield {
            **common,
            "op": "conv",
            "pass": "forward",
            "algorithm": "heuristic",
            **image,
            "k": size,
            **_make_window(1, 1, 0),
        }


def make_all_cases() -> list[Row]:
    """Shuffled, so that a run that reaches its time limit still covers every regime."""
    cases = [
        {"timing": "kernel", **row}
        for row in (
            *_generate_convolutions(),
            *_generate_matmuls_and_attention(),
            *_generate_memory_bound(),
            *_generate_launch_bound(),
        )
    ]
    random.Random(0).shuffle(cases)
    return cases
