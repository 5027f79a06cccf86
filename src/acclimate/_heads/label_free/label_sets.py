"""Adapting a head that gives each text a set of labels. A label is given where its logit is above 0."""

import numpy as np

from acclimate._heads.label_free.adjustment import Floats

_FEWEST_GIVEN = 30  # Labels in all. Fewer say too little of a rate or a margin.
_LARGEST_DROP = 1.5


def threshold_drop(source_logits: Floats, target_logits: Floats) -> float:
    """Return what to add to every logit, from logits [texts, labels] on held-out source and on the target.

    The threshold falls by the log of how much more often labels are given on the target, which is Bayes' rule, and
    by how much less the given labels clear it. A target that truly has fewer labels shows a lower rate at the same
    margin, and keeps the threshold. It never rises, because a shift alone also makes a head give fewer labels.

    The weights stay as they are: self-training them lowers the F1 of label sets.
    """
    source, target = source_logits[source_logits > 0], target_logits[target_logits > 0]
    if min(len(source), len(target)) < _FEWEST_GIVEN:
        return 0.0
    more_often = np.log((len(target) / len(target_logits)) / (len(source) / len(source_logits)))
    return float(np.clip(more_often + source.mean() - target.mean(), 0, _LARGEST_DROP))
