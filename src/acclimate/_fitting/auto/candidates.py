"""Training a candidate: one method, or several in turn, from a copy of the source model."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple

from acclimate._data.examples import Example
from acclimate._inference.member import Member
from acclimate._methods import get_method
from acclimate._methods.auto import PROBE, AutoSettings
from acclimate._methods.common.shares import offsets_from_training
from acclimate._methods.settings import Settings
from acclimate._methods.stage import Context, Stage
from acclimate._training.learner import Learner

SOURCE = "source"
_SHORT_MWR_STEPS = 30  # It reads the shots, so it is run again for each fold.
# Under a shift a head that fits the source more closely does no better, and embedding is most of its cost.
_PROBE_ROWS = 1000
_PROBE_PENALTY = 10.0


class Trunks(NamedTuple):
    baseline: list[Member]  # The source model, or the one given with --from. With shots alone there is none.
    tuned: Learner | None
    probe: Learner | None


@dataclass(frozen=True)
class Choice:
    members: list[Member]
    verdict: dict[str, Any]
    candidates: list[dict[str, Any]]
    learners: dict[str, Learner] = field(default_factory=dict)  # By name: each that was trained on all the data.
    chosen: tuple[str, ...] = (SOURCE,)  # The names of those that the members came from.
    out_of_fold: list[dict[str, Any]] = field(default_factory=list)


def settings_for(method: str, settings: Settings) -> Settings:
    common = {item.name: getattr(settings, item.name) for item in fields(Settings)}
    if method == PROBE:
        common |= {"tuning": "frozen", "penalty": _PROBE_PENALTY, "most_rows": _PROBE_ROWS}
    if method == "mwr":
        common["max_steps"] = settings.max_steps or settings.share_of(_SHORT_MWR_STEPS)
    return get_method(method).settings(**common)


def probe_trunk_stages(settings: Settings, context: Context) -> list[Stage]:
    if context.fitted or "source" not in context.rows:
        return []
    return get_method(PROBE).recipe(
        settings_for(PROBE, settings), replace(context, rows={"source": context.rows["source"]})
    )


def candidate_stages(name: str, settings: Settings, context: Context) -> list[Stage]:
    """What a candidate adds to its trunk."""
    if name == PROBE and "shots" not in context.rows:
        return []
    stages: list[Stage] = []
    for method in name.split("+"):
        if method == "fine-tune" and not (context.fitted or stages):
            method = "shots-only"
        fitted = replace(context, fitted=True)
        stages += get_method(method).recipe(settings_for(method, settings), fitted)
    return stages


def reads_shots(name: str) -> bool:
    return any(get_method(method).trains_on("shots") for method in name.split("+"))


def average(models: Iterable[Sequence[Member]]) -> list[Member]:
    """One model in which each of `models` counts the same."""
    scaled = [(member, member.weight / sum(item.weight for item in model)) for model in models for member in model]
    total = sum(weight for _, weight in scaled)
    return [replace(member, weight=weight / total) for member, weight in scaled]


def average_name(names: Sequence[str]) -> str:
    return names[0] if len(names) == 1 else f"average of {', '.join(names[:-1])} and {names[-1]}"


@dataclass(frozen=True)
class Selection:
    """All that choosing works with."""

    trunks: Trunks
    names: list[str]  # Of the candidates besides the source model.
    examples: Mapping[str, list[Example]]
    settings: AutoSettings
    seed: int
    seen_shots: Collection[str] = ()  # Hashes of the texts whose labels the baseline has trained on.
    baseline_title: str = "the source model"

    @property
    def context(self) -> Context:
        trunk = self.trunks.tuned or self.trunks.probe
        assert trunk is not None
        return trunk.context

    def train(self, name: str, *, fold: int | None = None, without: Collection[int] = ()) -> Learner:
        """The candidate, trained on all the shots but those at the indices `without`."""
        trunk = self.trunks.probe if name == PROBE else self.trunks.tuned
        assert trunk is not None
        kept = {"shots": [row for row in trunk.context.rows["shots"] if row.example not in without]} if without else {}
        learner = trunk.branch(name if fold is None else f"{name} fold {fold + 1}", kept)
        context = learner.context
        stages = candidate_stages(name, self.settings, context)
        learner.loop.run(stages)
        if context.target_prior and stages and stages[-1].roles == ["shots"]:
            context.network.rescale(1, offsets_from_training(context, "shots"))
        return learner
