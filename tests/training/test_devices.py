"""What a CPU can check of other devices, with torch's answers about them mocked."""

import pytest
import torch
import toys

import acclimate
from acclimate._distributed import ProcessGroup, connect
from acclimate._errors import AcclimateWarning, InputError
from acclimate._meta import random_state, replay
from acclimate._training.devices import own_randomness, pick_device, seed_torch, wants_bfloat16


def launch(monkeypatch, gpus=0, **variables):
    for name in ("LOCAL_RANK", "SLURM_LOCALID", "TORCHELASTIC_RUN_ID"):
        monkeypatch.delenv(name, raising=False)
    for name, value in {"RANK": "1", "WORLD_SIZE": "4", **variables}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 3)


@pytest.mark.parametrize(
    ("gpus", "variables", "index"),
    [(1, {"LOCAL_RANK": "1"}, 0), (4, {"LOCAL_RANK": "1"}, 1), (4, {"SLURM_LOCALID": "2"}, 2), (4, {}, 3)],
)
def test_each_process_takes_its_own_gpu(monkeypatch, gpus, variables, index):
    launch(monkeypatch, gpus, **variables)
    assert pick_device("cuda") == torch.device("cuda", index)


def test_torchrun_s_processes_cannot_share_one_gpu(monkeypatch):
    launch(monkeypatch, 1, LOCAL_RANK="1", TORCHELASTIC_RUN_ID="none")
    with pytest.raises(InputError, match="no device 'cuda:1'"):
        pick_device("cuda")


def test_the_device_is_set_though_the_caller_has_connected(monkeypatch):
    chosen = []
    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "set_device", chosen.append)
    connect(ProcessGroup(1, 2), torch.device("cuda", 1))
    assert chosen == [torch.device("cuda", 1)]


def test_mps_is_used_only_when_asked_for_and_in_one_process(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    with pytest.raises(InputError, match="no Apple GPU"):
        pick_device("mps")
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert pick_device(None).type != "mps"
    with pytest.warns(AcclimateWarning, match="not been tested"):
        assert not wants_bfloat16("auto", pick_device("mps"))
    launch(monkeypatch)
    with pytest.raises(InputError, match="Several processes"):
        pick_device("mps")


def test_the_generator_of_mps_is_seeded_replayed_and_restored(monkeypatch):
    states, device = ["the caller's"], torch.device("mps", 0)
    monkeypatch.setattr(torch.mps, "get_rng_state", lambda device: states[-1])
    monkeypatch.setattr(torch.mps, "set_rng_state", lambda state, device: states.append(state))
    monkeypatch.setattr(torch.mps, "manual_seed", lambda seed: states.append("seeded"))
    with own_randomness(device):
        seed_torch(device, 0)
        state = random_state(device)
        states.append("later")
        with replay(state, device):
            pass
    assert states == ["the caller's", "seeded", "later", "seeded", "later", "the caller's"]


def test_cudnn_attention_is_off_during_a_fit_alone(bert, monkeypatch):
    seen, attend = set(), torch.nn.functional.scaled_dot_product_attention

    def watched(*args, **options):
        seen.add(torch.backends.cuda.cudnn_sdp_enabled())
        return attend(*args, **options)

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", watched)
    source = toys.examples("classify", "source", 8)
    acclimate.fit(source, method="source-only", backbone=bert, settings={"max_steps": 1}, progress=False)
    assert seen == {False}
    assert torch.backends.cuda.cudnn_sdp_enabled()
