import json
import tracemalloc

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import accuracy_score, confusion_matrix, f1_score, precision_recall_fscore_support

from acclimate._cli.evaluate import print_evaluation, print_source_scores
from acclimate._evaluation.metrics import micro_f1
from acclimate._evaluation.scoring import Scoring, SpanScoring
from acclimate._runtime.examples import Example, Trigger

TYPES = ["Attack", "Move"]


def scoring(gold):
    return Scoring() if gold[0].events is None else SpanScoring()


def evaluate(gold, *arguments, **options):
    return scoring(gold).evaluate(gold, *arguments, **options)


def count_outcomes(gold, predictions):
    return scoring(gold).metric.counts(gold, predictions)


def gold_labels(labels):
    return [Example(f"text {at}", label=label) for at, label in enumerate(labels)]


def predicted_labels(labels):
    return [{"text": "text", "label": label} for label in labels]


def gold_events(*sentences):
    return [Example(f"text {at}", events=tuple(Trigger(*span) for span in own)) for at, own in enumerate(sentences)]


def predicted_events(*sentences):
    return [{"text": "text", "events": [Trigger(*trigger)._asdict() for trigger in found]} for found in sentences]


def draw_labels(seed, size=300):
    """Gold has a label that the model lacks, and the model has one that is neither gold nor predicted."""
    random = np.random.default_rng(seed)
    gold = random.choice(["a", "b", "c", "unknown"], size).tolist()
    guesses = random.choice(["a", "b", "c", "never gold"], size).tolist()
    hits = random.random(size) < 0.6
    predicted = [g if hit and g != "unknown" else guess for g, guess, hit in zip(gold, guesses, hits, strict=True)]
    return gold, predicted, ["c", "b", "a", "never gold", "unused"]


def draw_events(seed, size):
    """Gold, and the predictions of a better and a worse model. A model fails on a whole sentence at a time."""
    random = np.random.default_rng(seed)
    gold = [[(at, at + 1, TYPES[random.integers(2)]) for at in range(random.integers(6))] for _ in range(size)]

    def predict(skill):
        wrong = [(0, 1, "Move"), (8, 9, "Attack")]
        return predicted_events(*(found if random.random() < skill else wrong[: random.integers(3)] for found in gold))

    return gold_events(*gold), predict(0.8), predict(0.6)


@pytest.mark.parametrize("seed", range(3))
def test_the_headline_scores_agree_with_scikit_learn(seed):
    gold, predicted, labels = draw_labels(seed)
    found = evaluate(gold_labels(gold), predicted_labels(predicted), labels)
    assert found["accuracy"] == pytest.approx(accuracy_score(gold, predicted))
    assert found["macro_f1"] == pytest.approx(f1_score(gold, predicted, average="macro", zero_division=0))


def test_classes_and_confusion_agree_with_scikit_learn():
    gold, predicted, labels = draw_labels(0)
    found = evaluate(gold_labels(gold), predicted_labels(predicted), labels)
    order = [*labels, "unknown"]
    assert found["confusion"] == {"labels": order, "matrix": confusion_matrix(gold, predicted, labels=order).tolist()}
    expected = precision_recall_fscore_support(gold, predicted, labels=order, zero_division=0)
    for name, values in zip(("precision", "recall", "f1", "support"), expected, strict=True):
        assert [found["per_class"][label][name] for label in order] == pytest.approx(values)
    assert json.loads(json.dumps(found)) == found


def test_a_null_prediction_is_an_error_and_no_class():
    found = evaluate(gold_labels("aab"), predicted_labels(["a", None, "b"]), ["a", "b"])
    assert found["accuracy"] == 2 / 3
    assert found["macro_f1"] == pytest.approx((2 / 3 + 1) / 2)
    assert found["confusion"] == {"labels": ["a", "b", None], "matrix": [[1, 0, 1], [0, 1, 0], [0, 0, 0]]}


def test_four_gold_triggers_and_five_predictions():
    gold = gold_events([(0, 1, "Attack"), (2, 3, "Move")], [(0, 1, "Attack"), (4, 5, "Move")], [])
    predicted = predicted_events([(0, 1, "Attack"), (2, 3, "Move")], [(0, 1, "Move"), (4, 6, "Move")], [(0, 1, "Move")])
    found = evaluate(gold, predicted, TYPES)
    assert found["identification"] == pytest.approx({"precision": 3 / 5, "recall": 3 / 4, "f1": 0.667}, abs=1e-3)
    assert found["f1"] == pytest.approx(0.444, abs=1e-3)
    assert found["confusion"] == {"labels": [*TYPES, None], "matrix": [[1, 1, 0], [0, 1, 1], [0, 2, 0]]}
    assert found["per_class"]["Move"] == {"precision": 1 / 4, "recall": 1 / 2, "f1": 1 / 3, "support": 2}
    assert count_outcomes(gold, predicted).tolist() == [[2, 2, 2], [0, 2, 2], [0, 1, 0]]


