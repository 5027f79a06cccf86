"""Cutting a document into sentences, by offsets, so that nothing in the text changes."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

from acclimate._runtime.examples import Example, Trigger

Span = tuple[int, int]
_AT_ONCE = 4000  # Characters. The splitter's time grows with the square of its input.
_LINE_END = r"(?:\r\n|\r(?!\n)|\n)"
_LINE = re.compile(_LINE_END)
_PARAGRAPH = re.compile(rf"{_LINE_END}[ \t]*{_LINE_END}")


def _is_wrapped(text: str) -> bool:
    """Whether lines break in mid-sentence, as in mail and newswire."""
    pairs = [pair for pair in pairwise(line.strip() for line in _LINE.split(text)) if all(pair)]
    broken = sum(first[-1] not in ".!?\"'" and second[0].islower() for first, second in pairs)
    return broken > 0.2 * len(pairs)


def _breaks(text: str) -> re.Pattern[str]:
    """What always ends a sentence in this text."""
    return _PARAGRAPH if _is_wrapped(text) else _LINE


def _cuts_within(text: str, start: int, end: int) -> Iterator[int]:
    from sentencex import get_sentence_boundaries

    while start < end:
        stop = min(start + _AT_ONCE, end)
        piece = text[start:stop].replace("\r", " ").replace("\n", " ")
        cuts = [start + found["start_index"] for found in get_sentence_boundaries("en", piece)]
        cuts = [cut for cut in cuts if start < cut < stop]
        yield from cuts
        start = cuts[-1] if cuts and stop < end else stop


def split_sentences(text: str, keep: Iterable[Trigger] = ()) -> list[Span]:
    """Spans that hold all but the white space between sentences. No trigger of `keep` is cut."""
    breaks = _breaks(text).finditer(text)
    cuts = {0, len(text)}
    for start, end in pairwise([0, *(found.end() for found in breaks), len(text)]):
        cuts.update([start, *_cuts_within(text, start, end)])
    triggers = sorted(keep)
    starts = [trigger.start for trigger in triggers]
    reach = [0, *accumulate((trigger.end for trigger in triggers), max)]
    spans = []
    for start, end in pairwise(sorted(cut for cut in cuts if reach[bisect_left(starts, cut)] <= cut)):
        piece = text[start:end]
        first, last = end - len(piece.lstrip()), start + len(piece.rstrip())
        before, within = bisect_left(starts, start), bisect_left(starts, end)
        if within > before:  # A trigger may begin or end with white space.
            first, last = min(first, starts[before]), max(last, reach[within])
        if first < last:
            spans.append((first, last))
    return spans


def doubtful_runs(text: str, sentences: Sequence[Span]) -> list[Span]:
    """Runs of sentences that may be one: each cut follows a capitalised word, as it does in "Intl. Paper Group"."""
    runs, breaks = list[Span](), _breaks(text)
    for (start, end), (following, last) in pairwise(sentences):
        word = text[start:end].rsplit(maxsplit=1)[-1]
        if word[-1] in ".!?" and word != word.lower() and not breaks.search(text, end, following):
            runs.append((runs.pop()[0] if runs and runs[-1][1] == end else start, last))
    return runs


def sentences_of(document: Example) -> Iterator[Example]:
    """A document's sentences, each with its own triggers and line."""
    triggers = sorted(set(document.events or ()))
    starts = [trigger.start for trigger in triggers]
    line, counted = document.line, 0
    for start, end in split_sentences(document.text, triggers):
        own = triggers[bisect_left(starts, start) : bisect_left(starts, end)]
        events = tuple(Trigger(first - start, last - start, kind) for first, last, kind in own)
        if line is not None:
            line, counted = line + len(_LINE.findall(document.text, counted, start)), start
        yield replace(
            document, text=document.text[start:end], events=None if document.events is None else events, line=line
        )
