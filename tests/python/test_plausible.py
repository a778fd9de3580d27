"""Orderings and bounds that hold on real GPUs. No test pins a fitted time."""

import json

import pytest
from running import ROOT, run_json, run_sim

DENSENET_TABLE = ROOT / "calibration/tables/densenet121-gpu-by-layer.txt"


def predict_total(flags):
    return run_json(f"predict {flags}")["total"]


@pytest.mark.parametrize(
    "workload",
    [
        "--net resnet50 --batch 256",
        "--net resnet50 --batch 256 --mode training --dtype amp-fp16 --layout nhwc",
        "--net bert-base --batch 32",
        "--net gpt2 --batch 8 --dtype fp16",
        "--net llama-3.2-3b --seq-len 512 --generate 64",
    ],
)
@pytest.mark.parametrize("gpus", ["t4,v100,a100,h100,b200", "3090,4090,5090", "mi100,mi300x"])
def test_each_gpu_generation_is_faster_than_the_previous(workload, gpus):
    times_us = [predict_total(f"{workload} --gpu {gpu}")["gpu_time_us"] for gpu in gpus.split(",")]
    assert times_us == sorted(times_us, reverse=True)


@pytest.mark.parametrize("dtype", ["fp32", "fp16"])
@pytest.mark.parametrize("gpu", ["a100", "h100", "4090"])
def test_fused_attention_is_faster_than_eager(gpu, dtype):
    flags = f"--net bert-base --batch 16 --gpu {gpu} --dtype {dtype} --attention"
    assert predict_total(f"{flags} flash")["gpu_time_us"] < predict_total(f"{flags} eager")["gpu_time_us"]


@pytest.mark.parametrize("gpu", ["v100", "a100", "h100", "b200"])
def test_large_activations_and_gathers_are_memory_bound(gpu):
    relu = run_json(f"predict --net resnet50 --batch 256 --gpu {gpu}")["layers"][2]
    assert (relu["type"], relu["limiter"]) == ("relu", "dram")
    layers = run_json(f"predict --net llama-3.1-8b --batch 8 --framework vllm --gpu {gpu}")["layers"]
    assert "compute" not in {layer["limiter"] for layer in layers if layer["type"] in ("embedding", "rope")}


@pytest.mark.parametrize("dtype", ["bf16", "tf32"])
def test_more_of_any_resource_is_no_slower(dtype):
    keys = "sm_count boost_mhz tdp_w dram_gb_per_s l2_mib tf32_tflops bf16_tflops fp16_fp32acc_tflops"
    changes = " ".join(f"--change gpu.{key}=2x" for key in keys.split())
    result = run_json(f"whatif --net bert-large --batch 32 --gpu a100 --dtype {dtype} {changes}")
    assert (
        max(variant["total"]["gpu_time_us"] for variant in result["variants"])
        < 1.02 * result["base"]["total"]["gpu_time_us"]
    )


def test_the_interval_of_a_host_bound_step_covers_a_faster_host():
    host_bound = predict_total("--net resnet50 --gpu 4090 --dtype fp16")
    assert host_bound["gpu_time_us"] < host_bound["time_low_us"] < host_bound["time_us"] / 2


@pytest.mark.parametrize("workload", ["resnet50 --batch 256", "llama-2-7b --generate 256 --dtype fp16"])
def test_an_unmeasured_gpu_has_a_wider_interval(workload, tmp_path):
    def compute_interval_width(gpu):
        total = predict_total(f"--net {workload} --gpu {gpu}")
        return total["time_high_us"] / total["time_low_us"]

    # The same card under a new name, since the host's fraction of the time changes the interval too.
    measured = "v100-sxm2" if "resnet" in workload else "h100-sxm"
    (tmp_path / "new.toml").write_text((ROOT / f"hardware/gpus/{measured}.toml").read_text())
    assert compute_interval_width(tmp_path / "new.toml") > 1.01 * compute_interval_width(measured)


def test_an_inference_engine_refuses_a_recorded_training_step(tmp_path):
    path = tmp_path / "step.json"
    layers = [{"type": "input", "shape": ["batch", 64]}, {"type": "relu", "pass": "backward"}]
    path.write_text(json.dumps({"version": 1, "recorded_step": True, "layers": layers}))
    run_sim("predict --gpu t4 --net", path)
    assert "inference only" in run_sim("predict --gpu t4 --framework tensorrt --net", path, status=1).stderr


def test_measurements_in_one_half_type_cover_the_other():
    flags = "--net llama-3.1-8b --gpu h100 --generate 256 --dtype"
    assert predict_total(f"{flags} bf16")["time_high_us"] == pytest.approx(
        predict_total(f"{flags} fp16")["time_high_us"], rel=0.01
    )


def test_validation_reports_whether_the_rows_were_fitted(tmp_path):
    renamed = tmp_path / "pasted.txt"
    renamed.write_bytes(DENSENET_TABLE.read_bytes())
    assert run_json("validate --net densenet121 --gpu v100", renamed)["seen_by_built_in_fit"]

    own, calibration = tmp_path / "own.csv", tmp_path / "own.toml"
    own.write_text("gpu,op,m,n,k,time_us\nv100,matmul,1024,1024,1024,190\nv100,matmul,2048,2048,2048,1400\n")
    assert not run_json("calibrate", own, "-o", calibration)["seen_by_built_in_fit"]
    assert "was fitted on own.csv" in run_sim("validate", own, "--calibration", calibration).stderr
