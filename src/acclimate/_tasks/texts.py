"""Classify and match: the unit is a whole text or pair."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from torch import Tensor

from acclimate._data.examples import Example
from acclimate._tasks.base import TEXTS_AT_ONCE, Task
from acclimate._tasks.batch import NO_LABEL, Row, Tokens
from acclimate._tasks.clipping import clip, clip_pair

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

_WORD_BREAK = re.compile(r"[_.-]+|(?<=[a-z])(?=[A-Z])")


def _second_text_start(special: list[int]) -> int:
    """Just after the separator. Token types would not do: RoBERTa and DistilBERT have none."""
    return special.index(1, 1) + 1 if 1 in special[1:] else len(special) // 2


class TextTask(Task):
    unit = "text"

    def _read_bare(self, text: str) -> Any:
        options = {"add_special_tokens": False, "split_special_tokens": not self.special_tokens, "verbose": False}
        return self.tokenize([text], truncation=False, **options)

    def _count(self, text: str) -> int:
        return len(self._read_bare(text)["input_ids"][0])

    def _clip(self, *columns: list[str]) -> tuple[list[str], ...]:
        tokens, from_end = self.max_length, self.tokenizer.truncation_side == "left"
        if len(columns) == 1:
            return ([clip(text, tokens, self._count, from_end=from_end) for text in columns[0]],)
        texts, others = columns
        pairs = [clip_pair(*pair, tokens, self._count, from_end=from_end) for pair in zip(texts, others, strict=True)]
        return [first for first, _ in pairs], [second for _, second in pairs]

    def _tokenize(self, *columns: list[str]) -> list[tuple[Tokens, bool]]:
        """Each text or pair as tokens, and whether it was cut. A joined pair has the prompt once, at its start."""
        columns = self._clip([self.prompt + text for text in columns[0]], *columns[1:])

        def run(max_length: int, *texts: list[str]) -> Any:
            options = {"split_special_tokens": not self.special_tokens, "return_special_tokens_mask": True}
            return self.tokenize(*texts, max_length=max_length, **options)

        encoded = run(self.max_length, *columns)
        ids = encoded["input_ids"]
        cut = set()
        if full := [index for index, item in enumerate(ids) if len(item) == self.max_length]:
            longer = run(self.max_length + 1, *([column[index] for index in full] for column in columns))["input_ids"]
            cut = {index for index, item in zip(full, longer, strict=True) if len(item) > self.max_length}
        blank = [self.unknown_id]  # For a tokenizer that adds no special token to an empty text.
        tokens = [Tokens(item or blank) for item in ids]
        if len(columns) == 2:
            types = encoded.get("token_type_ids") or [None] * len(ids)
            seconds = map(_second_text_start, encoded["special_tokens_mask"])
            tokens = [Tokens(*parts) for parts in zip((item.ids for item in tokens), types, seconds, strict=True)]
        return [(item, index in cut) for index, item in enumerate(tokens)]

    def _views(self, examples: Sequence[Example]) -> list[list[tuple[Tokens, bool]]]:
        return [self._tokenize([example.text for example in examples])]

    @property
    def window_room(self) -> int:
        """The tokens of a text that fit in one window, beside the prompt and the special tokens."""
        return self.max_length - int(self.tokenizer.num_special_tokens_to_add()) - self._count(self.prompt.rstrip())

    def _in_windows(self, row: Row, text: str) -> Row:
        """Each window is read as a text of its own, with the prompt."""
        room = self.window_room
        text = clip(text, self.windows * room, self._count)
        starts = [start for start, _ in self._read_bare(text).encodings[0].offsets[room::room]]
        parts = [text[start:end].strip() for start, end in pairwise([0, *starts, len(text)])]
        first, *later = (tokens for tokens, _ in self._tokenize(parts[: self.windows]))
        return replace(row, views=(first,), later=tuple(later), cut=len(parts) > self.windows)

    def encode(self, examples: Sequence[Example]) -> list[Row]:
        tags: dict[str | None, int] = {label: index for index, label in enumerate(self.labels)}
        rows: list[Row] = []
        for start in range(0, len(examples), TEXTS_AT_ONCE):
            some = examples[start : start + TEXTS_AT_ONCE]
            for example, views in zip(some, zip(*self._views(some), strict=True), strict=True):
                tokens, cuts = zip(*views, strict=True)
                label = tags.get(example.label, NO_LABEL)
                rows.append(Row(tokens, len(rows), (label,), domain=example.domain, cut=any(cuts)))
        if self.windows > 1:
            return [self._in_windows(row, examples[row.example].text) if row.cut else row for row in rows]
        return rows

    def name_examples(self) -> list[Example]:
        spoken = {label: _WORD_BREAK.sub(" ", label).strip() for label in self.labels}
        return [Example(text, label=label) for label, text in spoken.items() if any(map(str.isalpha, text))]

    def decode(self, example: Example, probabilities: Tensor) -> dict[str, Any]:
        if example.empty:
            return {"label": None, "score": None, "scores": {}}
        scores = dict(zip(self.labels, probabilities[0].tolist(), strict=True))
        label = max(scores, key=scores.__getitem__)
        return {"label": label, "score": scores[label], "scores": scores}


class PairTask(TextTask):
    unit = "pair"
    mask_share = 0.0  # The label may rest on one word that the two texts share.
    usual_drift = 0.25  # A pair's score rests on how alike its texts are, which differs much between domains.
    reversal_strength = 0.1

    def __init__(
        self, labels: Sequence[str], tokenizer: "PreTrainedTokenizerBase", max_length: int, architecture: str
    ) -> None:
        super().__init__(labels, tokenizer, max_length, architecture)
        self._joined = architecture == "cross-encoder"

    def name_examples(self) -> list[Example]:
        return []

    def _views(self, examples: Sequence[Example]) -> list[list[tuple[Tokens, bool]]]:
        texts, others = [example.text for example in examples], [example.text_pair or "" for example in examples]
        return [self._tokenize(texts, others)] if self._joined else [self._tokenize(texts), self._tokenize(others)]


class SequenceTask(TextTask):
    """Only in the first release's pickles, where it stood for both tasks."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__class__ = PairTask if state["_pairs"] else TextTask  # type: ignore[assignment]
