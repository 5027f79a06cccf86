"""`auto`'s plan: race the encoders on frozen states, adapt their heads, and tune the winner where heads fall short."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch

from acclimate._data.examples import Example
from acclimate._fitting.auto.agreement import FROZEN_SELF_TRAIN, choose_by_agreement
from acclimate._fitting.auto.candidates import Candidate, source_stages
from acclimate._fitting.auto.encoders import describe_race
from acclimate._fitting.auto.frozen import FrozenHeads
from acclimate._fitting.auto.labelled import choose_with_shots
from acclimate._fitting.auto.probe import Probe
from acclimate._fitting.auto.race import Standing, finalists, race, weigh_by_loss
from acclimate._fitting.auto.reading import Reading
from acclimate._fitting.auto.selection import Branch, Choice, Trainer, average
from acclimate._fitting.auto.shortlist import enter, warn_of_language
from acclimate._fitting.auto.thresholded import heads_for
from acclimate._fitting.auto.tuning import Tuning, candidate_work, conclude, select
from acclimate._fitting.auto.unlabelled import TARGET_SAMPLE, keep_baseline
from acclimate._fitting.auto.weighed import WeighedHeads, Weighing
from acclimate._fitting.budget import checking_work, shorter_runs
from acclimate._fitting.builder import Builder, NetworkSpec
from acclimate._fitting.plans import Fitted, Plan, work_of
from acclimate._fitting.pool import pool_work
from acclimate._inference.ensemble import probabilities
from acclimate._inference.member import Member
from acclimate._methods.auto import AutoSettings
from acclimate._methods.common.shares import offsets_from_training
from acclimate._methods.settings import Settings
from acclimate._methods.stage import FORWARD_COST
from acclimate._tasks.batch import unit_tags
from acclimate._terminal import say
from acclimate._training.learner import Learner

_POOLED = "pooled-probe"
_LEAST_READ = 0.5  # Of the source. Tuning gains from more examples, where heads do not.
_WEAK_LOSS = 0.75  # Of the loss of guessing. With two classes that is an accuracy near 75%.
_REPORT_ROWS = 128  # About how many source-dev and target examples the report scores.


def plan_auto(builder: Builder) -> Plan:
    """A run that says how to tune a backbone, or goes on from a tuned model, has no encoder to choose."""
    job = builder.job
    if job.first_release or (job.tunes and len(job.backbones) < 2):
        return Tuning(builder, builder.learners)
    if job.start and not any(item.adds_logits and NetworkSpec.of(item).frozen for item in job.start.members):
        return Tuning(builder, builder.learners)
    return Auto(builder)


def _log_loss(members: list[Member], examples: list[Example]) -> float:
    task, found = members[0].task, torch.cat(probabilities(members, examples)[0]).clamp(min=1e-6)
    return float(task.losses(task.to_logits(found), unit_tags(task.encode(examples))).mean())


class Auto:
    def __init__(self, builder: Builder) -> None:
        self._builder, job = builder, builder.job
        self._tuned: Learner | None = None  # Of a fitted model.
        self._weighing: Weighing | None = None  # With a source and shots.
        self._weighed: Standing | None = None  # The encoders that won on the weighed source, if they are the model.
        if job.start:
            frozen = [learner for learner in builder.learners if NetworkSpec.of(learner.member).frozen]
            self._tuned = next((item for item in builder.learners if not NetworkSpec.of(item.member).frozen), None)
            self.bases, self._proven = frozen, True
        else:
            self.bases, self._proven = enter(builder)
        self._reading = Reading(builder, self.bases[0].context)

    def _tunes(self, settings: AutoSettings) -> bool | None:
        """Whether the winner is tuned, or None if that depends on how the race goes."""
        if self._builder.job.start:
            return self._tuned is not None and settings.tune is not False
        if settings.tune is not None:
            return settings.tune
        return True if self._reading.source_share < _LEAST_READ or not self._proven else None

    def _tuned_candidate(self, network: NetworkSpec) -> Candidate:
        return Candidate(network, ("fine-tune" if "shots" in self._builder.examples else "self-train",))

    def options(self, settings: Settings) -> Iterator[dict[str, Any]]:
        """Tuning goes before any example does."""
        assert isinstance(settings, AutoSettings)
        first, *shorter = shorter_runs(settings)
        yield first
        must_tune = settings.tune or self._builder.job.tunes
        yield from shorter if must_tune else (option | {"tune": False} for option in (first, *shorter))

    def _tuning_work(self, settings: AutoSettings) -> float:
        context = self.bases[0].context
        network = NetworkSpec.of(self.bases[0].member)._replace(tuning=settings.tuning)
        work = work_of(source_stages(network, settings, context), context)
        if context.rows.keys() & {"shots", "target"}:
            work += candidate_work(self._tuned_candidate(network), settings, context)
        return work + 2 * pool_work(self._builder, context, settings) + checking_work(self.bases[0], settings)

    def work(self, settings: Settings) -> float:
        """As if every encoder stayed in the race, and the dearest were tuned."""
        assert isinstance(settings, AutoSettings)
        given, first = self._builder.examples, self.bases[0].context
        sizes = Counter({role: len(found) for role, found in self._reading.examples(settings).items()})
        sizes.update({"source-dev": len(given.get("source-dev", ())), "target": _REPORT_ROWS})
        costs = [base.context.network.cost / first.network.cost for base in self.bases]
        tokens = sum(
            cost * base.context.tokens(role, sizes[role])
            for cost, base in zip(costs, self.bases, strict=True)
            for role in base.context.rows
        )
        if settings.explain and "source" in given:
            tokens += first.tokens("source", len(given["source"]) - sizes["source"])
        tunes = self._builder.job.tunes or self._tunes(settings) is not False
        pool = 0 if first.task.probe_rounds else max(costs) * pool_work(self._builder, first, settings)  # Else read.
        return FORWARD_COST * tokens + pool + (max(costs) * self._tuning_work(settings) if tunes else 0)

    def _build_tuned(self, winner: Learner, settings: AutoSettings) -> Learner:
        job, member = self._builder.job, winner.member
        if job.progress:
            say(f"Tuning {member.backbone}.")
        spec = NetworkSpec(member.backbone, job.architecture, settings.tuning, member.network.shape.layers)
        return self._builder.build(spec)

    def _adapt(self, standing: Standing, tuned: Learner | None, settings: AutoSettings) -> Fitted:
        builder, heads = self._builder, heads_for(standing)
        examples, bases = builder.examples, [probe.base for probe in standing.probes]
        candidates: dict[str, Trainer] = {_POOLED if "shots" in examples else FROZEN_SELF_TRAIN: heads}
        if weighed := self._weighing and WeighedHeads(self._weighing, standing):
            candidates[_POOLED] = weighed
        shares = [1.0]  # Of the frozen heads, and of the tuned network.
        if tuned:
            network = NetworkSpec.of(tuned.member)
            tuned.loop.run(source_stages(network, settings, tuned.context))
            candidate = self._tuned_candidate(network)
            candidates[candidate.name], shares = Branch(candidate, tuned, settings), [0.5, 0.5]
        baseline: list[Member] = []
        if builder.job.start:
            baseline = [learner.member for learner in builder.learners]
            shares = [1 - tuned.member.weight, tuned.member.weight] if tuned else shares
        elif "source" in examples:
            models = [heads.unadapted(), *([[tuned.finished()]] if tuned else [])]
            if tuned and "source-dev" in examples:
                shares = weigh_by_loss([_log_loss(model, examples["source-dev"]) for model in models])
            baseline = average(models, shares)
        selection = select(builder, settings, bases[0].context, baseline, candidates)
        selection = replace(selection, adds_logits=True, most_passes=len(bases) + bool(tuned))
        if "shots" in examples:
            choice = choose_with_shots(selection)
        elif "target" in examples:
            choice = choose_by_agreement(
                selection, heads, tuned, shares, self._reading.shuffled["target"][:TARGET_SAMPLE]
            )
        else:
            choice = self._keep_source(heads, tuned, shares)
        if weighed and choice.chosen == (_POOLED,):
            self._weighed, bases = weighed.standing, [probe.base for probe in weighed.standing.probes]
        appraisal = self._weighing.appraisal(used=_POOLED in choice.chosen) if self._weighing else None
        return replace(conclude(choice, [*([tuned] if tuned else []), *bases], selection.baseline), appraisal=appraisal)

    def _keep_source(self, heads: FrozenHeads, tuned: Learner | None, shares: list[float]) -> Choice:
        if tuned and tuned.context.target_prior:
            tuned.context.network.rescale(1, offsets_from_training(tuned.context, "source"))
        models = [heads.unadapted(with_prior=True), *([[tuned.finished()]] if tuned else [])]
        return keep_baseline(average(models, shares))

    def carry_out(self, settings: Settings) -> Fitted:
        assert isinstance(settings, AutoSettings)
        builder, read = self._builder, self._reading.examples(settings)
        weighs = read.keys() >= {"source", "shots"} and not builder.job.tunes
        if builder.job.start:
            warn_of_language(builder, self.bases[0])
            weights = [base.member.weight for base in self.bases]
            standing = Standing([Probe(base, read) for base in self.bases], [item / sum(weights) for item in weights])
            self._weighing = Weighing(builder, self.bases, read) if weighs else None
            return self._adapt(standing, self._tuned if self._tunes(settings) else None, settings)
        first, standing = race(self.bases, read)
        winner, tunes = standing.probes[0], self._tunes(settings)
        warn_of_language(builder, winner.base)
        self._weighing = Weighing(builder, finalists(first, read), read) if weighs else None
        weak = winner.loss > _WEAK_LOSS and not (self._weighing and self._weighing.explains_weak_heads)
        if builder.job.tunes:
            standing = Standing([winner], [1.0])
            fitted = Tuning(builder, [self._build_tuned(winner.base, settings)]).carry_out(settings)
        elif tunes or (tunes is None and "source" in read and weak):
            standing = Standing([winner], [1.0])  # Its tuned copy is the second pass that a model may cost.
            fitted = self._adapt(standing, self._build_tuned(winner.base, settings), settings)
        else:
            fitted = self._adapt(standing, None, settings)
        return describe_race(fitted, first, self._weighed or standing, builder, len(read.get("source", ())))
