"""`auto` as it runs by default: it races encoders on frozen states, and adapts their heads."""

import json
from collections import Counter
from dataclasses import replace

import pytest
import torch
import toys
import transformers
from acclimate._inference import units
from acclimate._inference.ensemble import predict

import acclimate
from acclimate._encoders.languages import knows_language
from acclimate._fitting.auto import agreement, race, reading, shortlist, signals
from acclimate._runtime.examples import Example

SOURCE, TARGET = toys.examples("classify", "source", 160), toys.examples("classify", "target", 220)
SHOTS, TEST = toys.examples("classify", "target", 30, seed=1), toys.examples("classify", "target", 100, seed=2)
FROZEN = {"tune": False}
FOREIGN = [{"text": "zxq wvk jjy qqp " * 5}] * 20


def fit(source=SOURCE, **arguments):
    return acclimate.fit(source, **{"progress": False, "device": "cpu"} | arguments)


def backbones_of(model):
    return [member.backbone for member in model._contents.members]


@pytest.fixture(autouse=True)
def _no_page(monkeypatch):
    monkeypatch.setattr("acclimate._report.page.render_report", lambda *args: "")  # Drawing is slow.


@pytest.fixture(scope="module")
def blind(bert, tmp_path_factory):
    """An encoder that gives every word the same vector."""
    folder, encoder = tmp_path_factory.mktemp("blind"), transformers.AutoModel.from_pretrained(bert)
    torch.nn.init.zeros_(encoder.get_input_embeddings().weight)
    encoder.save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(bert).save_pretrained(folder)
    return str(folder)


@pytest.fixture
def listed(bert, backbones, monkeypatch):
    """Tiny encoders in place of the built-in list. The first stands for the default backbone."""
    names = (str(bert), str(backbones("distilbert")))
    monkeypatch.setattr(shortlist, "_ENGLISH", dict.fromkeys(("text", "pair", "word"), names))
    monkeypatch.setattr(shortlist, "DEFAULT_BACKBONE", names[0])
    monkeypatch.setattr(shortlist, "MULTILINGUAL", str(backbones("roberta")))
    return names


@pytest.fixture
def encoded(monkeypatch):
    """How often each encoder has read each row."""

    def spy(network, task, rows, function):
        counts.update((id(network.states), str(row.views)) for row in rows)
        return original(network, task, rows, function)

    counts, original = Counter(), units.map_units
    monkeypatch.setattr(units, "map_units", spy)
    return counts


@pytest.mark.parametrize("task", toys.TASKS)
def test_the_default_learns_each_task_reads_each_row_once_and_loads_again(listed, encoded, tmp_path, task):
    model = fit(**toys.data(task, "auto"), out=tmp_path / "m")
    assert set(encoded.values()) == {1}
    assert {member.network.shape.tuning for member in model._contents.members} == {"frozen"}
    test = toys.examples(task, "target", 100, seed=2)
    assert model.evaluate(test)["f1" if task == "events" else "accuracy"] > 0.8
    assert acclimate.load(tmp_path / "m", device="cpu").predict(test) == model.predict(test)
    assert json.loads((tmp_path / "m" / "acclimate.json").read_text())["format_version"] == 2


def test_an_encoder_that_is_far_behind_reads_no_more_and_its_gap_is_no_part_of_the_verdict(
    bert, blind, encoded, monkeypatch
):
    monkeypatch.setitem(race.FIRST_ROUND, "source", 60)
    model = fit(backbone=[blind, bert], shots=SHOTS, settings=FROZEN)
    verdict = model.report["verdict"]
    assert backbones_of(model) == verdict["encoder"]["chosen"] == [str(bert)]
    assert min(Counter(encoder for encoder, _ in encoded).values()) <= 60 + len(SHOTS)
    assert verdict["encoder"]["gain"] > 0.3
    assert abs(verdict["gain"]) < 0.15
    assert verdict["outcome"] != "helped"


def test_a_model_costs_at_most_two_passes_of_its_largest_encoder(backbones, monkeypatch):
    names = [backbones(family) for family in ("bert", "distilbert", "roberta")]
    monkeypatch.setattr(race, "_winner_is_doubtful", lambda probes: True)  # So that all three count alike.
    assert len(backbones_of(fit(backbone=names, shots=SHOTS, settings=FROZEN))) == 2


def test_of_encoders_that_count_alike_the_best_on_the_source_is_the_winner(bert, blind, monkeypatch):
    monkeypatch.setattr(race, "_winner_is_doubtful", lambda probes: True)
    assert backbones_of(fit(backbone=[blind, bert], settings=FROZEN)) == [str(bert), blind]


