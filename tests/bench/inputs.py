"""Writes the benchmarks' inputs, of any size. Each is cached for the next run."""

import functools
import json
import random
from pathlib import Path

DIRECTORY = Path("build/bench")


def cache_on_disk(suffix):
    def decorate(write):
        @functools.wraps(write)
        def get_path(*sizes):
            path = DIRECTORY / ("-".join([write.__name__, *map(str, sizes)]) + suffix)
            if not path.exists():
                DIRECTORY.mkdir(parents=True, exist_ok=True)
                partial = path.with_name("partial" + suffix)
                write(partial, *sizes)
                partial.rename(path)
            return str(path)

        return get_path

    return decorate


@cache_on_disk(".onnx")
def write_densenet(path):
    import torch
    import torchvision

    module, example = torchvision.models.densenet121().eval(), (torch.zeros(1, 3, 224, 224),)
    torch.onnx.export(module, example, path, dynamo=False, input_names=["x"], dynamic_axes={"x": {0: "batch"}})


@cache_on_disk(".csv")
def write_operators(path, row_count):
    rng = random.Random(row_count)
    with path.open("w") as file:
        file.write("gpu,op,m,n,k,c,h,w,r,s,rows,cols\n")
        for _ in range(row_count):
            a, b, c, side = (rng.randint(8, 2048) for _ in range(4))
            conv = f"conv,,{a % 64 + 1},{b},{c},{side % 56 + 3},{side % 56 + 3},3,3,,"
            row = rng.choice([f"matmul,{a},{b},{c},,,,,,,", conv, f"softmax,,,,,,,,,{a},{b}"])
            file.write(f"{rng.choice(['v100', 't4', 'h100'])},{row}\n")


@cache_on_disk(".json")
def write_network(path, layer_count):
    rng = random.Random(layer_count)
    entries = [{"name": "x", "type": "input", "shape": ["batch", 3, 56, 56]}]
    for i in range(layer_count // 2):
        entries.append({"name": f"conv{i}", "type": "conv", "out_channels": rng.randint(8, 512), "kernel": 3, "pad": 1})
        entries.append({"name": f"relu{i}", "type": "relu"})
    path.write_text(json.dumps({"version": 1, "layers": entries}))


@cache_on_disk(".json")
def write_trace(path, operator_count):
    """A PyTorch trace of ReLUs, each with its launch and its kernel."""
    with path.open("w") as file:
        file.write('{"deviceProperties": [{"id": 0, "name": "Tesla T4"}], "traceEvents": [\n')
        for i in range(operator_count):
            shapes = {"Input Dims": [[32, 64 + i % 512, 28, 28]], "Input type": ["float"]}
            events = [
                {"cat": "cpu_op", "name": "aten::relu", "ts": 100 * i, "dur": 20, "args": shapes},
                {"cat": "cuda_runtime", "name": "cudaLaunchKernel", "ts": 100 * i + 5, "dur": 5},
                {"cat": "kernel", "name": "vectorized_elementwise_kernel", "ts": 100 * i + 30, "dur": 60},
            ]
            events = [{"ph": "X", "pid": 0, "tid": 1, "args": {"correlation": i + 1}, **event} for event in events]
            file.write(("," if i else "") + json.dumps(events)[1:-1] + "\n")
        file.write("]}\n")
