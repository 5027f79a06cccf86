"""`auto`'s plan: race the encoders on frozen states, adapt their heads, and tune the winner where heads fall short."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch

from acclimate._data.examples import Example, count_labels
from acclimate._fitting.auto.agreement import FROZEN_SELF_TRAIN, choose_by_agreement
from acclimate._fitting.auto.candidates import Candidate, source_stages
from acclimate._fitting.auto.encoders import describe_race
from acclimate._fitting.auto.frozen import FrozenHeads
from acclimate._fitting.auto.labelled import choose_with_shots
from acclimate._fitting.auto.probe import Probe
from acclimate._fitting.auto.race import Standing, finalists, race, weigh_by_loss
from acclimate._fitting.auto.selection import Branch, Choice, Trainer, average
from acclimate._fitting.auto.shortlist import Entrants, enter, warn_of_language
from acclimate._fitting.auto.thresholded import heads_for
from acclimate._fitting.auto.tuning import Tuning, candidate_work, conclude, select
from acclimate._fitting.auto.unlabelled import TARGET_SAMPLE, keep_baseline
from acclimate._fitting.auto.weighed import WeighedHeads, Weighing
from acclimate._fitting.budget import shorter_runs
from acclimate._fitting.builder import Builder, NetworkSpec
from acclimate._fitting.classes import name_examples
from acclimate._fitting.plans import Fitted, Plan, work_of
from acclimate._inference.ensemble import probabilities
from acclimate._inference.member import Member
from acclimate._methods.auto import AutoSettings
from acclimate._methods.common.shares import offsets_from_training
from acclimate._methods.settings import Settings
from acclimate._methods.stage import FORWARD_COST
from acclimate._seeds import sample
from acclimate._tasks.batch import unit_tags
from acclimate._terminal import say
from acclimate._training.learner import Learner

_POOLED = "pooled-probe"
_MOST_READ = {"source": (10_000, 80_000), "target": (1000, 12_000)}  # Examples, and units.
_FEWEST_READ = {"source": 100, "target": 50}
_FEWEST_PER_LABEL = 5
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


def _rare_labels_first(examples: list[Example]) -> list[Example]:
    """So that any first few hold every label."""
    seen: Counter[str] = Counter()
    first, rest = list[Example](), list[Example]()
    for example in examples:
        labels = count_labels([example])
        (first if any(seen[label] < _FEWEST_PER_LABEL for label in labels) else rest).append(example)
        seen.update(labels)
    return first + rest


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
            self.bases, self._proven = Entrants(frozen, proven=True)
        else:
            self.bases, self._proven = enter(builder)
        self._shuffled = {
            role: _rare_labels_first(sample(builder.examples[role], len(builder.examples[role]), job.seed, "probe"))
            for role in _MOST_READ
            if role in builder.examples
        }

    def _most_read(self, role: str) -> int:
        examples, (most, most_units) = self._shuffled[role], _MOST_READ[role]
        units = sum(len(row.labels) for row in self.bases[0].context.rows[role])
        return min(len(examples), most, len(examples) * most_units // max(units, 1))

    def _read(self, settings: Settings) -> dict[str, list[Example]]:
        """The examples that the encoders read, by role. Those that set the features' scale come first."""
        read = {
            role: found[: max(_FEWEST_READ[role], min(settings.share_of(most := self._most_read(role)), most))]
            for role, found in self._shuffled.items()
        }
        context = self.bases[0].context
        if not (context.task.probe_rounds or context.target_prior) and self._builder.examples.keys() & {
            "source",
            "shots",
        }:
            read.pop("target", None)
        every = read | {"shots": self._builder.examples.get("shots", [])}
        every["names"] = name_examples(self._builder.new, context)
        return {role: every[role] for role in ("source", "shots", "target", "names") if every.get(role)}

    def _tunes(self, settings: AutoSettings) -> bool | None:
        """Whether the winner is tuned, or None if that depends on how the race goes."""
        if self._builder.job.start:
            return self._tuned is not None and settings.tune is not False
        if settings.tune is not None:
            return settings.tune
        unread = "source" in self._shuffled and self._most_read("source") < len(self._shuffled["source"])
        return True if unread or not self._proven else None

    def _tuned_candidate(self, network: NetworkSpec) -> Candidate:
        return Candidate(network, ("fine-tune" if "shots" in self._builder.examples else "self-train",))

    def options(self, settings: Settings) -> Iterator[dict[str, Any]]:
        """Tuning goes before any example does."""
        assert isinstance(settings, AutoSettings)
        first, *shorter = shorter_runs(settings)
        yield first
        yield from (
            shorter
            if settings.tune or self._builder.job.tunes
            else (item | {"tune": False} for item in (first, *shorter))
        )

    def work(self, settings: Settings) -> float:
        """As if every encoder stayed in the race, and the dearest were tuned."""
        assert isinstance(settings, AutoSettings)
        sizes = {role: len(found) for role, found in self._read(settings).items()}
        sizes |= {"source-dev": len(self._builder.examples.get("source-dev", ()))}
        sizes["target"] = sizes.get("target", 0) + _REPORT_ROWS
        costs = [base.context.network.cost / self.bases[0].context.network.cost for base in self.bases]
        total = FORWARD_COST * sum(
            cost * base.context.tokens(role, size)
            for cost, base in zip(costs, self.bases, strict=True)
            for role, size in sizes.items()
            if role in base.context.rows
        )
        context = self.bases[0].context
        if settings.explain and "source" in sizes:
            total += FORWARD_COST * context.tokens("source", len(self._shuffled["source"]) - sizes["source"])
        if self._builder.job.tunes or self._tunes(settings) is not False:
            network = NetworkSpec.of(self.bases[0].member)._replace(tuning=settings.tuning)
            tuning = work_of(source_stages(network, settings, context), context)
            if context.rows.keys() & {"shots", "target"}:
                tuning += candidate_work(self._tuned_candidate(network), settings, context)
            total += max(costs) * (
                tuning
                + FORWARD_COST
                * (settings.explain and "source" in sizes and context.tokens("source", len(context.rows["source"])))
            )
        return total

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
            choice = choose_by_agreement(selection, heads, tuned, shares, self._shuffled["target"][:TARGET_SAMPLE])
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
        builder, read = self._builder, self._read(settings)
        weighs = read.keys() >= {"source", "shots"} and not builder.job.tunes
        if builder.job.start:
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
        return describe_race(fitted, first, self._weighed or standing, builder)
