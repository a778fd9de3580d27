"""Small models of the common kinds, and their export to ONNX."""

import torch
import torchvision
import transformers
from torch import nn


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.top = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.GroupNorm(2, 8), nn.SiLU())
        self.middle = nn.Sequential(nn.MaxPool2d(2), nn.Conv2d(8, 16, 3, padding=1), nn.InstanceNorm2d(16), nn.ReLU())
        self.bottom = nn.Sequential(nn.Conv2d(16, 16, 3, stride=2, padding=1), nn.Upsample(scale_factor=2.0))
        self.up = nn.ConvTranspose2d(32, 8, 2, stride=2)
        self.head = nn.Conv2d(16, 2, 1)

    def forward(self, image):
        top = self.top(image)
        middle = self.middle(top)
        up = self.up(torch.cat([middle, self.bottom(middle)], 1))
        up = nn.functional.pad(up, [0, top.shape[3] - up.shape[3], 0, top.shape[2] - up.shape[2]])
        return self.head(torch.cat([top, up], 1))


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(50, 16)
        self.lstm = nn.LSTM(16, 24, num_layers=2, bidirectional=True, batch_first=True)
        self.head = nn.Linear(48, 5)

    def forward(self, tokens):
        return self.head(self.lstm(self.embed(tokens))[0])


class FirstOutput(nn.Module):
    """A Hugging Face model with plain tensors in and out."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, tokens, mask):
        return self.model(input_ids=tokens, attention_mask=mask)[0]


SIZES = {"vocab_size": 99, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "use_cache": False}


def make_image_inputs():
    return (torch.zeros(2, 3, 32, 32),)


def make_text_inputs():
    return torch.zeros(2, 10, dtype=torch.long), torch.ones(2, 10, dtype=torch.long)


def make_bert():
    config = transformers.BertConfig(intermediate_size=64, **SIZES)
    return FirstOutput(transformers.BertModel(config, add_pooling_layer=False))


def make_llama():
    config = transformers.LlamaConfig(intermediate_size=64, num_key_value_heads=2, **SIZES)
    return FirstOutput(transformers.LlamaForCausalLM(config))


MODELS = {
    "resnet": lambda: (
        torchvision.models.ResNet(torchvision.models.resnet.BasicBlock, [1, 1, 1, 1]),
        make_image_inputs(),
    ),
    "mobilenet": lambda: (torchvision.models.mobilenet_v3_small(width_mult=0.25), make_image_inputs()),
    "vit": lambda: (torchvision.models.VisionTransformer(32, 8, 2, 4, 32, 64, num_classes=10), make_image_inputs()),
    "bert": lambda: (make_bert(), make_text_inputs()),
    "gpt2": lambda: (FirstOutput(transformers.GPT2LMHeadModel(transformers.GPT2Config(**SIZES))), make_text_inputs()),
    "llama": lambda: (make_llama(), make_text_inputs()),
    "unet": lambda: (UNet(), make_image_inputs()),
    "lstm": lambda: (Tagger(), make_text_inputs()[:1]),
}


def export_model(model, example, path, *, dynamo, symbolic, opset=None):
    """If `symbolic`, the first axis of each input is named "batch"."""
    names = [f"input{index}" for index in range(len(example))]
    options = {}
    if symbolic and dynamo:
        options["dynamic_shapes"] = [{0: "batch"} for _ in example]
    elif symbolic:
        options["dynamic_axes"] = {name: {0: "batch"} for name in names}
    torch.onnx.export(
        model.eval(), example, path, input_names=names, dynamo=dynamo, opset_version=opset, verbose=False, **options
    )
