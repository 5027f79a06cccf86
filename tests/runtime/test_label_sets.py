"""Several labels a text, from reading to exporting."""

import csv
import json
import random

import exporting
import numpy as np
import pytest
import torch
import toys
from scipy.sparse import csr_matrix
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, precision_recall_curve, precision_recall_fscore_support
from sklearn.preprocessing import MultiLabelBinarizer
from transformers import pipeline

import acclimate
from acclimate import InputError
from acclimate._data.inputs import options_by_role, read_inputs
from acclimate._heads.logistic import solve
from acclimate._heads.tags import unit_losses
from acclimate._heads.tagsets import best_cut, tagset_for
from acclimate._methods import REGISTRY, get_method
from acclimate._runtime.tasks import LabelSetTask

CUES = {"attack": "hit", "good": "great", "move": "left"}
LABELS = list(CUES)
ABLE = [name for name in REGISTRY if get_method(name).label_sets]
QUICK = {"learning_rate": 2e-3, "tuning": "full", "batch_size": 16, "explain": False}
TAGSET = tagset_for(LabelSetTask("classify", LABELS))


def examples(domain, count, seed=0):
    rng, rows = random.Random(f"{domain} {seed}"), []
    for _ in range(count):
        labels = [label for label in LABELS if rng.random() < 0.35]
        words = [*rng.choices(toys.FILLER[domain], k=2), *(CUES[label] for label in labels * 2)]
        rows.append({"text": " ".join(rng.sample(words, len(words))), "labels": labels})
    return rows


SOURCE, SHOTS, TEST = examples("source", 120), examples("target", 24), examples("target", 40, seed=1)
DATA = {"source": SOURCE, "shots": SHOTS, "target": examples("target", 40, seed=2)}


def marks(rows):
    return MultiLabelBinarizer(classes=LABELS).fit_transform([row["labels"] for row in rows])


def fit(backbone, method=None, data=None, **options):
    data = data or {role: rows for role, rows in DATA.items() if get_method(method).trains_on(role)}
    return acclimate.fit(**data, method=method, backbone=backbone, progress=False, device="cpu", **options)


@pytest.fixture(scope="module")
def folder(backbones, tmp_path_factory):
    """An average of two frozen encoders."""
    out = tmp_path_factory.mktemp("label-sets") / "model"
    fit([backbones("bert"), backbones("distilbert")], settings={"tune": False, "folds": 2}, out=out)
    return out


@pytest.fixture(scope="module")
def model(folder):
    return acclimate.load(folder, device="cpu")


@pytest.mark.parametrize("decimals", [0, 4])
def test_the_threshold_has_the_best_f1_of_all(decimals):
    rng = np.random.default_rng(0)
    truth = rng.random((50, 4)) < 0.2
    logits = (rng.normal(size=truth.shape) + 2 * truth).round(decimals)
    precision, recall, _ = precision_recall_curve(truth.ravel(), logits.ravel())
    found = f1_score(truth, logits > best_cut(torch.tensor(logits), torch.tensor(truth).long()), average="micro")
    assert found == pytest.approx((2 * precision * recall / (precision + recall + 1e-12)).max())


def test_a_head_is_a_weighted_logistic_regression_for_each_label():
    tags = torch.tensor(marks(SOURCE))
    features = tags + torch.randn(tags.shape, generator=torch.Generator().manual_seed(0))
    weights = TAGSET.balance(tags)
    assert (weights * tags).sum(0).tolist() == pytest.approx([len(tags) / 2] * 3, rel=0.05)
    found, _ = solve(features, torch.zeros(tags.shape), tags, 1.0, weights)
    for own, column, weight in zip(found, tags.T, weights.T, strict=True):
        assert own.tolist() == pytest.approx(LogisticRegression().fit(features, column, weight).coef_[0], abs=0.01)


def test_doubtful_pseudo_labels_are_left_open_and_cost_nothing():
    logits = torch.tensor([[3.0], [2.0], [1.0], [0.5], [-0.5], [-1.0], [-2.0]])
    tags = TAGSET.pseudo_labels(logits, 0.5)
    assert tags.flatten().tolist() == [1, 1, -1, -1, -1, -1, 0]
    expected = -torch.tensor([3.0, 2.0, 99, 99, 99, 99, 2.0]).sigmoid().log()
    assert torch.allclose(unit_losses(logits, tags), expected)


