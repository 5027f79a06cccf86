"""The model's score and its gain on the target, from the labels of a sample.

The estimate weighs each labelled text by the rows that it stands for. The interval is a Bayesian bootstrap (Rubin
1981): each group of the pool gets a random weight, which varies both the sizes of the strata and the weights of the
labelled texts within them. So it is an interval for the domain, of which the pool is itself a sample.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from acclimate._evaluation.gain import LEVEL, Gain, Score
from acclimate._evaluation.metrics import OUTCOMES, Array, Metric
from acclimate._runtime.examples import Example
from acclimate._verify.sample import AGREE, AGREE_ON_NOTHING, DISAGREE, STRATA, Sample, supposed_counts

_DRAWS = 4000
# Resampling cannot show an outcome that the labels lack. So each stratum gets one imagined text, which counts this
# much against the model for an interval's lower end, and this much for it at the upper end. At 1, a single stratum
# would give Clopper and Pearson's interval, which is too wide; at 0.5 Jeffreys's, which trusts 3 wins out of 3.
_CAUTION = 0.75


class Estimate(NamedTuple):
    gain: Gain
    score: Score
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
    open_rows: Array  # [strata]: the repeats that no labelled text can stand in for.


def _stand_ins(sample: Sample, labelled: list[int]) -> tuple[list[tuple[float, Array]], Array]:
    """For each unlabelled text with repeats, their number and each labelled text's chance to stand in for them, which
    is highest for texts that are as common. Then the `open_rows`.
    """
    strata, repeats = np.array([(sample.texts[at].stratum, sample.texts[at].repeats) for at in labelled]).T
    found, open_rows, common = [], np.zeros(len(STRATA)), sample.common()
    for at, blank in enumerate(sample.texts):
        if blank.repeats and at not in labelled:
            chances = (strata == blank.stratum) * (np.minimum(repeats, blank.repeats) + 1 / len(labelled))
            if chances.any() and at not in common:
                found.append((blank.repeats, chances / chances.sum()))
            else:
                open_rows[blank.stratum] += blank.repeats
    return found, open_rows


def _weigh_once(sample: Sample, labelled: list[int]) -> _Weighing:
    shares, repeats = np.array([(sample.texts[at].weight, sample.texts[at].repeats) for at in labelled]).T[:, None]
    stand_ins, open_rows = _stand_ins(sample, labelled)
    repeats += sum(rows * chances for rows, chances in stand_ins)
    return _Weighing(sample.groups.sum(0)[None], shares, repeats, open_rows)


def _weigh_at_random(sample: Sample, labelled: list[int], rng: np.random.Generator) -> _Weighing:
    texts = [sample.texts[at] for at in labelled]
    groups, group_of = np.unique([text.group for text in texts], return_inverse=True)
    own = rng.standard_exponential((_DRAWS, len(groups)))
    # The weights of n alike groups sum to one draw from Gamma(n).
    kinds, counts = np.unique(np.delete(sample.groups, groups, axis=0), axis=0, return_counts=True)
    strata = own @ sample.groups[groups] + rng.standard_gamma(counts, (_DRAWS, len(counts))) @ kinds
    repeats = rng.standard_gamma([text.repeats for text in texts], (_DRAWS, len(texts)))
    stand_ins, open_rows = _stand_ins(sample, labelled)
    for rows, chances in stand_ins:
        # A text's repeats are all right or all wrong together, so they follow one labelled text and not the average.
        repeats[np.arange(_DRAWS), rng.choice(len(texts), _DRAWS, p=chances)] += rng.standard_gamma(rows, _DRAWS)
    return _Weighing(strata, own[:, group_of] * [text.weight for text in texts], repeats, open_rows)


def _spread(weighing: _Weighing, membership: Array, imagined: Array, wrong: float) -> tuple[Array, Array]:
    """The rows that each labelled text [draws, texts] and each imagined one [draws, strata, 2] stands for.

    The model is taken to be wrong on that share of the open rows.
    """
    scale = weighing.strata / (weighing.shares @ membership + imagined.sum(-1))
    supposed = np.outer(weighing.open_rows, [1 - wrong, wrong])
    return weighing.repeats + weighing.shares * (scale @ membership.T), imagined * scale[..., None] + supposed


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
    once = _spread(_weigh_once(sample, labelled), membership, np.ones((1, 1, 2)) * np.c_[~membership.any(0)], 0.5)
    rng, tail = np.random.default_rng(0), (1 - LEVEL) / 2
    weighing, found = _weigh_at_random(sample, labelled, rng), scores(*once)[:, 0]
    ends = []
    for wrong, share in ((_CAUTION, tail), (1 - _CAUTION, 1 - tail)):
        prior = rng.standard_gamma([1 - wrong, wrong], (_DRAWS, len(STRATA), 2)) * _usual_weights(sample)
        ends.append(np.quantile(scores(*_spread(weighing, membership, prior, round(wrong))), share, axis=1))
    # If the pool holds no disagreement, one this common may still well be in the domain.
    unseen = np.array([0, 0 if sample.count(DISAGREE) else min(-np.log(tail) / sample.pool, 1)])
    score, gain = np.array([found, np.minimum(ends[0], found - unseen), np.maximum(ends[1], found + unseen)]).T.tolist()
    return Estimate(Gain(*gain), Score(*score), once[0][0])
