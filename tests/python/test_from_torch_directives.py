"""What a module says about how it runs: checkpointing, autocast and compilation."""

import random
import threading
import warnings
from functools import partial

import layersim
import pytest
import torch
import torchvision
import transformers
from torch import nn
from torch.utils.checkpoint import checkpoint, checkpoint_sequential, create_selective_checkpoint_contexts
from traced_modules import Function, count_multiply_adds, predict_kernel_layers, trace_function

WIDTH = 4096


def make_linear():
    return nn.Linear(WIDTH, WIDTH, bias=False, device="meta")


def make_llama(**options):
    sizes = {"vocab_size": 99, "hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 4}
    with torch.device("meta"):
        return transformers.LlamaForCausalLM(transformers.LlamaConfig(num_hidden_layers=3, **sizes, **options))


def trace_llama(model, **kwargs):
    return layersim.from_torch(model, torch.ones(1, 32, dtype=torch.long), kwargs)


def predict_total(network, **scenario):
    return layersim.predict(network, gpu="a100", **scenario).total


def get_regions(layers, layer_type):
    return [layer.get("checkpoint", 0) for layer in layers if layer["type"] == layer_type]


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_a_checkpoint_is_recomputed_and_saves_memory(use_reentrant):
    def trace_blocks(call_block):
        blocks = nn.ModuleList(nn.Sequential(make_linear(), nn.GELU(), make_linear(), nn.GELU()) for _ in range(6))

        def run_blocks(self, x):
            for block in self.blocks:
                x = call_block(block, x)
            return x

        return trace_function(run_blocks, (65536, WIDTH), blocks=blocks)

    plain = trace_blocks(lambda block, x: block(x))
    checkpointed = trace_blocks(partial(checkpoint, use_reentrant=use_reentrant))
    assert predict_total(checkpointed) == predict_total(plain)
    before, after = (predict_total(network, mode="training") for network in (plain, checkpointed))
    assert after.peak_memory_bytes < 0.65 * before.peak_memory_bytes  # 6 inputs and one block's 4 tensors, of 24.
    assert after.gpu_time_us == pytest.approx(before.gpu_time_us * 47 / 35, rel=0.05)  # 12 matmuls more than 35.


def test_each_checkpoint_call_is_one_region(read_layers):
    generator = random.Random(0)
    for _ in range(5):
        is_checkpointed = [generator.random() < 0.5 for _ in range(6)]

        def run_layers(self, x, flags=is_checkpointed):
            for layer, flag in zip(self.layers, flags, strict=True):
                x = checkpoint(layer, x, use_reentrant=False) if flag and self.training else layer(x)
            return x

        network = trace_function(run_layers, (2, WIDTH), layers=nn.ModuleList(make_linear() for _ in range(6)))
        expected = [sum(is_checkpointed[: index + 1]) * flag for index, flag in enumerate(is_checkpointed)]
        assert get_regions(read_layers(network), "linear") == expected


def test_nested_and_sequential_checkpoints_are_recorded(read_layers):
    def run_segments(self, x):
        x = checkpoint_sequential(self.layers, 2, x, use_reentrant=False)
        return checkpoint(lambda x: checkpoint(self.last, self.last(x), use_reentrant=False), x, use_reentrant=False)

    layers = nn.Sequential(*(make_linear() for _ in range(4)))
    network = trace_function(run_segments, (2, WIDTH), layers=layers, last=make_linear())
    assert get_regions(read_layers(network), "linear") == [1, 1, 0, 0, 2, 2]


def test_a_selective_checkpoint_is_reported():
    context_fn = partial(create_selective_checkpoint_contexts, [torch.ops.aten.mm.default])
    run_checkpoint = partial(checkpoint, use_reentrant=False, context_fn=context_fn)
    network = trace_function(lambda self, x: run_checkpoint(self.fc, x), (2, WIDTH), fc=make_linear())
    assert any("context_fn" in note for note in layersim.predict(network, gpu="a100", mode="training").notes)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_checkpoints_that_depend_on_gradients_are_found(read_layers):
    llama = make_llama()
    llama.gradient_checkpointing_enable()
    assert get_regions(read_layers(trace_llama(llama)), "attention") == [1, 2, 3]
    densenet = torchvision.models.DenseNet(block_config=(2,), memory_efficient=True)
    assert get_regions(read_layers(layersim.from_torch(densenet, torch.empty(1, 3, 32, 32))), "conv") == [0, 1, 0, 2, 0]


def run_with_context(self, x):
    with torch.autocast("cuda", torch.bfloat16):
        return self.fc(x)


def run_on_input_device(self, x):
    with torch.autocast(x.device.type, torch.bfloat16):
        return self.fc(x.float())


with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # Without a GPU, PyTorch warns that it disables autocast.

    @torch.autocast("cuda", torch.bfloat16)
    def run_decorated(self, x):
        return self.fc(x)

    @torch.autocast("cuda", enabled=False)
    def run_disabled(self, x):
        return self.fc(x.float())


@pytest.mark.parametrize("function", [run_with_context, run_on_input_device, run_decorated])
def test_an_inner_autocast_equals_mixed_precision(function):
    network = trace_function(function, (8192, WIDTH), fc=make_linear())
    plain = trace_function(lambda self, x: self.fc(x), (8192, WIDTH), fc=make_linear())
    assert predict_total(network).gpu_time_us == pytest.approx(predict_total(plain, dtype="amp-bf16").gpu_time_us)
    assert predict_total(network).gpu_time_us < predict_total(plain).gpu_time_us / 8


def test_a_disabled_autocast_stays_in_fp32():
    network = trace_function(run_disabled, (8192, WIDTH), fc=make_linear())
    mixed_us, fp32_us = (predict_total(network, dtype=dtype).gpu_time_us for dtype in ("amp-bf16", "fp32"))
    assert mixed_us == pytest.approx(fp32_us)


def test_an_autocast_region_ends_at_its_exit():
    def run_regions(self, x):
        y = run_with_context(self, x)
        return self.second(y.to(x.dtype))

    network = trace_function(run_regions, (8192, WIDTH), fc=make_linear(), second=make_linear())
    layers = predict_kernel_layers(network)
    first, second = (layer for layer in layers if layer.type == "linear")
    assert second.gpu_time_us > 8 * first.gpu_time_us
    assert layers[-2].type == "cast"


def test_autocast_is_intercepted_only_in_the_tracing_thread():
    errors = []

    def construct_autocast():
        try:
            torch.autocast("meta")
        except RuntimeError as error:
            errors.append(error)

    def run_thread(_, x):
        thread = threading.Thread(target=construct_autocast)
        thread.start()
        thread.join()
        return x.relu()

    trace_function(run_thread, (2, 4))
    error_count = len(errors)
    construct_autocast()
    assert error_count > 0
    assert len(errors) == error_count + 1


def compile_in_place(module):
    module.compile()
    return module


def compile_forward(module):
    module.forward = torch.compile(module.forward)
    return module


def compile_children(module):
    return nn.Sequential(*(torch.compile(child) for child in module))


def trace_mlp(transform):
    return layersim.from_torch(transform(nn.Sequential(make_linear(), nn.GELU(), nn.Tanh())), torch.empty(64, WIDTH))


@pytest.mark.parametrize(
    "transform",
    [torch.compile, partial(torch.compile, fullgraph=True), compile_in_place, compile_forward, compile_children],
)
def test_a_compiled_module_defaults_to_the_compiled_framework(transform):
    network, plain = trace_mlp(transform), trace_mlp(lambda module: module)
    assert predict_total(network) == predict_total(plain, framework="pytorch-compile") != predict_total(plain)
    assert predict_total(network, framework="pytorch", compile=False) == predict_total(plain)
    assert predict_kernel_layers(network)[0].name == "0"


def test_the_compile_mode_and_backend_are_read():
    plain = trace_mlp(lambda module: module)
    with_graphs = predict_total(trace_mlp(partial(torch.compile, mode="reduce-overhead")))
    assert with_graphs == predict_total(plain, framework="pytorch-compile", cuda_graphs=True)
    assert predict_total(trace_mlp(partial(torch.compile, backend="eager"))) == predict_total(plain)


def test_a_partly_compiled_module_is_reported():
    network = trace_mlp(lambda module: nn.Sequential(module[:2], torch.compile(module[2])))
    assert any("covers 1 of the 3 operators" in note for note in layersim.predict(network, gpu="a100").notes)


@pytest.mark.parametrize("attention", ["sdpa", "eager"])
def test_a_traced_transformer_trains_with_adam(attention):
    network = trace_llama(make_llama(attn_implementation=attention))
    assert layersim.predict(network, gpu="a100", mode="training").scenario.optimizer == "adam"


def test_a_classifier_with_a_softmax_trains_with_sgd():
    network = trace_function(lambda self, x: self.fc(x).softmax(-1), (2, WIDTH), fc=make_linear())
    assert layersim.predict(network, gpu="a100", mode="training").scenario.optimizer == "sgd"


def test_a_returned_kv_cache_stays_in_memory():
    cache_bytes = 3 * 2 * 32 * 64 * 4  # Layers, keys and values, tokens, features, fp32.
    with_cache, without_cache = (trace_llama(make_llama(), use_cache=use_cache) for use_cache in (True, False))
    assert predict_total(with_cache, batch=8).peak_cache_bytes == 8 * cache_bytes
    assert predict_total(without_cache, batch=8).peak_cache_bytes == 0


def test_a_special_case_for_batch_size_one_does_not_fix_the_batch():
    network = trace_llama(make_llama(), use_cache=False)
    multiply_adds = 32 * (3 * (4 * 64 * 64 + 3 * 64 * 128) + 64 * 99)
    assert network.batch == 1
    assert count_multiply_adds(network, {"linear"}) == multiply_adds
    assert count_multiply_adds(network, {"linear"}, batch=5) == 5 * multiply_adds
    network = layersim.from_torch(Function(lambda _, x: (x if len(x) == 1 else x[:]).relu()), torch.empty(1, 8))
    assert predict_kernel_layers(network, batch=3)[-1].output_shape == [3, 8]
