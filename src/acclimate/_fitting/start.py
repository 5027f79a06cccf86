"""Where `auto`'s candidates start from: the encoders with their probes, a network to tune, and the baseline."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch

from acclimate._encoders.encoder import NetworkEncoder, NetworkPredictor
from acclimate._fitting.choice import average
from acclimate._fitting.encoders import EncoderSpec
from acclimate._fitting.learners import learner_from, new_learner
from acclimate._fitting.probes import Probed, ensemble_of, labels_of, predictor_of, probe_on
from acclimate._fitting.problem import Problem
from acclimate._fitting.race import Race, race, weigh_by_loss
from acclimate._fitting.sources import Appraiser
from acclimate._fitting.subsets import Subsets, choose_subsets, most_read
from acclimate._heads.source import source_heads
from acclimate._heads.tags import unit_losses
from acclimate._methods.auto import PROBE, auto_settings, source_recipe
from acclimate._methods.common.shares import offsets_from_training
from acclimate._runtime.predictor import Predictor
from acclimate._terminal import say
from acclimate._training.learner import Learner

_LEAST_READ = 0.5  # Of the source. Tuning gains from more examples, where heads do not.
_WEAK_LOSS = 0.75  # Of the loss of guessing. With two classes that is an accuracy near 75%.


@dataclass(frozen=True)
class Start:
    subsets: Subsets  # What the frozen encoders have read.
    probed: list[Probed]
    appraiser: Appraiser | None  # With a source and shots.
    race: Race | None = None  # A fitted model keeps its encoders.
    tuned: Learner | None = None  # It has learned the source.
    tuned_share: float = 0.0  # In a model that also has heads on the frozen encoders.
    baseline: NetworkPredictor | None = None  # With shots alone there is none.

    def unadapted(self, problem: Problem, *, meets_prior: bool = False) -> list[NetworkPredictor]:
        """The heads on the frozen encoders, and then any tuned network, as the source left them."""
        heads = source_heads(ensemble_of(self.probed, labels_of(problem, self.subsets)), meets_prior=meets_prior)
        models = [predictor_of(problem, self.probed, heads)]
        if self.tuned:
            tuned = Predictor(problem.task, [self.tuned.finished()])
            models.append(tuned.shifted(offsets_from_training(self.tuned.context, "source")) if meets_prior else tuned)
        return models

    def blend(self, models: Sequence[NetworkPredictor]) -> NetworkPredictor:
        """Of heads and a tuned network, in the order of `unadapted`."""
        return average(models, [1 - self.tuned_share, self.tuned_share][: len(models)])


def asks_to_tune(problem: Problem) -> bool | None:
    """What the user has said, by the setting `tune` or by naming what needs a tuned network."""
    settings = auto_settings(problem.job.settings)
    if settings.tune is None and settings.candidates:
        return settings.named_candidates != [PROBE]
    return True if settings.tune is None and problem.job.names_architecture else settings.tune


def _share_if_named(problem: Problem) -> float | None:
    """The tuned network's share where the user names candidates: all, unless the heads are among them."""
    if not (named := auto_settings(problem.job.settings).named_candidates):
        return None
    return 0.5 if {PROBE, "all"} & set(named) else 1.0


def _appraiser(problem: Problem, probed: Sequence[Probed], subsets: Subsets) -> Appraiser | None:
    """On the encoder that best predicts each source's labels from its other rows."""
    if not {"source", "shots"} <= subsets.keys():
        return None
    appraisers = (Appraiser(problem, item.encoder, subsets["source"]) for item in probed)
    return max(appraisers, key=lambda appraiser: sum(appraiser.sources.fits))


def _heads_fall_short(problem: Problem, start: Start) -> bool:
    if not (source := problem.examples.get("source")):
        return False
    mixed = start.appraiser and start.appraiser.mixture_is_at_fault
    return most_read(problem, "source") < _LEAST_READ * len(source) or (
        start.probed[0].probe.loss > _WEAK_LOSS and not mixed
    )


def _log_loss(problem: Problem, predictor: NetworkPredictor) -> float:
    dev = problem.examples["source-dev"]
    logits = problem.task.to_logits(predictor.probabilities(dev).clip(min=1e-6))
    return float(unit_losses(torch.from_numpy(logits), problem.tags(dev)).mean())


def _with_tuned_winner(problem: Problem, start: Start) -> Start:
    """Its tuned copy is the second pass that a model may cost, so the other winners go."""
    job, winner = problem.job, start.probed[0]._replace(weight=1.0)
    if job.progress:
        say(f"Tuning {winner.encoder.backbone}.")
    spec = EncoderSpec(
        winner.encoder.backbone, job.architecture, job.settings.tuning, winner.encoder.network.shape.layers
    )
    tuned = new_learner(problem, spec)
    tuned.loop.run(source_recipe(job.settings, tuned.context))
    start = replace(start, probed=[winner], tuned=tuned, tuned_share=0.5)
    if share := _share_if_named(problem):
        return replace(start, tuned_share=share)
    if "source" not in problem.examples or "source-dev" not in problem.examples:
        return start
    return replace(start, tuned_share=weigh_by_loss([_log_loss(problem, own) for own in start.unadapted(problem)])[1])


def start_anew(problem: Problem, encoders: Sequence[NetworkEncoder], *, proven: bool) -> Start:
    """`proven` says that the encoders' frozen states are known to serve."""
    subsets = choose_subsets(problem)
    raced = race(problem, encoders, subsets)
    start = Start(subsets, raced.winners, _appraiser(problem, raced.finalists, subsets), raced)
    if (tunes := asks_to_tune(problem)) is None:
        tunes = not proven or _heads_fall_short(problem, start)
    start = _with_tuned_winner(problem, start) if tunes else start
    return replace(start, baseline=start.blend(start.unadapted(problem))) if "source" in problem.examples else start


def start_from(problem: Problem, model: NetworkPredictor) -> Start:
    """New heads go on a fitted model's frozen encoders, or if it has none, on the states of its tuned ones."""
    under_heads = [item for item in model.members if item.encoder.frozen and model.adds_logits] or model.members
    members = [replace(item, encoder=item.encoder.cached()) if item in under_heads else item for item in model.members]
    subsets, total = choose_subsets(problem), sum(item.weight for item in under_heads)
    probed = [
        Probed(item.encoder, probe_on(problem, item.encoder, subsets, item.head), item.weight / total)
        for item in members
        if item.encoder.cache
    ]
    baseline = replace(model, members=members, calibration=None)
    start = Start(subsets, probed, _appraiser(problem, probed, subsets), baseline=baseline)
    tunable = max(members, key=lambda item: (not item.encoder.frozen, item.weight))
    apart = tunable.encoder.cache is None
    if (tunes := asks_to_tune(problem)) is None:
        tunes = apart or ("shots" in subsets and not tunable.encoder.frozen)
    if not tunes:
        return start
    share = _share_if_named(problem) or (tunable.weight if apart else 0.5)
    name = f"member-{at}" if (at := members.index(tunable)) else None
    return replace(start, tuned=learner_from(problem, tunable, name, unfreeze=True), tuned_share=share)
