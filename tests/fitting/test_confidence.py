"""Calibration, thresholds and sure rows, through whole runs."""

import csv
import json
import shutil

import numpy as np
import pytest
import torch
import toys
from models import uncalibrated
from sklearn.metrics import f1_score

import acclimate
from acclimate._data.inputs import Inputs
from acclimate._fitting.problem import Problem
from acclimate._fitting.thresholds import HeldOutPredictions, fit_inverse_temperature, fit_thresholds
from acclimate._fitting.validation import plan_job
from acclimate._methods.stage import Stream
from acclimate._runtime.examples import Example
from acclimate._runtime.rows import Row
from acclimate._training.sampling import Sampler

SOURCE, SHOTS = toys.examples("classify", "source", 200), toys.examples("classify", "target", 40, seed=1)
TEST = toys.examples("classify", "target", 60, seed=2)
FROZEN = {"tune": False, "explain": False}


@pytest.fixture(scope="module", autouse=True)
def no_drawing():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("acclimate._report.page._draw", lambda charts: [])
        yield


def fit(bert, source=SOURCE, settings=FROZEN, **arguments):
    return acclimate.fit(source, backbone=bert, settings=settings, progress=False, device="cpu", **arguments)


def column(rows, key):
    return [row[key] for row in rows]


def rare(count, seed):
    """Only a third of the texts with the cues of `pos` have that label, so accuracy never calls for it."""
    rows = toys.examples("classify", "source", count, seed)
    return [row | {"label": "pos" if at % 6 == 0 else "neg"} for at, row in enumerate(rows)]


@pytest.fixture(scope="module")
def folder(bert, tmp_path_factory):
    fit(bert, shots=SHOTS, out=(out := tmp_path_factory.mktemp("confidence") / "model"))
    return out


@pytest.fixture(scope="module")
def model(folder):
    return acclimate.load(folder, device="cpu")


def test_calibrating_changes_scores_and_no_label(model, folder):
    calibrated, raw = model.predict(TEST), uncalibrated(model).predict(TEST)
    assert column(calibrated, "label") == column(raw, "label")
    assert column(calibrated, "score") != column(raw, "score")
    assert "calibrated on 40 out-of-fold shots" in (folder.with_suffix(".run") / "report.html").read_text(
        encoding="utf-8"
    )


def test_without_shots_the_evidence_is_the_source_s_and_a_named_method_is_not_calibrated(bert):
    for method, settings, words in (("auto", FROZEN, "on 10 held-out source"), ("linear-probe", {}, "not calibrated")):
        model = fit(bert, settings=settings, method=method)
        assert words in model.report["confidence"]["summary"]
        with pytest.warns(acclimate.AcclimateWarning, match="only from the source"):
            assert any(column(model.predict(TEST, precision=0.3), "sure"))


def test_the_factor_and_the_threshold_are_those_that_theory_gives():
    torch.manual_seed(0)
    labels, logits = ["neg", "pos"], torch.stack([torch.zeros(2000), 1.5 * torch.randn(2000) - 2], dim=1)
    tags = torch.multinomial(logits.softmax(-1), 1)[:, 0]
    examples = [Example("log", label=labels[tag]) for tag in tags]
    held_out = HeldOutPredictions("shots", examples, (3 * logits).softmax(-1).numpy(), np.ones(2000), [])
    inputs = Inputs("classify", labels, {"shots": examples})
    assert fit_inverse_temperature(Problem.of(plan_job(inputs, "auto"), inputs), held_out) == pytest.approx(
        1 / 3, rel=0.1
    )
    best_f1 = max(f1_score(tags, logits[:, 1] > cut) for cut in (-1.5, -1, -0.5))
    for name, cut in {"f1:pos": best_f1 / 2, "balanced-accuracy": tags.float().mean().item()}.items():
        offsets = fit_thresholds(Problem.of(plan_job(inputs, "auto", metric=name), inputs), held_out, None).offsets
        assert torch.tensor((offsets[0] - offsets[1]) / 3).sigmoid().item() == pytest.approx(cut, abs=0.04)


