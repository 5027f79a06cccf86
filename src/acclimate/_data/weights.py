"""The estimator's `sample_weight`, on its way to the source's examples."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from acclimate._data.inputs import Inputs


class WeightedRows(list[Mapping[str, Any]]):
    """A source whose rows each have a weight. Only the ratios count, and a row of weight 0 is left out."""

    def __init__(self, rows: Sequence[Mapping[str, Any]], weights: Sequence[float]) -> None:
        super().__init__(row for row, weight in zip(rows, weights, strict=True) if weight)
        self._weights = [weight for weight in weights if weight]

    def weigh(self, inputs: Inputs) -> Inputs:
        """`inputs` were read with these rows as their source."""
        if len(set(self._weights)) == 1:
            return inputs
        examples = inputs.examples["source"]
        weights = [self._weights[example.row or 0] for example in examples]
        mean = fmean(weights)
        source = [  # One that is held out counts as evidence by the same weight.
            replace(example, weight=weight / mean, pick_weight=weight / mean)
            for example, weight in zip(examples, weights, strict=True)
        ]
        return replace(inputs, examples=inputs.examples | {"source": source})
