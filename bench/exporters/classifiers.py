"""Image classifiers of timm and transformers, for one picture at a time.

Beside model.onnx, samples.npz and calibration.npz hold different pictures, stacked by input name.
"""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from . import Name
from .photos import photos

TIMM = {
    "resnet50": "resnet50.a1_in1k",
    "mobilenetv2": "mobilenetv2_100.ra_in1k",
    "efficientnet": "efficientnet_b0.ra_in1k",
    "inception": "inception_v3.tv_in1k",
}
VIT = "google/vit-base-patch16-224"
PICTURES = 12


def load(name: Name) -> tuple[Any, dict[str, Any]]:
    """The model, and timm's description of its input."""
    torch.manual_seed(0)
    if name.family in TIMM:
        import timm

        model = timm.create_model(TIMM[name.family], pretrained=not name.is_random)
        return model, model.pretrained_cfg
    from transformers import ViTConfig, ViTForImageClassification

    if name.is_random:
        model = ViTForImageClassification(ViTConfig(num_labels=1000))
    else:
        model = ViTForImageClassification.from_pretrained(VIT)
    return model, {"input_size": (3, 224, 224), "mean": 3 * [0.5], "std": 3 * [0.5]}


def settle_batch_norms(model: Any, pictures: Any) -> None:
    """Gives random weights the statistics that training would leave, and no branch of zeros."""
    norms = [each for each in model.modules() if isinstance(each, torch.nn.BatchNorm2d)]
    for norm in norms:
        norm.momentum = None
        norm.weight.uniform_(*((0.5, 1) if norm.weight.any() else (0.1, 0.2)))
        norm.bias.uniform_(0.2, 1)  # few values are cut off, so the network is not chaotic
    if norms:
        model.train()(pictures)


def export(name: Name, folder: Path) -> None:
    torch.set_grad_enabled(False)
    model, config = load(name)
    mean, deviation = (np.array(config[key], "f4").reshape(3, 1, 1) for key in ("mean", "std"))
    _, height, width = config["input_size"]
    folder.mkdir()
    for seed, purpose in enumerate(["samples", "calibration"]):
        pictures = (photos(PICTURES, height, width, seed) - mean) / deviation
        np.savez(folder / purpose, pixel_values=pictures[:, None])
    if name.is_random:
        settle_batch_norms(model, torch.tensor(pictures))
    torch.onnx.export(
        model.eval(),
        (torch.tensor(pictures[:1]),),
        folder / "model.onnx",
        input_names=["pixel_values"],
        output_names=["logits"],
        external_data=False,
        verbose=False,
    )
