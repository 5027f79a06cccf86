"""Comparing an export's probabilities with the model's own, on model-written texts."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from acclimate._errors import InputError
from acclimate._inference.ensemble import probabilities
from acclimate._runtime.examples import Example
from acclimate._runtime.predictor import Member

_LARGEST_FLOAT32_GAP = 5e-4
_MEAN_INT8_GAP = 0.1
_SENTENCES = (
    "Great.",
    "It broke within a week, and nobody answered our letters.",
    "The soup was fine, but the bread was awful.",
    "Troops opened fire on the convoy as it left the city on Tuesday.",
    "Who wrote the first dictionary of English?",
    "The patch went in at 09:30 and the build has been great since.",
    "Binding of the receptor inhibits expression of IL-2 in T cells.",
    "A poor script, saved by two wonderful actors.",
    "The company hired 300 people after it bought its largest rival.",
    "She ordered a café crème in Zürich and paid €4.50 [SEP] 東京.",
    "Water expands when it freezes.",
    "I would not buy this again",
    "Two children are playing with a dog in the snow.",
    "The storm hit the coast overnight, and thousands went without power.",
    "How do I reset my password?",
    "Comfortable, warm and well made: the best coat I have owned.",
)


class Agreement(NamedTuple):
    texts: int
    largest_gap: float  # Of any probability.
    mean_gap: (
        float  # Over texts, of the largest gap in each. A mean over words would drown in those that are no trigger.
    )
    same_share: float  # Of the units, those whose likeliest tag is the same.


def sample_examples(members: Sequence[Member]) -> list[Example]:
    """Of many lengths, so that batches are padded, and one that is cut or needs several windows."""
    longest = max(member.task.max_length * member.task.windows for member in members)
    texts = [" ".join(_SENTENCES[start : start + size]) for size in (1, 3) for start in range(len(_SENTENCES))]
    texts.append(" ".join(_SENTENCES * (1 + longest // 100)))
    if members[0].task.unit == "pair":
        return [Example(text, texts[index - index % 3]) for index, text in enumerate(texts)]
    return [Example(text) for text in texts]


def expected_probabilities(members: Sequence[Member], examples: Sequence[Example]) -> list[Tensor]:
    """[units, tags] for each example, as `predict` computes them."""
    return probabilities(members, examples)[0]


def require_agreement(expected: Sequence[Tensor], found: Sequence[Tensor], *, int8: bool = False) -> Agreement:
    remedy = "Export it without --int8." if int8 else "Serve it with acclimate.load, or fit on another backbone."
    if [item.shape for item in expected] != [item.shape for item in found]:
        raise InputError(f"The export reads other words than the model does, so it was not written. {remedy}")
    gaps = torch.stack([(ours - theirs).abs().max() for ours, theirs in zip(expected, found, strict=True)])
    same = torch.cat(list(expected)).argmax(-1) == torch.cat(list(found)).argmax(-1)
    agreement = Agreement(len(gaps), gaps.max().item(), gaps.mean().item(), same.float().mean().item())
    gap, limit = (agreement.mean_gap, _MEAN_INT8_GAP) if int8 else (agreement.largest_gap, _LARGEST_FLOAT32_GAP)
    if not gap <= limit:  # Also if it is not a number.
        raise InputError(
            f"The export's probabilities differ from the model's by {'a mean of' if int8 else 'up to'} {gap:.2g}, "
            f"where {limit:g} is allowed, so it was not written. {remedy}"
        )
    return agreement
