"""The speed benchmark runs, and its peers compute what Acclimate does. Nothing here is timed."""

import pytest
import torch
import toys
from speed import __main__ as speed
from speed import timing, unrolled, workload


@pytest.fixture
def data(tmp_path, monkeypatch):
    for task, name in workload.SHIFTS.items():
        (tmp_path / name).mkdir()
        for role, rows in toys.data(task, "auto").items():
            toys.write_jsonl(tmp_path / name / f"{role}.jsonl", rows)
    for module in ("__main__", "epochs", "serving"):
        monkeypatch.setattr(f"speed.{module}.matmul_rate", lambda device: 1e9)
    return tmp_path


@pytest.mark.filterwarnings("ignore")  # The peers' own.
def test_every_comparison_agrees_and_gets_a_row(data, bert, capsys):
    flags = "--tasks classify events --parts mwr msp-da epoch serving --rounds 1 --steps 1 --rows 16 --device cpu"
    speed.main([str(data), "--backbone", str(bert), *flags.split()])
    peers = [line.split(" | ")[1].partition(", batch")[0] for line in capsys.readouterr().out.splitlines()[4:]]
    counts = {"plain step": 3, "higher": 2, "torch.func": 2, "uniform step": 4, "unrolled": 2, "pipeline": 3}
    assert {peer: peers.count(peer) for peer in peers} == counts | {
        "Trainer, defaults": 2,
        "Trainer, grouped by length": 2,
    }


def test_a_peer_that_computes_something_else_is_not_timed(data, bert, monkeypatch):
    monkeypatch.setattr(unrolled, "regulate", lambda products, *_: torch.ones_like(products) / len(products))
    with pytest.raises(SystemExit, match="mwr by higher: the two sides differ"):
        speed.main([str(data), "--backbone", str(bert), "--parts", "mwr", "--device", "cpu"])


def test_peak_memory_counts_what_is_held_at_once():
    def work():
        for _ in range(3):
            held = [torch.ones(2**18), torch.ones(2**19)]
            held.clear()

    assert timing.peak_mebibytes(work, torch.device("cpu")) == pytest.approx(3, abs=0.01)
