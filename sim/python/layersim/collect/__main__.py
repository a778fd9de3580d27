"""Measure this machine's GPU on random data, and write its GPU file and an operator table for `sim calibrate`."""

from __future__ import annotations

import argparse
import csv
import io
import itertools
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch

from layersim import InputError, from_torch
from layersim._core import write_atomically
from layersim.collect import describe_gpu, measure_network, measure_operators
from layersim.collect._cases import Row

_EXAMPLES = """examples:
  python -m layersim.collect -o my-gpu
  python -m layersim.collect -o my-gpu --set tdp_w=300 --nets resnet50,vit_b_16 --batch 64
"""


def _parse_override(text: str) -> tuple[str, float]:
    key, _, value = text.partition("=")
    return key, float(value)


def _make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m layersim.collect",
        description=__doc__,
        epilog=_EXAMPLES,
        formatter_class=argparse.RawTextHelpFormatter,
    )
    add = parser.add_argument
    add("-o", "--output", type=Path, default=Path("measured"), help="the output directory (default: measured)")
    add("--device", type=int, default=0, help="the GPU's index (default: 0)")
    add("--seconds", type=float, default=240, help="the time limit for operators (default: 240)")
    add(
        "--set",
        type=_parse_override,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="overrides a key of the GPU file",
    )
    add("--nets", type=lambda text: text.split(","), default=[], help="torchvision classifiers to time end to end")
    add("--batch", type=int, default=32, help="the batch of those networks (default: 32)")
    return parser


def write_table(path: Path, rows: Sequence[Row]) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(key for row in rows for key in row)), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    write_atomically(path, text.getvalue())


def _measure_networks(names: Sequence[str], batch: int, device: torch.device, output_directory: Path) -> Iterator[Row]:
    import torchvision  # Only --nets needs it.

    example = torch.randn(batch, 3, 224, 224, device=device)
    configurations = [("fp32", "nchw"), ("amp-fp16", "nhwc")]
    for name in names:
        module = torchvision.models.get_model(name)
        path = output_directory / f"{name}.json"
        from_torch(module, example, name=name).save(path)
        for mode, (dtype, layout) in itertools.product(["inference", "training"], configurations):
            try:
                yield {"net": str(path), **measure_network(module, example, mode=mode, dtype=dtype, layout=layout)}
            except torch.cuda.OutOfMemoryError:
                print(f"skipped {name} in {dtype} {mode}: out of memory; lower --batch", file=sys.stderr)


def write_measurements(options: argparse.Namespace, device: torch.device, gpu: str, gpu_file_text: str) -> None:
    output_directory: Path = options.output
    output_directory.mkdir(parents=True, exist_ok=True)
    gpu_path, table_path = output_directory / "gpu.toml", output_directory / "operators.csv"
    write_atomically(gpu_path, gpu_file_text)
    rows: list[Row] = []
    for row in measure_operators(device, options.seconds):
        rows.append({"gpu": gpu, **row})
        if sys.stderr.isatty():
            print(f"\r{len(rows)} operators timed", end="", file=sys.stderr)
    write_table(table_path, rows)
    if options.nets:
        networks = _measure_networks(options.nets, options.batch, device, output_directory)
        write_table(output_directory / "networks.csv", [{"gpu": gpu, **row} for row in networks])
    print(f"\rTimed {len(rows)} operators. Check {gpu_path} against the spec sheet, then run:")
    print(f"  sim calibrate {table_path} --gpu {gpu_path} -o {output_directory / 'calibration.toml'}")


def main(arguments: Sequence[str] | None = None) -> None:
    options = _make_parser().parse_args(arguments)
    if not 0 <= options.device < torch.cuda.device_count():
        sys.exit(f"error: PyTorch sees no GPU {options.device}; run this on the machine that you want to measure")
    torch.cuda.set_device(options.device)
    try:
        description = describe_gpu(torch.cuda.get_device_properties(options.device), dict(options.set))
        write_measurements(options, torch.device("cuda", options.device), *description)
    except (InputError, OSError, ValueError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
