"""A transformers tagger that nothing has changed, read as `pipeline(..., aggregation_strategy="first")` reads it.

That has its own words, tags and way of joining them. The spans that it finds are then put on the task's words.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from acclimate._encoders.encoder import NetworkEncoder
from acclimate._encoders.tag_names import bio_shares, continues
from acclimate._runtime.encoder import Head
from acclimate._runtime.examples import Example
from acclimate._runtime.offsets import BARE_MARKS
from acclimate._runtime.predictor import Member, Scores
from acclimate._runtime.rows import Row
from acclimate._runtime.tasks import SpanTask, Task
from acclimate._runtime.word_rows import WordPreprocessor
from acclimate._runtime.words import OUTSIDE, Span

_BEHIND = 0.999  # The most that another tag may have of the chosen one's probability.


class _Word(NamedTuple):
    place: int  # Of its first token.
    start: int
    end: int


def _read_words(encoder: NetworkEncoder, text: str) -> tuple[list[int], list[_Word]]:
    """The tokens and the words. Only WordPiece marks where a word goes on: for other tokenizers it ends at a space."""
    (found,) = encoder.tokenizer.encode([text], special_tokens=not encoder.tokenizer.pretrained.split_special_tokens)
    marked = getattr(encoder.tokenizer.pretrained.backend_tokenizer.model, "continuing_subword_prefix", None)
    ids, words = list[int](), list[_Word]()
    tokens = zip(found.ids, found.tokens, found.offsets, found.special_tokens_mask, strict=True)
    for token, spelling, (start, end), special in tokens:
        if special:
            continue
        goes_on = len(spelling) != end - start if marked else start > 0 and " " not in text[start - 1 : start + 1]
        if goes_on and words and token != encoder.tokenizer.pretrained.unk_token_id:
            words[-1] = words[-1]._replace(end=end)
        else:
            words.append(_Word(len(ids), start, start if spelling in BARE_MARKS else end))
        ids.append(token)
    return ids, words


@torch.no_grad()
def own_probabilities(encoder: NetworkEncoder, head: Head, rows: Sequence[Row], count: int) -> Tensor:
    """[units, count], of the tagger's own outputs. Those that are not BIO are the first layer of its `own_head`."""
    states, network = encoder.states(rows), encoder.network
    if not network.shape.own_head:
        return torch.from_numpy(head.logits(states.numpy()))[:, :count].softmax(-1)
    layer = network.get_submodule("own_head.0")
    return layer(states[:, : layer.get_parameter("weight").shape[1]].to(network.device)).softmax(-1).cpu()


def _groups(names: Sequence[str]) -> Iterator[range]:
    first = 0
    for at in range(1, len(names) + 1):
        if at == len(names) or not continues(names[at], names[at - 1]):
            yield range(first, at)
            first = at


def _on_units(
    units: Sequence[Span], words: Sequence[_Word], own: Tensor, names: Sequence[str], shares: Tensor
) -> Tensor:
    """BIO probabilities [units, tags] that decode to the spans and scores of the words' `own` [words, names]."""
    starts, ends = [start for start, _ in units], [end for _, end in units]
    covered = [range(bisect_right(ends, word.start), bisect_left(starts, word.end)) for word in words]
    (scores, best), bio = own.max(-1), own @ shares.T
    found, chosen = torch.zeros(len(units), len(shares)), torch.full((len(units),), OUTSIDE)
    found[:, OUTSIDE] = 1  # For what the tokenizer drops.
    for some, values in zip(covered, bio, strict=True):
        found[some.start : some.stop] = values
    sure, tags = found[:, OUTSIDE].clone(), shares.argmax(0)[best].tolist()
    for group in _groups([names[at] for at in best.tolist()]):
        first, stop, tag = covered[group[0]].start, covered[group[-1]].stop, tags[group[0]]
        if tag != OUTSIDE and first < stop:
            inside = tag + tag % 2
            follows_alike = first > 0 and int(chosen[first - 1]) in (inside - 1, inside)
            chosen[first:stop], sure[first:stop] = inside, scores[group.start : group.stop].mean()
            chosen[first] = inside - 1 if follows_alike else tag
    others = found.scatter(1, chosen[:, None], 0)
    others *= ((1 - sure) / others.sum(-1).clamp(min=1e-30))[:, None]
    return torch.minimum(others, _BEHIND * sure[:, None]).scatter(1, chosen[:, None], sure[:, None])


@dataclass(frozen=True, eq=False)
class OwnTagger(Member[NetworkEncoder]):
    """With any other head it is a plain member."""

    names: tuple[str, ...] = ()  # Of the tagger's own outputs.
    reads_documents = True

    def score(self, task: Task, examples: Sequence[Example]) -> Scores:
        encoder, windows, names = self.encoder, self.encoder.preprocessor, self.names
        assert isinstance(task, SpanTask)
        assert isinstance(windows, WordPreprocessor)
        read = [_read_words(encoder, example.text) for example in examples]
        rows = [
            row
            for index, (ids, words) in enumerate(read)
            for row in windows.window_rows(index, windows.token_windows(ids, [(at, at + 1) for at, _, _ in words]))
        ]
        by_example = own_probabilities(encoder, self.head, rows, len(names)).split([len(words) for _, words in read])
        shares = bio_shares(names)
        shares = torch.cat([shares, torch.zeros(task.tag_count - len(shares), len(names))])  # For types added since.
        found = [
            _on_units(task.words(example.text), words, own, names, shares)
            for example, (_, words), own in zip(examples, read, by_example, strict=True)
        ]
        return Scores(torch.cat([torch.empty(0, task.tag_count), *found]).numpy(), 0)
