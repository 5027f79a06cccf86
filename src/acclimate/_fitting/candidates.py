"""What `auto` may try. docs/adding-a-method.md shows how to add a candidate."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

from acclimate._fitting.choice import Fitted
from acclimate._fitting.learners import context_for
from acclimate._fitting.probes import Probed, probe_encoder
from acclimate._fitting.problem import Problem
from acclimate._fitting.race import winner_of
from acclimate._fitting.start import Start
from acclimate._heads.pooling import pooled_head
from acclimate._heads.self_training import has_enough_target, self_trained_head
from acclimate._methods.common.new_classes import teach_new_classes
from acclimate._methods.task_defaults import defaults_for
from acclimate._runtime.predictor import Member


@dataclass(frozen=True)
class Candidate(ABC):
    name: str
    asked: bool = False  # The user named it.

    @property
    def reads_shots(self) -> bool:
        """If it does, it is fitted again for each fold."""
        return True

    @abstractmethod
    def applies(self, problem: Problem, start: Start) -> bool: ...

    @abstractmethod
    def fit(self, problem: Problem, start: Start) -> Fitted:
        """The `problem` may be a fold, in which some shots have no label."""


def _self_training_rounds(problem: Problem, start: Start) -> int:
    """None where texts that fit no class would be taught one."""
    units = sum(problem.task.count_units(start.subsets.get("target", [])))
    able = has_enough_target(problem.task, units) and not problem.new.by_threshold
    return defaults_for(problem.task).probe_rounds if able else 0


class SelfTrainedProbe(Candidate):
    def applies(self, problem: Problem, start: Start) -> bool:
        able = _self_training_rounds(problem, start) or (problem.prior and "target" in start.subsets)
        return bool(able) and "shots" not in problem.examples and (self.asked or not start.prefers_tuned)

    def fit(self, problem: Problem, start: Start) -> Fitted:
        return Fitted(
            start.probed.predictor(self_trained_head(start.probed.probe, _self_training_rounds(problem, start)))
        )


class PooledProbe(Candidate):
    """Whatever the shots decide, each fold decides anew: the sources' weights, and with no source the encoder."""

    def applies(self, problem: Problem, start: Start) -> bool:
        return "shots" in start.subsets

    def weighed(self, problem: Problem, start: Start) -> Probed:
        probed, probe = start.probed, start.probed.for_fold(problem)
        if start.appraiser and not (trust := start.appraiser.weigh(problem.examples["shots"])).whole:
            probe = replace(probe, labels=probe.labels.trusting(trust.weights))
            probe = probe if probe.start else probe.cross_validated()
        elif not (probe.source or probe.start):
            entrants = [item._replace(probe=item.for_fold(problem).cross_validated()) for item in start.entrants]
            probed = probe_encoder(
                problem,
                winner_of(entrants or [probed]).encoders[0],
                start.subsets | {"shots": problem.examples["shots"]},
            )
            probe = probed.probe
        return probed._replace(probe=probe)

    def fit(self, problem: Problem, start: Start) -> Fitted:
        probed = self.weighed(problem, start)
        rounds = _self_training_rounds(problem, start) // 2
        return Fitted(probed.predictor(pooled_head(probed.probe, defaults_for(problem.task).shot_weight, rounds)))


class NewOutputs(Candidate):
    """The baseline with outputs for the new classes. Among the old ones it chooses just as it did."""

    def applies(self, problem: Problem, start: Start) -> bool:
        return bool(problem.new.taught and start.baseline)

    def fit(self, problem: Problem, start: Start) -> Fitted:
        assert start.baseline is not None
        members, shots = [], problem.examples["shots"]
        for member in start.baseline.members:
            context = context_for(problem, member.encoder)
            rows = [row for row in context.rows["shots"] if shots[row.example].labelled]
            members.append(Member(member.encoder, teach_new_classes(context, member.head, rows)[0], member.weight))
        return Fitted(replace(start.baseline, members=members))
