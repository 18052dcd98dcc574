"""Decoders, as optimum, torch.onnx.export and onnxruntime-genai's builder write them."""

import sys
import tempfile
from pathlib import Path
from typing import Any

import tokenizers
import torch
import transformers

from . import Name

PUBLISHED = {
    "smol": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "gpt2": "distilbert/distilgpt2",
    "t5": "google-t5/t5-small",
    "whisper": "openai/whisper-tiny",
}
TASKS = {"t5": "text2text-generation", "whisper": "automatic-speech-recognition"}

TOKENS = {"vocab_size": 320, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
LLAMA = TOKENS | {
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "initializer_range": 0.15,  # the default leaves attention almost uniform
}
WHISPER = {
    f"{side}_{name}": size
    for side in ("encoder", "decoder")
    for name, size in (("layers", 2), ("attention_heads", 4), ("ffn_dim", 96))
}
LLAMA_1B = {  # the shape of Llama 3.2 1B
    "vocab_size": 128256,
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 16,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 8192,
    "tie_word_embeddings": True,
    "dtype": "bfloat16",
}
LLAMA_135M = LLAMA_1B | {  # that of SmolLM2
    "vocab_size": 49152,
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
}
RANDOM: dict[str, dict[str, Any]] = {
    "llama": LLAMA,
    "llama_135m": LLAMA_135M,
    "llama_1b": LLAMA_1B,
    "qwen2": LLAMA,
    "mistral": LLAMA | {"sliding_window": 6},
    "phi3": LLAMA,
    "gemma2": LLAMA | {"sliding_window": 6, "head_dim": 16},
    "gpt2": TOKENS | {"n_embd": 64, "n_layer": 2, "n_head": 4, "initializer_range": 0.15},
    "t5": TOKENS | {"d_model": 64, "d_kv": 16, "d_ff": 96, "num_layers": 2, "num_heads": 4},
    "whisper": TOKENS | WHISPER | {"d_model": 64, "init_std": 0.15},
}


def save_random(family: str, folder: str) -> None:
    torch.manual_seed(0)
    model_type = family.partition("_")[0]
    config = transformers.AutoConfig.for_model(
        model_type, decoder_start_token_id=1, **RANDOM[family]
    )
    kind = {"t5": "Seq2SeqLM", "whisper": "SpeechSeq2Seq"}.get(family, "CausalLM")
    getattr(transformers, f"AutoModelFor{kind}").from_config(config).save_pretrained(folder)


def export_optimum(source: str, name: Name, folder: Path) -> None:
    from optimum.exporters.onnx import main_export

    task = TASKS.get(name.family, "text-generation") + "-with-past"
    main_export(source, folder, task, do_validation=False)


def export_genai(source: str, name: Name, folder: Path) -> None:
    import runpy

    is_local = Path(source).is_dir()
    if is_local:  # the builder insists on a tokenizer
        tokenizer = tokenizers.ByteLevelBPETokenizer({"a": 0}, [])
        transformers.GPT2Tokenizer(tokenizer_object=tokenizer._tokenizer).save_pretrained(source)
    precision, _, target = (name.form or "fp32").partition("_")
    with tempfile.TemporaryDirectory() as cache:
        sys.argv[1:] = ["-i" if is_local else "-m", source, "-o", str(folder), "-c", cache]
        sys.argv += ["-p", precision, "-e", target or "cpu", "--extra_options", "hf_token=false"]
        runpy.run_module("onnxruntime_genai.models.builder", run_name="__main__")


class Step(torch.nn.Module):  # type: ignore[misc]
    """A decoder whose cache is a flat list of tensors."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: Any, mask: Any, positions: Any, past: list[Any]) -> tuple[Any, ...]:
        cache = transformers.DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = self.model(ids, mask, positions, cache, use_cache=True).logits
        return logits, *(half for layer in cache.layers for half in (layer.keys, layer.values))


def export_torch(source: str, name: Name, folder: Path) -> None:
    from transformers.integrations.executorch import sdpa_mask_without_vmap

    transformers.AttentionMaskInterface.register("sdpa", sdpa_mask_without_vmap)
    model = transformers.AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)
    config = model.config
    halves = [f"{i}.{half}" for i in range(config.num_hidden_layers) for half in ("key", "value")]
    past = [torch.zeros(2, config.num_key_value_heads, 5, config.head_dim) for _ in halves]
    ids, mask = torch.ones(2, 3, dtype=torch.long), torch.ones(2, 8, dtype=torch.long)
    free = torch.export.Dim.DYNAMIC
    folder.mkdir()
    torch.onnx.export(
        Step(model).eval(),
        (ids, mask, torch.arange(5, 8).repeat(2, 1), past),
        folder / "model.onnx",
        input_names=["input_ids", "attention_mask", "position_ids"]
        + [f"past_key_values.{half}" for half in halves],
        output_names=["logits"] + [f"present.{half}" for half in halves],
        dynamic_shapes=(*3 * [{0: free, 1: free}], len(halves) * [{0: free, 2: free}]),
    )
    if source in PUBLISHED.values():
        transformers.AutoTokenizer.from_pretrained(source).save_pretrained(folder)


def export(name: Name, folder: Path) -> None:
    with tempfile.TemporaryDirectory() as weights:
        if name.is_random:
            save_random(name.family, weights)
        source = weights if name.is_random else PUBLISHED[name.family]
        exporters = {"optimum": export_optimum, "torch": export_torch, "genai": export_genai}
        exporters[name.exporter](source, name, folder)
