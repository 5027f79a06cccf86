"""Event triggers: the unit is a word, and a sentence is encoded once for all its words."""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, Any

from torch import Tensor

from acclimate._data.examples import Example, count_labels
from acclimate._tasks.base import Task
from acclimate._tasks.batch import NO_LABEL, Row, Tokens
from acclimate._tasks.words import Span, group_tags, split_windows, split_words, tag_words

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase


def _spellings(text: str, words: Sequence[Span]) -> list[str]:
    """Words with the space before them, which byte-level tokenizers treat as part of the word."""
    return [" " * (start > 0 and text[start - 1].isspace()) + text[start:end] for start, end in words]


class EventTask(Task):
    first_label_group = 1
    usual_epochs = 2  # Triggers are rare, so each pass teaches less.
    shot_epochs = 10
    shot_rate_factor = 1.0
    usual_drift = 0.0  # Domains truly differ in how dense their triggers are.
    replay_share = 0.25
    reversal_strength = 0.01  # Any stronger, and the domains are made alike by erasing triggers.

    def __init__(self, labels: Sequence[str], tokenizer: "PreTrainedTokenizerBase", max_length: int) -> None:
        super().__init__(labels, tokenizer, max_length)
        self.tag_groups = [(tag + 1) // 2 for tag in range(2 * len(labels) + 1)]
        probe = tokenizer("a", return_special_tokens_mask=True)
        special = probe["special_tokens_mask"]
        self._prefix = probe["input_ids"][: special.index(0)]
        self._suffix = probe["input_ids"][len(special) - special[::-1].index(0) :]
        self._budget = max_length - len(self._prefix) - len(self._suffix)

    @property
    def logit_offset(self) -> tuple[float, ...]:
        # F1 is highest when a word counts as a trigger from a probability of F1 / 2 up. Halving the odds of
        # "no trigger" puts that threshold at 1/3, which suits an F1 near 2/3.
        return (-math.log(2), *[0.0] * (self.tag_count - 1))

    def _subwords(self, spellings: set[str]) -> dict[str, list[int]]:
        if not spellings:
            return {}
        ordered = list(spellings)
        encoded = self.tokenizer(ordered, add_special_tokens=False, truncation=True, max_length=self._budget // 2)
        # A word the tokenizer drops, such as a zero-width space, still needs a token to be a unit.
        unknown = [int(self.tokenizer.unk_token_id or 0)]
        return {spelling: ids or unknown for spelling, ids in zip(ordered, encoded["input_ids"], strict=True)}

    def _windows(self, index: int, example: Example, words: list[Span], pieces: list[list[int]]) -> Iterator[Row]:
        tags = [NO_LABEL] * len(words) if example.events is None else tag_words(words, example.events, self.labels)[0]
        sizes = [len(piece) for piece in pieces]
        for seen, owned in split_windows(sizes, self._budget):
            ids = [*self._prefix, *(token for word in seen for token in pieces[word]), *self._suffix]
            starts = list(accumulate((sizes[word] for word in seen), initial=len(self._prefix)))
            positions = tuple(starts[word - seen.start] for word in owned)
            yield Row((Tokens(ids),), index, tuple(tags[word] for word in owned), positions, example.domain)

    def encode(self, examples: Sequence[Example]) -> list[Row]:
        words = [split_words(example.text) for example in examples]
        spellings = [_spellings(example.text, spans) for example, spans in zip(examples, words, strict=True)]
        subwords = self._subwords({spelling for sentence in spellings for spelling in sentence})
        return [
            row
            for index, example in enumerate(examples)
            for row in self._windows(index, example, words[index], [subwords[word] for word in spellings[index]])
        ]

    def decode(self, example: Example, probabilities: Tensor) -> dict[str, Any]:
        # Tags from all of an example's windows are read as one sequence, so a trigger may cross a window's edge.
        words = split_words(example.text)
        scores, tags = probabilities.max(-1)
        events = [
            {
                "start": words[first][0],
                "end": words[last][1],
                "type": self.labels[kind],
                "score": scores[first : last + 1].mean().item(),
            }
            for first, last, kind in group_tags(tags.tolist())
        ]
        return {"events": events}

    def count_unreachable(self, examples: Sequence[Example]) -> int:
        types = list(count_labels(examples))
        return sum(tag_words(split_words(item.text), item.events, types)[1] for item in examples if item.events)
