"""Predictions for any number of rows, with only a batch in memory, and for documents sentence by sentence."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import cast

from acclimate._data.examples import Example, Prediction
from acclimate._data.outputs import Result
from acclimate._data.parts import Entry
from acclimate._data.sentences import Span
from acclimate._errors import warn
from acclimate._inference.ensemble import EXAMPLES_AT_ONCE, predict
from acclimate._inference.member import Member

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


def _spans(entry: Entry, member: Member) -> list[Span]:
    """What the model sees at once. A row of a table or corpus stays whole, as in training, or as in `pipeline`."""
    text = entry.example.text
    if entry.skip:
        return [(0, 0)]
    return member.task.split_document(text) if entry.running and not member.own_tags else [(0, len(text))]


def _piece(entry: Entry, span: Span) -> Example:
    """A row that is no example, such as a table's totals, keeps its place and gets no prediction."""
    example = entry.example
    return Example("") if entry.skip else replace(example, text=example.text[slice(*span)])


def stream_predictions(members: Sequence[Member], entries: Iterable[Entry]) -> Iterator[Result]:
    """One result for each entry, in order, with trigger offsets into its whole text."""
    task, total, cut = members[0].task, 0, 0
    for batch in _batches(entries):
        spans = [_spans(entry, members[0]) for entry in batch]
        examples = [_piece(entry, span) for entry, own in zip(batch, spans, strict=True) for span in own]
        predictions, newly_cut = predict(members, examples)
        total, cut = total + len(batch), cut + newly_cut
        pieces = iter(predictions)
        for entry, own in zip(batch, spans, strict=True):
            given, found = (
                entry.example.without_labels().to_json(),
                task.join_document(own, list(islice(pieces, len(own)))),
            )
            yield Result(entry, cast(Prediction, given | found | given), own)  # Its own text, and first.
    if cut:
        shortest = min((member.task for member in members), key=lambda own: own.max_length)
        warn(f"{cut} of {total} texts were cut at {shortest.limit}.")
