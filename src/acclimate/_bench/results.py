"""Results on disk: one small JSON file for each run, which holds no text and no path."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from filelock import BaseFileLock, FileLock

from acclimate._atomic import replacing
from acclimate._errors import InputError, warn
from acclimate._evaluation.metrics import OUTCOMES, Counts, formula_of
from acclimate._storage import upgrade

SUMMARY_VERSION = 1  # Of SUITE.json and search.json.
Result: TypeAlias = dict[str, Any]


def counts_of(result: Result, test: str = "target") -> Counts:
    """[examples, counts]"""
    return np.column_stack([result["counts"][test][name] for name in OUTCOMES]).astype(np.int64)


def stored_counts(counts: Counts) -> dict[str, list[Any]]:
    """By outcome: a number for each example, or a list if the metric counts several classes apart."""
    parts = np.hsplit(counts, len(OUTCOMES)) if counts.shape[1] > len(OUTCOMES) else counts.T
    return {name: part.tolist() for name, part in zip(OUTCOMES, parts, strict=True)}


def score_of(result: Result, test: str = "target") -> float:
    return float(formula_of(result["metric"]).value(counts_of(result, test).sum(0)))


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def _read(path: Path) -> Result | None:
    try:
        return upgrade.bench_result(json.loads(path.read_bytes()), path)
    except FileNotFoundError:
        return None
    except InputError:
        raise
    except (ValueError, KeyError, TypeError):
        warn(f"{path} is not a result, so it is left out.")
        return None


@dataclass(frozen=True)
class ResultStore:
    """The results in one folder, which several processes may use at once."""

    out: Path
    stage_cache: Path | None = None

    def __post_init__(self) -> None:
        nearest = next(path for path in (self.out, *self.out.resolve().parents) if path.exists())
        if not nearest.is_dir():
            raise InputError(f"Cannot keep results in {self.out}: {nearest} is a file, not a folder.")

    @property
    def stages(self) -> Path:
        return self.stage_cache or self.out / "stages"

    def finished(self, name: str) -> Result | None:
        result = _read(self.out / "runs" / name)
        return None if result is None or "error" in result else result

    def all(self) -> list[Result]:
        """The oldest first."""
        found = (_read(path) for path in sorted((self.out / "runs").glob("[!.]*.json")))
        return sorted(filter(None, found), key=lambda result: result.get("ended", ""))

    def write(self, name: str, result: Mapping[str, Any]) -> None:
        whole = {"format_version": upgrade.BENCH_VERSION, "ended": datetime.now(UTC).isoformat(timespec="milliseconds")}
        write_text(self.out / "runs" / name, json.dumps({**whole, **result}, separators=(",", ":")) + "\n")

    def lock(self, name: str) -> BaseFileLock:
        """Held by the process that carries out the run. The system frees the lock of one that dies."""
        (self.stages / "locks").mkdir(parents=True, exist_ok=True)
        return FileLock(self.stages / "locks" / f"{name}.lock")
