"""The choice among candidates and the interval on its gain, on outcomes whose truth is known."""

import coverage
import numpy as np
import pytest
from scipy import stats

from acclimate._evaluation.folds import evidence_weights, make_folds
from acclimate._evaluation.gain import Evidence, estimate_gain, estimate_score, pick
from acclimate._evaluation.groups import find_distinct, find_groups
from acclimate._evaluation.metrics import ACCURACY
from acclimate._evaluation.sampling import find_skew
from acclimate._runtime.examples import Example


def evidence(hits, errors=None, weights=1.0):
    """From [candidates, examples] of 0 and 1."""
    hits = np.asarray(hits, dtype=float)
    outcomes = np.stack([hits, np.ones_like(hits), np.ones_like(hits)], -1) * np.reshape(weights, (-1, 1))
    return Evidence(ACCURACY, outcomes, (1 - hits if errors is None else np.array(errors)) * weights)


def draws(accuracies, count=60, size=100):
    rng = np.random.default_rng(0)
    return [evidence(rng.random((len(accuracies), size)) < np.c_[accuracies]) for _ in range(count)]


def test_the_best_of_many_equal_candidates_is_not_taken_for_a_gain():
    found = draws([0.7] * 13)
    gains = [estimate_gain(item, 0) for item in found]
    naive = [item.outcomes[1:, :, 0].mean(1).max() - item.outcomes[0, :, 0].mean() for item in found]
    assert np.mean(naive) > 0.05
    assert abs(np.mean([gain.estimate for gain in gains])) < 0.02
    assert sum(gain.outcome == "helped" for gain in gains) <= 3
    assert np.mean([estimate_score(item, 0).estimate for item in found]) == pytest.approx(0.7, abs=0.015)


def test_with_one_candidate_the_interval_is_a_paired_test_s():
    (found,) = draws([0.7, 0.8], count=1)
    expected = stats.ttest_rel(*found.outcomes[::-1, :, 0]).confidence_interval(0.9)
    assert estimate_gain(found, 0)[1:] == pytest.approx(expected, abs=0.002)


@pytest.mark.parametrize("kind", ["independent", "grouped, 10 questions", "repeated, 25 texts", "suggested"])
def test_the_intervals_cover_the_truth_about_nine_times_in_ten(kind):
    found = coverage.simulate(coverage.KINDS[kind], 0, draws=150)
    assert 0.85 < found["covers"] < 0.98
    assert 0.85 < found["score covers"] < 0.98
    assert found["helped"] < 0.08


def test_shots_in_other_shares_than_the_target_s_are_found_out():
    def scores(classes):
        second = np.clip(rng.normal(0.3 + 0.4 * classes, 0.1), 0, 1)
        return np.c_[1 - second, second]

    rng, classes = np.random.default_rng(0), np.repeat([0, 1], 50)
    assert find_skew(scores(classes), classes, scores(classes.repeat(5))) is None
    skew = find_skew(scores(classes), classes, scores(np.repeat([0, 1], [450, 50])))
    assert skew[[0, -1]] / 2 == pytest.approx([0.9, 0.1], abs=0.06)
    mends_the_rare_class = evidence([1 - classes, [0] * 10 + [1] * 90])
    assert estimate_gain(mends_the_rare_class, 0).outcome == "helped"
    gain = estimate_gain(mends_the_rare_class._replace(skew=skew), 0)
    assert (gain.estimate, gain.outcome) == (pytest.approx(0.1 - 0.9 * 0.2, abs=0.07), "unclear")


def test_repeats_and_groups_ignore_case_and_spacing():
    shots = [Example("A b", "x", "yes"), Example(" a  B", "x", "yes"), Example("a b", "x", "no"), Example("c", "x")]
    assert (find_distinct(shots), find_groups(shots).tolist()) == ([0, 2, 3], [0, 0, 0, 1])
    assert find_groups([Example("one question", answer) for answer in "xyx"]).tolist() == [0, 1, 0]


@pytest.mark.parametrize(("accuracies", "outcome"), [([0.55, 0.85, 0.85], "helped"), ([0.85, 0.55, 0.55], "hurt")])
def test_a_large_difference_is_found_and_covered(accuracies, outcome):
    gains = [estimate_gain(item, 0) for item in draws(accuracies, count=200)]
    assert np.mean([gain.outcome == outcome for gain in gains]) >= 0.9
    assert np.mean([gain.low <= accuracies[1] - accuracies[0] <= gain.high for gain in gains]) >= 0.85


def test_the_words_of_a_sentence_are_not_separate_evidence():
    single = evidence([[1] * 10 + [0] * 10, [1] * 14 + [0] * 6])
    assert estimate_gain(single._replace(outcomes=50 * single.outcomes), 0) == pytest.approx(estimate_gain(single, 0))


def test_a_few_shots_that_show_no_difference_do_not_prove_that_there_is_none():
    gain = estimate_gain(evidence([[1] * 10] * 2), 0)
    assert (gain.estimate, gain.outcome) == (0, "unclear")
    assert gain.low < -0.2 < 0.2 < gain.high


def test_weights_undo_a_sample_that_is_rich_in_hard_examples():
    """Adapting mends the hard tenth of the target, which is half of the shots."""
    hits, weights = [[0] * 50 + [1] * 50, [1] * 100], np.repeat([0.2, 1.8], 50)
    assert estimate_gain(evidence(hits), 0).estimate == pytest.approx(0.5, abs=0.02)
    assert estimate_gain(evidence(hits, weights=weights), 0).estimate == pytest.approx(0.1, abs=0.02)


@pytest.mark.parametrize(
    ("hits", "errors", "best"),
    [
        ([[1, 0], [1, 1], [1, 1]], [[0, 0.6], [0.2, 0.2], [0.1, 0.1]], 2),
        ([[1, 0], [0, 0], [1, 1]], [[0, 0.3], [0.3, 0.3], [0.4, 0.4]], 2),
        ([[1, 1], [1, 0], [0, 1]], [[0.2, 0.2], [0, 0.3], [0.3, 0]], 0),
        ([[1, 1], [1, 1]], [[0.1, 0.1], [0.2, 0.2]], 0),
    ],
)
def test_the_least_error_wins_among_those_that_do_not_trail_the_baseline(hits, errors, best):
    assert pick(evidence(hits, errors)) == best


def test_folds_share_out_each_class_and_keep_repeats_together():
    shots = [Example(f"text {index}", label="ab"[index % 4 == 0]) for index in range(24)]
    folds = make_folds(shots, range(24), 3, seed=0)
    assert sorted(index for fold in folds for index in fold) == list(range(24))
    assert [sum(shots[index].label == "b" for index in fold) for fold in folds] == [2, 2, 2]
    assert all({index % 24 for index in fold} <= set(fold) for fold in make_folds(shots * 2, range(48), 3, seed=0))


def test_a_prior_gives_each_class_its_share_of_the_weight():
    shots = [Example("x", label="a", pick_weight=3), Example("y", label="a"), Example("z", label="b")]
    assert evidence_weights(shots, {"a": 0.2, "b": 0.8}) / 3 == pytest.approx([0.15, 0.05, 0.8])
