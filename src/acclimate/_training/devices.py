"""Choosing the device, and seeding it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from acclimate._distributed import launched_processes
from acclimate._errors import InputError
from acclimate._seeds import derive_seed


def pick_device(name: str | None) -> torch.device:
    if name in (None, "auto"):
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cuda" and launched_processes().size > 1:
        name = f"cuda:{os.environ.get('LOCAL_RANK', 0)}"
    kind, _, index = str(name).partition(":")
    if kind not in ("cpu", "cuda") or (index and not index.isdecimal()):
        raise InputError(f"Unknown device {name!r}. Use cpu, cuda or cuda:N.")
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


@contextmanager
def own_randomness(device: torch.device) -> Iterator[None]:
    """Leave the caller's random generators as they were."""
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        yield
