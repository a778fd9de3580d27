"""Tracks a module's own `torch.autocast` regions, which have no effect on meta tensors."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from layersim._tracing.patching import intercept_function
from layersim._tracing.recording import Recording


def _find_decorator_source(instance: torch.autocast) -> str | None:
    """The source text of the decorator that is entering `instance`."""
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_code.co_name == "decorate_autocast" and frame.f_locals["autocast_instance"] is instance:
            try:
                decorators = inspect.getsource(frame.f_locals["func"]).partition("def ")[0]
            except (OSError, TypeError):
                return None
            return next((text for text in decorators.split("@") if "autocast" in text), None)
        frame = frame.f_back
    return None


class AutocastTracker:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._dtypes: list[torch.dtype] = []
        self._exact_instances: set[torch.autocast] = set()

    @property
    def dtype(self) -> torch.dtype | None:
        """The innermost region's dtype: float32 if it disables autocast, and None outside any region."""
        return self._dtypes[-1] if self._dtypes else None

    @contextmanager
    def track_regions(self) -> Iterator[None]:
        with (
            intercept_function(torch.autocast.__init__, self._construct_region),
            intercept_function(torch.autocast.__enter__, self._enter_region),
            intercept_function(torch.autocast.__exit__, self._exit_region),
        ):
            yield

    def _construct_region(
        self,
        original: Callable[..., None],
        instance: torch.autocast,
        device_type: str,
        dtype: torch.dtype | None = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:
        """PyTorch refuses the device type "meta", and resets `enabled` for "cuda" on a machine without a GPU."""
        original(instance, "cuda" if device_type == "meta" else device_type, dtype, False, cache_enabled)
        instance._enabled = enabled
        self._exact_instances.add(instance)

    def _enter_region(self, original: Callable[..., Any], instance: torch.autocast) -> Any:
        self._dtypes.append(instance.fast_dtype if self._is_enabled(instance) else torch.float32)
        return original(instance)

    def _exit_region(self, original: Callable[..., Any], *args: Any) -> Any:
        self._dtypes.pop()
        return original(*args)

    def _is_enabled(self, instance: torch.autocast) -> bool:
        may_be_reset = instance.device == "cuda" and not torch.cuda.is_available()
        if instance._enabled or instance in self._exact_instances or not may_be_reset:
            return bool(instance._enabled)
        # The instance was constructed before the trace, so only a decorator's source still has `enabled`.
        source = _find_decorator_source(instance)
        if source is not None and re.search(r"(\benabled\s*=|[(,])\s*False\b", source):
            return False
        if source is None or re.search(r"\benabled\s*=(?!\s*True\b)", source):
            self._recording.add_note(
                "a torch.autocast that was constructed before from_torch is assumed to be enabled, because PyTorch "
                "discards `enabled` on a machine without a GPU; construct it inside forward to have it read exactly"
            )
        return True
