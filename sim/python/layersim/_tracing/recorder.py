"""Records the operators that one call of a PyTorch module runs, on the meta device."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from layersim._core import InputError, has_torch_converter
from layersim._tracing.autocast import AutocastTracker
from layersim._tracing.checkpoint import CheckpointTracker
from layersim._tracing.compilation import CompilationTracker, disable_compilation
from layersim._tracing.flex_attention import intercept_flex_attention
from layersim._tracing.meta_kernels import MetaKernelCache
from layersim._tracing.recording import RecordedArgument, RecordedCall, RecordedTensor, Recording

MAX_KNOWN_ELEMENTS = 1 << 22
"""Masks and positions up to this size keep their values, so that code may branch on them."""

_RECURRENT = {"lstm", "gru", "rnn_tanh", "rnn_relu"}
_NUMBERS = (int, float, torch.memory_format)
_MEMORY_FORMATS: dict[Any, Any] = {
    torch.contiguous_format: 0,
    torch.preserve_format: 1,
    torch.channels_last: 2,
    torch.channels_last_3d: 3,
}
_DATA_DEPENDENT = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
_REMEDY = "trace the submodules before it, or load a trace from torch.profiler.profile(record_shapes=True)"


def find_tensors(tree: object) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def _find_attribute_tensors(tree: object, visited: set[int]) -> Iterator[torch.Tensor]:
    """The tensors that the objects among the leaves of `tree` hold as attributes, at any depth."""
    for leaf in tree_leaves(tree):
        if hasattr(leaf, "__dict__") and not (torch.is_tensor(leaf) or callable(leaf) or id(leaf) in visited):
            visited.add(id(leaf))
            yield from find_tensors(vars(leaf))
            yield from _find_attribute_tensors(vars(leaf), visited)


def _find_operands(*values: object) -> list[torch.Tensor]:
    """`find_tensors` for an operator's arguments or results. They nest only in lists, so pytree's cost is avoidable."""
    tensors = []
    for value in values:
        if isinstance(value, torch.Tensor):
            tensors.append(value)
        elif isinstance(value, list | tuple):
            tensors += _find_operands(*value)
    return tensors


def _order_by_schema(func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
    """All arguments in schema order, defaults included, as the profiler lists them."""
    remaining = func._schema.arguments[len(args) :]
    return [*args, *(kwargs.get(argument.name, argument.default_value) for argument in remaining)]


def _is_same_view(left: torch.Tensor, right: torch.Tensor) -> bool:
    views = {
        (view.untyped_storage()._cdata, view.storage_offset(), view.shape, view.stride()) for view in (left, right)
    }
    return len(views) == 1


def _make_recurrent_outputs(sequence: torch.Tensor, state: Any, bidirectional: bool) -> tuple[torch.Tensor, ...]:
    """PyTorch's meta kernel would unroll every time step to compute these shapes."""
    states = find_tensors(state)
    width = states[0].shape[-1] * (2 if bidirectional else 1)
    return sequence.new_empty((*sequence.shape[:-1], width)), *map(torch.empty_like, states)


def _promote_operands(tree: Any) -> Any:
    """Gives all floating-point tensors one dtype, as autocast does before a kernel that requires it."""
    dtypes = {tensor.dtype for tensor in find_tensors(tree) if tensor.is_floating_point()}
    if len(dtypes) < 2:
        return tree
    dtype = reduce(torch.promote_types, dtypes)
    return tree_map_only(torch.Tensor, lambda tensor: tensor.to(dtype) if tensor.is_floating_point() else tensor, tree)


def _count_flops(func: Any, args: Sequence[Any], kwargs: dict[str, Any], result: Any) -> float:
    from torch.utils.flop_counter import flop_registry  # It imports Triton, so it is loaded only on demand.

    formula = flop_registry.get(func._overloadpacket)
    return 0 if formula is None else float(formula(*args, **kwargs, out_val=result))


