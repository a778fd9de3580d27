"""The same model from different sources must give the same counts and times."""

import math

import layersim
import pytest
import torch
import torchvision
import transformers


def sum_field(result, field, types):
    return sum(layer[field] * layer.count for layer in result.layers if layer.type in types)


def count_matmul_flops(result):
    """An attention layer's own figure holds its softmax too, so its two matmuls are counted from its shapes."""
    total = sum_field(result, "flops", {"conv", "linear", "matmul", "experts"})
    for layer in (layer for layer in result.layers if layer.type == "attention"):
        batch, heads, length, key_size = layer.input_shape
        total += layer.count * 2 * batch * heads * length**2 * (key_size + layer.output_shape[-1])
    return total


@pytest.fixture(scope="module")
def resnet50():
    with torch.device("meta"):
        return torchvision.models.resnet50().eval()


@pytest.fixture(scope="module")
def resnet50_onnx(tmp_path_factory):
    path = tmp_path_factory.mktemp("onnx") / "resnet50.onnx"
    module = torchvision.models.resnet50().eval()
    for tensor in module.state_dict().values():
        if tensor.dim() == 1:
            tensor.uniform_(1, 2)  # The exporter would merge equal ones.
    # Without folding, the batch norms stay, so that all three sources list the same operators.
    torch.onnx.export(module, torch.zeros(1, 3, 224, 224), path, dynamo=False, do_constant_folding=False)
    return path


@pytest.mark.parametrize(
    "scenario",
    [
        {"gpu": "v100", "batch": 1},
        {"gpu": "a100", "batch": 64, "dtype": "amp-fp16", "layout": "nhwc"},
        {"gpu": "t4", "batch": 32, "mode": "training"},
    ],
)
def test_resnet50_is_the_same_from_every_source(resnet50, resnet50_onnx, scenario):
    built_in = layersim.predict("resnet50", **scenario)
    for source in layersim.from_torch(resnet50, torch.empty(1, 3, 224, 224)), resnet50_onnx:
        result = layersim.predict(source, **scenario)
        assert result.total.parameters == 25_557_032
        assert sum_field(result, "flops", {"conv"}) == sum_field(built_in, "flops", {"conv"})
        assert result.total.time_us == pytest.approx(built_in.total.time_us, rel=0.02)


@pytest.mark.parametrize(
    ("trace", "gpu", "kernel_ms", "tolerance"),
    [
        ("resnet50-train-b32-fp32-v100-run1", "v100", 99.1, 0.12),
        ("vit-base-b4-bf16-h100", "h100", 1.22, 0.12),
        ("qwen1.5-0.5b-b16-s559-bf16-h100", "h100", 31.8, 0.12),
        ("vgg13-train-b512-fp32-h100", "h100", 346.3, 0.25),
    ],
)
def test_a_replayed_trace_takes_its_measured_kernel_time(shared, trace, gpu, kernel_ms, tolerance):
    result = layersim.predict(shared / "profiles" / "pytorch" / f"{trace}.json.gz", gpu=gpu)
    assert not any(layer.type == "unknown" for layer in result.layers)
    assert result.total.gpu_time_us == pytest.approx(kernel_ms * 1e3, rel=tolerance)


SMALL = {"hidden_size": 64, "num_hidden_layers": 3, "num_attention_heads": 4, "vocab_size": 300}
DENSE = {**SMALL, "intermediate_size": 96}
GROUPED = {**DENSE, "num_key_value_heads": 2, "pad_token_id": 0}
ROUTED = {**GROUPED, "num_experts_per_tok": 2, "moe_intermediate_size": 48}
LATENT = {
    **{**ROUTED, "num_key_value_heads": 4, "n_routed_experts": 8, "n_group": 1, "topk_group": 1},
    **{"first_k_dense_replace": 1, "q_lora_rank": 24, "kv_lora_rank": 16},
    **{"qk_nope_head_dim": 16, "qk_rope_head_dim": 8, "v_head_dim": 12},
}
FAMILIES = {
    "bert": ("BertForMaskedLM", DENSE),
    "roberta": ("RobertaForSequenceClassification", DENSE),
    "gpt2": ("GPT2LMHeadModel", SMALL),
    "opt": ("OPTForCausalLM", {**SMALL, "ffn_dim": 96, "word_embed_proj_dim": 32}),
    "vit": ("ViTForImageClassification", {**DENSE, "image_size": 32, "patch_size": 8}),
    "t5": ("T5ForConditionalGeneration", {"d_model": 64, "num_layers": 2, "d_kv": 8, "d_ff": 96, "vocab_size": 300}),
    "llama": ("LlamaForCausalLM", GROUPED),
    "mistral": ("MistralForCausalLM", GROUPED),
    "mixtral": ("MixtralForCausalLM", GROUPED),
    "qwen2": ("Qwen2ForCausalLM", GROUPED),
    "qwen2_moe": ("Qwen2MoeForCausalLM", {**ROUTED, "num_experts": 8, "shared_expert_intermediate_size": 80}),
    "qwen3": ("Qwen3ForCausalLM", {**GROUPED, "head_dim": 24}),
    "qwen3_moe": ("Qwen3MoeForCausalLM", {**ROUTED, "num_experts": 8}),
    "gemma": ("GemmaForCausalLM", {**GROUPED, "head_dim": 24}),
    "gemma2": ("Gemma2ForCausalLM", {**GROUPED, "head_dim": 24}),
    "gemma3_text": ("Gemma3ForCausalLM", {**GROUPED, "head_dim": 24}),
    "phi3": ("Phi3ForCausalLM", GROUPED),
    "deepseek_v2": ("DeepseekV2ForCausalLM", LATENT),
    "deepseek_v3": ("DeepseekV3ForCausalLM", LATENT),
    "gpt_oss": ("GptOssForCausalLM", {**GROUPED, "head_dim": 24, "num_local_experts": 8}),
}


