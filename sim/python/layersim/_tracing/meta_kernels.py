"""Memoizes meta kernels. Most are written in Python, and a network calls each with few distinct shapes."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, TypeGuard

import torch


def _make_key(value: object) -> Hashable:
    if isinstance(value, torch.Tensor):
        return value.shape, value.stride(), value.dtype
    if isinstance(value, list | tuple):
        return tuple(map(_make_key, value))
    return type(value), value  # 1, 1.0 and True are equal, but promote differently.


def _is_dense_tensor(value: object) -> TypeGuard[torch.Tensor]:
    return isinstance(value, torch.Tensor) and value.is_meta and value.layout == torch.strided


class MetaKernelCache:
    def __init__(self) -> None:
        self._outputs: dict[Hashable, tuple[torch.Size, tuple[int, ...], torch.dtype]] = {}

    def run_kernel(self, func: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """`func(*args, **kwargs)`. Only ATen operators that return one new tensor are cached."""
        if func.namespace != "aten" or func.is_view or func._schema.is_mutable:
            return func(*args, **kwargs)
        key = func, _make_key(args), _make_key(tuple(kwargs.items()))
        if (output := self._outputs.get(key)) is not None:
            return torch.empty_strided(output[0], output[1], dtype=output[2], device="meta")
        result = func(*args, **kwargs)
        # A composite operator, such as dropout in eval mode, may return its input.
        input_storages = {arg.untyped_storage()._cdata for arg in args if _is_dense_tensor(arg)}
        if _is_dense_tensor(result) and result.untyped_storage()._cdata not in input_storages:
            self._outputs[key] = result.shape, result.stride(), result.dtype
        return result