def test_a_span_with_two_types_is_one_to_identify_and_two_to_classify():
    gold = gold_events([(0, 1, "Attack"), (0, 1, "no trigger"), (0, 1, "Attack")])
    found = evaluate(gold, predicted_events([(0, 1, "no trigger")]), ["no trigger"])
    assert (found["identification"]["recall"], found["recall"]) == (1, 0.5)
    assert found["confusion"] == {"labels": ["no trigger", "Attack", None], "matrix": [[1, 0, 0], [0, 0, 1], [0, 0, 0]]}


def test_no_triggers_at_all():
    found = evaluate(gold_events([]), predicted_events([]), TYPES, against=predicted_events([]))
    assert (found["f1"], found["interval"]) == (0, [0, 1])
    assert found["against"] == {"score": 0, "difference": 0, "interval": [-1, 1], "p_value": 1}


def test_micro_f1_takes_any_leading_shape_and_fractional_totals():
    assert micro_f1([[[2, 5, 4], [0, 0, 0]], [[0.1, 0.2, 0.2], [3, 4, 4]]]).tolist() == [[4 / 9, 0], [0.5, 0.75]]
    assert count_outcomes(gold_labels("ab"), predicted_labels("aa")).tolist() == [[1, 1, 1], [0, 1, 1]]


@pytest.mark.parametrize(("right", "size"), [(300, 400), (20, 20), (0, 5), (1, 1)])
def test_the_interval_of_accuracy_is_wilson_s(right, size):
    found = evaluate(gold_labels("a" * size), predicted_labels("a" * right + "b" * (size - right)), ["a", "b"])
    assert found["interval"] == pytest.approx(stats.binomtest(right, size).proportion_ci(method="wilson"))


def test_a_perfect_f1_and_a_tie_are_still_in_doubt():
    spans = [[(0, 1, "Move")]] * 20 + [[]] * 200
    found = evaluate(gold_events(*spans), predicted_events(*spans), TYPES, against=predicted_events(*spans))
    assert found["interval"] == pytest.approx([0.82, 1], abs=0.02)
    assert found["against"]["interval"] == pytest.approx([-0.15, 0.15], abs=0.01)


def test_rows_with_one_first_text_are_not_separate_evidence(capsys):
    gold, ours, theirs = gold_labels("a" * 30), predicted_labels("a" * 24 + "b" * 6), predicted_labels("ab" * 15)
    answers = [Example(own.text, str(answer), own.label) for answer in range(10) for own in gold]
    once = evaluate(gold, ours, ["a", "b"], theirs)
    for rows in (gold * 10, answers):
        found = evaluate(rows, ours * 10, ["a", "b"], theirs * 10)
        assert found["interval"] == pytest.approx(once["interval"], abs=0.02)
        assert found["against"]["interval"] == pytest.approx(once["against"]["interval"], abs=0.02)
        assert found["against"]["p_value"] == pytest.approx(once["against"]["p_value"], abs=0.01)
    print_evaluation(found)
    assert "groups: 30 (" in capsys.readouterr().out


def test_intervals_on_events_agree_with_scipy_resampling_sentences():
    gold, ours, theirs = draw_events(0, 150)
    found = evaluate(gold, ours, TYPES, against=theirs)

    def f1(predictions, rows):
        return micro_f1(count_outcomes(gold, predictions)[rows].sum(-2))

    def interval(statistic):
        return tuple(stats.bootstrap((range(150),), statistic, method="percentile", random_state=0).confidence_interval)

    assert found["interval"] == pytest.approx(interval(lambda rows, axis: f1(ours, rows)), abs=0.007)
    paired = interval(lambda rows, axis: f1(ours, rows) - f1(theirs, rows))
    assert found["against"]["interval"] == pytest.approx(paired, abs=0.007)
    assert found["against"]["score"] == evaluate(gold, theirs, TYPES)["f1"]
    assert found["against"]["difference"] == found["f1"] - found["against"]["score"]


