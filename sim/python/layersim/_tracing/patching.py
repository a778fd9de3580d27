"""Intercepts the PyTorch functions that no dispatch mode or function mode sees."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FunctionType
from typing import Any

_LOCK = threading.RLock()


def _call_interceptor(*args: Any, _interceptor: Callable[..., Any], **kwargs: Any) -> Any:
    return _interceptor(*args, **kwargs)


@contextmanager
def intercept_function(function: Any, replacement: Callable[..., Any]) -> Iterator[None]:
    """Redirects this thread's calls of a Python `function` to `replacement(original, *args, **kwargs)`.

    The function's code object is swapped, so references made by `from module import function` are redirected too.
    `function` must not be a closure.
    """
    thread_id = threading.get_ident()
    with _LOCK:
        code, keyword_defaults = function.__code__, function.__kwdefaults__
        original = FunctionType(code, function.__globals__, function.__name__, function.__defaults__)
        original.__kwdefaults__ = keyword_defaults

        def dispatch_call(*args: Any, **kwargs: Any) -> Any:
            if threading.get_ident() != thread_id:
                return original(*args, **kwargs)
            return replacement(original, *args, **kwargs)

        function.__kwdefaults__ = {**(keyword_defaults or {}), "_interceptor": dispatch_call}
        function.__code__ = _call_interceptor.__code__
        try:
            yield
        finally:
            function.__code__, function.__kwdefaults__ = code, keyword_defaults
