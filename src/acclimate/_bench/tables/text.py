"""Tables as Markdown and LaTeX. Everything is first written as plain text, and then escaped as a whole."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from rich.cells import cell_len

from acclimate._bench.tables.scores import DRAWS, Table
from acclimate._evaluation.intervals import LEVEL

_Fields = Mapping[str, Any]
_MISSING = "-"
_LEGEND = (
    "A score is in points: the mean ± sd (number of seeds), or one seed's if it stands alone.",
    "A mean in square brackets lacks some cells, so it cannot be compared with the other rows.",
    f"Against is the row less the reference, on the seeds and cells that both have, with a {LEVEL:.0%} bootstrap "
    f"interval and a two-sided permutation test ({DRAWS:,} draws). Both are paired over test examples, and do not "
    "count the variation between seeds.",
    f"↑ and ↓ mark a cell that differs from the reference at p below {1 - LEVEL:.2f}, with no correction for the "
    "number of tests.",
)
_REPORTED = "Reported is the paper's mean for the row, over all its own cells and at its own scale."
_MARKDOWN = re.compile(r"[\\`*<>|~&$#]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[:])")
_LATEX = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        **{character: f"{{{character}}}" for character in "[]*"},  # After \\, they would be its arguments.
        **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
        **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"},
        **{"±": r"$\pm$", "↑": r"$\uparrow$", "↓": r"$\downarrow$"},
    }
)


def printable(text: str) -> str:
    """A folder's name may hold line ends, or codes that steer a terminal."""
    return "".join(character if character.isprintable() else "?" for character in text)


def _markdown(text: str) -> str:
    return _MARKDOWN.sub(lambda found: f"\\{found[0]}", printable(text))


def _latex(text: str) -> str:
    return re.sub(r"-(?=-)", "-{}", printable(text).translate(_LATEX))


def system_label(row: _Fields) -> str:
    return row["system"] + " (input embeddings for GloVe)" * row["embeddings_for_glove"]


def _score(found: _Fields, *, with_rates: bool) -> str:
    rates = f"{found['precision']:.1f} / {found['recall']:.1f} / " if with_rates and "precision" in found else ""
    spread = "" if found["sd"] is None else f" ± {found['sd']:.1f} ({len(found['seeds'])})"
    return f"{rates}{found['score']:.1f}{spread}"


def _cell(found: _Fields | None) -> str:
    if found is None:
        return _MISSING
    against = found["against"]
    mark = (" ↑" if against["difference"] > 0 else " ↓") if against and against["p_value"] < 1 - LEVEL else ""
    return _score(found, with_rates=True) + mark


def _over_cells(text: str, cells: int, table: Table) -> str:
    return text if cells == len(table["cells"]) else f"[{text}] {cells} of {len(table['cells'])} cells"


def _gap(against: _Fields) -> str:
    return "{:+.1f} ({:+.1f}, {:+.1f})".format(against["difference"], *against["interval"])


def _columns(table: Table, row: _Fields) -> list[tuple[str, str]]:
    """Each header with the row's entry."""
    mean, cells = row["mean"], len(row["cells"])
    rates = " (P / R / F)" * ("precision" in mean)
    columns = [("System", system_label(row))]
    if "in_domain" in mean:
        columns.append((f"In-domain{rates}", _over_cells(_score(mean["in_domain"], with_rates=True), cells, table)))
    columns += [(f"{name}{rates}", _cell(row["cells"].get(name))) for name in table["cells"]]
    columns.append(("Mean", _over_cells(_score(mean, with_rates=False), cells, table)))
    if any(other["mean"]["against"] for other in table["rows"]):
        gap = p_value = _MISSING
        if against := mean["against"]:
            gap = _over_cells(_gap(against), len(against["seeds"]), table)
            p_value = f"{against['p_value']:.3f}" if against["p_value"] >= 0.001 else "< 0.001"
        columns += [(f"Against {table['reference']}", gap), ("p", p_value)]
    if any(other["reported"] for other in table["rows"]):
        columns.append(("Reported", _MISSING if row["reported"] is None else f"{row['reported']:.1f}"))
    return columns


def _difference_columns(table: Table, row: _Fields) -> list[tuple[str, str]]:
    gaps = {name: _gap(found) + " loses" * (found["interval"][1] < 0) for name, found in row["cells"].items()}
    mean = _over_cells(_gap(row["mean"]), len(gaps), table)
    return [("Difference", row["name"]), *((name, gaps.get(name, _MISSING)) for name in table["cells"]), ("Mean", mean)]


def _grids(report: _Fields) -> Iterator[tuple[str, list[list[str]]]]:
    """The title and the entries of each table, its header first."""
    for table in report["tables"]:
        scores = [_columns(table, row) for row in table["rows"]]
        differences = [_difference_columns(table, row) for row in table["differences"]]
        for title, rows in ((table["title"], scores), ("Paired differences", differences)):
            if rows:
                entries = [[entry for _, entry in row] for row in rows]
                yield f"{title} ({table['metric']})", [[header for header, _ in rows[0]], *entries]


def _notes(report: _Fields) -> list[str]:
    reported = any(row["reported"] for table in report["tables"] for row in table["rows"])
    return [*_LEGEND, *[_REPORTED] * reported, *report["notes"]["others"]]


def markdown_table(rows: list[list[str]]) -> str:
    grid = [[_markdown(entry) for entry in row] for row in rows]
    widths = [max(3, *map(cell_len, column)) for column in zip(*grid, strict=True)]
    grid.insert(1, ["-" * width for width in widths])
    padded = (
        [entry + " " * (width - cell_len(entry)) for entry, width in zip(row, widths, strict=True)] for row in grid
    )
    return "\n".join(f"| {' | '.join(row)} |" for row in padded)


def as_markdown(report: _Fields) -> str:
    blocks = [f"# {_markdown(report['title'])}"]
    for title, grid in _grids(report):
        blocks += [f"## {_markdown(title)}", markdown_table(grid), _markdown(report["notes"]["scale"])]
    blocks += ["## Notes", "\n".join(f"- {_markdown(note)}" for note in _notes(report))]
    if report["plots"]:
        blocks.append(f"Plots: {', '.join(f'[{name}]({name})' for name in report['plots'])}")
    return "\n\n".join(blocks) + "\n"


def _latex_table(grid: list[list[str]], caption: str) -> str:
    header, *rows = (" & ".join(map(_latex, row)) + r" \\" for row in grid)
    lines = [
        r"\begin{table*}\centering",
        rf"\caption{{{_latex(caption)}}}",
        r"\begin{adjustbox}{max width=\linewidth}",
        rf"\begin{{tabular}}{{l{'r' * (len(grid[0]) - 1)}}}",
        *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
        *(r"\end{tabular}", r"\end{adjustbox}", r"\end{table*}"),
    ]
    return "\n".join(lines)


def as_latex(report: _Fields) -> str:
    tables = [_latex_table(grid, f"{title}. {report['notes']['scale']}") for title, grid in _grids(report)]
    opening = f"% {report['title']}. Needs the packages booktabs and adjustbox."
    return "\n\n".join([opening, *tables, *map(_latex, _notes(report))]) + "\n"
