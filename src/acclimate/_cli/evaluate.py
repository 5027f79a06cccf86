"""The command that scores a model."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from rich.cells import cell_len
from typer import Option

from acclimate._api import fit as api
from acclimate._cli.flags import Device, Engine, File, Folder, reads
from acclimate._data.writing import check_output, write_rows
from acclimate._report.sources import too_few_source_examples
from acclimate._terminal import print_lines, say

_HEADLINES = ("examples", "accuracy", "macro_f1", "precision", "recall", "f1")
_WIDEST_MATRIX = 100  # In columns of the terminal. A wider one wraps, and a list is easier to read.
_LISTED_CONFUSIONS = 15
_ERRORS = "A new .csv or .jsonl file for the rows that it got wrong, surest first."


def print_scores(scores: Mapping[str, float], prefix: str = "") -> None:
    for name, value in scores.items():
        print_lines(f"{prefix}{name}: {value if name == 'examples' else format(value, '.4f')}")


def print_source_scores(report: Mapping[str, Any]) -> None:
    if caveat := too_few_source_examples(report):
        print_lines(caveat)
    else:
        print_scores(report.get("source_dev", {}), "source dev ")


def _shown(label: str | None, nothing: str) -> str:
    """A label is quoted if it would break its line, steer the terminal or pass for `nothing`."""
    if label is None:
        return nothing
    return label if label.isprintable() and label != nothing else repr(label)


def _table(rows: Sequence[Sequence[str]], text_columns: int = 1) -> list[str]:
    """Text to the left and numbers to the right, measured in terminal cells."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def pad(at: int, cell: str) -> str:
        gap = " " * (widths[at] - cell_len(cell))
        return cell + gap if at < text_columns else gap + cell

    return ["  ".join(pad(at, cell) for at, cell in enumerate(row)) for row in rows]


def _class_lines(per_class: Mapping[str, Mapping[str, float]], nothing: str) -> list[str]:
    rates = ("precision", "recall", "f1")
    rows = [
        [_shown(label, nothing), *(f"{found[rate]:.4f}" for rate in rates), str(found["support"])]
        for label, found in per_class.items()
    ]
    return _table([["class", *rates, "support"], *rows])


def _confusion_lines(confusion: Mapping[str, Any], nothing: str) -> list[str]:
    names = [_shown(label, nothing) for label in confusion["labels"]]
    rows = list(zip(names, confusion["matrix"], strict=True))
    matrix = _table([["gold \\ predicted", *names], *([name, *map(str, counts)] for name, counts in rows)])
    if cell_len(matrix[0]) <= _WIDEST_MATRIX:
        return matrix
    errors = [
        (gold, predicted, count)
        for gold, counts in rows
        for predicted, count in zip(names, counts, strict=True)
        if count and gold != predicted
    ]
    if not errors:
        return ["No confusions."]
    commonest = sorted(errors, key=lambda error: -error[2])[:_LISTED_CONFUSIONS]
    listing = [["gold", "predicted", "count"], *([gold, predicted, str(count)] for gold, predicted, count in commonest)]
    return ["The commonest confusions (--json has the whole matrix):", *_table(listing, text_columns=2)]


def _detail_lines(scores: Mapping[str, Any]) -> Iterator[str]:
    from acclimate._evaluation.intervals import LEVEL  # It imports numpy, which --help does without.

    metric, nothing = ("f1", "(no span)") if "f1" in scores else ("accuracy", "(no prediction)")
    low, high = scores["interval"]
    yield f"{metric} {LEVEL:.0%} interval: {low:.4f} to {high:.4f}"
    if "trained_on" in scores:
        yield f"trained on: {scores['trained_on']} (these rows are scored only if there are no others)"
    if "weighted" in scores:
        yield "weighted: the rates count each row by its pick_weight"
    if "groups" in scores:
        yield f"groups: {scores['groups']} (rows with the same first text are not separate evidence)"
    for name, value in scores.get("identification", {}).items():
        yield f"identification {name}: {value:.4f}"
    yield from ("", *_class_lines(scores["per_class"], nothing))
    if "confusion" in scores:
        yield from ("", *_confusion_lines(scores["confusion"], nothing))
    if against := scores.get("against"):
        low, high = against["interval"]
        yield ""
        yield f"other model's {metric}: {against['score']:.4f}"
        yield f"difference: {against['difference']:+.4f} ({LEVEL:.0%} interval: {low:+.4f} to {high:+.4f})"
        yield f"p-value: {against['p_value']:.4f} (paired permutation test, two-sided)"


def print_evaluation(scores: Mapping[str, Any]) -> None:
    print_scores({name: scores[name] for name in _HEADLINES if name in scores})
    print_lines(*_detail_lines(scores))


@reads()
def evaluate(
    read: dict[str, Any],
    folder: Folder,
    path: File,
    against: Annotated[
        Path | None, Option(help="A second model, to test the difference on the same examples.", metavar="MODEL")
    ] = None,
    errors: Annotated[Path | None, Option(help=_ERRORS, metavar="FILE")] = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    device: Device = None,
    engine: Engine = "auto",
) -> None:
    """Score a model on labelled examples."""
    if errors:
        check_output(errors)
    model = api.load(folder, device=device, engine=engine)
    other = None if against is None else api.load(against, device=device, engine=engine)
    scores = model.evaluate(path, read=read, against=other, errors=errors is not None)
    if errors:
        write_rows(wrong := scores.pop("errors"), errors)
        say(f"Wrote the {len(wrong)} rows that the model got wrong to {errors}.")
    if as_json:
        print_lines(json.dumps(scores))
    else:
        print_evaluation(scores)
