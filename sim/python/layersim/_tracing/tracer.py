"""Converts a PyTorch module to a network, by recording it as given and again at another batch size and dtype."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from layersim._core import InputError, Network, are_recordings_equivalent, build_network
from layersim._tracing.checkpoint import copy_checkpoints
from layersim._tracing.exported_program import get_root_class_name, has_static_batch, run_exported_graph
from layersim._tracing.meta_kernels import MetaKernelCache
from layersim._tracing.module_copy import copy_to_meta, unwrap_compiled
from layersim._tracing.recorder import Recorder, find_tensors
from layersim._tracing.recording import Recording


@dataclass(frozen=True)
class Example:
    """One call of a module, and the variation to apply to it."""

    module: torch.nn.Module
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    batch_axis: int
    training: bool
    is_exported: bool = False
    batch_multiplier: int = 1
    dtype_mapping: Mapping[torch.dtype, torch.dtype] | None = None
    kernel_cache: MetaKernelCache = field(default_factory=MetaKernelCache)

    @property
    def batch(self) -> int:
        batched = (tensor for tensor in find_tensors((self.args, self.kwargs)) if tensor.dim() > self.batch_axis)
        return next((tensor.shape[self.batch_axis] for tensor in batched), 1)

    def record_forward(self) -> Recording:
        recorder = Recorder(self.batch * self.batch_multiplier, self.kernel_cache, enables_grad=self.training)

        def make_meta_tensor(tensor: torch.Tensor, role: str, name: str) -> torch.Tensor:
            return recorder.get_meta_tensor(tensor, role, name, (self.dtype_mapping or {}).get(tensor.dtype))

        def make_meta_input(tensor: torch.Tensor) -> torch.Tensor:
            if tensor.dim() > self.batch_axis and tensor.shape[self.batch_axis] == self.batch:
                tensor = torch.cat([tensor.detach()] * self.batch_multiplier, self.batch_axis)
            return make_meta_tensor(tensor, "input", "input")

        args, kwargs = tree_map_only(torch.Tensor, make_meta_input, (tuple(self.args), dict(self.kwargs)))
        module = copy_to_meta(self.module, make_meta_tensor)
        if self.is_exported:
            return recorder.record_forward(lambda: run_exported_graph(recorder, module, args, kwargs))
        recorder.track_submodules(module.train(self.training))
        return recorder.record_forward(lambda: module(*args, **kwargs))


def _try_recording(example: Example) -> Recording | None:
    """A module is free to refuse a batch size, a dtype or a mode other than that of its example."""
    try:
        return example.record_forward()
    except InputError:
        return None


def _find_probe(example: Example, recording: Recording, batch_multiplier: int) -> Recording | None:
    """An equivalent recording that shows which dimensions follow the batch, and if possible which dtypes are fixed."""
    tensors = [*example.module.parameters(), *find_tensors((example.args, example.kwargs))]
    dtype = next((tensor.dtype for tensor in tensors if tensor.is_floating_point()), torch.float32)
    other_dtype = {dtype: torch.bfloat16 if dtype == torch.float16 else torch.float16}
    # An exported graph has a constant dtype in each `x.to(y.dtype)`.
    for dtype_mapping in [None] if example.is_exported else [other_dtype, None]:
        probe = _try_recording(replace(example, batch_multiplier=batch_multiplier, dtype_mapping=dtype_mapping))
        if probe is not None and are_recordings_equivalent(recording, probe):
            return probe
    return None


def _record_pair(example: Example) -> tuple[Recording, Recording]:
    recording = example.record_forward()
    if (probe := _find_probe(example, recording, 2)) is not None:
        return recording, probe
    # At batch size 1, modules and PyTorch itself skip expansions and copies that every larger batch size runs.
    doubled = _try_recording(replace(example, batch_multiplier=2)) if example.batch == 1 else None
    if doubled is not None and (probe := _find_probe(example, doubled, 4)) is not None:
        return doubled, probe
    return recording, _find_probe(example, recording, 1) or recording


def _trace_module(example: Example, name: str | None) -> Network:
    if any(torch.nn.parameter.is_lazy(parameter) for parameter in example.module.parameters()):
        raise InputError("the module has lazy parameters without a shape; call it once before from_torch")
    recording, probe = _record_pair(example)
    if not example.training:  # Most modules call `checkpoint` only in training mode and with gradients enabled.
        batch_multiplier = recording.batch // max(example.batch, 1)
        in_training = _try_recording(replace(example, training=True, batch_multiplier=batch_multiplier))
        if in_training is not None:
            copy_checkpoints(in_training, probe)
    return build_network(name or type(unwrap_compiled(example.module)).__name__, recording, probe, example.batch)


def _trace_exported_program(program: torch.export.ExportedProgram, example: Example, name: str | None) -> Network:
    if not example.args and not example.kwargs:
        if program.example_inputs is None:
            raise InputError("the ExportedProgram has no example_inputs; pass args to from_torch")
        example = replace(example, args=program.example_inputs[0], kwargs=program.example_inputs[1])
    if has_static_batch(program, example.batch_axis):
        recording = probe = example.record_forward()
        recording.add_note("the batch size is fixed, because the program was exported without dynamic_shapes for it")
    else:
        recording, probe = _record_pair(example)
    return build_network(name or get_root_class_name(program), recording, probe, example.batch)


def trace_model(
    model: object,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    *,
    name: str | None,
    batch_axis: int,
    training: bool,
) -> Network:
    if isinstance(model, torch.nn.Module):
        return _trace_module(Example(model, args, kwargs, batch_axis, training), name)
    if not isinstance(model, torch.export.ExportedProgram):
        raise TypeError(f"from_torch takes a torch.nn.Module or an ExportedProgram, not {type(model).__name__}")
    if training:
        raise InputError(
            "training=True cannot change the mode of an ExportedProgram; export the module in train() mode"
        )
    example = Example(model.module(), args, kwargs, batch_axis, training=False, is_exported=True)
    return _trace_exported_program(model, example, name)