def test_the_command_takes_several_backbones_and_tunes_only_the_winner(cli, bert, blind, tmp_path):
    flags = ["--source", toys.write_jsonl(tmp_path / "s", SOURCE), "--out", tmp_path / "m", "--set", "max_steps=2"]
    status, _, errors = cli("fit", *flags, "--set", "warmup_steps=2", "--backbone", blind, "--backbone", bert)
    (member,) = json.loads((tmp_path / "m" / "acclimate.json").read_text())["members"]
    assert (status, member["backbone"], member["tuning"]) == (0, str(bert), "adapters")
    assert f"Tuning {bert}" in errors


def test_weak_heads_bring_in_tuning(listed, monkeypatch):
    monkeypatch.setattr("acclimate._fitting.auto.plan._WEAK_LOSS", 0)
    model = fit(target=TARGET, settings={"step_share": 0.1})
    assert {"warmup", "source"} <= {stage["name"] for stage in model.report["stages"]}
    assert model.evaluate(TEST)["accuracy"] > 0.8


def test_a_prior_leaves_the_baseline_alone(bert, monkeypatch):
    def spy(selection, heads, tuned, shares, target):
        before.extend(predict(selection.baseline, texts)[0])
        assert any(member.network is tuned.member.network for member in selection.baseline)
        return agreement.choose_by_agreement(selection, heads, tuned, shares, target)

    before, texts, agreements = [], [Example(row["text"]) for row in TEST[:5]], iter([0, 1])
    monkeypatch.setattr("acclimate._fitting.auto.plan.choose_by_agreement", spy)
    monkeypatch.setattr("acclimate._fitting.auto.plan.weigh_by_loss", lambda losses: [0.5, 0.5])
    monkeypatch.setattr(signals, "agreement", lambda *args: next(agreements, 1))  # Self-training is set aside.
    settings = {"tune": True, "step_share": 0.02, "explain": False}
    model = fit(backbone=bert, target=TARGET[:40], target_prior={"pos": 0.9}, settings=settings)
    after = predict(model._contents.baseline, texts)[0]
    assert [row["scores"] for row in after] == [pytest.approx(row["scores"], rel=1e-4) for row in before]


def test_the_verdict_counts_repeats_once_and_allows_for_the_target_s_shares(bert):
    settings = FROZEN | {"explain": False}
    few = fit(backbone=bert, shots=SHOTS[:4] * 15, settings=settings).report["verdict"]
    assert (few["outcome"], few["shots"], "gain" in few) == ("unclear", 4, False)
    assert "Repeated shots count once as evidence, which leaves 4 of 60." in few["notes"]
    target = [row for at, row in enumerate(TARGET) if row["label"] == "pos" or at < 20]
    model = fit(backbone=bert, shots=SHOTS * 2, target=target, settings=settings)
    verdict, (low, high) = model.report["verdict"], model.report["verdict"]["score_interval"]
    assert verdict["shots"] == model.report["target"]["examples"] == 30
    assert any("'pos' is 50% of them" in note for note in verdict["notes"])
    assert low <= model.evaluate(target)["accuracy"] <= high
    assert f"an estimated {100 * verdict['score']:.1f} (" in model._repr_html_()


def test_a_source_that_is_not_read_whole_is_named_and_a_far_larger_one_is_tuned_on(listed, monkeypatch):
    for most, tuned in ((100, False), (50, True)):
        monkeypatch.setitem(reading._MOST, "source", (most, most))
        report = fit(settings={"step_share": 0.1}).report
        assert "learned from 100 of the 152 source examples" in report["verdict"]["notes"][-1]
        assert any(stage["name"] == "warmup" for stage in report["stages"]) == tuned


def test_a_missing_encoder_is_a_warning_until_there_is_none(listed, monkeypatch, tmp_path):
    (missing := tmp_path / "empty").mkdir()
    monkeypatch.setitem(shortlist._ENGLISH, "text", (str(missing),))
    with pytest.warns(acclimate.AcclimateWarning, match="Going on without the encoder .*empty"):
        assert backbones_of(fit(settings=FROZEN)) == [listed[0]]
    with pytest.raises(acclimate.InputError, match="Cannot load the model"):
        fit(backbone=missing)


def test_text_in_another_language_takes_the_multilingual_encoder_or_gets_a_warning(listed, bert):
    assert backbones_of(fit(target=FOREIGN, settings=FROZEN)) == [shortlist.MULTILINGUAL]
    with pytest.warns(acclimate.AcclimateWarning, match="know the language of the target"):
        fit(target=FOREIGN, backbone=bert, settings=FROZEN)


