"""Published DETR, and torchvision's detectors with random weights. photos.npy has pictures."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torchvision.models import detection

from . import Name
from .classifiers import settle_batch_norms
from .photos import photos

BUILDERS: dict[str, Callable[..., Any]] = {
    "ssdlite": detection.ssdlite320_mobilenet_v3_large,
    "fasterrcnn": detection.fasterrcnn_mobilenet_v3_large_fpn,
    "maskrcnn": partial(detection.maskrcnn_resnet50_fpn, min_size=400, max_size=667),
}


def spread(layer: Any, deviation: float, inputs: tuple[Any, ...]) -> None:
    """Scales a layer so that, on these inputs, each of its outputs varies by that much around 0."""
    outputs = layer.forward(*inputs).transpose(0, 1).flatten(1)
    layer.weight *= deviation / (outputs - outputs.mean(1, keepdim=True)).std()
    layer.bias -= layer.forward(*inputs).transpose(0, 1).flatten(1).mean(1)


def settle_heads(model: Any, pictures: list[Any]) -> None:
    """As they start, all scores tie. Trained ones are spread, and mostly say "background"."""
    deviations = {"cls_logits": 2, "cls_score": 2, "bbox_pred": 0.3, "mask_fcn_logits": 2}
    pending = {
        layer: deviation
        for path, layer in model.named_modules()
        for word, deviation in deviations.items()
        if word in path and isinstance(getattr(layer, "bias", None), torch.Tensor)
        if layer.weight.dim() > 1
    }

    def settle(layer: Any, inputs: tuple[Any, ...]) -> None:
        if layer in pending and inputs[0][:, 0].numel() > 1:
            spread(layer, pending.pop(layer), inputs)
            if isinstance(layer, torch.nn.Linear) and len(layer.bias) == 91:
                layer.bias[0] += 11

    hooks = [layer.register_forward_pre_hook(settle) for layer in pending]
    model(pictures)
    for hook in hooks:
        hook.remove()


def export_torchvision(family: str, pictures: Any, folder: Path) -> None:
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    model = BUILDERS[family](weights=None, weights_backbone=None).eval()
    settle_batch_norms(model.backbone, model.transform(list(pictures[:2]))[0].tensors)
    settle_heads(model.eval(), list(pictures[:2]))
    outputs = list(model(pictures[:1])[0])
    folder.mkdir()
    torch.onnx.export(
        model,
        ([pictures[0]],),
        folder / "model.onnx",
        input_names=["image"],
        output_names=outputs,
        dynamic_axes={"image": {1: "height", 2: "width"}}
        | {output: {0: "detections"} for output in outputs}
        | ({"masks": {0: "detections", 2: "height", 3: "width"}} if "masks" in outputs else {}),
        opset_version=17,
        dynamo=False,  # these models have their own code for the tracing exporter
    )


def export(name: Name, folder: Path) -> None:
    pictures = photos(6, 480, 640)
    if name.family == "detr":
        from optimum.exporters.onnx import main_export

        main_export("facebook/detr-resnet-50", folder, "object-detection", do_validation=False)
    else:
        export_torchvision(name.family, torch.tensor(pictures), folder)
    np.save(folder / "photos", pictures)
