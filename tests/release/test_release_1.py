"""What the first release computed and stored. Its code wrote fixtures/release-1: never write those files again."""

import json
import shutil

import numpy as np
import pinned
import pytest
import toys

import acclimate
from acclimate._training.loop import Loop

STORED = toys.FIXTURES / "release-1"
RUNS, EXPECTED = (json.loads((STORED / name).read_text()) for name in ("runs.json", "expected.json"))


def assert_predicts(model, expected):
    found = model.predict(expected)
    assert [row["scores"] for row in found] == [pytest.approx(row["scores"], abs=1e-3) for row in expected]


@pytest.mark.parametrize("name", pinned.RUNS)
def test_a_seeded_run_gives_what_it_did(cli, tmp_path, monkeypatch, name):
    monkeypatch.setattr("acclimate._report.page.render_report", lambda *args: "")  # Drawing is slow.
    found, expected = pinned.run(name, cli, STORED / "backbone", tmp_path), RUNS[name]
    assert (found["labels"], found["verdict"]) == (expected["labels"], expected["verdict"])
    for key in ("losses", "scores"):
        assert found[key] == pytest.approx(expected[key], abs=2e-3), key
    assert len(found["interval"]) == len(expected["interval"])
    if expected["interval"]:  # Its width has been corrected since, but it is about the same gain.
        assert expected["interval"][0] <= np.mean(found["interval"]) <= expected["interval"][1]


def test_a_model_folder_of_three_members_opens():
    assert_predicts(acclimate.load(STORED / "model", device="cpu"), EXPECTED["model"])


def test_a_checkpoint_from_inside_a_fold_of_auto_goes_on(tmp_path, monkeypatch):
    shutil.copytree(STORED / "auto.partial", tmp_path / "auto.partial")
    step, taken = Loop._step, []
    monkeypatch.setattr(Loop, "_step", lambda loop, stage, *args: taken.append(stage.name) or step(loop, stage, *args))
    settings = {"warmup_steps": 12, "max_steps": 4, "learning_rate": 5e-3, "adapter_size": 4, "folds": 2}
    options = {"backbone": STORED / "backbone", "out": tmp_path / "auto", "resume": True, "device": "cpu"}
    model = acclimate.fit(**toys.data("match", "auto"), settings=settings, seed=1, **options)
    assert "source" in {row["stage"] for row in model.history}
    assert taken
    assert "source" not in taken
    assert model.evaluate(toys.examples("match", "target", 20, seed=5))["accuracy"] > 0.8
