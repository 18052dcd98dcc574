"""Times every operator family beside a peer, with the outputs checked.

python bench/operators.py --threads 1
python bench/operators.py --runtimes vulkan pytorch
"""

import argparse
import statistics
import tempfile
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import cpu_runtimes
import gpu_runtimes
import numpy as np
import onnx
import onnxruntime
from harness import PROVIDERS, Array, Loader, Result, Row, Runner, measure
from onnx import helper, numpy_helper
from operator_cases import FAMILIES, Case, Node, Tensor, size
from report import markdown, report, speed_up

GPU_REPEATS = 20
SWEPT_FAMILIES = [family for family in FAMILIES if family != "bandwidth"]  # see gpu_bandwidth.py


def leaves(node: Node) -> Iterator[Any]:
    for each in node.inputs:
        yield from leaves(each) if isinstance(each, Node) else [each]


@cache
def cases(family: str) -> dict[str, tuple[Case, str]]:
    """By label, with the data type."""
    make, shapes = FAMILIES[family]
    found: dict[str, tuple[Case, str]] = {}
    for case in (case for shape in shapes for case in make(shape)):
        shape = max(
            (each.shape for each in leaves(case.node) if isinstance(each, Tensor)), key=np.prod
        )
        found |= {f"{case.name}, {size(shape)}, {dtype}": (case, dtype) for dtype in case.types}
    return found


def draw_inputs(family: str, label: str) -> dict[str, Array]:
    (case, dtype), random = cases(family)[label], np.random.default_rng(1)
    tensors = [each for each in leaves(case.node) if isinstance(each, Tensor)]
    return {f"x{index}": each.draw(dtype, random) for index, each in enumerate(tensors)}


def is_weight(value: Any) -> bool:
    """Float64 constants stand for ones of the row's type."""
    return isinstance(value, np.ndarray) and value.dtype == np.float64


def build_model(node: Node, dtype: str) -> onnx.ModelProto:
    graph = helper.make_graph([], "sweep", [], [])

    def add(value: Any) -> str:
        if value is None:
            return ""
        if isinstance(value, Tensor):
            element = helper.np_dtype_to_tensor_dtype(np.dtype(value.dtype or dtype))
            graph.input.append(
                helper.make_tensor_value_info(f"x{len(graph.input)}", element, value.shape)
            )
            return str(graph.input[-1].name)
        if isinstance(value, Node):
            inputs = [add(each) for each in value.inputs]
            outputs = [f"y{len(graph.node)}_{index}" for index in range(value.output_count)]
            graph.node.append(helper.make_node(value.operator, inputs, outputs, **value.attributes))
            return outputs[0]
        array = np.asarray(value, dtype if is_weight(value) or type(value) is float else None)
        graph.initializer.append(numpy_helper.from_array(array, f"c{len(graph.initializer)}"))
        return str(graph.initializer[-1].name)

    graph.output.append(onnx.ValueInfoProto(name=add(node)))
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])
    return onnx.shape_inference.infer_shapes(model)


def make_row(family: str, label: str, folder: Path, options: argparse.Namespace) -> Row:
    case, dtype = cases(family)[label]

    def path_of(element: str) -> Path:
        path = folder / family / f"{list(cases(family)).index(label)}-{element}.onnx"
        path.parent.mkdir(exist_ok=True)
        onnx.save(build_model(case.node, element), path)
        return path

    return Row(
        label,
        dtype == "float16",
        path_of(dtype),
        partial(draw_inputs, family, label),
        path_of(dtype.replace("float16", "float32")),
        repeats=1 if options.runtimes[0] == "cpu" else GPU_REPEATS,
        turn_seconds=0.02,
        threads=options.threads,
    )


def load_pytorch(row: Row) -> Runner:
    import torch
    from gpu_torch import capture

    case, dtype = cases(row.path.parent.name)[row.label]
    weights = [each.astype(dtype) for each in leaves(case.node) if is_weight(each)]
    tensors = [torch.tensor(each, device="cuda") for each in [*row.inputs().values(), *weights]]
    return capture(partial(case.torch, torch, *tensors), row.repeats)


LOADERS: dict[str, Loader] = {
    **{name: partial(gpu_runtimes.load_portml, name) for name in PROVIDERS},
    **cpu_runtimes.LOADERS,
    "pytorch": load_pytorch,
}


def summary(tables: dict[str, list[list[Result]]], way: str) -> str:
    """The fastest peer's time divided by that of the first runtime."""
    lines = [["Family", "Rows", "Geometric mean", "Worst", "Worst row"]]
    for family, table in [*tables.items(), ("all", [row for t in tables.values() for row in t])]:
        gains = [
            (gain, row[0].row)
            for row in table
            if (gain := speed_up(row[0].median(way), (peer.median(way) for peer in row[1:])))
        ]
        if gains:
            mean, worst = statistics.geometric_mean(gain for gain, _ in gains), min(gains)
            lines.append([family, str(len(gains)), f"{mean:.2f}", f"{worst[0]:.2f}", worst[1]])
    return markdown(lines)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Times every operator family beside a peer.")
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=SWEPT_FAMILIES)
    parser.add_argument("--runtimes", nargs="+", choices=LOADERS, default=["cpu", "onnxruntime"])
    parser.add_argument("--rows", default="", help="only those whose label holds this text")
    parser.add_argument("--threads", type=int, default=1, help="on the CPU")
    parser.add_argument("--rounds", type=int, default=3, help="turns that each runtime takes")
    parser.add_argument("--lanes", type=int, default=1, help="processes for each runtime")
    return parser.parse_args()


def main() -> None:
    options, tables = parse_options(), {}
    onnxruntime.set_default_logger_severity(3)
    loaders = {name: LOADERS[name] for name in options.runtimes}
    with tempfile.TemporaryDirectory() as folder:
        for family in options.families:
            labels = [label for label in cases(family) if options.rows in label]
            if rows := [make_row(family, label, Path(folder), options) for label in labels]:
                tables[family] = measure(rows, loaders, options.rounds, options.lanes)
                print(f"## {family}\n\n{report(tables[family])}", flush=True)
    if not tables:
        raise SystemExit(f"no row is called {options.rows!r}")
    print(summary(tables, "host" if options.runtimes[0] == "cpu" else "resident"))
    if any(result.is_our_fault() for table in tables.values() for row in table for result in row):
        raise SystemExit("PortML gave a wrong result")


if __name__ == "__main__":
    main()
