"""Records `flex_attention`, which refuses meta tensors. Compiled, it is attention with the sparsity of its mask."""

from __future__ import annotations

import bisect
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_map_only

from layersim._core import InputError
from layersim._tracing.compilation import find_inductor_options
from layersim._tracing.patching import intercept_function

if TYPE_CHECKING:
    from layersim._tracing.recorder import Recorder

_MODULE = "torch.nn.attention.flex_attention"
_MAX_SAMPLED_QUERIES = 256


@contextmanager
def intercept_flex_attention(recorder: Recorder) -> Iterator[None]:
    module = sys.modules.get(_MODULE)  # Importing it would import the compiler, which takes seconds.
    if module is None:
        yield
        return
    with (
        intercept_function(module.flex_attention, partial(_record_attention, recorder)),
        intercept_function(module.create_block_mask, _create_block_mask),
    ):
        yield


def _create_block_mask(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Only `mask_mod` and the lengths are used later, so the mask itself is not computed."""
    arguments = inspect.signature(original).bind(*args, **kwargs).arguments
    with _disable_current_modes():
        blocks = torch.zeros((1, 1, 1, 1), dtype=torch.int32, device="cpu")
        lengths = arguments["Q_LEN"], arguments["KV_LEN"]
        return sys.modules[_MODULE].BlockMask.from_kv_blocks(
            blocks[0] + 1, blocks, BLOCK_SIZE=lengths, mask_mod=arguments["mask_mod"], seq_lengths=lengths
        )


def _record_attention(recorder: Recorder, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    arguments = inspect.signature(original).bind(*args, **kwargs).arguments
    operands = arguments["query"], arguments["key"], arguments["value"]
    if find_inductor_options() is None:
        recorder.recording.add_note("flex_attention runs outside torch.compile, so it materializes the score matrix")
        output, statistics = _run_unfused(*operands)
    else:
        output, statistics = _record_fused(recorder, *operands, arguments.get("block_mask"))
    if (request := arguments.get("return_aux")) is not None:
        return output, sys.modules[_MODULE].AuxOutput(
            *(statistics if is_requested else None for is_requested in request)
        )
    return (output, statistics) if arguments.get("return_lse") else output


def _run_unfused(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The output and the log-sum-exp. Eager PyTorch computes all the scores in fp32, whatever the mask."""
    if (group_size := query.shape[1] // key.shape[1]) > 1:
        key, value = (tensor.repeat_interleave(group_size, 1) for tensor in (key, value))
    scores = (query.float() @ key.float().mT) * query.shape[-1] ** -0.5
    scores = scores.masked_fill(scores.new_empty(scores.shape[-2:], dtype=torch.bool), -torch.inf)
    return scores.softmax(-1).to(query.dtype) @ value, scores.logsumexp(-1)


def _record_fused(
    recorder: Recorder, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, block_mask: Any
) -> tuple[torch.Tensor, torch.Tensor]:
    query_length, key_length = query.shape[-2], key.shape[-2]
    is_causal, window = False, 0
    with _disable_current_modes():
        output = query.new_empty((*query.shape[:-1], value.shape[-1]))
        log_sum_exp = query.new_empty(query.shape[:-1], dtype=torch.float32)
        try:
            if block_mask is not None:
                with _ValueSubstitution(recorder):
                    is_causal, window = _fit_mask(block_mask.mask_mod, query_length, key_length)
        except InputError:
            recorder.recording.add_note("the mask_mod of a flex_attention reads activations, so it is assumed dense")
    recorder.add_call("layersim::flex_attention", [query, key, value, is_causal, window], [output, log_sum_exp])
    return output, log_sum_exp


def _fit_mask(mask_mod: Callable[..., torch.Tensor], query_length: int, key_length: int) -> tuple[bool, int]:
    """Whether the mask is causal, and the sliding window that leaves as many scores unmasked (0 for no window)."""
    sample_count = min(query_length, _MAX_SAMPLED_QUERIES)
    queries = torch.linspace(0, query_length - 1, sample_count, device="cpu").round().long()[:, None]
    keys = torch.arange(key_length, device="cpu")[None, :]
    zero = torch.zeros((), dtype=torch.long, device="cpu")
    mask = mask_mod(zero, zero, queries, keys).expand(sample_count, key_length)
    causal_mask = keys <= queries + (key_length - query_length)
    is_causal = not (mask & ~causal_mask).any()
    limits = causal_mask.sum(1) if is_causal else torch.full((sample_count,), key_length, device="cpu")
    window = bisect.bisect_left(range(key_length), int(mask.sum()), key=lambda size: int(limits.clamp(max=size).sum()))
    return is_causal, 0 if window == key_length else max(window, 1)


class _ValueSubstitution(TorchFunctionMode):
    """Replaces the tensors that a `mask_mod` captures by their values on the CPU."""

    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = recorder

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        args, kwargs = tree_map_only(
            torch.Tensor, lambda tensor: self._recorder.get_value(tensor).cpu(), (args, kwargs or {})
        )
        args, kwargs = tree_map_only(torch.device, lambda _: torch.device("cpu"), (args, kwargs))
        return func(*args, **(kwargs or {}))
