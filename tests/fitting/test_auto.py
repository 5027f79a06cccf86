import csv
import json

import pytest
import torch
import toys
from models import encoders_of, run_file, uncalibrated
from sklearn.metrics import roc_auc_score

import acclimate
from acclimate._fitting import auto, cross_validation
from acclimate._fitting.candidates import Candidate, PooledProbe
from acclimate._fitting.choice import Fitted
from acclimate._fitting.problem import Problem
from acclimate._fitting.shortlist import load_shortlist
from acclimate._fitting.start import start_anew
from acclimate._heads import signals
from acclimate._methods.plain import PlainStage
from acclimate._methods.self_train import SelfTrainStage

LEARN = {"warmup_steps": 50, "learning_rate": 5e-3, "explain": False}
SOURCE, TARGET = toys.examples("classify", "source", 160), toys.examples("classify", "target", 80)
SHOTS = [
    row | {"text": f"{row['text']} ."} for row in toys.examples("classify", "target", 30, seed=1)
]  # Unlike any source text.
TEST = toys.examples("classify", "target", 100, seed=2)


def fit(bert, source=SOURCE, settings=(), **arguments):
    return acclimate.fit(
        source, backbone=bert, settings=LEARN | dict(settings), progress=False, device="cpu", **arguments
    )


def swapped(rows):
    return [row | {"label": "pos" if row["label"] == "neg" else "neg"} for row in rows]


def positive_share(model, rows):
    return sum(row["scores"]["pos"] for row in model.predict(rows)) / len(rows)


@pytest.fixture(scope="module")
def source_model(bert):
    return fit(bert, method="fine-tune", shots=SHOTS[:2], settings={"shot_epochs": 0})


def test_the_command_prints_the_verdict_last_and_stores_it(cli, bert, tmp_path):
    """The source teaches the opposite of the target, so adapting must help."""
    source, shots = toys.write_jsonl(tmp_path / "s", swapped(SOURCE)), toys.write_jsonl(tmp_path / "t", SHOTS)
    flags = ("--set=warmup_steps=50", "--set=learning_rate=0.01", "--set=max_steps=30", "--out", tmp_path / "m")
    status, out, err = cli("fit", "--source", source, "--shots", shots, "--backbone", bert, *flags)
    report = json.loads((tmp_path / "m" / "report.json").read_text())
    verdict = report["verdict"]
    assert status == 0
    assert err.startswith(f"source {source}: ")
    assert out.splitlines()[-1] == f"Verdict: helped. {verdict['summary']}"
    assert 0.5 < verdict["interval"][0] <= verdict["gain"] <= verdict["interval"][1] <= 1
    assert acclimate.load(tmp_path / "m").evaluate(TEST)["accuracy"] > 0.85
    assert "Adapting helped" in (tmp_path / "m.run" / "report.html").read_text(encoding="utf-8")
    rows = [json.loads(line) for line in (tmp_path / "m.run" / "out-of-fold.jsonl").read_text().splitlines()]
    scores = {candidate["name"]: candidate["signals"]["cv_score"] for candidate in report["candidates"]}
    for name in ("source", "fine-tune", "pooled-probe"):
        hits = [row["predictions"][name]["label"] == SHOTS[row["row"]]["label"] for row in rows]
        assert sum(hits) / len(SHOTS) == pytest.approx(scores[name])


def test_the_source_stage_runs_once_and_no_fold_trains_on_what_it_predicts(bert, monkeypatch):
    def spy(self, rows, step):
        if step == 0:
            stages.append((self.name, {row.example for row in self.context.rows["shots"]}))
        return original(self, rows, step)

    stages, original = [], PlainStage.step
    monkeypatch.setattr(PlainStage, "step", spy)
    model = fit(bert, swapped(SOURCE), {"candidates": "fine-tune", "max_steps": 30}, shots=SHOTS)
    rows = [json.loads(line) for line in run_file(model, "out-of-fold.jsonl").splitlines()]
    assert [name for name, _ in stages] == ["source", "shots", "shots", "shots", "shots"]
    for fold, (_, trained_on) in enumerate(stages[1:4]):
        assert trained_on == {row["row"] for row in rows if row["fold"] != fold}
    assert stages[4][1] == set(range(30))


