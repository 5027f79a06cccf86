"""The command that turns a labelled verify.csv into a verdict."""

import shlex
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from acclimate._api import fit as api
from acclimate._api.model import Model
from acclimate._cli.flags import Folder
from acclimate._errors import InputError
from acclimate._storage.contents import MANIFEST
from acclimate._terminal import print_json, print_lines, say


def print_verdict(verdict: Mapping[str, Any]) -> None:
    print_lines(f"Chosen: {verdict['chosen']}", *verdict["notes"])
    print_lines(f"Verdict: {verdict['outcome']}. {verdict['summary']}")


def _records_of(model: Model) -> Path | None:
    """The folder of its run, by a short path if it lies under the working directory."""
    folder, here = model._contents.run.folder if model._contents.run else None, Path.cwd()
    return folder.relative_to(here) if folder and folder.is_relative_to(here) else folder


def next_step(model: Model, folder: Path, run: Path | None) -> list[str]:
    """What `fit` ends with."""
    if not (records := _records_of(model)):
        return []
    where = f"The report is {records / 'report.html'}. That folder quotes your texts, so hand on {folder} alone."
    if records.resolve() == folder.resolve():
        where = f"The report is {records / 'report.html'}."
    if model.report.get("verdict", {}).get("kept"):
        return [where, "The model was kept as it was, so there is no gain to verify."]
    if "verify" not in model.report:
        return [
            where,
            "Next: to measure a model on the target, fit it with unlabelled --target text, and label verify.csv.",
        ]
    sheet, facts = records / "verify.csv", model.report["verify"]
    aim = "the gain and the score" if facts["disagreements"] else "the score"
    return [
        where,
        f"Next: to measure {aim} on the target, fill in the column 'label' of {sheet}, from the top.",
        f"It has {facts['texts']} texts, and a part of them will do.",
        f"{facts['instructions']} Then run:",
        f"  {shlex.join(['acclimate', 'verify', str(folder), str(sheet), *(['--run', str(run)] if run else [])])}",
    ]


def verify(
    folder: Folder,
    path: Annotated[Path, Argument(help="MODEL.run/verify.csv or a copy, with some or all labels.", metavar="FILE")],
    run: Annotated[Path | None, Option(help="The run's folder, if it is not MODEL.run.", metavar="DIR")] = None,
    as_json: Annotated[bool, Option("--json", help="Print the verdict as one JSON object.")] = False,
    label_column: Annotated[str | None, Option(help="If the labels are not under `label`.", metavar="COLUMN")] = None,
    text_column: Annotated[str | None, Option(help="If the texts are not under `text`.", metavar="COLUMN")] = None,
    encoding: Annotated[str | None, Option(help="Detected when left out.", metavar="NAME")] = None,
) -> None:
    """Measure the gain and the score on the target, from verify.csv with its labels filled in."""
    if not path.exists():
        raise InputError(f"There is no file {path}. Give verify.csv, which `fit` writes to OUT.run if it has --target.")
    read = {"label_column": label_column, "text_column": text_column, "encoding": encoding}
    if (folder / MANIFEST).is_file():  # A bad sheet is refused before any encoder is loaded.
        from acclimate._storage import model_folder

        with warnings.catch_warnings(action="ignore"):  # `verify` gives them again.
            Model(model_folder.load(folder, None, run))._verified_report(path, read)
    model = api.load(folder, device="cpu", run=run)
    verdict = model.verify(path, read=read)
    if as_json:
        print_json(verdict)
    else:
        print_verdict(verdict)
    say(f"Updated report.json and report.html in {_records_of(model)}.")
