"""The guard of the named methods that learn their own predictions: `auto`'s label-free step decides the class shares.

It reads the encoder as it was pretrained. One that was tuned on the source parts its classes too well to be a witness.
"""

from collections.abc import Sequence
from dataclasses import replace

import torch

from acclimate._fitting.candidates import SelfTrainedProbe
from acclimate._fitting.probes import probe_encoder
from acclimate._fitting.problem import Problem
from acclimate._fitting.shortlist import build_frozen
from acclimate._fitting.spans import SelfTrainedTagger
from acclimate._fitting.start import Start
from acclimate._fitting.subsets import choose_subsets, count_read
from acclimate._methods.stage import FORWARD_COST, Context, Stage
from acclimate._training.learner import Learner


def _applies(problem: Problem, stages: Sequence[Stage]) -> bool:
    """Whether the shares could move: they are not given, and a head on pretrained states can learn a source."""
    job, can_move = problem.job, problem.task.exclusive and not problem.prior and "source" in problem.examples
    return can_move and not (job.start or job.word_vectors) and any(stage.holds_shares for stage in stages)


def guard_work(problem: Problem, context: Context, stages: Sequence[Stage]) -> float:
    """Its expected time, counted in tokens of plain training."""
    roles = ("source", "target") if _applies(problem, stages) else ()
    return FORWARD_COST * sum(context.tokens(role, count_read(problem, role)) for role in roles)


def _start_frozen(problem: Problem) -> Start:
    subsets = choose_subsets(problem)
    return Start(subsets, probe_encoder(problem, build_frozen(problem, problem.job.backbone), subsets), None, None)


def guard(problem: Problem, learner: Learner, stages: Sequence[Stage], start: Start | None = None) -> None:
    """Give the `learner` the shares that the label-free step predicts, if it found evidence to move them."""
    if not _applies(problem, stages):
        return
    start = start or _start_frozen(problem)
    for candidate in (SelfTrainedProbe("guard", asked=True), SelfTrainedTagger("guard", asked=True)):
        if candidate.applies(problem, start) and (fitted := candidate.fit(problem, start)).moves_shares:
            found = torch.from_numpy(fitted.predictor.probabilities(start.subsets["target"]))
            shares = tuple(problem.tagset.won_shares(found).tolist())
            learner.loop.context = replace(learner.context, likely_shares=shares)
