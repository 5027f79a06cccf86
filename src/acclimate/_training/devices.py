"""Choosing the device, and seeding it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from acclimate._distributed import launched_processes
from acclimate._errors import InputError, warn
from acclimate._seeds import derive_seed


def _own_gpu() -> int:
    """The index of the GPU that this one of several processes takes."""
    # SLURM can show each task its own GPU alone. torchrun shows its processes the same ones, which NCCL cannot share.
    if torch.cuda.device_count() <= 1 and "TORCHELASTIC_RUN_ID" not in os.environ:
        return 0
    rank = os.environ.get("LOCAL_RANK") or os.environ.get("SLURM_LOCALID", "")
    return int(rank) if rank.isdecimal() else torch.cuda.current_device()


def _apple_gpu() -> torch.device:
    if not torch.backends.mps.is_available():
        raise InputError("There is no device 'mps': PyTorch sees no Apple GPU.")
    if launched_processes().size > 1:
        raise InputError("Several processes cannot train together on mps. Run one, or use --device cpu.")
    warn("Acclimate has not been tested on mps. If it fails or scores oddly, use --device cpu.")
    return torch.device("mps", 0)


def pick_device(name: str | None) -> torch.device:
    if name in (None, "auto"):
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if str(name) in ("mps", "mps:0"):
        return _apple_gpu()
    if name == "cuda" and launched_processes().size > 1:
        name = f"cuda:{_own_gpu()}"
    kind, _, index = str(name).partition(":")
    if kind not in ("cpu", "cuda") or (index and not index.isdecimal()):
        raise InputError(f"Unknown device {name!r}. Use cpu, cuda, cuda:N or mps.")
    if kind == "cpu":
        return torch.device("cpu")
    if int(index or 0) >= torch.cuda.device_count():
        raise InputError(f"There is no device {name!r}: PyTorch sees {torch.cuda.device_count()} CUDA devices.")
    return torch.device("cuda", int(index) if index else torch.cuda.current_device())


def wants_bfloat16(precision: str, device: torch.device) -> bool:
    if precision != "auto":
        return precision == "bfloat16"
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def seed_torch(device: torch.device, *parts: object) -> None:
    seed = derive_seed(*parts)
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        with torch.cuda.device(device):
            torch.cuda.manual_seed(seed)
    elif device.type == "mps":
        torch.mps.manual_seed(seed)


@contextmanager
def own_randomness(device: torch.device) -> Iterator[None]:
    """Leave the caller's random generators as they were."""
    with torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type):
        yield


@contextmanager
def without_cudnn_attention() -> Iterator[None]:
    """It builds a plan for each new shape, and chunks are cut to their rows, so few shapes come twice."""
    enabled = torch.backends.cuda.cudnn_sdp_enabled()
    torch.backends.cuda.enable_cudnn_sdp(False)
    try:
        yield
    finally:
        torch.backends.cuda.enable_cudnn_sdp(enabled)
