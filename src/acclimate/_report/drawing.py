"""Charts as SVG images. Only numbers are drawn: titles and legends are HTML, where any label wraps and has a font."""

import base64
import io
from collections.abc import Sequence
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from acclimate._report.curves import Chart

_MUTED = "#5f6b7a"
_STYLE: dict[str, Any] = {
    "svg.hashsalt": "acclimate",  # Ids are random without one.
    "svg.fonttype": "none",
    "font.size": 9,
    "font.sans-serif": ["Helvetica", "Arial", "DejaVu Sans"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.edgecolor": "#c3cad3",
    "axes.labelcolor": _MUTED,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.xmargin": 0.02,
    "grid.color": "#e8ebef",
    "lines.linewidth": 1.5,
    "xtick.color": "#c3cad3",
    "xtick.labelcolor": _MUTED,
    "ytick.labelcolor": _MUTED,
    "ytick.major.size": 0,
}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))


def _plot(axes: Axes, chart: Chart) -> None:
    for drawn in list(axes.lines):
        drawn.remove()
    for line in chart.lines:
        axes.plot(line.steps, line.values, color=line.colour)
    axes.relim()
    # A value that barely moves is shown as flat, not magnified until its ticks all read the same.
    values = [value for line in chart.lines for value in line.values]
    low, high = min(values), max(values)
    margin = max((high - low) * 0.06, abs(high) * 0.02) or 0.05
    axes.set_ylim(low - margin, high + margin)
    axes.yaxis.set_major_formatter(lambda value, _: f"{value * 100:.3g}%" if chart.percent else f"{value:.4g}")


def draw(charts: Sequence[Chart]) -> list[str]:
    """A data URI for each chart. The user's matplotlib settings neither apply nor change."""
    images = []
    with matplotlib.style.context(["default", _STYLE]):
        # Making axes costs more than drawing them, so one pair serves every chart.
        canvas = FigureCanvasSVG(Figure(figsize=(3.4, 2.1)))
        axes = canvas.figure.add_axes((0.145, 0.19, 0.815, 0.78), xlabel="step")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        for chart in charts:
            _plot(axes, chart)
            svg = io.BytesIO()
            canvas.print_svg(svg, metadata=_NO_METADATA)
            images.append("data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode())
    return images
