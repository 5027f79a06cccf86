import random
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from acclimate._cli import main
from acclimate._encoders.store import StateStore, open_store


def states(numbers, width=256):
    return {n.to_bytes(16): np.random.default_rng(n).standard_normal(width, np.float32) for n in numbers}


def hits(store, expected):
    """How many are found, all of which must be right."""
    found = store.read(list(expected))
    assert all(value.dtype == np.float32 and np.array_equal(value, expected[key]) for key, value in found.items())
    return len(found)


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("ACCLIMATE_CACHE", str(tmp_path / "a cache?#%20"))
    return open_store()


def test_states_come_back_exactly_and_only_to_their_owner(store):
    assert hits(store, states(range(3))) == 0
    assert not store.folder.exists()
    store.write(stored := states(range(1200)) | states([5000], width=0))
    assert hits(open_store(), stored | states([6000])) == 1201
    assert [path.stat().st_mode & 0o777 for path in (store.folder, *store.folder.iterdir())] == [0o700, 0o600]


def test_the_least_recently_used_states_go_first(tmp_path):
    store = StateStore(tmp_path, limit=2**19)
    store.write(first := states(range(100)))
    store.write(second := states(range(100, 200)))
    assert hits(store, first) == 100
    store.write(third := states(range(200, 450)))
    assert (hits(store, first), hits(store, third)) == (100, 250)
    assert hits(store, second) < 100
    store.write(states(range(1000, 3000)))
    assert store.limit / 2 < store.size <= store.limit


def test_a_changed_value_is_a_miss(store):
    store.write(stored := states(range(3)))
    content = bytearray(store.files[0].read_bytes())
    content[content.index(stored[bytes(16)].tobytes()) + 9] ^= 1
    store.files[0].write_bytes(content)
    assert hits(store, stored) == 2
    store.write(stored)
    assert hits(store, stored) == 3


def test_random_damage_gives_no_error_and_no_wrong_state(store):
    store.write(stored := states(range(40)))
    whole, draw, counts = store.files[0].read_bytes(), random.Random(0), set()
    for _ in range(40):
        content = bytearray(whole[: draw.choice([len(whole)] * 4 + [draw.randrange(len(whole))])])
        for page in draw.sample(range(0, len(content), 16384), 1):  # Its header, or its first records.
            start = page + draw.choice([draw.randrange(120), 16384 - draw.randrange(4, 300)])
            content[start : start + 4] = draw.randbytes(4)
        store.files[0].write_bytes(content)
        counts.add(hits(store, stored))
        store.write(stored)
        hits(store, stored)
    assert {0, 39, 40} <= counts


def test_a_file_that_is_no_database_is_replaced(store):
    store.folder.mkdir()
    store.files[0].write_bytes(b"not a database" * 100)
    stored = states(range(3))
    assert hits(store, stored) == 0
    store.write(stored)
    assert hits(store, stored) == 3


def test_a_folder_that_cannot_be_made_only_misses(store):
    store.folder.write_text("a file")
    store.write(stored := states(range(3)))
    assert hits(store, stored) == 0


@pytest.mark.parametrize("pragma", ["query_only = ON", "max_page_count = 1"], ids=["read-only", "full"])
def test_a_store_that_takes_no_more_keeps_what_it_has(store, monkeypatch, pragma):
    store.write(stored := states(range(3)))
    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda *a, **k: connect(*a, **k).execute(f"PRAGMA {pragma}").connection)
    store.write(more := states(range(3, 200)))
    assert (hits(store, stored), hits(store, more)) == (3, 0)


def test_processes_and_threads_share_a_store_without_torch(store):
    program = (
        "import sys, numpy; from acclimate._cli import cache; store = cache.open_store(); print(flush=True)\n"
        "for n in range(100): store.write({b'%16d' % n: numpy.full(9, n, 'float32')})\n"
        "assert 'torch' not in sys.modules"
    )

    def work(start):
        store.write(own := states(range(start, start + 20)))
        return hits(store, own)

    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        with ThreadPoolExecutor(4) as threads:
            assert sum(threads.map(work, range(0, 400, 20))) == 400
    assert other.returncode == 0
    assert hits(store, {b"%16d" % n: np.full(9, n) for n in range(100)}) == 100
    with closing(sqlite3.connect(store.files[0])) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_the_command_shows_the_cache_and_clears_only_its_own_files(store, capsys, monkeypatch):
    def run(*flags):
        with pytest.raises(SystemExit, match="0"):
            main(["cache", *flags])
        return capsys.readouterr().out.splitlines()

    store.write(states(range(1000)))
    (other := store.folder / "notes.txt").write_text("mine")
    assert run() == [str(store.folder), f"{store.files[0].stat().st_size / 2**20:.1f} MiB of at most 2,048 MiB"]
    assert run("--clear")[1].startswith("0.0 MiB")
    assert list(store.folder.iterdir()) == [other]
    monkeypatch.setenv("ACCLIMATE_CACHE", "off")
    assert open_store() is None
    assert "is off" in run()[0]
