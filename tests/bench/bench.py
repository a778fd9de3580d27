"""Times every command and the Python API, beside the peers and beside ten times the input. Prints Markdown."""

import argparse
import json
import shlex
import subprocess
import tempfile
import timeit
from pathlib import Path

import inputs

SIM = "build/bin/sim"
TABLE = "calibration/tables/densenet121-gpu-by-layer.txt --net densenet121 --gpu v100"
LLAMA = "--net llama-2-7b --gpu a100 --seq-len 512 --generate 128"
LLAMA_PEER = "NousResearch_Llama-2-7b-hf"


def measure_median_s(command):
    """The median over at least three runs, by hyperfine."""
    with tempfile.NamedTemporaryFile() as results:
        timer = ["hyperfine", "-N", "--warmup=1", "--min-runs=3", "--max-runs=200", "--export-json", results.name]
        subprocess.run([*timer, command], check=True, capture_output=True)
        return json.load(results)["results"][0]["median"]


def measure_peak_mib(command):
    timer = ["/usr/bin/time", "--format=%M", *shlex.split(command)]
    process = subprocess.run(timer, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    return int(process.stderr.split()[-1]) / 1024


def format_time(time_s):
    unit, scale = next(pair for pair in [("s", 1), ("ms", 1e3), ("µs", 1e6)] if time_s * pair[1] >= 1 or pair[1] > 1e3)
    return f"{time_s * scale:.3g} {unit}"


def print_header(*headings):
    print(f"\n| {' | '.join(headings)} |\n|---|{'--:|' * (len(headings) - 1)}")


def print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def measure_marginal_scenario_s(flags, scenarios=2000):
    """Each scenario has a batch of its own, so none reuses another's operator times."""
    sweep = f"{SIM} sweep {flags} --threads 1 --format csv --batch 1.."
    return (measure_median_s(f"{sweep}{scenarios + 2}") - measure_median_s(f"{sweep}2")) / scenarios


def bench_peers(python):
    def measure_peer_scenario_s(*args):
        return float(
            subprocess.check_output(
                [python, Path(__file__).with_name("peers.py"), *args], stderr=subprocess.DEVNULL
            ).split()[-1]
        )

    def compare(work, layersim_s, peer, peer_s, target):
        print_row(
            work, format_time(layersim_s), f"{peer}, {format_time(peer_s)}", f"{peer_s / layersim_s:.1f}", str(target)
        )

    onnx = inputs.write_densenet()
    densenet = f"--net {onnx} --gpu v100"
    print_header("Work", "Layersim", "Peer", "Times faster", "Target")
    counted_s = measure_median_s(f"{python} -m onnx_tool -i {onnx} -d x:f32:1x3x224x224")
    compare(
        "Whole process, DenseNet-121 as ONNX", measure_median_s(f"{SIM} predict {densenet}"), "onnx-tool", counted_s, 30
    )
    recounted_s = measure_peer_scenario_s("onnx-tool", onnx)
    compare("One more DenseNet-121 scenario", measure_marginal_scenario_s(densenet), "onnx-tool", recounted_s, 30)
    flags = f"--model_name {LLAMA_PEER} --gpu_name a100-sxm-80gb --seq_len 512 --num_tokens_to_generate 128"
    analysed_s = measure_median_s(f"{python} -m llm_analysis.analysis infer {flags} --log_level ERROR")
    compare("Whole process, Llama-2-7B", measure_median_s(f"{SIM} predict {LLAMA}"), "llm-analysis", analysed_s, 100)
    reanalysed_s = measure_peer_scenario_s("llm-analysis", LLAMA_PEER)
    compare("One more Llama-2-7B scenario", measure_marginal_scenario_s(LLAMA), "llm-analysis", reanalysed_s, 8)


def bench_commands(_python):
    print_header("`sim`", "Time", "Times `--version`", "Peak memory")
    version_s = measure_median_s(f"{SIM} --version")
    for args in [
        "predict --net densenet121 --gpu v100",
        "predict --net densenet201 --gpu h100 --batch 256 --mode training --dtype amp-bf16 --format json",
        "predict --net llama-3.1-405b --gpu h200 --tensor-parallel 8 --generate 100000",
        "whatif --net densenet121 --gpu v100 --change batch=32 --change gpu=a100,dtype=fp16",
        "advise --net densenet121 --gpu v100",
        "sweep --net densenet121 --gpu v100,t4,a100,h100 --batch 1..1250 --dtype fp32,fp16",
        f"analyze {TABLE}",
        f"validate {TABLE}",
        f"calibrate {TABLE}",
        "list nets",
    ]:
        time_s = measure_median_s(f"{SIM} {args}")
        print_row(
            f"`{args}`",
            format_time(time_s),
            f"{time_s / version_s:.1f}",
            f"{measure_peak_mib(f'{SIM} {args}'):.0f} MiB",
        )


def bench_scaling(_python):
    print_header("Input", "Time", "With ten times as many", "Time ratio", "Memory ratio")
    for unit, size, command in [
        ("operator rows", 100_000, lambda n: f"predict --format csv --ops {inputs.write_operators(n)}"),
        ("layers", 5_000, lambda n: f"predict --format json --gpu v100 --net {inputs.write_network(n)}"),
        ("trace operators", 100_000, lambda n: f"analyze --top 20 {inputs.write_trace(n)}"),
    ]:
        small, large = (f"{SIM} {command(n)}" for n in (size, 10 * size))
        small_s, large_s = measure_median_s(small), measure_median_s(large)
        ratios = (f"{ratio:.1f}" for ratio in (large_s / small_s, measure_peak_mib(large) / measure_peak_mib(small)))
        print_row(f"{size:,} {unit}", format_time(small_s), format_time(large_s), *ratios)


def bench_python(_python):
    import layersim
    import torch
    import torchvision

    net, rows = layersim.load("densenet121"), inputs.write_operators(100_000)
    module, example = torchvision.models.resnet50().eval(), torch.empty(2, 3, 224, 224)
    print_header("Python", "Time")
    for work, call in {
        "`predict`, total of DenseNet-121": lambda: layersim.predict(net, gpu="v100").total.time_us,
        "`predict`, its layers as a frame": lambda: layersim.predict(net, gpu="v100").to_pandas(),
        "`sweep` of 1,000 batches as a frame": lambda: layersim.sweep(net, gpu="t4", batch="1..1000").to_pandas(),
        "`predict_ops`, 100,000 rows as a frame": lambda: layersim.predict_ops(rows).to_pandas(),
        "`from_torch`, ResNet-50": lambda: layersim.from_torch(module, (example,)),
    }.items():
        print_row(work, format_time(min(timeit.repeat(call, number=1, repeat=5))))


if __name__ == "__main__":
    sections = {"peers": bench_peers, "commands": bench_commands, "growth": bench_scaling, "python": bench_python}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", required=True, help="a Python that has onnx-tool and llm-analysis")
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(sections)} (default: all)")
    arguments = parser.parse_args()
    for name in arguments.sections or sections:
        sections[name](arguments.peers)
