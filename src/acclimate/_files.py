"""Writing files and folders so that they appear whole and replace nothing."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from acclimate._errors import InputError


def require_free(path: Path, *, folder: bool) -> None:
    """Refuse a path that holds something or cannot be written. An empty folder counts as free for a folder."""
    if os.path.lexists(path) and not (folder and path.is_dir() and not any(path.iterdir())):
        raise InputError(f"{path} already exists and holds something. Choose another path, or remove it first.")
    parent = next(parent for parent in path.resolve().parents if parent.exists())
    if not parent.is_dir():
        raise InputError(f"Cannot write {path}: {parent} is a file, not a folder.")
    if not os.access(parent, os.W_OK):
        raise InputError(f"Cannot write {path}: no permission to write in {parent}.")


@contextmanager
def staged(path: Path, *, folder: bool) -> Iterator[Path]:
    """Yield a scratch path beside `path`, and move it there if the block ends without an error."""
    require_free(path, folder=folder)
    path = path.resolve()
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    (scratch if folder else scratch.parent).mkdir(parents=True, exist_ok=True)
    try:
        yield scratch
        require_free(path, folder=folder)
        if folder and path.is_dir():
            path.rmdir()  # Windows does not rename onto an empty folder.
        scratch.rename(path)
    finally:
        if folder:
            shutil.rmtree(scratch, ignore_errors=True)
        else:
            scratch.unlink(missing_ok=True)
