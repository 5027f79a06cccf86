"""`predict --precision`: the held-out predictions that a model keeps, and the rows that they vouch for."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

from acclimate._data.outputs import Result
from acclimate._errors import InputError, warn

if TYPE_CHECKING:
    from acclimate._evaluation.precision import HeldOut
    from acclimate._evaluation.scoring import Scoring

HELD_OUT = "held-out.jsonl"
ROLE_TITLES = {"shots": "out-of-fold shots", "source-dev": "held-out source examples"}
_HOW_TO_LABEL = "Label the examples that `acclimate suggest` picks, and fit again with all the shots."


def check_precision(precision: object) -> None:
    if precision is not None and not (isinstance(precision, Real) and 0 < float(precision) < 1):
        raise InputError(f"--precision takes a rate above 0 and below 1, such as 0.95, not {precision!r}.")


def _read(text: str) -> "HeldOut":
    import numpy as np  # A bad rate is refused without it.

    from acclimate._evaluation.precision import HeldOut

    try:
        rows = [json.loads(line) for line in text.splitlines()]
        found = HeldOut(*(np.array([float(row[key]) for row in rows]) for key in ("score", "right", "weight")))
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"The model's {HELD_OUT} is damaged ({error!r:.80}).") from error
    if not (rows and np.isfinite(found).all() and np.isin(found.right, (0, 1)).all() and found.weights.min() > 0):
        raise InputError(f"The model's {HELD_OUT} is damaged: it is empty, or a value is out of range.")
    return found


def _shortfall(held_out: "HeldOut", precision: float, role: str, answer: str) -> str:
    from acclimate._evaluation.precision import count_missing, fewest_examples

    among = "" if answer == "row" else f"{answer}s in "
    evidence, rate = f"{len(held_out.scores)} {among}{ROLE_TITLES[role]}", f"{100 * precision:g}%"
    if (missing := count_missing(held_out, precision)) is None:
        return (
            f"No {answer} is marked sure: on its {evidence}, even the model's surest predictions are not right {rate} "
            "of the time. Ask for a lower precision, or improve the model with more shots."
        )
    return (
        f"No {answer} is marked sure: {evidence} are too few to support a precision of {rate}, which takes at least "
        f"{fewest_examples(precision)} without an error. It needs about {missing} more like them. {_HOW_TO_LABEL}"
    )


def sure_threshold(precision: float, scoring: "Scoring", report: Mapping[str, Any], files: Mapping[str, str]) -> float:
    """The least confidence of a sure row or span. It is infinite, with a warning, if the evidence supports none."""
    from acclimate._evaluation.precision import find_threshold

    about = report.get("confidence")
    if not isinstance(about, dict) or (role := about.get("held_out")) not in list(ROLE_TITLES) or HELD_OUT not in files:
        raise InputError(
            "--precision needs held-out predictions, and this model keeps none: it is from an earlier release, or "
            "nothing was held out. Fit it again with the method auto and --shots, or with --source-dev."
        )
    held_out = _read(files[HELD_OUT])
    if (threshold := find_threshold(held_out, precision)) is None:
        warn(_shortfall(held_out, precision, role, scoring.answer))
    if role != "shots":
        warn(
            "The evidence for --precision is only from the source, and the rate is often lower on the target. "
            "For evidence from the target, fit with the method auto and --shots."
        )
    return math.inf if threshold is None else threshold


def mark_sure(results: Iterable[Result], threshold: float, scoring: "Scoring") -> Iterator[Result]:
    for result in results:
        for answer, confidence in scoring.answers(result.prediction):
            answer["sure"] = confidence is not None and confidence >= threshold
        yield result


def describe_share(counts: Sequence[int], precision: float, answer: str) -> str:
    """`counts` are of the rows or spans that are not sure, and of those that are."""
    sure, total = counts[True], sum(counts)
    return f"{sure} of {total} {answer}s ({sure / max(total, 1):.1%}) are sure at a precision of {100 * precision:g}%."
