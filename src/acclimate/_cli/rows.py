"""The commands that write one row for each example."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from acclimate._api import fit as api
from acclimate._cli.flags import Device, Engine, File, Folder, reads
from acclimate._data.checks import warn_of_odd_labels
from acclimate._data.options import ReadOptions
from acclimate._data.outputs import BRAT_SUFFIXES, SUFFIXES, Result, survey, write_predictions
from acclimate._data.reading import Reader, read_examples
from acclimate._data.writing import ROW_SUFFIXES, check_output
from acclimate._evaluation.sure import check_precision, describe_share
from acclimate._runtime.examples import TASKS, count_labels
from acclimate._terminal import print_json, say

_OUT = "A new .jsonl or .csv file, in place of stdout. For spans also .conll, .ann, or a .brat folder."
_PRECISION = "Mark as sure the rows or spans that are right at this rate, such as 0.95."


def _tally(results: Iterable[Result], counts: list[int]) -> Iterator[Result]:
    for result in results:
        for answer in result.prediction.get("events", [result.prediction]):
            counts[answer.get("sure", False)] += 1
        yield result


def _options_for(folder: Path, given: ReadOptions) -> ReadOptions | None:
    """For a model folder, without importing torch, so that bad input is refused at once."""
    from acclimate._storage.memory import memory_of

    try:
        manifest = json.loads((folder / "acclimate.json").read_bytes())
        task, columns = manifest["task"], memory_of(manifest)["input_columns"]
    except (OSError, ValueError, LookupError, TypeError):
        return None
    return replace(given, remembered=columns).for_model(task) if task in TASKS else None


@reads()
def predict(
    read: dict[str, Any],
    folder: Folder,
    path: File,
    out: Annotated[Path | None, Option(help=_OUT, metavar="PATH")] = None,
    precision: Annotated[float | None, Option(help=_PRECISION, metavar="P")] = None,
    device: Device = None,
    engine: Engine = "auto",
) -> None:
    """Write one prediction for each example, in order, as JSON Lines."""
    check_precision(precision)
    if out is not None:
        check_output(out, ROW_SUFFIXES if precision else SUFFIXES)  # The others have no place for the mark.
    documents = out is not None and out.suffix.lower() in BRAT_SUFFIXES
    open_model = cache(lambda: api.load(folder, device=device, engine=engine)._renamed(read))
    if options := _options_for(folder, ReadOptions.parse(read)):
        reader = Reader(path, options, labels=False, documents=documents)
    else:
        reader = open_model()._reader(path, read, labels=False, documents=documents)
    given, counts, model = survey(reader), [0, 0], open_model()
    if precision and model._scoring.answer == "row":
        given.add("sure")
    results = _tally(model._stream(reader.entries(), precision), counts)
    if out is None:
        for result in results:
            print_json(result.prediction)
    else:
        write_predictions(results, out, reader, given, model.task, model._task.field, model.labels, model._task.words)
    if precision:
        say(describe_share(counts, precision, model._scoring.answer))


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
