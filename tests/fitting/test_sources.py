"""Several sources of unknown worth, from `fit` to the report."""

import csv
import json
import runpy
from pathlib import Path
from statistics import fmean

import pytest
import toys
from models import run_file

import acclimate
from acclimate._fitting import auto, shortlist
from acclimate._report.sources import summarise_sources

CLEAN, TEST = toys.examples("classify", "source", 120), toys.examples("classify", "target", 100, seed=2)
SHOTS = toys.examples("classify", "target", 30, seed=1)
SHORT = {"max_steps": 2, "warmup_steps": 1}


def invert(rows):
    return [row | {"label": {"pos": "neg", "neg": "pos"}[row["label"]]} for row in rows]


INVERTED = invert(toys.examples("classify", "source", 160, seed=3))


@pytest.fixture(autouse=True)
def _tiny(bert, monkeypatch):
    monkeypatch.setattr(shortlist, "_ENGLISH", dict.fromkeys(("text", "pair", "word"), (str(bert),)))
    monkeypatch.setattr(shortlist, "_is_english", lambda builder: True)
    monkeypatch.setattr("acclimate._report.page._draw", lambda charts: [])  # Drawing is slow.


def fit(source, shots=SHOTS, **arguments):
    return acclimate.fit(source, shots=shots, progress=False, device="cpu", **{"settings": {"folds": 2}} | arguments)


def column(model, name, domain):
    rows = csv.DictReader(run_file(model, "weights.csv").splitlines())
    return [float(row[name]) for row in rows if row["domain"] == str(domain) and row[name]]


def test_auto_leaves_out_an_inverted_source():
    model = fit([INVERTED, CLEAN])
    bad, good = model.report["sources"]
    assert (bad["name"], bad["inverted"], bad["weight"], bad["examples"]) == ("source 1", True, 0, 160)
    assert bad["worth"] < 0 < good["worth"]
    assert model.evaluate(TEST)["accuracy"] > 0.8
    assert (max(column(model, "weight", 0)), max(column(model, "weight", 1))) == (0, 1)
    assert fmean(column(model, "alignment", 0)) < 0 < fmean(column(model, "alignment", 1))


def test_a_lone_inverted_source_is_named_and_the_shots_are_learned():
    model = fit(INVERTED, settings={"tune": False, "folds": 2})
    assert [source["inverted"] for source in model.report["sources"]] == [True]
    assert model.evaluate(TEST)["accuracy"] > 0.6


def test_clean_sources_give_the_model_that_pooling_does(monkeypatch):
    weighed = fit(source := [CLEAN[:60], CLEAN[60:]])
    monkeypatch.setattr("acclimate._fitting.start._appraiser", lambda *args: None)
    assert weighed.predict(TEST) == fit(source).predict(TEST)
    assert [source["weight"] for source in weighed.report["sources"]] == [1, 1]


def test_held_out_shots_have_no_say_in_the_heads_that_predict_them(monkeypatch):
    def stop(*arguments):
        raise InterruptedError(arguments)

    monkeypatch.setattr(auto, "by_cross_validation", stop)
    heads, weights = [], []
    for shots in (SHOTS + SHOTS * 3, SHOTS + invert(SHOTS) * 3):
        with pytest.raises(InterruptedError) as stopped:
            fit([INVERTED, CLEAN], shots)
        problem, start, (pooled,) = stopped.value.args[0]
        heads.append(pooled.fit(problem.without(range(30, 120), 0), start).predictor.members[0].head.weight.tolist())
        weights.append(start.appraiser.weigh(problem.examples["shots"]).findings[0].weight)
    assert heads[0] == heads[1]
    assert weights == [0, 1]  # They would have had one.


def test_texts_with_several_labels_are_weighed_too():
    def as_sets(rows):
        return [{"text": row["text"], "labels": [row["label"], *["soup"] * ("soup" in row["text"])]} for row in rows]

    model = fit([as_sets(INVERTED), as_sets(CLEAN)], as_sets(SHOTS))
    assert [source["weight"] for source in model.report["sources"]] == [0, 1]


