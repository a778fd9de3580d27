"""Custom, sparse and higher-order operators, exported programs, and modules that cannot be traced."""

import threading

import layersim
import pytest
import torch
import torchvision
from torch import nn
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from torch.nn.functional import scaled_dot_product_attention
from torch.utils.flop_counter import register_flop_formula
from traced_modules import Function, count_multiply_adds, predict_kernel_layers, trace_function

ROWS, FEATURES = 10_000_000, 128
QUERY_SHAPE = (2, 8, 2048, 64)


@torch.library.custom_op("layersim_test::matmul", mutates_args=())
def multiply_matrices(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    return left @ right


@multiply_matrices.register_fake
def make_matmul_output(left, right):
    return left.new_empty(len(left), right.shape[1])


@register_flop_formula(torch.ops.layersim_test.matmul)
def count_matmul_flops(left_shape, right_shape, out_shape):
    return 2 * left_shape[0] * left_shape[1] * right_shape[1]


def predict_gpu_time_us(network, **scenario):
    return layersim.predict(network, gpu="a100", **scenario).total.gpu_time_us


def get_bag_read_bytes(network, **scenario):
    (layer,) = (layer for layer in predict_kernel_layers(network, **scenario) if layer.type == "embedding_bag")
    return layer.dram_read_bytes


def test_an_embedding_bag_reads_only_the_selected_rows():
    network = layersim.from_torch(nn.EmbeddingBag(ROWS, FEATURES, device="meta"), torch.zeros(4096, 50).long())
    assert network.parameters == ROWS * FEATURES
    for batch in 4096, 16384:
        assert get_bag_read_bytes(network, batch=batch) == pytest.approx(batch * 50 * FEATURES * 4, rel=0.1)


def test_flat_indices_scale_with_the_bags():
    module = Function(
        lambda self, offsets, flat: self.bag(flat, offsets), bag=nn.EmbeddingBag(ROWS, 128, device="meta")
    )
    network = layersim.from_torch(module, (torch.arange(4096) * 50, torch.zeros(4096 * 50).long()))
    assert get_bag_read_bytes(network, batch=16384) == pytest.approx(16384 * 50 * 128 * 4, rel=0.1)


def test_an_in_place_row_update_does_not_touch_the_whole_tensor():
    def update_rows(self, rows):
        return self.table.index_copy_(0, torch.arange(len(rows), device=rows.device), rows)

    network = trace_function(update_rows, (16, FEATURES), table=torch.empty(ROWS, FEATURES, device="meta"))
    assert predict_gpu_time_us(network) < 20  # A copy of the table would take over 5,000 us.


def test_a_flop_formula_sets_the_time_of_a_custom_operator():
    weight = nn.Parameter(torch.empty(4096, 4096, device="meta"))
    custom = trace_function(lambda self, x: multiply_matrices(x, self.weight), (2048, 4096), weight=weight)
    built_in = trace_function(lambda self, x: x @ self.weight, (2048, 4096), weight=weight)
    for batch in 2048, 6000:
        assert count_multiply_adds(custom, {"unknown"}, batch=batch) == batch * 4096 * 4096
        assert predict_gpu_time_us(custom, batch=batch) == pytest.approx(
            predict_gpu_time_us(built_in, batch=batch), rel=0.2
        )


def test_attributes_that_cannot_be_copied_are_shared():
    def run_operator(self, x):
        with self.state["lock"]:
            self.state["outputs"].append(self.operator(x, self.weight))
        return self.state["outputs"][-1]

    state = {"lock": threading.Lock(), "outputs": []}
    weight = nn.Parameter(torch.empty(8, 4))
    network = trace_function(run_operator, (2, 8), operator=multiply_matrices, state=state, weight=weight)
    assert count_multiply_adds(network, {"unknown"}) == 2 * 8 * 4
    assert state["outputs"] == []


def trace_flex_attention(mask_mod, attend):
    def run_attention(_, query):
        length = query.shape[2]
        block_mask = mask_mod and create_block_mask(mask_mod, None, None, length, length, query.device)
        return attend(query, query, query, block_mask=block_mask)

    return trace_function(run_attention, QUERY_SHAPE)


@pytest.mark.parametrize(
    ("mask_mod", "expected"),
    [
        (None, {}),
        (lambda batch, head, query, key: query >= key, {"causal": True}),
        (lambda batch, head, query, key: (query >= key) & (query - key < 300), {"causal": True, "window": 300}),
        (lambda batch, head, query, key: query // 256 == key // 256, {"window": 256}),
    ],
)
def test_compiled_flex_attention_has_the_sparsity_of_its_mask(mask_mod, expected, read_layers):
    layer = read_layers(trace_flex_attention(mask_mod, torch.compile(flex_attention)))[-1]
    assert layer["type"] == "attention"
    assert {key: layer[key] for key in ("causal", "window") if key in layer} == expected


def test_flex_attention_is_fused_only_when_compiled():
    fused = trace_function(lambda _, x: scaled_dot_product_attention(x, x, x), QUERY_SHAPE)
    compiled = trace_flex_attention(None, torch.compile(flex_attention))
    assert predict_gpu_time_us(compiled, dtype="bf16", batch=4) == predict_gpu_time_us(fused, dtype="bf16", batch=4)
    eager = trace_flex_attention(None, flex_attention)
    assert count_multiply_adds(eager, {"matmul"}) == 2 * (2 * 8 * 2048 * 2048 * 64)
    assert layersim.predict(eager, gpu="a100").total.peak_memory_bytes > 2 * 8 * 2048 * 2048 * 4


def test_a_data_dependent_model_gets_an_error_that_names_the_module():
    with torch.device("meta"):
        model = torchvision.models.detection.maskrcnn_resnet50_fpn(weights=None, weights_backbone=None)
    with pytest.raises(layersim.InputError, match=r"module 'rpn'.*torch\.profiler"):
        layersim.from_torch(model, [torch.empty(3, 64, 64)])


def test_any_failure_of_the_forward_pass_names_the_module():
    with pytest.raises(layersim.InputError, match=r"module '1' fails on the meta device \(RuntimeError") as raised:
        layersim.from_torch(nn.Sequential(nn.Linear(4, 4), nn.Linear(5, 4)), torch.empty(2, 4))
    assert isinstance(raised.value.__cause__, RuntimeError)


def test_an_exported_program_predicts_like_its_module():
    module = torchvision.models.ResNet(torchvision.models.resnet.BasicBlock, [1, 1, 1, 1]).eval()
    example = torch.empty(1, 3, 64, 64)
    exported, traced = (
        layersim.from_torch(torch.export.export(module, (example,))),
        layersim.from_torch(module, example),
    )
    assert (exported.name, exported.parameters) == ("ResNet", traced.parameters)
    for scenario in {"batch": 8}, {"batch": 8, "mode": "training", "dtype": "amp-fp16"}:
        assert predict_kernel_layers(exported, **scenario) == predict_kernel_layers(traced, **scenario)


def test_an_exported_program_refuses_extra_inputs():
    program = torch.export.export(nn.Linear(4, 4), (torch.empty(2, 4),))
    with pytest.raises(layersim.InputError, match="hold 2 inputs, but the ExportedProgram takes 1"):
        layersim.from_torch(program, (torch.empty(2, 4), torch.empty(2, 4)))


def test_an_exported_reshape_needs_a_dynamic_batch():
    module, inputs = Function(lambda _, x: x.view(x.shape[0], -1, 4).relu()), (torch.empty(2, 12),)
    static = layersim.from_torch(torch.export.export(module, inputs))
    assert any("dynamic_shapes" in note for note in layersim.predict(static, gpu="a100").notes)
    with pytest.raises(layersim.InputError, match="batch"):
        predict_kernel_layers(static, batch=4)
    dynamic = layersim.from_torch(
        torch.export.export(module, inputs, dynamic_shapes=[({0: torch.export.Dim.DYNAMIC},)])
    )
    assert predict_kernel_layers(dynamic, batch=5)[-1].output_shape == [5, 3, 4]
