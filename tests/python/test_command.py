"""The command from outside: its output, its errors, and how it ends."""

import itertools
import json
import os
import pty
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest
from running import SIM, run_csv, run_json, run_sim, write_named_network

DENSENET = "--net densenet121 --gpu v100"
LLAMA = "--net llama-3.1-8b --gpu h100 --seq-len 512 --generate 64"
COMMANDS = ["predict", "whatif", "sweep", "advise", "calibrate", "validate", "analyze", "list"]


@pytest.mark.parametrize("flags", [DENSENET, f"{DENSENET} --mode training --batch 8", LLAMA])
def test_layers_add_up_to_the_total_and_are_the_rows_of_the_csv(flags):
    result = run_json(f"predict {flags}")
    total, layers = result["total"], result["layers"]
    assert total["time_low_us"] < total["time_us"] < total["time_high_us"]
    for field in ("gpu_time_us", "flops"):
        assert sum(layer["count"] * layer[field] for layer in layers) == pytest.approx(total[field])
    for groups in ("limiters", "types"):
        assert sum(group["share"] for group in result[groups]) == pytest.approx(1)
    for layer, row in zip(layers, run_csv(f"predict {flags}"), strict=True):
        assert list(row) == list(layer)
        assert (row["name"], float(row["gpu_time_us"])) == (layer["name"], layer["gpu_time_us"])


def test_the_first_convolution_has_its_hand_worked_counts():
    layer = next(layer for layer in run_json(f"predict {DENSENET}")["layers"] if layer["type"] == "conv")
    assert (layer["input_shape"], layer["output_shape"]) == ([1, 3, 224, 224], [1, 64, 112, 112])
    assert layer["flops"] == 2 * 64 * 112 * 112 * 3 * 7 * 7
    assert sum(kernel["launches"] * kernel["time_us"] for kernel in layer["kernels"]) == pytest.approx(
        layer["gpu_time_us"]
    )


def test_explain_lists_every_algorithm_with_a_time_or_a_reason():
    alternatives = run_json(f"predict {DENSENET} --explain conv0")["alternatives"]
    assert len(alternatives) == 7
    assert sum(each["chosen"] for each in alternatives) == 1
    winograd = next(each for each in alternatives if each["algorithm"] == "winograd")
    assert winograd["time_us"] is None
    assert "3" in winograd["verdict"]


@pytest.mark.parametrize("net", ["densenet121", "gpt2", "llama-3.2-1b", "t5-small", "qwen3-30b-a3b"])
def test_a_saved_network_predicts_the_same(net, tmp_path):
    saved = tmp_path / "net.json"
    before = run_json(f"predict --net {net} --gpu v100 --batch 4 --save-net", saved)
    assert run_json("predict --gpu v100 --batch 4 --net", saved)["total"] == before["total"]


def test_a_config_is_named_by_its_directory_or_else_its_type(tmp_path):
    sizes = {"n_embd": 64, "n_layer": 1, "n_head": 2, "vocab_size": 100}
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "gpt2", **sizes}))
    for net, name in ((".", "gpt2"), ("config.json", "gpt2"), (f"{tmp_path}/", tmp_path.name)):
        assert run_sim("predict --gpu t4 --net", net, cwd=tmp_path).stdout.startswith(f"{name} on ")


def test_operator_rows_come_back_in_order(tmp_path):
    table = tmp_path / "ops.csv"
    table.write_text(
        "op,gpu,batch,m,n,k,label\nmatmul,,1,64,64,64,007\nmatmul,nope,1,1,1,1,=A1\nmatmul,t4,1,4096,4096,4096,\n"
    )
    small, unsupported, large = run_csv("predict --gpu t4 --ops", table)
    assert (small["label"], unsupported["label"]) == ("007", "'=A1")
    assert float(small["predicted_us"]) < 2 * 4096**3 / 8.1e6 < float(large["predicted_us"]) < float(large["high_us"])
    assert not unsupported["predicted_us"]
    assert "nope" in unsupported["note"]


def test_every_listed_algorithm_is_a_value_of_an_operator_table(tmp_path):
    names = [each["name"] for each in run_json("list algorithms")["algorithms"]]
    table = tmp_path / "ops.csv"
    table.write_text("op,n,c,h,w,k,r,s,algorithm\n" + "".join(f"conv,8,64,28,28,64,3,3,{name}\n" for name in names))
    assert [row["algorithm"] for row in run_csv("predict --gpu v100 --ops", table) if row["predicted_us"]] == names


def test_names_stay_text_in_csv(tmp_path):
    network = write_named_network(tmp_path, ["=1+1", "</script><b>"])
    assert {"'=1+1", "</script><b>"} <= {row["name"] for row in run_csv("predict --gpu t4 --net", network)}