def test_a_fitted_model_goes_on_with_weighed_sources():
    model = fit([INVERTED, CLEAN], from_model=fit(CLEAN, shots=None))
    assert [source["inverted"] for source in model.report["sources"]] == [True, False]


@pytest.mark.parametrize(("preset", "weight"), [(None, 0), ("paper", 1)])
def test_mwr_starts_from_the_sources_weights_but_not_as_published(bert, preset, weight):
    model = fit([CLEAN, INVERTED], method="mwr", backbone=bert, preset=preset, settings=SHORT | {"pooling": "mean"})
    assert [source["weight"] for source in model.report["sources"]] == [1, weight]
    assert any(column(model, "weight", 1)) == bool(weight)


@pytest.mark.parametrize(("task", "role"), [("match", "shots"), ("events", "target"), ("classify", "source-dev")])
def test_any_method_reports_its_sources(bert, task, role):
    sources = [toys.examples(task, "source", 40, seed) for seed in (0, 1)]
    given = {"shots": None} | ({} if role == "source-dev" else {role: toys.examples(task, "target", 30)})
    model = fit(sources, method="source-only", backbone=bert, settings=SHORT, **given)
    assert [(source["name"], source["measured_on"]) for source in model.report["sources"]] == [
        ("source 1", role),
        ("source 2", role),
    ]
    assert all(-1 < source["worth"] < 1 for source in model.report["sources"])


def test_the_summary_and_the_page_name_files_and_rows_as_text(cli, tmp_path):
    marked = [row | {"text": f"{row['text']} <i>\x1b"} for row in invert(CLEAN[:6])]
    paths = [toys.write_jsonl(tmp_path / "<b>.jsonl", marked + CLEAN), toys.write_jsonl(tmp_path / "b.jsonl", INVERTED)]
    shots, out = toys.write_jsonl(tmp_path / "shots.jsonl", SHOTS), tmp_path / "model"
    status, printed, _ = cli("fit", "--source", paths[0], "--source", paths[1], "--shots", shots, "--out", out)
    page, stored = (
        (out.with_suffix(".run") / name).read_text(encoding="utf-8") for name in ("report.html", "report.json")
    )
    report = json.loads(stored)
    assert status == 0
    assert [source["name"] for source in report["sources"]] == ["<b>.jsonl", "b.jsonl"]
    assert report["mislabelled"][0]["line"] <= len(marked)
    assert {row["source"] for row in report["mislabelled"]} == {0}
    assert "  <b>.jsonl, line " in printed
    assert "\x1b" not in printed
    assert all("Its labels look inverted" in text for text in (printed, page))
    assert "&lt;b&gt;.jsonl" in page
    assert "<b>.jsonl" not in page
    assert "&lt;i&gt;" in page
    assert str(tmp_path) not in page + stored


def test_files_of_one_name_are_told_apart():
    source = {"name": "a.csv", "worth": 0.5, "weight": 1, "inverted": False, "noisy": False, "measured_on": "shots"}
    assert summarise_sources({"sources": [source] * 2})[-1] == "  a.csv (source 2): worth +0.50."


def test_the_benchmark_prints_each_source(tmp_path, capsys):
    files = {"a": CLEAN, "b": INVERTED, "shots": SHOTS, "target": TEST[:10], "dev": TEST}
    first, second, shots, *_ = (str(toys.write_jsonl(tmp_path / f"{name}.jsonl", rows)) for name, rows in files.items())
    main = runpy.run_path(Path(__file__).parents[2] / "benchmarks/mixed_sources.py")["main"]
    main([str(tmp_path), first, second, "--shots", shots, "--stage-cache", str(tmp_path / "cache")])
    assert capsys.readouterr().out.count("weight 0.00 inverted") == 1
