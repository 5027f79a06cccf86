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
from acclimate._evaluation.metrics import METRICS, OUTCOMES, Counts

FORMAT_VERSION = 2
SUMMARY_VERSION = 1  # Of SUITE.json and search.json.
Result: TypeAlias = dict[str, Any]


def counts_of(result: Result, test: str = "target") -> Counts:
    """[examples, counts]"""
    return np.array([result["counts"][test][name] for name in OUTCOMES], dtype=np.int64).T


def score_of(result: Result, test: str = "target") -> float:
    return float(METRICS[result["metric"]].value(counts_of(result, test).sum(0)))


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def _read(path: Path) -> Result | None:
    try:
        result = json.loads(path.read_bytes())
        version = int(result["format_version"])
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError):
        warn(f"{path} is not a result, so it is left out.")
        return None
    if version > FORMAT_VERSION:
        raise InputError(f"{path} has format_version {version}, from a later release. Upgrade acclimate to read it.")
    if version == 1:  # It had one metric for each task, and never altered a shift.
        return {"metric": "f1" if result.get("task") == "events" else "accuracy", "altered": {}, "code": None} | result
    return result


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
        whole = {"format_version": FORMAT_VERSION, "ended": datetime.now(UTC).isoformat(timespec="milliseconds")}
        write_text(self.out / "runs" / name, json.dumps({**whole, **result}, separators=(",", ":")) + "\n")

    def lock(self, name: str) -> BaseFileLock:
        """Held by the process that carries out the run. The system frees the lock of one that dies."""
        (self.stages / "locks").mkdir(parents=True, exist_ok=True)
        return FileLock(self.stages / "locks" / f"{name}.lock")
