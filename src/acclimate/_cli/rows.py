"""The commands that write one row for each example."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from acclimate._api import fit as api
from acclimate._cli.flags import Device, File, Folder, reads
from acclimate._data.checks import warn_of_odd_labels
from acclimate._data.examples import TASKS, count_labels
from acclimate._data.options import ReadOptions
from acclimate._data.outputs import BRAT_SUFFIXES, SUFFIXES, survey, write_predictions
from acclimate._data.reading import Reader, read_examples
from acclimate._data.writing import check_output
from acclimate._terminal import print_json

_OUT = "A new .jsonl or .csv file, in place of stdout. For events also .conll, .ann, or a .brat folder."


def _task_of(folder: Path) -> str:
    """Without importing torch, so that bad input is refused at once. If that fails, loading says why."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        if (task := json.loads((folder / "acclimate.json").read_bytes())["task"]) in TASKS:
            return task
    return api.load(folder, device="cpu").task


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
    documents = out is not None and out.suffix.lower() in BRAT_SUFFIXES
    options = ReadOptions.parse(read).for_model(_task_of(folder))
    reader = Reader(path, options, labels=False, documents=documents)
    given = survey(reader)
    model = api.load(folder, device=device)
    results = model._stream(reader.entries())
    if out is None:
        for result in results:
            print_json(result.prediction)
    else:
        from acclimate._tasks.words import split_words  # Its package imports torch.

        write_predictions(results, out, reader, given, model.task, model._task.field, model.labels, split_words)


@reads()
def convert(
    read: dict[str, Any],
    path: File,
) -> None:
    """Print the examples as they were read, as JSON Lines."""
    examples = read_examples(path, ReadOptions.parse(read))
    warn_of_odd_labels(count_labels(examples))
    for example in examples:
        print_json(example.to_json())
