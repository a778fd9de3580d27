"""A GPU generation, a framework release and a kernel family are one data file each, with no change to the code."""

import json
import re

import pytest
from running import ROOT, run_sim

# The examples of the manual, each under a comment that gives its path.
EXAMPLES = dict(re.findall(r"```toml\n# (\S+\.toml)\n(.*?)```", (ROOT / "docs/data-files.md").read_text(), re.DOTALL))
ARCHITECTURE = "hardware/architectures/sm_130.toml"
RELEASE = "models/software/pytorch@3.0.toml"
KERNEL_FAMILY = "models/catalog/gemm/async_tensor/two_sm.toml"


@pytest.fixture
def add_file(tmp_path, monkeypatch):
    directory = tmp_path / "data"
    directory.mkdir()
    monkeypatch.setenv("LAYERSIM_DATA_DIR", str(directory))

    def write(path, text):
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        (directory / path).write_text(text)

    return write


def predict(options):
    return json.loads(run_sim(f"predict --net bert-base --batch 32 --dtype bf16 --format json {options}").stdout)


def get_kernels(prediction, layer_type):
    return [layer["kernels"][0] for layer in prediction["layers"] if layer["type"] == layer_type and layer["kernels"]]


def test_a_gpu_generation_is_one_file(add_file, tmp_path):
    gpu_file = tmp_path / "next.toml"
    text = (ROOT / "hardware/gpus/b200.toml").read_text().replace("capability = 10.0", "capability = 13.0")
    options = f"--gpu {gpu_file} --framework tensorrt"

    gpu_file.write_text(text)
    assert {kernel["name"] for kernel in get_kernels(predict(options), "attention")} == {"flash2"}

    add_file(ARCHITECTURE, EXAMPLES[ARCHITECTURE])
    gpu_file.write_text(text.replace("Blackwell", "Next"))
    assert {kernel["name"] for kernel in get_kernels(predict(options), "attention")} == {"flash4"}


def test_a_framework_release_is_one_file(add_file):
    assert {kernel["name"] for kernel in get_kernels(predict("--gpu h100"), "attention")} == {"flash2"}
    add_file(RELEASE, EXAMPLES[RELEASE])
    prediction = predict("--gpu h100")
    assert prediction["scenario"]["framework"] == "pytorch@3.0"
    assert {kernel["name"] for kernel in get_kernels(prediction, "attention")} == {"flash3"}


def test_a_kernel_family_is_one_file(add_file):
    hopper_before = predict("--gpu h100")
    assert 384 not in {kernel["threads"] for kernel in get_kernels(predict("--gpu b200"), "linear")}
    add_file(KERNEL_FAMILY, EXAMPLES[KERNEL_FAMILY])
    *blocks, pooler = get_kernels(predict("--gpu b200"), "linear")
    assert {kernel["threads"] for kernel in blocks} == {384}
    assert pooler["threads"] != 384  # Its 32 rows meet no rule of the new family.
    assert predict("--gpu h100") == hopper_before


@pytest.mark.parametrize(
    ("path", "text", "expected"),
    [
        (RELEASE, "fuses_atention = true", "pytorch@3.0.toml:1: unknown key 'fuses_atention'; did you mean"),
        (RELEASE, "# A comment.\nfuses_attention = 1", "pytorch@3.0.toml:2: fuses_attention must be true or false"),
        (RELEASE, 'base = ["pytorch@3.0"]', "remove the cycle"),
        (RELEASE, 'base = ["torch"]', "unknown base 'torch'"),
        (RELEASE, 'libraries.cudnn = "nine"', "cudnn is 'nine', but must be a version"),
        ("models/software/pytorch@new.toml", "", "has no version"),
        ("models/sofware/pytorch@3.0.toml", "", "no data is read from 'models/sofware'"),
        ("hardware/architectures/sm_90.toml", "warp_threads = 0", "warp_threads is 0, but must be from 1 to 128"),
        ("hardware/architectures/sm_90.toml", "", "name or sm_design is missing"),
        (KERNEL_FAMILY, "when.rows.max = 1", "unknown key 'rows'"),
        (KERNEL_FAMILY, 'when.dtype = ["fp17"]', "unknown dtype 'fp17'"),
        (KERNEL_FAMILY, "kernels = [{ tile = [64, 64] }]", "tile has 2 sizes"),
        (KERNEL_FAMILY, "kernels = [{ tile = [64, 64, 8], registers = 64 }]", "add its threads"),
        (KERNEL_FAMILY, "priority = 9", "lists no kernels for h100-sxm"),
    ],
)
def test_an_invalid_file_is_an_error(add_file, path, text, expected):
    add_file(path, text)
    assert expected in run_sim("predict --net bert-base --gpu h100 --dtype bf16", status=1).stderr
