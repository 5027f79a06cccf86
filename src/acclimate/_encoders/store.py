"""The disk cache of encoder states. It only saves time, so whatever goes wrong with it is a miss."""

import os
import sqlite3
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from platformdirs import user_cache_path

_ROWS_AT_ONCE = 500  # In one transaction, so that another process never waits long.
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)  # The last is a changed schema.
# The checksums catch a torn write, so nothing waits for the disk. A vacuum lets the file shrink.
_SETUP = """
PRAGMA page_size = 16384; PRAGMA auto_vacuum = FULL; PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS states (key BLOB PRIMARY KEY, used INTEGER, checksum INTEGER, value BLOB);
CREATE INDEX IF NOT EXISTS by_use ON states (used);
"""
_BYTES_IN_USE = "SELECT (page_count - freelist_count) * 16384 FROM pragma_page_count, pragma_freelist_count"


@dataclass(frozen=True)
class StateStore:
    """Flat float32 arrays by key. Each call has its own connection, so threads and processes can share a store."""

    folder: Path
    limit: int = 2 * 2**30  # Bytes. Past it, the least recently used states go.

    @property
    def files(self) -> tuple[Path, Path]:
        return self.folder / "states-1.sqlite3", self.folder / "states-1.sqlite3-journal"

    @property
    def size(self) -> int:
        return sum(path.stat().st_size for path in self.files if path.is_file())

    def clear(self) -> None:
        for path in self.files:
            path.unlink(missing_ok=True)

    def _connect(self) -> AbstractContextManager[sqlite3.Connection]:
        return closing(sqlite3.connect(f"{self.files[0].as_uri()}?mode=rw", uri=True))

    @contextmanager
    def _ignoring_errors(self) -> Iterator[None]:
        """A damaged file is removed, so that the next write starts a new one."""
        with suppress(OSError):
            try:
                yield
            except (sqlite3.Error, UnicodeDecodeError, MemoryError) as error:  # A damaged file raises any of these.
                if getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF in _DAMAGED:
                    self.clear()

    def read(self, keys: Sequence[bytes]) -> dict[bytes, NDArray[np.float32]]:
        """Those of the keys that are stored whole."""
        found = {}
        with self._ignoring_errors(), self._connect() as database:
            for key in keys:
                for checksum, value in database.execute("SELECT checksum, value FROM states WHERE key = ?", [key]):
                    if isinstance(value, bytes) and checksum == zlib.crc32(key + value):
                        found[key] = np.frombuffer(value, "<f4").astype(np.float32)
            self._in_batches(database, "UPDATE states SET used = ? WHERE key = ?", [(key,) for key in found])
        return found

    def write(self, states: Mapping[bytes, NDArray[np.float32]]) -> None:
        values = ((key, array.astype("<f4").tobytes()) for key, array in states.items())
        rows = [(key, zlib.crc32(key + value), value) for key, value in values]
        with self._ignoring_errors():
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            (path := self.files[0]).touch(0o600)
            path.chmod(path.stat().st_mode & 0o600)  # This fails on another user's file, which must get no states.
            with self._connect() as database:
                database.executescript(_SETUP)
                self._in_batches(database, "REPLACE INTO states (used, key, checksum, value) VALUES (?, ?, ?, ?)", rows)

    def _in_batches(self, database: sqlite3.Connection, statement: str, rows: Sequence[tuple[object, ...]]) -> None:
        """Run `statement` with the time and each row, and keep to the limit."""
        oldest = "DELETE FROM states WHERE rowid IN (SELECT rowid FROM states ORDER BY used LIMIT 8)"
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            with database:
                database.executemany(statement, [(time.time_ns(), *row) for row in rows[start : start + _ROWS_AT_ONCE]])
                while database.execute(_BYTES_IN_USE).fetchone()[0] > self.limit and database.execute(oldest).rowcount:
                    pass


def open_store() -> StateStore | None:
    """The user's store, or None if it is turned off. Nothing is created before the first write."""
    place = os.environ.get("ACCLIMATE_CACHE") or user_cache_path("acclimate", appauthor=False)
    return None if str(place).lower() == "off" else StateStore(Path(os.path.expanduser(place)).absolute())