def make_model(family, attention, directory):
    """Saves a small config in `directory`, and returns its model with example inputs."""
    architecture, fields = FAMILIES[family]
    config = transformers.AutoConfig.for_model(family, architectures=[architecture], **fields)
    config.save_pretrained(directory)
    config._attn_implementation = attention
    with torch.device("meta"):
        model = getattr(transformers, architecture)(config)
    tokens = torch.ones(1, 20, dtype=torch.long)
    inputs = {"pixel_values": torch.empty(1, 3, 32, 32)} if family == "vit" else {"input_ids": tokens}
    if family == "t5":
        inputs["decoder_input_ids"] = tokens
    return model, inputs


@pytest.mark.parametrize("family", FAMILIES)
def test_config_and_traced_model_have_equal_parameters_and_flops(family, tmp_path):
    model, inputs = make_model(family, "eager", tmp_path)
    scenario = {"gpu": "a100", "batch": 3, "attention": "eager"}
    traced = layersim.predict(layersim.from_torch(model, kwargs=inputs), **scenario)
    described = layersim.predict(tmp_path, seq_len=None if family == "vit" else 20, **scenario)
    assert not traced.estimated
    assert {traced.total.parameters, described.total.parameters} == {sum(each.numel() for each in model.parameters())}
    # The model multiplies positions by frequencies once, for its rotary table.
    rotary = sum(layer.flops for layer in traced.layers if layer.type == "matmul" and "rotary" in layer.name)
    traced_flops, described_flops = count_matmul_flops(traced) - rotary, count_matmul_flops(described)
    assert traced_flops == described_flops


def count_collectives(result):
    return sum(layer.count for layer in result.layers if layer.type in {"all_reduce", "all_gather"})


@pytest.mark.parametrize("attention", ["eager", "sdpa"])
@pytest.mark.parametrize("family", ["bert", "gpt2", "opt", "vit", "llama", "qwen3", "gemma3_text", "phi3"])
def test_config_and_traced_model_are_sharded_alike(family, attention, tmp_path):
    model, inputs = make_model(family, attention, tmp_path)
    scenario = {"gpu": "a100", "batch": 3, "tensor_parallel": 2}
    traced = layersim.predict(layersim.from_torch(model, kwargs=inputs), **scenario)
    described = layersim.predict(tmp_path, seq_len=None if family == "vit" else 20, **scenario)
    assert sum_field(traced, "flops", {"linear"}) == sum_field(described, "flops", {"linear"})
    assert count_collectives(traced) == count_collectives(described)


@pytest.mark.parametrize("name", ["tiny-gpt2-past-ort-fused", "tiny-decoder-gqa-ort-fused"])
def test_onnx_transformer_is_sharded(shared, name):
    path = shared / "nets" / "onnx" / f"{name}.onnx"
    scenario = {"gpu": "a100", "seq_len": 5, "dim": {"past_seq_len": 3}}
    whole, sharded = (layersim.predict(path, tensor_parallel=count, **scenario) for count in (1, 2))
    block_count = sum(layer.type == "attention" for layer in whole.layers)
    assert count_collectives(sharded) >= 2 * block_count > 0
    assert sum_field(sharded, "flops", {"attention"}) == sum_field(whole, "flops", {"attention"}) / 2


@pytest.mark.parametrize("family", ["mixtral", "gpt_oss"])
def test_traced_experts_are_sharded_and_reduced_after_their_sum(family, tmp_path):
    model, inputs = make_model(family, "eager", tmp_path)
    network = layersim.from_torch(model, kwargs=inputs)
    whole, sharded = (layersim.predict(network, gpu="a100", batch=3, tensor_parallel=count) for count in (1, 2))
    assert sum_field(sharded, "flops", {"experts"}) == sum_field(whole, "flops", {"experts"}) / 2
    reduced_elements = [math.prod(layer.output_shape) for layer in sharded.layers if layer.type == "all_reduce"]
    assert reduced_elements == [3 * 20 * 64] * (1 + 2 * 3)
