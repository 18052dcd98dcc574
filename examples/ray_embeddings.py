"""Embeds the lines of text files with MiniLM on Ray Data, with one session for each worker.

    pip install "ray[data]" huggingface_hub tokenizers
    python examples/ray_embeddings.py texts/ embeddings/ --workers 4

The result is Parquet files with the columns "text" and "embedding". On a cluster of several
machines, both folders must be shared.
"""

import argparse
from os.path import abspath
from typing import Any

import numpy as np
import portml
import ray
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

MODEL = "Xenova/all-MiniLM-L6-v2"
Batch = dict[str, NDArray[Any]]


def load(threads: int) -> tuple[portml.Session, Tokenizer]:
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.enable_padding()
    return portml.Session(hf_hub_download(MODEL, "onnx/model.onnx"), threads=threads), tokenizer


class Embed:
    def __init__(self, shared: "ray.ObjectRef[tuple[portml.Session, Tokenizer]]") -> None:
        # A session travels as its model and options, and opens on this worker's own devices.
        self.session, self.tokenizer = ray.get(shared)

    def __call__(self, batch: Batch) -> Batch:
        return {**batch, "embedding": embed(self.session, self.tokenizer, list(batch["text"]))}


def embed(session: portml.Session, tokenizer: Tokenizer, texts: list[str]) -> NDArray[np.float32]:
    encoded = tokenizer.encode_batch(texts)
    ids = np.array([each.ids for each in encoded], np.int64)
    mask = np.array([each.attention_mask for each in encoded], np.int64)
    inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
    sums = (session.run(inputs)[0] * mask[:, :, None]).sum(1)
    return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True), np.float32)


def with_embeddings(texts: Any, workers: int, threads: int, stage: type[Embed] = Embed) -> Any:
    """If a worker dies, Ray starts another and gives it the lost batches."""
    return texts.map_batches(
        stage,
        fn_constructor_args=[ray.put(load(threads))],
        compute=ray.data.ActorPoolStrategy(size=workers),
        num_cpus=threads,
        batch_size=32,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("texts", type=abspath, help="a text file, or a folder of them")
    parser.add_argument("embeddings", type=abspath, help="the folder to write")
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--threads", type=int, default=1, help="for each worker")
    options = parser.parse_args()
    texts = ray.data.read_text(options.texts, encoding="utf-8-sig")
    with_embeddings(texts, options.workers, options.threads).write_parquet(options.embeddings)


if __name__ == "__main__":
    main()
