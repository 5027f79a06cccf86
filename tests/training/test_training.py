import gc
from collections import Counter
from dataclasses import replace

import pytest
import torch
import toys

import acclimate
from acclimate._data.inputs import options_by_role, read_inputs
from acclimate._encoders import batch as batching
from acclimate._fitting.run import run
from acclimate._fitting.validation import plan_job
from acclimate._methods.plain import PlainStage
from acclimate._methods.stage import Stream, mean_loss_gradient
from acclimate._runtime.rows import Row
from acclimate._training.monitor import Monitor
from acclimate._training.sampling import Sampler

ROWS = [Row((), index, (int(index < 4),)) for index in range(24)]


def test_each_pass_draws_every_row_once_and_a_later_stage_goes_on():
    sampler = Sampler(ROWS, Stream(8), seed=0)
    passes = [[row.example for step in range(start, start + 3) for row in sampler.draw(step)] for start in (0, 3)]
    assert sorted(passes[0]) == sorted(passes[1]) == list(range(24))
    assert passes[0] != passes[1]
    assert Sampler(ROWS, Stream(8, start=4), seed=0).draw(0) == sampler.draw(4)


def test_a_balanced_stream_draws_classes_equally():
    assert Counter(row.labels[0] for row in Sampler(ROWS, Stream(6, balanced=True), seed=0).draw(5)) == {0: 3, 1: 3}


@pytest.mark.parametrize("task", toys.TASKS)
def test_chunks_do_not_change_the_gradient(bert, monkeypatch, task):
    context = toys.set_up(bert, task, "source-only", dtype=torch.float64, dropout=False)[0].context
    found = {}
    for overhead in (0, 10_000):
        monkeypatch.setitem(batching._CHUNK_OVERHEAD, "cpu", overhead)
        batch = context.collate(context.rows["source"][:12])
        found[len(batch.chunks)] = mean_loss_gradient(context.network, batch)
    assert len(found) == 2
    torch.testing.assert_close(*found.values())


@pytest.mark.parametrize(("task", "problem"), [("classify", "a single class, 'pos',"), ("events", "no spans")])
def test_collapse_is_reported_during_training_and_at_its_end(bert, task, problem):
    source = [
        row for index, row in enumerate(toys.examples(task, "source", 80)) if row.get("label") != "neg" or index < 9
    ]
    settings = {"max_steps": 2, "learning_rate": 1e-9}
    target = toys.examples(task, "target", 20)
    with pytest.warns(acclimate.AcclimateWarning) as caught:
        model = acclimate.fit(source, target=target, method="source-only", backbone=bert, settings=settings)
    during, after = model.report["warnings"]
    assert during == f"At step 2 of the source stage, the model predicts {problem} on the target."
    assert after.startswith(f"The trained model predicts {problem} on the target.")
    assert {during, after} <= {str(warning.message) for warning in caught}


def test_a_healthy_run_warns_of_nothing(bert):
    settings = {"max_steps": 60, "learning_rate": 5e-3}
    assert (
        acclimate.fit(**toys.data("classify", "msp-da"), method="source-only", backbone=bert, settings=settings).report[
            "warnings"
        ]
        == []
    )


def test_a_vanished_class_is_named_unless_it_was_always_rare(bert):
    monitor = Monitor(toys.set_up(bert, "events", "msp-da")[0].context)

    def diagnose(*checks):
        return monitor.diagnose([{f"predicted_share_{at}": share for at, share in enumerate(row)} for row in checks])

    assert diagnose([0.8, 0.1, 0.1]) is None
    assert "never predicts 'Move' on the target" in diagnose([0.9, 0.1, 0.0])
    monitor._training_shares = [0.9, 0.1, 0.0001]
    assert diagnose([0.9, 0.1, 0.0]) is None
    assert "'Move'" in diagnose([0.8, 0.1, 0.1], [0.9, 0.1, 0.0])


def test_msp_da_says_when_it_moves_the_class_shares_far(bert):
    data = toys.data("classify", "msp-da")
    settings = {"warmup_steps": 50, "max_steps": 1, "learning_rate": 5e-3, "prior_pull": 1}
    with pytest.warns(acclimate.AcclimateWarning, match="0% of the target.*toward 5.%.*prior_pull=auto"):
        acclimate.fit(data["source"], target=data["target"][::2], method="msp-da", backbone=bert, settings=settings)


@pytest.mark.parametrize("method", ["source-only", "msp-da", "mwr"])
def test_steps_leave_no_tensor_behind(bert, method):
    loop, (_, stage, *_) = toys.set_up(bert, "events", method, warmup_steps=1, max_steps=30)
    loop.begin(stage)
    held = []
    for steps in (range(5), range(5, 15)):
        loop.train(stage, steps)
        gc.collect()
        held.append(sum(item.numel() for item in gc.get_objects() if type(item) is torch.Tensor))
    assert held[1] <= held[0]


def test_fit_shows_the_time_remaining_and_leaves_the_caller_s_randomness(bert, capsys):
    state = torch.get_rng_state()
    acclimate.fit(
        toys.examples("classify", "source", 20), method="source-only", backbone=bert, settings={"max_steps": 20}
    )
    out, err = capsys.readouterr()
    assert out == ""
    assert "step 10/20" in err
    assert "remaining" in err
    assert torch.equal(torch.get_rng_state(), state)


def test_a_shared_stage_gives_the_result_of_running_it(bert, tmp_path, monkeypatch):
    rows = toys.data("classify", "mwr")
    inputs = read_inputs({role: [found] for role, found in rows.items()}, options_by_role({}))

    def fit(method, cache, **settings):
        job = plan_job(
            inputs, method, backbone=bert, device="cpu", settings={"warmup_steps": 3, "max_steps": 2, **settings}
        )
        model = acclimate.Model(run(replace(job, stage_cache=cache), inputs))
        return model.predict(rows["shots"]), model.history

    alone = fit("mwr", None)
    fit("source-only", tmp_path)
    names, step = [], PlainStage.step
    monkeypatch.setattr(PlainStage, "step", lambda self, *args: names.append(self.name) or step(self, *args))
    assert fit("mwr", tmp_path) == alone
    assert "warmup" not in names
    fit("mwr", tmp_path, learning_rate=0.01)
    assert "warmup" in names


def test_a_method_can_take_over_the_stage_that_auto_ran_as_a_candidate(bert, tmp_path):
    rows = toys.data("classify", "fine-tune")
    inputs = read_inputs({role: [found] for role, found in rows.items()}, options_by_role({}))

    def fit(method, cache, shots, **settings):
        job = plan_job(inputs, method, backbone=bert, device="cpu", settings={"warmup_steps": 3, **settings})
        given = replace(inputs, examples=inputs.examples | {"shots": shots})
        model = acclimate.Model(run(replace(job, stage_cache=cache), given))
        return model.predict(rows["shots"]), model.report["source_dev"], model.report["shares"]

    few = inputs.examples["shots"][:4]  # With too few to compare on, auto trains every candidate on them all.
    fit("auto", tmp_path, few, candidates="fine-tune")
    stages = set(tmp_path.iterdir())
    assert fit("fine-tune", tmp_path, few) == fit("fine-tune", None, few)
    assert set(tmp_path.iterdir()) == stages
