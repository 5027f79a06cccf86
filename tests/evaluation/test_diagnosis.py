import json

import numpy as np
import pytest
from sklearn.metrics import precision_recall_fscore_support

from acclimate._evaluation.diagnosis import diagnose
from acclimate._evaluation.scoring import LabelSetScoring, Scoring, SpanScoring
from acclimate._runtime.examples import Example, Trigger


def test_weighted_scores_by_class_are_scikit_learns():
    random = np.random.default_rng(0)
    gold, predicted = random.choice(list("abc"), (2, 60)).tolist()
    weights = random.uniform(0.001, 0.02, 60)
    examples, predictions = [Example("x", label=own) for own in gold], [{"label": own} for own in predicted]
    found = diagnose(Scoring(), examples, predictions, weights, measured_on="a sample", labels=list("abcd"))
    expected = precision_recall_fscore_support(gold, predicted, sample_weight=weights)
    for at, label in enumerate("abc"):
        row = found["per_class"][label]
        assert [row["precision"], row["recall"], row["f1"]] == pytest.approx([part[at] for part in expected[:3]])
        assert (row["support"], row["predicted"]) == (gold.count(label), predicted.count(label))
    assert found["per_class"]["d"]["support"] == 0
    wrong = np.array(gold) != np.array(predicted)
    first = found["confusions"][0]
    in_first = (np.array(gold) == first["gold"]) & (np.array(predicted) == first["predicted"])
    assert (first["count"], first["share"]) == (in_first.sum(), pytest.approx(weights @ in_first / (weights @ wrong)))
    assert json.loads(json.dumps(found)) == found


def test_the_weights_undo_a_sample_that_favours_errors():
    random = np.random.default_rng(0)
    scores = random.uniform(0.5, 1, 20_000)
    right = random.random(len(scores)) < scores
    drawn = ~right | (random.random(len(scores)) < 0.25)
    examples = [Example("x", label="a" if own else "b") for own in right[drawn]]
    predictions = [{"label": "a", "score": score} for score in scores[drawn]]
    bins = diagnose(Scoring(), examples, predictions, np.where(right, 4, 1)[drawn], measured_on="")["reliability"]
    assert [own["right"] for own in bins] == pytest.approx([own["score"] for own in bins], abs=0.04)
    assert (len(bins), sum(own["count"] for own in bins)) == (10, drawn.sum())


@pytest.mark.parametrize(
    ("scoring", "example", "prediction"),
    [
        (
            SpanScoring(),
            Example("x y z", events=(Trigger(0, 1, "a"), Trigger(2, 3, "b"))),
            {
                "events": [
                    {"start": 0, "end": 1, "type": "a", "score": 0.9},
                    {"start": 4, "end": 5, "type": "c", "score": 0.7},
                ]
            },
        ),
        (
            LabelSetScoring(),
            Example("x", labels=("a", "b")),
            {"labels": ["a", "c"], "scores": {"a": 0.9, "b": 0.1, "c": 0.7}},
        ),
    ],
)
def test_spans_and_label_sets_are_missed_or_added(scoring, example, prediction):
    found = diagnose(scoring, [example], [prediction], measured_on="")
    assert {(own["gold"], own["predicted"]) for own in found["confusions"]} == {("b", None), (None, "c")}
    assert [(own["score"], own["right"], own["count"]) for own in found["reliability"]] == [(0.8, 0.5, 2)]
