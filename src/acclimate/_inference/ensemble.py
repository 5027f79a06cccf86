"""Predictions from weighted members. Units do not depend on the tokenizer, so any members can be averaged."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor

from acclimate._data.examples import Example, Prediction
from acclimate._inference.member import Member

EXAMPLES_AT_ONCE = 2048


def probabilities(members: Sequence[Member], examples: Sequence[Example]) -> tuple[list[Tensor], int]:
    """The weighted mean [units, tags] for each example, and how many examples were cut at the length limit."""
    weights = torch.tensor([member.weight for member in members]).view(-1, 1, 1)
    by_member, cuts = zip(*(member.probabilities(examples) for member in members), strict=True)
    return [(torch.stack(views) * weights).sum(0) / weights.sum() for views in zip(*by_member, strict=True)], max(cuts)


def predict(members: Sequence[Member], examples: Sequence[Example]) -> tuple[list[Prediction], int]:
    """One prediction for each example, and how many examples were cut at the length limit."""
    predictions, cut = [], 0
    for start in range(0, len(examples), EXAMPLES_AT_ONCE):
        some = [example.without_labels() for example in examples[start : start + EXAMPLES_AT_ONCE]]
        means, newly_cut = probabilities(members, some)
        cut += newly_cut
        for example, mean in zip(some, means, strict=True):
            predictions.append(cast(Prediction, example.to_json() | members[0].task.decode(example, mean)))
    return predictions, cut