class Recorder(TorchDispatchMode):
    """Runs under inference mode, where composite operators arrive whole. Only the unknown ones are decomposed."""

    def __init__(self, batch: int, kernel_cache: MetaKernelCache, *, enables_grad: bool) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.recording = Recording(batch)
        self.enables_grad = enables_grad
        self._kernel_cache = kernel_cache
        self._module_paths = [""]
        self._autocast = AutocastTracker(self.recording)
        self._checkpoints = CheckpointTracker(self.recording)
        self._compilation = CompilationTracker()
        # Tensors hash by identity, and a key keeps its tensor alive.
        self._indices: dict[torch.Tensor, int] = {}
        self._sources: dict[torch.Tensor, tuple[str, str]] = {}
        self._values: dict[torch.Tensor, torch.Tensor] = {}
        self._meta_tensors: dict[torch.Tensor, torch.Tensor] = {}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Nothing is compiled here, and skipping the compiler means importing it, which takes seconds.

    def get_meta_tensor(
        self, real: torch.Tensor, role: str, name: str, dtype: torch.dtype | None = None
    ) -> torch.Tensor:
        """The meta tensor that replaces `real`, so that `real` is never written."""
        if real not in self._meta_tensors:
            meta = torch.empty(real.shape, dtype=dtype or real.dtype, device="meta")
            if isinstance(real, torch.nn.Parameter):
                meta = torch.nn.Parameter(meta, requires_grad=real.requires_grad)
            elif not real.is_meta and real.numel() <= MAX_KNOWN_ELEMENTS:
                self._values[meta] = real.detach().to("cpu", meta.dtype, copy=True).contiguous()
            elif role == "input" and not real.is_floating_point() and real.numel() <= MAX_KNOWN_ELEMENTS:
                self._values[meta] = torch.ones(real.shape, dtype=real.dtype, device="cpu")  # A mask without padding.
            self._meta_tensors[real] = meta
            self._sources[meta] = role, name
            if role in {"input", "parameter"}:
                self._get_index(meta)
        return self._meta_tensors[real]

    def get_value(self, tensor: torch.Tensor) -> torch.Tensor:
        if not tensor.is_meta:
            return tensor
        if tensor not in self._values:
            raise InputError(
                f"{self._describe_module()} reads the values of a tensor of shape {tuple(tensor.shape)}, "
                f"which a trace does not compute; {_REMEDY}"
            )
        return self._values[tensor]

    def is_activation(self, tensor: torch.Tensor) -> bool:
        """Whether `tensor` is computed from something other than known constants."""
        index = self._indices.get(tensor)
        is_result = index is not None and self.recording.tensors[index].role == "result"
        return is_result and tensor.is_floating_point() and tensor not in self._values

    def enter_module(self, path: str) -> None:
        self._module_paths.append(path)

    def exit_module(self) -> None:
        self._module_paths.pop()

    def track_submodules(self, root: torch.nn.Module) -> None:
        """Attributes each operator to the path of the innermost running module."""
        for path, module in root.named_modules():
            if not isinstance(module, torch.jit.ScriptModule):
                module.register_forward_pre_hook(lambda *_, path=path: self.enter_module(path), prepend=True)
                module.register_forward_hook(lambda *_: self.exit_module())

    def record_forward(self, run_forward: Callable[[], object]) -> Recording:
        """Records `run_forward()`, whose inputs and state must come from `get_meta_tensor`."""
        try:
            with (
                disable_compilation(),
                self._checkpoints.track_regions(),
                self._autocast.track_regions(),
                intercept_flex_attention(self),
                torch.random.fork_rng(devices=[]),
                torch.inference_mode(),
                torch.set_grad_enabled(self.enables_grad),
                _MethodInterceptor(self),
                self,
            ):
                result = run_forward()
        except InputError:
            raise
        except Exception as error:
            reason = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
            raise InputError(f"{self._describe_module()} fails on the meta device ({reason}); {_REMEDY}") from error
        self.recording.outputs.extend(self._get_index(tensor) for tensor in find_tensors(result) if tensor.is_meta)
        cached = _find_attribute_tensors(result, set())
        self.recording.cache_outputs.extend(self._indices[tensor] for tensor in cached if tensor in self._indices)
        self._compilation.write_summary(self.recording)
        return self.recording

    def add_call(self, operator: str, arguments: Sequence[object], results: Sequence[torch.Tensor]) -> None:
        """Records an operator that does not go through the dispatcher."""
        recorded_arguments = [self._record_argument(argument) for argument in arguments]
        self._append_call(
            operator, recorded_arguments, [self._add_tensor(result, result.stride()) for result in results]
        )

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        operands = _find_operands(*args, *kwargs.values())
        if not any(operand.is_meta for operand in operands) and kwargs.get("device") != torch.device("meta"):
            return func(*args, **kwargs)  # Host-side arithmetic.
        if func is torch.ops.aten.copy_.default and _is_same_view(*args[:2]):  # The write-back of `x[index] += y`.
            return args[0]
        has_converter = has_torch_converter(func._schema.name)
        # The "data" overloads take packed sequences, and `where(condition)` is `nonzero`.
        if not has_converter or func._overloadname == "data" or func is torch.ops.aten.where.default:
            with self:
                if (result := func.decompose(*args, **kwargs)) is not NotImplemented:
                    return result
        if any(not operand.is_meta for operand in operands):
            args, kwargs = tree_map_only(torch.Tensor, self._move_to_meta, (args, kwargs))
        arguments = [self._record_argument(value) for value in _order_by_schema(func, args, kwargs)]
        result = self._run_on_meta(func, args, kwargs)
        results = stride_sources = _find_operands(result)
        if func.is_view and not args[0].is_contiguous() and func._opname != "as_strided":
            stride_sources = _find_operands(func(args[0].new_empty(args[0].shape), *args[1:], **kwargs))
        outputs = [
            self._add_tensor(tensor, source.stride()) for tensor, source in zip(results, stride_sources, strict=True)
        ]
        call = self._append_call(func._schema.name, arguments, outputs)
        if not has_converter:
            call.flops = _count_flops(func, args, kwargs, result)
        if not func.is_view:
            self._compilation.count_operator()
        return result

    def _append_call(self, operator: str, arguments: list[RecordedArgument], outputs: list[int]) -> RecordedCall:
        autocast = None if self._autocast.dtype is None else str(self._autocast.dtype)
        checkpoint = self._checkpoints.region
        self.recording.calls.append(
            RecordedCall(operator, self._module_paths[-1], arguments, outputs, checkpoint, autocast)
        )
        return self.recording.calls[-1]

    def _describe_module(self) -> str:
        return f"module '{self._module_paths[-1]}'" if self._module_paths[-1] else "the module"

    def _move_to_meta(self, tensor: torch.Tensor) -> torch.Tensor:
        role = "parameter" if tensor.requires_grad else "constant"
        return tensor if tensor.is_meta else self.get_meta_tensor(tensor, role, "")

    def _run_on_meta(self, func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if func._opname in _RECURRENT and func._overloadname == "input":
            return _make_recurrent_outputs(args[0], args[1], bidirectional=args[7])
        if func._opname == "_grouped_mm" and (args[0].dim(), args[1].dim()) == (2, 3):  # Meta accepts only bf16.
            return args[0].new_empty((len(args[0]), args[1].shape[-1]))
        is_autocast = self._autocast.dtype not in {None, torch.float32}
        if is_autocast and torch._C._dispatch_has_kernel_for_dispatch_key(func.name(), "AutocastCUDA"):
            args, kwargs = _promote_operands((args, kwargs))
        try:
            result = self._kernel_cache.run_kernel(func, args, kwargs)
        except (NotImplementedError, RuntimeError):
            if not _DATA_DEPENDENT.intersection(func.tags) and func._opname not in {"item", "is_nonzero"}:
                raise
            values = self._run_on_values(func, args, kwargs)
            result = tree_map_only(torch.Tensor, lambda value: torch.empty_like(value, device="meta"), values)
        else:
            results = _find_operands(result)
            are_values_known = all(tensor in self._values for tensor in _find_operands(*args, *kwargs.values()))
            if not are_values_known or any(tensor.numel() > MAX_KNOWN_ELEMENTS for tensor in results):
                if func._schema.is_mutable:
                    self._values.pop(next(iter(results), None), None)  # type: ignore[arg-type]
                return result
            values = self._run_on_values(func, args, kwargs)
        self._values.update(zip(_find_operands(result), _find_operands(values), strict=True))
        return result

    def _run_on_values(self, func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        operands = tree_map_only(torch.Tensor, self.get_value, (args, kwargs))
        args, kwargs = tree_map_only(torch.device, lambda _: torch.device("cpu"), operands)
        with torch._C._DisableAutocast():
            return func(*args, **kwargs)

    def _record_argument(self, value: object) -> RecordedArgument:
        items = value if isinstance(value, list | tuple) else [value]
        return RecordedArgument(
            [self._get_index(item) for item in items if isinstance(item, torch.Tensor)],
            [float(_MEMORY_FORMATS.get(item, item)) for item in items if isinstance(item, _NUMBERS)],
        )

    def _get_index(self, tensor: torch.Tensor) -> int:
        if tensor not in self._indices:
            self._add_tensor(tensor, tensor.stride(), *self._sources.get(tensor, ("constant", "")))
        return self._indices[tensor]

    def _add_tensor(self, tensor: torch.Tensor, strides: Sequence[int], role: str = "result", name: str = "") -> int:
        self._indices[tensor] = len(self.recording.tensors)
        self.recording.tensors.append(RecordedTensor(tuple(tensor.shape), strides, str(tensor.dtype), role, name))
        return self._indices[tensor]


class _MethodInterceptor(TorchFunctionMode):
    """Intercepts the tensor methods that return without dispatching an operator."""

    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = recorder

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is torch.Tensor.contiguous:  # A no-op here, but it may copy in the other layout.
            return torch.ops.aten.contiguous.default(*args, **kwargs)
        if func in {torch.Tensor.tolist, torch.Tensor.numpy, torch.Tensor.cpu}:
            return func(self._recorder.get_value(args[0]), **kwargs)
        if func is torch.tensor and torch.device(kwargs.get("device") or "cpu").type == "meta":
            return self._recorder.get_meta_tensor(func(*args, **{**kwargs, "device": "cpu"}), "constant", "")
        if self._recorder.enables_grad and func == torch.Tensor.requires_grad.__get__:  # type: ignore[attr-defined]
            return func(*args) or self._recorder.is_activation(args[0])  # Inference mode propagates no requires_grad.
        return func(*args, **kwargs)