@pytest.mark.parametrize(("wins", "losses"), [(15, 5), (5, 15), (4, 0), (30, 22), (7, 7), (60, 0)])
def test_the_p_value_of_accuracy_is_the_exact_sign_test_s(wins, losses):
    ours, theirs = "a" * wins + "b" * losses + "aab" * 9, "b" * wins + "a" * losses + "aab" * 9
    found = evaluate(gold_labels("a" * len(ours)), predicted_labels(ours), ["a", "b"], predicted_labels(theirs))
    exact = stats.binomtest(wins, wins + losses).pvalue
    assert found["against"]["p_value"] == pytest.approx(exact, abs=4 * (exact * (1 - exact) / 1e4) ** 0.5 + 1e-4)
    assert found["against"]["p_value"] > 0


@pytest.mark.parametrize("seed", range(3))
def test_the_p_value_on_events_agrees_with_scipy_s_exhaustive_test(seed):
    gold, ours, theirs = draw_events(seed, 12)
    outcomes = np.concatenate([count_outcomes(gold, ours), count_outcomes(gold, theirs)])

    def gap(first, second, axis):
        return micro_f1(outcomes[first.astype(int)].sum(-2)) - micro_f1(outcomes[second.astype(int)].sum(-2))

    exact = stats.permutation_test((range(12), range(12, 24)), gap, permutation_type="samples").pvalue
    assert evaluate(gold, ours, TYPES, theirs)["against"]["p_value"] == pytest.approx(exact, abs=0.02)


def test_memory_does_not_grow_with_draws_times_examples():
    gold, ours, theirs = (part * 50 for part in draw_events(0, 200))
    gold = [Example(str(at), events=example.events) for at, example in enumerate(gold)]
    tracemalloc.start()
    try:
        evaluate(gold, ours, TYPES, theirs)
        assert tracemalloc.get_traced_memory()[1] < 10e6  # One index for each draw and example would take 800 MB.
    finally:
        tracemalloc.stop()


def test_the_printed_evaluation(capsys):
    print_evaluation(evaluate(gold_labels("aabb"), predicted_labels("aaab"), ["a", "b"], predicted_labels("aaab")))
    assert capsys.readouterr().out.splitlines() == [
        "examples: 4",
        "accuracy: 0.7500",
        "macro_f1: 0.7333",
        "accuracy 95% interval: 0.3006 to 0.9544",
        "",
        "class  precision  recall      f1  support",
        "a         0.6667  1.0000  0.8000        2",
        "b         1.0000  0.5000  0.6667        2",
        "",
        "gold \\ predicted  a  b",
        "a                 2  0",
        "b                 1  1",
        "",
        "other model's accuracy: 0.7500",
        "difference: +0.0000 (95% interval: -0.7956 to +0.7956)",
        "p-value: 1.0000 (paired permutation test, two-sided)",
    ]


@pytest.mark.parametrize(
    ("count", "line"), [(20, "source dev f1: 0.5000"), (5, "Too few source examples were held out to give a score: 5.")]
)
def test_a_source_score_needs_more_than_a_handful(capsys, count, line):
    print_source_scores({"source_dev": {"f1": 0.5}, "data": {"source-dev": {"examples": count}}})
    assert capsys.readouterr().out == f"{line}\n"


def test_printed_labels_stay_text(capsys):
    types = ["[bold]x[/]", "\x1b[2J\n", "(no span)", "攻击"]
    triggers = [(at, at + 1, kind) for at, kind in enumerate(types)]
    print_evaluation(evaluate(gold_events(triggers), predicted_events(triggers[:2]), types))
    out = capsys.readouterr().out
    assert out.startswith("examples: 1\nprecision: 1.0000\nrecall: 0.5000\nf1: 0.6667\n")
    assert "identification f1: 0.6667\n" in out
    for start in ("[bold]x[/]  ", "'\\x1b[2J\\n'  ", "'(no span)'  ", "(no span)  ", "攻击" + " " * 12 + "0.0"):
        assert f"\n{start}" in out


def test_a_matrix_too_wide_to_read_is_printed_as_its_commonest_errors(capsys):
    labels = [f"class-{number:02}" for number in range(30)]
    gold, predicted = [*labels, *["class-20"] * 3], [*labels[1:], labels[0], *["class-07"] * 3]
    print_evaluation(evaluate(gold_labels(gold), predicted_labels(predicted), labels))
    listing = capsys.readouterr().out.partition("commonest confusions")[2].splitlines()[2:]
    assert (len(listing), listing[0].split()) == (15, ["class-20", "class-07", "3"])
