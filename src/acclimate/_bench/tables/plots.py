"""The tables as PNG images."""

import math
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from acclimate._atomic import replacing
from acclimate._bench.suites import mwr
from acclimate._bench.tables.scores import Table
from acclimate._bench.tables.text import printable, system_label
from acclimate._evaluation.intervals import LEVEL

_STYLE: dict[str, Any] = {
    "text.parse_math": False,  # A name with two dollar signs is still a name.
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "savefig.dpi": 120,
}
_MARKERS = "os^Dv"
_PANELS_IN_A_ROW = 3
_LONGEST_NAME = 40


def _draw_scores(axes: Axes, table: Table) -> None:
    rows, drawn = table["rows"], []
    for index, cell in enumerate(table["cells"]):
        points = [(row["cells"][cell]["score"], at) for at, row in enumerate(rows) if cell in row["cells"]]
        drawn += axes.plot(*zip(*points, strict=True), _MARKERS[index // 10 % len(_MARKERS)], alpha=0.7, markersize=5)
    means = [row["mean"]["score"] if row["mean"]["complete"] else math.nan for row in rows]
    drawn += axes.plot(means, range(len(rows)), "k|", markersize=14, markeredgewidth=2)
    axes.set_yticks(range(len(rows)), [printable(system_label(row)) for row in rows])
    axes.set(xlabel=table["metric"], ylim=(len(rows) - 0.5, -0.5))
    names = [*(printable(cell)[:_LONGEST_NAME] for cell in table["cells"]), "mean"]
    legend = axes.figure.legend(drawn, ["name"] * len(names), loc="outside lower center", ncols=4, frameon=False)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(name)  # Given as a label, a name that starts with an underscore would be dropped.


def _draw_differences(axes: Axes, table: Table) -> None:
    axes.axvline(0, color="grey", linewidth=0.8)
    for at, row in enumerate(table["rows"]):
        if against := row["mean"]["against"]:
            axes.plot(against["interval"], [at, at], "k-")
            whole = len(against["seeds"]) == len(table["cells"])
            axes.plot(against["difference"], at, "ko", markerfacecolor="black" if whole else "white")
    axes.set_xlabel(f"against {table['reference']}, {LEVEL:.0%} interval (hollow: on fewer cells)")


def _table_figure(table: Table) -> Figure:
    height = 1.4 + 0.3 * len(table["rows"]) + 0.06 * len(table["cells"])
    figure = Figure(figsize=(10, height), layout="constrained")
    compared = any(row["mean"]["against"] for row in table["rows"])
    panels = figure.subplots(1, 1 + compared, sharey=True, squeeze=False)[0]
    _draw_scores(panels[0], table)
    if compared:
        _draw_differences(panels[1], table)
    figure.suptitle(table["title"])
    return figure


def _by_shots(tables: list[Table]) -> dict[str, dict[str, dict[int, float]]]:
    """Scores by pair, system and shots, for the pairs that have more than one count of shots."""
    pairs: dict[str, dict[str, dict[int, float]]] = {}
    for row in (row for table in tables for row in table["rows"] if row["system"] in mwr.SYSTEMS):
        for cell, found in row["cells"].items():
            source, target, shots = mwr.CELLS[cell]
            pairs.setdefault(f"{source} to {target}", {}).setdefault(row["system"], {})[shots] = found["score"]
    return {pair: lines for pair, lines in pairs.items() if len(set().union(*lines.values())) > 1}


def _shots_figure(pairs: Mapping[str, Mapping[str, Mapping[int, float]]]) -> Figure:
    columns = min(len(pairs), _PANELS_IN_A_ROW)
    rows = math.ceil(len(pairs) / columns)
    figure, drawn = Figure(figsize=(1.4 + 3.4 * columns, 2.8 * rows), layout="constrained"), {}
    for at, (pair, lines) in enumerate(pairs.items(), start=1):
        axes = figure.add_subplot(rows, columns, at, title=pair, xscale="log", xlabel="shots of each class")
        for system, scores in lines.items():
            points = zip(*sorted(scores.items()), strict=True)
            (drawn[system],) = axes.plot(*points, "o-", color=f"C{mwr.SYSTEMS.index(system)}", markersize=4)
        axes.set_xticks(mwr.SHOTS, [f"{shots:,}" for shots in mwr.SHOTS])
        axes.set_ylabel("accuracy")
        axes.minorticks_off()
    figure.legend(drawn.values(), drawn.keys(), loc="outside right center", frameon=False)
    return figure


def _figures(report: Mapping[str, Any]) -> Iterator[tuple[str, Figure]]:
    for table in report["tables"]:
        yield table["name"], _table_figure(table)
    if report["suite"] == "mwr" and (pairs := _by_shots(report["tables"])):
        yield "shots", _shots_figure(pairs)


def draw_plots(report: Mapping[str, Any], out: Path) -> list[str]:
    """Write the plots and return their file names. The user's matplotlib settings neither apply nor change."""
    names = []
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        for name, figure in _figures(report):
            names.append(f"{report['suite']}-{name}.png")
            with replacing(out / names[-1]) as scratch:
                figure.savefig(scratch, format="png", metadata={"Software": None})
    return names
