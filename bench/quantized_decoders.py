"""Times 4-bit decoders on the CPU: PortML and its plugin, beside onnxruntime-genai and llama.cpp.

    PYTHONPATH=build/python python bench/quantized_decoders.py --llama LLAMA_CPP/build/bin

Each runtime has a process of its own, and holds the same conversation several times. The first
includes opening the model; the best of all gives the prompt's time and a token's mean. llama.cpp
has the same shape in Q4_0. Unlike the ONNX models, it gives logits for a prompt's last token only.
"""

import argparse
import json
import multiprocessing
import os
import statistics
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import portml
from changing_shapes import Outcome, Table, alone, generate, milliseconds_since
from cpu_sessions import Ours, Session, Theirs
from cpu_startup import resident_megabytes
from exporters import exported, models_folder
from harness import Array
from report import cell, markdown
from text_models import DECODERS, prose, write_gguf
from tokenizers import Tokenizer
from workloads import distance

MODELS = {"135M": "smol-genai-int4", "1B": "random-llama_1b-genai-int4"}
ORIGINAL = "smol-genai"
GENAI, PLUGGED = "onnxruntime-genai", "The same with the plugin"
# Of all logits, by relative L2. Rounding rows to 8 bits moves the random model's by 0.044 in either
# runtime, and in unrelated directions, since one flipped rounding spreads through the later layers.
TOLERANCE = 0.1
Talk = Callable[[], Outcome]


@dataclass
class Figures:
    prompt: float  # in ms, as are the next two
    token: float
    start: float | None  # opening the model and reading the first prompt
    megabytes: float
    logits: Array | None = None


def passage(folder: Path, count: int) -> Array:
    text = "<|im_start|>user\n" + " ".join(prose())
    return np.array([Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text).ids[:count]])


def open_ours(folder: Path, threads: int, prompt: Array, count: int) -> Talk:
    return partial(generate, folder, prompt, count, True, Ours(folder / "model.onnx", threads))


def open_genai(folder: Path, threads: int, plugged: bool, turns: list[Array]) -> Talk:
    """It is given its tokens, so that its logits can be compared."""
    import onnxruntime_genai as genai

    config = genai.Config(str(folder))
    options = {"intra_op_num_threads": 1 if plugged else threads}
    config.overlay(json.dumps({"model": {"decoder": {"session_options": options}}}))
    if plugged:
        genai.register_execution_provider_library("PortML", str(portml.onnxruntime_library()))
        config.append_provider("PortML")
        config.set_provider_option("PortML", "providers", "cpu")
        config.set_provider_option("PortML", "threads", str(threads))
    model = genai.Model(config)

    def talk() -> Outcome:
        settings = genai.GeneratorParams(model)
        settings.set_search_options(max_length=sum(turn.size for turn in turns) + 1)
        generator, outcome = genai.Generator(model, settings), Outcome([], [])
        for tokens in turns:
            start = time.perf_counter()
            generator.append_tokens(tokens.astype(np.int32))
            outcome.results.append(generator.get_logits().ravel())
            outcome.times.append(milliseconds_since(start))
        return outcome

    return talk


def converse(opener: Callable[[], Talk], rounds: int) -> Figures:
    before, start = resident_megabytes("VmRSS"), time.perf_counter()
    talk = opener()
    opening = milliseconds_since(start)
    outcomes = [talk()]
    megabytes = resident_megabytes("VmHWM") - before
    outcomes += [replace(talk(), results=[]) for _ in range(rounds)]
    return Figures(
        min(outcome.times[0] for outcome in outcomes),
        min(statistics.mean(outcome.times[1:]) for outcome in outcomes),
        opening + outcomes[0].times[0],
        megabytes,
        np.array(outcomes[0].results),
    )


def converse_alone(opener: Callable[[], Talk], rounds: int) -> Figures:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(converse, opener, rounds).result()


