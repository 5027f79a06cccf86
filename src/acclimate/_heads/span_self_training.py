"""Self-training a probe on its own decoded tags of the target's words."""

from dataclasses import replace

import torch
from torch import Tensor

from acclimate._heads.probe import Change, Probe
from acclimate._runtime.encoder import Head
from acclimate._runtime.tasks import Indices
from acclimate._runtime.viterbi import viterbi
from acclimate._runtime.words import OUTSIDE

_ROUNDS = 5
_PENALTY = 2.0  # The source and the target each weigh as much as the source did alone.
_MIN_SPAN_WORDS = 50  # With fewer, the growth is mostly noise.
_MIN_RANK = 10  # Of the outside word that marks the threshold. The highest few are outliers.


def match_false_positives(logits: Tensor, reference: Tensor) -> Tensor:
    """Offsets [tags] under which as many words are in spans as under the `reference`. Both are [words, tags]."""
    after, before = ((own[:, 1:].logsumexp(1) - own[:, 0]).sort(descending=True).values for own in (logits, reference))
    rank = min(max(int((before > 0).sum()), _MIN_RANK), len(before) - 1)
    offsets = torch.zeros(logits.shape[1])
    offsets[OUTSIDE] = after[rank] - before[rank]
    return offsets


def self_train_spans(probe: Probe, lengths: Indices, split_cost: float) -> tuple[Head, float | None]:
    """The head, and the target's words in spans, after over before. With too few to try, the source's head and None.

    A head that leans toward recall gets bolder in each round, in any domain. So its false positive rate on the source
    is held fixed, and the growth that remains is particular to the target. `lengths` counts each sentence's words.
    """
    (source,), labels = probe.source, probe.labels
    outside = source.places[source.tags == OUTSIDE]

    def decode(change: Change, offsets: Tensor) -> Tensor:
        return torch.from_numpy(viterbi((probe.logits(change, "target") + offsets).numpy(), lengths, split_cost))

    change, offsets = probe.on_source, torch.zeros(labels.tagset.task.tag_count)
    reference, tags = probe.logits(change, "source")[outside], decode(change, offsets)
    if (before := int(tags.count_nonzero())) < _MIN_SPAN_WORDS or not len(outside):
        return probe.head(change, offsets), None
    for _ in range(_ROUNDS):
        target = labels.with_tags("target", tags).sample("target", labels.size)
        change = replace(probe, on_source=change).solve([source, target], _PENALTY)  # Each starts from the last.
        offsets = match_false_positives(probe.logits(change, "source")[outside], reference)
        tags = decode(change, offsets)
    return probe.head(change, offsets), int(tags.count_nonzero()) / before