def test_links_and_names_are_no_language(bert):
    tokenizer = transformers.AutoTokenizer.from_pretrained(bert)
    assert knows_language(tokenizer, ["the soup @zxq #wvk https://example.com/qqp"] * 30)
    assert not knows_language(tokenizer, ["the soup zxq wvk qqp"] * 30)
    assert not knows_language(tokenizer, ["東京は晴れです"] * 30)


def test_without_labels_a_skewed_target_is_not_pulled_to_the_source_s_shares(listed):
    skewed = toys.examples("classify", "target", 400)
    skewed = skewed[::2] + skewed[1:70:2]
    model = fit(target=skewed)
    before = acclimate.Model(replace(model._contents, members=model._contents.baseline))
    assert model.report["verdict"]["chosen"] == "self-trained-probe"
    assert model.evaluate(skewed)["accuracy"] >= max(0.9, before.evaluate(skewed)["accuracy"])


def test_with_little_target_text_the_source_model_is_kept(listed):
    model = fit(target=TARGET[:50])
    assert "too little target text" in model.report["verdict"]["summary"]
    assert model.predict(TEST) == fit().predict(TEST)


def test_a_prior_sets_the_mean_prediction(listed):
    scores = [row["scores"]["pos"] for row in fit(target=TARGET, target_prior={"pos": 0.6}).predict(TARGET)]
    assert sum(scores) / len(scores) == pytest.approx(0.6, abs=0.02)


def three_classes(domain, count, seed=0):
    rows = toys.examples("classify", domain, count, seed)
    return rows + [
        {"text": f"we {verb} the {word}", "label": "other"} for verb in ("hit", "left") for word in toys.FILLER[domain]
    ]


def test_a_class_that_the_shots_lack_is_kept_also_from_a_model_alone(listed):
    source, others = three_classes("source", 80), three_classes("target", 0)
    start = fit(source)
    for model in (fit(source, shots=SHOTS), fit(None, shots=SHOTS, from_model=start)):
        assert model.evaluate(others)["accuracy"] >= start.evaluate(others)["accuracy"] - 0.2 > 0.5
        assert len(backbones_of(model)) <= 2


def test_going_on_from_a_default_model_unlearns_what_the_shots_contradict(listed):
    start = fit([row | {"label": "pos" if "great" in row["text"] else "neg"} for row in SOURCE])
    before = start.predict(TEST)
    model = fit(None, shots=toys.examples("classify", "target", 80, seed=1), from_model=start)
    assert model.evaluate(TEST)["accuracy"] > start.evaluate(TEST)["accuracy"]
    assert start.predict(TEST) == before


def test_a_named_method_tunes_a_default_model_from_where_it_stands(listed):
    start = fit()
    tuned = fit(None, shots=SHOTS, from_model=start, method="fine-tune", settings={"learning_rate": 1e-9})
    assert {member.network.shape.tuning for member in tuned._contents.members} == {"adapters"}
    assert [row["label"] for row in tuned.predict(TEST)] == [row["label"] for row in start.predict(TEST)]


def test_shots_alone_give_a_model(listed):
    model = fit(None, shots=toys.examples("classify", "target", 60, seed=1), target=TARGET)
    assert model.report["verdict"]["outcome"] == "unverified"
    assert model.evaluate(TEST)["accuracy"] > 0.8


def test_a_run_that_is_stopped_while_encoding_goes_on_to_the_same_model(listed, encoded, tmp_path, monkeypatch):
    def stop(*arguments):
        if len(encoded) > 200:
            raise KeyboardInterrupt
        return spy(*arguments)

    data, spy = {"target": TARGET, "shots": SHOTS}, units.map_units
    expected, rows = fit(**data).predict(TEST), len(encoded)
    encoded.clear()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(units, "map_units", stop)
        fit(**data, out=tmp_path / "m")
    assert fit(**data, out=tmp_path / "m", resume=True).predict(TEST) == expected
    assert encoded.total() <= rows + 2 * len(TEST)


def test_a_budget_gives_up_tuning_before_it_reads_less(bert, tmp_path, monkeypatch):
    monkeypatch.setattr("acclimate._fitting.budget.seconds_per_token", lambda *args: 0.01)
    fit(backbone=bert, shots=SHOTS, budget=1, out=tmp_path / "m")
    planned = json.loads((tmp_path / "m" / "acclimate.json").read_text())["plan"]["settings"]
    assert planned == {"step_share": 1, "explain": True, "tune": False}
