"""`auto`'s plan: the networks to build, the candidates on each, and what they will cost."""

from dataclasses import replace

from acclimate._errors import InputError, warn
from acclimate._fitting.auto.candidates import PROBE, Candidate, list_methods, source_stages
from acclimate._fitting.auto.labelled import choose_with_shots
from acclimate._fitting.auto.selection import Selection
from acclimate._fitting.auto.unlabelled import SOURCE_SAMPLE, TARGET_SAMPLE, choose_without_labels
from acclimate._fitting.builder import Builder, NetworkSpec
from acclimate._fitting.plans import Fitted, work_of
from acclimate._inference.units import keep_states
from acclimate._methods import get_method
from acclimate._methods.auto import AutoSettings
from acclimate._methods.settings import Settings
from acclimate._methods.stage import FORWARD_COST
from acclimate._training.learner import Learner


class Auto:
    def __init__(self, builder: Builder) -> None:
        job, unit = builder.job, builder.learners[0].context.task.unit
        assert isinstance(job.settings, AutoSettings)
        self._builder = builder
        # Of a fitted model's members on one network the heaviest goes on, or of equals the one that came last.
        by_weight = sorted(builder.learners, key=lambda item: (NetworkSpec.of(item.member).frozen, item.member.weight))
        self._bases = {NetworkSpec.of(learner.member): learner for learner in by_weight}
        asked = list_methods(job.settings, unit, builder.examples.keys(), fitted=job.start is not None)
        if not (self._find(frozen=False) or job.settings.candidates):
            asked = [[PROBE]]  # A frozen model can go on only as a probe.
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
        builder, network = self._builder, self._find(frozen=True)
        roles = builder.examples
        # Without labels, a new probe is weighed against one tuned member by what each makes of the source.
        if "shots" not in roles and (network or "source" not in roles or len(builder.learners) > 1):
            return None
        if network is None:
            network = NetworkSpec(builder.job.backbone, get_method(PROBE).architecture_for(unit), "frozen")
            try:
                self._bases[network] = builder.build(network, PROBE)
            except InputError as error:  # The folder that a fitted model's backbone came from may be gone.
                warn(f"The candidate {PROBE} is left out. {error}")
                return None
        return network

    def work(self, settings: Settings) -> float:
        assert isinstance(settings, AutoSettings)
        contexts = {network: base.context for network, base in self._bases.items()}
        total = sum(work_of(source_stages(network, settings, own), own) for network, own in contexts.items())
        for candidate in self._candidates:
            context = contexts[candidate.network]
            context = replace(context, fitted=context.fitted or "source" in context.rows)
            # Together the folds train on each shot one time fewer than there are folds, and the refit once more.
            refitted = "shots" in context.rows and candidate.reads_shots and not candidate.network.frozen
            total += (settings.folds if refitted else 1) * work_of(candidate.stages(settings, context), context)
        context = self.bases[0].context
        scored = {"shots": len(context.rows["shots"])} if "shots" in context.rows else {"target": TARGET_SAMPLE}
        scored |= {"source-dev": SOURCE_SAMPLE}
        tokens = sum(context.tokens(role, size) for role, size in scored.items() if role in context.rows)
        return total + FORWARD_COST * (1 + len(self._candidates)) * tokens

    def carry_out(self, settings: Settings) -> Fitted:
        assert isinstance(settings, AutoSettings)
        job, examples = self._builder.job, self._builder.examples
        for network, base in self._bases.items():
            if network.frozen:
                keep_states(base.context.network, base.context.task, base.context.rows.get("shots", []))
            base.loop.run(source_stages(network, settings, base.context))
        baseline = [learner.member for learner in self._builder.learners if job.start or "source" in examples]
        candidates = {candidate.name: candidate for candidate in self._candidates}
        selection = Selection(baseline, self._bases, candidates, examples, settings, job.seed)
        if job.start:
            seen = set(job.start.description.get("seen_shots", ()))
            selection = replace(selection, seen_shots=seen, baseline_title="the model it started from")
        choice = (choose_with_shots if "shots" in examples else choose_without_labels)(selection)
        kept = [learner for name, learner in choice.learners.items() if name in choice.chosen]
        return Fitted(
            choice.members, [*self.bases, *choice.learners.values()], kept, choice, baseline=selection.baseline
        )