def test_a_class_that_is_never_found_is_named_and_the_metric_finds_it(bert, tmp_path):
    data, test = {"source": rare(240, 0), "shots": rare(60, 1)}, rare(120, 2)
    plain = fit(bert, **data)
    assert "all but never finds 'pos'" in plain.report["verdict"]["notes"][-1]
    assert "--metric f1:pos" in plain.report["verdict"]["notes"][-1]
    aimed = fit(bert, **data, metric="f1:pos", out=tmp_path / "m")
    assert (aimed.report["verdict"]["metric"], aimed.report["verdict"]["outcome"]) == ("f1:pos", "helped")
    assert plain.evaluate(test)["per_class"]["pos"]["f1"] < 0.2 < 0.4 < aimed.evaluate(test)["per_class"]["pos"]["f1"]
    with pytest.raises(acclimate.InputError, match="metric was f1:pos and is now the default"):
        fit(bert, **data, out=tmp_path / "m", resume=True)
    later = acclimate.fit(shots=rare(60, 3), from_model=tmp_path / "m", settings=FROZEN, progress=False)
    assert later.report["verdict"]["metric"] == "f1:pos"
    assert later.report["candidates"][0]["signals"]["cv_score"] > 0.3  # The baseline keeps its thresholds.


def test_without_shots_the_thresholds_are_set_on_the_target(bert):
    model = fit(bert, rare(240, 0), target=column(rare(60, 1), "text"), metric="balanced-accuracy")
    assert model.evaluate(rare(120, 2))["per_class"]["pos"]["recall"] > 0.6


