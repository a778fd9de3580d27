"""Peak memory against PyTorch's own accounting of live tensors, which runs on fake tensors with no GPU."""

import layersim
import pytest
import torch
import transformers
from torch.distributed._tools import mem_tracker
from torchvision import models

OPTIMIZERS = {
    "sgd": lambda weights: torch.optim.SGD(weights, lr=0.1, momentum=0.9, foreach=True),
    "adam": lambda weights: torch.optim.Adam(weights, foreach=True),
}


def track_peak_bytes(build_model, make_inputs, compute_loss, optimizer_name):
    """Of the second step, when the optimizer's state exists."""
    with torch._subclasses.FakeTensorMode():
        model, inputs = build_model().train(optimizer_name is not None), make_inputs()
        optimizer = OPTIMIZERS[optimizer_name](model.parameters()) if optimizer_name else None

        def run_step():
            with torch.set_grad_enabled(optimizer is not None):
                output = model(inputs)
            if optimizer:
                compute_loss(output).backward()
                optimizer.step()
                optimizer.zero_grad()

        run_step()
        tracker = mem_tracker.MemTracker()
        tracker.track_external(model, inputs, *([optimizer] if optimizer else []))
        with tracker:
            run_step()
    return max(snapshot["Total"] for snapshot in tracker.get_tracker_snapshot("peak").values())


def predict_peak_bytes(net, optimizer, **scenario):
    """PyTorch does not see the workspace of a GPU's kernels."""
    mode = "training" if optimizer else "inference"
    total = layersim.predict(
        net, gpu="h100", dtype="fp32", mode=mode, optimizer=optimizer, workspace_limit="1MB", **scenario
    ).total
    return total.peak_memory_bytes - total.peak_workspace_bytes


def compute_cross_entropy(logits):
    rows = logits.flatten(0, -2)
    return torch.nn.functional.cross_entropy(rows, torch.zeros(len(rows), dtype=torch.long))


@pytest.mark.parametrize(
    ("name", "batch", "optimizer"),
    [
        ("resnet18", 64, None),
        ("resnet18", 64, "sgd"),
        ("vgg11", 4, "adam"),
        ("densenet121", 16, None),
        ("mobilenet_v2", 32, None),
    ],
)
def test_cnn_peak_memory_matches_pytorch(name, batch, optimizer):
    tracked = track_peak_bytes(
        getattr(models, name), lambda: torch.empty(batch, 3, 224, 224), compute_cross_entropy, optimizer
    )
    predicted = predict_peak_bytes(name, optimizer, batch=batch)
    print(f"{name} {optimizer}: {predicted / tracked - 1:+.1%}")
    assert predicted == pytest.approx(tracked, rel=0.01 if optimizer else 0.1)


@pytest.mark.parametrize("optimizer", [None, "adam"])
@pytest.mark.parametrize(
    ("family", "architecture", "fields"),
    [
        ("llama", "LlamaForCausalLM", {"intermediate_size": 1408, "num_key_value_heads": 2}),
        ("gpt2", "GPT2LMHeadModel", {"attn_pdrop": 0, "embd_pdrop": 0, "resid_pdrop": 0}),
        (
            "bert",
            "BertForMaskedLM",
            {"intermediate_size": 2048, "hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0},
        ),
    ],
)
def test_transformer_peak_memory_matches_pytorch(family, architecture, fields, optimizer, tmp_path):
    sizes = {"hidden_size": 512, "num_hidden_layers": 3, "num_attention_heads": 8, "vocab_size": 8000}
    config = transformers.AutoConfig.for_model(family, architectures=[architecture], use_cache=False, **sizes, **fields)
    config.save_pretrained(tmp_path)
    config._attn_implementation = "eager"
    tracked = track_peak_bytes(
        lambda: getattr(transformers, architecture)(config),
        lambda: torch.ones(8, 512, dtype=torch.long),
        lambda output: compute_cross_entropy(output.logits),
        optimizer,
    )
    predicted = predict_peak_bytes(tmp_path, optimizer, batch=8, seq_len=512, attention="eager")
    print(f"{family} {optimizer}: {predicted / tracked - 1:+.1%}")
    assert predicted == pytest.approx(tracked, rel=0.01 if optimizer else 0.1)


@pytest.mark.parametrize("vocabulary_size", [500, 16000])
def test_checkpointed_peak_memory_matches_pytorch(vocabulary_size, tmp_path):
    """The peak is in a recomputed block with the small vocabulary, and in the loss with the large one."""
    sizes = {"hidden_size": 512, "num_hidden_layers": 6, "num_attention_heads": 8, "intermediate_size": 1408}
    config = transformers.LlamaConfig(
        architectures=["LlamaForCausalLM"], use_cache=False, vocab_size=vocabulary_size, **sizes
    )
    config.save_pretrained(tmp_path)
    config._attn_implementation = "eager"

    def build_model():
        model = transformers.LlamaForCausalLM(config)
        model.activation_checkpointing_enable({"use_reentrant": False, "preserve_rng_state": False})
        return model

    tracked = track_peak_bytes(
        build_model,
        lambda: torch.ones(8, 512, dtype=torch.long),
        lambda output: compute_cross_entropy(output.logits),
        "adam",
    )
    predicted = predict_peak_bytes(
        tmp_path, "adam", batch=8, seq_len=512, attention="eager", activation_checkpointing="full"
    )
    print(f"vocabulary {vocabulary_size}: {predicted / tracked - 1:+.1%}")
    assert predicted == pytest.approx(tracked, rel=0.02)
