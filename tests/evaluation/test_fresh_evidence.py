"""`evaluate` on weighted and on learned rows, its errors, and the gain over chained rounds."""

import json

import numpy as np
import pytest
import toys
from sklearn.metrics import accuracy_score, f1_score

import acclimate
from acclimate import AcclimateWarning
from acclimate._evaluation.gain import Evidence, estimate_score, pick_least_error
from acclimate._evaluation.jackknife import score_interval
from acclimate._evaluation.metrics import ACCURACY, MACRO_F1
from acclimate._evaluation.rounds import Round, pooled_gain
from acclimate._evaluation.scoring import Scoring, SpanScoring
from acclimate._runtime.examples import Example, Trigger

TEXTS = list({row["text"]: row for row in toys.examples("classify", "target", 80)}.values())
# The source teaches the opposite of the target, so that adapting gains much.
SOURCE = [
    {"text": f"{row['text']} .", "label": "pos" if row["label"] == "neg" else "neg"}
    for row in toys.examples("classify", "source", 30)
]
QUICK = {"settings": {"tune": False, "folds": 2, "explain": False, "dev_share": 0}, "progress": False}


@pytest.fixture(scope="module")
def first(bert, tmp_path_factory):
    out = tmp_path_factory.mktemp("rounds") / "m"
    acclimate.fit(SOURCE, shots=TEXTS[:20], backbone=bert, out=out, **QUICK)
    return out


def test_rows_count_by_their_pick_weight():
    rng = np.random.default_rng(0)
    (gold, ours, theirs), weights = rng.choice(list("abc"), (3, 60)).tolist(), rng.uniform(0.1, 4, 60)
    examples = [Example(str(at), label=gold[at], pick_weight=weights[at]) for at in range(60)]
    ours_, theirs_ = ([{"label": label} for label in side] for side in (ours, theirs))
    scores = Scoring().evaluate(examples, ours_, "abc", theirs_)
    assert scores["accuracy"] == pytest.approx(accuracy_score(gold, ours, sample_weight=weights))
    assert scores["macro_f1"] == pytest.approx(f1_score(gold, ours, average="macro", sample_weight=weights))
    assert scores["against"]["score"] == pytest.approx(accuracy_score(gold, theirs, sample_weight=weights))
    assert (scores["weighted"], scores["per_class"]["a"]["support"]) == (True, gold.count("a"))
    plain = Scoring().evaluate([Example(own.text, label=own.label) for own in examples], ours_, "abc")
    assert np.ptp(scores["interval"]) > np.ptp(plain["interval"])
    assert scores["confusion"] == plain["confusion"]


def test_texts_that_a_model_has_learned_are_left_out(first):
    model = acclimate.load(first)
    fresh = model.evaluate(TEXTS[20:40])
    with pytest.warns(AcclimateWarning, match="trained on 23 of the 43 texts"):
        assert model.evaluate([*SOURCE[:3], *TEXTS[:40]]) == fresh | {"trained_on": 23}
    with pytest.warns(AcclimateWarning, match="all 20 texts, so the scores are too high"):
        assert model.evaluate(TEXTS[:20])["examples"] == 20
    assert "trained_on" not in fresh


def test_the_wrong_rows_come_surest_first(cli, first, tmp_path):
    model, rows = acclimate.load(first), [row | {"label": "pos"} for row in TEXTS[20:50]]
    wrong = sorted((row for row in model.predict(rows) if row["label"] == "neg"), key=lambda row: -row["score"])
    expected = [{"text": row["text"], "label": "pos", "predicted": "neg", "score": row["score"]} for row in wrong]
    assert 1 < len(expected) < 30
    assert model.evaluate(rows, errors=True)["errors"] == expected
    command = ("evaluate", first, toys.write_jsonl(tmp_path / "t.jsonl", rows), "--errors", out := tmp_path / "e.jsonl")
    assert "errors" not in json.loads(cli(*command, "--json")[1])
    assert list(map(json.loads, out.read_text().splitlines())) == expected
    assert cli(*command)[0] == 2


def test_a_wrong_span_comes_before_a_missed_one():
    examples = [Example(text, events=(Trigger(0, 1, "X"),)) for text in ("missed", "right", "extra")]
    right, extra = {"start": 0, "end": 1, "type": "X", "score": 0.9}, {"start": 2, "end": 3, "type": "X", "score": 0.6}
    found = SpanScoring().errors(examples, [{"events": own} for own in ([], [right], [right, extra])], "events")
    assert [(row["text"], row["score"]) for row in found] == [("extra", 0.6), ("missed", None)]


def test_a_later_round_also_gives_the_gain_over_the_first_baseline(first):
    start = acclimate.load(first)
    second = acclimate.fit(from_model=start, shots=TEXTS[:36], **QUICK)
    before, verdict = start.report["verdict"], second.report["verdict"]
    baseline = start.report["candidates"][0]["signals"]["cv_score"]
    pooled = verdict["all_rounds"]
    assert ("all_rounds" in before, verdict["shots"], pooled["shots"], pooled["rounds"]) == (False, 16, 36, 2)
    assert pooled["gain"] == pytest.approx((20 * before["score"] + 16 * verdict["score"]) / 36 - baseline)
    other = acclimate.fit(from_model=second, shots=TEXTS[36:48], metric="macro-f1", **QUICK)
    assert "all_rounds" not in other.report["verdict"]


def test_the_pooled_interval_covers_the_mean_gain():
    rng, covered = np.random.default_rng(0), []

    def counts(right):
        return [[own, 1, 1] for own in right.tolist()]

    for _ in range(400):
        hardness = rng.random((3, 25))
        rounds = [
            Round(counts(own < accuracy), counts(own < 0.55), 0, 25)
            for own, accuracy in zip(hardness, (0.65, 0.7, 0.75), strict=True)
        ]
        gain = pooled_gain(ACCURACY, rounds)
        covered.append(gain.low <= 0.15 <= gain.high)
    assert 0.87 <= np.mean(covered) <= 0.95


def test_the_interval_of_macro_f1_allows_for_its_bias_on_many_classes():
    rng = np.random.default_rng(0)
    gold = rng.integers(19, size=40)
    found = np.where(rng.random(40) < 0.6, gold, rng.integers(19, size=40))
    counts = np.hstack([np.eye(19)[gold] * np.eye(19)[found], np.eye(19)[found], np.eye(19)[gold]])
    whole = f1_score(gold, found, average="macro")
    left_out = [f1_score(np.delete(gold, at), np.delete(found, at), average="macro") for at in range(40)]
    corrected = 40 * whole - 39 * np.mean(left_out)
    (low, _), (_, high) = (score_interval(MACRO_F1, counts, 0.9, 40, centre) for centre in (whole, corrected))
    assert corrected > whole + 0.02
    evidence = Evidence(MACRO_F1, counts[None], np.zeros((1, 40)))
    assert estimate_score(evidence, 0, pick_least_error) == pytest.approx((whole, low, high))
