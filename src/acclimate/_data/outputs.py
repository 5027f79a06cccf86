"""Predictions out, one at a time: JSON Lines, CSV with the input's columns, and for events CoNLL and brat."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from decimal import Decimal
from itertools import count, groupby, pairwise
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from acclimate._atomic import staged
from acclimate._data.columns import fold
from acclimate._data.files import File
from acclimate._data.formats.conll import DOCUMENT_START
from acclimate._data.parts import Entry
from acclimate._data.reading import Reader
from acclimate._data.sentences import Span
from acclimate._data.values import plain
from acclimate._data.writing import ROW_SUFFIXES, new_file, write_csv, write_jsonl
from acclimate._errors import InputError
from acclimate._runtime.examples import PredictedEvent, Prediction

BRAT_SUFFIXES = (".ann", ".brat")
SUFFIXES = (*ROW_SUFFIXES, ".conll", *BRAT_SUFFIXES)
_GIVEN = ("id", "doc_id", "domain", "text", "text_pair")
_PREDICTED = {"label": ["label", "score", "scores"], "labels": ["labels", "scores"], "events": ["events"]}
_NEGATIVE_NUMBER = re.compile(r"-(0|[1-9][0-9]*)(\.[0-9]+)?")


class Result(NamedTuple):
    entry: Entry
    prediction: Prediction
    sentences: Sequence[Span]  # The stretches of the text that the model saw one by one.


def _other_columns(names: Iterable[str], own: Sequence[str]) -> dict[str, str]:
    """From the input's names to the output's. One that a prediction needs, such as a gold `label`, is renamed."""
    taken = {fold(name) for name in own}
    found = {}
    for name in names:
        new = name.strip()
        while fold(new) in taken:
            new = f"input_{new}"
        taken.add(fold(new))
        found[name] = new
    return found


def _carried(value: Any) -> Any:
    """A number in one of the user's other columns stays a number."""
    value = plain(value)
    return Decimal(value) if isinstance(value, str) and _NEGATIVE_NUMBER.fullmatch(value) else value


def _write_table(
    results: Iterable[Result], path: Path, reader: Reader, field: str, labels: Sequence[str], given: set[str]
) -> None:
    own = [name for name in _GIVEN if name in given] + _PREDICTED[field]
    own += ["sure"] * ("sure" in given)
    # A column named like one of ours may still not be the one that was read into it.
    same = {
        name
        for part in reader.parts
        if part.columns
        for name, ours in zip(part.columns, ("text", "text_pair", "", "", "id", "doc_id"), strict=True)
        if name and ours in own and fold(name) == fold(ours)
    }
    # The prefix keeps a class named `text` or `=1+1` from passing for that column, or for a formula.
    classes = {} if field == "events" else {label: f"score_{label}" for label in labels}
    others = _other_columns((name for name in reader.names if name not in same), [*own, *classes.values()])
    rows = (
        {
            **prediction,
            **({"sure": str(prediction["sure"]).lower()} if "sure" in prediction else {}),
            **{new: _carried(entry.fields.get(old)) for old, new in others.items()},
            **{name: prediction["scores"].get(label) for label, name in classes.items()},
        }
        for entry, prediction, _ in results
    )
    write_csv([*own, *others.values(), *classes.values()], rows, path)


def _type_name(event: PredictedEvent) -> str:
    return "_".join(event["type"].split())  # Both formats end a type at white space.


def _tagged_tokens(text: str, span: Span, events: Sequence[PredictedEvent], words: Sequence[Span]) -> Iterator[str]:
    """`events` and `words` are those within `span`. Tokens are cut at the edges of triggers."""
    edges = {edge for word in words for edge in word} | {
        at for event in events for at in (event["start"], event["end"])
    }
    upcoming = iter(events)
    event = next(upcoming, None)
    for start, end in pairwise(sorted(edges | set(span))):
        while event and event["end"] <= start:
            event = next(upcoming, None)
        if token := text[start:end].strip():
            inside = event is not None and event["start"] <= start
            tag = f"{'B' if event['start'] == start else 'I'}-{_type_name(event)}" if event and inside else "O"
            yield f"{token}\t{tag}\n"


