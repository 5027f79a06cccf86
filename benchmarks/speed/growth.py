"""An epoch's time and the process's peak memory at one size of data and at ten times that, each in a new process."""

import json
import multiprocessing
import re
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import acclimate
from acclimate._training.loop import Loop
from speed.workload import SHIFTS, Workload


def _fit(workload: Workload, method: str, rows: int) -> tuple[float, float]:
    """Seconds in the stages that read the source, and peak MiB."""
    warnings.simplefilter("ignore")
    folder: Path = workload.data / SHIFTS["classify"]
    source = [json.loads(line) for line in (folder / "source.jsonl").read_bytes().splitlines()]
    seconds, train = [], Loop.train

    def timed(*arguments: object) -> None:
        started = time.perf_counter()
        train(*arguments)
        seconds.append(time.perf_counter() - started)

    Loop.train = timed
    Loop._log = lambda *args, **kwargs: None  # Logging has a fixed cost, which would hide growth.
    settings = {"epochs": 1, "warmup_steps": 0, "dev_share": 0, "explain": False}
    options = {"method": method, "backbone": workload.backbone, "device": str(workload.device), "progress": False}
    acclimate.fit((source * 10)[:rows], target=folder / "target.jsonl", settings=settings, **options)
    # Linux only. The peak that getrusage gives would be the parent process's, if that is higher.
    (peak,) = re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return sum(seconds), int(peak) / 2**10


def growth_line(workload: Workload, method: str, rows: int) -> str:
    found = []
    for size in (rows, 10 * rows):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            found.append(pool.submit(_fit, workload, method, size).result())
    (seconds, peak), (more_seconds, higher_peak) = found
    return (
        f"{method}, {rows:,} to {10 * rows:,} rows: {seconds:.1f} to {more_seconds:.1f} s "
        f"({more_seconds / seconds:.1f} times), {peak:,.0f} to {higher_peak:,.0f} MiB"
    )
