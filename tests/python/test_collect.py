import argparse
import csv
import itertools
import math
from types import SimpleNamespace

import layersim
import pytest
import torch
from layersim import collect
from layersim.collect import __main__ as command
from layersim.collect import _operators as operators
from layersim.collect import _peak_rates as peak_rates

CPU, META = torch.device("cpu"), torch.device("meta")
CASES = operators.make_all_cases()


def make_properties(name, sm_count):
    return SimpleNamespace(
        **{"name": name, "major": 8, "minor": 9, "multi_processor_count": sm_count, "total_memory": 12 << 30},
        **{
            "clock_rate": 2_475_000,
            "memory_clock_rate": 10_501_000,
            "memory_bus_width": 192,
            "L2_cache_size": 36 << 20,
        },
    )


def test_every_case_runs_and_fits_a_small_gpu():
    for row in CASES:
        call = operators.make_call(row, META)
        results = call()
        tensors = [*call.args, *(results if isinstance(results, tuple) else [results])]
        assert sum(tensor.nbytes for tensor in tensors if isinstance(tensor, torch.Tensor)) < 2 << 30, row


def test_the_cases_cover_each_regime_and_can_be_predicted_in_time(tmp_path):
    convolutions = {(row["dtype"], row["pass"]) for row in CASES[:150] if row["op"] == "conv"}
    assert convolutions == set(itertools.product(operators.DTYPES, ["forward", "backward_data", "backward_filter"]))
    command.write_table(tmp_path / "cases.csv", CASES)
    predicted_us = [
        float(row["predicted_us"])
        for row in csv.DictReader(layersim.predict_ops(tmp_path / "cases.csv", gpu="l4").to_csv().splitlines())
    ]
    assert len(predicted_us) == len(CASES)
    assert 10 * sum(predicted_us) < 60e6  # A slow case runs ten times.


def test_a_new_gpu_is_described_from_the_driver_and_the_nearest_built_in_gpu():
    gpu, text = collect.describe_gpu(make_properties("NVIDIA GeForce RTX 4070", 46), {"tdp_w": 200})
    values = dict(line.split(" = ") for line in text.splitlines() if " = " in line)
    assert gpu == "nvidia-geforce-rtx-4070"
    assert values["architecture"] == '"Ada"'
    # The spec sheet's values.
    for key, expected in {"fp32_tflops": 29.1, "fp16_fp32acc_tflops": 58.3, "dram_gb_per_s": 504, "tdp_w": 200}.items():
        assert math.isclose(float(values[key]), expected, rel_tol=0.01)


def describe_with_mock_timer(monkeypatch, properties, tflops_by_dtype, known=None):
    """The GPU file's values, if matmuls run at these rates. A dtype that is not listed has no kernel."""

    def measure_time_us(call, timing, device):
        left, right = call.args[:2]
        dtype = "tf32" if torch.backends.cuda.matmul.allow_tf32 else left.dtype
        if dtype not in tflops_by_dtype:
            raise RuntimeError("no kernel")
        return 2 * left.numel() * right.shape[1] / tflops_by_dtype[dtype] / 1e6

    monkeypatch.setattr(peak_rates, "measure_time_us", measure_time_us)
    text = collect.describe_gpu(properties, known, META)[1]
    return dict(line.replace(": ", " = ").split(" = ") for line in text.splitlines() if " = " in line or ": " in line)


# The spec sheet of the L20, which has half the tensor core rates of the other cards with its chip.
L20_TFLOPS = {"tf32": 59.8, torch.float16: 119.5, torch.bfloat16: 119.5, torch.float8_e4m3fn: 239, torch.int8: 239}
L20_VALUES = {
    "tf32_tflops": 59.8,
    "fp16_fp32acc_tflops": 119.5,
    "bf16_tflops": 119.5,
    "fp8_tflops": 239,
    "int8_tops": 239,
}


@pytest.mark.parametrize("efficiency", [0.65, 0.8, 0.95, 1.15])
def test_the_tensor_core_rates_of_a_new_gpu_are_measured(monkeypatch, efficiency):
    rates = {dtype: tflops * efficiency for dtype, tflops in L20_TFLOPS.items()}
    values = describe_with_mock_timer(monkeypatch, make_properties("NVIDIA L20", 92), rates)
    assert {key: float(values[key]) for key in L20_VALUES} == pytest.approx(L20_VALUES, rel=0.03)
    assert all(key in values["# Measured"] for key in L20_VALUES)


