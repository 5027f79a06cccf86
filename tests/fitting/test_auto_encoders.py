"""`auto` as it runs by default: it races encoders on frozen states, and adapts their heads."""

import csv
import json
import random
import string
import warnings
from collections import Counter
from dataclasses import replace

import pytest
import torch
import toys
import transformers
from models import baseline_of, encoders_of, run_file

import acclimate
from acclimate._encoders import encoder as encoders
from acclimate._encoders.languages import knows_language
from acclimate._encoders.store import open_store
from acclimate._fitting import auto, race, shortlist, subsets
from acclimate._heads.probe import Probe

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
    monkeypatch.setattr(shortlist, "_SMALL_E5", str(backbones("modernbert")))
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
    assert [encoder.network.shape.tuning for encoder in encoders_of(model)] == ["frozen"]
    test = toys.examples(task, "target", 100, seed=2)
    assert model.evaluate(test)["f1" if task == "events" else "accuracy"] > 0.8
    assert acclimate.load(tmp_path / "m", device="cpu").predict(test) == model.predict(test)
    assert model.history == model.report["stages"] == []


def test_an_encoder_that_is_far_behind_reads_no_more_and_its_gap_is_no_part_of_the_verdict(
    bert, blind, encoded, monkeypatch
):
    monkeypatch.setitem(race.RACED_ON, "source", 60)
    model = fit(backbone=[blind, bert], shots=SHOTS, settings=FROZEN)
    verdict = model.report["verdict"]
    assert backbones_of(model) == verdict["encoder"]["chosen"] == [str(bert)]
    assert min(Counter(encoder for encoder, _ in encoded).values()) <= 60 + len(SHOTS)
    assert verdict["encoder"]["gain"] > 0.3
    assert abs(verdict["gain"]) < 0.15
    assert verdict["outcome"] != "helped"


def test_where_the_source_s_winner_disagrees_on_the_target_the_others_teach_one(bert, backbones, blind, monkeypatch):
    def flatter(probe):
        probe = original(probe)
        return replace(probe, loss=0.0) if probe.loss > 0.9 else probe  # As if pretrained on the source's corpus.

    original, names = Probe.cross_validated, [blind, bert, backbones("distilbert")]
    monkeypatch.setattr(Probe, "cross_validated", flatter)
    assert backbones_of(fit(backbone=names, target=TARGET, settings=FROZEN)) == [blind]  # No label could judge it.
    model = fit(backbone=names, target=TARGET, shots=SHOTS, settings=FROZEN)
    verdict = model.report["verdict"]
    assert (verdict["chosen"], verdict["encoder"]["baseline"]) == ("taught-probe", blind)
    assert backbones_of(model) == verdict["encoder"]["chosen"] != [blind]
    assert model.evaluate(TEST)["accuracy"] > 0.8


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
    assert f"Tuning {blind}" not in errors
    assert f"Tuning {bert}" in errors


def test_only_an_encoder_that_is_not_known_to_serve_frozen_is_tuned(listed, blind, backbones):
    assert not fit(backbone=listed[0], settings={"step_share": 0.1}).report["stages"]
    model = fit(backbone=backbones("albert"), settings={"step_share": 0.1})
    assert {"warmup", "source"} <= {stage["name"] for stage in model.report["stages"]}
    assert len(encoders_of(model)) == 1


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


def test_reading_stops_once_more_of_the_source_no_longer_helps(listed, encoded, monkeypatch):
    monkeypatch.setattr("acclimate._fitting.start._FIRST_READ", 200)
    labels = random.Random(0).choices(["pos", "neg"], k=800)
    noise = [
        row | {"label": label} for row, label in zip(toys.examples("classify", "source", 800), labels, strict=True)
    ]
    model = fit(noise, backbone=listed[0], target=TARGET[:20], settings={"dev_share": 0})
    assert "learned from 400 of the 800 source examples" in " ".join(model.report["verdict"]["notes"])
    assert encoded.total() <= 420
    rows = list(csv.DictReader(run_file(model, "weights.csv").splitlines()))
    assert Counter((row["weight"], bool(row["alignment"])) for row in rows) == {("1", True): 400, ("0", False): 400}


