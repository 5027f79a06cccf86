"""What choosing among candidates returns, and the averages of models that it may choose."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from acclimate._encoders.encoder import NetworkMember, NetworkPredictor
from acclimate._fitting.thresholds import HeldOutPredictions
from acclimate._runtime.encoder import Head
from acclimate._runtime.predictor import Calibration, Member, Predictor
from acclimate._training.learner import Learner

SOURCE = "source"  # The baseline's name among the candidates.


class Fitted(NamedTuple):
    """What a candidate makes of a problem."""

    predictor: NetworkPredictor
    learner: Learner | None = None  # If stages made it.
    set_aside: str | None = None  # Why it should not be used, where no label can judge it.
    note: str | None = None  # For the verdict, if it is chosen without labels.
    moves_shares: bool = False  # Without labels, it found evidence that the baseline's class shares are off.


@dataclass(frozen=True)
class Choice:
    predictor: NetworkPredictor
    verdict: Mapping[str, Any]
    candidates: list[dict[str, Any]]  # The report's rows.
    fitted: Mapping[str, Fitted] = field(default_factory=dict)  # By name: each that was trained on all the data.
    chosen: tuple[str, ...] = (SOURCE,)  # The names of those that the model came from.
    out_of_fold: list[dict[str, Any]] = field(default_factory=list)
    held_out: HeldOutPredictions | None = None  # What the chosen one made of the shots, before its thresholds.
    thresholds: Calibration | None = None
    files: Mapping[str, str] = field(default_factory=dict)  # For the model's folder, by name.


def _merge(first: NetworkMember, second: NetworkMember) -> NetworkMember:
    """Two heads on one encoder as one, whose logits are their weighted mean."""
    weight = first.weight + second.weight
    ours, theirs = (item.head.scaled(item.weight / weight) for item in (first, second))
    return Member(first.encoder, Head(ours.weight + theirs.weight, ours.bias + theirs.bias), weight)


def average(models: Iterable[NetworkPredictor]) -> NetworkPredictor:
    """One model whose logits are the mean of theirs. It has a member for each encoder."""
    models = list(models)
    if len(models) == 1:
        return models[0]
    members: dict[object, NetworkMember] = {}
    for model in models:
        total = len(models) * sum(item.weight for item in model.members)
        for item in model.members:
            member = Member(item.encoder, item.head, item.weight / total)
            members[item.encoder] = _merge(members[item.encoder], member) if item.encoder in members else member
    return Predictor(models[0].task, list(members.values()))


def average_name(names: Sequence[str]) -> str:
    return names[0] if len(names) == 1 else f"average of {', '.join(names[:-1])} and {names[-1]}"
