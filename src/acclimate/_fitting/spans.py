"""Adapting spans without labels. Self-training is kept only where it finds many spans that the source's head missed."""

import numpy as np

from acclimate._fitting.candidates import Candidate
from acclimate._fitting.choice import Fitted
from acclimate._fitting.problem import Problem
from acclimate._fitting.start import Start
from acclimate._fitting.subsets import self_trains_spans
from acclimate._heads.span_self_training import self_train_spans

_MIN_GROWTH = 1.4  # On development data, the largest growth that came with a loss was 1.33.


class SelfTrainedTagger(Candidate):
    def applies(self, problem: Problem, start: Start) -> bool:
        return self_trains_spans(problem) and "target" in start.subsets and (self.asked or not start.prefers_tuned)

    def fit(self, problem: Problem, start: Start) -> Fitted:
        lengths = np.array(problem.task.count_units(start.subsets["target"]), np.int64)
        head, growth = self_train_spans(start.probed.probe, lengths, problem.task.options["split_cost"])
        reason = None
        if growth is None:
            reason = "too few of the target's words are predicted to be in spans to tell whether self-training helps"
        elif growth < _MIN_GROWTH:
            reason = (
                f"self-training changed the count of the target's words in spans by {growth - 1:+z.0%}, "
                f"and it is trusted only from {_MIN_GROWTH - 1:+.0%} on"
            )
        return Fitted(start.probed.predictor(head), set_aside=reason, moves_shares=reason is None)