@pytest.mark.parametrize(
    "flags", [DENSENET, f"{DENSENET} --streams 4 --mode training --data-parallel 2", "--net bert-large --gpu t4"]
)
def test_the_trace_holds_the_kernel_time_within_the_step(flags, tmp_path):
    total = run_json(f"predict {flags} --trace", tmp_path / "trace.json")["total"]
    slices = [event for event in json.loads((tmp_path / "trace.json").read_text())["traceEvents"] if event["ph"] == "X"]
    kernels = [each for each in slices if each["cat"] == "kernel"]
    assert sum(each["dur"] for each in kernels) == pytest.approx(total["gpu_time_us"], rel=1e-3)
    assert max(each["ts"] + each["dur"] for each in slices) <= 1.01 * total["time_us"]
    for before, after in itertools.pairwise(sorted(kernels, key=lambda each: (each["tid"], each["ts"]))):
        assert before["tid"] != after["tid"] or before["ts"] + before["dur"] <= after["ts"] + 1e-6


@pytest.mark.parametrize(
    ("line", "status", "hint"),
    [
        ("predict --net densnet121 --gpu v100", 1, "densenet121"),
        ("predict --net alexnet --gpu v1000", 1, "v100"),
        ("predict --net alexnet --gpu 'NVIDIA H100 NVL'", 1, "any other needs a TOML file"),
        (f"predict {DENSENET} --layout blocked", 2, "use one of nchw, nhwc"),
        ("predict --gpu v100", 2, "--net"),
        ("predict --net alexnet", 2, "--gpu"),
        (f"predict {DENSENET} --dtype bf16", 1, "fp16"),
        (f"predict {DENSENET} --explain features.conv9", 1, "features.conv0"),
        (f"predict {DENSENET} --html /no/such/directory/page.html", 1, "cannot write"),
        (f"predict {DENSENET} --mode trainig", 2, "training"),
        (f"predict {DENSENET} --batch 0", 2, "whole number"),
        (f"predict {DENSENET} --batch -4", 2, "whole number"),
        (f"predict {DENSENET} --batch {10**18}", 2, "whole number"),
        (f"predict {DENSENET} --bacth 2", 2, "--batch"),
        (f"predict {DENSENET} --batch", 2, "--batch needs a value"),
        (f"predict {DENSENET} --format jsno", 2, "json"),
        ("predict densenet121", 2, "--net NET"),
        (f"predict {DENSENET} --batch 1..8", 2, "sim sweep"),
        ("predict --net alexnet --gpu v100,t4", 2, "sim sweep"),
        (f"predict {DENSENET} --html ''", 2, "--html needs a value"),
        ("validate", 2, "profile"),
        ("calibrate", 2, "profile"),
        ("analyze", 2, "profile"),
        ("predcit", 2, "predict"),
        ("list gpu", 2, "gpus"),
        ("", 2, "--help"),
        (f"whatif {DENSENET}", 2, "--change"),
        (f"whatif {DENSENET} --change dtype=fp8", 1, "change dtype=fp8"),
        (f"sweep {DENSENET} --batch 1..9999999", 2, "at most 200000"),
        (f"sweep {DENSENET} --batch 1,2 --max-latency 10", 2, "10ms"),
        (f"sweep {DENSENET} --batch 1,2 --best cost", 2, "--price"),
        ("sweep --net alexnet,vg11 --gpu t4", 1, "vgg11"),
    ],
)
def test_an_error_is_one_line_with_the_remedy(line, status, hint):
    process = run_sim(line, status=status)
    assert not process.stdout
    assert process.stderr.count("\n") == 1
    assert hint in process.stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_help_fits_the_screen_and_its_examples_run(command, tmp_path):
    text = run_sim(f"{command} --help").stdout
    examples = re.findall(
        r"^  sim (.*)", text.split("Examples\n")[1].split("\n\n")[0].replace("\\\n", ""), re.MULTILINE
    )
    assert examples
    for example in examples:
        if not re.search(r"\.(csv|json|txt)\b", example):  # those need the user's own files
            text += run_sim(example, cwd=tmp_path).stdout
    assert max(map(len, text.splitlines())) <= 120


@pytest.mark.parametrize("topic", ["nets", "gpus", "frameworks", "algorithms", "coefficients"])
def test_lists_agree_in_every_format(topic):
    listed = run_json(f"list {topic}")[topic]
    assert len(listed) == len(run_csv(f"list {topic}")) > 5
    assert max(map(len, run_sim(f"list {topic}").stdout.splitlines())) <= 120


def test_every_listed_host_is_a_value_of_the_flag():
    hosts = run_json("list hosts")["hosts"]
    reference_us = run_json(f"predict {DENSENET} --host 1x")["total"]["host_time_us"]
    assert len(hosts) > 1
    for host in hosts:
        host_us = run_json(f"predict {DENSENET} --host {host['id']}")["total"]["host_time_us"]
        assert host_us == pytest.approx(reference_us / host["speed"])


def test_coefficients_have_a_meaning_and_a_fitted_value_within_their_range():
    listed = run_json("list coefficients --gpu t4")["coefficients"]
    assert all(each["unit"] and each["meaning"] and each["low"] <= each["value"] <= each["high"] for each in listed)
    assert any(each["value"] != each["prior"] for each in listed)


