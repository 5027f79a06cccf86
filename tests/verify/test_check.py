"""`check`: the statistics, and the way from a batch to its score."""

import csv
import json
import shlex
import shutil

import numpy as np
import pytest
import toys

import acclimate
from acclimate._encoders import encoder
from acclimate._evaluation import drift
from acclimate._evaluation.drift import Reference

EVEN, NO_HEAD = np.array([0.5, 0.5]), np.empty(0)
SPREADS = np.r_[[4.0] * 4, [1.0] * 60]
MARKER = "zqxj"
FROZEN = {"tune": False}


def cloud(count, seed, offset=0.0):
    return np.random.default_rng(seed).normal(size=(count, len(SPREADS))) * SPREADS + offset


def reference_of(embeddings, groups=None, head=NO_HEAD, roles=("target",)):
    groups = np.arange(len(embeddings)) if groups is None else groups
    return Reference.loads(Reference.fit([*roles], embeddings, groups, EVEN, head).dumps())


def alarms(reference, *parts, shares=EVEN):
    return reference.compare(np.vstack(parts), np.arange(sum(map(len, parts))), shares).alarms


@pytest.fixture(scope="module")
def reference():
    return reference_of(cloud(600, 0))


def test_whitened_lengths_follow_the_true_mahalanobis_distance():
    batch = cloud(300, 1)
    lengths = np.linalg.norm(drift._whiten(batch, *drift._principal_axes(cloud(3000, 0), 4)), axis=1)
    assert np.corrcoef(lengths, np.linalg.norm(batch / SPREADS, axis=1))[0, 1] > 0.98


def test_fresh_text_passes_and_a_quarter_from_elsewhere_does_not(reference):
    assert sum(bool(alarms(reference, cloud(200, seed))) for seed in range(1, 41)) <= 2
    assert all(alarms(reference, cloud(150, seed), cloud(50, 99, 0.7)) for seed in range(1, 11))
    assert reference.compare(cloud(2000, 1), np.arange(2000), EVEN).unfamiliar.mean() == pytest.approx(0.05, abs=0.025)


def test_a_small_difference_is_no_drift_in_a_large_batch():
    assert not alarms(reference_of(cloud(3000, 0)), cloud(1920, 1), cloud(80, 2, 1.0), shares=np.array([0.6, 0.4]))


def test_a_narrower_batch_and_moved_shares_are_drift(reference):
    assert alarms(reference, 0.8 * cloud(200, 1) + 0.3) == ["shift"]
    assert alarms(reference, cloud(200, 1), shares=np.array([0.8, 0.2])) == ["shares"]
    assert not alarms(reference_of(cloud(200, 0), roles=["shots"]), cloud(200, 1), shares=np.array([0.8, 0.2]))


def test_a_head_finds_texts_that_lie_between_the_classes():
    known, head = cloud(600, 0), np.eye(3, len(SPREADS) + 1)
    known[np.arange(600), np.arange(600) % 3] += 30
    batch = np.vstack([known[450:], cloud(50, 1, 10 * head.sum(0)[:-1])])
    assert "novelty" in alarms(reference_of(known[:450], head=head), batch)
    assert not alarms(reference_of(known[:450]), batch)


def test_the_sentences_of_a_document_are_not_separate_evidence():
    def documents(seed):
        return cloud(25, seed).repeat(8, axis=0) + 0.5 * cloud(200, 100 + seed)

    groups = np.arange(200) // 8
    grouped, plain = reference_of(documents(0), groups), reference_of(documents(0))
    assert sum(bool(grouped.compare(documents(seed), groups, EVEN).alarms) for seed in range(1, 11)) <= 1
    assert alarms(plain, documents(1))


def test_one_odd_text_among_the_fewest_gets_no_direction():
    embeddings = cloud(drift.FEWEST_TEXTS, 0)
    embeddings[0, -1] = 60
    directions = reference_of(embeddings).directions
    assert (abs(directions[:, -1]) / np.linalg.norm(directions, axis=1)).max() < 0.6


def rows(task, count, seed):
    if task != "sets":
        return toys.examples(task, "target", count, seed)
    return [{"text": row["text"], "labels": [row["label"]]} for row in rows("classify", count, seed)]


def foreign(task, count):
    words = ("".join(letters) for letters in np.random.default_rng(0).choice(list("abcdefg"), (count, 9)))
    return [{"text": f"<b>{word}", **({"text_pair": word} if task == "match" else {})} for word in words]


