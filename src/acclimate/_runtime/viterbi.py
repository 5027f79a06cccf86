"""Viterbi decoding of BIO tags. Tag 0 is outside any span; type k has B = 2k + 1 and I = 2k + 2."""

import math
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

_Floats: TypeAlias = NDArray[np.floating]
_Integers: TypeAlias = NDArray[np.int64]


def estimate_split_cost(tags: _Integers, lengths: _Integers) -> float:
    """Return -log P(a word begins a new span | it and the word before are both in spans), with add-one smoothing.

    `tags` [words] are those of labelled sentences laid end to end, and `lengths` [sentences] counts their words.
    """
    sentence = np.repeat(np.arange(len(lengths)), lengths)
    adjacent = (tags[:-1] > 0) & (tags[1:] > 0) & (sentence[:-1] == sentence[1:])
    splits = adjacent & (tags[1:] % 2 == 1)
    return math.log((adjacent.sum() + 2) / (splits.sum() + 1))


def _best_previous(totals: _Floats, split_cost: float) -> tuple[_Floats, _Integers]:
    """From the best paths' totals [sentences, tags], each next tag's best total so far, and the tag before it."""
    before_begin = totals - split_cost * (np.arange(totals.shape[1]) > 0)
    best, previous = np.empty_like(totals), np.empty(totals.shape, np.int64)
    best[:, 0], previous[:, 0] = totals.max(1), totals.argmax(1)
    best[:, 1::2], previous[:, 1::2] = before_begin.max(1, keepdims=True), before_begin.argmax(1, keepdims=True)
    begin, inside = totals[:, 1::2], totals[:, 2::2]
    best[:, 2::2], previous[:, 2::2] = np.maximum(begin, inside), np.arange(1, totals.shape[1], 2) + (inside > begin)
    return best, previous


def viterbi(scores: _Floats, lengths: _Integers, split_cost: float) -> _Integers:
    """Return the tags [words] with the highest total score, less `split_cost` for each B that follows a span.

    An I may only follow the B or I of its type. `scores` [words, tags] are logits or log probabilities of sentences
    laid end to end, and `lengths` [sentences] counts their words. All sentences advance together, one word a step.
    """
    order = np.argsort(-lengths, kind="stable")  # The sentences that are still running are then the first few.
    starts = (np.cumsum(lengths) - lengths)[order]
    running = np.searchsorted(-lengths[order], -np.arange(lengths.max(initial=0)))
    totals = np.full((len(lengths), scores.shape[1]), -np.inf)
    totals[:, 0] = 0  # A sentence starts as if after an outside word.
    previous = np.empty(scores.shape, np.int32)
    for step, count in enumerate(running):
        words = starts[:count] + step
        best, previous[words] = _best_previous(totals[:count], split_cost)
        totals[:count] = best + scores[words]
    tags, current = np.empty(len(scores), np.int64), totals.argmax(1)
    for step, count in reversed(list(enumerate(running))):
        words = starts[:count] + step
        tags[words] = current[:count]
        current[:count] = previous[words, current[:count]]
    return tags