def time_llama_cpp(shape: str, threads: int, options: argparse.Namespace) -> Figures:
    """The better of its two kinds of attention. Its memory is that of the whole process."""
    path = models_folder() / f"{shape}-q4_0.gguf"
    if not path.exists():
        write_gguf(DECODERS[shape], wide := path.with_suffix(".wide"))
        quantize = [options.llama / "llama-quantize", "--pure", wide, path, "Q4_0"]
        subprocess.run(quantize, capture_output=True, check=True)
        wide.unlink()

    def run(prompt: int, tokens: int, depth: int, flash: int) -> tuple[float, float]:
        numbers = {"p": prompt, "n": tokens, "d": depth, "t": threads, "fa": flash}
        command = [options.llama / "llama-bench", "-m", path, "-o", "json", "--no-warmup"]
        for flag, number in (numbers | {"r": options.rounds + 1}).items():
            command += [f"-{flag}", str(number)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
            assert child.stdout
            (row,) = json.load(child.stdout)
            return min(row["samples_ns"]) / 1e6, os.wait4(child.pid, 0)[2].ru_maxrss / 1024

    prompt, megabytes = min(run(options.prompt, 0, 0, flash) for flash in (0, 1))
    tokens, _ = min(run(0, options.tokens, options.prompt, flash) for flash in (0, 1))
    return Figures(prompt, tokens / options.tokens, None, megabytes)


def compare(shape: str, folder: Path, threads: int, options: argparse.Namespace) -> Table:
    prompt = np.random.default_rng(0).integers(DECODERS[shape].vocabulary, size=(1, options.prompt))
    if not folder.name.startswith("random-"):
        prompt = passage(folder, options.prompt)
    opener = partial(open_ours, folder, threads, prompt, options.tokens)
    found = {"PortML": converse_alone(opener, options.rounds)}
    assert (logits := found["PortML"].logits) is not None
    turns = [prompt[0], *logits[:-1].argmax(1, keepdims=True)]
    for name in GENAI, PLUGGED:
        opener = partial(open_genai, folder, threads, name == PLUGGED, turns)
        found[name] = converse_alone(opener, options.rounds)
    if options.llama:
        found["llama.cpp"] = time_llama_cpp(shape, threads, options)

    assert (wanted := found[GENAI].logits) is not None
    for name, own in found.items():
        peers = {"PortML": [GENAI, "llama.cpp"], PLUGGED: [GENAI]}.get(name, [])
        rivals = [found[peer] for peer in peers if peer in found]
        error = distance(own.logits, wanted) if rivals and own.logits is not None else None
        if error and error > TOLERANCE:
            raise SystemExit(f"{shape}, {name}: off by {error:.3g}")
        yield [
            shape,
            str(threads),
            name,
            f"{own.token:.2f}",
            cell(min((each.token / own.token for each in rivals), default=None), ".2f"),
            f"{own.prompt:.0f}",
            cell(min((each.prompt / own.prompt for each in rivals), default=None), ".2f"),
            cell(own.start, ".0f"),
            f"{own.megabytes:.0f}",
            cell(error, ".3f"),
        ]


def read_passages(ids: Array, session: Session) -> Outcome:
    """Each result has the logarithms of the next token's probabilities, at every position."""
    empty = np.zeros((1, DECODERS["135M"].key_heads, 0, DECODERS["135M"].head_width), np.float32)
    outcome = Outcome([], [])
    for row in ids[:, None]:
        known = {"input_ids": row, "attention_mask": np.ones_like(row)}
        logits = session.run({name: known.get(name, empty) for name in session.inputs})[0][0]
        logits -= logits.max(1, keepdims=True)
        outcome.results.append(logits - np.log(np.exp(logits).sum(1, keepdims=True)))
    return outcome


def accuracy(threads: int) -> Table:
    quantized, original = exported([MODELS["135M"], ORIGINAL])
    work = partial(read_passages, passage(original, 1024).reshape(4, -1))
    wanted = np.vstack(alone(Theirs, original / "model.onnx", threads, work).results)
    yield [f"SmolLM2 on {len(wanted)} tokens", "KL divergence from float32", "Same first choice"]
    divergences = []
    for name, opener in ("PortML", Ours), ("ONNX Runtime", Theirs):
        found = np.vstack(alone(opener, quantized / "model.onnx", threads, work).results)
        divergences.append((np.exp(wanted) * (wanted - found)).sum(1).mean())
        yield [
            name,
            f"{divergences[-1]:.4f}",
            f"{(found.argmax(1) == wanted.argmax(1)).mean():.1%}",
        ]
    if not divergences[0] <= 1.02 * divergences[1]:
        raise SystemExit(f"PortML diverges by {divergences[0]}, ONNX Runtime by {divergences[1]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--shapes", nargs="*", choices=MODELS, default=list(MODELS))
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--llama", type=Path, help="the folder of llama-bench and llama-quantize")
    for name, size in {"prompt": 512, "tokens": 64, "rounds": 2}.items():
        parser.add_argument(f"--{name}", type=int, default=size, help=f"default: {size}")
    parser.add_argument("--no-accuracy", action="store_true")
    options = parser.parse_args()
    times = ["ms a token", "Ratio", "Prompt, ms", "Ratio", "From opening, ms"]
    rows = [["Shape", "Threads", "Runtime", *times, "Peak MB", "Error"]]
    for shape in options.shapes:
        (folder,) = exported([MODELS[shape]])
        for threads in options.threads:
            rows += compare(shape, folder, threads, options)
    print(markdown(rows), flush=True)
    if not options.no_accuracy:
        print(markdown(accuracy(max(options.threads))))


if __name__ == "__main__":
    main()
