"""The scripts that check `auto`'s verdict and weights.csv."""

import draws
import flips
import pytest
import toys

from acclimate._bench import running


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
    assert "| Shift | random | suggested |" in " ".join(table.split())
    monkeypatch.setattr(running, "_carry_out", lambda *args: pytest.fail("ran again"))
    draws.main(arguments)
    assert capsys.readouterr().out == table


def test_verdicts_are_held_against_the_true_gain():
    def drawn(gain, outcome, low, high):
        hits = {"target": round(50 + 100 * gain), "baseline": 50}
        counts = {name: {"correct": [count], "predicted": [100], "gold": [100]} for name, count in hits.items()}
        verdict = {"outcome": outcome, "gain": (low + high) / 2, "interval": [low, high]}
        verdict |= {"expected_score": 0.7, "expected_score_interval": [0.6, 0.8]}
        return {"cell": "a-to-b", "system": "random", "metric": "accuracy", "counts": counts, **verdict}

    results = [drawn(0.2, "helped", 0.1, 0.3), drawn(-0.1, "helped", 0.1, 0.3), drawn(0.2, "unclear", -0.1, 0.5)]
    row = "| random | 2 of 3 | 1 of 2 | 1 of 2 | +10.0 | 33.3 | 2 of 3 | +10.0 | 20.0 |"
    assert row in " ".join(draws.render(results).split())


def test_the_flipped_rows_are_looked_for_in_the_whole_source(bert, data, capsys):
    flips.main([str(data), "a-to-b", "--method=fine-tune", f"--backbone={bert}", f"--stage-cache={data / 'c'}"])
    name, auc, *rest = capsys.readouterr().out.splitlines()[0].split()
    assert (name, rest) == ("alignment:", ["over", "40", "rows"])
    assert float(auc) > 0.5