def test_a_rate_without_a_kernel_follows_the_fp16_rate_and_an_override_wins(monkeypatch):
    properties = make_properties("NVIDIA L20", 92)
    values = describe_with_mock_timer(monkeypatch, properties, {torch.float16: 110}, {"int8_tops": 200})
    assert float(values["fp8_tflops"]) == pytest.approx(239, rel=0.05)
    assert "fp8_tflops" not in values["# Measured"]
    assert float(values["int8_tops"]) == 200


def test_the_usable_memory_stays_the_drivers_when_the_nominal_size_is_set(monkeypatch):
    values = describe_with_mock_timer(monkeypatch, make_properties("NVIDIA L20", 92), {}, {"dram_gb": 13})
    assert (float(values["dram_gb"]), float(values["usable_dram_gib"])) == (13, 12)


def test_each_rate_benchmark_runs():
    for dtype_name in "fp16", "int8":
        assert peak_rates._make_matmul(dtype_name, 32, CPU)().shape == (32, 32)
    assert peak_rates._make_matmul("fp8", 32, META)().dtype == torch.bfloat16


def test_a_built_in_gpu_keeps_its_id():
    assert collect.describe_gpu(make_properties("NVIDIA GeForce RTX 4090", 128))[0] == "rtx-4090"
    with pytest.raises(layersim.InputError, match="tdp_w"):
        collect.describe_gpu(make_properties("NVIDIA GeForce RTX 4090", 128), {"tdp": 300})


def test_the_files_of_a_run_are_read_back(tmp_path, monkeypatch):
    small = [row for row in CASES if row["timing"] == "stream"][:6] + [row for row in CASES if row.get("rows") == 16][
        :3
    ]
    monkeypatch.setattr(operators, "make_all_cases", lambda: small)
    options = argparse.Namespace(output=tmp_path, seconds=60, nets=[])
    command.write_measurements(options, CPU, *collect.describe_gpu(make_properties("NVIDIA GeForce RTX 4070", 46)))
    frame = layersim.predict_ops(tmp_path / "operators.csv", gpu=tmp_path / "gpu.toml").to_csv().splitlines()
    rows = list(csv.DictReader(frame))
    assert len(rows) == len(small)
    assert all(float(row["time_us"]) > 0 and float(row["predicted_us"]) > 0 for row in rows)


def test_a_table_of_these_cases_calibrates_a_new_gpu(tmp_path):
    gpu, text = collect.describe_gpu(make_properties("NVIDIA GeForce RTX 4070", 46))
    gpu_file, table, fitted = tmp_path / "gpu.toml", tmp_path / "operators.csv", tmp_path / "fitted.toml"
    gpu_file.write_text(text)
    rows = [{"gpu": gpu, **row} for row in CASES[:200]]
    command.write_table(table, rows)
    slower = layersim.predict_ops(table, gpu=gpu_file).to_pandas().predicted_us * 1.3
    command.write_table(table, [{**row, "time_us": time_us} for row, time_us in zip(rows, slower, strict=True)])

    layersim.calibrate(table, gpu=gpu_file, output=fitted)
    before, after = (layersim.validate(table, gpu=gpu_file, calibration=used).mean_error for used in (None, fitted))
    assert before == pytest.approx(1 - 1 / 1.3, abs=0.01)
    assert after < before / 2


def test_an_expired_time_limit_measures_nothing():
    assert list(collect.measure_operators(CPU, seconds=-1)) == []


@pytest.mark.parametrize(("mode", "dtype", "layout"), [("inference", "fp32", "nchw"), ("training", "amp-bf16", "nhwc")])
def test_a_network_is_timed_on_a_copy(mode, dtype, layout):
    module = torch.nn.Conv2d(3, 4, 3)
    weight = module.weight.clone()
    row = collect.measure_network(module, torch.randn(2, 3, 8, 8), mode=mode, dtype=dtype, layout=layout)
    assert row["time_ms"] > 0
    assert row["batch"] == 2
    assert torch.equal(module.weight, weight)


def test_a_missing_gpu_is_an_error():
    with pytest.raises(SystemExit, match="sees no GPU"):
        command.main(["--device", "99"])
