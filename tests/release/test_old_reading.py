"""The first release's models and runs keep its way of reading text, whatever their encoder's files say."""

import json
import shutil

import makers
import pytest
import toys

import acclimate
from acclimate._runtime.examples import Example

STORED = toys.FIXTURES / "checkpoint-1"


def test_a_checkpoint_resumes_and_reopens_the_old_way(tmp_path):
    backbone = makers.sentence_encoder(STORED / "backbone", tmp_path / "b", {"pooling_mode": "cls"}, prompt="menu ")
    shutil.copytree(STORED / "m.partial", tmp_path / "m.partial")
    options = json.loads((STORED / "arguments.json").read_text()) | {"backbone": backbone, "out": tmp_path / "m"}
    settings = options.pop("settings")
    with pytest.raises(acclimate.InputError, match="prompt was  and is now the"):
        acclimate.fit(settings=settings | {"prompt": "the "}, resume=True, progress=False, **options)
    expected = json.loads((STORED / "predictions.json").read_text())
    for _ in ("resumed", "reopened"):
        found = acclimate.fit(settings=settings, resume=True, progress=False, device="cpu", **options).predict(expected)
        assert [row["score"] for row in found] == pytest.approx([row["score"] for row in expected], abs=1e-4)
    assert json.loads((tmp_path / "m/acclimate.json").read_text())["format_version"] == 3


def rows_of(model, examples):
    return model._contents.predictor.members[0].encoder.preprocessor.rows(examples)


def test_a_model_that_starts_from_an_old_folder_reads_as_that_did(tmp_path):
    old = acclimate.load(toys.FIXTURES / "format-1-events", device="cpu")
    options = {
        "shots": toys.examples("events", "target", 8),
        "method": "fine-tune",
        "from_model": old,
        "progress": False,
    }
    later = acclimate.fit(settings={"max_steps": 1}, out=tmp_path / "m", **options)
    odd = [Example("the  hit\nwe\u200bnt")]
    assert rows_of(later, odd) == rows_of(old, odd)
    assert json.loads((tmp_path / "m/acclimate.json").read_text())["format_version"] == 3
    with pytest.raises(acclimate.InputError, match="has prompt none"):
        acclimate.fit(settings={"prompt": "the "}, **options)
