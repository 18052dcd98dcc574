"""Times int8 models in PortML and its plugin, beside ONNX Runtime and OpenVINO.

    PYTHONPATH=build/python python bench/quantized.py --threads 1

docs/models.md has the method.
"""

import math
import os
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime
from cpu_sessions import Inputs
from exporters import BENCH, models_folder
from harness import Array, Result
from report import cell, markdown
from text_models import encoder_inputs, prose
from tokenizers import Tokenizer
from workloads import (
    REFERENCE,
    Answer,
    Model,
    Opener,
    Workload,
    call,
    distance,
    open_in_worker,
    option_parser,
    prepare,
    run_all,
    serve_in_worker,
)

CLASSIFIERS = {
    "resnet50": "ResNet-50",
    "mobilenetv2": "MobileNetV2",
    "efficientnet": "EfficientNet-B0",
    "inception": "Inception v3",
    "vit": "ViT-B/16",
}
TOKENS = 128
SENTENCES = 100


class Quantized(Workload):
    """Its requests come round again after `distinct` of them.

    One flipped rounding spreads through the later layers, so two right runtimes can differ by as
    much as quantization costs. The error is thus the distance from the float32 original.
    """

    distinct = 6

    def open(self, opener: Opener) -> Model:
        shapes = {name: array.shape for name, array in self.request(0).items()}
        self.model = opener(self.folder / "model.onnx", shapes)
        return self.model

    def error(self, found: list[Answer], reference: list[Answer]) -> float:
        return distance_from(found, results_of(self, original_of(self)))

    def is_right(self, found: list[Answer], reference: list[Answer]) -> bool:
        """Where quantization ruins a model, being as far from the original proves nothing."""
        exact = results_of(self, self.folder)
        cost = self.error(exact, reference)
        return self.error(found, reference) <= 1.25 * cost and distance_from(found, exact) <= 0.5


def distance_from(found: list[Answer], cycle: list[Answer]) -> float:
    wanted = [cycle[index % len(cycle)][0] for index in range(len(found))]
    return distance(np.array([answer[0] for answer in found]), np.array(wanted))


def original_of(workload: Workload) -> Path:
    return models_folder() / workload.exports[0].rpartition("-")[0]


@cache
def results_of(workload: "Quantized | Sentences", folder: Path) -> list[Answer]:
    """ONNX Runtime's, without the sums that saturate where a processor has no VNNI."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    # QDQ models run in floats, as they are written. The other setting fails on some of them.
    setting = "disable_quant_qdq" if "-qdq" in folder.name else "x64quantprecision"
    options.add_session_config_entry(f"session.{setting}", "1")
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    return [session.run(None, workload.request(index)) for index in range(workload.distinct)]


@cache
def samples(folder: Path) -> dict[str, Array]:
    return dict(np.load(folder / "samples.npz"))


class Sampled(Quantized):
    def request(self, index: int) -> Inputs:
        return {name: x[index % self.distinct].copy() for name, x in samples(self.folder).items()}


@cache
def tokenized(folder: Path) -> list[list[int]]:
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    return [tokenizer.encode(sentence).ids for sentence in prose()[:SENTENCES]]


class Passages(Quantized):
    def request(self, index: int) -> Inputs:
        start = index % self.distinct * TOKENS
        return encoder_inputs(np.array([sum(tokenized(self.folder), [])[start : start + TOKENS]]))


class Sentences(Workload):
    distinct = SENTENCES

    def request(self, index: int) -> Inputs:
        return encoder_inputs(np.array([tokenized(self.folder)[index]]))


def embeddings(answers: list[Answer]) -> Array:
    """As sentence-transformers pools them."""
    means = np.array([states[0].mean(0, np.float64) for (states,) in answers])
    return np.array(means / np.linalg.norm(means, axis=1, keepdims=True))


def embeddings_table(runtimes: list[str]) -> tuple[str, bool]:
    """Also returns whether PortML's are as close to the original's as ONNX Runtime's."""
    workload, losses = Sentences("MiniLM", "minilm-hub-int8"), {}
    wanted = embeddings(results_of(workload, original_of(workload)))
    lines = [[f"MiniLM's embeddings of {SENTENCES} sentences", "Mean cosine to float32", "Least"]]
    results = [Result(workload.label, False, runtime, 0) for runtime in runtimes]
    for result in results:
        call(result, open_in_worker, workload, result.runtime, 1)
        if served := call(result, serve_in_worker, range(SENTENCES)):
            cosines = (embeddings(served[1]) * wanted).sum(1)
            lines.append([result.runtime, cell(cosines.mean(), ".5f"), cell(cosines.min(), ".5f")])
            losses[result.runtime] = 1 - cosines.mean()
    ours = [losses.get(result.runtime, math.inf) for result in results if result.is_ours()]
    return markdown(lines), all(loss <= 1.05 * losses[REFERENCE] for loss in ours)


def workloads(random: bool, form: str) -> list[Workload]:
    prefix = "random-" if random else ""
    return [
        Sampled("MiniLM", "random-minilm-hub-dynamic")
        if random
        else Passages("MiniLM", "minilm-hub-int8"),
        *(Sampled(label, f"{prefix}{name}-torch-{form}") for name, label in CLASSIFIERS.items()),
    ]


def main() -> None:
    parser = option_parser(__doc__, [REFERENCE, "openvino"])
    parser.add_argument("--random", action="store_true", help="download nothing")
    parser.add_argument("--form", choices=["qdq", "qdq_uint8", "qoperator"], default="qdq")
    parser.add_argument(
        "--avx2",
        nargs="?",
        const=BENCH.parent / "build/bench/hide_avx512.so",
        type=Path,
        metavar="HIDE_AVX512_SO",
        help="hold every runtime to AVX2, without VNNI",
    )
    options = parser.parse_args()
    chosen = prepare(workloads(options.random, options.form), options)
    if options.avx2:  # the runtimes' processes start later
        os.environ["LD_PRELOAD"] = str(options.avx2.resolve(strict=True))
    passed = run_all(chosen, "Distance from float32", options)
    if any(isinstance(each, Passages) for each in chosen):
        table, is_close = embeddings_table(options.runtimes)
        print(table)
        passed &= is_close
    if not passed:
        raise SystemExit("PortML failed, or gave a wrong result")


if __name__ == "__main__":
    main()
