"""The host, the cluster and the software stack, as a scenario sets them."""

import pytest
from running import ROOT, run_json, run_sim

TRAINING = "predict --net bert-base --gpu a100 --mode training --batch 8"


@pytest.mark.parametrize(
    "scenario",
    [
        "--net resnet50 --gpu h100",
        "--net alexnet --gpu v100 --conv-algo fft_tiling",
        "--net gpt2 --gpu t4 --generate 8",
    ],
)
def test_a_faster_host_divides_all_host_time_and_no_kernel_time(scenario, tmp_path):
    reference = run_json(f"predict {scenario}")["total"]
    (tmp_path / "mine.toml").write_text("speed = 2")
    for host in ["2x", tmp_path / "mine.toml"]:
        total = run_json(f"predict {scenario} --host", host)["total"]
        assert total["host_time_us"] == pytest.approx(reference["host_time_us"] / 2)
        assert total["gpu_time_us"] == reference["gpu_time_us"]
        assert total["time_us"] < reference["time_us"]


def test_gradients_cross_the_network_only_between_nodes():
    def predict_communication_us(options):
        return run_json(f"{TRAINING} {options}")["total"]["communication_us"]

    one_node_us = predict_communication_us("--data-parallel 4")
    assert predict_communication_us("--data-parallel 4 --network-gbit-per-s 1") == one_node_us

    # Each GPU sends 2 x 3/4 of 438 MB of fp32 gradients, at 125 bytes a microsecond.
    wire_us = 1.5 * 438e6 / 125
    assert (
        wire_us < predict_communication_us("--data-parallel 4 --network-gbit-per-s 1 --gpus-per-node 1") < 1.5 * wire_us
    )


def test_a_sweep_tells_hosts_apart():
    rows = run_json("sweep --net resnet50 --gpu h100 --host 1x,2x")["scenarios"]
    assert len({row["time_us"] for row in rows}) == 2


def test_a_node_has_eight_gpus_by_default():
    default, eight, sixteen = (
        run_json(f"{TRAINING} --data-parallel 16 --network-gbit-per-s 10 {option}")["total"]["communication_us"]
        for option in ["", "--gpus-per-node 8", "--gpus-per-node 16"]
    )
    assert default == eight > sixteen


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--net resnet50 --gpu mi300x --framework tensorrt", "tensorrt runs only on nvidia devices"),
        ("--net resnet50 --gpu cpu --framework tensorrt", "the vendor of cpu is cpu"),
        ("--net gpt2 --gpu mi210 --framework tensorrt-llm --generate 2", "the vendor of mi210 is amd"),
        ("--net gpt2 --gpu k80 --framework vllm --generate 2", "needs compute capability 7.0, and k80 has 3.7"),
        ("--net resnet50 --gpu p100 --framework pytorch-compile", "needs compute capability 7.0"),
        ("--net resnet50 --gpu h100 --framework vllm", "vllm serves only transformers"),
    ],
)
def test_a_framework_that_cannot_run_the_scenario_is_an_error(options, expected):
    assert expected in run_sim(f"predict {options}", status=1).stderr


def test_the_default_framework_for_generation_runs_on_the_gpu():
    frameworks = {
        gpu: run_json(f"predict --net gpt2 --generate 2 --gpu {gpu}")["scenario"]["framework"]
        for gpu in ["v100", "p100"]
    }
    assert frameworks["v100"] == "vllm@0.14"
    assert frameworks["p100"].startswith("pytorch@")


def test_a_version_without_a_file_is_kept_and_noted():
    prediction = run_json("predict --net alexnet --gpu t4 --framework pytorch@2.12")
    assert prediction["scenario"]["framework"] == "pytorch@2.12"
    assert any("pytorch@2.12" in note and "pytorch@2.9" in note for note in prediction["notes"])


def test_a_profile_or_an_operator_row_on_an_unsupported_gpu_is_an_error(tmp_path):
    profile = ROOT / "calibration/tables/densenet121-gpu-by-layer.txt"
    assert "mxnet runs only on" in run_sim("validate --gpu mi300x --framework mxnet", profile, status=1).stderr

    (tmp_path / "ops.csv").write_text("op,gpu,rows,cols\nrelu,mi300x,8,8\nrelu,t4,8,8\n")
    unsupported, supported = run_json("predict --framework tensorrt --ops", tmp_path / "ops.csv")["operators"]
    assert (unsupported["predicted_us"], supported["predicted_us"] > 0) == (None, True)
    assert "tensorrt runs only on nvidia" in unsupported["note"]