def test_one_input_with_sets_makes_sets_of_all():
    single = [{"text": "a", "labels": ["good"]}, {"text": "b", "labels": []}]
    inputs = read_inputs({"source": [SOURCE], "shots": [single]}, options_by_role({}))
    assert [example.labels for example in inputs.examples["shots"]] == [("good",), ()]
    classes = [{"text": word, "label": label} for label, word in CUES.items()]
    with pytest.warns(acclimate.AcclimateWarning, match="later ones have several"):
        inputs = read_inputs({"source": [classes], "shots": [SHOTS]}, options_by_role({}))
    assert inputs.label_sets
    assert [example.labels for example in inputs.examples["source"]] == [(label,) for label in LABELS]


@pytest.mark.parametrize("method", [name for name in ABLE if name != "auto"])
def test_each_method_that_says_so_learns_them(bert, method):
    steps = {"warmup_steps": 20, "max_steps": 20 if method == "shots-only" else 4}
    model = fit(bert, method, settings={"penalty": 1} if method == "linear-probe" else QUICK | steps)
    assert model.evaluate(TEST)["f1"] > 0.8
    if method == "source-only":
        assert model.report["source_dev"].keys() == {"precision", "recall", "f1", "macro_f1"}


def test_the_threshold_is_chosen_on_the_held_out_source(bert):
    model = fit(bert, "source-only", {"source": SOURCE, "source_dev": TEST}, settings=QUICK | {"max_steps": 2})
    scores = np.array([list(row["scores"].values()) for row in model.predict(TEST)])
    best = max(f1_score(marks(TEST), scores >= cut, average="micro") for cut in np.unique(scores)[::3])
    assert model.evaluate(TEST)["f1"] >= best - 1e-9


@pytest.mark.parametrize("settings", [{"tune": True, "step_share": 0.05}, QUICK | {"warmup_steps": 20, "max_steps": 2}])
def test_auto_may_tune_too(bert, settings):
    assert fit(bert, data={"source": SOURCE, "target": DATA["target"]}, settings=settings).evaluate(TEST)["f1"] > 0.7


def test_pairs_may_have_several_labels(bert):
    pairs = [{**row, "text": "the soup", "text_pair": row["text"]} for row in SOURCE]
    model = fit(bert, "linear-probe", {"source": pairs}, settings={"penalty": 1})
    assert model.task == "match"
    assert model.evaluate(pairs)["f1"] > 0.8


def test_what_cannot_work_is_refused_before_training(bert, model):
    assert {"auto", "source-only", "fine-tune", "linear-probe", "self-train", "mwr", "msp-da"} <= set(ABLE)
    with pytest.raises(InputError, match="dann cannot learn several labels a text"):
        fit("no-such-backbone", "dann")
    with pytest.raises(InputError, match="`target_prior` is for one label a text"):
        fit("no-such-backbone", target_prior={"good": 0.5})
    single = fit(bert, "linear-probe", {"source": [{"text": word, "label": label} for label, word in CUES.items()]})
    for use in (single.evaluate, lambda rows: fit(None, data={"shots": rows}, from_model=single)):
        with pytest.raises(InputError, match="a text has several labels"):
            use(SHOTS)
    with pytest.raises(InputError, match="Cannot compare"):
        model.evaluate(TEST, against=single)


def test_the_folder_and_the_report(folder, model):
    assert json.loads((folder / "acclimate.json").read_text())["task_options"]["label_sets"]
    assert model.report["verdict"]["metric"] == "f1"
    assert list(model.report["shares"]["shots"].values()) == pytest.approx(marks(SHOTS).mean(0))
    assert "Shares of the texts that have each label" in (folder.with_suffix(".run") / "report.html").read_text()


def test_evaluate_agrees_with_scikit_learn(cli, folder, model, tmp_path):
    noisy = [{**row, "labels": TEST[at - (at % 3 == 0)]["labels"]} for at, row in enumerate(TEST)]
    path = toys.write_jsonl(tmp_path / "test.jsonl", noisy)
    scores, gold, found = (
        json.loads(cli("evaluate", folder, path, "--json")[1]),
        marks(noisy),
        marks(model.predict(path)),
    )
    expected = precision_recall_fscore_support(gold, found, average="micro")[:3]
    assert [scores[name] for name in ("precision", "recall", "f1")] == pytest.approx(expected)
    assert scores["macro_f1"] == pytest.approx(f1_score(gold, found, average="macro"))
    assert f"macro_f1: {scores['macro_f1']:.4f}" in cli("evaluate", folder, path)[1]
    assert model.evaluate(TEST)["f1"] > 0.9
    assert model.evaluate([row for row in TEST if not row["labels"]])["macro_f1"] == 0


