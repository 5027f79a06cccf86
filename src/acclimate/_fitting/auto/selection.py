"""What choosing among candidates works with, and what it returns."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from acclimate._data.examples import Example
from acclimate._fitting.auto.candidates import Candidate
from acclimate._fitting.builder import NetworkSpec
from acclimate._inference.member import Member
from acclimate._methods.auto import AutoSettings
from acclimate._methods.common.shares import offsets_from_training
from acclimate._methods.stage import Context
from acclimate._training.learner import Learner

SOURCE = "source"


@dataclass(frozen=True)
class Choice:
    members: list[Member]
    verdict: dict[str, Any]
    candidates: list[dict[str, Any]]
    learners: dict[str, Learner] = field(default_factory=dict)  # By name: each that was trained on all the data.
    chosen: tuple[str, ...] = (SOURCE,)  # The names of those that the members came from.
    out_of_fold: list[dict[str, Any]] = field(default_factory=list)


def average(models: Iterable[Sequence[Member]]) -> list[Member]:
    """One model in which each of `models` counts the same."""
    scaled = [(member, member.weight / sum(item.weight for item in model)) for model in models for member in model]
    total = sum(weight for _, weight in scaled)
    return [replace(member, weight=weight / total) for member, weight in scaled]


def average_name(names: Sequence[str]) -> str:
    return names[0] if len(names) == 1 else f"average of {', '.join(names[:-1])} and {names[-1]}"


@dataclass(frozen=True)
class Selection:
    baseline: list[Member]  # The source model, or the one given with --from. With shots alone there is none.
    bases: Mapping[NetworkSpec, Learner]  # What the candidates branch from.
    candidates: Mapping[str, Candidate]  # By name.
    examples: Mapping[str, list[Example]]
    settings: AutoSettings
    seed: int
    seen_shots: Collection[str] = ()  # Hashes of the texts whose labels the baseline has trained on.
    baseline_title: str = "the source model"

    @property
    def context(self) -> Context:
        return next(iter(self.bases.values())).context

    def train(self, name: str, *, fold: int | None = None, without: Collection[int] = ()) -> Learner:
        """The candidate, trained on all the shots but those at the indices `without`."""
        candidate = self.candidates[name]
        base = self.bases[candidate.network]
        kept = {"shots": [row for row in base.context.rows["shots"] if row.example not in without]} if without else {}
        learner = base.branch(name if fold is None else f"{name} fold {fold + 1}", kept)
        context = learner.context
        stages = candidate.stages(self.settings, context)
        learner.loop.run(stages)
        if context.target_prior and stages and stages[-1].roles == ["shots"]:
            context.network.rescale(1, offsets_from_training(context, "shots"))
        return learner
