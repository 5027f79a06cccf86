"""A plan says what a run will cost, and carries it out. This one follows a method's recipe; `auto` has another."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from acclimate._fitting.auto.selection import Choice
from acclimate._fitting.budget import checking_work, shorter_runs
from acclimate._fitting.builder import Builder
from acclimate._fitting.pool import pool_work
from acclimate._fitting.sources.appraisal import Appraisal
from acclimate._fitting.sources.thinning import thin_sources
from acclimate._inference.member import Member
from acclimate._inference.units import predict_logits
from acclimate._methods import get_method
from acclimate._methods.common.new_classes import with_new_classes
from acclimate._methods.common.shares import offsets_from_training, offsets_toward
from acclimate._methods.settings import Settings
from acclimate._methods.stage import Context, Stage
from acclimate._training.devices import seed_torch
from acclimate._training.learner import Learner

_PRIOR_SAMPLE = 512


@dataclass(frozen=True)
class Fitted:
    members: list[Member]
    learners: list[Learner]  # Those whose history is kept, the bases first.
    kept: list[Learner]  # Those that the members came from.
    choice: Choice | None = None
    changed: bool = True  # The model is not just what the first trainee's loop last measured.
    baseline: list[Member] = field(default_factory=list)
    appraisal: Appraisal | None = None  # Of the sources, if the plan weighed them.


class Plan(Protocol):
    @property
    def bases(self) -> list[Learner]:
        """The networks that are trained first."""

    def options(self, settings: Settings) -> Iterator[dict[str, Any]]:
        """Changes of settings that a budget may choose from, the longest run first."""

    def work(self, settings: Settings) -> float:
        """The expected time, counted in tokens of plain training of the first base."""

    def carry_out(self, settings: Settings) -> Fitted: ...


def work_of(stages: list[Stage], context: Context) -> float:
    return sum(stage.work(context) for stage in stages)


def _for_member(settings: Settings, learner: Learner) -> Settings:
    """The members of a fitted model may differ in what is trained, and so in the rate that suits them."""
    return replace(settings, tuning=learner.member.network.shape.tuning)


class Recipe:
    def __init__(self, builder: Builder) -> None:
        self.bases = builder.learners
        self._builder, self._job = builder, builder.job

    def _stages(self, settings: Settings, learner: Learner) -> list[Stage]:
        settings, context = _for_member(settings, learner), learner.context
        return with_new_classes(get_method(self._job.method).recipe(settings, context), settings, context)

    def options(self, settings: Settings) -> Iterator[dict[str, Any]]:
        return shorter_runs(settings)

    def work(self, settings: Settings) -> float:
        stages = sum(work_of(self._stages(settings, base), base.context) for base in self.bases)
        passes = len(self.bases) * (2 if self._job.start else 1)  # The model's and the baseline's.
        pool = passes * pool_work(self._builder, self.bases[0].context, settings)
        return stages + pool + checking_work(self.bases[0], settings)

    def carry_out(self, settings: Settings) -> Fitted:
        weighs = getattr(settings, "weigh_sources", False) and not self._job.first_release
        several = len(self._builder.inputs.sources) > 1
        appraisal = thin_sources(self._builder, self.bases) if weighs and several else None
        for base in self.bases:
            stages = [stage for stage in self._stages(settings, base) if stage.steps]
            base.loop.run(stages)
            if base.context.target_prior and stages:
                self._meet_prior(base.context, stages[-1].roles[0])
        changed = len(self.bases) > 1 or bool(self._job.target_prior) or not self.bases[0].context.task.exclusive
        members = [base.finished() for base in self.bases]
        return Fitted(members, self.bases, self.bases, changed=changed, appraisal=appraisal)

    def _meet_prior(self, context: Context, last_role: str) -> None:
        if "target" in context.rows:
            seed_torch(context.network.device, self._job.seed, "prior")
            logits = predict_logits(context.network, context.task, context.sample("target", _PRIOR_SAMPLE))
            offsets = offsets_toward(context, logits, logits.new_tensor(context.target_prior))
        else:
            offsets = offsets_from_training(context, last_role)
        context.network.rescale(1, offsets)
