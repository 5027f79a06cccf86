"""A stage: some number of steps of one kind. The loop owns everything else."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Protocol, TypeAlias

import torch
from torch import Tensor, nn

from acclimate._encoders.batch import Batch, to_device, unit_tags
from acclimate._encoders.encoder import NetworkEncoder
from acclimate._encoders.network import Network
from acclimate._encoders.transformer import TransformerNetwork
from acclimate._heads.tags import is_labelled
from acclimate._heads.tagsets import Tagset, tagset_for
from acclimate._meta import Vector, gradient, trainable
from acclimate._methods.common.optimiser import Optimiser, rate_factor
from acclimate._methods.common.source_weights import SourceWeights
from acclimate._methods.settings import Settings
from acclimate._methods.task_defaults import TaskDefaults, defaults_for
from acclimate._runtime.rows import NO_LABEL, Row
from acclimate._runtime.tasks import Task

Numbers: TypeAlias = Mapping[str, Tensor | float]
Drawn: TypeAlias = Mapping[str, list[Row]]  # One step's rows, by role.
FORWARD_COST = 0.45  # Of a pass that does not train, as a share of a plain step over the same rows.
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
    encoder: NetworkEncoder
    task: Task
    rows: Mapping[str, list[Row]]  # By role. Target rows carry no labels.
    target_prior: tuple[float, ...] | None = None  # The target's share of each group, if the user knows it.
    fitted: bool = False  # The network has been trained already, so a recipe leaves out its source stage.
    new_tags: tuple[int, ...] = ()  # Those that the shots have, and the source or the fitted model lacks.
    other_tag: int | None = None  # Of "none of these", if the source or the fitted model lacks it.
    likely_shares: tuple[float, ...] | None = None  # Of the target's groups, where its text gives evidence of them.

    @property
    def network(self) -> Network:
        return self.encoder.network

    @cached_property
    def tagset(self) -> Tagset:
        return tagset_for(self.task)

    @property
    def defaults(self) -> TaskDefaults:
        return defaults_for(self.task)

    @property
    def transformer(self) -> TransformerNetwork:
        """The network, for a method that needs an encoder's layers or tokens."""
        return self.encoder.transformer

    @property
    def frozen(self) -> bool:
        """Only the head learns, from features that are computed once."""
        return self.encoder.cache is not None

    def tags(self, role: str) -> Tensor:
        return unit_tags(self.rows[role])

    def collate(self, rows: list[Row]) -> Batch:
        """A frozen network's batch brings its features, so that training encodes no row twice."""
        batch = self.network.collate(rows)
        if not self.frozen:
            return batch
        features = to_device(self.encoder.features(batch.rows)[batch.own], self.network.device)
        parts = zip(batch.chunks, features.split([len(chunk.labels) for chunk in batch.chunks]), strict=True)
        return replace(batch, chunks=[replace(chunk, states=part) for chunk, part in parts])

    def domain_ids(self, batch: Batch) -> Tensor:
        """[units]: which source a labelled unit is from, and the last of `shape.domains` for the others."""
        target = self.network.shape.domains - 1
        ids = [target if tag == NO_LABEL else min(row.domain, target - 1) for row in batch.rows for tag in row.labels]
        return to_device(ids, self.network.device)

    def tokens(self, role: str, rows: int) -> float:
        """How many are expected in that many rows of a role, or in all if it has fewer."""
        found = self.rows[role]
        return min(rows / len(found), 1) * sum(row.length + sum(len(more.ids) for more in row.later) for row in found)

    def sample(self, role: str, size: int = _SAMPLE_ROWS) -> list[Row]:
        """A random few of a role's rows, enough to estimate class shares."""
        rows = self.rows[role]
        size = max(size, _SAMPLE_ROWS_PER_CLASS * self.task.group_count)
        return [rows[index] for index in torch.randperm(len(rows))[:size].tolist()]


