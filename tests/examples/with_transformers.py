"""Save what transformers makes of the inputs in one .npz file to another.

It runs in an environment of its own, because transformers needs an older `tokenizers` than the
examples do.
"""

import re
import sys

import numpy as np
import torch
import transformers
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file


def resnet18():
    """transformers' own ResNet, with timm's weights under its names."""
    config = transformers.ResNetConfig(
        layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512], num_labels=1000
    )
    renames = {
        r"^conv1": "resnet.embedder.embedder.convolution",
        r"^bn1": "resnet.embedder.embedder.normalization",
        r"^fc": "classifier.1",
        r"^layer(\d)": lambda found: f"resnet.encoder.stages.{int(found[1]) - 1}.layers",
        r"conv(\d)": lambda found: f"layer.{int(found[1]) - 1}.convolution",
        r"bn(\d)": lambda found: f"layer.{int(found[1]) - 1}.normalization",
        r"downsample.0": "shortcut.convolution",
        r"downsample.1": "shortcut.normalization",
    }
    weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    for old, new in renames.items():
        weights = {re.sub(old, new, name): value for name, value in weights.items()}
    model = transformers.ResNetForImageClassification(config).eval()
    model.load_state_dict(weights)
    return model


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    given = {name: torch.from_numpy(value) for name, value in np.load(sys.argv[1]).items()}
    writer = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    encoder = transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    ids = given["ids"]
    np.savez(
        sys.argv[2],
        resnet18=resnet18()(given["images"]).logits,
        gpt2=writer(ids).logits[:, -1],
        generated=writer.generate(ids, max_new_tokens=8, do_sample=False)[:, -8:],
        minilm=torch.nn.functional.normalize(encoder(ids).last_hidden_state.mean(1)),
    )
