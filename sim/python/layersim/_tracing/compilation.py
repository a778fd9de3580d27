"""Tracks a module's `torch.compile` calls, without compiling anything."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from types import FunctionType
from typing import Any

import torch

from layersim._tracing.recording import Recording

# Importing it takes seconds. If it is not imported, nothing has been compiled.
_DYNAMO_MODULE = "torch._dynamo.eval_frame"


def disable_compilation() -> AbstractContextManager[Any]:
    return torch.compiler.set_stance("force_eager") if _DYNAMO_MODULE in sys.modules else nullcontext()


def find_dynamo_context(function: FunctionType) -> Callable[[Any], Any] | None:
    """The decorator with which `torch.compile` or `torch.compiler.disable` produced `function`, if either did."""
    is_wrapper = function.__globals__.get("__name__") == _DYNAMO_MODULE
    return inspect.getclosurevars(function).nonlocals.get("self") if is_wrapper else None


def find_inductor_options() -> Mapping[str, Any] | None:
    """The Inductor options of the running `torch.compile` call; None outside one, and for another backend."""
    dynamo = sys.modules.get(_DYNAMO_MODULE)
    if dynamo is None:
        return None
    frame = inspect.currentframe()
    while frame is not None:
        context = frame.f_locals.get("self") if frame.f_globals is vars(dynamo) else None
        if isinstance(context, dynamo.OptimizeContext):
            backend = getattr(dynamo, "innermost_backend", dynamo.innermost_fn)(context.callback)
            return backend.config if getattr(backend, "compiler_name", None) == "inductor" else None
        frame = frame.f_back
    return None


class CompilationTracker:
    """A scenario has one framework, so a partly compiled module takes that of most of its operators."""

    def __init__(self) -> None:
        self._operator_count = 0
        self._compiled_count = 0
        self._cuda_graph_count = 0

    def count_operator(self) -> None:
        self._operator_count += 1
        if (options := find_inductor_options()) is not None:
            self._compiled_count += 1
            self._cuda_graph_count += options.get("triton.cudagraphs", False)

    def write_summary(self, recording: Recording) -> None:
        recording.is_compiled = 2 * self._compiled_count > self._operator_count
        recording.uses_cuda_graphs = 2 * self._cuda_graph_count > self._operator_count
        if 0 < self._compiled_count < self._operator_count:
            recording.add_note(
                f"torch.compile covers {self._compiled_count} of the {self._operator_count} operators, so by default "
                f"{'all' if recording.is_compiled else 'none'} of them are predicted as compiled"
            )
