"""Tracks a module's `torch.utils.checkpoint` calls."""

from __future__ import annotations

import inspect
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

from torch.utils import checkpoint

from layersim._tracing.patching import intercept_function
from layersim._tracing.recording import Recording

_SELECTIVE_NOTE = "a checkpoint with a context_fn is recomputed in full, whatever its policy would save"


class CheckpointTracker:
    """Calls each checkpointed function directly, because inference tensors cannot be saved for recomputation."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._region_count = 0
        self.region = 0
        """The number of the outermost running checkpoint call, counted from 1; 0 if there is none."""

    def track_regions(self) -> AbstractContextManager[None]:
        if hasattr(checkpoint, "_checkpoint_impl"):  # In releases with the decorator form, both forms call this.
            return intercept_function(checkpoint._checkpoint_impl, self._run_region)
        return intercept_function(inspect.unwrap(checkpoint.checkpoint), self._split_arguments)

    def _split_arguments(self, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        arguments = inspect.signature(original).bind(*args, **kwargs).arguments
        return self._run_region(original, **{"args": (), "kwargs": {}, **arguments})

    def _run_region(
        self,
        _original: Callable[..., Any],
        function: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        **options: Any,
    ) -> Any:
        if options.get("context_fn", checkpoint.noop_context_fn) is not checkpoint.noop_context_fn:
            self._recording.add_note(_SELECTIVE_NOTE)
        if self.region:
            return function(*args, **kwargs)
        self._region_count += 1
        self.region = self._region_count
        try:
            return function(*args, **kwargs)
        finally:
            self.region = 0


def _iterate_call_keys(recording: Recording) -> Iterator[tuple[str, str, int]]:
    """Keys that identify a call across the two modes: its module, its operator, and its ordinal among those."""
    counts: Counter[tuple[str, str]] = Counter()
    for call in recording.calls:
        counts[call.module, call.operator] += 1
        yield call.module, call.operator, counts[call.module, call.operator]


def copy_checkpoints(source: Recording, destination: Recording) -> None:
    """Gives the calls of `destination` the regions of the matching calls in `source`, which ran in another mode."""
    regions = {key: call.checkpoint for key, call in zip(_iterate_call_keys(source), source.calls, strict=True)}
    call_indices: dict[int, list[int]] = {}
    for index, key in enumerate(_iterate_call_keys(destination)):
        if region := regions.get(key):
            call_indices.setdefault(region, []).append(index)
    for region, indices in call_indices.items():
        for call in destination.calls[indices[0] : indices[-1] + 1]:
            call.checkpoint = region
    if _SELECTIVE_NOTE in source.notes:
        destination.add_note(_SELECTIVE_NOTE)
