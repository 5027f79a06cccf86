"""Which source examples pull toward the target, and which away.

An example's alignment is the cosine between its gradient and the target's, both for a new linear head on the fitted
model's centred features. That takes one forward pass. The gradients of the trained head would not do: they vanish
on what it has learned, wrong labels included.
"""

import csv
import io
import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from acclimate._data.examples import Example, count_labels
from acclimate._data.guard import guard
from acclimate._inference.member import Member
from acclimate._inference.units import unit_features
from acclimate._tasks.batch import Row, unit_examples, unit_tags

_SHOWN = 5
_LONGEST_QUOTE = 400
_ROWS_AT_ONCE = 1024


def target_direction(member: Member, examples: Sequence[Example]) -> Tensor:
    """[tags, features]: the way that the examples pull a new head. Where they have no labels, predictions stand in."""
    network, task = member.network, member.task
    rows = task.encode(examples)
    features = unit_features(network, task, rows, keep=False)
    if examples[0].labelled:
        truths = task.truths(unit_tags(rows)).to(features)
    else:
        with torch.no_grad():
            truths = task.probabilities(network.head(features.to(network.device))).cpu()
    return (truths - truths.mean(0)).T @ (features - features.mean(0))


def align_source(member: Member, source: Sequence[Example], centre_on: Sequence[Example], direction: Tensor) -> Tensor:
    """[examples], from −1 to 1. Over the words of a sentence, products and lengths are summed before dividing."""
    network, task = member.network, member.task
    rows = task.encode(source)
    centre = unit_features(network, task, task.encode(centre_on), keep=False).mean(0)
    shares = (task.count_tags(rows) / len(unit_tags(rows))).to(centre)
    unit = (direction / direction.norm().clamp(min=1e-12)).to(centre)

    def product_and_length(some: Sequence[Row]) -> Tensor:
        residuals = task.truths(unit_tags(some)) - shares
        features = unit_features(network, task, some, keep=False) - centre
        return torch.stack(
            [((features @ unit.T) * residuals).sum(-1), residuals.norm(dim=-1) * features.norm(dim=-1)], -1
        )

    parts = [product_and_length(rows[first : first + _ROWS_AT_ONCE]) for first in range(0, len(rows), _ROWS_AT_ONCE)]
    totals = torch.zeros(len(source), 2).index_add_(0, unit_examples(rows), torch.cat(parts))
    return totals[:, 0] / totals[:, 1].clamp(min=1e-12)


def _label(example: Example) -> str:
    return example.label or ", ".join(count_labels([example]))


def quote(example: Example) -> dict[str, Any]:
    return {
        "row": example.row,
        "text": example.text[:_LONGEST_QUOTE],
        "text_pair": example.text_pair and example.text_pair[:_LONGEST_QUOTE],
        "label": _label(example),
    }


def weights_table(source: Sequence[Example], weights: Sequence[float], alignments: Sequence[float]) -> str:
    """weights.csv. It holds no text: its rows line up with the input's."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["domain", "row", "line", "id", "label", "weight", "alignment"])
    for example, weight, alignment in zip(source, weights, alignments, strict=True):
        name = guard(example.id) if isinstance(example.id, str) else example.id
        numbers = ["" if math.isnan(value) else f"{value:.6g}" for value in (weight, alignment)]
        writer.writerow([example.domain, example.row, example.line, name, guard(_label(example)), *numbers])
    return text.getvalue()


def extremes(source: Sequence[Example], weights: Sequence[float], alignments: Sequence[float]) -> dict[str, Any]:
    """The examples that were trained on with the highest and the lowest alignment."""
    ranked = sorted((at for at, weight in enumerate(weights) if weight != 0), key=alignments.__getitem__)

    def show(order: Sequence[int], sign: int) -> Iterator[dict[str, Any]]:
        for at in (at for at in order[:_SHOWN] if sign * alignments[at] > 0):
            weight = None if math.isnan(weights[at]) else weights[at]
            yield quote(source[at]) | {"alignment": alignments[at], "weight": weight}

    return {"helped": list(show(ranked[::-1], 1)), "hurt": list(show(ranked, -1))}
