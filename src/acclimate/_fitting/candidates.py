"""What `auto` may try. docs/contributing.md shows how to add a candidate."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

from acclimate._data.hashes import loose_spelling
from acclimate._fitting.choice import Fitted
from acclimate._fitting.learners import context_for
from acclimate._fitting.probes import Probed, probe_encoder
from acclimate._fitting.problem import Problem
from acclimate._fitting.race import winner_of
from acclimate._fitting.start import Start
from acclimate._heads.label_free.self_training import fewest_texts
from acclimate._heads.pooling import pooled_head
from acclimate._heads.source import source_head
from acclimate._heads.unlabelled import without_shots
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


def can_self_train(problem: Problem, start: Start) -> bool:
    """Not where texts that fit no class would be taught one."""
    task, texts = problem.task, {loose_spelling(example) for example in start.subsets.get("target", ())}
    enough = len(texts) >= fewest_texts(task.group_count if task.exclusive else 1)
    return enough and task.unit != "word" and not problem.new.by_threshold


class SelfTrainedProbe(Candidate):
    def applies(self, problem: Problem, start: Start) -> bool:
        return (
            "shots" not in problem.examples
            and (self.asked or not start.prefers_tuned)
            and can_self_train(problem, start)
        )

    def fit(self, problem: Problem, start: Start) -> Fitted:
        head, why, cluster_weight = without_shots(start.probed.probe)
        if head is None:
            return Fitted(start.probed.predictor(source_head(start.probed.probe)), set_aside=why)
        return Fitted(start.probed.predictor(head), note=why, moves_shares=cluster_weight > 0.5)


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
        probed, weight = self.weighed(problem, start), defaults_for(problem.task).shot_weight
        return Fitted(probed.predictor(pooled_head(probed.probe, weight, self_trains=can_self_train(problem, start))))


class CentredProbe(PooledProbe):
    """The source is first moved onto the target, so that a few shots need not teach the offset between the domains.

    Other class shares move the target's mean too, so only the shots can tell whether this helps.
    """

    def applies(self, problem: Problem, start: Start) -> bool:
        plain = problem.task.exclusive and not (start.probed.probe.start or problem.new.taught)
        return {"source", "shots"} <= start.subsets.keys() and plain and can_self_train(problem, start)

    def weighed(self, problem: Problem, start: Start) -> Probed:
        probed = super().weighed(problem, start)
        return probed._replace(probe=probed.probe.centred_on_target())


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
