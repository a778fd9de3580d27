"""Models as each of PyTorch's two exporters writes them."""

import collections
import json

import pytest
import torch
from exported_models import MODELS, export_model
from running import run_json
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

pytestmark = pytest.mark.filterwarnings("ignore")

OPSET_WITHOUT_LAYER_NORM = 14
TRANSFORMER = {"attention": 2, "layer_norm": 5, "gelu": 2, "softmax": 0}
LAYERS = {
    "resnet": {"conv": 12, "avg_pool": 1, "linear": 1},
    "mobilenet": {"conv": 52, "hardswish": 19},
    "vit": TRANSFORMER,
    "bert": TRANSFORMER,
    "gpt2": TRANSFORMER,
    "llama": {"attention": 2, "rms_norm": 5, "silu": 2},
    "unet": {"conv": 5, "group_norm": 1, "instance_norm": 1, "resize": 1},
    "lstm": {"lstm": 2, "embedding": 1},
}


def count_flops_with_pytorch(model, example):
    """The FLOPs of convolutions and linear layers. With gradients enabled, no fused fast path hides them."""
    with FlopCounterMode(display=False) as counter:
        model(*example)
    counts = counter.get_flop_counts()["Global"]
    return sum(flops for op, flops in counts.items() if op.__name__ in ("convolution", "mm", "addmm"))


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(("dynamo", "symbolic"), [(False, False), (False, True), (True, False)])
def test_an_export_is_recognized_and_rebatched(name, dynamo, symbolic, tmp_path):
    model, example = MODELS[name]()
    path = tmp_path / "model.onnx"
    opset = None if dynamo or symbolic else OPSET_WITHOUT_LAYER_NORM
    export_model(model, example, path, dynamo=dynamo, symbolic=symbolic, opset=opset)
    layers = run_json("predict --gpu a100 --batch 6 --net", path)["layers"]

    types = collections.Counter(layer["type"] for layer in layers)
    assert {key: types[key] for key in LAYERS[name]} == LAYERS[name]
    assert "unknown" not in types
    flops = sum(layer["flops"] for layer in layers if layer["type"] in ("conv", "linear"))
    assert flops == pytest.approx(3 * count_flops_with_pytorch(model, example), rel=0.02)


@pytest.mark.parametrize("dynamo", [False, True])
def test_training_an_export_restores_exactly_its_batch_norms(dynamo, tmp_path):
    model = nn.Sequential(
        *(nn.Conv2d(3, 8, 3, bias=False), nn.BatchNorm2d(8), nn.ReLU()),
        *(nn.Conv2d(8, 8, 3), nn.BatchNorm2d(8), nn.ReLU()),
        nn.Conv2d(8, 4, 3),
    )
    path = tmp_path / "model.onnx"
    export_model(model, (torch.zeros(2, 3, 8, 8),), path, dynamo=dynamo, symbolic=False)
    run_json("predict --gpu a100 --mode training --net", path, "--save-net", tmp_path / "network.json")
    layers = json.loads((tmp_path / "network.json").read_text())["layers"]
    assert [layer.get("folded_batch_norm", False) for layer in layers if layer["type"] == "conv"] == [True, True, False]