def read_table(path):
    with path.open(encoding="utf-8-sig") as stream:
        return list(csv.DictReader(stream))


def test_predict_writes_labels_and_scores(cli, folder, tmp_path):
    path = toys.write_jsonl(tmp_path / "new.jsonl", [*TEST[:8], {"text": ""}])
    rows = [json.loads(line) for line in cli("predict", folder, path)[1].splitlines()]
    assert rows[-1] == {"text": "", "labels": [], "scores": {}}
    assert all(row["labels"] == [label for label, score in row["scores"].items() if score > 0.5] for row in rows)
    cli("predict", folder, path, "--out", tmp_path / "out.csv")
    table = read_table(tmp_path / "out.csv")
    assert list(table[0]) == ["text", "labels", "scores", "input_labels", *(f"score_{label}" for label in LABELS)]
    assert [json.loads(row["labels"]) for row in table] == [row["labels"] for row in rows]


def test_suggested_rows_come_back_as_shots(cli, folder, model, tmp_path):
    path, out = toys.write_jsonl(tmp_path / "target.jsonl", TEST), tmp_path / "picks.csv"
    cli("suggest", folder, path, "-n", 12, "--out", out)
    picks, gold = read_table(out), {row["text"]: row["labels"] for row in TEST}
    assert {row["labels"] for row in picks} == {""}
    with out.open("w", newline="") as stream:
        writer = csv.DictWriter(stream, list(picks[0]))
        writer.writeheader()
        writer.writerows(row | {"labels": json.dumps(gold[row["text"]])} for row in picks)
    again = fit(None, data={"shots": out}, from_model=model, settings={"folds": 2})
    assert again.report["verdict"]["shots"] == 12
    assert again.evaluate(TEST)["f1"] > 0.9
    assert fit(None, data={"target": path}, from_model=model).predict(TEST) == model.predict(TEST)
    cli("suggest", folder, path, "-n", 4, "--to", "label-studio", "--out", tmp_path / "tasks.json")
    assert 'choice="multiple"' in (tmp_path / "tasks.xml").read_text()


def test_the_transformers_export_scores_the_same(bert, tmp_path):
    model = exporting.fitted(bert, "classify", source=SOURCE, tuning="full", pooling="first")
    model.export(tmp_path / "plain", to="transformers")
    (found,) = pipeline("text-classification", model=str(tmp_path / "plain"), top_k=None, device="cpu")(["hit left"])
    expected = model.predict(["hit left"])[0]["scores"]
    assert {item["label"]: item["score"] for item in found} == pytest.approx(expected, abs=1e-3)


def test_the_estimator_takes_an_indicator_matrix(bert):
    def table(rows):
        return np.c_[marks(rows), np.zeros(len(rows), dtype=int)]  # The last label never occurs.

    shots = (exporting.inputs(SHOTS), table(SHOTS).tolist())
    estimator = acclimate.AcclimateClassifier("linear-probe", shots=shots, backbone=bert, settings={"penalty": 1})
    singles = [row for row in SOURCE if len(row["labels"]) < 2]
    found = estimator.fit(exporting.inputs(singles), csr_matrix(table(singles))).predict(exporting.inputs(TEST))
    assert estimator.classes_.tolist() == [0, 1, 2, 3]
    assert f1_score(table(TEST), found, average="micro") > 0.8
    assert (found == (estimator.predict_proba(exporting.inputs(TEST)) > 0.5)).all()
    with pytest.raises(InputError, match="a matrix of 0 and 1"):
        estimator.fit(exporting.inputs(TEST), 2 * table(TEST))


def test_bench_scores_them_and_skips_what_cannot(cli, bert, tmp_path):
    (shift := tmp_path / "shift").mkdir()
    for role, rows in (DATA | {"test": TEST}).items():
        toys.write_jsonl(shift / f"{role}.jsonl", rows)
    options = ["--methods", "linear-probe,dann", "--seeds", 0, "--backbone", bert, "--out", tmp_path / "out"]
    status, out, err = cli("bench", "shifts", "--data", shift, *options)
    assert status == 0
    assert "Skipped dann on shift: it cannot learn several labels" in err
    assert "F1" in out
