"""The command that turns a labelled verify.csv into a verdict."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from acclimate._api import fit as api
from acclimate._cli.flags import Folder
from acclimate._errors import InputError
from acclimate._terminal import print_json, print_lines, say


def print_verdict(verdict: Mapping[str, Any]) -> None:
    print_lines(f"Chosen: {verdict['chosen']}", *verdict["notes"])
    print_lines(f"Verdict: {verdict['outcome']}. {verdict['summary']}")


def next_step(report: Mapping[str, Any], folder: Path) -> list[str]:
    """What `fit` ends with."""
    if report.get("verdict", {}).get("kept"):
        return ["The model was kept as it was, so there is no gain to verify."]
    if "verify" not in report:
        return ["Next: to measure a model on the target, fit it with unlabelled --target text, and label verify.csv."]
    sheet, facts = folder / "verify.csv", report["verify"]
    aim = "the gain and the score" if facts["disagreements"] else "the score"
    return [
        f"Next: to measure {aim} on the target, fill in the column 'label' of {sheet}, from the top.",
        f"It has {facts['texts']} texts, and a part of them will do.",
        f"{facts['instructions']} Then run:",
        f"  {shlex.join(['acclimate', 'verify', str(folder), str(sheet)])}",
    ]


def verify(
    folder: Folder,
    path: Annotated[Path, Argument(help="DIR/verify.csv or a copy, with some or all labels.", metavar="FILE")],
    as_json: Annotated[bool, Option("--json", help="Print the verdict as one JSON object.")] = False,
    label_column: Annotated[str | None, Option(help="If the labels are not under `label`.", metavar="COLUMN")] = None,
    text_column: Annotated[str | None, Option(help="If the texts are not under `text`.", metavar="COLUMN")] = None,
    encoding: Annotated[str | None, Option(help="Detected when left out.", metavar="NAME")] = None,
) -> None:
    """Measure the gain and the score on the target, from verify.csv with its labels filled in."""
    if not path.exists():
        raise InputError(
            f"There is no file {path}. Give the model's verify.csv, which `fit` writes if it has --target and "
            "changes the model."
        )
    read = {"label_column": label_column, "text_column": text_column, "encoding": encoding}
    verdict = api.load(folder, device="cpu").verify(path, read=read)
    if as_json:
        print_json(verdict)
    else:
        print_verdict(verdict)
    say(f"Updated {folder / 'report.json'} and {folder / 'report.html'}.")
