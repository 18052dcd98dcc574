"""all-MiniLM-L6-v2: the files that Xenova publishes, or a random model of its shape."""

import shutil
from pathlib import Path

import models
import numpy as np
import onnx
from huggingface_hub import hf_hub_download

from . import Name

PUBLISHED = "Xenova/all-MiniLM-L6-v2"
FILES = {"": "onnx/model.onnx", "int8": "onnx/model_quantized.onnx"}


def export(name: Name, folder: Path) -> None:
    folder.mkdir()
    if name.is_random:
        onnx.save(models.encoder(models.Variant()), folder / "model.onnx")
        ids = np.random.default_rng(0).integers(1000, 30000, (12, 1, models.Variant().tokens))
        np.savez(folder / "samples", input_ids=ids, attention_mask=np.ones_like(ids))
        return
    shutil.copy(hf_hub_download(PUBLISHED, FILES[name.form]), folder / "model.onnx")
    shutil.copy(hf_hub_download(PUBLISHED, "tokenizer.json"), folder)
