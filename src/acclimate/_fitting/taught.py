"""A candidate in which all the encoders of the race teach one of them, so that one network does the work of several.

It runs only with shots to judge it. Without labels, no signal told a student that gains from one that loses 20 points.
"""

import torch

from acclimate._fitting.candidates import Candidate, can_self_train
from acclimate._fitting.choice import Fitted
from acclimate._fitting.problem import Problem
from acclimate._fitting.start import Start
from acclimate._heads.pooling import pooled_head
from acclimate._heads.unlabelled import taught
from acclimate._methods.task_defaults import defaults_for


class TaughtProbe(Candidate):
    def applies(self, problem: Problem, start: Start) -> bool:
        return bool(start.committee) and problem.task.exclusive and can_self_train(problem, start)

    def fit(self, problem: Problem, start: Start) -> Fitted:
        weight, target = defaults_for(problem.task).shot_weight, start.subsets["target"]
        heads = [pooled_head(item.for_fold(problem), weight, self_trains=True) for item in start.committee]
        pairs = zip(start.committee, heads, strict=True)
        logits = torch.stack([torch.from_numpy(item.encoders[0].encode(target, head).values) for item, head in pairs])
        student = start.committee[0]
        return Fitted(student.predictor(taught(student.probe, heads[0], logits[0], logits.mean(0))))
