import json
import sys
import tomllib

import pytest
import toys

from acclimate._bench import running
from acclimate._bench.search import draw_settings

SETS = ["--set", "max_steps=1", "--set", "warmup_steps=1", "--set", "batch_size=8"]


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, domain, count in (("source", "source", 40), ("target", "target", 20), ("dev", "target", 10)):
        toys.write_jsonl(tmp_path / f"{name}.jsonl", toys.examples("classify", domain, count, name))
    return tmp_path


@pytest.fixture
def search(cli, files, bert):
    flags = ["--source", "source.jsonl", "--target", "target.jsonl", "--out", "out", "--backbone", bert, *SETS]
    return lambda *more: cli("search", *flags, *more)


def test_draws_cover_the_appendix_and_follow_the_seed():
    draws = draw_settings(80, 0, {})
    assert {(item["batch_size"], item["target_batch_size"]) for item in draws} == {
        *((40, 10), (80, 20), (120, 30), (30, 20), (60, 40), (90, 60))
    }
    values = {name: {item[name] for item in draws} for name in draws[0]}
    assert values["inner_rate"] == values["learning_rate"] == {5e-5, 1e-4, 5e-4, 1e-3, 5e-3}
    assert [values[name] for name in ("adapter_size", "meta_layers", "beta")] == [
        {48, 96, 128},
        {2, 3},
        {5, 2, 1, 0.5, 0.1},
    ]
    assert all(item["learning_rate"] == item["meta_rate"] for item in draws)
    assert draw_settings(3, 0, {}) == draws[:3] != draw_settings(3, 1, {})


def test_a_given_setting_is_not_drawn():
    draws = draw_settings(10, 0, {"batch_size": "12", "beta": "1"})
    assert not {"batch_size", "beta"} & draws[0].keys()
    assert {item["target_batch_size"] for item in draws} == {3, 8}


def test_a_search_without_target_labels_goes_on_and_its_best_can_be_fitted(search, cli, files, bert):
    assert search("--trials", 1)[0] == 0
    status, out, err = search("--trials", 2)
    assert status == 0
    assert "2 runs: 1 stored, 1 to do." in err
    assert "No target label was read" in out
    summary = json.loads((files / "out" / "search.json").read_text())
    assert (summary["selected_on"], summary["label_free"], summary["examples"]) == ("held-out-source", True, 8)
    assert json.loads(min(files.glob("out/runs/*.json")).read_text())["sizes"]["source"] == 32
    flags = "--source source.jsonl --target target.jsonl --method msp-da --config out/best.toml --out model"
    assert cli("fit", *flags.split(), "--backbone", bert, "--set", "explain=false")[0] == 0
    fitted = json.loads((files / "model" / "acclimate.json").read_text())["settings"]
    assert len(summary["best"]["settings"]) == 10
    assert summary["best"]["settings"].items() <= fitted.items()


def test_the_best_trial_on_target_labels_is_called_an_oracle(search, files, monkeypatch):
    def fit(run, stages):
        assert not any(example.labelled for example in run.inputs.examples["target"])
        hits = {"trial-1": 3, "trial-2": 9, "trial-4": 5}[run.record["system"]]  # The third fails.
        return {"counts": {"target": {"correct": [hits], "predicted": [10], "gold": [10]}}}

    monkeypatch.setattr(running, "_fit_and_count", fit)
    status, out, _ = search("--trials", 4, "--dev", "dev.jsonl")
    summary, best = json.loads((files / "out" / "search.json").read_text()), (files / "out" / "best.toml").read_text()
    assert (status, [row["score"] for row in summary["trials"]]) == (0, [30, 90, None, 50])
    assert tomllib.loads(best) == summary["trials"][1]["settings"]
    assert not summary["label_free"]
    assert all("oracle" in text and "not label-free" in text for text in (out, best))


def test_a_dev_set_with_other_labels_is_refused(search, files):
    toys.write_jsonl(files / "dev.jsonl", [{"text": "fine", "label": "good"}])
    status, _, err = search("--dev", "dev.jsonl")
    assert status == 2
    assert "--label-map target:OLD=NEW" in err


def test_without_optuna_the_error_names_the_extra(search, monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    status, _, err = search()
    assert status == 2
    assert "pip install optuna" in err
