"""all-MiniLM-L6-v2: the files that Xenova publishes, or a random model of its shape."""

from pathlib import Path

import models
import numpy as np
import onnx

from . import Name, download

PUBLISHED = "Xenova/all-MiniLM-L6-v2"
FILES = {"": "onnx/model.onnx", "int8": "onnx/model_quantized.onnx"}


def export(name: Name, folder: Path) -> None:
    if name.is_random:
        folder.mkdir()
        onnx.save(models.encoder(models.Variant()), folder / "model.onnx")
        ids = np.random.default_rng(0).integers(1000, 30000, (12, 1, models.Variant().tokens))
        np.savez(folder / "samples", input_ids=ids, attention_mask=np.ones_like(ids))
        return
    files = {"model.onnx": FILES[name.form], "tokenizer.json": "tokenizer.json"}
    download(PUBLISHED, files, folder)
