"""Rows for spans, where each word is a unit and a sentence is read once for all its words."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, pairwise

from .examples import Example
from .offsets import Token, place_words
from .preprocessing import TEXTS_AT_ONCE, Encoding, InputSpec, Preprocessor, Tokenizer
from .rows import NO_LABEL, Row, Tokens
from .words import Span, split_windows

# Some of a sentence's tokens, and the ranges among them of the words that they own.
_Windows = Iterator[tuple[list[int], list[Span]]]


def _spellings(text: str, words: Sequence[Span]) -> list[str]:
    """Words with the space before them, which byte-level tokenizers treat as part of the word."""
    return [" " * (start > 0 and text[start - 1].isspace()) + text[start:end] for start, end in words]


class WordPreprocessor(Preprocessor):
    def __init__(self, tokenizer: Tokenizer, spec: InputSpec, split: Callable[[str], list[Span]]) -> None:
        super().__init__(tokenizer, spec)
        (sample,) = tokenizer.encode(["a"])
        ids, special = sample.ids, sample.special_tokens_mask
        (prompt,) = tokenizer.encode([spec.prompt.rstrip()], framed=False, special_tokens=True)
        # The tokens before and after each window.
        self.prefix = [*ids[: special.index(0)], *prompt.ids]
        self.suffix = ids[len(special) - special[::-1].index(0) :]
        self._split, self._budget = split, spec.max_length - len(self.prefix) - len(self.suffix)

    def _subwords(self, spellings: list[str]) -> dict[str, list[int]]:
        encodings = self.tokenizer.encode(spellings, max_length=self._budget // 2, framed=False, special_tokens=True)
        # A word that the tokenizer drops, such as a zero-width space, still needs a token to be a unit.
        unknown = [self.tokenizer.unknown_id]
        return {spelling: item.ids or unknown for spelling, item in zip(spellings, encodings, strict=True)}

    def _word_windows(self, pieces: list[list[int]]) -> _Windows:
        sizes = [len(piece) for piece in pieces]
        for seen, owned in split_windows(sizes, self._budget):
            places = list(pairwise(accumulate((sizes[word] for word in seen), initial=0)))
            yield [token for word in seen for token in pieces[word]], [places[word - seen.start] for word in owned]

    def _word_by_word(self, texts: Sequence[str]) -> Iterator[_Windows]:
        """For a tokenizer that gives no offsets, and for stored models that were trained so."""
        spellings = [_spellings(text, self._split(text)) for text in texts]
        subwords = self._subwords(list({spelling for sentence in spellings for spelling in sentence}))
        return (self._word_windows([subwords[word] for word in sentence]) for sentence in spellings)

    def token_windows(self, ids: list[int], places: list[Span]) -> _Windows:
        firsts = [first for first, _ in places]
        for seen, owned in split_windows([1] * len(ids), self._budget):
            if own := places[bisect_left(firsts, owned.start) : bisect_left(firsts, owned.stop)]:
                within = [(first - seen.start, min(stop, seen.stop) - seen.start) for first, stop in own]
                yield ids[seen.start : seen.stop], within

    def _tokens(self, text: str, encoding: Encoding) -> Iterator[Token]:
        tokenizer = self.tokenizer
        for token, spelling, (start, end) in zip(encoding.ids, encoding.tokens, encoding.offsets, strict=True):
            if token not in tokenizer.reserved_ids:
                yield Token(token, spelling, start, end)
                continue
            for at in range(start, end):  # A "[SEP]" that a user wrote is text, so it is spelt out.
                letter = tokenizer.token_id(text[at])
                yield Token(tokenizer.unknown_id if letter is None else letter, text[at], at, at + 1)

    def _whole(self, texts: Sequence[str]) -> Iterator[_Windows]:
        for start in range(0, len(texts), TEXTS_AT_ONCE):
            some = texts[start : start + TEXTS_AT_ONCE]
            for text, encoding in zip(some, self.tokenizer.encode(some, framed=False), strict=True):
                tokens = list(self._tokens(text, encoding))
                yield self.token_windows(*place_words(self._split(text), tokens, self.tokenizer.unknown_id))

    def window_rows(self, example: int, windows: _Windows) -> Iterator[Row]:
        for ids, places in windows:
            positions = tuple(len(self.prefix) + first for first, _ in places)
            stops = tuple(len(self.prefix) + stop for _, stop in places) if self.spec.pools_words else ()
            tokens = Tokens([*self.prefix, *ids, *self.suffix])
            yield Row((tokens,), example, (NO_LABEL,) * len(places), positions, stops=stops)

    def rows(self, examples: Sequence[Example]) -> list[Row]:
        texts = [example.text for example in examples]
        windows = self._whole(texts) if self.spec.whole_sentences else self._word_by_word(texts)
        return [row for index, own in enumerate(windows) for row in self.window_rows(index, own)]