def test_spans_are_judged_by_the_metric_and_each_is_sure_or_not(bert, cli, tmp_path):
    source, shots = toys.examples("events", "source", 40), toys.examples("events", "target", 16)
    model = fit(bert, source, shots=shots, metric="macro-f1")
    assert (model.report["verdict"]["metric"], model.report["confidence"]["calibrated"]) == ("macro-f1", True)
    held_out = [json.loads(line) for line in model._contents.files["held-out.jsonl"].splitlines()]
    per_class = model.report["target"]["per_class"].values()
    assert len(held_out) == sum(own["predicted"] for own in per_class)
    assert sum(column(held_out, "right")) == pytest.approx(sum(own["recall"] * own["support"] for own in per_class))
    # Twenty right answers from the median score up, and only errors below it.
    scores = sorted(span["score"] for row in model.predict(shots) for span in row["events"])
    middle = scores[len(scores) // 2]
    evidence = [{"score": middle, "right": True, "weight": 1}, {"score": 0, "right": False, "weight": 1}] * 20
    model.save(tmp_path / "m")
    toys.write_jsonl(tmp_path / "m" / "held-out.jsonl", evidence)
    command = ("predict", tmp_path / "m", toys.write_jsonl(tmp_path / "t.jsonl", shots), "--precision", 0.8)
    _, out, err = cli(*command)
    spans = [span for line in out.splitlines() for span in json.loads(line)["events"]]
    assert column(spans, "sure") == [span["score"] >= middle for span in spans]
    assert set(column(spans, "sure")) == {True, False}
    assert f"{sum(column(spans, 'sure'))} of {len(scores)} spans" in err
    assert cli(*command, "--out", tmp_path / "p.conll")[0] == 2


def test_a_label_set_is_sure_as_a_whole(bert):
    source, shots = (
        [{"text": row["text"], "labels": [row["label"], *["table"] * ("table" in row["text"])]} for row in rows]
        for rows in (SOURCE[:80], SHOTS)
    )
    model = fit(bert, source, shots=shots, metric="macro-f1")
    rows = model.predict(TEST, precision=0.4)
    assert any(column(rows, "sure"))
    assert column(rows, "labels") == column(uncalibrated(model).predict(TEST), "labels")


@pytest.mark.parametrize("name", ["auc", "f1:spam", "", 1])
def test_a_bad_metric_is_refused_before_an_encoder_is_loaded(name):
    with pytest.raises(acclimate.InputError, match="`metric`"):
        fit("no/such/folder", metric=name)


def test_predict_marks_rows_and_says_their_share(cli, folder, tmp_path):
    texts = toys.write_jsonl(tmp_path / "t.jsonl", [*TEST, {"text": ""}])
    status, out, err = cli("predict", folder, texts, "--precision", 0.7)
    sure = column(map(json.loads, out.splitlines()), "sure")
    assert (status, sure[-1], sum(sure) > 30) == (0, False, True)
    assert f"{sum(sure)} of 61 rows" in err
    cli("predict", folder, texts, "--precision", 0.7, "--out", tmp_path / "p.csv")
    with (tmp_path / "p.csv").open(encoding="utf-8-sig", newline="") as stream:
        assert column(csv.DictReader(stream), "sure") == list(map(json.dumps, sure))
    assert cli("predict", folder, texts, "--precision", 95)[0] == 2


def test_too_little_evidence_marks_nothing_and_says_how_much_more(model):
    with pytest.warns(acclimate.AcclimateWarning, match=r"at least 45 without an error. It needs about \d+ more"):
        assert not any(column(model.predict(TEST, precision=0.95), "sure"))
    assert "sure" not in model.predict(TEST)[0]


def test_missing_or_damaged_evidence_is_refused(folder, tmp_path):
    with pytest.raises(acclimate.InputError, match="from an earlier release"):
        acclimate.load(toys.FIXTURES / "release-1" / "model").predict(["a"], precision=0.9)
    (shutil.copytree(folder, tmp_path / "m") / "held-out.jsonl").write_text('{"score": 1}')
    with pytest.raises(acclimate.InputError, match="jsonl is damaged"):
        acclimate.load(tmp_path / "m").predict(TEST, precision=0.9)
    manifest = json.loads((folder / "acclimate.json").read_text())
    for entry in (1, {"factor": 0, "offsets": [0, 0]}, {"factor": 1, "offsets": [0]}):
        (tmp_path / "m" / "acclimate.json").write_text(json.dumps(manifest | {"calibration": entry}))
        with pytest.raises(acclimate.InputError, match=r"damaged: .*calibration"):
            acclimate.load(tmp_path / "m")


def test_bench_scores_by_the_metric_in_tables_of_their_own(cli, bert, tmp_path, monkeypatch):
    monkeypatch.setattr("acclimate._bench.tables.draw_plots", lambda *args: [])
    (shift := tmp_path / "a-to-b").mkdir()
    for seed, role in enumerate(("source", "shots")):
        toys.write_jsonl(shift / f"{role}.jsonl", rare(36, seed))
    test = [row | {"text": f"{row['text']} ."} for row in rare(36, 2)]  # `evaluate` leaves out learned texts.
    toys.write_jsonl(shift / "test.jsonl", test)
    flags = ["bench", "shifts", "--out", tmp_path / "out", "--backbone", bert, "--set=tune=false"]
    status, out, _ = cli(*flags, "--data", shift, "--methods", "auto,linear-probe", "--metric", "macro-f1")
    (table,) = json.loads((tmp_path / "out" / "shifts.json").read_text())["tables"]
    scores = {row["system"]: row["mean"]["score"] for row in table["rows"]}
    probe = fit(bert, rare(36, 0), {"dev_share": 0}, shots=rare(36, 1), method="linear-probe")
    assert (status, "(macro F1)" in out) == (0, True)
    assert scores["linear-probe"] == pytest.approx(100 * probe.evaluate(test)["macro_f1"], abs=1e-3)
    assert "--metric macro-f1" in cli(*flags, "--tables-only")[2]


@pytest.mark.parametrize(("method", "settings"), [("auto", FROZEN), ("linear-probe", {"penalty": 1})])
def test_sample_weight_decides_between_rows_that_disagree(bert, method, settings):
    texts, labels = column(SOURCE[:60], "text") * 2, np.array([True, False] * 30 + [False, True] * 30)
    estimator = acclimate.AcclimateClassifier(method, backbone=bert, settings=settings, device="cpu")
    assert estimator.fit(texts, labels, sample_weight=[20] * 60 + [1] * 60).score(texts[:60], labels[:60]) > 0.8
    assert estimator.fit(texts, labels, sample_weight=[0] * 60 + [3] * 60).score(texts[:60], labels[:60]) < 0.2
    for weights in ([1, 2], [-1] * 120, [0] * 120, [np.nan] * 120):
        with pytest.raises(acclimate.InputError, match="sample_weight"):
            estimator.fit(texts, labels, sample_weight=weights)


def test_a_pass_draws_each_row_as_often_as_it_weighs():
    weights = [2.0, 0.5, 0.5, 1.0]
    sampler = Sampler([Row((), at, (0,), weight=weight) for at, weight in enumerate(weights)], Stream(4), seed=0)
    counts = np.array([np.bincount([row.example for row in sampler.draw(step)], minlength=4) for step in range(200)])
    assert abs(counts - weights).max() < 1
    assert counts.mean(0) == pytest.approx(weights, abs=0.1)
