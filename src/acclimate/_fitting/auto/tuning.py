"""`auto` on one backbone that is tuned: the source model, the candidates that branch from it, and their cost."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from acclimate._errors import InputError, warn
from acclimate._fitting.auto.candidates import PROBE, Candidate, list_methods, source_stages
from acclimate._fitting.auto.labelled import choose_with_shots
from acclimate._fitting.auto.new_classes import NEW_OUTPUTS, NewOutputs
from acclimate._fitting.auto.selection import Branch, Choice, Selection, Trainer
from acclimate._fitting.auto.unlabelled import SOURCE_SAMPLE, TARGET_SAMPLE, choose_without_labels
from acclimate._fitting.budget import checking_work, shorter_runs
from acclimate._fitting.builder import Builder, NetworkSpec
from acclimate._fitting.other import with_threshold
from acclimate._fitting.plans import Fitted, work_of
from acclimate._fitting.pool import pool_work
from acclimate._inference.member import Member
from acclimate._inference.units import unit_features
from acclimate._methods import get_method
from acclimate._methods.auto import AutoSettings
from acclimate._methods.settings import Settings
from acclimate._methods.stage import FORWARD_COST, Context
from acclimate._training.learner import Learner


def _with_new_classes(selection: Selection, builder: Builder) -> Selection:
    new, baseline = builder.new, selection.baseline
    if not new.taught:
        return selection
    candidates = {name: own for name, own in selection.candidates.items() if own.reads_shots}
    return replace(
        selection,
        baseline=with_threshold(baseline, builder, knows_shots=False) if new.other in new.taught else baseline,
        candidates={NEW_OUTPUTS: NewOutputs(baseline, [builder.encode(member) for member in baseline]), **candidates},
        new_labels=new.taught,
        baseline_names_all=new.taught == [new.other],
    )


def select(
    builder: Builder,
    settings: AutoSettings,
    context: Context,
    baseline: list[Member],
    candidates: Mapping[str, Trainer],
) -> Selection:
    job = builder.job
    selection = _with_new_classes(
        Selection(baseline, candidates, context, builder.examples, settings, job.seed, builder.metric), builder
    )
    if not job.start:
        return selection
    pairs = zip(selection.baseline, job.start.members, strict=True)
    selection = replace(selection, baseline=[replace(copy, own_tags=given.own_tags) for copy, given in pairs])
    if (calibration := job.start.members[0].calibration) and any(calibration.offsets):
        by_label = dict(zip(job.start.members[0].task.labels, calibration.offsets, strict=True))
        offsets = tuple(by_label.get(label, 0.0) for label in context.task.labels)  # Some may be new.
        selection = replace(selection, baseline_thresholds=calibration._replace(factor=1.0, offsets=offsets))
    seen, adds_logits = set(job.start.description.get("seen_shots", ())), baseline[0].adds_logits
    return replace(selection, seen_shots=seen, baseline_title="the model it started from", adds_logits=adds_logits)


def conclude(choice: Choice, bases: list[Learner], baseline: list[Member]) -> Fitted:
    learners = {name: own.learner for name, own in choice.trained.items() if own.learner}
    kept = [learner for name, learner in learners.items() if name in choice.chosen]
    return Fitted(choice.members, [*bases, *learners.values()], kept, choice, baseline=baseline)


def candidate_work(candidate: Candidate, settings: AutoSettings, context: Context) -> float:
    context = replace(context, fitted=context.fitted or "source" in context.rows)
    # Together the folds train on each shot one time fewer than there are folds, and the refit once more.
    refitted = "shots" in context.rows and candidate.reads_shots and not candidate.network.frozen
    return (settings.folds if refitted else 1) * work_of(candidate.stages(settings, context), context)


class Tuning:
    def __init__(self, builder: Builder, learners: list[Learner]) -> None:
        job, unit = builder.job, learners[0].context.task.unit
        assert isinstance(job.settings, AutoSettings)
        self._builder, self._learners = builder, learners
        # Of a fitted model's members on one network the heaviest goes on, or of equals the one that came last.
        by_weight = sorted(learners, key=lambda item: (NetworkSpec.of(item.member).frozen, item.member.weight))
        self._bases = {NetworkSpec.of(learner.member): learner for learner in by_weight}
        asked = list_methods(job.settings, unit, builder.examples.keys(), fitted=job.start is not None)
        if not self._find(frozen=False):
            if not job.settings.candidates:
                asked = [[PROBE]] if asked else []  # A frozen model goes on as a probe, unless more is asked for.
            elif not job.first_release and any(methods != [PROBE] for methods in asked):
                tunable = builder.unfreeze(by_weight[-1], "tuned")
                self._bases = {NetworkSpec.of(tunable.member): tunable, **self._bases}
        self._candidates = []
        for methods in asked:
            if network := self._probe(unit) if methods == [PROBE] else self._find(frozen=False):
                self._candidates.append(Candidate(network, tuple(methods)))
            elif job.settings.candidates not in (None, "all"):
                raise InputError(
                    f"The candidate {'+'.join(methods)} cannot go on from the model given with --from. Leave it out."
                )

    @property
    def bases(self) -> list[Learner]:
        return list(self._bases.values())

    def _find(self, *, frozen: bool) -> NetworkSpec | None:
        return next((network for network in reversed(self._bases) if network.frozen == frozen), None)

    def _probe(self, unit: str) -> NetworkSpec | None:
        roles, network = self._builder.examples, self._find(frozen=True)
        # Without labels, a new probe is weighed against one tuned member by what each makes of the source.
        if "shots" not in roles and (network or "source" not in roles or len(self._learners) > 1):
            return None
        if network is None:
            network = NetworkSpec(next(iter(self._bases)).backbone, get_method(PROBE).architecture_for(unit), "frozen")
            try:
                self._bases[network] = self._builder.build(network, PROBE)
            except InputError as error:  # The folder that a fitted model's backbone came from may be gone.
                warn(f"The candidate {PROBE} is left out. {error}")
                return None
        return network

    def options(self, settings: Settings) -> Iterator[dict[str, Any]]:
        return shorter_runs(settings)

    def work(self, settings: Settings) -> float:
        assert isinstance(settings, AutoSettings)
        contexts = {network: base.context for network, base in self._bases.items()}
        total = sum(work_of(source_stages(network, settings, own), own) for network, own in contexts.items())
        total += sum(candidate_work(candidate, settings, contexts[candidate.network]) for candidate in self._candidates)
        context = self.bases[0].context
        scored = {"shots": len(context.rows["shots"])} if "shots" in context.rows else {"target": TARGET_SAMPLE}
        scored |= {"source-dev": SOURCE_SAMPLE}
        tokens = sum(context.tokens(role, size) for role, size in scored.items() if role in context.rows)
        total += 2 * pool_work(self._builder, context, settings)
        return total + FORWARD_COST * (1 + len(self._candidates)) * tokens + checking_work(self.bases[0], settings)

    def carry_out(self, settings: Settings) -> Fitted:
        assert isinstance(settings, AutoSettings)
        builder = self._builder
        for network, base in self._bases.items():
            context = base.context
            if network.frozen and "shots" in context.rows:  # All at once, so that a resumed run batches them alike.
                unit_features(context.network, context.task, context.rows["shots"])
            base.loop.run(source_stages(network, settings, context))
        if builder.job.start:
            baseline = [learner.member for learner in self._learners]
        else:
            baseline = [learner.finished() for learner in self._learners if "source" in builder.examples]
        branches = {item.name: Branch(item, self._bases[item.network], settings) for item in self._candidates}
        selection = select(builder, settings, self.bases[0].context, baseline, branches)
        choice = (choose_with_shots if "shots" in builder.examples else choose_without_labels)(selection)
        return conclude(choice, self.bases, selection.baseline)
