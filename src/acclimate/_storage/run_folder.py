"""Where a run writes: its lock and checkpoints in `OUT.partial/` or `OUT/.partial/`, and its records in `OUT.run/`."""

import itertools
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from acclimate._atomic import PARTIAL, replacing, require_free
from acclimate._errors import InputError, warn
from acclimate._storage import upgrade

_RECORD = "run.json"
_LOCK = "acclimate.lock"
RUN_LINK = "acclimate-run.json"  # It says which model the records in its folder belong to.


def records_beside(out: Path) -> Path:
    return Path(f"{out.resolve()}.run")


def check_records_folder(path: Path | None, out: Path) -> None:
    """Refuse a folder that was named for the records, if they cannot go there."""
    if path is None:
        return
    if path.resolve().is_relative_to(out.resolve()) or out.resolve().is_relative_to(path.resolve()):
        raise InputError(f"--run holds your texts and the model holds none, so {path} and {out} must lie apart.")
    if not (path / RUN_LINK).is_file():
        require_free(path, folder=True)


def _changes(before: Mapping[str, Any], now: Mapping[str, Any]) -> Iterator[str]:
    """What a later release records and an earlier one did not is no change."""
    for role in sorted(before["inputs"].keys() | now["inputs"].keys()):
        old, new = before["inputs"].get(role), now["inputs"].get(role)
        if old != new:
            yield f"the {role} data " + ("changed" if old and new else "was left out" if old else "was added")
    start, backbone = before.get("start_sha256"), before.get("backbone_sha256", now["backbone_sha256"])
    if start != now["start_sha256"] and not (start == upgrade.UNKNOWN_HASH and now["start_sha256"]):
        yield "the model given with --from differs"
    elif now["backbone_sha256"] not in (backbone, before.get("backbone_sha256_if_tuned", backbone)):
        if not (before.get("word_vectors") or now.get("word_vectors")):
            yield "the backbone's weights differ"
        elif before["inputs"] == now["inputs"]:  # Other data keeps other words of the same file.
            yield "the word vectors differ"
    if before.get("metric") != now.get("metric"):
        yield f"metric was {before.get('metric') or 'the default'} and is now {now.get('metric') or 'the default'}"
    if before.get("other") != now.get("other"):
        yield f"--other was {before.get('other')!r} and is now {now.get('other')!r}"
    named = ("task", "method", "seed", "architecture", "target_prior", "budget")
    old, new = ({name: run[name] for name in named if name in run} | run["settings"] for run in (before, now))
    yield from (
        f"{name} was {old[name]} and is now {new[name]}" for name in old if new.get(name, old[name]) != old[name]
    )


def require_same_run(before: Mapping[str, Any], now: Mapping[str, Any], place: Path) -> None:
    if changes := list(_changes(before, now)):
        raise InputError(
            f"Cannot resume the run in {place}: {'; '.join(changes)}. "
            "Give the data and flags that it began with, or choose another --out."
        )


def _place(out: Path) -> Path:
    """Where a run has begun. Else inside `out` if that exists, since of a mounted volume nothing beside it lasts."""
    inside, beside = out / PARTIAL, out.parent / f"{out.name}{PARTIAL}"
    begun = (folder for folder in (inside, beside) if folder.is_dir())
    return next(begun, inside if os.access(out, os.W_OK) else beside)


class RunFolder:
    def __init__(self, out: Path) -> None:
        self._out = out.resolve()
        self.folder = _place(self._out)
        self.checkpoints = self.folder / "checkpoints"

    @property
    def has_checkpoints(self) -> bool:
        return any(self.checkpoints.glob("*.safetensors"))

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system holds the lock, so it ends with the process, however that ends."""
        from filelock import FileLock, Timeout  # Slow to import, for the commands that must answer at once.

        self.folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.folder / _LOCK)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise InputError(f"Another run is writing {self._out}. Wait for it, or choose another --out.") from None
        try:
            yield
        finally:
            if not self.has_checkpoints:
                self.clear()
            with suppress(OSError):
                (self.folder / _LOCK).unlink()
            lock.release()
            with suppress(OSError):  # It stays if it holds checkpoints, or anything that is not ours.
                self.folder.rmdir()

    def read_record(self) -> dict[str, Any] | None:
        if not self.has_checkpoints:
            return None
        try:
            return upgrade.checkpoint(json.loads((self.checkpoints / _RECORD).read_bytes()), self.folder)
        except InputError:
            raise
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{self.checkpoints / _RECORD} is damaged ({error}). Start again without --resume."
            ) from error

    def begin(self, run: Mapping[str, Any]) -> None:
        """Start anew. The checkpoints of an earlier run are set aside, not lost."""
        if self.has_checkpoints:
            names = (self.folder / f"set-aside-{number}" for number in itertools.count(1))
            aside = self.checkpoints.rename(next(name for name in names if not name.exists()))
            warn(
                f"Starting again, since --resume was not given. The unfinished run's checkpoints are now in {aside}; "
                f"to go on with that one, put them back as {self.checkpoints} and add --resume."
            )
        with replacing(self.checkpoints / _RECORD) as scratch:
            record = {"format_version": upgrade.CHECKPOINT_VERSION, "run": run}
            scratch.write_text(json.dumps(record, indent=2), "utf-8")

    def clear(self) -> None:
        shutil.rmtree(self.checkpoints, ignore_errors=True)
