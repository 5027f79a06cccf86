"""Predictions from weighted members. Units do not depend on the tokenizer, so any members can be averaged."""

from collections.abc import Sequence
from typing import cast

import torch

from acclimate._data.examples import Example, Prediction
from acclimate._models.member import Member

EXAMPLES_AT_ONCE = 2048


def predict(members: Sequence[Member], examples: Sequence[Example]) -> tuple[list[Prediction], int]:
    """One prediction for each example, and how many examples were cut at the length limit."""
    weights = torch.tensor([member.weight for member in members]).view(-1, 1, 1)
    predictions, cut = [], 0
    for start in range(0, len(examples), EXAMPLES_AT_ONCE):
        some = [example.without_labels() for example in examples[start : start + EXAMPLES_AT_ONCE]]
        by_member, cuts = zip(*(member.probabilities(some) for member in members), strict=True)
        cut += max(cuts)
        for example, *opinions in zip(some, *by_member, strict=True):
            mean = (torch.stack(opinions) * weights).sum(0) / weights.sum()
            predictions.append(cast(Prediction, example.to_json() | members[0].task.decode(example, mean)))
    return predictions, cut
