"""Copies a module with meta tensors as its state, so that a trace never mutates the original or reads a weight."""

from __future__ import annotations

import copy
import inspect
from collections import ChainMap, OrderedDict
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch

from layersim._tracing.compilation import find_dynamo_context

Memo = dict[int, Any]


def unwrap_compiled(module: torch.nn.Module) -> torch.nn.Module:
    """The module that `torch.compile` wrapped, or else `module`."""
    wrapped = module._modules.get("_orig_mod") if isinstance(module._modules, dict) else None
    return module if wrapped is None else wrapped


def copy_to_meta(
    module: torch.nn.Module, make_meta_tensor: Callable[[torch.Tensor, str, str], torch.Tensor]
) -> torch.nn.Module:
    """`make_meta_tensor(tensor, role, name)` replaces each parameter, buffer and tensor attribute."""
    memo: Memo = {
        id(tensor): make_meta_tensor(tensor, role, name.replace("_orig_mod.", ""))
        for role, name, tensor in _iterate_state(module)
    }
    try:
        return _copy_module(module, dict(memo))
    except Exception:  # An object may refuse to be copied with any exception.
        modules = {id(submodule): submodule for submodule in module.modules()}
        for submodule in modules.values():
            if unwrap_compiled(submodule) is submodule:
                _share_uncopyable(vars(submodule), memo, modules)
        return _copy_module(module, memo)


def _iterate_state(module: torch.nn.Module) -> Iterator[tuple[str, str, torch.Tensor]]:
    # A module without trainable parameters was frozen for inference, and its weights still count as parameters.
    has_trainable = any(parameter.requires_grad for parameter in module.parameters())
    for name, parameter in module.named_parameters():
        yield "parameter" if parameter.requires_grad or not has_trainable else "constant", name, parameter
    for name, buffer in module.named_buffers():
        yield "constant", name, buffer
    for path, submodule in module.named_modules():
        for name, value in vars(submodule).items():
            if isinstance(value, torch.Tensor):
                yield "constant", f"{path}.{name}".lstrip("."), value


def _share_uncopyable(value: object, memo: Memo, modules: Memo) -> None:
    """Maps each object in `value` that cannot be copied, such as a lock or a custom operator, to itself in `memo`."""
    try:
        copy.deepcopy(value, ChainMap({}, memo, modules))  # type: ignore[arg-type]
    except Exception:
        if not isinstance(value, Mapping | list | tuple | set):
            memo[id(value)] = value
            return
        for item in value.values() if isinstance(value, Mapping) else value:
            _share_uncopyable(item, memo, modules)


def _copy_module(module: torch.nn.Module, memo: Memo) -> torch.nn.Module:
    """A compiled method is bound to the original module, so its Dynamo context is applied again to the copy."""
    submodules = list(module.modules())
    for submodule in submodules:  # Each has a dozen empty hook tables, which deepcopy would copy slowly.
        memo |= {
            id(value): OrderedDict() for value in vars(submodule).values() if type(value) is OrderedDict and not value
        }
    for wrapper in reversed(submodules):
        if (wrapped := unwrap_compiled(wrapper)) is not wrapper:
            memo[id(wrapper)] = copy.deepcopy(wrapped, memo)
    result = copy.deepcopy(module, memo)
    for original in submodules:
        duplicate = memo.get(id(original))
        if duplicate is None:  # A child of a ScriptModule, which copies its children itself.
            continue
        if unwrap_compiled(original) is not original:
            duplicate._compiled_call_impl = vars(original)["dynamo_ctx"](duplicate._call_impl)
            continue
        for name, value in vars(original).items():
            if not inspect.isfunction(value):
                continue
            method = original._call_impl if name == "_compiled_call_impl" else inspect.unwrap(value)
            if inspect.ismethod(method) and (context := find_dynamo_context(value)) is not None:
                setattr(duplicate, name, context(copy.deepcopy(method, memo)))
    return result
