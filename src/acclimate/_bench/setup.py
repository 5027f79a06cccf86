"""What all the runs in one table have in common."""

import hashlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from acclimate._bench.peers import PEERS
from acclimate._errors import InputError, listed
from acclimate._fitting.validation import DEFAULT_BACKBONE, PAPER_BACKBONE
from acclimate._seeds import digest, hash_file

_BACKBONES = {"small": DEFAULT_BACKBONE, "paper": PAPER_BACKBONE}
_SPLITS = ("test", "dev")
_HASHED_BYTES = 2**24  # GloVe has gigabytes, and its size and start tell its releases apart.


def _canonical(value: str) -> str:
    """So that 1e-4 and 0.0001 are one set-up."""
    try:
        return format(float(value), ".12g")
    except ValueError:
        return value.strip().lower()


@dataclass(frozen=True)
class Setup:
    suite: str
    scale: str = "small"
    split: str = "test"
    backbone: str | None = None
    word_vectors: Path | None = None
    settings: Mapping[str, str] = field(default_factory=dict)  # From --set.
    flip: float = 0  # The share of the source's labels that are made wrong.
    skew: float = 0  # The share of the target and its test that is left to the first class. 0 leaves them whole.
    metric: str | None = None  # None is each task's own.
    other: str | None = field(default=None, kw_only=True)  # The class for texts that fit no other.

    def __post_init__(self) -> None:
        for kind, value, known in (("scale", self.scale, _BACKBONES), ("split", self.split, _SPLITS)):
            if value not in known:
                raise InputError(f"Unknown {kind} {value!r}. The {kind}s are {listed(known)}.")
        if self.other is not None and self.suite != "shifts":
            raise InputError("--other is for the suite shifts.")
        for name, share in self.altered.items():
            if self.suite != "shifts" or not 0 < share < 1:
                raise InputError(f"--{name} is for the suite shifts, and takes a share from 0 to below 1.")

    @property
    def altered(self) -> dict[str, float]:
        return {name: share for name, share in (("flip", self.flip), ("skew", self.skew)) if share}

    @property
    def small(self) -> bool:
        return self.scale == "small"

    @property
    def encoder(self) -> str:
        return self.backbone or _BACKBONES[self.scale]

    @property
    def encoder_name(self) -> str:
        """As results name it: a folder goes by its last part, since its path is of one machine."""
        path = Path(self.encoder)
        return path.resolve().name if path.is_dir() or path.is_absolute() else self.encoder

    @property
    def vectors_name(self) -> str | None:
        return self.word_vectors.name if self.word_vectors else None

    def chooses_backbone(self, method: str) -> bool:
        able = PEERS[method].chooses_backbone if method in PEERS else method == "auto"
        return able and self.small and self.backbone is None

    def settings_among(self, names: Collection[str]) -> dict[str, str]:
        return {name: _canonical(value) for name, value in sorted(self.settings.items()) if name in names}

    @cached_property
    def encoder_hash(self) -> str | None:
        """Of a folder's files, which can change under one name."""
        if not (folder := Path(self.encoder)).is_dir():
            return None
        return digest([hash_file(path) for path in sorted(folder.iterdir()) if path.is_file()])

    @cached_property
    def vectors_hash(self) -> str | None:
        if self.word_vectors is None:
            return None
        try:
            with self.word_vectors.open("rb") as stream:
                return digest(self.word_vectors.stat().st_size, hashlib.sha256(stream.read(_HASHED_BYTES)).hexdigest())
        except OSError as error:
            raise InputError(f"Cannot read the word vectors in {self.word_vectors}: {error.strerror}.") from error
