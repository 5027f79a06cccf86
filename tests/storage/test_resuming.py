"""A run that is stopped goes on to the model that it would have given."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time

import pytest
import toys

import acclimate
from acclimate._methods import REGISTRY, get_method
from acclimate._training.loop import Loop
from acclimate._training.stopping import Timer

SETTINGS = {"warmup_steps": 5, "max_steps": 5, "dropout": True, "log_every": 2, "explain": False}
STORED = ("acclimate.json", "history.jsonl", "report.json", "weights.csv", "out-of-fold.jsonl", "*/weights.safetensors")


class Killed(BaseException):
    """Nothing handles it, so nothing is saved on the way out."""


def stored(folder):
    places = enumerate((folder, folder.with_name(f"{folder.name}.run")))
    return {
        (at, path.relative_to(own)): path.read_bytes()
        for at, own in places
        for name in STORED
        for path in own.glob(name)
    }


@pytest.fixture
def steps(monkeypatch):
    """Save after every step, and count them. With `steps.left` set, call `steps.stop` when that many are done."""

    def step(*args):
        if step.left == 0:
            step.left = None
            step.stop()
        step.left = step.left and step.left - 1
        step.taken += 1
        return original(*args)

    def kill():
        raise Killed

    original, step.left, step.taken, step.stop = Loop._step, None, 0, kill
    monkeypatch.setattr(Loop, "_step", step)
    monkeypatch.setattr(Timer, "due", True)
    monkeypatch.setattr("acclimate._report.page.render_report", lambda *args: "")  # Drawing is slow.
    return step


def fit(bert, out, method="msp-da", task="classify", settings=(), **changes):
    arguments = toys.data(task, method) | {"backbone": bert, "device": "cpu", "progress": False} | changes
    return acclimate.fit(**arguments, method=method, settings=SETTINGS | dict(settings), out=out)


def pick_task(method, at):
    tasks = get_method(method).tasks
    return tasks[at % len(tasks)]


@pytest.fixture
def stopped(bert, tmp_path, steps):
    steps.left = 7
    with pytest.raises(Killed):
        fit(bert, tmp_path / "m")
    return tmp_path / "m"


@pytest.mark.parametrize(
    ("method", "task", "settings"),
    [
        *((method, pick_task(method, at), {"explain": True}) for at, method in enumerate(REGISTRY)),
        ("msp-da", "events", {"tuning": "full"}),
        ("mwr", "events", {}),
        ("self-train", "events", {}),
        ("auto", "match", {"candidates": "msp-da,mwr,linear-probe", "folds": 2}),
    ],
)
def test_a_run_killed_again_and_again_ends_as_an_unbroken_one(bert, tmp_path, steps, method, task, settings):
    fit(bert, tmp_path / "whole", method, task, settings)
    total, steps.taken, kills = steps.taken, 0, 0
    while not (tmp_path / "broken").exists():
        steps.left = max(1, total // 4 + kills % 2)
        try:
            fit(bert, tmp_path / "broken", method, task, settings, resume=True)
        except Killed:
            kills += 1
    assert kills >= 1
    assert steps.taken == total
    assert stored(tmp_path / "broken") == stored(tmp_path / "whole")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["broken", "broken.run", "whole", "whole.run"]


def test_sigkill_frees_the_folder_and_the_run_goes_on(bert, tmp_path, cli):
    data = [
        f"--{role}={toys.write_jsonl(tmp_path / role, rows)}" for role, rows in toys.data("classify", "mwr").items()
    ]
    flags = ["fit", *data, "--method=mwr", f"--backbone={bert}", "--device=cpu", "--set=warmup_steps=5"]
    flags += ["--set=max_steps=150", "--set=explain=false"]
    program = "import torch, acclimate._cli as cli; torch.set_num_threads(1); cli.main()"
    with subprocess.Popen([sys.executable, "-c", program, *flags, f"--out={tmp_path / 'm'}"]) as process:
        while process.poll() is None and not (tmp_path / "m.partial/checkpoints/warmup.safetensors").exists():
            time.sleep(0.005)
        process.send_signal(signal.SIGSTOP)
        second = cli(*flags, "--out", tmp_path / "m", "--resume")
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert second[0] == 2
    assert "Another run is writing" in second[2]
    assert "Going on from the checkpoints" in cli(*flags, "--out", tmp_path / "m", "--resume")[2]
    assert cli(*flags, "--out", tmp_path / "whole")[0] == 0
    assert stored(tmp_path / "m") == stored(tmp_path / "whole")


@pytest.fixture
def usual_handlers():
    """A test runner may have set others."""
    usual = {signal.SIGINT: signal.default_int_handler, signal.SIGTERM: signal.SIG_DFL}
    before = {number: signal.signal(number, handler) for number, handler in usual.items()}
    yield usual
    for number, handler in before.items():
        signal.signal(number, handler)


@pytest.mark.parametrize(
    ("signals", "expected"), [([signal.SIGINT], 130), ([signal.SIGTERM], 143), ([signal.SIGTERM] * 2, 143)]
)
def test_a_signal_saves_the_step_and_says_how_to_go_on(
    bert, tmp_path, cli, steps, monkeypatch, usual_handlers, signals, expected
):
    monkeypatch.setattr(Timer, "due", False)
    source = toys.write_jsonl(tmp_path / "source.jsonl", toys.examples("classify", "source", 40))
    flags = ("fit", "--source", source, "--backbone", bert, "--set", "warmup_steps=9", "--out", tmp_path / "m")
    steps.left, steps.stop = 3, lambda: list(map(signal.raise_signal, signals))
    status, _, err = cli(*flags)
    assert (status, steps.taken) == (expected, 4)
    assert err.endswith(f"checkpoint is in {tmp_path / 'm.partial'}. To go on, run it again with --resume.\n")
    assert {number: signal.getsignal(number) for number in usual_handlers} == usual_handlers
    assert (cli(*flags, "--resume")[0], steps.taken) == (0, 9)


def test_a_second_ctrl_c_stops_at_once(bert, tmp_path, steps, usual_handlers):
    steps.left, steps.stop = 3, lambda: list(map(signal.raise_signal, [signal.SIGINT] * 2))
    with pytest.raises(KeyboardInterrupt):
        fit(bert, tmp_path / "m")
    assert (steps.taken, signal.getsignal(signal.SIGINT)) == (3, signal.default_int_handler)


def test_sigterm_ends_a_program_unless_it_has_a_handler_of_its_own(bert, tmp_path, steps, usual_handlers):
    steps.left, steps.stop = 3, lambda: signal.raise_signal(signal.SIGTERM)
    with pytest.raises(SystemExit) as stopped:
        fit(bert, tmp_path / "m")
    assert (stopped.value.code, steps.taken, signal.getsignal(signal.SIGTERM)) == (143, 4, signal.SIG_DFL)
    received, steps.left = [], 1
    signal.signal(signal.SIGTERM, own := lambda number, frame: received.append(number))
    fit(bert, tmp_path / "m", resume=True)
    assert (received, steps.taken, signal.getsignal(signal.SIGTERM)) == ([signal.SIGTERM], 10, own)


def test_a_run_in_an_existing_folder_keeps_its_lock_and_checkpoints_there(bert, tmp_path, steps, monkeypatch):
    def start_another_and_die():
        with pytest.raises(acclimate.InputError, match=r"Another run is writing .*m\. Wait"):
            fit(bert, out, resume=True)
        raise Killed

    (out := tmp_path / "m").mkdir()
    monkeypatch.chdir(out)
    steps.left, steps.stop = 7, start_another_and_die
    with pytest.raises(Killed):
        fit(bert, ".")
    assert (os.listdir(tmp_path), os.listdir()) == (["m"], [".partial"])
    for _ in range(2):  # The second time it has finished.
        fit(bert, ".", resume=True)
    assert steps.taken == 10
    fit(bert, tmp_path / "whole")
    assert sorted(os.listdir()) == sorted(os.listdir(tmp_path / "whole"))
    assert stored(out) == stored(tmp_path / "whole")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"target": toys.examples("classify", "target", 80, seed=1)}, "the target data changed"),
        ({"shots": toys.examples("classify", "target", 8)}, "the shots data was added"),
        ({"settings": {"beta": 0.25}, "seed": 1}, "seed was 0 and is now 1; beta was 2.0 and is now 0.25"),
        ({"method": "target-mlm"}, "method was msp-da and is now target-mlm"),
        ({"target_prior": {"pos": 0.9}}, "target_prior was None"),
        ({"backbone": "distilbert"}, "the backbone's weights differ"),
    ],
)
def test_a_change_is_refused_by_name_and_loses_nothing(bert, backbones, stopped, changes, message):
    partial = stopped.with_name("m.partial")
    before = {path: path.read_bytes() for path in partial.rglob("*.*")}
    backbone = backbones(changes.get("backbone", "bert"))
    with pytest.raises(acclimate.InputError, match=message):
        fit(bert, stopped, resume=True, **changes | {"backbone": backbone})
    assert {path: path.read_bytes() for path in partial.rglob("*.*")} == before


def test_starting_again_sets_the_checkpoints_aside(bert, stopped):
    with pytest.warns(acclimate.AcclimateWarning, match="--resume was not given"):
        fit(bert, stopped, seed=1)
    assert (stopped.with_name("m.partial") / "set-aside-1" / "warmup.safetensors").exists()


def test_resuming_a_finished_run_trains_nothing(bert, stopped, steps):
    model, taken = fit(bert, stopped, resume=True), steps.taken
    assert fit(bert, stopped, resume=True).history == model.history
    assert steps.taken == taken
    with pytest.raises(acclimate.InputError, match="seed was 0"):
        fit(bert, stopped, resume=True, seed=2)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("warmup.safetensors", "cut", "warmup.safetensors is damaged"),
        ("run.json", "{", "run.json is damaged"),
        ("run.json", '{"format_version": 4, "run": {}}', "format_version 4"),
    ],
)
def test_a_checkpoint_that_cannot_be_read_is_named(bert, stopped, name, text, message):
    (stopped.with_name("m.partial") / "checkpoints" / name).write_text(text)
    with pytest.raises(acclimate.InputError, match=message):
        fit(bert, stopped, resume=True)


def test_a_budget_is_measured_once_and_its_plan_repeats_the_run(bert, tmp_path, steps, monkeypatch):
    auto = {"settings": {"warmup_steps": "auto", "max_steps": "auto", "explain": True, "tune": True}, "method": "auto"}
    monkeypatch.setattr("acclimate._fitting.budget.seconds_per_token", lambda *args: 0.01)
    steps.left = 10
    with pytest.raises(Killed):
        fit(bert, tmp_path / "m", budget=2, **auto)
    monkeypatch.setattr("acclimate._fitting.budget.seconds_per_token", lambda *args: pytest.fail("measured again"))
    model = fit(bert, tmp_path / "m", budget=2, resume=True, **auto)
    plan = json.loads((tmp_path / "m" / "acclimate.json").read_text())["plan"]
    assert 1 < plan["expected_minutes"] <= 2
    assert plan["settings"]["step_share"] < 1
    assert sum(stage["steps"] for stage in model.report["stages"][:2]) < 150
    assert fit(bert, None, method="auto", settings=auto["settings"] | plan["settings"]).history == model.history


def test_a_budget_that_cannot_be_met_warns(bert):
    with pytest.warns(acclimate.AcclimateWarning, match="Even the shortest run"):
        fit(bert, None, budget=0.001)


@pytest.mark.parametrize("out_exists", [False, True])
def test_a_stored_checkpoint_of_format_1_goes_on(tmp_path, steps, out_exists):
    """The fixture stands for what users have stored: never write it again."""
    fixture = shutil.copytree(toys.FIXTURES / "checkpoint-1", tmp_path / "run")
    if out_exists:
        (fixture / "m").mkdir()
    arguments = json.loads((fixture / "arguments.json").read_text())
    model = acclimate.fit(**arguments, backbone=fixture / "backbone", out=fixture / "m", resume=True, device="cpu")
    assert (steps.taken, list(fixture.rglob("*.partial"))) == (3, [])
    expected = json.loads((fixture / "predictions.json").read_text())
    assert [row["score"] for row in model.predict(expected)] == pytest.approx(
        [row["score"] for row in expected], abs=1e-4
    )
