"""The commands that write one row for each example."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from acclimate import _api
from acclimate._cli.flags import Device, File, Folder, reads
from acclimate._data.checks import warn_of_odd_labels
from acclimate._data.examples import count_labels
from acclimate._data.options import ReadOptions
from acclimate._data.outputs import BRAT_SUFFIXES, SUFFIXES, survey, write_predictions
from acclimate._data.reading import read_examples
from acclimate._data.writing import check_output, write_jsonl

_OUT = "A new .jsonl or .csv file, in place of stdout. For events also .conll, .ann, or a .brat folder."


@reads()
def predict(
    read: dict[str, Any],
    folder: Folder,
    path: File,
    out: Annotated[Path | None, Option(help=_OUT)] = None,
    device: Device = None,
) -> None:
    """Write one prediction for each example, in order, as JSON Lines."""
    if out is not None:
        check_output(out, SUFFIXES)
    model = _api.load(folder, device=device)
    reader = model._open(path, read, documents=out is not None and out.suffix.lower() in BRAT_SUFFIXES)
    results = model._stream(reader.entries())
    if out is None:
        survey(reader)
        write_jsonl((result.prediction for result in results), sys.stdout)
    else:
        from acclimate._tasks.words import split_words  # Its package imports torch.

        write_predictions(results, out, reader, model.task, split_words)


@reads()
def convert(
    read: dict[str, Any],
    path: File,
) -> None:
    """Print the examples as they were read, as JSON Lines."""
    examples = read_examples(path, ReadOptions.parse(read))
    warn_of_odd_labels(count_labels(examples))
    write_jsonl((example.to_json() for example in examples), sys.stdout)
