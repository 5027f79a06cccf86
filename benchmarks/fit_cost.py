"""Run `acclimate fit` with the given flags, and print the time and memory at each of its progress lines. Linux only.

python benchmarks/fit_cost.py --method mwr --source SOURCE --shots SHOTS
"""

import re
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def resident_mib(pid: int) -> int:
    found = re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) // 1024 if found else 0


def main(flags: list[str]) -> int:
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "acclimate", "fit", *flags, "--out", folder]
        with subprocess.Popen(command, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True) as fit:
            for line in fit.stderr or ():
                print(f"{time.monotonic() - started:6.1f} s {resident_mib(fit.pid):5} MiB  {line}", end="")
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024
    print(f"{time.monotonic() - started:6.1f} s in all, {peak} MiB at the peak")
    return fit.returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
