"""The commands that write one row for each example."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from acclimate import _api
from acclimate._cli.flags import Device, File, Folder, reads
from acclimate._data.options import ReadOptions
from acclimate._data.reading import read_examples
from acclimate._data.writing import check_output, write_jsonl, write_rows


@reads()
def predict(
    read: dict[str, Any],
    folder: Folder,
    path: File,
    out: Annotated[Path | None, Option(help="A new .jsonl or .csv file, in place of stdout.")] = None,
    device: Device = None,
) -> None:
    """Write one prediction for each example, in order, as JSON Lines."""
    if out is not None:
        check_output(out)
    rows = _api.load(folder, device=device).predict(path, read=read)
    if out is None:
        write_jsonl(rows, sys.stdout)
    else:
        write_rows(rows, out)


@reads()
def convert(
    read: dict[str, Any],
    path: File,
) -> None:
    """Print the examples as they were read, as JSON Lines."""
    examples = read_examples(path, ReadOptions.parse(read))
    write_jsonl((example.to_json() for example in examples), sys.stdout)
