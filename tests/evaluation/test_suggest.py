import csv
import json
from dataclasses import replace

import makers
import numpy as np
import pytest
import toys

import acclimate
from acclimate._evaluation.suggest import draw_systematically, inclusion_probabilities
from acclimate._runtime.encoder import Head
from acclimate._runtime.examples import Example
from acclimate._runtime.predictor import Calibration

SETTINGS = {"tune": False}


def fit(bert, task="classify", **arguments):
    return acclimate.fit(
        toys.examples(task, "source", 120), backbone=bert, settings=SETTINGS, progress=False, **arguments
    )


@pytest.mark.parametrize("count", [1, 5, 19, 20])
def test_each_example_is_drawn_as_often_as_its_chance_says(count):
    rng = np.random.default_rng(count)
    chances, order = inclusion_probabilities(rng.random(20) ** 6, count), rng.permutation(20)
    picks = [draw_systematically(chances, order, start) for start in (np.arange(1000) + 0.5) / 1000]
    assert {len(set(found)) for found in picks} == {count}
    assert np.bincount(np.concatenate(picks), minlength=20) / 1000 == pytest.approx(chances, abs=0.002)
    assert chances.min() >= count / 20 / 4


@pytest.mark.parametrize(("task", "name"), [("classify", "a.csv"), ("match", "a.jsonl"), ("events", "a.csv")])
def test_the_file_once_filled_in_is_valid_shots(cli, bert, tmp_path, task, name):
    fit(bert, task, out=tmp_path / "m")
    rows = [row | {"id": f"={index}"} for index, row in enumerate(toys.examples(task, "target", 60))]
    target, path, field = (
        toys.write_jsonl(tmp_path / "t", rows),
        tmp_path / name,
        "events" if task == "events" else "label",
    )
    assert cli("suggest", tmp_path / "m", target, "-n", 12, "--out", path)[0] == 0
    again = ("fit", "--from", tmp_path / "m", "--shots", path, "--out", tmp_path / "next")
    assert "nobody has filled in" in cli(*again)[2]
    if path.suffix == ".csv":
        with path.open(encoding="utf-8-sig", newline="") as stream:
            picks = list(csv.DictReader(stream))
        truths = [rows[int(pick["id"].removeprefix("'="))][field] for pick in picks]
        with path.open("w", newline="") as stream:
            writer = csv.DictWriter(stream, list(picks[0]))
            writer.writeheader()
            for pick, truth in zip(picks, truths, strict=True):
                writer.writerow(pick | {field: json.dumps(truth) if task == "events" else truth})
    else:
        picks = [json.loads(line) for line in path.read_text().splitlines()]
        toys.write_jsonl(path, [pick | {field: rows[int(pick["id"][1:])][field]} for pick in picks])
    status, out, _ = cli(*again)
    assert status == 0
    assert "12 shots" in out
    judged = [json.loads(line) for line in (tmp_path / "next.run" / "out-of-fold.jsonl").read_text().splitlines()]
    weights = np.array([float(pick["pick_weight"]) for pick in picks])
    assert [row["weight"] for row in judged] == pytest.approx(weights / weights.mean())
    assert weights.std() > 0


def test_doubtful_texts_are_picked_more_often_and_weigh_less(bert):
    clear = [row["text"] for row in toys.examples("classify", "source", 150, seed=3)]
    mixed = [f"{'the ' * index}great awful" for index in range(15)]
    picks = fit(bert).suggest(clear + mixed, 20)
    weights = [[pick["pick_weight"] for pick in picks if (pick["text"] in mixed) == side] for side in (True, False)]
    assert len(weights[0]) >= 4  # Random picks would hold about 2.
    assert np.mean(weights[0]) < 1 < np.mean(weights[1])


@pytest.mark.parametrize("calibration", [None, Calibration(0.3, (2.0, 0.0))])
def test_doubt_is_that_of_the_model_s_own_predictions(bert, calibration):
    """The members disagree, so the mean of their logits is far from the mean of their probabilities."""
    texts = list(dict.fromkeys(row["text"] for row in toys.examples("classify", "target", 40)))
    member, rng = makers.member(bert, "classify"), np.random.default_rng(0)
    centre = member.encoder.encode(list(map(Example, texts))).values.mean(0)
    heads = [Head(weight, -weight @ centre) for weight in rng.standard_normal((2, 2, 32), np.float32)]
    contents = makers.model_of(member)._contents
    members = [replace(member, head=head) for head in heads]
    predictor = replace(contents.predictor, members=members, adds_logits=True, calibration=calibration)
    model = acclimate.Model(replace(contents, predictor=predictor))
    doubts = np.array([1 - row["score"] for row in model.predict(texts)])
    expected = dict(zip(texts, 10 / len(texts) / inclusion_probabilities(doubts, 10), strict=True))
    found = {pick["text"]: pick["pick_weight"] for pick in model.suggest(texts, 10)}
    assert found == pytest.approx({text: expected[text] for text in found}, abs=1e-3)
    assert np.ptp(list(found.values())) > 0.3


def test_repeats_and_shots_already_learned_are_not_picked(bert):
    shots = toys.examples("classify", "target", 4)
    model = fit(bert, shots=shots)
    with pytest.warns(acclimate.AcclimateWarning, match="only 2 distinct"):
        picks = model.suggest([*shots, {"text": "fine"}, {"text": "fine"}, {"text": "poor"}], 5)
    assert sorted((pick["text"], pick["label"], pick["pick_weight"]) for pick in picks) == [
        ("fine", None, 1),
        ("poor", None, 1),
    ]
    with pytest.raises(acclimate.InputError, match="already trained"):
        model.suggest(shots)


def test_a_spoilt_pick_weight_is_named(bert):
    shots = [row | {"pick_weight": "heavy"} for row in toys.examples("classify", "target", 4)]
    with pytest.raises(acclimate.InputError, match="pick_weight must be a number above 0, not 'heavy'"):
        fit(bert, shots=shots)
