"""Comparing an export's probabilities with the model's own, on model-written texts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from acclimate._encoders.encoder import NetworkPredictor
from acclimate._encoders.sample_sentences import SENTENCES
from acclimate._errors import InputError
from acclimate._runtime.examples import Example
from acclimate._runtime.tasks import Array, Task

# Of a text's largest gap in probability: that of any text if the export is exact, and otherwise their mean.
_LIMITS = {"exact": 5e-4, "rebuilt": 0.02, "int8": 0.1}


class Agreement(NamedTuple):
    texts: int
    largest_gap: float  # Of any probability.
    mean_gap: float  # Of each text's largest gap. A mean over words would drown in those that are in no span.
    same_share: float  # Of the units, those whose likeliest tag is the same.


def sample_examples(predictor: NetworkPredictor) -> list[Example]:
    """Of many lengths, so that batches are padded, and one that is cut or needs several windows."""
    specs = [member.encoder.preprocessor.spec for member in predictor.members]
    longest = max(spec.max_length * spec.windows for spec in specs)
    texts = [" ".join(SENTENCES[start : start + size]) for size in (1, 3) for start in range(len(SENTENCES))]
    texts.append(" ".join(SENTENCES * (1 + longest // 100)))
    if predictor.task.unit == "pair":
        return [Example(text, texts[index - index % 3]) for index, text in enumerate(texts)]
    return [Example(text) for text in texts]


def require_agreement(task: Task, examples: Sequence[Example], expected: Array, found: Array, kind: str) -> Agreement:
    """Between probabilities [units, tags], within the limit for this `kind` of export."""
    gaps = np.array([own.max() for own in task.split(examples, np.abs(expected - found))])
    same = expected.argmax(-1) == found.argmax(-1)
    agreement = Agreement(len(gaps), float(gaps.max()), float(gaps.mean()), float(same.mean()))
    gap, extent = (agreement.largest_gap, "up to") if kind == "exact" else (agreement.mean_gap, "a mean of")
    if not gap <= _LIMITS[kind]:  # Also if it is not a number.
        remedy = "Serve it with acclimate.load, or fit on another backbone."
        raise InputError(
            f"The export's probabilities differ from the model's by {extent} {gap:.2g}, where {_LIMITS[kind]:g} is "
            f"allowed, so it was not written. {'Export it without --int8.' if kind == 'int8' else remedy}"
        )
    return agreement
