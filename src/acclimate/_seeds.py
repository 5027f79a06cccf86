"""Stable hashes, and seeds derived from them."""

import hashlib
import json
import random
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TypeVar

_Item = TypeVar("_Item")
# These only show results, or choose data and settings, which are hashed themselves.
_NOT_TRAINING = ("_bench/", "_cli/", "_demo/", "_export/", "_report/", "_verify/")
_ALSO_TRAINING = ("_bench/running.py", "_report/terms.py")


def digest(*parts: object) -> str:
    """SHA-256 of JSON-serialisable values, the same in every process."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def hash_file(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


@cache
def hash_code(package: Path = Path(__file__).parent) -> str:
    """Of the source files that can change a trained model or its scores."""
    paths = {path.relative_to(package).as_posix(): path for path in package.rglob("*.py")}
    names = [name for name in paths if name in _ALSO_TRAINING or not name.startswith(_NOT_TRAINING)]
    return digest({name: paths[name].read_text(encoding="utf-8") for name in names})


def derive_seed(*parts: object) -> int:
    return int(digest(*parts)[:15], 16)


def sample(items: Sequence[_Item], most: int, *parts: object) -> list[_Item]:
    """At most `most` of the items, the same ones for the same `parts`."""
    return random.Random(derive_seed(*parts)).sample(items, min(most, len(items)))