def write_conll(results: Iterable[Result], stream: TextIO, split_words: Callable[[str], list[Span]]) -> None:
    """Running text is cut by `split_words`. Other text keeps its own tokens, so that it lines up with a gold file."""
    for doc_id, group in groupby(results, lambda result: result.prediction.get("doc_id")):
        if doc_id is not None:
            stream.write(f"{DOCUMENT_START}\tO\n\n")
        for entry, prediction, sentences in group:
            text, events = prediction["text"], prediction["events"]
            starts = [event["start"] for event in events]
            for start, end in sentences:
                piece = text[start:end]
                spans = split_words(piece) if entry.running else [word.span() for word in re.finditer(r"\S+", piece)]
                words = [(start + first, start + last) for first, last in spans]
                own = events[bisect_left(starts, start) : bisect_left(starts, end)]
                if words:
                    stream.writelines([*_tagged_tokens(text, (start, end), own, words), "\n"])


def write_brat(predictions: Iterable[Prediction], texts: TextIO | None, annotations: TextIO) -> None:
    """One document: the texts a line apart, and a span and an event for each trigger."""
    size, numbers = 0, count(1)
    for index, prediction in enumerate(predictions):
        text = "\n" * (index > 0) + prediction["text"]
        shift = size + (index > 0)
        for event in prediction["events"]:
            number, kind = next(numbers), _type_name(event)
            # An annotation is one line, so a span that crosses a line end is written in pieces.
            pieces = list(re.compile(r"[^\r\n]+").finditer(prediction["text"], event["start"], event["end"]))
            offsets = ";".join(f"{shift + piece.start()} {shift + piece.end()}" for piece in pieces)
            annotations.write(f"T{number}\t{kind} {offsets}\t{' '.join(piece[0] for piece in pieces)}\n")
            annotations.write(f"E{number}\t{kind}:T{number}\n")
        if texts is not None:
            texts.write(text)
        size += len(text)


def _write_brat_pair(results: Iterable[Result], path: Path, reader: Reader) -> None:
    text_path = path.with_suffix(".txt")
    files: list[File | None] = [part.file if part.format == "document" else None for part in reader.parts]
    # Annotations may go beside the very document that they are for.
    is_input = len(files) == 1 and files[0] is not None and text_path.exists() and text_path.samefile(files[0].path)
    with ExitStack() as stack:
        annotations = stack.enter_context(new_file(path))
        texts = None if is_input else stack.enter_context(new_file(text_path))
        write_brat((result.prediction for result in results), texts, annotations)


def _write_brat_folder(results: Iterable[Result], path: Path) -> None:
    with staged(path, folder=True) as folder:
        for doc_id, group in groupby((result.prediction for result in results), lambda row: row.get("doc_id")):
            base = re.sub(r"[^\w.-]", "_", str("text" if doc_id is None else doc_id))[:60].lstrip("._") or "text"
            names = (base if number == 1 else f"{base}-{number}" for number in count(1))
            name = next(name for name in names if not (folder / f"{name}.txt").exists())
            with (
                (folder / f"{name}.txt").open("w", encoding="utf-8", newline="") as texts,
                (folder / f"{name}.ann").open("w", encoding="utf-8", newline="") as annotations,
            ):
                write_brat(group, texts, annotations)


def survey(reader: Reader) -> set[str]:
    """The fields that the examples have. Reading them all first also refuses a bad row before anything is written."""
    return {"text"}.union(name for entry in reader.entries() for name in entry.example.to_json())


def write_predictions(
    results: Iterable[Result],
    path: Path,
    reader: Reader,
    given: set[str],
    task: str,
    field: str,
    labels: Sequence[str],
    split_words: Callable[[str], list[Span]],
) -> None:
    """`given` is what `survey` found, with `sure` if rows are marked so. `field` is what the model predicts."""
    suffix = path.suffix.lower()
    if suffix not in ROW_SUFFIXES and task != "events":
        raise InputError(f"{path} would hold spans, but this model's task is {task!r}. Write .jsonl or .csv.")
    if suffix == ".csv":
        _write_table(results, path, reader, field, labels, given)
    elif suffix == ".ann":
        _write_brat_pair(results, path, reader)
    elif suffix == ".brat":
        _write_brat_folder(results, path)
    else:
        with new_file(path) as stream:
            if suffix == ".conll":
                write_conll(results, stream, split_words)
            else:
                write_jsonl((result.prediction for result in results), stream)
