"""Writing files and folders so that they appear whole and replace nothing."""

import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from acclimate._errors import InputError

PARTIAL = ".partial"
# What an empty folder may hold: a run's checkpoints, our scratch paths, and what file systems and file managers leave.
_NOT_CONTENTS = re.compile(
    rf"{re.escape(PARTIAL)}|\..*\.[0-9a-f]{{8}}\.tmp|lost\+found"
    r"|\.DS_Store|\._.*|\.localized|\.directory|(?i:thumbs\.db|desktop\.ini)|\.gitkeep|\.keep"
)


def _is_empty_folder(path: Path) -> bool:
    return path.is_dir() and all(_NOT_CONTENTS.fullmatch(entry.name) for entry in path.iterdir())


def require_free(path: Path, *, folder: bool) -> None:
    """Refuse a path that holds something or cannot be written. An empty folder counts as free for a folder."""
    if os.path.lexists(path) and not (folder and _is_empty_folder(path)):
        raise InputError(f"{path} already exists and holds something. Choose another path, or remove it first.")
    nearest = next(place for place in (path.resolve(), *path.resolve().parents) if place.exists())
    if not nearest.is_dir():
        raise InputError(f"Cannot write {path}: {nearest} is a file, not a folder.")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"Cannot write {path}: no permission to write in {nearest}.")


def _cause_of_failed_write(error: Exception) -> str | None:
    if isinstance(error, OSError):
        return error.strerror
    # safetensors and tokenizers write from Rust, and report its errors as plain exceptions.
    number = re.search(r"\(os error (\d+)\)", str(error))
    return os.strerror(int(number[1])) if number else None


def _flush(path: Path) -> None:
    """Without this, a power cut can leave the new name with no contents behind it."""
    for file in path.rglob("*") if path.is_dir() else [path]:
        if file.is_file():
            with file.open("rb+") as stream:
                os.fsync(stream.fileno())


@contextmanager
def _scratch_for(path: Path, within: Path, *, folder: bool) -> Iterator[Path]:
    scratch = within / f".{path.name[:100]}.{uuid.uuid4().hex[:8]}.tmp"
    try:
        (scratch if folder else within).mkdir(parents=True, exist_ok=True)
        yield scratch
    except Exception as error:
        if isinstance(error, InputError) or not (cause := _cause_of_failed_write(error)):
            raise
        raise OSError(f"Cannot write {path}: {cause}. What was there is unchanged.") from error
    finally:
        if folder:
            shutil.rmtree(scratch, ignore_errors=True)
        else:
            with suppress(OSError):
                scratch.unlink()


def _fill(folder: Path, scratch: Path, last: str | None) -> None:
    """Move all that `scratch` holds into `folder`, or on an error none of it."""
    with ExitStack() as undo:
        for entry in sorted(scratch.iterdir(), key=lambda entry: entry.name == last):
            undo.callback(entry.rename(folder / entry.name).rename, entry)
        undo.pop_all()


@contextmanager
def staged(path: Path, *, folder: bool, within: Path | None = None, last: str | None = None) -> Iterator[Path]:
    """Yield a scratch path beside `path`, or `within` a folder, and move it there if the block ends with no error.

    A folder that exists is filled, not replaced: it may be a shell's working directory, or a mounted volume. That
    takes several moves, so `last` names the file without which nobody takes the folder for whole.
    """
    require_free(path, folder=folder)
    path = path.resolve()
    if path.is_dir() and not (within and within.is_relative_to(path)):
        within = path  # Anywhere else may be read-only, or on another disk.
    with _scratch_for(path, within or path.parent, folder=folder) as scratch:
        yield scratch
        _flush(scratch)
        require_free(path, folder=folder)
        if path.is_dir():
            _fill(path, scratch, last)
        else:
            scratch.rename(path)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """As `staged`, for a file of our own, which holds either its old contents or its new ones at every moment."""
    with _scratch_for(path, path.parent, folder=False) as scratch:
        yield scratch
        _flush(scratch)
        scratch.replace(path)
