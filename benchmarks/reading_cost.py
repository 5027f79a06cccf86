"""Print the CPU time and peak memory of `predict` and `convert` as files grow, and of refusals. Linux only.

python benchmarks/reading_cost.py [ROWS...]

The models are the tests' tiny ones, so that reading and writing are not lost in the network's cost.
"""

import gzip
import json
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

FIXTURES = Path(__file__).parents[1] / "tests" / "fixtures"
WORDS = ["the", "soup", "table", "was", "great", "awful", "server", "patch", "hit", "left"]
# The input's suffix, the model's task, and the output's suffix.
RUNS = [("csv", "match", "csv"), ("jsonl", "match", "jsonl"), ("txt", "events", "conll")]


def lines(suffix: str, count: int) -> Iterator[str]:
    rng = random.Random(0)
    if suffix == "csv":
        yield "id,text,text_pair\n"
    for index in range(count):
        text, pair = (" ".join(rng.choices(WORDS, k=rng.randint(4, 12))) for _ in range(2))
        row = {"id": index, "text": text, "text_pair": pair}
        yield {"csv": f"{index},{text},{pair}", "jsonl": json.dumps(row), "txt": text}[suffix] + "\n"


def measure(title: str, *arguments: object, status: int = 0) -> None:
    command = [sys.executable, "-m", "acclimate", *map(str, arguments)]
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL if status else None)
    _, outcome, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(outcome)
    if child.returncode != status:
        raise SystemExit(f"{title}: expected the exit status {status}, got {child.returncode}.")
    print(f"{title:40} {usage.ru_utime + usage.ru_stime:6.2f} s {usage.ru_maxrss // 1024:5} MiB", flush=True)


def measure_refusals(folder: Path) -> None:
    files = {
        "long.txt": b"a" * 20_000_000,
        "deep.json": b"[" * 1_000_000,
        "packed.txt.gz": gzip.compress(b"a\n" * 2**19) * 10_000,
    }
    for name, content in files.items():
        (folder / name).write_bytes(content)
        measure(f"refuse {name}", "predict", FIXTURES / "format-1-events", folder / name, status=2)


def main(sizes: list[int]) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for suffix, task, written in RUNS:
            for count in (10, *sizes):
                path, out = folder / f"{count}.{suffix}", folder / f"{count}-out.{written}"
                with path.open("w", encoding="utf-8") as stream:
                    stream.writelines(lines(suffix, count))
                measure(f"convert {count:,} rows of {suffix}", "convert", path)
                if count in sizes:
                    model = FIXTURES / f"format-1-{task}"
                    measure(f"predict {count:,} rows, {suffix} to {written}", "predict", model, path, "--out", out)
        measure_refusals(folder)


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [20_000, 200_000])
