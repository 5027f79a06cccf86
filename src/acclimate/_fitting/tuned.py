"""Named methods as candidates of `auto`. Each goes on from a copy of the network that has learned the source."""

from collections.abc import Collection
from dataclasses import dataclass, fields, replace

from acclimate._fitting.candidates import Candidate
from acclimate._fitting.choice import Fitted
from acclimate._fitting.guard import guard
from acclimate._fitting.problem import Problem
from acclimate._fitting.start import Start
from acclimate._methods import get_method
from acclimate._methods.auto import auto_settings
from acclimate._methods.common.new_classes import with_new_classes
from acclimate._methods.common.shares import offsets_from_training
from acclimate._methods.settings import Settings
from acclimate._methods.stage import Context, Stage
from acclimate._runtime.predictor import Predictor

_SHORT_MWR_STEPS = 30  # It reads the shots, so it is run again for each fold.


def _settings_for(method: str, settings: Settings) -> Settings:
    common = {item.name: getattr(settings, item.name) for item in fields(Settings)}
    if method == "mwr":
        common["max_steps"] = settings.max_steps or settings.share_of(_SHORT_MWR_STEPS)
    return get_method(method).settings(**common)


@dataclass(frozen=True)
class Tuned(Candidate):
    """Its name is a method's, or several joined with +, which run in turn."""

    @property
    def methods(self) -> list[str]:
        return self.name.split("+")

    @property
    def reads_shots(self) -> bool:
        return any(get_method(method).trains_on("shots") for method in self.methods)

    def lacks(self, roles: Collection[str], *, fitted: bool) -> list[str]:
        """The roles that it needs beside these. With no source model, fine-tune starts from the shots."""
        fitted = fitted or self.methods[0] == "fine-tune"
        needs = [role for method in self.methods for role in get_method(method).needed(fitted=fitted)]
        return [role for role in dict.fromkeys(needs) if role not in roles]

    def suits(self, problem: Problem) -> bool:
        """Whether it was asked for, or is the usual way to tune on this data."""
        fits = not self.lacks(problem.examples, fitted=problem.job.start is not None)
        return self.asked or (fits and self.reads_shots == ("shots" in problem.examples))

    def applies(self, problem: Problem, start: Start) -> bool:
        return bool(start.tuned and (self.asked or start.prefers_tuned or self.reads_shots)) and self.suits(problem)

    def stages(self, settings: Settings, context: Context) -> list[Stage]:
        stages: list[Stage] = []
        for method in self.methods:
            if method == "fine-tune" and not (context.fitted or stages):
                method = "shots-only"
            stages += get_method(method).recipe(_settings_for(method, settings), replace(context, fitted=True))
        return with_new_classes(stages, settings, context) if self.reads_shots else stages

    def work(self, settings: Settings, context: Context) -> float:
        context = replace(context, fitted=context.fitted or "source" in context.rows)
        # Together the folds train on each shot one time fewer than there are folds, and the refit once more.
        times = auto_settings(settings).folds if self.reads_shots else 1
        return times * sum(stage.work(context) for stage in self.stages(settings, context))

    def fit(self, problem: Problem, start: Start) -> Fitted:
        assert start.tuned is not None
        shots, rows = problem.examples.get("shots"), start.tuned.context.rows
        kept = {"shots": [row for row in rows["shots"] if shots[row.example].labelled]} if shots else {}
        learner = start.tuned.branch(
            self.name if problem.fold is None else f"{self.name} fold {problem.fold + 1}", kept
        )
        guard(problem, learner, stages := self.stages(problem.job.settings, learner.context), start)
        learner.loop.run(stages)
        predictor = Predictor(problem.task, [learner.finished()])
        if stages and stages[-1].roles == ["shots"]:
            predictor = predictor.shifted(offsets_from_training(learner.context, "shots"))
        return Fitted(predictor, learner)
