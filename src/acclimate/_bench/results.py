"""Results on disk: one small JSON file for each run, which holds no text and no path."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeAlias

from filelock import FileLock, Timeout

from acclimate._atomic import replacing
from acclimate._errors import InputError, warn

FORMAT_VERSION = 1
Result: TypeAlias = dict[str, Any]


def file_name(key: str, *parts: object) -> str:
    """Readable parts, made safe for any file system, and the key that tells the run from all others."""
    return ".".join([*(re.sub(r"[^A-Za-z0-9_@-]+", "_", str(part))[:50] for part in parts), key[:12], "json"])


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
    return result


@dataclass(frozen=True)
class ResultStore:
    """The results in one folder, which several processes may use at once."""

    out: Path

    def __post_init__(self) -> None:
        nearest = next(path for path in (self.out, *self.out.resolve().parents) if path.exists())
        if not nearest.is_dir():
            raise InputError(f"Cannot keep results in {self.out}: {nearest} is a file, not a folder.")

    @property
    def stages(self) -> Path:
        return self.out / "stages"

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

    @contextmanager
    def claim(self, name: str, *, wait: bool) -> Iterator[bool]:
        """Whether this process alone has the run. The system frees the lock of one that dies."""
        (self.stages / "locks").mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.stages / "locks" / f"{name}.lock")
        try:
            lock.acquire(timeout=-1 if wait else 0)
        except Timeout:
            yield False
            return
        try:
            yield True
        finally:
            lock.release()
