"""Published voices, and what Whisper hears when one of them reads sentences.tsv."""

import json
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from . import Name, download

PIPER = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


@cache
def sentences() -> list[list[str]]:
    """Each as text, and as eSpeak's phonemes."""
    lines = Path(__file__).with_name("sentences.tsv").read_text("utf-8").splitlines()
    return [line.split("\t") for line in lines]


def piper_inputs(folder: Path, phonemes: str) -> dict[str, NDArray[Any]]:
    """With both scales of noise at 0, so that the speech is the same in each run."""
    table = json.loads((folder / "config.json").read_text("utf-8"))["phoneme_id_map"]
    ids = [table[symbol][0] for symbol in "_".join(f"^{phonemes}$")]
    scales = np.array([0, 1, 0], np.float32)
    return {"input": np.array([ids]), "input_lengths": np.array([len(ids)]), "scales": scales}


def record(folder: Path) -> None:
    from scipy.signal import resample_poly
    from transformers import WhisperFeatureExtractor

    voice = onnxruntime.InferenceSession(folder / "model.onnx")
    sounds = [voice.run(None, piper_inputs(folder, each))[0].ravel() for _, each in sentences()]
    sounds = [resample_poly(sound, 16000, 22050) for sound in sounds]
    heard = WhisperFeatureExtractor()(sounds, sampling_rate=16000, return_tensors="np")
    np.save(folder / "features", heard.input_features)
    (folder / "model.onnx").unlink()


def export(name: Name, folder: Path) -> None:
    if name.family == "kokoro":
        files = {"model.onnx": "onnx/model.onnx", "tokenizer.json": "tokenizer.json"}
        download("onnx-community/Kokoro-82M-v1.0-ONNX", files, folder)
        return
    download("rhasspy/piper-voices", {"model.onnx": PIPER, "config.json": f"{PIPER}.json"}, folder)
    if name.family == "recordings":
        record(folder)
