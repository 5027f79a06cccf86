"""`auto`'s plan, which is one flow: fit a baseline, fit the candidates that apply, and choose among them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from acclimate._errors import InputError, listed, warn
from acclimate._fitting.budget import checking_work, shorter_runs
from acclimate._fitting.candidates import Candidate, CentredProbe, NewOutputs, PooledProbe, SelfTrainedProbe
from acclimate._fitting.cross_validation import by_cross_validation
from acclimate._fitting.learners import context_for
from acclimate._fitting.machine_labels import MachineLabelProbe
from acclimate._fitting.other import with_other_by_margin
from acclimate._fitting.plan import Result
from acclimate._fitting.problem import Problem
from acclimate._fitting.race import RACED_ON, describe_race
from acclimate._fitting.shortlist import load_shortlist
from acclimate._fitting.sources import Appraisal
from acclimate._fitting.spans import SelfTrainedTagger
from acclimate._fitting.start import Start, asks_to_tune, may_tune, start_anew, start_from
from acclimate._fitting.subsets import choose_subsets, usual_cap
from acclimate._fitting.taught import TaughtProbe
from acclimate._fitting.tuned import Tuned
from acclimate._fitting.verify_sample import pool_work
from acclimate._fitting.without_labels import without_labels
from acclimate._methods.auto import PROBE, auto_settings, source_recipe
from acclimate._methods.settings import TUNING_SETTINGS, Settings
from acclimate._methods.stage import FORWARD_COST

_MACHINE = MachineLabelProbe("machine-label-probe")
CANDIDATES: list[Candidate] = [
    NewOutputs("new-outputs"),
    PooledProbe("pooled-probe"),
    CentredProbe("centred-probe"),
    TaughtProbe("taught-probe"),
    _MACHINE,
    SelfTrainedProbe("self-trained-probe"),
    SelfTrainedTagger("self-trained-tagger"),
    Tuned("fine-tune"),
    Tuned("self-train"),
]
_TUNING_METHODS = ("self-train", "msp-da", "target-mlm", "fine-tune", "mwr")
_LARGER_SHARES = (64, 32, 16, 8, 4, 2)
_REPORT_ROWS = 128  # About how many target examples the report scores.


def list_candidates(problem: Problem) -> list[Candidate]:
    """The table's, or those of the setting `candidates`, where `linear-probe` stands for the table's probes."""
    if not (names := auto_settings(problem.job.settings).named_candidates):
        return CANDIDATES
    roles, fitted = problem.examples, problem.job.start is not None
    if not {"shots", "target"} & roles.keys():
        raise InputError("The candidates of auto need --target or --shots to be judged on.")
    if names == ["all"]:
        every = [*_TUNING_METHODS, "fine-tune+self-train"]
        names = [*(name for name in every if not Tuned(name).lacks(roles, fitted=fitted)), PROBE]
    found: list[Candidate] = [item for item in CANDIDATES if isinstance(item, NewOutputs | MachineLabelProbe)]
    for name in names:
        if name == PROBE:
            found += [kind(PROBE, asked=True) for kind in (PooledProbe, SelfTrainedProbe, SelfTrainedTagger)]
        elif not set(name.split("+")) <= set(_TUNING_METHODS):
            known = listed([*_TUNING_METHODS, PROBE])
            raise InputError(
                f"Unknown candidate {name!r}. The candidates are {known}; all but the last can be joined with +."
            )
        elif lacking := Tuned(name).lacks(roles, fitted=fitted):
            raise InputError(f"The candidate {name} needs {' and '.join(f'--{role}' for role in lacking)}.")
        else:
            found.append(Tuned(name, asked=True))
    return found


def _warn_of_unused_settings(settings: Settings) -> None:
    if changed := [name for name in TUNING_SETTINGS if getattr(settings, name) != getattr(Settings, name)]:
        warn(f"No network was tuned, so {listed(changed)} had no effect. To tune one, --set tune=true.")


def _appraisal(problem: Problem, start: Start, *, used: bool) -> Appraisal | None:
    """None for one source in which the shots find no fault."""
    if not (appraiser := start.appraiser):
        return None
    trust = appraiser.weigh(problem.examples["shots"])
    if trust.whole and len(trust.findings) == 1:
        return None
    return Appraisal(appraiser, trust, "shots", appraiser.weights(trust, problem.examples["source"]) if used else None)


class Auto:
    def __init__(self, problem: Problem) -> None:
        self._candidates, model = list_candidates(problem), problem.given_model
        self.encoders = [member.encoder for member in model.members] if model else load_shortlist(problem)
        self.context = context_for(problem, self.encoders[0])

    def options(self, problem: Problem) -> Iterator[dict[str, Any]]:
        """Tuning goes before any example does, unless the user asked for it. Time to spare goes to more examples."""
        first, *shorter = shorter_runs(problem.job.settings)
        if not may_tune(problem, self.encoders):
            capped = (role for role in ("source", "target", "machine-labels") if role in problem.examples)
            most = max((len(problem.examples[role]) / usual_cap(problem, role) for role in capped), default=1)
            yield from (
                first | {"step_share": share * first["step_share"]} for share in _LARGER_SHARES if share < 2 * most
            )
        yield first
        yield from shorter if asks_to_tune(problem) else (option | {"tune": False} for option in (first, *shorter))

    def _tuning_work(self, problem: Problem) -> float:
        settings, context = problem.job.settings, replace(self.context, encoder=self.encoders[0].on_engine(None))
        work = sum(stage.work(context) for stage in source_recipe(settings, context))
        work += sum(
            item.work(settings, context) for item in self._candidates if isinstance(item, Tuned) and item.suits(problem)
        )
        return work + 2 * pool_work(problem, context) + checking_work(context, settings)

    def work(self, problem: Problem) -> float:
        """As if the dearest encoder won the race, and more examples went on helping."""
        context, sizes = self.context, {role: len(found) for role, found in choose_subsets(problem).items()}
        costs = [encoder.network.cost / context.network.cost for encoder in self.encoders]
        cost = sum(costs) if problem.job.start else max(costs)
        raced = sum(context.tokens(role, min(size, RACED_ON.get(role, size))) for role, size in sizes.items())
        pool = 0 if "target" in sizes else pool_work(problem, context)  # Else it has been read.
        sizes["source-dev"] = len(problem.examples.get("source-dev", ()))
        sizes["target"] = sizes.get("target", 0) + _REPORT_ROWS
        tokens = (
            cost * sum(context.tokens(role, sizes.get(role, 0)) for role in context.rows) + (sum(costs) - cost) * raced
        )
        tuning = max(costs) * self._tuning_work(problem) if may_tune(problem, self.encoders) else 0
        return FORWARD_COST * tokens + cost * pool + tuning

    def carry_out(self, problem: Problem) -> Result:
        model = problem.given_model
        start = start_from(problem, model) if model else start_anew(problem, self.encoders)
        if not (start.tuned or model):
            _warn_of_unused_settings(problem.job.settings)
        # A candidate that does not read the shots cannot learn the new classes in them.
        able = (item for item in self._candidates if item.reads_shots or not problem.new.taught)
        candidates = [item for item in able if item.applies(problem, start)]
        if problem.new.other in problem.new.taught and start.baseline:
            start = replace(start, baseline=with_other_by_margin(problem, start.baseline, knows_shots=False))
        select = by_cross_validation if "shots" in problem.examples else without_labels
        unjudged = _MACHINE in candidates and "shots" not in problem.examples
        choice = _MACHINE.unjudged(problem, start) if unjudged else select(problem, start, candidates)

        tuned = {name: own.learner for name, own in choice.fitted.items() if own.learner}
        pooled = any(isinstance(item, PooledProbe) and item.name in choice.chosen for item in candidates)
        used = _MACHINE.name in choice.chosen
        machine = _MACHINE.describe(problem, start, tried=_MACHINE in candidates, used=used)
        notes = [machine["summary"]] if machine else []
        if (read := len(start.subsets.get("source", ()))) < (given := len(problem.examples.get("source", ()))):
            notes.append(f"The head on frozen states learned from {read:,} of the {given:,} source examples.")
        return Result(
            choice.predictor,
            start.baseline,
            learners=[*filter(None, [start.tuned]), *tuned.values()],
            kept=[learner for name, learner in tuned.items() if name in choice.chosen],
            choice=choice,
            appraisal=_appraisal(problem, start, used=pooled),
            encoder_choice=None if model else describe_race(problem, start.entrants, choice.predictor, start.baseline),
            notes=notes,
            source_read=start.subsets.get("source"),
            machine_labels=machine,
            machine_learned=start.subsets["machine-labels"] if used else (),
        )
