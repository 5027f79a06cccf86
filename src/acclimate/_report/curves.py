"""From the rows of a history to the lines worth drawing."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle
from typing import Any, NamedTuple

Row = Mapping[str, Any]

# Told apart with the common kinds of colour blindness. The first two stand for source and target all over the page.
_COLOURS = ("#3b6ea5", "#d9822b", "#2f9e83", "#b5609c", "#6fb7e0", "#8a6d3b")
_INK, _FAINT = "#1f2933", "#c3cad3"
_SHALLOW, _DEEP = (0xA9, 0xD6, 0xC8), (0x16, 0x2F, 0x66)
_MOST_POINTS = 300


class Line(NamedTuple):
    name: str  # Empty for a line that stays out of the legend.
    colour: str
    steps: list[float]
    values: list[float]


class Chart(NamedTuple):
    title: str
    caption: str
    lines: list[Line]
    percent: bool = False


def _line(name: str, colour: str, rows: Sequence[Row], key: str) -> Line:
    """A stage that ran more than once counts its steps anew each time. Its runs are laid end to end."""
    points, before, last = [], 0, 0
    for row in rows:
        if row["step"] <= last:
            before += last
        last = row["step"]
        if row.get(key) is not None and math.isfinite(row[key]):
            points.append((before + last, row[key]))
    # Thinned from the end, which keeps the last point.
    points = points[:: -max(math.ceil(len(points) / _MOST_POINTS), 1)][::-1]
    return Line(name, colour, [step for step, _ in points], [value for _, value in points])


def _drawable(charts: Iterable[Chart]) -> list[Chart]:
    """One point is no curve."""
    kept = (chart._replace(lines=[line for line in chart.lines if len(line.steps) > 1]) for chart in charts)
    return [chart for chart in kept if chart.lines]


def _by_stage(history: Sequence[Row]) -> dict[str, dict[str, list[Row]]]:
    """Rows by stage and then by candidate, which is empty for a shared stage."""
    stages: dict[str, dict[str, list[Row]]] = {}
    for row in history:
        stages.setdefault(row["stage"], {}).setdefault(row.get("candidate") or "", []).append(row)
    return stages


def learning_curves(history: Sequence[Row]) -> list[Chart]:
    """A chart for each stage, since their losses differ in kind, with a line for each candidate that ran it."""
    charts = []
    for stage, branches in _by_stage(history).items():
        named = set(branches) not in ({""}, {stage})  # A legend that repeats the title says nothing.
        lines = [
            _line((candidate or "shared") if named else "", colour, rows, "loss")
            for (candidate, rows), colour in zip(branches.items(), cycle(_COLOURS))
        ]
        charts.append(Chart(stage, "", lines))
    return _drawable(charts)


def _count_numbered(rows: Sequence[Row], prefix: str) -> int:
    return sum(bool(re.fullmatch(rf"{prefix}_\d+", key)) for key in rows[0])


def _layer_lines(rows: Sequence[Row]) -> list[Line]:
    count = _count_numbered(rows, "layer_weight")

    def colour(layer: int) -> str:
        depth = layer / max(count - 1, 1)
        return "#" + bytes(round(a + (b - a) * depth) for a, b in zip(_SHALLOW, _DEEP, strict=True)).hex()

    return [_line(str(layer), colour(layer), rows, f"layer_weight_{layer}") for layer in range(count)]


def _age_lines(rows: Sequence[Row], classes: Sequence[str]) -> list[Line]:
    if _count_numbered(rows, "class_age") != len(classes):
        return [_line("", _INK, rows, "age")]
    if len(classes) <= len(_COLOURS):
        styles = list(zip(classes, _COLOURS, strict=False))
    else:
        styles = [("" if at else "each class", _FAINT) for at in range(len(classes))]
    by_class = [_line(name, colour, rows, f"class_age_{at}") for at, (name, colour) in enumerate(styles)]
    return [*by_class, _line("geometric mean", _INK, rows, "age")]


def pacing_curves(history: Sequence[Row], classes: Sequence[str]) -> list[Chart]:
    """What MSP-DA learned about its own training, as in Figure 3 of its paper."""
    branches = _by_stage(history).get("msp-da", {})
    charts = []
    for candidate, rows in branches.items():
        of = f" ({candidate})" if candidate and len(branches) > 1 else ""
        easy = [
            _line("source", _COLOURS[0], rows, "easy_share"),
            _line("target", _COLOURS[1], rows, "target_easy_share"),
        ]
        charts += [
            Chart(f"Layer weights{of}", "How hard each layer is pushed to hide the domain.", _layer_lines(rows)),
            Chart(f"Age{of}", "The loss below which an example counts as easy.", _age_lines(rows, classes)),
            Chart(f"Age percentile{of}", "The share of each domain that counts as easy.", easy, percent=True),
        ]
    return _drawable(charts)
