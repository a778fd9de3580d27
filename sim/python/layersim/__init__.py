"""Predicts a neural network's time and memory on a GPU, layer by layer.

Each function is the `sim` command of the same name. Its `**scenario` takes that command's flags, with `_` for `-`:

    layersim.predict("resnet50", gpu="h100", batch=64, dtype="amp-fp16").total.time_us
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from layersim import _core
from layersim._core import InputError, Network, UsageError, __version__
from layersim._records import Record, Table
from layersim._result import Result
from layersim._scenario import Net, Path, make_profile_options, make_scenario, make_settings

if TYPE_CHECKING:
    import torch

__all__ = [
    "InputError",
    "Network",
    "Record",
    "Result",
    "Table",
    "UsageError",
    "__version__",
    "advise",
    "analyze",
    "calibrate",
    "from_torch",
    "listing",
    "load",
    "predict",
    "predict_ops",
    "sweep",
    "validate",
    "whatif",
]


def load(net: Path, **sizes: Any) -> Network:
    """Anything that `--net` takes, at the given `batch`, `input`, `seq_len` and `dim`."""
    return _core.load(make_scenario(net, sizes))


def from_torch(
    module: torch.nn.Module | torch.export.ExportedProgram,
    args: Any = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    name: str | None = None,
    batch_axis: int | None = None,
    training: bool = False,
) -> Network:
    """Records `module(*args, **kwargs)` without a GPU or weights, and leaves the module as it is.

    The inputs whose `batch_axis` is as long as the first one's follow the batch of later predictions. That axis is
    0, or 1 for a module that says `batch_first=False`.
    `training` records what runs only in `module.train()`, such as auxiliary heads and stochastic depth.
    An `ExportedProgram` needs no `args`: they default to its example inputs.
    """
    from layersim._tracing.tracer import trace_model

    if batch_axis is None:
        batch_axis = 0 if getattr(module, "batch_first", True) else 1
    args = args if isinstance(args, tuple) else (args,)
    return trace_model(module, args, kwargs or {}, name=name, batch_axis=batch_axis, training=training)


def predict(net: Net, *, explain: str = "", trace: Path = "", **scenario: Any) -> Result:
    """The time, memory and bottleneck of every layer. `explain` names one layer; `trace` is a timeline to write."""
    return Result(_core.predict(make_scenario(net, scenario), explain, os.fspath(trace)))


def predict_ops(table: Path, **scenario: Any) -> Result:
    """The rows of an operator table with their predicted times. The scenario fills in the columns that it lacks."""
    return Result(_core.predict_ops(os.fspath(table), make_scenario(None, scenario)))


def whatif(net: Net, *changes: str | Mapping[str, Any], **scenario: Any) -> Result:
    """Compares the scenario with one variant per change, such as `"batch=32"` or `{"gpu": "a100", "dtype": "fp16"}`."""
    texts = [change if isinstance(change, str) else _core.format_settings(make_settings(change)) for change in changes]
    return Result(_core.whatif(make_scenario(net, scenario), texts))


def advise(net: Net, **scenario: Any) -> Result:
    """The optimizations with the largest predicted speedup."""
    return Result(_core.advise(make_scenario(net, scenario)))


def sweep(
    net: Net | Sequence[Path],
    *,
    max_latency: str = "",
    max_first_token: str = "",
    max_token_latency: str = "",
    best: str = "",
    price: Mapping[str, float] | float | None = None,
    threads: int = 0,
    **scenario: Any,
) -> Result:
    """Every combination of the keys that have several values: a list, a range, or text such as `"1..256"`."""
    options = _core.SweepOptions()
    options.max_latency, options.max_first_token = max_latency, max_first_token
    options.max_token_latency, options.best, options.threads = max_token_latency, best, threads
    options.prices = [text for _, text in make_settings({"price": price})]
    loaded = net if isinstance(net, Network) else None
    axes = make_settings(scenario if loaded is not None else {"net": net, **scenario})
    return Result(_core.sweep(make_scenario(loaded, {}), axes, options))


def calibrate(*profiles: Path, output: Path = "", net: Net | None = None, **scenario: Any) -> Result:
    """Fits the coefficients to measurements. Later predictions take the `output` file as their `calibration`."""
    return Result(_core.calibrate(make_profile_options(profiles, net, scenario), os.fspath(output)))


def validate(*profiles: Path, net: Net | None = None, **scenario: Any) -> Result:
    """Compares measured and predicted times, layer by layer."""
    return Result(_core.validate(make_profile_options(profiles, net, scenario)))


def analyze(profile: Path, *others: Path, net: Net | None = None, **scenario: Any) -> Result:
    """The time breakdown of a measured run. `others` are companion files, such as trtexec's layer file."""
    return Result(_core.analyze(make_profile_options((profile, *others), net, scenario)))


def listing(topic: str, **scenario: Any) -> Result:
    """`sim list`: the built-in `nets`, `gpus`, `frameworks`, `algorithms` or `coefficients` (fitted for a `gpu`)."""
    return Result(_core.listing(topic, make_scenario(None, scenario)))
