"""Taking turns, so that a machine's slow minute falls on every side alike."""

import statistics
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

import torch

Contenders = Mapping[str, Callable[[int], object]]  # Each is called with the number of the round.


class Row(NamedTuple):
    work: str
    against: str
    seconds: float  # Ours, and the peer's: medians over the rounds.
    peer_seconds: float
    ratio: float  # The median of each round's ours / peer's.
    spread: tuple[float, float]  # The least and the greatest of those.
    note: str = ""


def clock(device: torch.device) -> float:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()


def take_turns(contenders: Contenders, rounds: int, device: torch.device) -> dict[str, list[float]]:
    """Seconds for each round. The order turns round each time. Callers have run each once, to check its result."""
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for number in range(rounds):
        for name in list(contenders)[:: -1 if number % 2 else 1]:
            started = clock(device)
            contenders[name](number)
            seconds[name].append(clock(device) - started)
    return seconds


def compare(work: str, against: str, ours: list[float], theirs: list[float], note: str = "") -> Row:
    ratios = [first / second for first, second in zip(ours, theirs, strict=True)]
    medians = map(statistics.median, (ours, theirs, ratios))
    return Row(work, against, *medians, (min(ratios), max(ratios)), note)


def require_same(what: str, ours: torch.Tensor, theirs: torch.Tensor, tolerance: float = 1e-3) -> None:
    error = float((ours - theirs).norm() / theirs.norm())
    if not error <= tolerance:
        raise SystemExit(f"{what}: the two sides differ by {error:.2g}, so timing them would say nothing.")


def peak_mebibytes(work: Callable[[], object], device: torch.device) -> float:
    """The most that tensors take during `work`, beyond what they took before."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        work()
        return (torch.cuda.max_memory_allocated(device) - before) / 2**20
    with torch.profiler.profile(profile_memory=True) as profile:
        work()
    changes = [event for event in profile.profiler.kineto_results.events() if event.name() == "[memory]"]
    held = torch.tensor([event.nbytes() for event in sorted(changes, key=lambda event: event.start_ns())]).cumsum(0)
    return int(held.max()) / 2**20


def matmul_rate(device: torch.device, dtype: torch.dtype = torch.float32) -> float:
    """FLOP/s: the best of several tries at each of several large products."""
    rates = []
    for size in (1024, 2048) if device.type == "cpu" else (4096, 8192):
        first, second, out = torch.randn(3, size, size, device=device, dtype=dtype)
        for _ in range(6):
            started = clock(device)
            torch.mm(first, second, out=out)
            rates.append(2 * size**3 / (clock(device) - started))
    return max(rates)
