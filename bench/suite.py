"""The models that people download, checked and timed beside ONNX Runtime on fresh inputs.

    PYTHONPATH=build/python python bench/suite.py --threads 1

docs/models.md describes the rows.
"""

import json
import math
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from cpu_sessions import Inputs
from exporters import models_folder
from exporters.speech import piper_inputs, sentences
from harness import Array
from text_models import encoder_inputs, prose
from tokenizers import Tokenizer
from workloads import (
    REFERENCE,
    Answer,
    Model,
    Opener,
    Workload,
    distance,
    option_parser,
    prepare,
    run_all,
)


@cache
def tokenizer_in(folder: Path) -> Tokenizer:
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    return tokenizer


def sentence(index: int) -> list[str]:
    return sentences()[index % len(sentences())]


class Piper(Workload):
    varies = True
    tolerance = 1e-3  # its splines and flows magnify rounding

    def request(self, index: int) -> Inputs:
        return piper_inputs(self.folder, sentence(index)[1])


class Kokoro(Workload):
    """The style is drawn, near the middle of its range, in place of a voice's."""

    varies = True

    def request(self, index: int) -> Inputs:
        symbols = json.loads((self.folder / "tokenizer.json").read_text("utf-8"))["model"]["vocab"]
        ids = [symbols[symbol] for symbol in f"${sentence(index)[1]}$"]
        style = np.random.default_rng(0).normal(0, 0.1, (1, 256)).astype(np.float32)
        return {"input_ids": np.array([ids]), "style": style, "speed": np.ones(1, np.float32)}


class ChaoticKokoro(Kokoro):
    """As published, it takes the angles of rounding noise, so no two runtimes give one waveform.
    The error compares loudness by time and band, in decibels, against how much that varies."""

    tolerance = 0.3

    def error(self, found: list[Answer], reference: list[Answer]) -> float:
        errors = []
        for (ours,), (theirs,) in zip(found, reference, strict=True):
            if ours.shape != theirs.shape:
                return math.inf
            wanted = loudness(theirs[0])
            errors.append(abs(loudness(ours[0]) - wanted).mean() / wanted.std())
        return float(np.max(errors))


def loudness(sound: Array) -> Array:
    frames = np.lib.stride_tricks.sliding_window_view(sound, 1024)[::512] * np.hanning(1024)
    power = abs(np.fft.rfft(frames)[:, :512]) ** 2
    return np.array(10 * np.log10(power.reshape(-1, 32, 16).mean(2) + 1e-6))


class PinnedKokoro(Kokoro):
    is_timed = False
    tolerance = 1e-3


class Embeddings(Workload):
    varies = True

    def request(self, index: int) -> Inputs:
        text = all_prose()[index % len(all_prose())]
        return encoder_inputs(np.array([tokenizer_in(self.folder).encode(text).ids]))


all_prose = cache(prose)


class Generation(Workload):
    """An encoder, and greedy decoding with optimum's merged decoder. Gives each step's logits."""

    varies = True
    prompt: list[int]
    end: int
    heads: int

    def open(self, opener: Opener) -> Model:
        self.model = opener(self.folder / "encoder_model.onnx")
        self.decoder: Model = opener(self.folder / "decoder_model_merged.onnx")
        return self.decoder

    def serve(self, request: Inputs) -> Answer:
        pasts = [name.replace("present", "past_key_values") for name in self.decoder.outputs[1:]]
        known: dict[str, Any] = dict.fromkeys(pasts, np.zeros((1, self.heads, 0, 64), np.float32))
        (known["encoder_hidden_states"],) = self.model.run_resident(request)
        known["encoder_attention_mask"] = request.get("attention_mask")
        tokens, seen, steps = self.prompt, 0, list[Array]()
        while tokens != [self.end] and len(steps) < 40:
            known["input_ids"] = np.array([tokens])
            known["cache_position"] = np.arange(seen, seen + len(tokens))
            known["use_cache_branch"] = np.array([seen > 0])
            logits, *presents = self.decoder.run_resident(
                {name: known[name] for name in self.decoder.inputs}
            )
            for name, present in zip(pasts, presents, strict=True):
                if not (seen and ".encoder." in name):  # only the first step gives those
                    known[name] = present
            steps.append(logits[0, -1].copy())
            tokens, seen = [int(steps[-1].argmax())], seen + len(tokens)
        return steps

    def error(self, found: list[Answer], reference: list[Answer]) -> float:
        ours, theirs = (
            [[step.argmax() for step in each] for each in side] for side in (found, reference)
        )
        return super().error(found, reference) if ours == theirs else math.inf