def test_when_adapting_hurts_the_source_model_is_saved(bert, source_model, monkeypatch):
    def ruin(self, rows, step):
        self.context.network.set_head(self.context.encoder.head.scaled(-1))
        return {"loss": 0.0}

    monkeypatch.setattr(SelfTrainStage, "step", ruin)
    monkeypatch.setattr(cross_validation._Models, "averages", lambda self: ())
    model = fit(bert, settings={"candidates": "self-train", "max_steps": 1}, target=TARGET, shots=SHOTS)
    assert (model.report["verdict"]["outcome"], model.report["verdict"]["chosen"]) == ("hurt", "source")
    assert uncalibrated(model).predict(TEST) == source_model.predict(TEST)


def test_without_labels_a_collapsed_candidate_is_refused_however_sure_it_is(bert, source_model, monkeypatch):
    def collapse(self, rows, step):
        self.context.network.shift(torch.tensor([50.0, 0]))
        return {"loss": 0.0}

    monkeypatch.setattr(SelfTrainStage, "step", collapse)
    monkeypatch.setattr(signals, "information", lambda probabilities: float(probabilities.max(-1).values.mean()))
    model = fit(bert, settings={"candidates": "self-train", "max_steps": 1}, target=TARGET)
    assert (model.report["verdict"]["outcome"], model.report["verdict"]["chosen"]) == ("unverified", "source")
    assert "the class 'pos' fell" in model.report["candidates"][1]["rejected"]
    assert uncalibrated(model).predict(TEST) == source_model.predict(TEST)


@pytest.mark.parametrize("task", toys.TASKS)
def test_without_labels_every_candidate_is_tried_and_the_model_loads_again(bert, tmp_path, task):
    data = toys.data(task, "msp-da")
    model = fit(bert, **data, settings={"candidates": "all", "max_steps": 10}, out=tmp_path / "m")
    verdict, test = model.report["verdict"], toys.examples(task, "target", 100, seed=2)
    names = {candidate["name"] for candidate in model.report["candidates"]}
    probe = ["linear-probe"] if task == "events" else []  # The others have too little target text for it.
    assert {"source", "self-train", "msp-da", "target-mlm", verdict["chosen"], *probe} == names
    assert verdict["outcome"] == "unverified"
    assert verdict["signals"].keys() >= {"information", "agreement_with_source"}
    assert model.evaluate(test)["f1" if task == "events" else "accuracy"] > 0.8
    assert acclimate.load(tmp_path / "m", device="cpu").predict(test) == model.predict(test)


def test_with_shots_every_candidate_is_tried(bert):
    model = fit(bert, settings={"candidates": "all", "max_steps": 2, "folds": 2}, target=TARGET, shots=SHOTS)
    names = {candidate["name"] for candidate in model.report["candidates"]}
    assert {"source", "mwr", "fine-tune+self-train", "linear-probe"} <= names
    assert sum(candidate["chosen"] for candidate in model.report["candidates"]) == 1


@pytest.mark.parametrize(
    ("data", "outcome", "words"),
    [
        ({}, "unverified", "no target data"),
        ({"source": None, "shots": SHOTS, "target": TARGET}, "unverified", "no source model"),
        ({"shots": SHOTS[:4]}, "unclear", "at least 6 new shots, and there are 4"),
    ],
)
def test_the_verdict_says_what_it_lacks(bert, data, outcome, words):
    verdict = fit(bert, settings={"max_steps": 5}, **data).report["verdict"]
    assert verdict["outcome"] == outcome
    assert words in verdict["summary"]
    assert "gain" not in verdict


