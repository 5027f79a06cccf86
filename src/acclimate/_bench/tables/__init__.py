"""From stored results to a suite's tables, as JSON, Markdown, LaTeX and plots. It needs no data and no model."""

import json
from collections.abc import Collection
from typing import Any

from acclimate._bench.results import SUMMARY_VERSION, ResultStore, write_text
from acclimate._bench.setup import Setup
from acclimate._bench.tables.layouts import lay_out, title_of
from acclimate._bench.tables.notes import write_notes
from acclimate._bench.tables.plots import draw_plots
from acclimate._bench.tables.scores import build_table
from acclimate._bench.tables.selection import select
from acclimate._bench.tables.text import as_latex, as_markdown


def write_tables(store: ResultStore, setup: Setup, planned: Collection[str] = ()) -> str:
    """Write OUT/SUITE.json, .md, .tex and the plots, and return the Markdown. `planned` keys win over other runs."""
    selection = select(store, setup, planned)
    report: dict[str, Any] = {
        "format_version": SUMMARY_VERSION,
        "title": title_of(setup.suite, selection.results),
        **{"suite": setup.suite, "scale": setup.scale, "split": setup.split, "backbone": setup.encoder_name},
        **{"word_vectors": setup.vectors_name, "set": setup.settings_among(setup.settings), **setup.altered},
        "notes": write_notes(setup, selection),
        "tables": [build_table(layout, selection.results) for layout in lay_out(setup, selection.results)],
    }
    report["plots"] = draw_plots(report, store.out)
    markdown = as_markdown(report)
    for suffix, text in {"json": json.dumps(report, indent=1) + "\n", "md": markdown, "tex": as_latex(report)}.items():
        write_text(store.out / f"{setup.suite}.{suffix}", text)
    return markdown
