"""Predictions for any number of rows, with only a batch in memory, and for documents sentence by sentence."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, cast

from acclimate._data.outputs import Result
from acclimate._data.parts import Entry
from acclimate._data.sentences import Span, doubtful_runs, split_sentences
from acclimate._errors import warn
from acclimate._runtime.encoder import Encoder
from acclimate._runtime.examples import Example, Prediction, Trigger
from acclimate._runtime.predictor import EXAMPLES_AT_ONCE, Predictor

_CHARACTERS_AT_ONCE = 4_000_000


def _batches(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    batch, size = [], 0
    for entry in entries:
        batch.append(entry)
        size += len(entry.example.text) + len(entry.example.text_pair or "")
        if len(batch) == EXAMPLES_AT_ONCE or size > _CHARACTERS_AT_ONCE:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _spans(entry: Entry, *, by_sentence: bool) -> list[Span]:
    """What the model sees at once. A row of a table or corpus stays whole, as in training."""
    text = "" if entry.skip else entry.example.text
    return (split_sentences(text) if entry.running and by_sentence else []) or [(0, len(text))]


def _with_whole_names(predictor: Predictor[Encoder], texts: Sequence[str], spans: list[list[Span]]) -> list[list[Span]]:
    """The texts' sentences, without the doubtful cuts that the model finds a span across."""
    runs = [(at, run) for at, own in enumerate(spans) if own[1:] for run in doubtful_runs(texts[at], own)]
    found = predictor.predict([Example(texts[at][slice(*run)]) for at, run in runs])
    names: list[list[Trigger]] = [[] for _ in texts]
    for (at, (start, _)), own in zip(runs, found, strict=True):
        names[at] += [Trigger(start + item["start"], start + item["end"], item["type"]) for item in own["events"]]
    return [split_sentences(texts[at], names[at]) if names[at] else own for at, own in enumerate(spans)]


def _join(spans: Sequence[Span], parts: Sequence[Prediction]) -> dict[str, Any]:
    """The predicted fields of a document, from those of its parts."""
    if "events" not in parts[0]:
        return dict(parts[0])
    found = ((start, event) for (start, _), part in zip(spans, parts, strict=True) for event in part["events"])
    return {"events": [{**event, "start": at + event["start"], "end": at + event["end"]} for at, event in found]}


def _piece(entry: Entry, span: Span) -> Example:
    """A row that is no example, such as a table's totals, keeps its place and gets no prediction."""
    example = entry.example
    return Example("") if entry.skip else replace(example, text=example.text[slice(*span)])


def stream_predictions(predictor: Predictor[Encoder], entries: Iterable[Entry]) -> Iterator[Result]:
    """One result for each entry, in order, with offsets into its whole text."""
    total, cut = 0, 0
    by_sentence = predictor.task.unit == "word" and not predictor.members[0].reads_documents
    for batch in _batches(entries):
        spans = [_spans(entry, by_sentence=by_sentence) for entry in batch]
        if predictor.task.options.get("whole_names"):
            spans = _with_whole_names(predictor, [entry.example.text for entry in batch], spans)
        examples = [_piece(entry, span) for entry, own in zip(batch, spans, strict=True) for span in own]
        predictions, newly_cut = predictor.predict_and_count_cut(examples)
        total, cut, pieces = total + len(batch), cut + newly_cut, iter(predictions)
        for entry, own in zip(batch, spans, strict=True):
            given, found = entry.example.without_labels().to_json(), _join(own, list(islice(pieces, len(own))))
            yield Result(entry, cast(Prediction, given | found | given), own)  # Its own text, and first.
    if cut:
        shortest = min((item.encoder.preprocessor for item in predictor.members), key=lambda own: own.spec.max_length)
        warn(f"{cut} of {total} texts were cut at {shortest.limit}.")
