"""Stable Diffusion's UNet and its VAE's decoder, narrower and with random weights."""

from pathlib import Path

import diffusers
import torch

from . import Name

IMAGES = {0: "batch", 2: "height", 3: "width"}


def export(name: Name, folder: Path) -> None:
    """With the tracing exporter and free sizes, as optimum does it."""
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    inputs, axes = {"sample": torch.randn(2, 4, 16, 16)}, {"sample": IMAGES}
    if name.family == "unet":
        model = diffusers.UNet2DConditionModel(
            block_out_channels=(64, 128, 256, 256), cross_attention_dim=256
        )
        inputs |= {"timestep": torch.ones(1), "encoder_hidden_states": torch.randn(2, 77, 256)}
        axes["encoder_hidden_states"] = {0: "batch", 1: "tokens"}
    else:
        model = diffusers.AutoencoderKL(
            down_block_types=4 * ("DownEncoderBlock2D",),
            up_block_types=4 * ("UpDecoderBlock2D",),
            block_out_channels=(32, 64, 128, 128),
            layers_per_block=2,
        )
        model.forward = model.decode
    folder.mkdir()
    torch.onnx.export(
        model.eval(),
        tuple(inputs.values()),
        folder / "model.onnx",
        input_names=list(inputs),
        output_names=["result"],
        dynamic_axes=axes | {"result": {0: "batch", 2: "result_height", 3: "result_width"}},
        opset_version=18,
        dynamo=False,
    )
