"""Where each token lies in its text, for a tokenizer that does not say.

Tokens spell the text as the tokenizer normalised it. A character alone, once tokenised, shows how many letters of that
spelling are its own: none if it is dropped, and several if it becomes bytes or is decomposed.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import lru_cache

import regex

from .offsets import BARE_MARKS
from .words import Span

_CHARACTER = regex.compile(r".\p{M}*", regex.DOTALL)  # With its accents, which a normaliser may join to it.
_NO_MARKS = dict.fromkeys(map(ord, (*BARE_MARKS, " ")))
_LONGEST_KNOWN = 128  # Characters. WordPiece takes a word of over 100 for unknown.


class OffsetFinder:
    def __init__(self, spell: Callable[[str], list[str]], unknown: str, prefix: str) -> None:
        """`spell` gives a text's tokens. `prefix` marks those that go on with a word."""
        self._spell, self._unknown, self._prefix = spell, unknown, prefix
        self._count_letters = lru_cache(2**16)(lambda character: sum(map(self._length, spell(character))))

    def _length(self, token: str) -> int:
        return 1 if token == self._unknown else len(token.removeprefix(self._prefix).translate(_NO_MARKS))

    def _end_of_unknown(self, text: str, letters: Sequence[Span], first: int) -> int:
        """The letter after the longest run from `first` on that is one unknown token."""
        start, found = letters[first][0], 0
        for at in range(first, len(letters)):
            end = letters[at][1]
            if [token for token in self._spell(text[start:end]) if self._length(token)] == [self._unknown]:
                found = end
            elif found or end - start > _LONGEST_KNOWN:
                break
        return max(first + 1, bisect_left(letters, (found, found)))

    def find(self, text: str, tokens: Sequence[str]) -> list[Span]:
        """`tokens` are those of the whole text, with no special tokens around them."""
        letters = [item.span() for item in _CHARACTER.finditer(text) for _ in range(self._count_letters(item[0]))]
        offsets, at = [], 0
        for token in tokens:
            if at >= len(letters):
                offsets.append((len(text), len(text)))
                continue
            end = self._end_of_unknown(text, letters, at) if token == self._unknown else at + self._length(token)
            start = letters[at][0]
            offsets.append((start, letters[min(end, len(letters)) - 1][1] if end > at else start))
            at = end
        return offsets
