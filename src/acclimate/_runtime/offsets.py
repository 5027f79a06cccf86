"""Finding each word's token in a sentence that was tokenised whole."""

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


def place_words(words: Sequence[Span], tokens: Sequence[Token], unknown: int) -> tuple[list[int], list[int]]:
    """The ids, and each word's place among them: the first token that holds any of its characters.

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
        places.append(len(ids))
        if at == len(tokens) or tokens[at].start >= end:
            ids.append(unknown)
    return ids + [token.id for token in tokens[at:]], places
