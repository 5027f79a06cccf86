import pytest
import torch
import toys

import acclimate
from acclimate._methods import REGISTRY, get_method

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.mark.parametrize(("method", "task"), [(name, task) for name in REGISTRY for task in get_method(name).tasks])
def test_learns_on_cuda_and_loads_on_a_cpu(bert, tmp_path, method, task):
    settings = {"epochs": 25 if method == "shots-only" else 8, "learning_rate": 5e-3}
    model = acclimate.fit(
        **toys.data(task, method), method=method, backbone=bert, settings=settings, device="cuda", out=tmp_path / "m"
    )
    test = toys.examples(task, "target", 100, seed=2)
    metric = "f1" if task == "events" else "accuracy"
    score = model.evaluate(test)[metric]
    assert score > 0.85
    assert acclimate.load(tmp_path / "m", device="cpu").evaluate(test)[metric] == pytest.approx(score, abs=0.02)


@pytest.mark.parametrize("task", toys.TASKS)
def test_the_alignment_pass_replays_cuda_dropout(bert, task):
    loop, (*_, stage) = toys.set_up(bert, task, "msp-da", device="cuda", precision="float32")
    loop.begin(stage)
    logits, terms = [], stage.objective.terms
    stage.objective.terms = lambda output, split: logits.append(output.logits.detach()) or terms(output, split)
    stage.step({role: loop.context.rows[role][:8] for role in ("source", "target")}, 0)
    torch.testing.assert_close(*logits)


@pytest.mark.parametrize("task", toys.TASKS)
@pytest.mark.parametrize("method", ["source-only", "mwr"])
def test_a_step_in_bfloat16_never_makes_the_host_wait(bert, method, task):
    loop, (stage, *_) = toys.set_up(bert, task, method, device="cuda", warmup_steps=0, precision="bfloat16")
    loop.begin(stage)
    rows = {role: loop.context.rows[role][:8] for role in stage.streams}
    stage.step(rows, 0)
    torch.cuda.set_sync_debug_mode("error")
    try:
        numbers = stage.step(rows, 1)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert numbers["loss"].dtype == torch.float32
    assert numbers["loss"].isfinite()