@pytest.fixture(scope="module")
def folder(bert, tmp_path_factory):
    out = tmp_path_factory.mktemp("check") / "model"
    target = [row | {"text": f"{row['text']} {MARKER}"} for row in rows("classify", 3, 5)] + rows("classify", 150, 0)
    acclimate.fit(toys.examples("classify", "source", 40), target=target, backbone=bert, out=out, settings=FROZEN)
    return out


@pytest.mark.parametrize("task", ["match", "events", "sets"])
def test_every_task_is_checked_against_its_source_if_it_has_no_target(bert, tmp_path, task):
    model = acclimate.fit(rows(task, 150, 0), backbone=bert, settings=FROZEN)
    assert model.check(rows(task, 100, 1))["outcome"] == "same"
    found = model.check(rows(task, 60, 1) + foreign(task, 40), run=tmp_path / "run")
    assert (found["outcome"], list(found["shares"])) == ("drifted", model.labels)
    assert "source" in found["summary"]
    assert "The batch has drifted" in (tmp_path / "run/report.html").read_text()


def test_from_a_batch_to_its_score_and_to_the_next_fit(cli, folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    batch = rows("classify", 90, 1) + [row | {"label": "pos"} for row in foreign("classify", 30)]
    path, homes = toys.write_jsonl(tmp_path / "new batch.jsonl", batch), (folder, folder.with_suffix(".run"))
    before = {file: file.read_bytes() for home in homes for file in home.iterdir() if file.is_file()}
    status, out, advice = cli("check", folder, path, "--json", "--run", "march")
    found = json.loads(out)
    assert (status, found["outcome"]) == (0, "drifted")
    assert 0.2 < found["unfamiliar_share"] < 0.35
    assert all(row["text"].startswith("<b>") for row in found["strangest"])

    with open("march/verify.csv", encoding="utf-8-sig", newline="") as stream:
        sheet, truth = list(csv.DictReader(stream)), {row["text"]: row["label"] for row in batch}
    with open("march/verify.csv", "w", newline="") as stream:
        csv.writer(stream).writerows(
            [("key", "text", "label"), *((r["key"], r["text"], truth[r["text"]]) for r in sheet)]
        )
    verify, adapt = (shlex.split(line)[1:] for line in advice.splitlines() if line.startswith("  acclimate "))
    low, high = json.loads(cli(*verify, "--json")[1])["score_interval"]
    assert low <= acclimate.load(folder).evaluate(batch)["accuracy"] <= high
    page = (tmp_path / "march/report.html").read_text()
    assert all(part in page for part in ("accuracy on this batch", "<svg", "&lt;b&gt;"))
    assert all(file.read_bytes() == saved for file, saved in before.items())
    assert (
        acclimate.load(folder, run="march").report["verdict"] == json.loads(before[folder / "report.json"])["verdict"]
    )
    assert not any(MARKER in file.read_text() for file in (*tmp_path.glob("march/*"), folder / "reference.json"))

    assert cli(*adapt)[0] == 0
    assert cli("check", "model-2", path)[1].startswith("Outcome: same.")


def test_the_statistics_cost_no_encoding_and_a_check_reads_the_cache(bert, monkeypatch):
    encoded, real = [], encoder.map_units
    monkeypatch.setattr(encoder, "map_units", lambda net, some, read: encoded.extend(some) or real(net, some, read))
    source, target = toys.examples("classify", "source", 40), rows("classify", 400, 0)
    model = acclimate.fit(source, target=target, backbone=bert, settings=FROZEN)
    assert len(encoded) == len({row["text"] for row in source + target})
    encoded.clear()
    assert model.check(target[:100])["outcome"] == "same"
    assert not encoded


def test_what_cannot_be_checked_gets_a_clear_message(cli, folder, tmp_path):
    def error(model, batch, *flags):
        status, _, message = cli("check", model, toys.write_jsonl(tmp_path / "batch.jsonl", batch), *flags)
        assert status == 2
        return message

    batch, copy = rows("classify", 80, 1), shutil.copytree(folder, tmp_path / "copy")
    assert "at least 50 distinct texts" in error(folder, batch[:30] * 3)
    assert "already exists" in error(folder, batch, "--run", folder.with_suffix(".run"))
    assert "must lie apart" in error(folder, batch, "--run", folder / "inside")
    assert "no statistics" in error(toys.FIXTURES / "format-1-match", batch)
    assert "is an ONNX export" in error(toys.FIXTURES / "export-1-match", batch)
    (copy / "reference.json").write_text("{}")
    assert "reference.json is damaged" in error(copy, batch)
