"""Event triggers: the unit is a word, and a sentence is encoded once for all its words."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from acclimate._data.examples import Example, Prediction, count_labels
from acclimate._data.sentences import split_sentences
from acclimate._evaluation.scoring import SpanScoring
from acclimate._report.terms import Terms
from acclimate._tasks.base import TEXTS_AT_ONCE, SourceSample, Task
from acclimate._tasks.batch import NO_LABEL, Row, Tokens
from acclimate._tasks.offsets import Token, place_words
from acclimate._tasks.words import Span, group_tags, split_windows, split_words, tag_words

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

_LEAST_DOUBT = 0.05  # A word with this probability of being a trigger, and not predicted as one, is in doubt.
_MOST_SPARED = 0.3  # Of the words that are not predicted as triggers.
_FLOOD = 4.0
_MOST_DENSER = 3.0  # The target's rate of triggers over the source's, as far as doubt is believed.
_THINNING = 6
_MANY_WORDS = 10_000


_Window = tuple[
    list[int], list[int]
]  # Some of a sentence's tokens, and the places among them of the words that it owns.


def _spellings(text: str, words: Sequence[Span]) -> list[str]:
    """Words with the space before them, which byte-level tokenizers treat as part of the word."""
    return [" " * (start > 0 and text[start - 1].isspace()) + text[start:end] for start, end in words]


class EventTask(Task):
    unit = "word"
    field = "events"
    terms = Terms("type", "types", "Shares of the types among spans", ("no span",), "unreachable spans")
    scoring = SpanScoring()
    usual_epochs = 2  # Triggers are rare, so each pass teaches less.
    shot_epochs = 10
    shot_rate_factor = 1.0
    usual_drift = 0.0  # Domains truly differ in how dense their triggers are.
    replay_share = 0.25
    reversal_strength = 0.01  # Any stronger, and the domains are made alike by erasing triggers.
    shot_weight = 0.5
    probe_rounds = 0  # On words it does harm more often than good, and no signal tells which.
    averages_with_baseline = False  # One that misses the target's triggers lowers the squared error, and the F1 too.

    def __init__(
        self, labels: Sequence[str], tokenizer: "PreTrainedTokenizerBase", max_length: int, architecture: str
    ) -> None:
        super().__init__(labels, tokenizer, max_length, architecture)
        self.tag_groups = [(tag + 1) // 2 for tag in range(2 * len(labels) + 1)]
        probe = self.tokenize(["a"], truncation=False, return_special_tokens_mask=True)
        (ids,), (special,) = probe["input_ids"], probe["special_tokens_mask"]
        self._prefix = ids[: special.index(0)]
        self._suffix = ids[len(special) - special[::-1].index(0) :]
        self._budget = max_length - len(self._prefix) - len(self._suffix)

    def set_prompt(self, prompt: str) -> None:
        super().set_prompt(prompt)
        (ids,) = self.tokenize([prompt.rstrip()], truncation=False, add_special_tokens=False)["input_ids"]
        self._prefix = [*self._prefix, *ids]
        self._budget -= len(ids)

    @property
    def frame(self) -> tuple[list[int], list[int]]:
        """The tokens before and after each window."""
        return self._prefix, self._suffix

    @property
    def reserved_ids(self) -> set[int]:
        """The special tokens that no text may give. A Unigram model finds them even when told to split them."""
        tokenizer = self.tokenizer
        roles = ("bos", "eos", "cls", "sep", "pad", "mask")
        return {getattr(tokenizer, f"{role}_token_id") for role in roles} - {None, tokenizer.unk_token_id}

    @property
    def logit_offset(self) -> tuple[float, ...]:
        # F1 is highest when a word counts as a trigger from a probability of F1 / 2 up. Halving the odds of
        # "no trigger" puts that threshold at 1/3, which suits an F1 near 2/3.
        return (-math.log(2), *[0.0] * (self.tag_count - 1))

    def describe_collapse(self, predicted: Sequence[str], units: int) -> str | None:
        return None if predicted else "predicts no spans"

    def describe_flood(self, now: Tensor, before: Tensor, least: float) -> str | None:
        found, usual = 1 - float(now[0]), 1 - float(before[0])
        return (
            f"spans rose from {usual:.1%} of the words to {found:.1%}" if found > _FLOOD * max(usual, least) else None
        )

    def _odds_of_trigger(self, logits: Tensor) -> Tensor:
        """[units]: by how much the likeliest trigger tag beats "no trigger" in decoding."""
        shifted = logits + torch.tensor(self.logit_offset)
        return shifted[:, 1:].max(-1).values - shifted[:, 0]

    def _doubt(self, logits: Tensor) -> float:
        """Words in doubt for each predicted trigger. Above 1, the model likely misses the target's triggers."""
        found = self._odds_of_trigger(logits) > 0
        doubted = ~found & (logits.softmax(-1)[:, 0] < 1 - _LEAST_DOUBT)
        return float(doubted.sum() / found.sum().clamp(min=1))

    def pseudo_labels(self, logits: Tensor, share: float) -> Tensor:
        """Words that only just miss being triggers get NO_LABEL: for each trigger, the square of the doubt."""
        tags = (logits + torch.tensor(self.logit_offset)).argmax(-1)
        found = int((tags > 0).sum())
        spared = min(round(found * self._doubt(logits) ** 2), int(_MOST_SPARED * (len(tags) - found)))
        nearest = self._odds_of_trigger(logits).masked_fill(tags > 0, -math.inf).topk(spared).indices
        return tags.index_fill(0, nearest, NO_LABEL)

    def balance(self, tags: Tensor) -> Tensor:
        """Words outside a span count a sixth, which leans toward recall. Of many, five in six are left out instead."""
        outside = tags == 0
        if len(tags) < _MANY_WORDS:
            return torch.where(outside, 1 / _THINNING, 1.0)
        return (~outside | (outside.cumsum(0) % _THINNING == 0)).float()

    def share_offsets(self, shares: Tensor) -> Tensor:
        return torch.zeros(self.tag_count)

    def label_ceiling(self, logits: Tensor, tags: Tensor) -> float | None:
        # Learning from noise makes a model bolder. Its triggers may grow only as far as its doubt calls for.
        return float((tags > 0).float().mean()) * max(1, self._doubt(logits) ** 2)

    def likely_shares(self, logits: Tensor, source: Tensor, sample: SourceSample) -> Tensor:
        """A shift hides triggers, so the source's rate is the floor, and the model's doubt may raise it."""
        usual, found = 1 - float(source[0]), float((self._odds_of_trigger(logits) > 0).float().mean())
        doubt = self._doubt(logits) / max(1, self._doubt(sample.logits))  # A weak model doubts the source too.
        rate = max(usual, min(found * doubt**2, _MOST_DENSER * usual, _MOST_SPARED))
        return torch.cat([source.new_tensor([1 - rate]), source[1:] * rate / max(usual, 1e-8)])

    def hold_labels(self, logits: Tensor, ceiling: float) -> Tensor:
        odds = self._odds_of_trigger(logits).sort(descending=True).values
        offsets, allowed = torch.zeros(self.tag_count), math.ceil(ceiling * len(odds))
        if allowed < len(odds):
            offsets[0] = odds[allowed].clamp(min=0)
        return offsets

    def _subwords(self, spellings: set[str]) -> dict[str, list[int]]:
        if not spellings:
            return {}
        ordered = list(spellings)
        encoded = self.tokenize(ordered, add_special_tokens=False, max_length=self._budget // 2)
        # A word the tokenizer drops, such as a zero-width space, still needs a token to be a unit.
        unknown = [self.unknown_id]
        return {spelling: ids or unknown for spelling, ids in zip(ordered, encoded["input_ids"], strict=True)}

    def _word_windows(self, pieces: list[list[int]]) -> Iterator[_Window]:
        sizes = [len(piece) for piece in pieces]
        for seen, owned in split_windows(sizes, self._budget):
            starts = list(accumulate((sizes[word] for word in seen), initial=0))
            yield [token for word in seen for token in pieces[word]], [starts[word - seen.start] for word in owned]

    def _word_by_word(self, texts: Sequence[str], words: Sequence[list[Span]]) -> Iterator[Iterator[_Window]]:
        """The way of the first release's models, and of a tokenizer that gives no offsets."""
        spellings = [_spellings(text, spans) for text, spans in zip(texts, words, strict=True)]
        subwords = self._subwords({spelling for sentence in spellings for spelling in sentence})
        return (self._word_windows([subwords[word] for word in sentence]) for sentence in spellings)

    def token_windows(self, ids: list[int], places: list[int]) -> Iterator[_Window]:
        for seen, owned in split_windows([1] * len(ids), self._budget):
            if own := places[bisect_left(places, owned.start) : bisect_left(places, owned.stop)]:
                yield ids[seen.start : seen.stop], [place - seen.start for place in own]

    def _tokens(self, text: str, encoding: Any, reserved: set[int]) -> Iterator[Token]:
        for token, spelling, (start, end) in zip(encoding.ids, encoding.tokens, encoding.offsets, strict=True):
            if token not in reserved:
                yield Token(token, spelling, start, end)
                continue
            for at in range(start, end):  # A "[SEP]" that a user wrote is text, so it is spelt out.
                letter = self.tokenizer.backend_tokenizer.token_to_id(text[at])
                yield Token(self.unknown_id if letter is None else letter, text[at], at, at + 1)

    def _whole(self, texts: Sequence[str], words: Sequence[list[Span]]) -> Iterator[Iterator[_Window]]:
        options = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
        reserved, unknown = self.reserved_ids, self.unknown_id
        for start in range(0, len(texts), TEXTS_AT_ONCE):
            some = slice(start, start + TEXTS_AT_ONCE)
            encodings = self.tokenize(texts[some], truncation=False, **options).encodings
            for text, spans, encoding in zip(texts[some], words[some], encodings, strict=True):
                yield self.token_windows(*place_words(spans, list(self._tokens(text, encoding, reserved)), unknown))

    def _rows(self, index: int, example: Example, words: list[Span], windows: Iterator[_Window]) -> Iterator[Row]:
        tags = [NO_LABEL] * len(words) if example.events is None else tag_words(words, example.events, self.labels)[0]
        return self.window_rows(index, tags, windows, example.domain)

    def window_rows(self, index: int, tags: list[int], windows: Iterator[_Window], domain: int = 0) -> Iterator[Row]:
        done = 0
        for ids, places in windows:
            tokens = Tokens([*self._prefix, *ids, *self._suffix])
            positions = tuple(len(self._prefix) + place for place in places)
            yield Row((tokens,), index, tuple(tags[done : done + len(places)]), positions, domain)
            done += len(places)

    def encode(self, examples: Sequence[Example]) -> list[Row]:
        texts = [example.text for example in examples]
        words = [split_words(text) for text in texts]
        windows = (self._whole if self.whole_sentences else self._word_by_word)(texts, words)
        return [
            row for index, own in enumerate(windows) for row in self._rows(index, examples[index], words[index], own)
        ]

    def for_decoding(self, probabilities: Tensor, rows: Sequence[Row]) -> Tensor:
        """Words that share a token get one tag, and each B would begin a trigger. So all but the first continue."""
        steps = (step for row in rows for step in pairwise((-1, *(row.positions or ()))))
        follows = torch.tensor([before == place for before, place in steps], dtype=torch.bool)
        mended, moved = probabilities.clone(), probabilities[:, 1::2] * follows.unsqueeze(1)
        mended[:, 1::2] -= moved
        mended[:, 2::2] += moved
        return mended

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

    def split_document(self, text: str) -> list[Span]:
        return split_sentences(text) or super().split_document(text)

    def join_document(self, spans: Sequence[Span], parts: Sequence[Prediction]) -> dict[str, Any]:
        found = ((start, event) for (start, _), part in zip(spans, parts, strict=True) for event in part["events"])
        return {"events": [{**event, "start": at + event["start"], "end": at + event["end"]} for at, event in found]}

    def count_unreachable(self, examples: Sequence[Example]) -> int:
        types = list(count_labels(examples))
        return sum(tag_words(split_words(item.text), item.events, types)[1] for item in examples if item.events)
