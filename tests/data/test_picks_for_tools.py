"""`suggest --to`: out to a labelling tool with the model's guesses, and back in."""

import json
from xml.etree import ElementTree

import pytest
import toys
from samples import gold

import acclimate
from acclimate._data.options import ReadOptions
from acclimate._data.reading import read_labelled


@pytest.fixture(scope="module", params=["classify", "match", "events"])
def fitted(request, bert, tmp_path_factory):
    """The model, its folder and a target."""
    folder, settings = tmp_path_factory.mktemp("picks"), {"warmup_steps": 40, "learning_rate": 5e-3}
    source = toys.examples(request.param, "source", 120)
    model = acclimate.fit(source, backbone=bert, settings=settings, progress=False, out=folder / "model")
    return (
        model,
        folder / "model",
        toys.write_jsonl(folder / "target", toys.examples(request.param, "source", 40, seed=5)),
    )


def assert_holds_the_picks_with_the_guesses(export, model, target):
    picks, shots = model.suggest(target, 8), read_labelled(export, ReadOptions(), role="shots")
    assert [(shot.text, shot.text_pair, shot.pick_weight) for shot in shots] == [
        (pick["text"], pick.get("text_pair"), pick["pick_weight"]) for pick in picks
    ]
    assert gold(shot.to_json() for shot in shots) == gold(model.predict(picks))
    assert any(gold(model.predict(picks)))


def test_through_label_studio(cli, fitted, tmp_path):
    model, folder, target = fitted
    out = tmp_path / "picks.json"
    assert cli("suggest", folder, target, "-n", 8, "--to", "label-studio", "--out", out)[0] == 0
    with pytest.raises(acclimate.InputError, match="nobody has filled in"):
        read_labelled(out, ReadOptions(task=model.task), role="shots")
    tasks = json.loads(out.read_text())
    interface = ElementTree.parse(tmp_path / "picks.xml").getroot()
    assert [option.get("value") for option in interface[-1]] == model.labels
    assert all(text.get("value")[1:] in tasks[0]["data"] for text in interface.iter("Text"))
    results = [result for task in tasks for result in task["predictions"][0]["result"]]
    assert {(result["type"], result["from_name"], result["to_name"]) for result in results} == {
        (interface[-1].tag.lower(), interface[-1].get("name"), interface[0].get("name"))
    }
    submitted = [task | {"id": at, "annotations": task["predictions"]} for at, task in enumerate(tasks)]
    assert_holds_the_picks_with_the_guesses(submitted, model, target)


def test_through_doccano(cli, fitted, tmp_path):
    model, folder, target = fitted
    out = tmp_path / "picks.jsonl"
    assert cli("suggest", folder, target, "-n", 8, "--to", "doccano", "--out", out)[0] == 0
    exported = [json.loads(line) | {"id": at, "Comments": []} for at, line in enumerate(out.read_text().splitlines())]
    with pytest.warns(acclimate.AcclimateWarning, match="still the model's own guess"):
        assert_holds_the_picks_with_the_guesses(exported, model, target)


def test_a_wrong_suffix_or_a_taken_name_is_refused_before_the_model_is_loaded(cli, tmp_path):
    (tmp_path / "picks.xml").write_text("mine")
    command = ("suggest", tmp_path / "none", tmp_path / "none.txt", "--to", "label-studio", "--out")
    assert "'.json'" in cli(*command, tmp_path / "picks.csv")[2]
    assert "picks.xml" in cli(*command, tmp_path / "picks.json")[2]
