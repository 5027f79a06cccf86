"""The candidate that learns from machine labels, and what the report says of them. They are never evidence."""

from typing import Any

import torch
from torch import Tensor

from acclimate._data.hashes import loose_spelling
from acclimate._evaluation.groups import find_groups
from acclimate._fitting import wording
from acclimate._fitting.candidates import PooledProbe
from acclimate._fitting.choice import Choice, Fitted
from acclimate._fitting.explaining import quote
from acclimate._fitting.problem import Problem
from acclimate._fitting.start import Start
from acclimate._heads.alignment import cosine
from acclimate._heads.label_noise import ROLE, denoise, denoised_head, only
from acclimate._methods.task_defaults import defaults_for

_CLEAR = 2.33  # Standard errors: one-sided, 1%.
_FEWEST = 20  # Rows, to tell anything of a labeller by.
_SUSPECTS_SHOWN = 20


def _groups(problem: Problem, start: Start) -> tuple[Tensor, Tensor]:
    """[units]: the group of each one's row, as the shots are grouped, and whether a held-out shot is in it."""
    rows, hidden = start.subsets[ROLE], [shot for shot in problem.examples.get("shots", ()) if not shot.labelled]
    groups = torch.from_numpy(find_groups([*rows, *hidden]))
    own = groups[problem.task.owners(rows)]
    return own, torch.isin(own, groups[len(rows) :])


class MachineLabelProbe(PooledProbe):
    def applies(self, problem: Problem, start: Start) -> bool:
        """Whether heads can predict machine labels that they have not seen: better than chance, and with no shots to
        judge them, better than the baseline. No shot has a say in this, since every fold shares it.
        """
        if len(rows := start.subsets.get(ROLE, [])) < _FEWEST:
            return False
        probe, tagset = start.probed.probe, problem.tagset
        held_out = denoise(probe, _groups(problem, start)[0], shot_weight=0, rounds=1).held_out
        truths = tagset.truths(probe.labels.tags[ROLE]).float()
        least = _CLEAR / len(truths) ** 0.5
        if start.baseline and "shots" not in problem.examples:
            before = torch.from_numpy(start.baseline.probabilities(rows))
            least = max(least, cosine(before, truths, torch.ones(len(truths))))
        return cosine(tagset.probabilities(held_out), truths, torch.ones(len(truths))) > least

    def fit(self, problem: Problem, start: Start) -> Fitted:
        probed = self.weighed(problem, start) if "shots" in problem.examples else start.probed
        groups, hidden = _groups(problem, start)
        if hidden.all():
            return super().fit(problem, start)
        probe, shot_weight = only(probed.probe, ~hidden), defaults_for(problem.task).shot_weight
        return Fitted(probed.predictor(denoised_head(probe, denoise(probe, groups[~hidden], shot_weight), shot_weight)))

    def unjudged(self, problem: Problem, start: Start) -> Choice:
        """Without shots. To stray far from the baseline is no fault in a model that has had the target's labels."""
        fitted, summary = self.fit(problem, start), wording.unverified(problem.baseline_title, kept_baseline=False)
        verdict = {"outcome": "unverified", "chosen": self.name, "summary": summary, "notes": [], "signals": {}}
        rows = [{"name": self.name, "chosen": True, "signals": {}}]
        return Choice(fitted.predictor, verdict, rows, {self.name: fitted}, (self.name,))

    def describe(self, problem: Problem, start: Start, *, tried: bool, used: bool) -> dict[str, Any]:
        """The report's `machine_labels`. Only its `suspects` quote any text."""
        if ROLE not in problem.examples:
            return {}
        task, given, rows = problem.task, problem.examples[ROLE], start.subsets.get(ROLE, [])
        found: dict[str, Any] = {"examples": len(given), "read": len(rows), "used": used, "accuracy": None}
        summary, suspects = f"Only {len(rows)} machine labels could be read, and it takes {_FEWEST} to use them.", []
        if len(rows) >= _FEWEST:
            probe = (self.weighed(problem, start) if "shots" in problem.examples else start.probed).probe
            right = denoise(probe, _groups(problem, start)[0], defaults_for(task).shot_weight).right
            chances = [float(own.prod()) for own in task.split(rows, right.numpy())]
            ranked = sorted(zip(chances, rows, strict=True), key=lambda pair: pair[0])[:_SUSPECTS_SHOWN]
            suspects = [{"line": row.line, **quote(row), "probability": own} for own, row in ranked if own < 0.5]
            found["accuracy"] = sum(chances) / len(rows)
            fate = "The model learned from them." if used else "The shots chose a model without them."
            summary = (
                f"About {found['accuracy']:.0%} of the {len(rows):,} machine-labelled rows that were read seem right. "
                "Errors that the model would make too go unseen, so an older model or a rule may be far worse. "
                f"{fate if tried else wording.NO_BETTER}"
            )
        said = {loose_spelling(row): row for row in given}
        pairs = [(shot, said.get(loose_spelling(shot))) for shot in problem.examples.get("shots", ())]
        if same := [problem.tags([shot]).equal(problem.tags([row])) for shot, row in pairs if row]:
            found["on_shots"] = {"examples": len(same), "accuracy": sum(same) / len(same)}
            summary += f" Of the {len(same)} that are also shots, {sum(same)} are right."
        return found | {"summary": summary, "suspects": suspects}
