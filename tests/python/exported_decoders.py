"""Greedy decoding with real exporters' files, against ONNX Runtime.

Exporting needs PyTorch, so this runs only when named. Software drivers get only the tiny models.
"""

import json
import subprocess
from dataclasses import dataclass, replace

import numpy as np
import portml as pml
import pytest
from onnx_support import assert_close, normal, reference_session

PUBLISHED = ["smol-optimum", "smol-torch", "smol-genai"]
PUBLISHED += [f"{family}-optimum" for family in ("gpt2", "t5", "whisper")]
RANDOM = ["random-llama-torch", "random-llama-genai"] + [
    f"random-{family}-optimum"
    for family in ("llama", "qwen2", "mistral", "phi3", "gemma2", "gpt2", "t5", "whisper")
]


@pytest.fixture(scope="session")
def device(provider):
    return pml.Device([provider])


@pytest.fixture(scope="module", params=PUBLISHED + RANDOM)
def decoder(request, root, device):
    if request.param in PUBLISHED and device.adapters[0].kind == "software":
        pytest.skip("too large for a software driver")
    command = [root / "scripts/export-models", request.param]
    return Decoder(root / subprocess.check_output(command, text=True).strip(), device)


@dataclass(frozen=True)
class State:
    """What a decoder has seen: PortML's cache is resident, and ONNX Runtime has its own."""

    mask: np.ndarray
    source: dict  # what an encoder gave
    ours: dict
    theirs: dict
    choice: np.ndarray | None = None  # the likeliest next tokens


def tokens(batch, length):
    return np.random.default_rng([batch, length]).integers(3, 300, (batch, length))


class Decoder:
    def __init__(self, folder, device):
        self.folder, self.device = folder, device
        self.is_merged = (folder / "decoder_model_merged.onnx").exists()
        path = folder / ("decoder_model_merged.onnx" if self.is_merged else "model.onnx")
        self.session, self.reference = pml.Session(path, device=device), reference_session(path)
        self.names = {port.name for port in self.session.inputs}

    def encode(self, batch):
        path = self.folder / "encoder_model.onnx"
        encoder = pml.Session(path, device=self.device)
        mask = np.ones((batch, 9), np.int64)
        mask[1:, :2] = 0
        inputs = {"input_ids": tokens(batch, 9), "attention_mask": mask}
        if encoder.inputs[0].name == "input_features":
            inputs = {"input_features": normal(batch, 80, 3000)}
        states = reference_session(path).run(None, inputs)
        assert_close(encoder.run(inputs), states)
        return {"encoder_hidden_states": states[0], "encoder_attention_mask": mask}

    def start(self, batch=1):
        empty = {
            port.name: np.zeros((batch, port.shape[1], 0, self.head_width(port)), port.dtype)
            for port in self.session.inputs
            if port.name.startswith("past")
        }
        source = self.encode(batch) if self.is_merged else {}
        return State(np.ones((batch, 0), np.int64), source, empty, empty)

    def head_width(self, port):
        if isinstance(port.shape[3], int):
            return port.shape[3]
        config = json.loads((self.folder / "genai_config.json").read_text())
        return config["model"]["decoder"]["head_size"]

    def step(self, state, ids, real=None):
        """Runs both runtimes and compares them, at the tokens that are not padding."""
        real = np.ones_like(ids) if real is None else real
        has_past, mask = state.mask.size > 0, np.hstack([state.mask, real])
        positions = np.maximum(mask.cumsum(1) - 1, 0)[:, -ids.shape[1] :]
        known = state.source | {
            "input_ids": ids,
            "attention_mask": mask,
            "position_ids": positions,
            "cache_position": np.arange(state.mask.shape[1], mask.shape[1]),
            "use_cache_branch": np.array([has_past]),
        }
        inputs = {name: value for name, value in known.items() if name in self.names}
        logits, *ours = self.session.run(inputs | state.ours, resident=True)
        expected, *theirs = self.reference.run(None, inputs | state.theirs)
        logits = np.asarray(logits)
        assert_close(logits[real == 1], expected[real == 1])
        choice = logits[:, -1:].argmax(2)
        np.testing.assert_array_equal(choice, expected[:, -1:].argmax(2))

        def renewed(cache, outputs):
            """A merged decoder gives the encoder's keys and values only at its first step."""
            return cache | {
                port.name.replace("present", "past_key_values"): output
                for port, output in zip(self.session.outputs[1:], outputs, strict=True)
                if not (has_past and ".encoder." in port.name)
            }

        ours, theirs = renewed(state.ours, ours), renewed(state.theirs, theirs)
        return replace(state, mask=mask, ours=ours, theirs=theirs, choice=choice)

    def generate(self, state, count):
        for _ in range(count):
            state = self.step(state, state.choice)
        return state


def test_greedy_decoding_past_a_capacity(decoder):
    before = decoder.session.compilation_count
    decoder.generate(decoder.step(decoder.start(), tokens(1, 244)), 24)
    assert decoder.session.compilation_count - before <= 12


def test_left_padded_batch(decoder):
    """Each row starts with token 1, as prompts do. SmolLM2 amplifies rounding beyond the tolerance,
    in every runtime, on some rows that do not."""
    real = (np.arange(7) >= np.array([[3], [0], [5]])).astype(np.int64)
    ids = np.where(real.cumsum(1) > 1, tokens(3, 7), real)
    decoder.generate(decoder.step(decoder.start(3), ids, real), 6)


def test_second_turn(decoder):
    first = decoder.generate(decoder.step(decoder.start(), tokens(1, 9)), 4)
    decoder.generate(decoder.step(first, tokens(1, 5)), 4)


def test_branch_from_an_earlier_array(decoder):
    fork = decoder.generate(decoder.step(decoder.start(), tokens(1, 9)), 3)
    trunk = decoder.generate(fork, 3)
    branch = decoder.generate(decoder.step(fork, tokens(1, 1)), 3)
    for state in (trunk, branch, fork):
        end = decoder.generate(state, 2)
        assert_close([np.asarray(array) for array in end.ours.values()], end.theirs.values())
