"""The plan of a named method: run its recipe on a new network, or on each member of the model given with --from."""

import random
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch

from acclimate._errors import warn
from acclimate._fitting.budget import checking_work, shorter_runs
from acclimate._fitting.encoders import EncoderSpec
from acclimate._fitting.guard import guard, guard_work
from acclimate._fitting.learners import learner_from, new_learner
from acclimate._fitting.plan import Result
from acclimate._fitting.problem import Problem
from acclimate._fitting.sources import Appraisal, build_appraiser
from acclimate._fitting.verify_sample import pool_work
from acclimate._heads.shares import offsets_for_prior
from acclimate._methods import get_method
from acclimate._methods.common.new_classes import with_new_classes, would_forget
from acclimate._methods.common.shares import offsets_from_training
from acclimate._methods.stage import Context, Stage
from acclimate._runtime.predictor import Predictor
from acclimate._seeds import derive_seed
from acclimate._training.devices import seed_torch
from acclimate._training.learner import Learner

_PRIOR_SAMPLE = 512


def _learners(problem: Problem) -> list[Learner]:
    job = problem.job
    if not (model := problem.given_model):
        return [new_learner(problem, EncoderSpec(job.backbone, job.architecture, job.settings.tuning))]
    # A method that tunes needs something to tune, which `auto`'s heads on frozen encoders lack.
    unfreeze = job.settings.tuning != "frozen" and model.adds_logits
    names = [None, *(f"member-{at}" for at in range(1, len(model.members)))]
    return [learner_from(problem, *pair, unfreeze=unfreeze) for pair in zip(model.members, names, strict=True)]


def _stages(problem: Problem, context: Context) -> list[Stage]:
    # The members of a fitted model may differ in what is trained, and so in the rate that suits them.
    settings = replace(problem.job.settings, tuning=context.network.shape.tuning)
    stages = with_new_classes(get_method(problem.job.method).recipe(settings, context), settings, context)
    return [stage for stage in stages if stage.steps]


def _prior_offsets(context: Context, stages: list[Stage], seed: int) -> torch.Tensor:
    if not (context.target_prior and stages):
        return torch.zeros(context.task.tag_count)
    if "target" not in context.rows:
        return offsets_from_training(context, stages[-1].roles[0])
    seed_torch(context.network.device, seed, "prior")
    logits = context.encoder.logits(context.sample("target", _PRIOR_SAMPLE))
    return offsets_for_prior(logits, context.tagset.membership, logits.new_tensor(context.target_prior))


class Recipe:
    def __init__(self, problem: Problem) -> None:
        self.learners = _learners(problem)
        self.encoders, self.context = [item.context.encoder for item in self.learners], self.learners[0].context

    def options(self, problem: Problem) -> Iterator[dict[str, Any]]:
        return shorter_runs(problem.job.settings)

    def work(self, problem: Problem) -> float:
        stages = sum(stage.work(item.context) for item in self.learners for stage in _stages(problem, item.context))
        passes = len(self.learners) * (2 if problem.job.start else 1)  # The model's and the baseline's.
        stages += guard_work(problem, self.context, _stages(problem, self.context))
        return stages + passes * pool_work(problem, self.context) + checking_work(self.context, problem.job.settings)

    def _thin_sources(self, problem: Problem) -> Appraisal:
        """Each source example stays with its weight as the probability, unless none would be left."""
        appraiser = build_appraiser(problem, self.encoders[0])
        trust, rng = appraiser.weigh(problem.examples["shots"]), random.Random(derive_seed(problem.job.seed, "thin"))
        kept = [rng.random() < weight for weight in appraiser.weights(trust, problem.examples["source"])]
        if not any(kept):
            return Appraisal(appraiser, trust, "shots")
        for learner in self.learners:
            rows = learner.context.rows
            source = [row for row in rows["source"] if kept[row.example]]
            learner.loop.context = replace(learner.context, rows={**rows, "source": source})
        return Appraisal(appraiser, trust, "shots", list(map(float, kept)))

    def carry_out(self, problem: Problem) -> Result:
        if would_forget(self.context):
            warn("The shots lack some old classes, so they train only the new outputs. Give --source to tune more.")
        weighs = getattr(problem.job.settings, "weigh_sources", False) and len(problem.inputs.sources) > 1
        appraisal, given, members = self._thin_sources(problem) if weighs else None, problem.given_model, []
        for at, learner in enumerate(self.learners):
            guard(problem, learner, stages := _stages(problem, learner.context))
            learner.loop.run(stages)
            member = learner.finished(given.members[at].weight if given else 1.0)
            offsets = _prior_offsets(learner.context, stages, problem.job.seed)
            members.append(replace(member, head=member.head.shifted(offsets)))
        predictor = Predictor(problem.task, members, adds_logits=bool(given and given.adds_logits))
        return Result(predictor, None, self.learners, self.learners, appraisal=appraisal)
