"""The data that the tracer passes to the C++ importer. `sim/python/recordings.cpp` reads the fields by name."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple


class RecordedTensor(NamedTuple):
    shape: Sequence[int]
    strides: Sequence[int]
    """For a view, the strides that it would have if its source were contiguous."""
    dtype: str
    role: str
    """One of result, input, parameter and constant."""
    name: str


class RecordedArgument(NamedTuple):
    tensors: list[int]
    numbers: list[float]


@dataclass(slots=True)
class RecordedCall:
    operator: str
    module: str
    arguments: list[RecordedArgument]
    outputs: list[int]
    checkpoint: int = 0
    """The number of the enclosing `torch.utils.checkpoint` call, or 0."""
    autocast: str | None = None
    """The dtype of the enclosing `torch.autocast`; float32 if that disables autocast."""
    flops: float = 0
    """From `register_flop_formula`, for an operator without a converter."""


@dataclass(slots=True)
class Recording:
    """One forward pass. Calls and outputs refer to `tensors` by index."""

    batch: int
    tensors: list[RecordedTensor] = field(default_factory=list)
    calls: list[RecordedCall] = field(default_factory=list)
    outputs: list[int] = field(default_factory=list)
    cache_outputs: list[int] = field(default_factory=list)
    """The tensors inside returned objects, such as a KV cache."""
    is_compiled: bool = False
    uses_cuda_graphs: bool = False
    notes: list[str] = field(default_factory=list)

    def add_note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)
