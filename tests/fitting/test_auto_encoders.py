"""`auto` as it runs by default: it races encoders on frozen states, and adapts their heads."""

import json
from collections import Counter

import pytest
import torch
import toys
import transformers
from models import baseline_of, encoders_of

import acclimate
from acclimate._encoders import encoder as encoders
from acclimate._encoders.languages import knows_language
from acclimate._encoders.store import open_store
from acclimate._fitting import auto, race, shortlist, subsets

SOURCE, TARGET = toys.examples("classify", "source", 160), toys.examples("classify", "target", 220)
SHOTS, TEST = toys.examples("classify", "target", 30, seed=1), toys.examples("classify", "target", 100, seed=2)
FROZEN = {"tune": False}
FOREIGN = [{"text": "zxq wvk jjy qqp " * 5}] * 20


def fit(source=SOURCE, **arguments):
    return acclimate.fit(source, **{"progress": False, "device": "cpu"} | arguments)


def backbones_of(model):
    return [encoder.backbone for encoder in encoders_of(model)]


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

    def spy(network, rows, function):
        counts.update((id(network.encoder), str(row.views)) for row in rows)
        return original(network, rows, function)

    counts, original = Counter(), encoders.map_units
    monkeypatch.setattr(encoders, "map_units", spy)
    return counts


@pytest.mark.parametrize("task", toys.TASKS)
def test_the_default_learns_each_task_reads_each_row_once_and_loads_again(listed, encoded, tmp_path, task):
    model = fit(**toys.data(task, "auto"), out=tmp_path / "m")
    assert set(encoded.values()) == {1}
    assert {encoder.network.shape.tuning for encoder in encoders_of(model)} == {"frozen"}
    test = toys.examples(task, "target", 100, seed=2)
    assert model.evaluate(test)["f1" if task == "events" else "accuracy"] > 0.8
    assert acclimate.load(tmp_path / "m", device="cpu").predict(test) == model.predict(test)
    assert model.history == model.report["stages"] == []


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
    status, _, errors = cli(
        "fit",
        *flags,
        "--set",
        "warmup_steps=50",
        "--set",
        "learning_rate=5e-3",
        "--backbone",
        blind,
        "--backbone",
        bert,
    )
    assert status == 0
    assert "adapters" in {encoder.network.shape.tuning for encoder in encoders_of(acclimate.load(tmp_path / "m"))}
    assert f"Tuning {blind}" not in errors
    assert f"Tuning {bert}" in errors


def test_weak_heads_bring_in_tuning(listed, monkeypatch):
    monkeypatch.setattr("acclimate._fitting.start._WEAK_LOSS", 0)
    model = fit(target=TARGET, settings={"step_share": 0.1})
    assert {"warmup", "source"} <= {stage["name"] for stage in model.report["stages"]}
    assert model.evaluate(TEST)["accuracy"] > 0.8


def test_a_prior_leaves_the_baseline_alone(bert):
    arguments = {"backbone": bert, "target": TARGET[:40], "settings": {"step_share": 0.02, "explain": False}}
    with_prior, without = fit(**arguments, target_prior={"pos": 0.9}), fit(**arguments)
    assert baseline_of(with_prior).predict(TEST) == baseline_of(without).predict(TEST) != with_prior.predict(TEST)


def test_settings_of_tuning_never_switch_the_algorithm(listed):
    expected = fit(shots=SHOTS).predict(TEST)
    assert fit(shots=SHOTS, settings={"batch_size": 16}).predict(TEST) == expected
    with pytest.warns(acclimate.AcclimateWarning, match="No network was tuned, so 'epochs' had no effect"):
        assert fit(shots=SHOTS, settings={"epochs": 2}).predict(TEST) == expected


def test_tune_false_holds_beside_a_setting_of_tuning(bert):
    assert not fit(backbone=bert, shots=SHOTS, settings={"tune": False, "epochs": 2}).report["stages"]
    with pytest.raises(acclimate.InputError, match="tune=false forbids"):
        fit(backbone=bert, shots=SHOTS, settings={"tune": False, "candidates": "fine-tune"})


def test_a_named_architecture_is_the_one_that_is_built(listed):
    source = toys.examples("match", "source", 40)
    model = fit(source, architecture="cross-encoder", settings={"step_share": 0.05})
    assert {encoder.network.shape.architecture for encoder in encoders_of(model)} == {"cross-encoder"}
    assert model.report["stages"]


def test_with_shots_alone_no_held_out_shot_helps_to_choose_the_encoder(listed, monkeypatch):
    def stop(*arguments):
        raise InterruptedError(arguments)

    monkeypatch.setattr(auto, "by_cross_validation", stop)
    folds = []
    for held_out in (SHOTS[20:], [row | {"label": "pos"} for row in SHOTS[20:]]):
        with pytest.raises(InterruptedError) as stopped:
            fit(None, shots=SHOTS[:20] + held_out)
        problem, start, (pooled,) = stopped.value.args[0]
        members = pooled.fit(problem.without(range(20, 30), 0), start).predictor.members
        folds.append([(member.encoder.backbone, member.weight, member.head.bias.tolist()) for member in members])
    assert folds[0] == folds[1]


def test_a_second_fit_encodes_only_the_new_shots_and_gives_what_a_fresh_one_would(listed, encoded, monkeypatch):
    fit(target=TARGET, shots=SHOTS[:20])
    encoded.clear()
    again = fit(target=TARGET, shots=SHOTS)
    assert 0 < encoded.total() <= 10 * len(listed)
    monkeypatch.setenv("ACCLIMATE_CACHE", "off")
    expected = [pytest.approx(row["scores"], abs=1e-3) for row in fit(target=TARGET, shots=SHOTS).predict(TEST)]
    assert [row["scores"] for row in again.predict(TEST)] == expected


def test_predicting_does_not_fill_the_cache(listed):
    model, size = fit(), open_store().size
    model.predict(toys.examples("classify", "target", 600, seed=9))
    assert open_store().size == size > 0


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
        monkeypatch.setitem(subsets._MOST, "source", (most, most))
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
    before = baseline_of(model)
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
    assert {encoder.network.shape.tuning for encoder in encoders_of(tuned)} == {"adapters"}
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

    data, spy = {"target": TARGET, "shots": SHOTS}, encoders.map_units
    expected, rows = fit(**data).predict(TEST), len(encoded)
    encoded.clear()
    monkeypatch.setenv("ACCLIMATE_CACHE", str(tmp_path / "cache"))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(encoders, "map_units", stop)
        fit(**data, out=tmp_path / "m")
    assert fit(**data, out=tmp_path / "m", resume=True).predict(TEST) == expected
    assert encoded.total() <= rows + 2 * len(TEST)


def test_a_budget_gives_up_tuning_before_it_reads_less(bert, tmp_path, monkeypatch):
    monkeypatch.setattr("acclimate._fitting.budget.seconds_per_token", lambda *args: 0.01)
    fit(backbone=bert, shots=SHOTS, budget=1, out=tmp_path / "m")
    planned = json.loads((tmp_path / "m" / "acclimate.json").read_text())["plan"]["settings"]
    assert planned == {"step_share": 1, "explain": True, "tune": False}
