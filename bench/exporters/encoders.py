"""BERT-base, and all-MiniLM-L6-v2: the files that Xenova publishes, or a model of its shape."""

from pathlib import Path
from typing import Any

import models
import numpy as np
import onnx

from . import Name, download

BERT = "google-bert/bert-base-uncased"
PUBLISHED = "Xenova/all-MiniLM-L6-v2"
FILES = {"": "onnx/model.onnx", "int8": "onnx/model_quantized.onnx"}


def export_bert(name: Name, path: Path, sample: dict[str, Any]) -> None:
    import torch
    from transformers import BertConfig, BertModel

    torch.manual_seed(0)
    model = BertModel(BertConfig()) if name.is_random else BertModel.from_pretrained(BERT)
    model.pooler = None
    inputs = {key: torch.tensor(value) for key, value in sample.items()}
    torch.onnx.export(model.eval(), (), path, kwargs=inputs, external_data=False, verbose=False)


def export(name: Name, folder: Path) -> None:
    if name.is_random or name.family == "bert":
        folder.mkdir()
        ids = np.random.default_rng(0).integers(1000, 30000, (12, 1, models.Variant().tokens))
        np.savez(folder / "samples", input_ids=ids, attention_mask=np.ones_like(ids))
        if name.family == "bert":
            sample = {"input_ids": ids[0], "attention_mask": np.ones_like(ids[0])}
            export_bert(name, folder / "model.onnx", sample)
        else:
            onnx.save(models.encoder(models.Variant()), folder / "model.onnx")
        return
    files = {"model.onnx": FILES[name.form], "tokenizer.json": "tokenizer.json"}
    download(PUBLISHED, files, folder)
