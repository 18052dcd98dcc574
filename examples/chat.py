"""Chats with SmolLM2-135M-Instruct, and prints each reply as it is generated.

    pip install tokenizers "optimum-onnx[onnxruntime]"
    optimum-cli export onnx -m HuggingFaceTB/SmolLM2-135M-Instruct smol
    python examples/chat.py smol --provider cpu

The folder needs model.onnx and tokenizer.json. Those of onnxruntime-genai's builder and of
torch.onnx.export work too: `scripts/export-models smol-genai smol-torch` makes them.
"""

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import portml
from numpy.typing import ArrayLike
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

END = "<|im_end|>"
OPENING = "<|im_start|>system\nYou are a helpful AI assistant named SmolLM, trained by Hugging Face"


def empty_cache(port: portml.Port, folder: Path) -> ArrayLike:
    _, heads, _, width = port.shape or ()
    if not isinstance(width, int):  # onnxruntime-genai keeps it out of the model
        config = json.loads((folder / "genai_config.json").read_text())
        width = config["model"]["decoder"]["head_size"]
    return np.zeros((1, int(heads or 0), 0, width), port.dtype)


class Chat:
    def __init__(self, folder: Path, tokenizer: Path, providers: list[str] | None) -> None:
        self.session = portml.Session(folder / "model.onnx", providers)
        self.tokenizer = Tokenizer.from_file(str(tokenizer))
        pasts = [port for port in self.session.inputs if port.name.startswith("past")]
        self.cache = {port.name: empty_cache(port, folder) for port in pasts}
        self.length = 0  # of the cache, in tokens

    def feed(self, tokens: list[int]) -> int:
        """Adds the tokens to the cache, and returns the likeliest next one."""
        end = self.length + len(tokens)
        known: dict[str, ArrayLike] = {
            **self.cache,
            "input_ids": [tokens],
            "attention_mask": np.ones((1, end), np.int64),
            "position_ids": np.arange(self.length, end)[None],
        }
        inputs = {port.name: known[port.name] for port in self.session.inputs}
        # Resident outputs stay on the device, where the cache grows in place.
        logits, *presents = self.session.run(inputs, resident=True)
        names = (
            port.name.replace("present", "past_key_values") for port in self.session.outputs[1:]
        )
        self.cache, self.length = dict(zip(names, presents, strict=True)), end
        return int(logits[0, -1].argmax())

    def reply(self, message: str, limit: int) -> Iterator[str]:
        """The cache holds the conversation so far, so only the new turn is read."""
        turn = f"{END}\n<|im_start|>user\n{message}{END}\n<|im_start|>assistant\n"
        token = self.feed(self.tokenizer.encode(turn if self.length else OPENING + turn).ids)
        stream = DecodeStream()
        for _ in range(limit):
            if token == self.tokenizer.token_to_id(END):
                return
            yield stream.step(self.tokenizer, token) or ""  # None within a character
            token = self.feed([token])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tokenizer", type=Path, help="default: the folder's tokenizer.json")
    parser.add_argument("--provider", action="append", help="default: the best one")
    parser.add_argument("--max-tokens", type=int, default=256, help="in a reply")
    options = parser.parse_args()
    chat = Chat(
        options.folder, options.tokenizer or options.folder / "tokenizer.json", options.provider
    )
    print("Write a message on each line.", file=sys.stderr)
    for line in sys.stdin:
        for text in chat.reply(line.strip(), options.max_tokens):
            print(text, end="", flush=True)
        print(flush=True)


if __name__ == "__main__":
    main()
