"""Finding each word's tokens in a sentence that was tokenised whole."""

from collections.abc import Sequence
from typing import NamedTuple

from .words import Span

# The mark of a word's start, in SentencePiece and in byte-level BPE. Alone, it may claim the word's first character.
BARE_MARKS = ("▁", "Ġ")


class Token(NamedTuple):
    id: int
    spelling: str
    start: int
    end: int


def place_words(words: Sequence[Span], tokens: Sequence[Token], unknown: int) -> tuple[list[int], list[Span]]:
    """The ids, and each word's range among them, from the first token that holds any of its characters to the last.

    Words may share a token. One that the tokenizer drops, such as a zero-width space, gets an `unknown` of its own.
    """
    ids: list[int] = []
    places, at = [], 0
    for start, end in words:
        while at < len(tokens) and (token := tokens[at]).start < end:
            if token.spelling not in BARE_MARKS and max(start, token.start) < token.end:
                break
            ids.append(token.id)
            at += 1
        stop = at
        while stop < len(tokens) and tokens[stop].start < end:
            stop += 1
        places.append((len(ids), len(ids) + max(stop - at, 1)))
        if stop == at:
            ids.append(unknown)
    return ids + [token.id for token in tokens[at:]], places
