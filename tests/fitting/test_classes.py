import json

import pytest
import torch
import toys

import acclimate
from acclimate._data.classes import extend_labels
from acclimate._errors import InputError
from acclimate._heads.new_classes import choose_margin, useful_names
from acclimate._storage.run_folder import require_same_run

LEARN = {"warmup_steps": 40, "learning_rate": 5e-3, "explain": False}
SOURCE, OLD = toys.examples("classify", "source", 120), toys.examples("classify", "target", 40, seed=2)


def third(label, count, seed):
    """Texts with another cue in place of the two classes' own."""
    cues = {word for words in toys.CUES.values() for word in words}
    texts = (row["text"].split() for row in toys.examples("classify", "target", count, seed))
    return [{"text": " ".join("went" if word in cues else word for word in text), "label": label} for text in texts]


def accuracy(model, rows):
    return sum(found["label"] == row["label"] for found, row in zip(model.predict(rows), rows, strict=True)) / len(rows)


def fit(*source, **arguments):
    return acclimate.fit(*source, **{"progress": False, "device": "cpu", **arguments})


SHOTS = toys.examples("classify", "target", 12, seed=1) + third("move", 12, 3)


@pytest.fixture(scope="module")
def start(bert):
    return fit(SOURCE, method="source-only", backbone=bert, settings=LEARN | {"max_steps": 20})


@pytest.mark.parametrize("label", ["Order Status", "order_status", "order staus", "order sattus", "orderstatus"])
def test_another_spelling_is_refused_and_only_the_difference_is_shown(label):
    with pytest.raises(InputError, match=f"'{label}' for 'order status'") as refused:
        extend_labels("source", ["order status", "refund"], {"shots": [label, "refund"]}, None)
    assert "refund" not in str(refused.value)


@pytest.mark.parametrize(("old", "new"), [("active", "inactive"), ("plan a", "plan b"), ("1", "-1"), ("C", "C++")])
def test_a_near_name_can_be_a_new_class(old, new):
    assert extend_labels("source", [old, "x"], {"shots": [new, "x"]}, None) == [old, "x", new]


def test_other_may_be_all_that_the_shots_have_but_must_be_spelt_as_they_do():
    assert extend_labels("source", ["a", "b"], {"shots": ["none"]}, "none") == ["a", "b", "none"]
    with pytest.raises(InputError, match="but the data has 'None'"):
        extend_labels("source", ["a", "b"], {"shots": ["a", "None"]}, "none")


@pytest.mark.parametrize("method", ["fine-tune", "self-train"])
def test_a_fitted_model_learns_a_new_class_and_keeps_the_old(start, method, tmp_path, capsys):
    more = {"target": [row["text"] for row in OLD], "settings": {"max_steps": 2}} if method == "self-train" else {}
    fit(shots=SHOTS, from_model=start, method=method, progress=True, out=tmp_path / "m", **more)
    assert "New in the shots, and not in the model: 'move'" in capsys.readouterr().err
    model = acclimate.load(tmp_path / "m")
    assert (start.labels, model.labels) == (["neg", "pos"], ["neg", "pos", "move"])
    assert accuracy(model, third("move", 20, 4)) >= 0.8
    assert accuracy(model, OLD) >= accuracy(start, OLD) - 0.1


def test_a_new_type_of_span_is_added_to_a_fitted_model(bert):
    rows = toys.examples("events", "source", 40)
    attacks = [row | {"events": [item for item in row["events"] if item["type"] == "Attack"]} for row in rows]
    common = {"method": "linear-probe", "settings": {"explain": False}}
    model = fit(shots=rows, from_model=fit(attacks, backbone=bert, task="ner", **common), task="spans", **common)
    assert (model.task, model.labels) == ("events", ["Attack", "Move"])
    assert model.evaluate(rows)["f1"] > 0.7


def test_shots_that_lack_an_old_class_train_only_the_new_outputs(start):
    with pytest.warns(acclimate.AcclimateWarning) as caught:
        model = fit(shots=[row for row in SHOTS if row["label"] != "neg"], from_model=start, method="fine-tune")
    assert any("only the new outputs" in str(item.message) for item in caught)
    assert [stage["name"] for stage in model.report["stages"]] == ["new-classes"]


def test_a_new_label_is_added_to_a_model_of_label_sets(bert):
    def as_sets(rows):
        return [{"text": row["text"], "labels": [row["label"]]} for row in rows] + [{"text": "the", "labels": []}]

    common = {"method": "linear-probe", "read": {"label_sets": True}, "settings": {"explain": False}}
    model = fit(shots=as_sets(SHOTS), from_model=fit(as_sets(SOURCE), backbone=bert, **common), **common)
    assert sum("move" in row["labels"] for row in model.predict(third("move", 20, 4))) >= 14
    with pytest.raises(InputError, match="one class each"):
        fit(as_sets(SOURCE), other="none", **common)


def test_the_estimator_lists_a_new_class(bert):
    (texts, labels), shots = (([row[key] for row in rows] for key in ("text", "label")) for rows in (OLD, SHOTS))
    estimator = acclimate.AcclimateClassifier("linear-probe", backbone=bert, shots=tuple(shots)).fit(texts, labels)
    assert estimator.classes_.tolist() == ["move", "neg", "pos"]
    assert estimator.predict(["the went went"]).tolist() == ["move"]


def test_the_verdict_takes_no_credit_for_knowing_a_new_class(bert):
    model = fit(SOURCE, shots=SHOTS, backbone=bert, settings={"tune": False, "explain": False})
    verdict = model.report["verdict"]
    assert accuracy(model, third("move", 20, 4)) >= 0.8
    assert verdict["shots"] == verdict["old_classes"]["shots"] == 12
    assert verdict["gain"] == verdict["old_classes"]["gain"] < 0.25  # Half of the shots are of the new class.
    assert "cannot name 'move'" in verdict["notes"][-1]


def test_other_with_no_example_goes_to_texts_with_no_cue(start, tmp_path):
    strays = third("none", 20, 4)
    target = [row["text"] for row in OLD + strays]
    common = {"method": "self-train", "target": target, "settings": {"max_steps": 1, "learning_rate": 1e-6}}
    with pytest.raises(InputError, match="give labelled examples"):
        fit(from_model=start, other="none", **common)
    fit(SOURCE, from_model=start, other="none", out=tmp_path / "m", **common)
    model = acclimate.load(tmp_path / "m")
    assert accuracy(model, strays) >= 0.7
    assert accuracy(model, OLD) >= 0.6
    record = json.loads((tmp_path / "m" / "acclimate.json").read_text())
    with pytest.raises(InputError, match="--other was 'none' and is now None"):
        require_same_run(record, record | {"other": None}, tmp_path)


def test_the_margin_rises_only_when_the_target_has_strays():
    labelled, right = torch.linspace(4, 8, 101), torch.ones(101, dtype=torch.bool)
    assert choose_margin(labelled, right, labelled) == pytest.approx(4.2)
    assert choose_margin(labelled, right, torch.cat([labelled, torch.linspace(4, 5, 200)])) == pytest.approx(5)


def test_names_count_only_where_the_encoder_knows_most_of_the_old_ones():
    tags = torch.arange(4)
    assert useful_names(torch.eye(4)[[0, 1, 0, 2]], tags, [3]).tolist() == [True, True, False, True]
    assert not useful_names(torch.eye(4)[[0, 0, 0, 2]], tags, [3]).any()