def run_on_terminal(line, **environment):
    primary, secondary = pty.openpty()
    with subprocess.Popen([SIM, *line.split()], stdout=secondary, stderr=subprocess.DEVNULL, env=environment):
        os.close(secondary)
        text = b""
        try:
            while chunk := os.read(primary, 65536):
                text += chunk
        except OSError:  # how a terminal reports its end
            os.close(primary)
    return text.decode()


def test_a_terminal_gets_color_and_short_tables():
    line = f"predict {DENSENET}"
    assert "\x1b[" in run_on_terminal(line)
    assert "\x1b[" not in run_on_terminal(line, NO_COLOR="1") + run_sim(line).stdout
    assert run_on_terminal(line).count("\n") < 70 < 426 < run_on_terminal(f"{line} --all").count("\n")


@pytest.mark.parametrize(
    ("line", "word", "expected"),
    [
        ("sim pre", "pre", "predict"),
        ("sim predict --conv", "--conv", "--conv-algo"),
        ("sim predict --net densenet16", "densenet16", "densenet161 densenet169"),
        ("sim sweep --dtype fp32,bf", "fp32,bf", "fp32,bf16"),
        ("sim whatif --change layout=nh", "nh", "nhwc"),
        ("sim list g", "g", "gpus"),
        ("sim predict --html ", "", ""),
    ],
)
def test_bash_completes(line, word, expected):
    script = 'source <("$0" completion bash); COMP_LINE=$1 COMP_POINT=${#1} _sim "$0" "$2"; echo "${COMPREPLY[*]}"'
    assert subprocess.check_output(["bash", "-c", script, SIM, line, word], text=True).strip() == expected


@pytest.mark.parametrize(
    "line",
    [
        "predict --gpu t4 --net model/config.json --trace model/config.json",
        "predict --gpu t4 --net model --html ./model/../model/config.json",
        "predict --gpu t4 --net model/config.json --save-net link.json",
        "sweep --gpu t4 --net alexnet,model --html model/config.json",
        "whatif --gpu t4 --net gpt2 --change batch=2,net=link.json --html model/config.json",
        "predict --gpu t4 --ops link.json --html link.json",
        "calibrate link.json -o model/config.json",
    ],
)
def test_an_output_never_replaces_an_input(line, tmp_path):
    config = tmp_path / "model/config.json"
    config.parent.mkdir()
    config.write_text(text := json.dumps({"model_type": "gpt2", "n_embd": 64, "n_layer": 1, "n_head": 2}))
    (tmp_path / "link.json").symlink_to(config)
    assert "would overwrite the input" in run_sim(line, status=2, cwd=tmp_path).stderr
    assert config.read_text() == text


def test_two_outputs_need_two_paths_but_may_replace_earlier_outputs(tmp_path):
    assert "both name" in run_sim(f"predict {DENSENET} --trace out --html ./out", status=2, cwd=tmp_path).stderr
    (tmp_path / "out").write_text("old")
    run_sim(f"predict {DENSENET} --trace out", cwd=tmp_path)
    assert json.loads((tmp_path / "out").read_text())["traceEvents"]


def test_a_closed_pipe_is_quiet_and_leaves_a_whole_page(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    words = [SIM, "predict", *DENSENET.split(), "--html", tmp_path / "page.html"]
    process = subprocess.run(words, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (process.returncode, process.stderr) == (-signal.SIGPIPE, b"")
    assert (tmp_path / "page.html").read_text().endswith("</html>\n")


def test_a_full_disk_is_an_error():
    with Path("/dev/full").open("w") as full:
        process = subprocess.run([SIM, "list", "gpus"], stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert process.returncode == 1
    assert "No space" in process.stderr


def test_ctrl_c_leaves_the_old_page(tmp_path):
    page = tmp_path / "page.html"
    page.write_text("old")
    words = [SIM, "sweep", *DENSENET.split(), "--batch", "1..200000", "--threads", "1", "--html", page]
    with subprocess.Popen(words, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as sweep:  # noqa: PLW1509
        time.sleep(0.2)
        sweep.send_signal(signal.SIGINT)
    assert sweep.returncode == -signal.SIGINT
    assert [(path, path.read_text()) for path in tmp_path.iterdir()] == [(page, "old")]


def test_the_output_names_the_settings_that_changed_it():
    training = "predict --net gpt2 --gpu h100 --mode training --compile on --activation-checkpointing full"
    serving = f"predict {LLAMA} --framework vllm@0.14"
    keys = ["compile", "activation_checkpointing", "gpu_memory_utilization"]
    assert [run_json(training)["scenario"][key] for key in keys] == [True, "full", None]
    assert [run_json(serving)["scenario"][key] for key in keys] == [False, None, 0.9]
    assert re.search("pytorch-compile.*activation-checkpointing full", run_sim(training).stdout, re.DOTALL)
    assert "gpu-memory-utilization 0.5" in run_sim(f"{serving} --gpu-memory-utilization 0.5").stdout
