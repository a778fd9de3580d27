"""whatif, advise and sweep, checked against plain predictions and against their definitions."""

import csv

import pytest
from running import ROOT, run_csv, run_json, run_sim

RESNET = "--net resnet50 --gpu v100"
LLAMA = "--net llama-3.1-8b --gpu a100 --seq-len 512 --generate 64"


def test_an_identity_change_shows_no_difference():
    line = f"whatif {RESNET} --change batch=1 --change gpu.dram_gb_per_s=1x"
    result = run_json(line)
    for variant in result["variants"]:
        assert (variant["total"], variant["layers"]) == (result["base"]["total"], result["base"]["layers"])
        assert (variant["time_change"], variant["layer_changes"], variant["switches"]) == (0, [], [])
    assert run_sim(line).stdout.count("No difference") == 2


@pytest.mark.parametrize(
    ("base", "changes"),
    [
        (
            RESNET,
            "batch=32 conv-algo=winograd gpu=a100,dtype=fp16 gpu.dram_gb_per_s=2x fuse=on layout=nhwc pad-channels=8 "
            "streams=4 cuda-graphs=on conv-algo=fastest,workspace-limit=1MiB mode=training net=vgg11 input=3x64x64",
        ),
        (LLAMA, "batch=8 seq-len=64 generate=2 weight-dtype=int4 cache-dtype=fp8 tensor-parallel=2 framework=pytorch"),
    ],
)
def test_each_variant_is_the_prediction_of_its_scenario(base, changes):
    variants = run_json(f"whatif {base}", *(f"--change={change}" for change in changes.split()))["variants"]
    for change, variant in zip(changes.split(), variants, strict=True):
        prediction = run_json(f"predict {base}", *(f"--{setting}" for setting in change.split(",")))
        assert (variant["change"], variant["total"], variant["layers"]) == (
            change,
            prediction["total"],
            prediction["layers"],
        )


def test_a_forced_algorithm_counts_the_unsupported_layers():
    result = run_json(f"whatif {RESNET} --conv-algo gemm --change conv-algo=winograd")
    [variant] = result["variants"]
    # Of ResNet-50's 53 convolutions, 16 are 3x3, and 3 of those have stride 2.
    assert sum(each["to"] == "winograd" for each in variant["switches"]) == 13
    assert sum(each["layers"] for each in variant["kept_algorithms"]) == 53 - 13
    change_us = variant["total"]["gpu_time_us"] - result["base"]["total"]["gpu_time_us"]
    assert sum(each["change_us"] for each in variant["layer_changes"]) == pytest.approx(change_us)


@pytest.mark.parametrize("flags", [RESNET, f"{RESNET} --mode training --batch 32", LLAMA])
def test_advice_is_ranked_and_its_commands_reproduce_it(flags):
    advice = run_json(f"advise {flags}")
    times = [each["time_us"] for each in advice["changes"]]
    assert times == sorted(times)
    assert all(each["changes_numerics"] == ("dtype" in each["change"]) for each in advice["changes"])
    assert advice["best"]["time_us"] <= 1.005 * times[0] < advice["total"]["time_us"]
    assert "dtype" not in advice["best_same_numerics"]["change"]
    for best in (advice["best"], advice["best_same_numerics"]):
        assert run_json(best["command"].removeprefix("sim "))["total"]["time_us"] == best["time_us"]


def test_advice_offers_only_what_applies():
    def list_changes(flags):
        return {each["change"] for each in run_json(f"advise {flags}")["changes"]}

    eager = list_changes("--net bert-large --gpu v100 --attention eager --mode training")
    assert eager == {"attention=flash", "dtype=amp-fp16", "fuse", "cuda-graphs", "streams=4"}
    assert not list_changes(f"{RESNET} --fuse --layout nhwc --dtype fp16") & {"fuse", "layout=nhwc", "dtype=fp16"}


def test_advice_recomputes_activations_only_to_fit():
    flags = "advise --net gpt2 --gpu t4 --mode training --seq-len 1024 --batch"
    best = run_json(f"{flags} 12")["best_same_numerics"]
    assert best["fits"]
    assert "activation-checkpointing=full" in best["change"]
    assert not any("checkpointing" in each["change"] for each in run_json(f"{flags} 1")["changes"])


@pytest.mark.parametrize(
    ("key", "value_range", "expected"),
    [
        ("host", "0.5x..1.5x:0.5", ["0.5x", "1x", "1.5x"]),
        ("network-gbit-per-s", "12.5..50:x2", ["12.5", "25", "50"]),
        ("gpu-memory-utilization", "0.55..0.95:0.2", ["0.55", "0.75", "0.95"]),
    ],
)
def test_fractional_keys_take_ranges(key, value_range, expected):
    line = f"sweep {LLAMA} --{key} {value_range}"
    assert [row[key.replace("-", "_")] for row in run_csv(line)] == expected
    assert f" {expected[0]}" in run_sim(line).stdout.split("Scenarios")[1]


