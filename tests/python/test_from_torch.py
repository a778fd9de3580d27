import copy

import layersim
import pytest
import torch
from torch import nn
from torch.nn import functional
from traced_modules import Function, count_multiply_adds, predict_kernel_layers, trace_function


@pytest.mark.parametrize(
    ("module", "shape", "expected"),
    [
        (nn.ConvTranspose2d(3, 1, 2, stride=2, bias=False), (1, 3, 2, 2), 48),
        (nn.ConvTranspose2d(4, 4, 3, 2, 1, output_padding=1, groups=4, bias=False), (2, 4, 8, 8), 4608),
        (nn.Conv1d(2, 5, 3, bias=False), (1, 2, 10), 5 * 8 * 2 * 3),
        (nn.Conv2d(2, 4, 3, padding="same", dilation=2, bias=False), (1, 2, 6, 6), 4 * 36 * 2 * 9),
        (nn.Conv3d(1, 2, 2, bias=False), (1, 1, 3, 3, 3), 2 * 8 * 8),
        (nn.Linear(6, 7, bias=False), (2, 5, 6), 10 * 6 * 7),
    ],
)
def test_multiply_add_counts_match_the_closed_form(module, shape, expected):
    network = layersim.from_torch(module, torch.empty(shape))
    assert count_multiply_adds(network, {"conv", "conv_transpose", "linear"}) == expected
    assert network.parameters == module.weight.numel()


def test_a_matmul_broadcasts_its_batch_axes():
    assert count_multiply_adds(trace_function(lambda _, a, b: a @ b, (2, 3), (4, 3, 5)), {"matmul"}) == 120


def test_layers_are_named_by_module_path():
    block = Function(lambda self, x: self.act(self.act(self.conv(x)) + x), conv=nn.Conv2d(4, 4, 1), act=nn.ReLU())
    network = layersim.from_torch(nn.Sequential(nn.Identity(), block), torch.empty(1, 4, 8, 8))
    assert [layer.name for layer in predict_kernel_layers(network)] == ["1.conv", "1.act", "1.add", "1.act_1"]


def test_attention_stays_fused():
    layer = nn.TransformerEncoderLayer(64, 4, 128, batch_first=True)
    network = layersim.from_torch(layer, torch.empty(1, 10, 64))
    types = [layer.type for layer in predict_kernel_layers(network, dtype="fp16")]
    assert types.count("attention") == 1
    assert "softmax" not in types
    assert network.parameters == sum(parameter.numel() for parameter in layer.parameters())


def test_recurrent_layers_are_not_unrolled(read_layers):
    module = nn.LSTM(8, 16, num_layers=2, bidirectional=True)
    network = layersim.from_torch(module, torch.empty(1000, 3, 8))
    assert [layer["type"] for layer in read_layers(network)].count("lstm") == 2
    assert network.parameters == sum(parameter.numel() for parameter in module.parameters())
    assert predict_kernel_layers(network, batch=5)[-1].output_shape == [1000, 5, 32]


@pytest.mark.parametrize(
    ("function", "copies_in_nchw", "copies_in_nhwc"),
    [
        (lambda _, x: x.flatten(2).transpose(1, 2)[:, 1:], 0, 0),
        (lambda _, x: x.contiguous(), 0, 1),
        (lambda _, x: x.permute(0, 2, 3, 1).contiguous(), 1, 0),
        (lambda _, x: x.flatten(1), 0, 1),
        (lambda _, x: x.transpose(2, 3).flatten(2), 1, 1),
        (lambda _, x: functional.layer_norm(x.permute(0, 2, 3, 1), [4]), 1, 0),
        (lambda _, x: functional.group_norm(x, 2), 0, 1),
        (lambda _, x: functional.conv2d(x[:, :2], torch.ones(2, 2, 1, 1)), 1, 1),
    ],
)
def test_views_are_free_and_the_copies_they_force_are_not(function, copies_in_nchw, copies_in_nhwc):
    network = trace_function(lambda self, x: function(self, x).relu(), (1, 4, 6, 8))
    for layout, expected in ("nchw", copies_in_nchw), ("nhwc", copies_in_nhwc):
        assert [layer.type for layer in predict_kernel_layers(network, layout=layout, batch=8)].count(
            "copy"
        ) == expected


