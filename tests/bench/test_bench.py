"""Planning, running and storing a grid."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest
import toys

from acclimate import Model
from acclimate._bench import estimate, grid, running
from acclimate._bench.grid import plan_runs
from acclimate._bench.results import ResultStore
from acclimate._bench.setup import Setup
from acclimate._fitting import learners
from acclimate._fitting import run as fitting
from acclimate._fitting.problem import Problem
from acclimate._runtime.examples import count_labels
from acclimate._seeds import hash_code
from acclimate._training.loop import Loop

QUICK = {"max_steps": "2", "warmup_steps": "1"}


def write_shift(folder, task="classify", roles=("source", "target", "shots", "test")):
    folder.mkdir(parents=True)
    for role in roles:
        domain = "source" if role == "source" else "target"
        toys.write_jsonl(folder / f"{role}.jsonl", toys.examples(task, domain, 24, role))


@pytest.fixture
def data(tmp_path):
    write_shift(tmp_path / "data" / "one")
    return tmp_path / "data"


@pytest.fixture
def bench(cli, data, bert, tmp_path):
    flags = ["--data", data, "--out", tmp_path / "out", "--backbone", bert]
    flags += [part for name, value in QUICK.items() for part in ("--set", f"{name}={value}")]
    return lambda *more: cli("bench", "shifts", *flags, *more)


@pytest.fixture
def plan(data, bert):
    return lambda *systems, **settings: plan_runs(data, Setup("shifts", backbone=str(bert), settings=settings), systems)


@pytest.fixture
def trained(monkeypatch):
    """The names of the stages that take steps."""
    names, train = [], Loop.train
    monkeypatch.setattr(Loop, "train", lambda self, stage, *rest: (names.append(stage.name), train(self, stage, *rest)))
    return names


def test_runs_share_their_source_stage_are_stored_and_add_up(bench, trained, tmp_path, bert):
    assert bench("--methods", "source-only,msp-da", "--no-tables", "--set", "max_length=500")[:2] == (0, "")
    status, out, err = bench("--methods", "msp-da", "--methods", "msp-da:no-pl", "--set", "max_length=500")
    assert (status, trained) == (0, ["warmup", "source", "msp-da", "msp-da"])
    assert "2 runs: 1 stored, 1 to do." in err
    assert [line.split()[1] for line in out.splitlines() if line.startswith("|")][2:5] == [
        "source-only",
        "msp-da",
        "msp-da:no-pl",
    ]
    assert sorted(path.name.split("-")[0] for path in tmp_path.glob("out/stages/*.safetensors")) == ["source", "warmup"]
    (path,) = tmp_path.glob("out/runs/shifts.one.msp-da_no-pl.0.*.json")
    result = json.loads(text := path.read_text())
    assert [result["settings"][name] for name in ("target_weight", "explain", "dev_share")] == [0, False, 0]
    assert list(result["data"]) == ["cell", "source", "target", "target-test"]
    assert result["counts"]["target"]["gold"] == [1] * 24
    assert f"{bert.name} reads at most" in text
    assert not any(secret in text for secret in (str(bert.parent), "server", "soup"))


def test_a_shared_stage_leaves_the_result_as_it_is(plan, tmp_path):
    first, second = plan("source-only", "msp-da", max_steps="8", warmup_steps="8")
    fitting.run(replace(first.job, stage_cache=tmp_path / "stages"), first.inputs)
    models = [
        fitting.run(replace(second.job, stage_cache=cache), second.inputs) for cache in (None, tmp_path / "stages")
    ]
    assert Model(models[0]).predict(["the log was fine"]) == Model(models[1]).predict(["the log was fine"])


def test_a_failed_run_is_recorded_the_rest_go_on_and_it_is_tried_again(bench, monkeypatch, tmp_path):
    fit = fitting.run
    with monkeypatch.context() as patch:
        patch.setattr(fitting, "run", lambda job, inputs: 1 / 0 if job.method == "source-only" else fit(job, inputs))
        status, out, err = bench("--methods", "source-only,shots-only")
    assert status == 1
    assert "1 of 2 runs failed" in err
    assert "Failed, and so missing: source-only on one (seed 0)" in out
    errors = [result.get("error") for result in ResultStore(tmp_path / "out").all()]
    assert errors == ["ZeroDivisionError: division by zero", None]
    status, _, err = bench("--methods", "source-only,shots-only", "--no-tables")
    assert (status, err.splitlines()[0]) == (0, "2 runs: 1 stored, 1 to do.")
    assert [result.get("error") for result in ResultStore(tmp_path / "out").all()] == [None, None]


def test_an_interrupted_grid_says_how_to_go_on(bench, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(running, "fit", interrupt)
    status, _, err = bench("--methods", "source-only")
    assert (status, err.splitlines()[-1]) == (130, "Stopped. The same command goes on from the runs that had ended.")


def test_a_run_that_another_process_has_is_put_off_and_not_repeated(plan, tmp_path, monkeypatch):
    store, runs, done = ResultStore(tmp_path / "out"), plan("source-only", "msp-da"), []
    other = store.lock(runs[0].name)
    other.acquire()

    def carry_out(run, store):
        done.append(run.job.method)
        store.write(runs[0].name, {})  # Meanwhile the other process ends its run.
        other.release()
        return True

    monkeypatch.setattr(running, "_carry_out", carry_out)
    assert (running.run_all(runs, store), done) == (0, ["msp-da"])


def test_jobs_get_whole_groups_that_share_a_source(data, tmp_path, bert, monkeypatch):
    seen = []
    monkeypatch.setattr(running, "Parallel", lambda jobs, **_: lambda calls: seen.extend([jobs, *calls]) or [0])
    runs = plan_runs(data, Setup("shifts", backbone=str(bert)), ["source-only", "mwr"], seeds=[0, 1])
    running.run_all(runs, ResultStore(tmp_path), jobs=4)
    assert seen[0] == 2
    assert [[run.job.seed for run in arguments[0]] for _, arguments, _ in seen[1:]] == [[0, 0], [1, 1]]


def test_the_key_follows_the_data_and_the_settings_that_concern_a_run(plan, data):
    def keys(**settings):
        return [run.key for run in plan("source-only", "msp-da", **settings)]

    first, beta = keys(), keys(beta="1")
    assert (keys(), keys(beta="1.0")) == (first, beta)
    assert (first[0] == beta[0], first[1] == beta[1]) == (True, False)
    flipped = [row | {"label": "pos"} for row in toys.examples("classify", "target", 24, "target")]
    toys.write_jsonl(data / "one" / "target.jsonl", flipped)
    assert keys() == first  # The target's labels are not read.
    toys.write_jsonl(data / "one" / "test.jsonl", flipped)
    assert not set(keys()) & set(first)


def test_neither_a_run_nor_a_stage_is_reused_after_the_code_has_changed(bench, trained, monkeypatch):
    for code in ("one", "one", "two"):
        for module in (grid, learners):
            monkeypatch.setattr(module, "hash_code", lambda code=code: code)
        assert bench("--methods", "source-only", "--no-tables")[0] == 0
    assert trained == ["warmup", "source"] * 2


@pytest.mark.parametrize(
    ("name", "counts"),
    [("_methods/mwr.py", True), ("_bench/running.py", True), ("_bench/tables/text.py", False), ("_cli/fit.py", False)],
)
def test_only_code_that_can_change_a_result_is_hashed(tmp_path, name, counts):
    for version in "ab":
        (tmp_path / version / name).parent.mkdir(parents=True)
        (tmp_path / version / name).write_text(version)
    assert (hash_code(tmp_path / "a") != hash_code(tmp_path / "b")) == counts


def test_auto_is_compared_with_its_own_baseline_with_and_without_shots(cli, data, bert, tmp_path):
    # With this candidate alone the baseline is the tuned source model, which source-only is too.
    flags = (
        f"--backbone {bert} --set step_share=0.1 --set candidates=self-train --methods source-only,auto,auto:no-shots"
    )
    status, out, _ = cli("bench", "shifts", "--data", data, "--out", tmp_path / "out", *flags.split())
    source, shots, none = ResultStore(tmp_path / "out").all()
    assert (status, "shots" in shots["sizes"], "shots" in none["sizes"]) == (0, True, False)
    assert shots["counts"]["baseline"] == none["counts"]["baseline"] == source["counts"]["target"]
    assert (none["outcome"], "chosen" in none) == ("unverified", True)
    assert "| auto:no-shots less its baseline |" in out


def test_only_auto_at_small_scale_is_left_to_choose_its_backbone(data, monkeypatch):
    given, plan_job = [], grid.plan_job
    monkeypatch.setattr(grid, "plan_job", lambda *args, **kw: given.append(kw["backbone"]) or plan_job(*args, **kw))
    default, paper = Setup("shifts"), Setup("shifts", "paper")
    setups = default, Setup("shifts", backbone=default.encoder), paper
    free, fixed, _ = (plan_runs(data, setup, ["auto", "mwr"]) for setup in setups)
    assert given == [None, *[default.encoder] * 3, *[paper.encoder] * 2]
    assert [first.key == second.key for first, second in zip(free, fixed, strict=True)] == [False, True]


def test_flipping_and_skewing_give_the_shares_asked_for(data, capsys):
    write_shift(data / "two", "events")
    plain, flipped, skewed = (
        plan_runs(data, Setup("shifts", **altered), ["msp-da"])[0] for altered in ({}, {"flip": 0.25}, {"skew": 0.2})
    )
    pairs = zip(plain.inputs.examples["source"], flipped.inputs.examples["source"], strict=True)
    assert sum(old != new for old, new in pairs) == 6
    assert count_labels(skewed.cell.tests["target"].examples) == {"neg": 3, "pos": 12}
    assert [example.labelled for example in skewed.inputs.examples["target"]] == [False] * 15
    assert "Left out two: --flip and --skew need one label for each example." in capsys.readouterr().err


def test_a_shift_that_cannot_be_read_is_left_out(plan, data, capsys):
    write_shift(data / "two")
    toys.write_jsonl(data / "two" / "test.jsonl", [{"text": "the soup", "label": "other"}])
    assert [run.cell.name for run in plan("source-only")] == ["one"]
    assert "test.jsonl has the labels 'other'" in capsys.readouterr().err


def test_set_does_not_undo_an_ablation(plan):
    runs = plan("msp-da", "msp-da:no-dann", domain_weight="0.5")
    assert [run.job.settings.domain_weight for run in runs] == [0.5, 0]


def test_methods_follow_the_files_and_the_task(plan, data, capsys):
    write_shift(data / "two", "events", ("source", "target", "test"))
    assert [run.title.removesuffix(" seed 0") for run in plan()] == [
        *(f"one {method}" for method in ("source-only", "msp-da", "fine-tune", "mwr", "auto")),
        *(f"two {method}" for method in ("source-only", "msp-da", "auto")),
    ]
    assert [run.record["cell"] for run in plan("bert-masker", "mwr")] == ["one", "one"]
    assert capsys.readouterr().err.splitlines() == [
        "Skipped bert-masker on two: it does not support the task events.",
        "Skipped mwr on two: it needs shots.",
    ]


def test_word_vectors_go_only_to_the_systems_that_read_them(data, bert, tmp_path):
    (vectors := tmp_path / "glove.txt").write_text("the 0.1 0.2\n")
    runs = plan_runs(data, Setup("shifts", backbone=str(bert), word_vectors=vectors), ["dann", "daea"])
    assert [run.job.word_vectors for run in runs] == [None, vectors]
    assert runs[1].record["word_vectors"]["file"] == "glove.txt"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--methods msp-da:none", "'msp-da:no-pl'"),
        ("--methods mwr@lstm", "'siamese-lstm'"),
        ("--methods mwr@bi-encoder", "nothing to run"),
        ("--cells two", "The cells are 'one'"),
        ("--seeds 0,x", "whole numbers"),
        ("--scale big", "'small', 'paper'"),
        ("--skew 1", "a share from 0 to below 1"),
        ("--split dev", "no dev file"),
        ("--methods source-only --set beta=1", "None of these methods has the setting 'beta'"),
        ("--set epochs=-1", "above 0"),
        ("--word-vectors absent.txt", "Cannot read the word vectors"),
        ("--tables-only", "no finished run"),
        ("--tables-only --dry-run", "goes with neither"),
    ],
)
def test_bad_flags_are_refused_before_anything_is_written(bench, tmp_path, flags, message):
    status, _, err = bench(*flags.split())
    assert status == 2
    assert message in err
    assert not (tmp_path / "out").exists()


def test_a_dry_run_charges_a_shared_stage_once_and_loads_one_model(plan, monkeypatch, trained):
    built = []
    monkeypatch.setattr(estimate, "make_plan", lambda problem: built.append(1) or fitting.make_plan(problem))
    monkeypatch.setattr(estimate, "seconds_per_token", lambda *_: 1.0)
    first, second = runs = plan("msp-da", "msp-da:no-pl", max_steps="1", warmup_steps="100")
    seconds = estimate.estimate(runs, set())
    assert (built, trained) == ([1], [])
    context = fitting.make_plan(Problem.of(first.job, first.inputs)).context
    assert seconds[first.key] - seconds[second.key] == pytest.approx(100 * context.tokens("source", 16))
    assert estimate.estimate(runs, {second.key}) == {first.key: pytest.approx(seconds[second.key])}


def test_a_dry_run_lists_what_is_stored_and_writes_nothing(bench, plan, tmp_path):
    ResultStore(tmp_path / "out").write(plan("mwr", **QUICK)[0].name, {})
    status, out, _ = bench("--dry-run", "--methods", "mwr,auto")
    lines = out.splitlines()
    assert (status, lines[0]) == (0, "stored  one mwr seed 0")
    assert lines[1].startswith("to do   one auto seed 0")
    assert lines[2].startswith("2 runs: 1 stored, 1 to do, in about")
    assert len(list(tmp_path.glob("out/**/*.*"))) == 1


def test_help_and_tables_need_no_torch():
    code = (
        "import sys, acclimate._cli, acclimate._bench.grid, acclimate._bench.tables; sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
