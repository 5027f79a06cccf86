"""The command that picks examples to label."""

import json
from collections.abc import Mapping, Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from acclimate._api import fit as api
from acclimate._atomic import require_free
from acclimate._cli.flags import Device, File, Folder, reads
from acclimate._data.tools import doccano, label_studio
from acclimate._data.writing import ROW_SUFFIXES, check_output, new_file, write_rows
from acclimate._terminal import say

if TYPE_CHECKING:
    from acclimate._api.model import Model


class Tool(StrEnum):
    LABEL_STUDIO = "label-studio"
    DOCCANO = "doccano"


_SUFFIXES = {None: ROW_SUFFIXES, Tool.LABEL_STUDIO: (".json",), Tool.DOCCANO: (".jsonl",)}
_TO = "Write what this tool imports, with the model's guesses: a .json for label-studio, a .jsonl for doccano."


def _write_for(tool: Tool, model: "Model", rows: Sequence[Mapping[str, Any]], out: Path) -> str:
    """Returns what to do with the file."""
    picks = [{key: value for key, value in row.items() if key != model._task.field} for row in rows]
    guessed = zip(picks, model.predict(picks), strict=True)
    if tool is Tool.DOCCANO:
        write_rows([doccano.to_import(*item) for item in guessed], out)
        return "Import it into doccano as JSONL, check every guess, and export only the approved documents."
    config = out.with_suffix(".xml")
    with new_file(out) as tasks, new_file(config) as interface:
        json.dump([label_studio.to_import(*item) for item in guessed], tasks, ensure_ascii=False, indent=1)
        interface.write(label_studio.labelling_config(model.task, model.labels, label_sets=model._label_sets))
    return f"Import it into a Label Studio project whose labelling interface is {config}, and export the work as JSON."


@reads()
def suggest(
    read: dict[str, Any],
    folder: Folder,
    path: File,
    out: Annotated[Path, Option(help="A new .csv or .jsonl file, or the file that --to asks for.", metavar="FILE")],
    count: Annotated[int, Option("-n", help="How many to pick.", min=1, metavar="N")] = 50,
    to: Annotated[Tool | None, Option(help=_TO)] = None,
    seed: Annotated[int, Option(help="Another seed gives other picks.", metavar="N")] = 0,
    device: Device = None,
) -> None:
    """Pick the target examples most worth labelling. Once filled in, the file is a valid --shots."""
    check_output(out, _SUFFIXES[to])
    if to is Tool.LABEL_STUDIO:
        require_free(out.with_suffix(".xml"), folder=False)
    model = api.load(folder, device=device)._renamed(read)
    rows = model.suggest(path, count, read=read, seed=seed)
    if to is None:
        write_rows(rows, out)
        step = f"Fill in each {model._task.field!r} ({', '.join(model.labels)}) and keep 'pick_weight'."
        step += ' Write a list such as ["a", "b"], or [] if none applies.' * model._label_sets
    else:
        step = _write_for(to, model._for_task("match") if "text_pair" in rows[0] else model, rows, out)
    say(
        f"Wrote {len(rows)} examples to {out}. {step} "
        f"Then give the {'export' if to else 'file'} to `acclimate fit` with --shots, and this model with --from.",
    )
