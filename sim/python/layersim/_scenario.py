"""Converts keyword arguments to the text values of the command-line flags of the same names."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from numbers import Integral
from typing import Any

from layersim._core import Network, ProfileOptions, Scenario

Path = str | os.PathLike[str]
Net = Network | Path
Settings = list[tuple[str, str]]


def _format_value(key: str, value: object) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, str | os.PathLike):
        return str(os.fspath(value))
    if isinstance(value, range) and value and value.step > 0:
        return f"{value[0]}..{value[-1]}:{value.step}"
    if isinstance(value, Iterable):
        items = list(value)
        is_shape = key == "input" and all(isinstance(item, Integral) for item in items)
        return ("x" if is_shape else ",").join(_format_value(key, item) for item in items)
    return str(value)


def _expand_option(key: str, value: object) -> Iterator[tuple[str, str]]:
    if not isinstance(value, Mapping):
        yield key, _format_value(key, value)
    elif key == "gpu_changes":
        yield from ((f"gpu.{name}", _format_value(key, item)) for name, item in value.items())
    else:
        separator = ":" if key == "conv_algo" else "="
        yield from ((key, f"{name}{separator}{_format_value(key, item)}") for name, item in value.items())


def make_settings(options: Mapping[str, Any]) -> Settings:
    return [setting for key, value in options.items() if value is not None for setting in _expand_option(key, value)]


def make_scenario(net: Net | None, options: Mapping[str, Any]) -> Scenario:
    if isinstance(net, Network):
        return Scenario(make_settings(options), net)
    if not isinstance(net, str | os.PathLike | None):
        raise TypeError(
            f"net must be a name, a path or a Network, not {type(net).__name__}; use from_torch for a module"
        )
    return Scenario(make_settings({"net": net, **options}), None)


def make_profile_options(profiles: Iterable[Path], net: Net | None, options: Mapping[str, Any]) -> ProfileOptions:
    return ProfileOptions([os.fspath(profile) for profile in profiles], make_scenario(net, options))
