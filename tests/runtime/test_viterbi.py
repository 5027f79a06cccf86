import math
from itertools import pairwise, product

import numpy as np
import pytest

from acclimate._runtime.examples import Example
from acclimate._runtime.predictor import Calibration, Predictor
from acclimate._runtime.tasks import build_task
from acclimate._runtime.viterbi import estimate_split_cost, viterbi


def path_score(scores, tags, split_cost):
    total = sum(row[tag] for row, tag in zip(scores, tags, strict=True))
    for before, tag in pairwise((0, *tags)):
        if tag and tag % 2 == 0 and before not in (tag - 1, tag):
            return -math.inf
        if tag % 2 == 1 and before:
            total -= split_cost
    return total


@pytest.mark.parametrize(("types", "split_cost"), [(0, 1.0), (1, 0.0), (1, 5.0), (2, 0.7), (2, 3.0)])
def test_viterbi_equals_the_best_of_all_paths(types, split_cost):
    random, tag_count = np.random.default_rng(types), 2 * types + 1
    lengths = random.integers(0, 5, 30)
    scores = random.normal(0, 2, (lengths.sum(), tag_count))
    scores[:, 1:][random.random((len(scores), tag_count - 1)) < 0.1] = -np.inf
    expected = []
    for own in np.split(scores, lengths.cumsum()[:-1]):
        paths = product(range(tag_count), repeat=len(own))
        expected += max(paths, key=lambda tags, own=own: path_score(own, tags, split_cost))
    assert viterbi(scores, lengths, split_cost).tolist() == expected


def test_the_cost_joins_two_begins_but_not_across_sentences():
    scores = np.log([[0.1, 0.8, 0.1], [0.1, 0.5, 0.4]])
    assert viterbi(scores, np.array([2]), 0.0).tolist() == [1, 1]
    assert viterbi(scores, np.array([2]), 1.0).tolist() == [1, 2]
    assert viterbi(scores, np.array([1, 1]), 1.0).tolist() == [1, 1]


@pytest.mark.parametrize("lengths", [[], [0, 0]])
def test_no_words_give_no_tags(lengths):
    assert viterbi(np.empty((0, 3)), np.array(lengths, int), 1.0).shape == (0,)


def test_the_split_cost_counts_adjacent_span_words_within_sentences():
    tags = np.array([1, 2, 2, 3, 1, 0, 1, 2])  # Four pairs, one a split. The pair (3, 1) lies across two sentences.
    assert estimate_split_cost(tags, np.array([4, 0, 4])) == pytest.approx(math.log(6 / 2))


def test_the_split_cost_without_evidence_is_that_of_a_coin():
    assert estimate_split_cost(np.array([0, 1, 0]), np.array([3])) == pytest.approx(math.log(2))


def test_the_temperature_changes_no_span():
    task, examples = build_task("events", ["a", "b"], split_cost=2.0), [Example("a b c d e f")] * 30
    probabilities = task.probabilities(np.random.default_rng(0).normal(0, 2, (180, 5)).astype(np.float32))
    cooled = (calibration := Calibration(0.3, (0.0,) * 5)).apply(probabilities, task)

    def spans(predictions):
        return [[(item["start"], item["end"], item["type"]) for item in row["events"]] for row in predictions]

    expected = spans(task.decode_all(examples, probabilities))
    assert spans(Predictor(task, [], calibration=calibration).decode(examples, cooled)) == expected
    assert spans(task.decode_all(examples, cooled)) != expected


@pytest.mark.parametrize("cost", ["1", -1, math.nan, math.inf])
def test_a_split_cost_that_means_nothing_is_refused(cost):
    with pytest.raises(ValueError, match="split_cost must be"):
        build_task("events", ["a"], split_cost=cost)