class Whisper(Generation):
    prompt, end, heads = [50258, 50259, 50359, 50363], 50257, 6  # English, without timestamps

    def request(self, index: int) -> Inputs:
        features = np.load(models_folder() / self.exports[1] / "features.npy", "r")
        return {"input_features": np.array(features[None, index % len(features)])}


class Translation(Generation):
    prompt, end, heads = [0], 1, 8

    def request(self, index: int) -> Inputs:
        text = f"translate English to German: {sentence(index)[0]}"
        ids = np.array([tokenizer_in(self.folder).encode(text).ids])
        return {"input_ids": ids, "attention_mask": np.ones_like(ids)}


def photo(folder: Path, index: int, size: tuple[int, int] | None = None) -> Array:
    """A new crop. Unless it is given, its size is new too."""
    photos, random = np.load(folder / "photos.npy", "r"), np.random.default_rng(index)
    height, width = size or (random.integers(360, 480), random.integers(480, 640))
    top, left = random.integers(480 - height + 1), random.integers(640 - width + 1)
    return np.array(photos[index % len(photos), :, top : top + height, left : left + width])


class Detr(Workload):
    varies = True
    tolerance = 1e-3

    def request(self, index: int) -> Inputs:
        pixels = (photo(self.folder, index)[None] - np.float32(0.45)) / np.float32(0.225)
        inputs = {"pixel_values": pixels, "pixel_mask": np.ones_like(pixels[:, 0], np.int64)}
        return {name: inputs[name] for name in self.model.inputs}


class Detector(Workload):
    """Rounding can swap two close scores, or move one over a threshold. So the error is the share
    of detections that have no partner with the same label, and the same box, score and mask."""

    varies = True
    tolerance = 0.03

    def request(self, index: int) -> Inputs:
        return {"image": photo(self.folder, index, (480, 640))}

    def error(self, found: list[Answer], reference: list[Answer]) -> float:
        matched, total = 0, 0
        for answers in zip(found, reference, strict=True):
            ours, theirs = (list(zip(*answer, strict=True)) for answer in answers)
            matched += sum(any(is_same(one, other) for other in theirs) for one in ours)
            total += max(len(ours), len(theirs))
        return 1 - matched / total if total else math.inf


def is_same(found: tuple[Array, ...], wanted: tuple[Array, ...]) -> bool:
    return all(distance(one, other) <= 1e-3 for one, other in zip(found, wanted, strict=True))


class Denoising(Workload):
    """One step for a picture of 256 by 256, with and without its prompt."""

    def request(self, index: int) -> Inputs:
        random = np.random.default_rng(index)
        return {
            "sample": random.standard_normal((2, 4, 32, 32), np.float32),
            "timestep": random.integers(1000, size=1).astype(np.float32),
            "encoder_hidden_states": random.standard_normal((2, 77, 256), np.float32),
        }


class Decoding(Workload):
    def request(self, index: int) -> Inputs:
        return {"sample": np.random.default_rng(index).standard_normal((1, 4, 32, 32), np.float32)}


WORKLOADS = [
    Piper("Piper", "piper-hub"),
    ChaoticKokoro("Kokoro", "kokoro-hub"),
    PinnedKokoro("Kokoro, pinned", "kokoro-hub-pinned"),
    Whisper("Whisper tiny", "whisper-optimum", "recordings-piper"),
    Detector("SSDLite", "random-ssdlite-torch"),
    Detector("Faster R-CNN", "random-fasterrcnn-torch"),
    Detector("Mask R-CNN", "random-maskrcnn-torch"),
    Detr("DETR", "detr-optimum"),
    Embeddings("MiniLM, optimized", "minilm-hub-optimized"),
    Translation("T5 small", "t5-optimum"),
    Denoising("Diffusion UNet", "random-unet-torch"),
    Decoding("Diffusion VAE", "random-vae-torch"),
]


def main() -> None:
    options = option_parser(__doc__, [REFERENCE]).parse_args()
    if not run_all(prepare(WORKLOADS, options), "Error", options):
        raise SystemExit("PortML failed, or gave a wrong result")


if __name__ == "__main__":
    main()
