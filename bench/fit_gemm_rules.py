"""Fits rows for providers/gpu/dense/gemm_rules.c to the timings that `portml tune --verbose` logs.

python bench/fit_gemm_rules.py --compute-units 132 --pass-ns 2800 --bytes-per-ns 2500 tune.log

The cost model here is that of gemm_selection.c. docs/gpu-tuning.md has the method.
"""

import argparse
import itertools
import re
from collections import defaultdict
from dataclasses import dataclass
from math import ceil, exp, prod
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

LINE = re.compile(
    r"(?P<problem>\w+ float(?P<bits>\d+) m=(?P<m>\d+) n=(?P<n>\d+) k=(?P<k>\d+) "
    r"batch=(?P<batch>\d+) (?P<right>\w+)): (?P<engine>\w+) (?P<packing>\w+) "
    r"(?P<tiles>\d+x\d+x\d+ part=\d+x\d+ slices=\d+ stages=\d+)(?: split_k=(?P<splits>\d+))? "
    r"takes (?P<us>[\d.]+) us"
)
NO_RULE_LOSS = 3.0
DIRECT3D_SHARED_BYTES = 32 << 10
Rule = tuple[str, str, tuple[int, ...]]  # engine, packing if unusual, tiles
Costs = NDArray[np.float64]


@dataclass
class Timing:
    problem: str
    rule: Rule
    terms: tuple[int, int, int, int]  # what each of the rule's four costs is multiplied by
    passes_ns: float
    ns: float

    def expected_ns(self, costs: dict[Rule, Costs]) -> float:
        return float(costs[self.rule] @ self.terms) + self.passes_ns