def test_the_table_samples_a_long_range_but_not_a_list_of_names():
    assert run_sim(f"sweep {RESNET} --batch 1..500").stdout.count("\n") < 30
    table = run_sim("sweep --net alexnet --gpu all").stdout
    assert all(f"  {row['gpu']} " in table for row in run_csv("sweep --net alexnet --gpu all"))


def test_sweep_marks_follow_their_definitions():
    flags = "--net resnet50 --gpu v100,t4 --dtype fp32,fp16,bf16 --batch 1..8192:x2 --price v100=3.6,t4=0.36"
    sweep = run_json(f"sweep {flags} --max-latency 30ms --best cost")
    scenarios = sweep["scenarios"]
    assert len(scenarios) == 2 * 3 * 14
    assert all((row["time_us"] is None) == bool(row["note"]) == (row["dtype"] == "bf16") for row in scenarios)
    fitting = [row for row in scenarios if row["fits"]]
    assert 0 < len(fitting) < 2 * 2 * 14
    for row in fitting:
        series = [each for each in fitting if (each["gpu"], each["dtype"]) == (row["gpu"], row["dtype"])]
        knee_throughput = 0.9 * max(each["samples_per_s"] for each in series)
        assert row["knee"] == (
            row["batch"] == min(each["batch"] for each in series if each["samples_per_s"] >= knee_throughput)
        )
        faster = [each for each in fitting if each is not row and each["time_us"] <= row["time_us"]]
        assert row["front"] == all(each["samples_per_s"] < row["samples_per_s"] for each in faster)
        price_per_second = {"v100": 1e-3, "t4": 1e-4}[row["gpu"]]
        assert row["cost_per_million_samples"] == pytest.approx(price_per_second * row["time_us"] / row["batch"])
    expected_best = min(
        (row for row in fitting if row["time_us"] <= 30e3), key=lambda row: row["cost_per_million_samples"]
    )
    assert [row for row in scenarios if row["best"]] == [expected_best]
    assert run_json(sweep["best"]["command"].removeprefix("sim "))["total"]["time_us"] == expected_best["time_us"]


def test_a_sweep_with_an_unreachable_limit_has_no_best():
    assert run_json(f"sweep {RESNET} --batch 1,2 --max-latency 1us")["best"] is None


def test_a_sweep_of_a_generation_meets_a_tpot_limit():
    limit_us = run_json(f"predict {LLAMA} --batch 16")["total"]["token_us"] + 1
    assert run_json(f"sweep {LLAMA} --batch 1..256:x2 --max-token-latency {limit_us}us")["best"]["batch"] == 16


def test_a_sweep_does_not_depend_on_the_thread_count():
    line = "sweep --net resnet18,mobilenet_v2 --gpu v100,t4 --mode inference,training --batch 1..50 --threads"
    assert run_csv(line, "1") == run_csv(line, "2") == run_csv(line, "7")


@pytest.mark.parametrize("net", ["resnet50", "resnext101_32x4d"])
def test_the_knee_is_within_one_doubling_of_the_measured_one(net, shared):
    with (shared / "measurements/networks/cnn.csv").open() as file:
        series = {}
        for row in csv.DictReader(file):
            time_ms, batch = float(row.pop("time_ms")), int(row.pop("batch"))
            if row["net"] == net and row["gpu"].startswith("v100"):
                series.setdefault(tuple(row.items()), {})[batch] = batch / time_ms
    sweeps = {flags: rates for flags, rates in series.items() if len(rates) > 5}
    assert sweeps
    for flags, rates in sweeps.items():
        measured = min(batch for batch, rate in rates.items() if rate >= 0.9 * max(rates.values()))
        arguments = [f"--{key.replace('_', '-')}={value}" for key, value in flags if value]
        [knee] = [
            row for row in run_json("sweep --batch", ",".join(map(str, rates)), *arguments)["scenarios"] if row["knee"]
        ]
        assert measured / 2 <= knee["batch"] <= measured * 2


def test_a_sweep_never_selects_a_framework_that_the_gpu_cannot_run():
    sweep = run_json("sweep --net resnet50 --dtype fp16 --batch 64 --gpu t4,mi300x --framework pytorch,tensorrt")
    [unsupported] = [row for row in sweep["scenarios"] if (row["gpu"], row["framework"]) == ("mi300x", "tensorrt")]
    assert (unsupported["time_us"], unsupported["best"]) == (None, False)
    assert "tensorrt" in unsupported["note"]
    assert (sweep["best"]["gpu"], sweep["best"]["framework"]) == ("mi300x", "pytorch")


def test_a_change_of_gpu_keeps_the_framework_that_a_calibration_selected():
    calibration = ROOT / "tests/fixtures/0.1.0/calibration.toml"  # MXNet on a V100
    result = run_json("whatif --net alexnet --change gpu=a100 --change gpu=mi300x --calibration", calibration)
    assert [variant["scenario"]["framework"].split("@")[0] for variant in result["variants"]] == ["mxnet", "pytorch"]
