"""The two ways a run goes: one method's recipe, or `auto`'s choice among several. Each can say what it will cost."""

from dataclasses import dataclass, replace
from typing import Protocol

from acclimate._errors import InputError, warn
from acclimate._fitting.auto import Choice, Selection, Trunks, choose
from acclimate._fitting.auto.candidates import candidate_stages, probe_trunk_stages, reads_shots
from acclimate._fitting.auto.unlabelled import SOURCE_SAMPLE, TARGET_SAMPLE
from acclimate._fitting.builder import Builder
from acclimate._inference.member import Member
from acclimate._inference.units import predict_logits
from acclimate._methods import get_method
from acclimate._methods.auto import PROBE, AutoSettings, list_candidates
from acclimate._methods.common.shares import offsets_from_training, offsets_toward
from acclimate._methods.settings import Settings
from acclimate._methods.stage import FORWARD_COST, Context, Stage
from acclimate._training.devices import seed_torch
from acclimate._training.learner import Learner

_PRIOR_SAMPLE = 512


@dataclass(frozen=True)
class Fitted:
    members: list[Member]
    learners: list[Learner]  # Those whose history is kept, the trunks first.
    kept: list[Learner]  # Those that the members came from.
    choice: Choice | None = None
    changed: bool = True  # The model is not just what the first trainee's loop last measured.


class Plan(Protocol):
    trunks: list[Learner]

    def work(self, settings: Settings) -> float:
        """The expected time, counted in tokens of plain training."""

    def carry_out(self, settings: Settings) -> Fitted: ...


def _work(stages: list[Stage], context: Context) -> float:
    return sum(stage.work(context) for stage in stages)


def _for_member(settings: Settings, learner: Learner) -> Settings:
    """The members of a fitted model may differ in what is trained, and so in the rate that suits them."""
    return replace(settings, tuning=learner.member.network.shape.tuning)


class Recipe:
    def __init__(self, builder: Builder) -> None:
        self.trunks = builder.learners
        self._job = builder.job

    def _stages(self, settings: Settings, learner: Learner) -> list[Stage]:
        return get_method(self._job.method).recipe(_for_member(settings, learner), learner.context)

    def work(self, settings: Settings) -> float:
        return sum(_work(self._stages(settings, trunk), trunk.context) for trunk in self.trunks)

    def carry_out(self, settings: Settings) -> Fitted:
        for trunk in self.trunks:
            stages = [stage for stage in self._stages(settings, trunk) if stage.steps]
            trunk.loop.run(stages)
            if trunk.context.target_prior and stages:
                self._meet_prior(trunk.context, stages[-1].roles[0])
        changed = len(self.trunks) > 1 or bool(self._job.target_prior)
        return Fitted([trunk.member for trunk in self.trunks], self.trunks, self.trunks, changed=changed)

    def _meet_prior(self, context: Context, last_role: str) -> None:
        if "target" in context.rows:
            seed_torch(context.network.device, self._job.seed, "prior")
            logits = predict_logits(context.network, context.task, context.sample("target", _PRIOR_SAMPLE))
            offsets = offsets_toward(context, logits, logits.new_tensor(context.target_prior))
        else:
            offsets = offsets_from_training(context, last_role)
        context.network.rescale(1, offsets)


def _heaviest(learners: list[Learner], *, frozen: bool) -> Learner | None:
    found = [item for item in learners if (item.member.network.shape.tuning == "frozen") == frozen]
    # Of equals the last, since an average lists what trained on the shots after what did not.
    return max(reversed(found), key=lambda item: item.member.weight, default=None)


class Auto:
    def __init__(self, builder: Builder) -> None:
        job, roles = builder.job, builder.examples.keys()
        assert isinstance(job.settings, AutoSettings)
        self._builder = builder
        self._tuned = _heaviest(builder.learners, frozen=False)
        self._probe = _heaviest(builder.learners, frozen=True)
        asked = list_candidates(job.settings, builder.inputs.task, roles, fitted=job.start is not None)
        if not (self._tuned or job.settings.candidates):
            asked = [PROBE]  # A frozen model can go on only as a probe.
        self._names = [name for name in asked if self._prepare(name)]
        if job.settings.candidates not in (None, "all") and (left := set(asked) - set(self._names)):
            raise InputError(f"The candidate {min(left)} cannot go on from the model given with --from. Leave it out.")
        self.trunks = [trunk for trunk in (self._tuned, self._probe) if trunk]

    def _prepare(self, name: str) -> bool:
        """Whether a candidate has a trunk to branch from. A probe's is built here, if need be."""
        if name != PROBE:
            return self._tuned is not None
        roles = self._builder.examples
        # Without labels, a new probe is weighed against one tuned member by what each makes of the source.
        if "shots" not in roles and (self._probe or "source" not in roles or len(self._builder.learners) > 1):
            return False
        self._probe = self._probe or self._build_probe()
        return self._probe is not None

    def _build_probe(self) -> Learner | None:
        architecture = "bi-encoder" if self._builder.inputs.task == "match" else self._builder.job.architecture
        try:
            return self._builder.build(architecture, "frozen", PROBE)
        except InputError as error:  # The folder that a fitted model's backbone came from may be gone.
            warn(f"The candidate {PROBE} is left out. {error}")
            return None

    def _trunk_stages(self, settings: Settings, trunk: Learner) -> list[Stage]:
        if trunk is self._probe:
            return probe_trunk_stages(settings, trunk.context) if PROBE in self._names else []
        return get_method("auto").recipe(settings, trunk.context)

    def work(self, settings: Settings) -> float:
        assert isinstance(settings, AutoSettings)
        total = sum(_work(self._trunk_stages(settings, trunk), trunk.context) for trunk in self.trunks)
        for name in self._names:
            trunk = self._probe if name == PROBE else self._tuned
            assert trunk is not None
            context = replace(trunk.context, fitted=trunk.context.fitted or "source" in trunk.context.rows)
            # Together the folds train on each shot one time fewer than there are folds, and the refit once more.
            runs = settings.folds if "shots" in context.rows and reads_shots(name) else 1
            total += runs * _work(candidate_stages(name, settings, context), context)
        context = self.trunks[0].context
        looks = {"shots": len(context.rows["shots"])} if "shots" in context.rows else {"target": TARGET_SAMPLE}
        looks |= {"source-dev": SOURCE_SAMPLE}
        looked_at = sum(context.tokens(role, size) for role, size in looks.items() if role in context.rows)
        return total + FORWARD_COST * (1 + len(self._names)) * looked_at

    def carry_out(self, settings: Settings) -> Fitted:
        assert isinstance(settings, AutoSettings)
        job, examples = self._builder.job, self._builder.examples
        for trunk in self.trunks:
            trunk.loop.run(self._trunk_stages(settings, trunk))
        has_baseline = job.start is not None or "source" in examples
        baseline = [learner.member for learner in self._builder.learners if has_baseline]
        selection = Selection(Trunks(baseline, self._tuned, self._probe), self._names, examples, settings, job.seed)
        if job.start:
            seen = set(job.start.description.get("seen_shots", ()))
            selection = replace(selection, seen_shots=seen, baseline_title="the model it started from")
        choice = choose(selection)
        kept = [learner for name, learner in choice.learners.items() if name in choice.chosen]
        return Fitted(choice.members, [*self.trunks, *choice.learners.values()], kept, choice)
