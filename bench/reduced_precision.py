"""Times float32 models with reduced_precision, beside OpenVINO as it comes.

    PYTHONPATH=build/python python bench/reduced_precision.py --threads 1

OpenVINO computes in bfloat16 wherever the processor has it. ONNX Runtime stays in float32, and
gives the results that errors are measured from.
"""

from quantized import CLASSIFIERS, Passages, Quantized, Sampled, distance_from
from workloads import REFERENCE, Answer, Workload, option_parser, prepare, run_all


class Reduced(Quantized):
    reduced_precision = True
    tolerance = 0.05

    def error(self, found: list[Answer], reference: list[Answer]) -> float:
        return distance_from(found, reference)

    is_right = Workload.is_right


class ReducedSamples(Reduced, Sampled):
    pass


class ReducedPassages(Reduced, Passages):
    pass


def workloads(random: bool) -> list[Workload]:
    prefix = "random-" if random else ""
    families = CLASSIFIERS | {"bert": "BERT-base"}
    return [
        (ReducedSamples if random else ReducedPassages)("MiniLM", f"{prefix}minilm-hub"),
        *(ReducedSamples(label, f"{prefix}{name}-torch") for name, label in families.items()),
    ]


def main() -> None:
    parser = option_parser(__doc__, [REFERENCE, "openvino"])
    parser.add_argument("--random", action="store_true", help="download nothing")
    options = parser.parse_args()
    if not run_all(prepare(workloads(options.random), options), "Distance from float32", options):
        raise SystemExit("PortML failed, or gave a wrong result")


if __name__ == "__main__":
    main()
