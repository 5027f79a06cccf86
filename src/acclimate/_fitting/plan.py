"""A plan says what a run will cost, and carries it out. A named method has one kind, and `auto` the other."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from acclimate._encoders.encoder import NetworkEncoder, NetworkPredictor
from acclimate._fitting.choice import Choice
from acclimate._fitting.problem import Problem
from acclimate._fitting.sources import Appraisal
from acclimate._methods.stage import Context
from acclimate._runtime.examples import Example
from acclimate._training.learner import Learner


@dataclass(frozen=True)
class Result:
    predictor: NetworkPredictor
    baseline: NetworkPredictor | None  # What the verdict compares with.
    learners: Sequence[Learner]  # Those whose history is kept.
    kept: Sequence[Learner]  # Those that the model came from.
    choice: Choice | None = None
    appraisal: Appraisal | None = None  # Of the sources, if the plan weighed them.
    encoder_choice: dict[str, Any] | None = None  # What the verdict says of the race.
    notes: Sequence[str] = ()  # For the verdict, beside the choice's own.
    source_read: Sequence[Example] | None = None  # By `auto`'s frozen encoder, which may stop before the end.
    machine_labels: dict[str, Any] | None = None  # What the report says of them.
    machine_learned: Sequence[Example] = ()  # The machine-labelled examples that the model has trained on.


class Plan(Protocol):
    encoders: list[NetworkEncoder]  # That it begins with.
    context: Context  # Of the first.

    def options(self, problem: Problem) -> Iterator[dict[str, Any]]:
        """Changes of settings that a budget may choose from, the longest run first."""

    def work(self, problem: Problem) -> float:
        """The expected time, counted in tokens of plain training of the first encoder."""

    def carry_out(self, problem: Problem) -> Result: ...
