"""Shapes and inputs for the benchmarks of text models."""

import re
from dataclasses import dataclass
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
from harness import Array

TOKENS = 64  # timed in each round
UNTIMED = 8  # before them, while the cache grows and the prompt's memory is freed
BATCHES = 200


@dataclass(frozen=True)
class Decoder:
    """Of Llama's family, with its embedding tied to its head."""

    layers: int
    width: int
    inner_width: int
    heads: int
    key_heads: int
    vocabulary: int
    head_width: int = 64


# Those of SmolLM2-135M and Llama 3.2 1B.
DECODERS = {
    "135M": Decoder(30, 576, 1536, 9, 3, 49152),
    "1B": Decoder(16, 2048, 8192, 32, 8, 128256),
}


def tokens_for(decoder: Decoder, context: int) -> Array:
    """The prompt, the tokens that are not timed, and those that are."""
    return np.random.default_rng(0).integers(
        decoder.vocabulary, size=(1, context + UNTIMED + TOKENS)
    )


def prose() -> list[str]:
    """The sentences of Python's reference manual, as its help() shows them."""
    text = " ".join(" ".join(topics[name] for name in sorted(topics)).split())
    found = re.findall(r'(?<=\. )[A-Z][a-z]* [\w ,;"’()-]+\.(?= [A-Z])', text)
    return list(dict.fromkeys(found))


def encoder_inputs(ids: Array) -> dict[str, Array]:
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}


def bert_batches() -> list[dict[str, Array]]:
    """Of 1 to 8 sentences, padded to the longest, which has 8 to 199 tokens. There is one spare."""
    random, batches = np.random.default_rng(0), []
    for _ in range(BATCHES + 1):
        count, longest = random.integers(1, 9), random.integers(8, 200)
        lengths = np.append(longest, random.integers(4, longest + 1, count - 1))
        mask = (np.arange(longest) < lengths[:, None]).astype(np.int64)
        batches.append(
            {"input_ids": random.integers(30000, size=mask.shape), "attention_mask": mask}
        )
    return batches


def write_gguf(decoder: Decoder, path: Path, quantized: bool = False) -> None:
    """For llama.cpp, with weights of its own and no tokenizer: in Q4_0, or else in float16."""
    import gguf

    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(decoder.layers)
    writer.add_context_length(8192)
    writer.add_embedding_length(decoder.width)
    writer.add_feed_forward_length(decoder.inner_width)
    writer.add_head_count(decoder.heads)
    writer.add_head_count_kv(decoder.key_heads)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_rope_dimension_count(decoder.head_width)
    writer.add_vocab_size(decoder.vocabulary)
    writer.add_tokenizer_model("none")

    kind = gguf.GGMLQuantizationType["Q4_0" if quantized else "F16"]
    blocks = gguf.quantize(np.random.default_rng(0).normal(0, 0.02, (31_253, 32)), kind)

    def add_matrix(name: str, rows: int, depth: int) -> None:
        drawn = np.resize(blocks, (rows, depth // 32 * blocks.shape[1]))
        writer.add_tensor(name, drawn, raw_dtype=kind)

    width, inner, shared = (
        decoder.width,
        decoder.inner_width,
        decoder.key_heads * decoder.head_width,
    )
    matrices = {
        "attn_q": (width, width),
        "attn_k": (shared, width),
        "attn_v": (shared, width),
        "attn_output": (width, width),
        "ffn_gate": (inner, width),
        "ffn_up": (inner, width),
        "ffn_down": (width, inner),
    }
    add_matrix("token_embd.weight", decoder.vocabulary, width)
    writer.add_tensor("output_norm.weight", np.ones(width, np.float32))
    for layer in range(decoder.layers):
        for name in "attn_norm", "ffn_norm":
            writer.add_tensor(f"blk.{layer}.{name}.weight", np.ones(width, np.float32))
        for name, shape in matrices.items():
            add_matrix(f"blk.{layer}.{name}.weight", *shape)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