def read_timing(found: re.Match[str], device: argparse.Namespace) -> Timing:
    m, n, k, batch, bits = (int(found[name]) for name in ("m", "n", "k", "batch", "bits"))
    tiles = tuple(map(int, re.findall(r"\d+", found["tiles"])))
    splits = int(found["splits"] or 1)
    steps = ceil(ceil(k / tiles[2]) / splits)
    further = (
        ceil(ceil(m / tiles[0]) * ceil(n / tiles[1]) * batch * splits / device.compute_units) - 1
    )
    passes = [4 * batch * m * n * splits] if splits > 1 else []
    packing = found["packing"] if found["packing"] in ("both_packed", "right_image") else ""
    if packing == "both_packed":
        passes.append(batch * k * bits // 4 * (m if found["right"] == "constant" else m + n))
    return Timing(
        found["problem"],
        (found["engine"], packing, tiles),
        (1, steps, further, further * steps),
        sum(device.pass_ns + size / device.bytes_per_ns for size in passes),
        float(found["us"]) * 1e3,
    )


def fit_rule(timings: list[Timing], best_ns: dict[str, float], least_step: float) -> Costs | None:
    """Least squares on relative error, with no negative cost. Near winners count most."""
    weights = np.array([best_ns[each.problem] ** 0.5 / each.ns**1.5 for each in timings])
    terms = np.array([each.terms for each in timings]) * weights[:, None]
    floors = np.array([0, 0, 0, least_step])
    times = np.array([each.ns - each.passes_ns for each in timings]) * weights - terms @ floors
    for kept in [0, 1, 2, 3], [0, 1, 3], [0, 1, 2], [0, 1]:
        costs = np.zeros(4)
        costs[kept], _, rank, _ = np.linalg.lstsq(terms[:, kept], times, rcond=None)
        if rank == len(kept) and costs.min() >= 0:
            return np.asarray(costs + floors, np.float64).round()
    return None


def least_steps(timings: list[Timing]) -> dict[Rule, float]:
    """A step is no faster than its engine ever ran. Small problems alone would suggest so."""
    rates: dict[str, float] = defaultdict(float)
    for each in timings:
        engine, _, tiles = each.rule
        work = prod(tiles[:3]) * (each.terms[1] + each.terms[3])
        rates[engine] = max(rates[engine], work / (each.ns - min(each.passes_ns, each.ns / 2)))
    return {
        rule: 0 if rule[0] == "matrix_vector" else prod(rule[2][:3]) / rates[rule[0]]
        for rule in {each.rule for each in timings}
    }


def shared_bytes(rule: Rule) -> int:
    """About what the operands' tiles take."""
    engine, _, (m, n, k, *_, stages) = rule
    if engine == "matrix_vector":
        return 0
    lanes = 8 if engine == "matrix_units" else 4
    return 16 * stages * (m * (k // lanes + 1) + k * (n // lanes + (lanes == 8)))


def loss(offers: dict[Rule, Costs], rules: list[Rule]) -> float:
    """The mean logarithm of the time of what the model picks, over the best time."""
    if not rules:
        return NO_RULE_LOSS
    stacked = np.stack([offers[rule] for rule in rules])
    picks = stacked[:, 0].argmin(axis=0)
    return float(stacked[picks, 1, np.arange(len(picks))].mean())


def choose_rules(
    timings: list[Timing], costs: dict[Rule, Costs], best_ns: dict[str, float], count: int
) -> tuple[list[Rule], float]:
    """Adds the rule that helps most, `count` times, and then tries to swap each for a better."""
    places = {problem: place for place, problem in enumerate(best_ns)}
    # For each problem: a rule's least expected time, and the logarithm of that choice's real loss.
    offers = {rule: np.repeat([[np.inf], [NO_RULE_LOSS]], len(places), axis=1) for rule in costs}
    for each in (each for each in timings if each.rule in costs):
        offer = offers[each.rule][:, places[each.problem]]
        if each.expected_ns(costs) < offer[0]:
            offer[:] = each.expected_ns(costs), np.log(each.ns / best_ns[each.problem])

    def loss_on_all_apis(rules: list[Rule]) -> float:
        small = [rule for rule in rules if shared_bytes(rule) <= DIRECT3D_SHARED_BYTES]
        return 2 * loss(offers, rules) + loss(offers, small)

    chosen: list[Rule] = []
    for _ in range(3 * count):
        chosen = chosen[1:] if len(chosen) == count else chosen
        chosen.append(min(costs, key=lambda rule: loss_on_all_apis([*chosen, rule])))
    return sorted(set(chosen), reverse=True), exp(loss(offers, chosen))


def main() -> None:
    parser = argparse.ArgumentParser(description="Fits GEMM rules to the tuner's timings.")
    parser.add_argument("logs", nargs="+", type=Path)
    parser.add_argument("--compute-units", type=int, required=True)
    parser.add_argument(
        "--pass-ns", type=int, required=True, help="a small kernel and its dispatch"
    )
    parser.add_argument("--bytes-per-ns", type=int, required=True)
    parser.add_argument("--rules", type=int, default=24, help="how many to keep")
    options = parser.parse_args()
    found = itertools.chain(*(LINE.finditer(log.read_text()) for log in options.logs))
    timings = [read_timing(each, options) for each in found]
    if not timings:
        parser.error("the logs hold no timings")

    best_ns: dict[str, float] = {}
    by_rule = defaultdict(list)
    for each in timings:
        best_ns[each.problem] = min(each.ns, best_ns.get(each.problem, each.ns))
        by_rule[each.rule].append(each)
    floors = least_steps(timings)
    fits = {rule: fit_rule(own, best_ns, floors[rule]) for rule, own in by_rule.items()}
    costs = {rule: fit for rule, fit in fits.items() if fit is not None}
    rules, ratio = choose_rules(timings, costs, best_ns, options.rules)
    print(f"/* {ratio:.3f} times the best candidate's time, over {len(best_ns)} problems. */")
    for rule in rules:
        engine, packing, tiles = rule
        groups = [tiles, costs[rule][:2], costs[rule][2:]]
        fields = ["{" + ", ".join(str(int(value)) for value in group) + "}" for group in groups]
        extra = [f"GEMM_{packing.upper()}"] if packing else []
        print(f"    {{{', '.join([f'GEMM_{engine.upper()}', *fields, *extra])}}},")


if __name__ == "__main__":
    main()
