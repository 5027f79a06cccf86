import csv
import json

import pytest
import torch
import toys

import acclimate
from acclimate._data.inputs import options_by_role, read_inputs
from acclimate._fitting import machine_labels
from acclimate._heads.label_noise import posterior

SWAP = {"pos": "neg", "neg": "pos"}


def fit(bert, source, **roles):
    return acclimate.fit(source, backbone=bert, settings={"tune": False}, progress=False, **roles)


def rows(task, domain, count, seed=0):
    if task != "label sets":
        return toys.examples(task, domain, count, seed)
    found = toys.examples("events", domain, count, seed)
    return [{"text": row["text"], "labels": sorted({span["type"] for span in row["events"]})} for row in found]


def swapped(found, every=1):
    return [row if at % every else row | {"label": SWAP[row["label"]]} for at, row in enumerate(found)]


def test_em_finds_the_posterior_that_the_true_confusion_matrix_gives():
    torch.manual_seed(0)
    shares, confusion = torch.tensor([0.6, 0.3, 0.1]), torch.tensor([[0.6, 0.4, 0], [0, 1, 0], [0.1, 0.1, 0.8]])
    true = torch.multinomial(shares, 20_000, replacement=True)
    said, means = torch.multinomial(confusion[true], 1)[:, 0], 2 * torch.eye(3)
    likelihoods = (-torch.cdist(means[true] + torch.randn(len(true), 3), means).square() / 2).exp()
    expected = likelihoods * shares * confusion.T[said]
    found = posterior(likelihoods, torch.eye(3)[said])
    assert (found - expected / expected.sum(1, keepdim=True)).abs().mean() < 0.005


@pytest.mark.parametrize("task", [*toys.TASKS, "label sets"])
def test_they_teach_what_a_tiny_source_cannot(bert, task):
    test = rows(task, "target", 100, 2)
    model = fit(bert, source := rows(task, "source", 8), machine_labels=rows(task, "target", 200))
    before, after = (own.evaluate(test) for own in (fit(bert, source), model))
    metric = "f1" if task in ("events", "label sets") else "accuracy"
    assert model.report["machine_labels"]["used"]
    assert model.report["verdict"]["outcome"] == "unverified"
    assert after[metric] > before[metric] + 0.03


def test_the_command_lists_wrong_rows_and_draws_verify_from_texts_that_were_not_learned(bert, cli, tmp_path):
    machine = [{"body": row["text"], "guess": row["label"]} for row in swapped(rows("classify", "target", 200), 5)]
    flags = {"source": rows("classify", "source", 20), "machine-labels": machine}
    flags = [f"--{role}={toys.write_jsonl(tmp_path / f'{role}.jsonl', found)}" for role, found in flags.items()]
    flags += ["--text-column=machine-labels:body", "--label-column=machine-labels:guess", "--set=tune=false"]
    status, printed, _ = cli("fit", *flags, "--backbone", bert, "--out", out := tmp_path / "model")
    model = acclimate.load(out)
    found = model.report["machine_labels"]
    assert status == 0
    assert "machine-labelled rows" in printed
    assert 0.7 < found["accuracy"] < 0.9
    assert len(found["suspects"]) >= 10
    assert sum(row["row"] % 5 == 0 for row in found["suspects"][:10]) >= 8
    assert "Most likely to be wrong" in (out.with_suffix(".run") / "report.html").read_text(encoding="utf-8")
    with (out.with_suffix(".run") / "verify.csv").open(encoding="utf-8-sig") as sheet:
        drawn = [row["text"] for row in csv.DictReader(sheet)]
    # `suggest` skips the texts whose labels the model has learned, as a later round's verdict does.
    fresh = {row["text"] for row in model.suggest([row["body"] for row in machine], n=200)}
    assert len(drawn) > 30
    assert set(drawn) <= fresh
    assert len(fresh) <= 50


def test_random_labels_give_the_model_that_leaving_them_out_gives(bert):
    target = rows("classify", "target", 120)
    random = [row | {"label": ("pos", "neg")[at // 2 % 2]} for at, row in enumerate(target)]
    source, shots = rows("classify", "source", 40), rows("classify", "target", 24, 1)
    model = fit(bert, source, shots=shots, machine_labels=random)
    assert not model.report["machine_labels"]["used"]
    assert model.predict(target) == fit(bert, source, shots=shots, target=target).predict(target)


def test_no_fold_learns_a_held_out_shot_or_its_question_and_the_baseline_learns_none(bert, monkeypatch):
    source, shots = rows("match", "source", 40), rows("match", "target", 24, 1)
    copies = [row | {"text_pair": row["text_pair"].upper()} for row in shots]
    answers = [row | {"text_pair": f"{row['text_pair']} log"} for row in shots]
    machine, learned, only = [*rows("match", "target", 100), *copies, *answers], [], machine_labels.only
    fit_fold = machine_labels.MachineLabelProbe.fit

    def watched(self, problem, start):
        def watch(probe, kept):
            texts = [row for row, own in zip(start.subsets["machine-labels"], kept, strict=True) if own]
            learned.append((texts, [shot.text for shot in problem.examples["shots"] if not shot.labelled]))
            return only(probe, kept)

        monkeypatch.setattr(machine_labels, "only", watch)
        return fit_fold(self, problem, start)

    monkeypatch.setattr(machine_labels.MachineLabelProbe, "fit", watched)
    model = fit(bert, source, shots=shots, machine_labels=machine)
    assert sum(bool(hidden) for _, hidden in learned) == 3
    assert not any(row.text in hidden or row.text_pair.isupper() for texts, hidden in learned for row in texts)
    assert model.report["machine_labels"]["on_shots"] == {"examples": 24, "accuracy": 1.0}
    assert model.report["verdict"]["shots"] == 24
    assert model.report["candidates"][0]["signals"] == fit(bert, source, shots=shots).report["candidates"][0]["signals"]


def test_shots_or_a_fitted_model_may_stand_in_for_the_source(bert):
    machine, test = swapped(rows("classify", "target", 160), 5), rows("classify", "target", 100, 2)
    first = fit(bert, swapped(rows("classify", "source", 8), 3))
    again = acclimate.fit(from_model=first, machine_labels=machine, progress=False)
    assert again.evaluate(test)["accuracy"] > first.evaluate(test)["accuracy"]
    report = fit(bert, None, shots=rows("classify", "target", 12, 1), machine_labels=machine).report
    assert "machine-label-probe" in json.dumps(report["candidates"])


def test_their_texts_join_the_target_once():
    machine = rows("classify", "target", 4)
    given = {"source": [rows("classify", "source", 4)], "machine-labels": [machine], "target": [machine[:1]]}
    target = read_inputs(given, options_by_role({})).examples["target"]
    assert [(row.text, row.labelled) for row in target] == [(row["text"], False) for row in machine]


def test_other_methods_and_unknown_labels_are_refused():
    source = rows("classify", "source", 4)
    with pytest.raises(acclimate.InputError, match=r"Only the method auto learns from .*machine.labels"):
        acclimate.fit(source, machine_labels=source, method="source-only")
    with pytest.raises(acclimate.InputError, match="machine-labels file has 'Pos' for 'pos'"):
        acclimate.fit(source, machine_labels=[{"text": "great", "label": "Pos"}, *source])
