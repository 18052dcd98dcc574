"""Times PortML beside its peers. docs/performance.md has the method.

python bench/run.py cpu --threads 1 2 --output-dir results
"""

import argparse
import json
from collections.abc import Callable, Iterable
from dataclasses import asdict
from functools import partial
from pathlib import Path

import cpu_runtimes
import cpu_startup
import gpu_rows
import gpu_runtimes
import gpu_startup
from harness import Loader, Row, Runner, measure
from models import BUILDERS, MAIN_MODELS, Variant, model_inputs, model_path
from report import draw_chart, report

GPU_PROVIDERS = ["vulkan", "opencl", "d3d12"]
FURTHER_MODELS = [name for name in BUILDERS if name not in MAIN_MODELS]


def load_pytorch(row: Row) -> Runner:
    import gpu_torch

    return gpu_torch.load_pytorch(row)


LOADERS: dict[str, Loader] = {
    **cpu_runtimes.LOADERS,
    **{name: partial(gpu_runtimes.load_portml, name) for name in GPU_PROVIDERS},
    "webgpu": gpu_runtimes.load_webgpu,
    "ncnn": gpu_runtimes.load_ncnn,
    "clblast": gpu_runtimes.load_clblast,
    "pytorch": load_pytorch,
}


def in_both_types(make: Callable[[bool], Row]) -> list[Row]:
    return [make(False), make(True)]


def gpu_model_rows(names: Iterable[str], batch: int = 1) -> list[Row]:
    return [
        row for name in names for row in in_both_types(partial(gpu_rows.model_row, name, batch))
    ]


MODEL_RUNTIMES = ["vulkan", "webgpu", "ncnn", "pytorch"]
GPU_SUITES: dict[str, tuple[Callable[[], list[Row]], list[str]]] = {
    "gpu": (lambda: gpu_model_rows(MAIN_MODELS) + gpu_model_rows(["resnet50"], 32), MODEL_RUNTIMES),
    "gpu-further": (lambda: gpu_model_rows(FURTHER_MODELS), MODEL_RUNTIMES),
    "gpu-large-product": (
        lambda: in_both_types(partial(gpu_rows.product_row, (4096, 4096, 4096), False)),
        ["vulkan", "opencl", "clblast", "pytorch"],
    ),
    "gpu-model-products": (gpu_rows.model_product_rows, ["opencl", "clblast"]),
    "gpu-apis": (
        lambda: [gpu_rows.model_row(name, 1, False) for name in MAIN_MODELS],
        GPU_PROVIDERS,
    ),
}
CPU_SUITES = {"cpu": MAIN_MODELS, "cpu-further": FURTHER_MODELS, "cpu-startup": cpu_startup.MODELS}


def cpu_row(name: str, threads: int, options: argparse.Namespace) -> Row:
    variant = Variant(options.batch, pretrained=not options.random, tokens=options.tokens)
    path, inputs = model_path(name, variant), partial(model_inputs, name, variant)
    return Row(name, False, path, inputs, path, threads=threads)


def publish(name: str, text: str, folder: Path | None) -> None:
    print(f"## {name}\n\n{text}", flush=True)
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.md").write_text(text)


def run_part(name: str, rows: list[Row], runtimes: list[str], options: argparse.Namespace) -> bool:
    """Prints and stores one table. Returns whether PortML gave no wrong result."""
    loaders = {runtime: LOADERS[runtime] for runtime in options.runtimes or runtimes}
    table = []
    if name.startswith("cpu-startup"):
        text = cpu_startup.report(rows, loaders, options.rounds)
    else:
        table = measure(rows, loaders, options.rounds, options.lanes)
        text = report(table)
    publish(name, text, options.output_dir)
    results = [result for row in table for result in row]
    if table and (folder := options.output_dir):
        stored = {"version": 1, "results": [asdict(result) for result in results]}
        (folder / f"{name}.json").write_text(json.dumps(stored))
        draw_chart(table, folder / f"{name}.svg")
    return not any(result.is_our_fault() for result in results)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Times PortML beside its peers.")
    parser.add_argument("suites", nargs="+", choices=[*CPU_SUITES, *GPU_SUITES, "gpu-startup"])
    parser.add_argument("--runtimes", nargs="+", choices=LOADERS, help="default: the suite's own")
    parser.add_argument("--rows", default="", help="only those whose label holds this text")
    parser.add_argument("--rounds", type=int, default=3, help="turns that each runtime takes")
    parser.add_argument("--lanes", type=int, default=1, help="processes for each runtime")
    parser.add_argument("--output-dir", type=Path, help="for the table, the samples and the chart")
    cpu = parser.add_argument_group("CPU suites")
    cpu.add_argument("--threads", nargs="+", type=int, default=[1, 2], help="a table for each")
    cpu.add_argument("--batch", type=int, default=1)
    cpu.add_argument("--tokens", type=int, default=128)
    cpu.add_argument("--random", action="store_true", help="download no weights")
    return parser.parse_args()


def run_suite(suite: str, options: argparse.Namespace) -> bool:
    if suite == "gpu-startup":
        providers = [name for name in GPU_PROVIDERS if name in (options.runtimes or ["vulkan"])]
        publish(suite, gpu_startup.report(providers), options.output_dir)
        return True
    if suite in GPU_SUITES:
        make_rows, runtimes = GPU_SUITES[suite]
        parts = {suite: [row for row in make_rows() if options.rows in row.label]}
    else:
        names = [name for name in CPU_SUITES[suite] if options.rows in name]
        parts = {
            f"{suite}-{threads}": [cpu_row(name, threads, options) for name in names]
            for threads in options.threads
        }
        runtimes = list(cpu_runtimes.LOADERS)
    if not all(parts.values()):
        raise SystemExit(f"no row of {suite} is called {options.rows!r}")
    return all([run_part(name, rows, runtimes, options) for name, rows in parts.items()])


def main() -> None:
    options = parse_options()
    if not all([run_suite(suite, options) for suite in options.suites]):
        raise SystemExit("PortML gave a wrong result")


if __name__ == "__main__":
    main()