@pytest.mark.parametrize("method", ["auto", "source-only", "self-train", "msp-da"])
def test_a_prior_sets_the_mean_prediction(bert, method):
    weak = {"warmup_steps": 8, "max_steps": 2} | ({"candidates": "self-train"} if method == "auto" else {})
    model = fit(bert, settings=weak, method=method, target=TARGET, target_prior={"pos": 0.8})
    assert positive_share(model, TARGET) == pytest.approx(0.8, abs=0.01)


def test_with_no_target_text_a_prior_follows_bayes_rule(bert):
    plain, shifted = (fit(bert, settings={"dev_share": 0}, target_prior=prior) for prior in (None, {"pos": 0.8}))
    odds = [model.predict(["the log"])[0]["scores"] for model in (plain, shifted)]
    assert odds[1]["pos"] / odds[1]["neg"] == pytest.approx(4 * odds[0]["pos"] / odds[0]["neg"], rel=1e-3)


def test_a_skewed_target_is_not_pulled_to_the_source_s_shares(bert):
    skewed = TARGET[::2] + TARGET[1:14:2]
    model = fit(
        bert, settings={"warmup_steps": 35, "candidates": "self-train"}, target=skewed
    )  # Unsure enough for adapting to be chosen.
    assert model.report["verdict"]["chosen"] == "self-train"
    assert model.evaluate(skewed)["accuracy"] > 0.9
    assert "--target-prior" in model.report["verdict"]["notes"][1]


def test_going_on_from_a_model_gives_what_the_whole_run_would(bert, tmp_path):
    start = fit(bert, method="fine-tune", shots=SHOTS[:2], settings={"shot_epochs": 0}, out=tmp_path / "start")
    before, settings = start.predict(TEST), {"learning_rate": 5e-3}
    whole = fit(bert, method="fine-tune", shots=SHOTS)
    for given in (start, tmp_path / "start"):
        model = acclimate.fit(shots=SHOTS, from_model=given, method="fine-tune", settings=settings, device="cpu")
        assert [stage["name"] for stage in model.report["stages"]] == ["shots"]
        assert model.predict(TEST) == whole.predict(TEST) != before
    assert start.predict(TEST) == before


def test_shots_that_the_starting_model_has_seen_are_trained_on_but_not_judged(source_model, monkeypatch):
    def spy(self, shots, fold):
        left_out.extend(shots)
        return original(self, shots, fold)

    left_out, original = [], Problem.without
    monkeypatch.setattr(Problem, "without", spy)
    verdict = acclimate.fit(shots=SHOTS, from_model=source_model, progress=False).report["verdict"]
    assert verdict["shots"] == 28
    assert set(left_out) == set(range(2, 30))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "mwr"}, "mwr needs `source`"),
        ({"settings": {"adapter_size": 8}}, "has adapter_size 64, so it cannot be 8"),
        ({"shots": [{"text": "fine", "label": "good"}]}, "the model has 'neg', 'pos'"),
        ({"shots": None}, "auto needs `target` .* or `shots`"),
    ],
)
def test_what_does_not_fit_the_starting_model_is_refused(source_model, arguments, message):
    with pytest.raises(acclimate.InputError, match=message):
        acclimate.fit(**{"shots": SHOTS} | arguments, from_model=source_model, progress=False)


@pytest.mark.parametrize("method", ["auto", "mwr"])
def test_weights_csv_finds_flipped_labels_by_their_rows(bert, tmp_path, method):
    rows = [swapped([row])[0] if index % 5 == 0 else row for index, row in enumerate(SOURCE)]
    rows[3] = {"text": "", "label": "pos"}
    fit(bert, rows, {"explain": True, "max_steps": 30}, shots=SHOTS, method=method, out=tmp_path / "m")
    with (tmp_path / "m.run" / "weights.csv").open(newline="") as stream:
        table = {int(row["row"]): row for row in csv.DictReader(stream)}
    assert list(table) == [index for index in range(160) if index != 3]
    assert all(row["label"] == rows[index]["label"] for index, row in table.items())
    clean = [index % 5 != 0 for index in table]
    assert roc_auc_score(clean, [float(row["alignment"]) for row in table.values()]) > 0.95
    weights = [float(row["weight"]) for row in table.values()]
    if method == "mwr":
        assert roc_auc_score(clean, weights) > 0.65
    else:
        assert weights.count(0) == 7  # Held out.


