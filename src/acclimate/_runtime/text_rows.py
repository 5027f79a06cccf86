"""Rows for texts and pairs, where each example is one unit."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from .clipping import clip, clip_pair
from .examples import Example
from .preprocessing import TEXTS_AT_ONCE, Encoding, Preprocessor
from .rows import Row, Tokens

_View = list[tuple[Tokens, bool]]  # Each text or joined pair, and whether it was cut.


def _second_text_start(special: list[int]) -> int:
    """Just after the separator. Token types would not do: RoBERTa and DistilBERT have none."""
    return special.index(1, 1) + 1 if 1 in special[1:] else len(special) // 2


class TextPreprocessor(Preprocessor):
    def _bare(self, text: str) -> Encoding:
        return self.tokenizer.encode([text], framed=False, special_tokens=self.spec.special_tokens)[0]

    def _count(self, text: str) -> int:
        return len(self._bare(text).ids)

    def _clip(self, *columns: list[str]) -> tuple[list[str], ...]:
        tokens, from_end = self.spec.max_length, self.tokenizer.truncates_left
        if len(columns) == 1:
            return ([clip(text, tokens, self._count, from_end=from_end) for text in columns[0]],)
        texts, others = columns
        pairs = [clip_pair(*pair, tokens, self._count, from_end=from_end) for pair in zip(texts, others, strict=True)]
        return [first for first, _ in pairs], [second for _, second in pairs]

    def _tokens(self, encoding: Encoding, *, joined: bool) -> Tokens:
        ids = encoding.ids or [self.tokenizer.unknown_id]  # A tokenizer may add no special token to an empty text.
        if not joined:
            return Tokens(ids)
        types = encoding.type_ids if self.tokenizer.has_types else None
        return Tokens(ids, types, _second_text_start(encoding.special_tokens_mask))

    def _tokenize(self, *columns: list[str]) -> _View:
        """A joined pair has the prompt once, at its start."""
        columns = self._clip([self.spec.prompt + text for text in columns[0]], *columns[1:])
        longest, special = self.spec.max_length, self.spec.special_tokens
        encodings = self.tokenizer.encode(*columns, max_length=longest, special_tokens=special)
        tokens, cut = [self._tokens(item, joined=len(columns) == 2) for item in encodings], set()
        if full := [index for index, item in enumerate(tokens) if len(item.ids) == longest]:
            again = ([column[index] for index in full] for column in columns)
            longer = self.tokenizer.encode(*again, max_length=longest + 1, special_tokens=special)
            cut = {index for index, item in zip(full, longer, strict=True) if len(item.ids) > longest}
        return [(item, index in cut) for index, item in enumerate(tokens)]

    def _views(self, examples: Sequence[Example]) -> list[_View]:
        return [self._tokenize([example.text for example in examples])]

    def _in_windows(self, row: Row, text: str, room: int) -> Row:
        """Each window is read as a text of its own, with the prompt. `room` is the tokens that this leaves."""
        windows = self.spec.windows
        text = clip(text, windows * room, self._count)
        starts = [start for start, _ in self._bare(text).offsets[room::room]]
        parts = [text[start:end].strip() for start, end in pairwise([0, *starts, len(text)])]
        first, *later = (tokens for tokens, _ in self._tokenize(parts[:windows]))
        return replace(row, views=(first,), later=tuple(later), cut=len(parts) > windows)

    def rows(self, examples: Sequence[Example]) -> list[Row]:
        rows: list[Row] = []
        for start in range(0, len(examples), TEXTS_AT_ONCE):
            for views in zip(*self._views(examples[start : start + TEXTS_AT_ONCE]), strict=True):
                tokens, cuts = zip(*views, strict=True)
                rows.append(Row(tokens, len(rows), cut=any(cuts)))
        if self.spec.windows == 1:
            return rows
        room = self.spec.max_length - len(self.tokenizer.encode([""])[0].ids) - self._count(self.spec.prompt.rstrip())
        return [self._in_windows(row, examples[row.example].text, room) if row.cut else row for row in rows]


class PairPreprocessor(TextPreprocessor):
    def _views(self, examples: Sequence[Example]) -> list[_View]:
        texts, others = [example.text for example in examples], [example.text_pair or "" for example in examples]
        if self.spec.joins_pairs:
            return [self._tokenize(texts, others)]
        return [self._tokenize(texts), self._tokenize(others)]
