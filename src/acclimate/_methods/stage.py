"""A stage: some number of steps of one kind. The loop owns everything else."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Protocol, TypeAlias

import torch
from torch import Tensor

from acclimate._meta import Vector, gradient, trainable
from acclimate._methods.optimiser import Optimiser, rate_factor
from acclimate._methods.settings import Settings
from acclimate._models.network import Network
from acclimate._tasks import Task
from acclimate._tasks.batch import Batch, Row

Numbers: TypeAlias = Mapping[str, Tensor | float]
Drawn: TypeAlias = Mapping[str, list[Row]]  # One step's rows, by role.
_SAMPLE_ROWS = 128
_SAMPLE_ROWS_PER_CLASS = 12


class Stateful(Protocol):
    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, tensors: Mapping[str, Tensor], /) -> Any: ...


@dataclass(frozen=True)
class Stream:
    """Rows of one role, drawn `size` at a time from an endless shuffled order."""

    size: int
    start: int = 0  # Steps of this size already taken, so that a stage goes on where the last one stopped.
    balanced: bool = False


@dataclass(frozen=True)
class Context:
    network: Network
    task: Task
    rows: Mapping[str, list[Row]]  # By role. Target rows carry no labels.

    def collate(self, rows: list[Row]) -> Batch:
        return self.task.collate(rows, self.network.device)

    def sample(self, role: str) -> list[Row]:
        """A random few of a role's rows, enough to estimate class shares."""
        rows = self.rows[role]
        size = max(_SAMPLE_ROWS, _SAMPLE_ROWS_PER_CLASS * self.task.group_count)
        return [rows[index] for index in torch.randperm(len(rows))[:size].tolist()]


def mean_loss_gradient(network: Network, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
    """The mean loss over a batch's units and its gradient, with one chunk's graph in memory at a time."""
    point = trainable(network)
    losses, total = [], None
    for chunk in batch.chunks:
        loss = network.losses(chunk).sum() / len(batch.labels)
        found = gradient(loss, point)
        total = found if total is None else {name: total[name] + found[name] for name in point}
        losses.append(loss.detach())
    assert total is not None
    return torch.stack(losses).sum(), total


class Stage(ABC):
    context: Context
    optimiser: Optimiser

    def __init__(
        self, name: str, steps: int, streams: Mapping[str, Stream], settings: Settings, *, decay: bool = True
    ) -> None:
        self.name = name
        self.steps = steps
        self.streams = streams
        self.settings = settings
        self.decay = decay and settings.schedule == "linear"

    def identity(self) -> dict[str, object]:
        """All that decides this stage's result, besides its parent, data and seed."""
        streams = {role: vars(stream) for role, stream in self.streams.items()}
        settings = {item.name: getattr(self.settings, item.name) for item in fields(self.settings)}
        return {"name": self.name, "steps": self.steps, "decay": self.decay, "streams": streams, "settings": settings}

    def setup(self, context: Context) -> None:
        """Build modules and optimisers. The random generators are seeded."""
        self.context = context
        self.optimiser = self.build_optimiser(trainable(context.network))

    def build_optimiser(self, parameters: Vector) -> Optimiser:
        def rate_of(name: str) -> float:
            return self.settings.head_rate if {"head", "heads"} & set(name.split(".")[:2]) else self.settings.rate

        return Optimiser(parameters, rate_of, weight_decay=self.settings.weight_decay)

    def update(self, gradient: Vector, step: int) -> None:
        self.optimiser.apply(gradient, rate_factor(step, self.steps, decay=self.decay))

    @abstractmethod
    def step(self, rows: Drawn, step: int) -> Numbers:
        """Train on one step's rows and return named numbers, `loss` among them."""

    def stateful(self) -> dict[str, Stateful]:
        """What the stage changes as it runs, besides the network."""
        return {"optimiser": self.optimiser}

    def state(self) -> dict[str, Tensor]:
        parts = self.stateful().items()
        return {f"{part}/{name}": value for part, owner in parts for name, value in owner.state_dict().items()}

    def load_state(self, state: Mapping[str, Tensor]) -> None:
        for part, owner in self.stateful().items():
            prefix = f"{part}/"
            owner.load_state_dict({key.removeprefix(prefix): state[key] for key in state if key.startswith(prefix)})
