"""Helpers for the tests of `from_torch`."""

import layersim
import torch


class Function(torch.nn.Module):
    """A module whose forward pass is `function(module, *inputs)`."""

    def __init__(self, function, **members):
        super().__init__()
        self.function = function
        for name, member in members.items():
            setattr(self, name, member)

    def forward(self, *inputs):
        return self.function(self, *inputs)


def trace_function(function, *shapes, **members):
    inputs = tuple(torch.empty(shape, device="meta") for shape in shapes)
    return layersim.from_torch(Function(function, **members), inputs)


def predict_kernel_layers(network, **scenario):
    """The layers that run a kernel."""
    return [layer for layer in layersim.predict(network, gpu="a100", **scenario).layers if layer.kernels]


def count_multiply_adds(network, types, **scenario):
    return sum(layer.flops for layer in predict_kernel_layers(network, **scenario) if layer.type in types) / 2