def test_rounds_of_labelling_do_not_pile_up_members(bert):
    model = fit(bert, settings={"max_steps": 2}, target=TARGET, shots=SHOTS[:4])
    again = acclimate.fit(shots=SHOTS[:8], from_model=model, settings={"max_steps": 2}, progress=False)
    assert len(encoders_of(again)) == len(encoders_of(model)) == 1


def test_with_too_few_shots_every_candidate_on_the_network_is_in_the_average(bert, monkeypatch):
    monkeypatch.setattr(auto, "CANDIDATES", [PooledProbe(name) for name in "abcd"])
    verdict = fit(bert, settings={"tune": False}, shots=SHOTS[:4]).report["verdict"]
    assert verdict["chosen"] == "average of source, a, b, c and d"


def test_a_frozen_model_goes_on_as_a_probe(bert):
    start = acclimate.fit(toys.examples("events", "source", 40), method="linear-probe", backbone=bert, progress=False)
    arguments = {"shots": toys.examples("events", "target", 12), "from_model": start, "progress": False}
    assert [row["name"] for row in acclimate.fit(**arguments).report["candidates"]] == ["source", "pooled-probe"]
    tuned = acclimate.fit(**arguments, settings={"candidates": "fine-tune"})
    assert [row["name"] for row in tuned.report["candidates"]] == ["source", "fine-tune"]


def test_evaluate_tests_one_model_against_another(cli, bert, source_model, tmp_path):
    source_model.save(tmp_path / "right")
    fit(bert, swapped(SOURCE), out=tmp_path / "wrong")
    gold = toys.write_jsonl(tmp_path / "gold", TEST)
    status, out, _ = cli("evaluate", tmp_path / "right", gold, "--against", tmp_path / "wrong", "--json")
    against = json.loads(out)["against"]
    assert status == 0
    assert against["interval"][0] > 0.5
    assert against["p_value"] < 0.001
    events = acclimate.load(toys.FIXTURES / "format-1-events")
    with pytest.raises(acclimate.InputError, match="Cannot compare"):
        source_model.evaluate(TEST, against=events)


def test_a_centred_source_leaves_the_shots_no_offset_to_learn(bert):
    problem = toys.problem(bert, "classify", "auto", settings={"tune": False})
    probe = start_anew(problem, load_shortlist(problem)).probed.probe
    centred = probe.centred_on_target()
    assert (probe.features["source"].mean(0) - probe.features["target"].mean(0)).norm() > 0.1
    torch.testing.assert_close(centred.features["source"].mean(0), centred.features["target"].mean(0))
    torch.testing.assert_close(centred.logits(centred.on_source, "source"), probe.logits(probe.on_source, "source"))


@pytest.mark.parametrize(("texts", "tried"), [(40, False), (300, True)])
def test_the_centred_probe_needs_enough_target_text_for_a_mean(bert, texts, tried):
    model = fit(bert, settings={"tune": False}, shots=SHOTS, target=toys.examples("classify", "target", texts))
    assert ("centred-probe" in [row["name"] for row in model.report["candidates"]]) == tried


@pytest.mark.parametrize(("evidence", "chosen"), [(False, "source"), (True, "rare")])
def test_a_class_may_become_rare_only_on_evidence(bert, monkeypatch, evidence, chosen):
    class MakesRare(Candidate):
        def applies(self, problem, start):
            return True

        def fit(self, problem, start):
            odds = torch.from_numpy(start.baseline.probabilities(start.subsets["target"])).log().diff().flatten()
            return Fitted(
                start.baseline.shifted(torch.stack([odds.quantile(0.9), odds.new_zeros(())])), moves_shares=evidence
            )

    monkeypatch.setattr(auto, "CANDIDATES", [MakesRare("rare")])
    model = fit(bert, settings={"tune": False}, target=toys.examples("classify", "target", 200))
    assert model.report["verdict"]["chosen"] == chosen