def test_a_budget_raises_the_caps_on_what_is_read(listed, monkeypatch):
    monkeypatch.setitem(subsets._CAPS, "source", subsets._CAPS["source"]._replace(examples=100))
    monkeypatch.setattr("acclimate._fitting.budget.seconds_per_token", lambda *args: 1e-6)
    assert "learned from 100 of the 152 source examples" in fit().report["verdict"]["notes"][-1]
    assert "learned from" not in " ".join(fit(budget=5).report["verdict"]["notes"])


def test_a_short_budget_picks_the_smaller_encoder_on_any_machine(listed, monkeypatch):
    monkeypatch.setattr(shortlist, "_TOKENS_PER_MINUTE", 1000)
    for seconds in (1e-9, 1e-3):
        monkeypatch.setattr("acclimate._fitting.budget.seconds_per_token", lambda *args, seconds=seconds: seconds)
        assert backbones_of(fit(budget=1)) == [shortlist._SMALL_E5]
    assert backbones_of(fit(budget=5))[0] in listed


def test_the_length_comes_from_the_data_unless_it_is_given(tmp_path):
    backbone = toys.save_backbone("bert", tmp_path, max_position_embeddings=200)
    source, test = ([row | {"text": "the " * 140 + row["text"]} for row in rows] for rows in (SOURCE, SOURCE[:40]))
    test = [row | {"text": f"{row['text']} ."} for row in test]  # `evaluate` leaves out learned texts.
    with warnings.catch_warnings(action="error"):
        assert fit(source, backbone=backbone, settings=FROZEN).evaluate(test)["accuracy"] > 0.8
    assert fit(source, backbone=backbone, settings=FROZEN | {"max_length": 128}).evaluate(test)["accuracy"] == 0.5


def test_a_shot_that_the_source_holds_too_is_judged_by_models_that_have_not_learned_it(listed):
    draw = random.Random(0)
    texts = (" ".join(draw.sample(string.ascii_lowercase, 3)) for _ in range(30))
    shots = [{"text": text, "label": draw.choice(["pos", "neg"])} for text in texts]
    verdict = fit(SOURCE + [row | {"text": row["text"].upper()} for row in shots] * 5, shots=shots).report["verdict"]
    clean = fit(shots=shots).report["verdict"]
    assert (verdict["score"], verdict["gain"]) == (clean["score"], clean["gain"])
    assert "150 texts of the source are also in the shots" in " ".join(verdict["notes"])


def test_a_missing_encoder_is_a_warning_until_there_is_none(listed, monkeypatch, tmp_path):
    (missing := tmp_path / "empty").mkdir()
    monkeypatch.setitem(shortlist._ENGLISH, "text", (str(missing),))
    with pytest.warns(acclimate.AcclimateWarning, match="Going on without the encoder .*empty"):
        assert backbones_of(fit(settings=FROZEN)) == [shortlist._SMALL_E5]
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
    assert model.evaluate(skewed)["accuracy"] >= max(0.9, before.evaluate(skewed)["accuracy"] - 0.01)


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
        assert len(backbones_of(model)) == 1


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


def test_without_labels_the_verdict_says_how_far_the_boundary_moved(listed):
    verdict = fit(target=TARGET).report["verdict"]
    assert (verdict["chosen"], verdict["notes"][1].split()[0]) == ("self-trained-probe", "Self-training")


def test_copies_of_a_few_texts_are_too_little_target_text(listed):
    assert "too little target text" in fit(target=TARGET[:30] * 10).report["verdict"]["summary"]


def test_label_sets_get_a_lower_threshold_only_where_the_target_has_more_labels(listed):
    def rows(domain, count, seed):
        found = toys.examples("events", domain, count, seed)
        return [{"text": row["text"], "labels": sorted({span["type"] for span in row["events"]})} for row in found]

    def thinned(found, every):
        return [row for at, row in enumerate(found) if not row["labels"] or at % every == 0]

    source, target = thinned(rows("source", 900, 0), 8), rows("source", 2400, 1)
    denser, sparser = (
        fit(source, target=[row for row in target if row["labels"]]),
        fit(source, target=thinned(target, 16)),
    )
    assert [model.report["verdict"]["chosen"] for model in (denser, sparser)] == ["self-trained-probe", "source"]
    assert "no sign of more or fainter labels" in sparser.report["verdict"]["notes"][1]
