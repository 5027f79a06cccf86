"""The command that compares new text with what a model was made for."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from acclimate._api import fit as api
from acclimate._api.results import Check
from acclimate._cli.flags import Device, File, Folder, reads
from acclimate._storage.contents import VERIFY_SHEET
from acclimate._terminal import print_json, print_lines, say

_SHOWN, _LONGEST = 5, 100
_RUN = "A new folder, for a report and a verify.csv of this batch."


def _lines(found: Check) -> Iterator[str]:
    yield f"Outcome: {found['outcome']}. {found['summary']}"
    yield "The shares of the predicted labels that moved most:"
    by_move = sorted(found["shares"].items(), key=lambda item: -abs(item[1]["batch"] - item[1]["reference"]))
    yield from (f"  {label}: {share['reference']:.0%} to {share['batch']:.0%}" for label, share in by_move[:_SHOWN])
    yield "The strangest texts:"
    for row in found["strangest"][:_SHOWN]:
        yield "  " + " | ".join(row[name][:_LONGEST] for name in ("text", "text_pair") if name in row)


def _command(*words: object) -> str:
    return f"  {shlex.join(['acclimate', *map(str, words)])}"


@reads()
def check(
    read: dict[str, Any],
    folder: Folder,
    path: File,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    run: Annotated[Path | None, Option(help=_RUN, metavar="DIR")] = None,
    device: Device = None,
) -> None:
    """Say whether new text is like the text that the model was made for."""
    model = api.load(folder, device=device)
    found = model.check(path, read=read, run=run)
    if as_json:
        print_json(found)
    else:
        print_lines(*_lines(found))
    say(f"The report is {run / 'report.html'}." if run else "For a report and texts to label, add --run DIR.")
    if run and (sheet := run / VERIFY_SHEET).is_file():
        from acclimate._verify.cells import FORMS

        say(f"For the score on this batch, fill in the column 'label' of {sheet}, from the top.")
        say(f"{FORMS[model._task.field].instructions(model.labels)} Then run:")
        say(_command("verify", folder, sheet, "--run", run))
    if found["outcome"] == "drifted":
        say("To adapt again, run this, with any labelled texts of the batch as --shots:")
        flags = (f"--{name.replace('_', '-')}={value}" for name, value in read.items() if isinstance(value, str))
        say(_command("fit", "--from", folder, "--target", path, *flags, "--out", f"{folder.resolve().name}-2"))
