"""Two processes on loopback against one."""

import json
import os
import socket
import subprocess
import sys
from itertools import pairwise

import distributed_runs
import pytest
import torch
import toys
from hypothesis import given, strategies

import acclimate
from acclimate._distributed import ProcessGroup
from acclimate._encoders.batch import share_out


def launch(launcher, *arguments):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    flags = {
        "torch.distributed.run": f"--nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}",
        # Despite its name, --multi_gpu only starts the processes.
        "accelerate.commands.launch": "--multi_gpu --num_processes 2 --main_process_ip 127.0.0.1 "
        f"--main_process_port {port}",
    }
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    environment = os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": loopback}
    command = [sys.executable, "-m", launcher, *flags[launcher].split(), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=400, check=False)
    assert done.returncode == 0, done.stderr[-4000:]
    return done


@pytest.fixture(scope="module")
def folder(bert, tmp_path_factory):
    folder = tmp_path_factory.mktemp("processes")
    launch("torch.distributed.run", distributed_runs.__file__, bert, folder)
    return folder


@pytest.fixture(scope="module")
def ranks(folder):
    return [json.loads((folder / f"rank-{rank}.json").read_text()) for rank in range(2)]


@pytest.mark.parametrize("name", distributed_runs.CASES)
def test_two_processes_give_the_result_of_one(bert, ranks, name):
    alone, together = distributed_runs.fit(name, bert, progress=False), ranks[0][name]
    assert ranks[1][name] == together
    assert together["chosen"] == alone["chosen"]
    assert together["history"] == [pytest.approx(row, abs=1e-4) for row in alone["history"]]
    for (tuning, expected), (_, found) in zip(alone["logits"], together["logits"], strict=True):
        assert torch.tensor(expected).std(0).min() > 1e-3, "nothing was learned"
        # A probe is solved until its loss stops falling in float32, which fixes its weights to half as many digits.
        rounding = 3e-3 if tuning == "frozen" else 1e-4
        torch.testing.assert_close(torch.tensor(found), torch.tensor(expected), atol=rounding, rtol=1e-4)


def test_only_the_first_process_writes(folder):
    assert sorted(path.name for path in folder.glob("out-*/*")) == ["model", "model.run"]
    assert acclimate.load(folder / "out-0" / "model").task == "classify"


def test_a_stopped_team_goes_on_from_the_first_process_s_checkpoint(ranks):
    for found in ranks:
        assert found["resumed"] == [found["msp-da"], 11]


def test_every_process_refuses_what_they_cannot_do_together(ranks):
    for found in ranks:
        assert "dann cannot train in several processes" in found["unable"]
        assert "data, settings or seeds differ" in found["unlike"]


def test_destroying_the_group_frees_it_so_that_its_threads_cannot_abort_the_exit(ranks):
    assert [found["freed"] for found in ranks] == [True, True]


def test_accelerate_launches_the_command_and_one_process_speaks(bert, tmp_path):
    source = toys.write_jsonl(tmp_path / "source.jsonl", toys.examples("classify", "source", 40))
    flags = ["--method", "source-only", "--set", "max_steps=2", "--device", "cpu", "--out", tmp_path / "m"]
    done = launch(
        "accelerate.commands.launch", "-m", "acclimate", "fit", "--source", source, "--backbone", bert, *flags
    )
    assert done.stdout.count("Saved the model") == done.stderr.count("step 2/2") == 1
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m", "m.run", "source.jsonl"]


def test_a_process_that_cannot_find_the_others_says_so(bert, monkeypatch):
    monkeypatch.setenv("RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.delenv("MASTER_ADDR", raising=False)
    with pytest.raises(acclimate.InputError, match="unset WORLD_SIZE"):
        distributed_runs.fit("mwr", bert)


@given(strategies.lists(strategies.integers(1, 50), min_size=1, max_size=20), strategies.integers(1, 5))
def test_each_row_goes_to_one_process_and_none_gets_much_more_than_its_share(lengths, size):
    shares = [share_out(lengths, ProcessGroup(rank, size)) for rank in range(size)]
    assert (shares[0].start, shares[-1].stop) == (0, len(lengths))
    assert all(first.stop == second.start for first, second in pairwise(shares))
    assert max(sum(lengths[share]) for share in shares) <= sum(lengths) / size + max(lengths)
