"""The metrics of --metric against scikit-learn, and the rule of --precision in simulation."""

import numpy as np
import pytest
from scipy.stats import binomtest, norm
from sklearn import metrics

from acclimate import InputError
from acclimate._evaluation.choice import choose_metric
from acclimate._evaluation.precision import HeldOut, count_missing, fewest_examples, find_threshold
from acclimate._evaluation.scoring import Scoring, SpanScoring
from acclimate._runtime.examples import Example, Trigger

LABELS = ["a", "b", "c:d", "only predicted", "absent"]
REFERENCES = {
    "accuracy": (metrics.accuracy_score, {}),
    "balanced-accuracy": (metrics.balanced_accuracy_score, {}),
    "macro-f1": (metrics.f1_score, {"average": "macro"}),
    "f1": (metrics.f1_score, {"average": "micro"}),
    "f1:c:d": (metrics.f1_score, {"average": "macro", "labels": ["c:d"]}),
}


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
@pytest.mark.parametrize("name", REFERENCES)
def test_a_weighted_metric_is_scikit_learn_s(name):
    rng, (reference, options) = np.random.default_rng(0), REFERENCES[name]
    gold, found = rng.choice(LABELS[:3], 200, p=[0.7, 0.2, 0.1]).tolist(), rng.choice(LABELS[:4], 200).tolist()
    metric, weights = choose_metric(name, Scoring(), LABELS), rng.random((2, 200))
    counts = metric.counts([Example("x", label=label) for label in gold], [{"label": label} for label in found])
    expected = [reference(gold, found, sample_weight=own, **options) for own in weights]
    assert metric.value(weights @ counts) == pytest.approx(expected)


def test_spans_are_counted_by_type():
    examples = [Example("x y z", events=(Trigger(0, 1, "a"), Trigger(2, 3, "b")))]
    found = [{"events": [{"start": at, "end": at + 1, "type": "a"} for at in (0, 2, 4)]}]
    for name, expected in {"f1": 2 / 5, "f1:a": 2 / 4, "macro-f1": 1 / 4}.items():
        metric = choose_metric(name, SpanScoring(), LABELS)
        assert metric.value(metric.counts(examples, found).sum(0)) == pytest.approx(expected)
    with pytest.raises(InputError, match="takes 'f1', 'macro-f1', 'f1:LABEL', not 'accuracy'"):
        choose_metric("accuracy", SpanScoring(), LABELS)


def ranked(right, weights=1.0):
    return HeldOut(np.linspace(1, 0.5, len(right)), np.array(right, dtype=float), np.ones(len(right)) * weights)


def test_95_percent_takes_45_without_an_error():
    assert fewest_examples(0.95) == 45
    assert find_threshold(ranked([1] * 45), 0.95) == 0.5
    assert find_threshold(ranked([1] * 44), 0.95) is None
    assert count_missing(ranked([1] * 30), 0.95) == 15
    assert count_missing(ranked([0, 1] * 50), 0.95) is None


def test_the_bound_is_clopper_and_pearson_s():
    bound, held_out = binomtest(97, 100, alternative="greater").proportion_ci(0.95).low, ranked([0] * 3 + [1] * 97)
    assert (find_threshold(held_out, bound - 1e-6), find_threshold(held_out, bound + 1e-6)) == (0.5, None)


def test_uneven_weights_are_worth_fewer_examples_and_ties_are_never_parted():
    assert find_threshold(ranked([1] * 46, np.tile([0.5, 4], 23)), 0.95) is None
    assert find_threshold(ranked([1] * 46, 0.1), 0.95) == 0.5
    assert find_threshold(ranked([1] * 50 + [0] * 10)._replace(scores=np.ones(60)), 0.9) is None


@pytest.mark.parametrize("picks_hard", [False, True])
@pytest.mark.parametrize(("margin", "size", "useful"), [(0.7, 100, 0), (1.0, 400, 0.8), (1.2, 100, 0.7)])
def test_the_marked_rows_reach_the_rate_in_nine_draws_of_ten(margin, size, useful, picks_hard):
    """A prediction is right where a normal logit is above 0, so the truth at each threshold is known."""
    rng, reached, shares = np.random.default_rng(0), [], []
    for _ in range(300):
        logits = rng.normal(margin, 1, 5 * size)
        odds = 1 + picks_hard * (abs(logits) < 0.7)
        picks = rng.choice(len(logits), size, p=odds / odds.sum())
        threshold = find_threshold(HeldOut(abs(logits[picks]), 1.0 * (logits[picks] > 0), 1 / odds[picks]), 0.9)
        right, wrong = (0, 0) if threshold is None else norm.sf([threshold - margin, threshold + margin])
        reached.append(right >= 0.9 * (right + wrong))
        shares.append(right + wrong)
    assert np.mean(reached) >= 0.9
    assert np.mean(np.array(shares) > 0.5) >= useful
