"""Runs the graph of a `torch.export.ExportedProgram` under a recorder."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch.fx._pytree import tree_flatten_spec
from torch.utils._pytree import tree_leaves, tree_map_only

from layersim._core import InputError

if TYPE_CHECKING:
    from layersim._tracing.recorder import Recorder

_OPERATORS_WITH_SIZES = {"aten::view", "aten::reshape", "aten::_unsafe_view", "aten::expand", "aten::as_strided"}


def _get_operator_name(node: torch.fx.Node) -> str:
    return node.target._schema.name if isinstance(node.target, torch._ops.OpOverload) else ""


def _get_module_stack(node: torch.fx.Node) -> list[tuple[str, str]]:
    """The path and the class name of each module that was running when `node` was exported, outermost first."""
    return list(node.meta.get("nn_module_stack", {}).values())


def get_root_class_name(program: torch.export.ExportedProgram) -> str:
    names = (name for node in program.graph.nodes for path, name in _get_module_stack(node) if not path)
    return next(names, "ExportedProgram").rpartition(".")[2]


def has_static_batch(program: torch.export.ExportedProgram, batch_axis: int) -> bool:
    """Whether the graph may have the example's batch size among its constants."""
    user_inputs = set(program.graph_signature.user_inputs)
    values = [node.meta.get("val") for node in program.graph.nodes if node.name in user_inputs]
    sizes = [
        value.shape[batch_axis] for value in values if isinstance(value, torch.Tensor) and value.dim() > batch_axis
    ]
    if any(isinstance(size, torch.SymInt) for size in sizes):
        return False
    graphs = (module.graph for module in program.graph_module.modules() if isinstance(module, torch.fx.GraphModule))
    return any(_get_operator_name(node) in _OPERATORS_WITH_SIZES for graph in graphs for node in graph.nodes)


def run_exported_graph(
    recorder: Recorder, module: torch.nn.Module, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    """`module` is a copy of `ExportedProgram.module()`."""
    inputs = tree_flatten_spec((tuple(args), dict(kwargs)), module._in_spec)  # type: ignore[arg-type]
    if (input_count := len(tree_leaves((args, kwargs)))) != len(inputs):
        raise InputError(f"args and kwargs hold {input_count} inputs, but the ExportedProgram takes {len(inputs)}")
    return _GraphInterpreter(module, recorder).run(*inputs, enable_io_processing=False)


class _GraphInterpreter(torch.fx.Interpreter):
    """Moves the graph to the meta device, skips its guards, and attributes each node to its original module."""

    def __init__(self, module: torch.nn.Module, recorder: Recorder) -> None:
        super().__init__(module)
        self.extra_traceback = False
        self._recorder = recorder

    def run_node(self, node: torch.fx.Node) -> Any:
        if node.target == "_guards_fn" or _get_operator_name(node).startswith("aten::_assert"):
            return None
        stack = _get_module_stack(node)
        self._recorder.enter_module(stack[-1][0] if stack else "")
        result = super().run_node(node)
        self._recorder.exit_module()
        return result

    def call_function(self, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        args, kwargs = tree_map_only(torch.device, lambda _: torch.device("meta"), (tuple(args), dict(kwargs)))
        if not isinstance(target, torch._ops.HigherOrderOperator):
            return target(*args, **kwargs)
        if target.__name__ == "wrap_with_set_grad_enabled":
            return self._run_subgraph(*args[1:])
        if target.__name__ == "wrap_with_autocast":
            with torch.autocast(*args[:4]):
                return self._run_subgraph(*args[4:])
        raise NotImplementedError(f"the higher-order operator {target.__name__} is not supported")

    def _run_subgraph(self, subgraph: torch.fx.GraphModule, *operands: Any) -> Any:
        return _GraphInterpreter(subgraph, self._recorder).run(*operands)
