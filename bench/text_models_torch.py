"""Exports transformers' models for changing_shapes_gpu.py, and runs them as its peer.

A process works on one model, which it keeps between calls.
"""

import time
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import torch
import transformers
from built_decoders import float_matrix
from harness import Array
from text_models import TOKENS, UNTIMED, Decoder, tokens_for

DEVICE = "cuda"
_generators: list[Callable[[], tuple[float, Array]]] = []


def with_random_weights(kind: Any, config: Any) -> Any:
    """The same ones in every process."""
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    with torch.device(DEVICE):
        return kind.from_config(config, dtype=torch.float16).eval()


@cache
def llama(decoder: Decoder) -> Any:
    config = transformers.LlamaConfig(
        num_hidden_layers=decoder.layers,
        hidden_size=decoder.width,
        intermediate_size=decoder.inner_width,
        num_attention_heads=decoder.heads,
        num_key_value_heads=decoder.key_heads,
        vocab_size=decoder.vocabulary,
        max_position_embeddings=8192,
        tie_word_embeddings=True,
    )
    return with_random_weights(transformers.AutoModelForCausalLM, config)


def export(model: Any, forward: Any, examples: tuple[Any, ...], path: Path, **options: Any) -> None:
    holder = torch.nn.ModuleList([model]).eval()
    holder.forward = forward
    torch.onnx.export(holder, examples, path, verbose=False, **options)


def last_logits(decoder: Decoder, contexts: Iterable[int]) -> list[Array]:
    texts = [torch.tensor(tokens_for(decoder, context), device=DEVICE) for context in contexts]
    return [llama(decoder)(text, logits_to_keep=1).logits.cpu().numpy() for text in texts]


def export_decoder(decoder: Decoder, path: Path, contexts: Iterable[int]) -> list[Array]:
    """Returns the last token's logits after each context."""
    model = llama(decoder)

    def forward(input_ids: Any, attention_mask: Any, position_ids: Any, past: Any) -> Any:
        held = transformers.DynamicCache(zip(past[::2], past[1::2], strict=True))
        logits = model(input_ids, attention_mask, position_ids, held).logits
        return logits, *(each for layer in held.layers for each in (layer.keys, layer.values))

    parts = [f"{layer}.{part}" for layer in range(decoder.layers) for part in ("key", "value")]
    shape = (2, decoder.key_heads, 5, decoder.head_width)
    past = [torch.zeros(shape, dtype=torch.float16, device=DEVICE) for _ in parts]
    numbers = [torch.ones((2, count), dtype=torch.int64, device=DEVICE) for count in (3, 8, 3)]
    names = ["input_ids", "attention_mask", "position_ids"]
    axes = [{0: "batch", 1: length} for length in ("tokens", "total", "tokens")]
    export(
        model,
        forward,
        (*numbers, past),
        path,
        input_names=names + [f"past_key_values.{part}" for part in parts],
        output_names=["logits"] + [f"present.{part}" for part in parts],
        dynamic_shapes=(*axes, [{0: "batch", 2: "past"}] * len(parts)),
    )
    return last_logits(decoder, contexts)


def built_logits(decoder: Decoder, contexts: Iterable[int]) -> list[Array]:
    """As last_logits, with the weights of built_decoders.py."""
    for name, weights in llama(decoder).named_parameters():
        if weights.ndim == 2:
            weights.copy_(torch.from_numpy(float_matrix(name, *weights.shape)))
    return last_logits(decoder, contexts)


def compile_decoder(decoder: Decoder, context: int) -> None:
    """torch.compile inside a CUDA graph, with a static cache no longer than the text."""
    model = llama(decoder)
    tokens = torch.tensor(tokens_for(decoder, context), device=DEVICE)
    held = transformers.StaticCache(model.config, -(-tokens.shape[1] // 64) * 64)
    model(tokens[:, : context + UNTIMED], past_key_values=held, logits_to_keep=1)
    token, graph = tokens[:, :1].clone(), torch.cuda.CUDAGraph()
    step = torch.compile(lambda: model(token, past_key_values=held).logits, fullgraph=True)
    step()
    step()
    with torch.cuda.graph(graph):
        logits = step()
    on_host = torch.empty_like(logits, device="cpu").pin_memory()

    def generate_tokens() -> tuple[float, Array]:
        for layer in held.layers:
            layer.cumulative_length.fill_(context + UNTIMED)
        start = time.perf_counter()
        for position in range(context + UNTIMED, tokens.shape[1]):
            token.copy_(tokens[:, position : position + 1])
            graph.replay()
            on_host.copy_(logits)
        return (time.perf_counter() - start) * 1e3 / TOKENS, on_host.numpy()

    _generators.append(generate_tokens)


def generate() -> tuple[float, Array]:
    return _generators[0]()


@cache
def bert() -> Any:
    model = with_random_weights(transformers.AutoModel, transformers.BertConfig())
    model.pooler = None
    return model


def export_bert(path: Path) -> None:
    model = bert()

    def forward(input_ids: Any, attention_mask: Any) -> Any:
        return model(input_ids, attention_mask).last_hidden_state

    examples = tuple(torch.ones((2, 9), dtype=torch.int64, device=DEVICE) for _ in range(2))
    export(model, forward, examples, path, dynamic_shapes=({0: "batch", 1: "tokens"},) * 2)


def encode(batch: Mapping[str, Array]) -> Any:
    inputs = {name: torch.from_numpy(array).to(DEVICE) for name, array in batch.items()}
    return bert()(**inputs).last_hidden_state.cpu().numpy()
