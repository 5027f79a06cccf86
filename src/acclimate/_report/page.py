"""report.html: one file that needs no network and no script."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from acclimate._report.curves import Chart, learning_curves, pacing_curves
from acclimate._report.sources import measure, place, remark, source_names, too_few_source_examples
from acclimate._report.terms import TERMS, Terms

_MISSING = "\N{EN DASH}"
_NAMES = {"cv_score": "cross-validated score", "brier": "Brier score", "f1": "F1", "macro_f1": "macro F1"}
_NAMES |= {"macro-f1": "macro F1", "balanced-accuracy": "balanced accuracy"}
_HEADLINES = {
    "helped": "Adapting helped",
    "hurt": "Adapting hurt",
    "unclear": "The gain is unclear",
    "unverified": "The gain is unverified",
}
_SHARE_COLUMNS = ("source", "shots", "target_prior", "predicted")


def _number(value: float | None, form: str, scale: float = 1) -> str:
    if value is None or not math.isfinite(value):
        return _MISSING
    return format(value * scale, form).replace("-", "−")


def _points(value: float | None, sign: str = "") -> str:
    return _number(value, f"{sign}z.1f", 100)


def _percent(value: float | None) -> str:
    return "<0.1%" if value and 0 < value < 0.0005 else _number(value, ".1%")


def readable(name: str) -> str:
    if name.startswith("f1:"):
        return f"F1 of {name.removeprefix('f1:')}"
    return _NAMES.get(name, name.replace("_", " "))


def _task_name(stored: str) -> str:
    return "spans" if stored == "events" else stored


def setting(value: object) -> str:
    """As it would be written after --set."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("acclimate._report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number=_number, points=_points, percent=_percent, readable=readable, setting=setting)
    environment.filters.update(task_name=_task_name)
    environment.globals.update(source_names=source_names, measure=measure, remark=remark, place=place)
    environment.globals.update(too_few_source_examples=too_few_source_examples, headlines=_HEADLINES)
    return environment


def _render(template: str, **values: Any) -> str:
    # JSON can spell half a surrogate pair, which UTF-8 cannot.
    return _environment().get_template(template).render(**values).encode(errors="replace").decode()


def _keys(mappings: Iterable[Iterable[str]]) -> list[str]:
    """Every key once, in order of appearance."""
    return list(dict.fromkeys(key for mapping in mappings for key in mapping))


def _place_gain(verdict: Mapping[str, Any]) -> dict[str, float] | None:
    """Where zero, the gain and the interval's ends lie on an axis that holds them all, in percent of its length."""
    if verdict.get("kept") or verdict.get("gain") is None or not verdict.get("interval"):
        return None
    marks = {"zero": 0.0, "gain": verdict["gain"], "low": verdict["interval"][0], "high": verdict["interval"][1]}
    least, most = min(marks.values()), max(marks.values())
    span = max(most - least, 0.02)
    return {name: round(50 + 72 * (value - (least + most) / 2) / span, 2) for name, value in marks.items()}


def _tabulate_shares(shares: Mapping[str, Mapping[str, float]], labels: Sequence[str]) -> dict[str, Any] | None:
    columns = [name for name in _keys([_SHARE_COLUMNS, shares]) if shares.get(name)]
    if not columns:
        return None
    names = _keys([labels, *(shares[column] for column in columns)])
    rows = [(label, [shares[column].get(label, 0.0) for column in columns]) for label in names]
    return {"columns": columns, "rows": rows, "largest": max(max(values) for _, values in rows) or 1.0}


def _draw(charts: Sequence[Chart]) -> list[tuple[Chart, str]]:
    if not charts:
        return []
    from acclimate._report.drawing import draw  # matplotlib is slow to import.

    return list(zip(charts, draw(charts), strict=True))


def render_report(
    description: Mapping[str, Any],
    report: Mapping[str, Any],
    history: Sequence[Mapping[str, Any]],
    terms: Terms = TERMS["label"],
) -> str:
    """The page for a model folder's acclimate.json, report.json and history. A section without data is left out."""
    if "check" in report:
        return _render("check.html", description=description, report=report["check"], terms=terms)
    learning = learning_curves(history)
    figures = _draw([*learning, *pacing_curves(history, [*terms.background, *description["labels"]])])
    return _render(
        "page.html",
        description=description,
        report=report,
        terms=terms,
        gain_marks=_place_gain(report.get("verdict") or {}),
        signals=_keys(candidate.get("signals") or {} for candidate in report.get("candidates") or ()),
        shares=_tabulate_shares(report.get("shares") or {}, description["labels"]),
        learning=figures[: len(learning)],
        pacing=figures[len(learning) :],
    )


def render_summary(description: Mapping[str, Any], report: Mapping[str, Any]) -> str:
    """The verdict for a notebook's cell. It has no style sheet, which would restyle the notebook."""
    return _render("summary.html", description=description, verdict=report.get("verdict"))
