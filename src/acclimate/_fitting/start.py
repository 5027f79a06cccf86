"""Where `auto`'s candidates start from: an encoder with its probe, perhaps a network to tune, and the baseline."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch

from acclimate._encoders.encoder import NetworkEncoder, NetworkPredictor
from acclimate._fitting.encoders import EncoderSpec
from acclimate._fitting.learners import learner_from, new_learner
from acclimate._fitting.probes import Probed, probe_encoder, probe_members
from acclimate._fitting.problem import Problem
from acclimate._fitting.race import most_agreeing, race, winner_of
from acclimate._fitting.shortlist import serves_frozen
from acclimate._fitting.sources import Appraiser
from acclimate._fitting.subsets import Subsets, choose_subsets
from acclimate._heads.source import source_head
from acclimate._heads.tags import unit_losses
from acclimate._methods.auto import PROBE, auto_settings, source_recipe
from acclimate._runtime.predictor import Predictor
from acclimate._terminal import say
from acclimate._training.learner import Learner

_FIRST_READ, _FIRST_READ_PER_CLASS = 2500, 100  # Source examples that are read before any sign that more would help.
_WORTH_READING_ON = 0.97  # The held-out loss, as a share of what half as many examples gave.


@dataclass(frozen=True)
class Start:
    subsets: Subsets  # What the frozen encoder has read.
    probed: Probed
    baseline: NetworkPredictor | None  # With shots alone there is none.
    appraiser: Appraiser | None  # With a source and shots.
    entrants: Sequence[Probed] = ()  # Of the race, if there was one.
    committee: Sequence[Probed] = ()  # Where the race's winner is in doubt: all the encoders, the student first.
    tuned: Learner | None = None  # It has learned the source.
    prefers_tuned: bool = False  # The tuned network, and not the probe, is the one to adapt if no shots can choose.


def asks_to_tune(problem: Problem) -> bool | None:
    """What the user has said, by the setting `tune` or by naming what needs a tuned network."""
    settings = auto_settings(problem.job.settings)
    if settings.tune is None and settings.candidates:
        return settings.named_candidates != [PROBE]
    return True if settings.tune is None and problem.job.names_architecture else settings.tune


def may_tune(problem: Problem, encoders: Sequence[NetworkEncoder]) -> bool:
    """Tuning takes several times as long as a probe, so unasked it runs only where it is likely to win."""
    if (asked := asks_to_tune(problem)) is not None:
        return asked
    if problem.job.start:
        tunable = any(encoder.network.shape.came_fine_tuned or not encoder.frozen for encoder in encoders)
        return tunable and "shots" in problem.examples
    return not all(serves_frozen(encoder.backbone, problem.task.unit) for encoder in encoders)


def _appraiser(problem: Problem, probed: Probed, subsets: Subsets) -> Appraiser | None:
    return Appraiser(problem, probed.encoders[0], subsets["source"]) if {"source", "shots"} <= subsets.keys() else None


def _read_while_it_helps(problem: Problem, encoder: NetworkEncoder, subsets: Subsets) -> tuple[Probed, Subsets]:
    """A large source is read in doubling parts, until one no longer lowers the probe's held-out loss."""
    source, sizes = subsets.get("source", []), [len(subsets.get("source", ()))]
    while sizes[0] > max(_FIRST_READ, _FIRST_READ_PER_CLASS * problem.task.group_count):
        sizes.insert(0, sizes[0] // 2)
    before = torch.inf
    for size in sizes:
        read = subsets | {"source": source[:size]} if source else subsets
        probed = probe_encoder(problem, encoder, read)
        if probed.probe.loss > _WORTH_READING_ON * before:
            break
        before = probed.probe.loss
    return probed, read


def _committee(problem: Problem, entrants: Sequence[Probed], subsets: Subsets) -> list[Probed]:
    if len(entrants) < 3 or not {"source", "shots", "target"} <= subsets.keys():
        return []
    if (student := most_agreeing(entrants)) is winner_of(entrants):
        return []
    ordered = sorted(entrants, key=lambda item: item is not student)
    return [probe_encoder(problem, item.encoders[0], subsets) for item in ordered]


def _loss_on_source(problem: Problem, predictor: NetworkPredictor) -> float:
    dev = problem.examples["source-dev"]
    logits = problem.task.to_logits(predictor.probabilities(dev).clip(min=1e-6))
    return float(unit_losses(torch.from_numpy(logits), problem.tags(dev)).mean())


def _with_tuned(problem: Problem, start: Start) -> Start:
    """The tuned network is the baseline, unless the probe does better on held-out source and is a candidate."""
    job, (encoder,) = problem.job, start.probed.encoders
    if job.progress:
        say(f"Tuning {encoder.backbone}.")
    spec = EncoderSpec(encoder.backbone, job.architecture, job.settings.tuning, encoder.network.shape.layers)
    tuned = new_learner(problem, spec)
    tuned.loop.run(source_recipe(job.settings, tuned.context))
    if not start.baseline:
        return replace(start, tuned=tuned)
    baseline = Predictor(problem.task, [tuned.finished()])
    compares = "source-dev" in problem.examples and not auto_settings(job.settings).candidates
    if compares and _loss_on_source(problem, start.baseline) < _loss_on_source(problem, baseline):
        return replace(start, tuned=tuned)
    return replace(start, tuned=tuned, baseline=baseline, prefers_tuned=True)


def start_anew(problem: Problem, encoders: Sequence[NetworkEncoder]) -> Start:
    subsets = choose_subsets(problem)
    entrants = race(problem, encoders, subsets) if len(encoders) > 1 else []
    probed, subsets = _read_while_it_helps(
        problem, winner_of(entrants).encoders[0] if entrants else encoders[0], subsets
    )
    baseline = probed.predictor(source_head(probed.probe)) if "source" in problem.examples else None
    start = Start(
        subsets,
        probed,
        baseline,
        _appraiser(problem, probed, subsets),
        entrants,
        _committee(problem, entrants, subsets),
    )
    return _with_tuned(problem, start) if may_tune(problem, probed.encoders) else start


def start_from(problem: Problem, model: NetworkPredictor) -> Start:
    """The model is the baseline, and new heads go on the states of its encoders, frozen or tuned."""
    members, subsets = [replace(item, encoder=item.encoder.cached()) for item in model.members], choose_subsets(problem)
    probed = probe_members(problem, members, subsets)
    start = Start(
        subsets, probed, replace(model, members=members, calibration=None), _appraiser(problem, probed, subsets)
    )
    if not may_tune(problem, probed.encoders):
        return start
    at = max(range(len(members)), key=lambda at: (not members[at].encoder.frozen, members[at].weight))
    tuned = learner_from(problem, members[at], f"member-{at}" if at else None, unfreeze=True)
    return replace(start, tuned=tuned, prefers_tuned=True)