def test_the_batch_axis_is_tracked_through_views():
    def partition_windows(self, x):
        x = torch.cat([self.token.expand(len(x), -1, -1), x], 1).reshape(-1, 2, 8)  # 3 windows a sample
        return x.permute(1, 0, 2).reshape(-1, 8).relu()

    network = trace_function(partition_windows, (1, 5, 8), token=nn.Parameter(torch.empty(1, 1, 8)))
    assert network.batch == 1
    assert predict_kernel_layers(network, batch=7)[-1].output_shape == [2 * 3 * 7, 8]


def test_a_fixed_batch_size_cannot_change():
    network = trace_function(lambda _, x: x.view(2, 12).relu(), (2, 3, 4))
    assert predict_kernel_layers(network)[-1].output_shape == [2, 12]
    with pytest.raises(layersim.InputError, match="batch"):
        predict_kernel_layers(network, batch=4)


def test_the_input_size_of_a_plain_cnn_can_change():
    module = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 2))
    network = layersim.from_torch(module, torch.empty(1, 3, 32, 32))
    assert predict_kernel_layers(network, input=(3, 64, 48))[0].output_shape == [1, 8, 32, 24]


def test_an_explicit_upcast_costs_only_in_a_narrower_type():
    network = trace_function(lambda _, x: x.float().square().to(x.dtype), (4, 1024))
    assert [layer.type for layer in predict_kernel_layers(network, dtype="fp32")].count("cast") == 0
    assert [layer.type for layer in predict_kernel_layers(network, dtype="bf16")].count("cast") == 2


def test_shared_computed_and_frozen_weights_are_counted_once():
    def forward(self, x):
        x = self.twice(self.twice(self.frozen(x)))
        return functional.linear(x, self.twice.weight * 2)

    network = trace_function(
        forward, (2, 4), twice=nn.Linear(4, 4), frozen=nn.Linear(4, 4).requires_grad_(False), idle=nn.Linear(3, 1)
    )
    assert network.parameters == 20 + 4
    assert [layer.type for layer in predict_kernel_layers(network)].count("linear") == 4


def test_a_write_into_a_slice_is_trained():
    def update_slice(self, x):
        x = self.first(x).clone()
        x[:, :2] = self.part(x[:, :2])
        return x.relu()

    network = trace_function(update_slice, (2, 4, 8, 8), first=nn.Conv2d(4, 4, 1), part=nn.Conv2d(2, 2, 3, padding=1))
    passes = {layer["pass"] for layer in predict_kernel_layers(network, mode="training") if layer.name == "part"}
    assert {"backward_data", "backward_filter"} <= passes


def test_a_module_with_real_weights_is_not_mutated():
    def update_cache(self, x):
        self.cache["last"] = self.norm(x)
        return functional.dropout(self.cache["last"]) + torch.rand(1, device=x.device)

    module = Function(update_cache, norm=nn.BatchNorm1d(4), cache={})
    state, random_state = copy.deepcopy(module.state_dict()), torch.get_rng_state()
    layersim.from_torch(module, torch.ones(3, 4), training=True)
    assert module.cache == {}
    assert not module.norm._forward_hooks
    assert all(torch.equal(value, state[key]) for key, value in module.state_dict().items())
    assert torch.equal(torch.get_rng_state(), random_state)


def test_code_may_branch_on_masks_but_not_on_activations():
    def apply_mask(self, x, mask):
        return self.fc(x) if mask.all() else self.fc(x[mask.bool()]).tanh()

    module = Function(apply_mask, fc=nn.Linear(4, 4))
    assert (
        predict_kernel_layers(layersim.from_torch(module, (torch.ones(2, 4), torch.tensor([1, 1]))))[-1].type
        == "linear"
    )
    assert predict_kernel_layers(layersim.from_torch(module, (torch.ones(2, 4), torch.tensor([1, 0]))))[
        -1
    ].output_shape == [1, 4]
    with pytest.raises(layersim.InputError, match="reads the values of a tensor"):
        trace_function(lambda self, x: x if self.fc(x).sum() > 0 else -x, (2, 4), fc=nn.Linear(4, 4))


def test_an_unknown_operator_is_estimated_and_named():
    result = layersim.predict(trace_function(lambda _, x: torch.lgamma(x), (1024, 1024)), gpu="a100")
    assert result.total.gpu_time_us > 0
    assert any("lgamma" in note for note in result.notes)
