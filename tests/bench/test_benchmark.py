import draws
import flips
import numpy as np
import pytest
import shifts
import toys
from tables import render, resampled_differences, seed_scores

from acclimate._data.examples import Example


def result(method, correct):
    ones = [1] * len(correct)
    return {"shift": "a-to-b", "method": method, "counts": {"correct": correct, "predicted": ones, "gold": ones}}


def test_scores_are_micro_f1():
    assert seed_scores(np.array([[[2, 0], [4, 1], [3, 1]]])) == pytest.approx([100 * 4 / 9])


def test_the_bootstrap_is_paired_and_has_the_standard_error_of_a_mean():
    first, second = (np.array([[[1] * right + [0] * (400 - right), [1] * 400, [1] * 400]]) for right in (240, 200))
    draws = resampled_differences(first, second, np.random.default_rng(0))
    assert draws.mean() == pytest.approx(10, abs=0.2)
    assert draws.std() == pytest.approx(100 * (0.1 * 0.9 / 400) ** 0.5, rel=0.1)


def test_a_method_loses_only_when_its_interval_is_below_zero():
    assert "loses" in render([result("source-only", [1] * 50), result("msp-da", [1] * 35 + [0] * 15)])
    assert "loses" not in render([result("source-only", [1] * 50), result("msp-da", [1] * 49 + [0])])


def test_flipping_and_skewing_give_the_shares_asked_for():
    examples = [Example(str(index), label="ab"[index % 2]) for index in range(160)]
    assert sum(old != new for old, new in zip(examples, shifts.flip_labels(examples, 0.4), strict=True)) == 64
    assert [example.label for example in shifts.skew_classes(examples, 0.2)].count("a") == 20


def test_a_grid_runs_once(bert, tmp_path, capsys, monkeypatch):
    (tmp_path / "a-to-b").mkdir()
    for seed, name in enumerate(("source", "target", "shots", "dev")):
        toys.write_jsonl(tmp_path / "a-to-b" / f"{name}.jsonl", toys.examples("events", "source", 20, seed))
    flags = f"--methods source-only msp-da --seeds 0 --jobs 1 --set epochs=2 --backbone {bert}"
    arguments = [str(tmp_path), *flags.split(), f"--results={tmp_path / 'r'}", f"--stage-cache={tmp_path / 'c'}"]
    shifts.main(arguments)
    table = capsys.readouterr().out
    assert "| Shift | `msp-da` − `source-only` |" in table
    monkeypatch.setattr(shifts, "run_cell", lambda *args: pytest.fail("ran again"))
    shifts.main(arguments)
    assert capsys.readouterr().out == table


@pytest.fixture
def data(tmp_path):
    (tmp_path / "a-to-b").mkdir()
    for seed, (name, size) in enumerate({"source": 40, "target": 30, "shots": 8, "dev": 20}.items()):
        toys.write_jsonl(tmp_path / "a-to-b" / f"{name}.jsonl", toys.examples("classify", "source", size, seed))
    return tmp_path


def test_draws_are_kept_and_tabled(bert, data, capsys, monkeypatch):
    flags = f"--random 1 --suggested 1 --jobs 1 --set epochs=2 --backbone {bert}"
    arguments = [str(data), *flags.split(), f"--results={data / 'r'}", f"--stage-cache={data / 'c'}"]
    draws.main(arguments)
    table = capsys.readouterr().out
    assert "| Shift | random | suggested |" in table
    monkeypatch.setattr(draws, "run_draws", lambda *args: pytest.fail("ran again"))
    draws.main(arguments)
    assert capsys.readouterr().out == table


def test_verdicts_are_held_against_the_true_gain():
    def drawn(gain, outcome, low, high):
        verdict = {"outcome": outcome, "gain": (low + high) / 2, "interval": [low, high]}
        return {"shift": "a-to-b", "picks": "random", "source": 0.5, "score": 0.5 + gain, "verdict": verdict}

    results = [drawn(0.2, "helped", 0.1, 0.3), drawn(-0.1, "helped", 0.1, 0.3), drawn(0.2, "unclear", -0.1, 0.5)]
    assert "| random | 2 of 3 | 1 of 2 | 1 of 2 | +10.0 | 33.3 |" in draws.render(results)


def test_the_flipped_rows_are_looked_for_in_the_whole_source(bert, data, capsys):
    flips.main([str(data), "a-to-b", "--method=fine-tune", f"--backbone={bert}", f"--stage-cache={data / 'c'}"])
    name, auc, *rest = capsys.readouterr().out.splitlines()[0].split()
    assert (name, rest) == ("alignment:", ["over", "40", "rows"])
    assert float(auc) > 0.5
