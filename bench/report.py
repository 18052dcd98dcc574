"""Results as Markdown tables and as a chart."""

import statistics
from collections.abc import Iterable
from pathlib import Path

from harness import PLUGIN, PROVIDERS, Result


def markdown(lines: Iterable[list[str]]) -> str:
    header, *body = lines
    return "".join(f"| {' | '.join(line)} |\n" for line in [header, ["---"] * len(header), *body])


def cell(value: float | None, style: str) -> str:
    return format(value, style) if value else "-"


def row_name(result: Result) -> str:
    return f"{result.row.removesuffix(', float16')}, float16" if result.float16 else result.row


def speed_up(ours: float | None, peers: Iterable[float | None]) -> float | None:
    best = min(filter(None, peers), default=None)
    return best / ours if best and ours else None


def times_table(table: list[list[Result]], way: str) -> str:
    """The last columns divide each peer's time, and the fastest's, by that of the first runtime."""
    columns = [i for i in range(len(table[0])) if any(way in row[i].samples for row in table)]
    if not columns:
        return ""
    names = {table[0][i].runtime: i for i in columns}
    peers = [i for i in columns if not table[0][i].is_ours()]
    matches = {f"vs {table[0][i].runtime}": (0, [i]) for i in peers}
    if peers[1:]:
        matches["vs fastest"] = 0, peers
    if PLUGIN in names and "onnxruntime" in names:
        matches[f"{PLUGIN} vs onnxruntime"] = names[PLUGIN], [names["onnxruntime"]]
    gains = [
        [speed_up(row[ours].median(way), (row[i].median(way) for i in rivals)) for row in table]
        for ours, rivals in matches.values()
    ]
    lines = [[f"{way}, ms", *names, *matches]]
    for index, row in enumerate(table):
        times = [cell(row[i].median(way), ".3g") for i in columns]
        lines.append([row_name(row[0]), *times, *(cell(each[index], ".2f") for each in gains)])
    if gains:
        means = [statistics.geometric_mean(filter(None, g)) if any(g) else None for g in gains]
        lines.append(["geometric mean", *[""] * len(columns), *(cell(m, ".2f") for m in means)])
    return markdown(lines) + "\n"


def report(table: list[list[Result]]) -> str:
    results = [result for row in table for result in row]
    devices = {f"- {each.runtime}: {each.device}\n": None for each in results if each.device}
    failures = [f"- {r.runtime}, {row_name(r)}: {r.failure}\n" for r in results if r.failure]
    tables = times_table(table, "host") + times_table(table, "resident")
    return tables + "".join(devices) + "".join(failures)


def draw_chart(table: list[list[Result]], path: Path) -> None:
    """A bar for each runtime, as long as its time relative to the row's slowest."""
    from matplotlib.figure import Figure

    way = "host" if any("host" in each.samples for row in table for each in row) else "resident"
    columns = [i for i in range(len(table[0])) if any(way in row[i].samples for row in table)]
    figure = Figure((8, 1 + 0.19 * len(table) * (len(columns) + 1)), layout="constrained")
    axes = figure.subplots()
    slowest = [max(each.median(way) or 0 for each in row) or 1 for row in table]
    for place, column in enumerate(columns):
        times = [row[column].median(way) or 0 for row in table]
        name = table[0][column].runtime
        bars = axes.barh(
            [index * (len(columns) + 1) + place for index in range(len(table))],
            [time / limit for time, limit in zip(times, slowest, strict=True)],
            label=f"PortML ({name})" if name in PROVIDERS else name,
        )
        axes.bar_label(bars, [f"{time:.3g} ms" if time else "-" for time in times], padding=3)
    centres = [index * (len(columns) + 1) + (len(columns) - 1) / 2 for index in range(len(table))]
    axes.set_yticks(centres, [row_name(row[0]) for row in table])
    axes.set(xticks=[], xlim=(0, 1.15), xlabel="median time; shorter is faster")
    axes.margins(y=0.01)
    axes.invert_yaxis()
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(columns) or 1, frameon=False)
    figure.savefig(path)
