"""What choosing among candidates works with, and what it returns."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

import torch

from acclimate._data.examples import Example
from acclimate._evaluation.metrics import Metric
from acclimate._fitting.auto.candidates import Candidate
from acclimate._fitting.auto.thresholds import Judged
from acclimate._fitting.builder import NetworkSpec
from acclimate._inference.calibration import Calibration
from acclimate._inference.member import Member
from acclimate._methods.auto import AutoSettings
from acclimate._methods.common.shares import offsets_from_training
from acclimate._methods.stage import Context
from acclimate._training.learner import Learner

SOURCE = "source"


class Trained(NamedTuple):
    members: list[Member]
    learner: Learner | None = None  # If stages made it.


class Trainer(Protocol):
    """A candidate with its data."""

    @property
    def reads_shots(self) -> bool: ...

    @property
    def networks(self) -> list[NetworkSpec]: ...

    def train(self, fold: int | None = None, without: Collection[int] = ()) -> Trained:
        """On all the shots but those at the indices `without`."""


@dataclass(frozen=True)
class Branch:
    """A candidate's stages, run on a copy of its network."""

    candidate: Candidate
    base: Learner
    settings: AutoSettings

    @property
    def reads_shots(self) -> bool:
        return self.candidate.reads_shots

    @property
    def networks(self) -> list[NetworkSpec]:
        return [self.candidate.network]

    def train(self, fold: int | None = None, without: Collection[int] = ()) -> Trained:
        name, rows = self.candidate.name, self.base.context.rows
        kept = {"shots": [row for row in rows["shots"] if row.example not in without]} if without else {}
        learner = self.base.branch(name if fold is None else f"{name} fold {fold + 1}", kept)
        context = learner.context
        stages = self.candidate.stages(self.settings, context)
        learner.loop.run(stages)
        if context.target_prior and stages and stages[-1].roles == ["shots"]:
            context.network.rescale(1, offsets_from_training(context, "shots"))
        return Trained([learner.finished()], learner)


@dataclass(frozen=True)
class Choice:
    members: list[Member]
    verdict: dict[str, Any]
    candidates: list[dict[str, Any]]
    trained: Mapping[str, Trained] = field(default_factory=dict)  # By name: each that was trained on all the data.
    chosen: tuple[str, ...] = (SOURCE,)  # The names of those that the members came from.
    out_of_fold: list[dict[str, Any]] = field(default_factory=list)
    judged: Judged | None = None  # What the chosen one made of the shots out of fold, before its thresholds.
    thresholds: Calibration | None = None


@torch.no_grad()
def _merge(first: Member, second: Member) -> Member:
    """Two heads on one frozen encoder as one, whose logits are their weighted mean."""
    network, weight = first.network.fork(), first.weight + second.weight
    for ours, theirs in zip(network.head.parameters(), second.network.head.parameters(), strict=True):
        ours.lerp_(theirs, second.weight / weight)
    return replace(first, network=network, weight=weight)


def _pass_of(network: NetworkSpec, owner: object, *, adds_logits: bool) -> object:
    """Members with the same value here share one pass through their encoder."""
    return network if network.frozen and adds_logits else owner


def average(models: Iterable[Sequence[Member]], shares: Sequence[float] = ()) -> list[Member]:
    """One model in which each of `models` has its share, or all the same."""
    models = list(models)
    adds_logits = any(member.adds_logits for model in models for member in model)
    passes: dict[object, Member] = {}
    for model, share in zip(models, shares or [1 / len(models)] * len(models), strict=True):
        for member in model if share else ():
            weight = share * member.weight / sum(item.weight for item in model)
            key = _pass_of(NetworkSpec.of(member), len(passes), adds_logits=adds_logits)
            member = replace(member, weight=weight, adds_logits=adds_logits)
            passes[key] = _merge(passes[key], member) if key in passes else member
    return list(passes.values())


def average_name(names: Sequence[str]) -> str:
    return names[0] if len(names) == 1 else f"average of {', '.join(names[:-1])} and {names[-1]}"


@dataclass(frozen=True)
class Selection:
    baseline: list[Member]  # The source model, or the one given with --from. With shots alone there is none.
    candidates: Mapping[str, Trainer]  # By name.
    context: Context  # Of any of the networks.
    examples: Mapping[str, list[Example]]
    settings: AutoSettings
    seed: int
    metric: Metric
    seen_shots: Collection[str] = ()  # Hashes of the texts whose labels the baseline has trained on.
    baseline_title: str = "the source model"
    baseline_thresholds: Calibration | None = None  # That the model given with --from came with.
    adds_logits: bool = False
    most_passes: int = 3  # Through an encoder, for each prediction of an average.
    new_labels: Sequence[str] = ()  # Those that the baseline has seen no example of.
    baseline_names_all: bool = True  # It can predict every label, if only by a threshold.

    def train(self, name: str, *, fold: int | None = None, without: Collection[int] = ()) -> Trained:
        return self.candidates[name].train(fold, without)

    def count_passes(self, names: Sequence[str]) -> int:
        networks = {name: own.networks for name, own in self.candidates.items()}
        networks[SOURCE] = [NetworkSpec.of(member) for member in self.baseline]
        found = ((network, (name, at)) for name in names for at, network in enumerate(networks[name]))
        return len({_pass_of(*item, adds_logits=self.adds_logits) for item in found})