def mean_loss_gradient(network: Network, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
    """The mean loss over a batch's labelled units and its gradient, with one chunk's graph in memory at a time."""
    point = trainable(network)
    losses, total, labelled = [], None, is_labelled(batch.labels).sum()
    for chunk in batch.chunks:
        loss = network.losses(chunk).sum() / labelled
        found = gradient(loss, point)
        total = found if total is None else {name: total[name] + found[name] for name in point}
        losses.append(loss.detach())
    assert total is not None
    return batch.add_up(torch.stack(losses).sum()), batch.add_up_each(total)


class Stage(ABC):
    context: Context
    optimiser: Optimiser
    source_weights: SourceWeights | None = None  # Kept by the stages that weigh source examples.
    cost = 1.0  # Of a step, as a multiple of a plain one over the same rows.

    def __init__(
        self, name: str, steps: int, streams: Mapping[str, Stream], settings: Settings, *, decay: bool = True
    ) -> None:
        self.name = name
        self.steps = steps
        self.streams = streams
        self.settings = settings
        self.decay = decay and settings.schedule == "linear"
        self.generator = torch.Generator()  # Seeded before each step, and alike in every process, as dropout is not.

    @property
    def roles(self) -> list[str]:
        """The data that it learns from."""
        return list(self.streams)

    @property
    def holds_shares(self) -> bool:
        """Whether it learns its own predictions, and keeps their class shares unless it is given likelier ones."""
        return False

    def rows(self, role: str) -> list[Row]:
        """What a stream draws from, once the stage is set up."""
        return self.context.rows[role]

    def work(self, context: Context) -> float:
        """Its expected time, counted in tokens of plain training."""
        return self.cost * self.steps * sum(context.tokens(role, stream.size) for role, stream in self.streams.items())

    def identity(self) -> dict[str, object]:
        """All that decides this stage's result, besides its parent, data and seed."""
        streams = {role: vars(stream) for role, stream in self.streams.items()}
        own = {name: value for name, value in asdict(self.settings).items() if not hasattr(Settings, name)}
        settings = self.settings.common() | own
        return {"name": self.name, "steps": self.steps, "decay": self.decay, "streams": streams, "settings": settings}

    def setup(self, context: Context) -> None:
        """Build modules and optimisers. The random generators are seeded."""
        self.context = context
        self.optimiser = self.build_optimiser(trainable(context.network))

    def build_optimiser(self, parameters: Vector) -> Optimiser:
        def rate_of(name: str) -> float:
            is_head = any(part.endswith(("head", "heads")) for part in name.split(".")[:2])
            return self.settings.head_rate if is_head else self.settings.rate

        return Optimiser(parameters, rate_of, weight_decay=self.settings.weight_decay)

    def update(self, gradient: Vector, step: int, skip: Tensor | None = None) -> None:
        self.optimiser.apply(gradient, rate_factor(step, self.steps, decay=self.decay), skip)

    @abstractmethod
    def step(self, rows: Drawn, step: int) -> Numbers:
        """Train on one step's rows and return named numbers, `loss` among them."""

    def stateful(self) -> dict[str, Stateful]:
        """What the stage changes as it runs, besides the network."""
        return {"optimiser": self.optimiser, **({} if self.source_weights is None else {"usage": self.source_weights})}

    def state(self) -> dict[str, Tensor]:
        parts = self.stateful().items()
        return {f"{part}/{name}": value for part, owner in parts for name, value in owner.state_dict().items()}

    def load_state(self, state: Mapping[str, Tensor]) -> None:
        for part, owner in self.stateful().items():
            prefix = f"{part}/"
            owner.load_state_dict({key.removeprefix(prefix): state[key] for key in state if key.startswith(prefix)})


class LossStage(Stage):
    """A stage that descends one loss, which may involve modules that exist only in training."""

    def build_helpers(self) -> dict[str, nn.Module]:
        """Those modules by name. One whose name ends in `head` or `heads` is trained at the heads' rate."""
        return {}

    @abstractmethod
    def losses(self, rows: Drawn, step: int) -> dict[str, Tensor]:
        """`loss`, which is minimised, and other numbers for the history."""

    def setup(self, context: Context) -> None:
        self.context = context
        self.helpers = nn.ModuleDict(self.build_helpers()).to(context.network.last_layer.weight)
        self.optimiser = self.build_optimiser(trainable(context.network) | trainable(self.helpers))

    def stateful(self) -> dict[str, Stateful]:
        return {**super().stateful(), **dict(self.helpers.items())}

    def step(self, rows: Drawn, step: int) -> Numbers:
        numbers = self.losses(rows, step)
        self.update(gradient(numbers["loss"], self.optimiser.parameters), step)
        return {name: value.detach() for name, value in numbers.items()}
