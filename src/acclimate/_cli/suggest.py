"""The command that picks examples to label."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from acclimate._api import fit as api
from acclimate._cli.flags import Device, File, Folder, reads
from acclimate._data.writing import check_output, write_rows
from acclimate._terminal import say


@reads()
def suggest(
    read: dict[str, Any],
    folder: Folder,
    path: File,
    out: Annotated[Path, Option(help="A new .csv or .jsonl file.")],
    count: Annotated[int, Option("-n", help="How many to pick.", min=1)] = 50,
    seed: Annotated[int, Option(help="Another seed gives other picks.")] = 0,
    device: Device = None,
) -> None:
    """Pick the target examples most worth labelling. Once filled in, the file is a valid --shots."""
    check_output(out)
    model = api.load(folder, device=device)
    rows = model.suggest(path, count, read=read, seed=seed)
    write_rows(rows, out)
    field = model._task.field
    say(
        f"Wrote {len(rows)} examples to {out}. Fill in each {field!r} ({', '.join(model.labels)}) and keep "
        "'pick_weight'. Then give the file to `acclimate fit` with --shots, and this model with --from.",
    )
