"""What every registered method must do on every task it supports."""

import pytest
import torch
import toys
from learning import LEARN, fit, score

import acclimate
from acclimate._methods import REGISTRY, get_method

CASES = [(method, task) for method in REGISTRY for task in get_method(method).tasks]
# The papers' baselines must learn every task. They take the other tests on one each, to keep the suite short.
BASELINES = [method for method, place in REGISTRY.items() if place.startswith("baselines.")]
FEWER_CASES = [case for case in CASES if case[0] not in BASELINES]
FEWER_CASES += [(method, (get_method(method).tasks * 3)[at % 3]) for at, method in enumerate(BASELINES)]
QUICK = {"warmup_steps": 4, "max_steps": 4}


def weights_of(model):
    (member,) = model._contents.predictor.members
    return member.encoder.with_head(member.head).network.fingerprint()


def test_the_suite_finds_every_method_and_task():
    assert {method for method, _ in FEWER_CASES} == set(REGISTRY)
    assert len(CASES) >= 60


@pytest.mark.parametrize(("method", "task"), CASES)
def test_learns(bert, method, task):
    """Chance is 0.5, or near 0 on events."""
    settings = LEARN | {"epochs": 25} if method == "shots-only" else LEARN
    assert score(fit(bert, method, task, settings), task) > 0.85


@pytest.mark.parametrize("task", toys.TASKS)
@pytest.mark.parametrize("method", ["msp-da", "mwr"])
def test_the_adapting_stage_learns_by_itself(bert, method, task):
    alone = {"warmup_steps": 0, "max_steps": 80} | ({"shot_epochs": 0, "shot_weight": 0} if method == "mwr" else {})
    if (method, task) == ("msp-da", "events"):
        alone["mask_share"] = 0  # No context gives a toy trigger away, so a hidden one is only a wrong label.
    model = fit(bert, method, task, LEARN | alone)
    assert {row["stage"] for row in model.history} == {method}
    assert score(model, task) > 0.8


@pytest.mark.parametrize("architecture", ["bi-encoder", "siamese-lstm", "match-pyramid"])
@pytest.mark.parametrize("method", ["merge", "adc", "rtl", "dann", "self-train"])
def test_what_claims_any_network_trains_each(bert, method, architecture):
    def fingerprint(steps):
        settings = {"warmup_steps": 1, "max_steps": steps, "explain": False}
        settings |= {"shot_epochs": 0} if method == "rtl" else {}
        model = fit(bert, method, "match", settings, architecture=architecture)
        assert model.history[-1]["stage"] == method
        return weights_of(model)

    assert fingerprint(1) != fingerprint(3)


@pytest.mark.parametrize("tuning", ["adapters", "full"])
@pytest.mark.parametrize("family", [*toys.FAMILIES, "albert"])
def test_every_encoder_learns_and_loads_again(backbones, tmp_path, family, tuning):
    model = fit(
        backbones(family), "mwr", "match", LEARN | {"tuning": tuning, "head_rate_factor": 2}, out=tmp_path / "m"
    )
    assert score(model, "match") > 0.85
    pairs = toys.examples("match", "target", 8)
    assert acclimate.load(tmp_path / "m", device="cpu").predict(pairs) == model.predict(pairs)


@pytest.mark.parametrize(("method", "task"), FEWER_CASES)
def test_the_seed_decides_the_predictions(bert, method, task):
    def run(seed):
        model = fit(bert, method, task, QUICK | {"dropout": True, "explain": False}, seed=seed)
        return model.predict(toys.examples(task, "target", 8)), model.history

    first = run(3)
    torch.rand(1)
    assert run(3) == first
    assert run(4) != first


@pytest.mark.parametrize(("method", "task"), [case for case in FEWER_CASES if get_method(case[0]).paper])
def test_the_paper_preset_runs(bert, method, task):
    model = fit(bert, method, task, {"warmup_steps": 1, "max_steps": 2, "explain": False}, preset="paper")
    settings = model._contents.description["settings"]
    assert {name: settings[name] for name in ("batch_size", "pooling", "tuning")}.items() <= get_method(
        method
    ).paper.items()
    assert model.history[-1]["step"] == 2


@pytest.mark.parametrize(("method", "task"), [case for case in FEWER_CASES if "target" in get_method(case[0]).needs])
def test_the_target_s_text_is_read_and_never_its_labels(bert, tmp_path, method, task):
    def run(name, rows):
        model = fit(bert, method, task, QUICK, target=toys.write_jsonl(tmp_path / f"{name}.jsonl", rows))
        return weights_of(model), model.history, model._contents.description, model.report

    target = toys.examples(task, "target", 40)
    nonsense = {"events": [{"start": 9, "end": 2}]} if task == "events" else {"label": ["not", "a", "label"]}
    plain = run("plain", target)
    assert run("relabelled", [row | nonsense for row in target]) == plain
    assert run("other", toys.examples(task, "target", 40, seed=5))[0] != plain[0]


@pytest.mark.parametrize("task", toys.TASKS)
def test_history_has_each_method_s_numbers(bert, task):
    rows = [
        row
        for row in fit(bert, "msp-da", task, {"max_steps": 20, "warmup_steps": 5}).history
        if row["stage"] == "msp-da"
    ]
    assert [row["step"] for row in rows] == [10, 20]
    for row in rows:
        assert {"loss", "meta_test_loss", "domain_loss", "target_easy_share", "hard_mix_0"} <= row.keys()
        assert 0 < row["easy_share"] < 1
        assert row["layer_weight_0"] + row["layer_weight_1"] == pytest.approx(1)
    assert rows[0]["age"] != rows[1]["age"]
    assert rows[0]["layer_weight_0"] != rows[1]["layer_weight_0"]
    (row,) = [row for row in fit(bert, "mwr", task, QUICK).history if row["stage"] == "mwr"]
    assert 0 < row["zero_weight_share"] < 1


@pytest.mark.parametrize("settings", [{}, {"epochs": 3}, {"warmup_steps": 7, "max_steps": 5}])
def test_source_only_takes_the_steps_and_batches_of_the_adapting_methods(bert, settings):
    def plan(method):
        stages = toys.set_up(bert, "classify", method, **settings)[1]
        return [(stage.steps, stage.streams["source"]) for stage in stages if "source" in stage.streams]

    assert plan("source-only") == plan("msp-da")[:2] == plan("dann") == plan("mwr")


def test_without_a_warm_up_the_main_stage_takes_all_the_epochs(bert):
    loop, (stage,) = toys.set_up(bert, "classify", "msp-da", epochs=2, warmup_steps=0, batch_size=8)
    assert stage.steps * 8 == 2 * len(loop.context.rows["source"])


def test_max_steps_alone_is_all_of_source_only(bert):
    assert fit(bert, "source-only", "classify", {"max_steps": 3}).report["stages"] == [{"name": "source", "steps": 3}]
