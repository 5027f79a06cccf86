"""The model's score and its gain on the target, from the labels of a sample.

The estimate weighs each labelled text by the rows that it stands for. The interval is a Bayesian bootstrap (Rubin
1981): each group of the pool gets a random weight, which varies both the sizes of the strata and the weights of the
labelled texts within them. So it is an interval for the domain, of which the pool is itself a sample.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from acclimate._data.examples import Example
from acclimate._evaluation.gain import LEVEL, Gain
from acclimate._evaluation.metrics import OUTCOMES, Array, Metric
from acclimate._verify.sample import AGREE, AGREE_ON_NOTHING, DISAGREE, STRATA, Sample, supposed_counts

_DRAWS = 4000
# Resampling cannot show an outcome that the labels lack. So each stratum gets one imagined text, which counts this
# much against the model for an interval's lower end, and this much for it at the upper end. At 1, a single stratum
# would give Clopper and Pearson's interval, which is too wide; at 0.5 Jeffreys's, which trusts 3 wins out of 3.
_CAUTION = 0.75


class Estimate(NamedTuple):
    gain: Gain
    score: float
    score_interval: tuple[float, float]
    weights: Array  # [labelled texts]: the rows of the pool that each stands for.


def _imagined(metric: Metric, sample: Sample) -> Array:
    """[strata, 2, 2, counts]: for an average text that the model gets right, and one that it gets wrong, the counts
    of the model and of the baseline.
    """
    supposed, strata = supposed_counts(metric, sample.texts), np.array([text.stratum for text in sample.texts])
    found = np.array([supposed[strata == own].sum(0) / max((strata == own).sum(), 1) for own in STRATA])
    classes = found.shape[-1] // len(OUTCOMES)
    found[AGREE, 1, :, :classes] = 0  # None is correct.
    found[AGREE_ON_NOTHING, 1, :, -classes:] = 1 / classes  # One was missed.
    return found


class _Weighing(NamedTuple):
    """Weights of the pool's rows, in each of some draws."""

    strata: Array  # [draws, strata]: of the rows whose labels are unknown, and of the first row of each drawn text.
    shares: Array  # [draws, labelled texts]: in proportion to which they divide that within a stratum.
    repeats: Array  # [draws, labelled texts]


def _weigh_once(sample: Sample, labelled: list[int]) -> _Weighing:
    strata, texts = sample.groups.sum(0), [sample.texts[at] for at in labelled]
    for at in set(range(len(sample.texts))) - set(labelled):
        strata[sample.texts[at].stratum] += sample.texts[at].repeats
    return _Weighing(strata[None], *np.array([(text.weight, text.repeats) for text in texts]).T[:, None])


def _weigh_at_random(sample: Sample, labelled: list[int], rng: np.random.Generator) -> _Weighing:
    texts = [sample.texts[at] for at in labelled]
    groups, group_of = np.unique([text.group for text in texts], return_inverse=True)
    own = rng.standard_exponential((_DRAWS, len(groups)))
    # The weights of n alike groups sum to one draw from Gamma(n).
    kinds, counts = np.unique(np.delete(sample.groups, groups, axis=0), axis=0, return_counts=True)
    strata = own @ sample.groups[groups] + rng.standard_gamma(counts, (_DRAWS, len(counts))) @ kinds
    repeats = rng.standard_gamma([text.repeats for text in texts], (_DRAWS, len(texts)))
    for blank in (text for at, text in enumerate(sample.texts) if text.repeats and at not in labelled):
        # Its repeats are all right or all wrong together, so they follow one labelled text and not the average.
        rows = rng.standard_gamma(blank.repeats, _DRAWS)
        if peers := [at for at, text in enumerate(texts) if text.stratum == blank.stratum]:
            repeats[np.arange(_DRAWS), rng.choice(peers, _DRAWS)] += rows
        else:
            strata[:, blank.stratum] += rows
    return _Weighing(strata, own[:, group_of] * [text.weight for text in texts], repeats)


def _spread(weighing: _Weighing, membership: Array, imagined: Array) -> tuple[Array, Array]:
    """The rows that each labelled text [draws, texts] and each imagined one [draws, strata, 2] stands for."""
    scale = weighing.strata / (weighing.shares @ membership + imagined.sum(-1))
    return weighing.repeats + weighing.shares * (scale @ membership.T), imagined * scale[..., None]


def _usual_weights(sample: Sample) -> Array:
    """[strata, 1]: the weight of the text that stands for a random row of the stratum."""
    weights, strata = np.array([(text.weight, text.stratum) for text in sample.texts]).T
    sums, squares = (np.bincount(strata.astype(int), weights**power, len(STRATA)) for power in (1, 2))
    return np.divide(squares, sums, out=np.ones(len(STRATA)), where=sums > 0)[:, None]


def estimate(
    metric: Metric, sample: Sample, labels: Mapping[int, Example], left_out: frozenset[int] = frozenset()
) -> Estimate:
    """`labels` holds the labelled examples by their place in the sample. Those `left_out` count for neither model."""
    labelled = sorted(labels)
    texts, imagined = [sample.texts[at] for at in labelled], _imagined(metric, sample)
    sides = ([text.prediction for text in texts], [text.baseline for text in texts])
    counts = np.stack([metric.counts([labels[at] for at in labelled], side) for side in sides], axis=1)
    counts[[at in left_out for at in labelled]] = 0
    membership = np.eye(len(STRATA))[[text.stratum for text in texts]]

    def scores(weights: Array, imagined_weights: Array) -> Array:
        """[2, draws]: the model's score, and its gain."""
        totals = np.tensordot(weights, counts, 1) + np.tensordot(imagined_weights, imagined, 2)
        ours, theirs = metric.value(totals).T
        return np.array([ours, ours - theirs])

    # The estimate itself imagines nothing, except for a stratum with no label at all.
    once = _spread(_weigh_once(sample, labelled), membership, np.ones((1, 1, 2)) * ~membership.any(0)[:, None])
    rng, tail = np.random.default_rng(0), (1 - LEVEL) / 2
    weighing, found = _weigh_at_random(sample, labelled, rng), scores(*once)[:, 0]
    ends = []
    for wrong, share in ((_CAUTION, tail), (1 - _CAUTION, 1 - tail)):
        prior = rng.standard_gamma([1 - wrong, wrong], (_DRAWS, len(STRATA), 2)) * _usual_weights(sample)
        ends.append(np.quantile(scores(*_spread(weighing, membership, prior)), share, axis=1))
    # If the pool holds no disagreement, one this common may still well be in the domain.
    unseen = np.array([0, 0 if sample.count(DISAGREE) else min(-np.log(tail) / sample.pool, 1)])
    score, gain = np.array([found, np.minimum(ends[0], found - unseen), np.maximum(ends[1], found + unseen)]).T.tolist()
    return Estimate(Gain(*gain), score[0], (score[1], score[2]), once[0][0])
