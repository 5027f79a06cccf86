"""What the registry knows of a method."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

from acclimate._encoders.architectures import ARCHITECTURES, DEFAULT_ARCHITECTURE
from acclimate._methods.settings import Settings
from acclimate._methods.stage import Context, Stage
from acclimate._runtime.examples import TASKS

_Settings = TypeVar("_Settings", bound=Settings)

_BOTH_PAPERS = {"pooling": "first", "dropout": True, "schedule": "constant", "head_rate_factor": 1.0}
MSP_DA_PAPER = {
    **_BOTH_PAPERS,
    "learning_rate": 1e-4,
    "weight_decay": 0.0,
    "batch_size": 100,
    "epochs": 10,
    "head_layers": 2,
}
MWR_PAPER = {**_BOTH_PAPERS, "tuning": "full", "learning_rate": 5e-5, "batch_size": 64, "max_length": 50}


@dataclass(frozen=True)
class Method(Generic[_Settings]):
    summary: str
    needs: tuple[str, ...]  # The roles it trains on.
    settings: type[_Settings]
    recipe: Callable[[_Settings, Context], list[Stage]]
    paper: Mapping[str, object] | None = None  # The settings of `--preset paper`.
    tasks: tuple[str, ...] = TASKS
    uses: tuple[str, ...] = ()  # The roles it also trains on if they are given.
    source_only_to_start: bool = False  # A fitted model can stand in for the source.
    preferred_architecture: str = DEFAULT_ARCHITECTURE  # Used where it can read the task's units.
    own_architecture: str | None = None  # The network that is part of the method, if there is one.
    any_network: bool = False  # It needs only units' features and losses, not an encoder's layers or tokens.
    parallel: bool = False  # Its stages add up over several processes.
    label_sets: bool = False  # It asks the task about tags, so a text may have several labels.

    def needed(self, *, fitted: bool) -> tuple[str, ...]:
        return tuple(role for role in self.needs if not (role == "source" and fitted and self.source_only_to_start))

    def architecture_for(self, unit: str) -> str:
        fits = unit in ARCHITECTURES[self.preferred_architecture].units
        return self.preferred_architecture if fits else DEFAULT_ARCHITECTURE

    def trains_on(self, role: str) -> bool:
        return role in self.needs or role in self.uses
