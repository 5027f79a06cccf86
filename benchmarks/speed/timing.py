"""Timing in alternating order, so that changes in the machine's load affect every side alike."""

import time
from collections.abc import Callable, Mapping
from statistics import median

import torch

Contenders = Mapping[str, Callable[[int], object]]  # Each is called with the number of the round.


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


def compare(work: str, against: str, ours: list[float], theirs: list[float], note: str = "") -> str:
    """A row of the table. Seconds are medians over the rounds, and the ratio is the median of each round's own."""
    ratios = [first / second for first, second in zip(ours, theirs, strict=True)]
    ratio = f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f}) | {1 / median(ratios):.2f}"
    return f"| {work} | {against} | {median(ours):.3f} | {median(theirs):.3f} | {ratio} | {note} |"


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
