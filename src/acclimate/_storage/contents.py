"""A model and its run, in memory. Importing this module does not import torch."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from acclimate._encoders.encoder import NetworkPredictor

MANIFEST = "acclimate.json"
WEIGHTS_TABLE = "weights.csv"
OUT_OF_FOLD = "out-of-fold.jsonl"
ROUNDS = "rounds.json"
TEXTS = "texts.jsonl"
REFERENCE = "reference.json"
VERIFY_SHEET, VERIFY_KEY = "verify.csv", "verify-key.json"


@dataclass(frozen=True)
class Run:
    """The records that hold a user's texts, ids or labels. A model works without them."""

    files: dict[str, str]  # The text of each, by name.
    folder: Path | None = None  # Where they were loaded from, or last saved.


@dataclass(frozen=True)
class Contents:
    description: dict[str, Any]  # The manifest, less what the predictor holds.
    predictor: "NetworkPredictor"
    history: list[dict[str, Any]]
    report: dict[str, Any]  # With a run it is the run's, which quotes texts.
    model_files: dict[str, str] = field(default_factory=dict)  # The text of those that only some models have.
    run: Run | None = None
    baseline: "NetworkPredictor | None" = None  # What auto's verdict compares with. It is never saved.
    folder: Path | None = None  # Where the model was loaded from, or last saved.

    @property
    def files(self) -> dict[str, str]:
        """The model's and the run's."""
        return self.model_files | (self.run.files if self.run else {})
