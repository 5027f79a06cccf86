"""Ordinary supervised training, and the three methods made of nothing else."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from acclimate._methods.common.new_classes import rehearsal
from acclimate._methods.method import MSP_DA_PAPER, MWR_PAPER, Method
from acclimate._methods.settings import Settings, setting
from acclimate._methods.stage import Context, Drawn, Numbers, Stage, Stream, mean_loss_gradient

_WARMUP_SHARE = 0.6
_SHOTS_ONLY_EPOCHS = 10
# A small set gets more passes, up to a limit, since a new head needs about this many steps whatever the data.
_FEWEST_SOURCE_STEPS = 150
_FEWEST_SHOTS_ONLY_STEPS = 80
_MOST_EPOCHS = 25
_FROZEN_EPOCH_FACTOR = 8  # A head alone learns slowly, and its steps cost little.


class PlainStage(Stage):
    def __init__(
        self, name: str, role: str, steps: int, settings: Settings, *, start: int = 0, decay: bool = True
    ) -> None:
        # Keeping only the common settings lets different methods share a finished stage.
        common = Settings(**settings.common())
        super().__init__(name, steps, {role: Stream(settings.batch_size, start)}, common, decay=decay)

    def step(self, rows: Drawn, step: int) -> Numbers:
        drawn = [row for some in rows.values() for row in some]
        loss, gradient = mean_loss_gradient(self.context.network, self.context.collate(drawn))
        self.update(gradient, step)
        return {"loss": loss}


def _steps(epochs: float, rows: int, settings: Settings) -> int:
    return math.ceil(epochs * max(1, rows / settings.batch_size))


def _planned_steps(rows: int, settings: Settings, usual_epochs: float, fewest: int) -> int:
    if settings.epochs is not None:
        return settings.share_of(_steps(settings.epochs, rows, settings))
    usual = max(_steps(usual_epochs, rows, settings), min(fewest, _steps(_MOST_EPOCHS, rows, settings)))
    return settings.share_of(usual)


class SourcePlan(NamedTuple):
    warmup: Stage
    steps: int  # Of the main stage.
    stream: Stream  # The source for the main stage, from where the warm-up stops.


def plan_source(settings: Settings, context: Context) -> SourcePlan:
    """The warm-up and the main stage share the epochs, unless their steps are set."""
    epochs = context.defaults.epochs * (_FROZEN_EPOCH_FACTOR if context.frozen else context.network.epoch_factor)
    total = _planned_steps(len(context.rows["source"]), settings, epochs, _FEWEST_SOURCE_STEPS)
    usual = int(_WARMUP_SHARE * total)
    warmup = usual if settings.warmup_steps is None else settings.warmup_steps
    main = settings.max_steps or total - min(warmup, usual)
    if context.fitted:
        warmup = 0
    # The warm-up's rate stays at its peak: the main stage brings it down.
    stage = PlainStage("warmup", "source", warmup, settings, decay=False)
    return SourcePlan(stage, main, Stream(settings.batch_size, warmup))


def recipe_with_target(kind: type[Stage], name: str) -> Callable[[Any, Context], list[Stage]]:
    """The warm-up, then a stage of `kind` on the source and the target. The settings need a `target_batch_size`."""

    def recipe(settings: Any, context: Context) -> list[Stage]:
        warmup, steps, source = plan_source(settings, context)
        return [warmup, kind(name, steps, {"source": source, "target": Stream(settings.target_batch_size)}, settings)]

    return recipe


def _source_only(settings: Settings, context: Context) -> list[Stage]:
    """The same two stages as an adapting method, on the same batches, so that the two compare step for step."""
    if settings.max_steps is not None and settings.warmup_steps is None:
        settings = replace(settings, warmup_steps=0)
    warmup, steps, stream = plan_source(settings, context)
    return [warmup, PlainStage("source", "source", steps, settings, start=stream.start)]


def source_stages(settings: Settings, context: Context) -> list[Stage]:
    """The source model, for a method whose main stage comes after it. All these steps are then its warm-up."""
    if context.fitted:
        return []
    if settings.warmup_steps is None:
        return _source_only(replace(settings, max_steps=None), context)
    return [PlainStage("source", "source", settings.warmup_steps, settings)]


@dataclass(frozen=True)
class ShotSettings(Settings):
    shot_epochs: float | None = setting(None, "passes over the shots at the end; auto: 5, or 10 for events", least=0)
    shot_rate_factor: float | None = setting(None, "multiplies their rate; auto: 0.5, or 1 for events", above=0)


def shots_stage(settings: ShotSettings, context: Context, steps: int | None = None) -> Stage:
    defaults, shape = context.defaults, context.network.shape
    own = shape.came_fine_tuned and shape.tuning == "full"
    usual_epochs, usual_factor = defaults.own_weights if own else (defaults.shot_epochs, defaults.shot_rate_factor)
    epochs = usual_epochs if settings.shot_epochs is None else settings.shot_epochs
    steps = steps or settings.share_of(_steps(epochs, len(context.rows["shots"]), settings))
    rate = settings.rate * (settings.shot_rate_factor or usual_factor)
    stage = PlainStage("shots", "shots", steps, replace(settings, learning_rate=rate))
    stage.streams = {**stage.streams, **rehearsal(context, settings.batch_size)}
    return stage


def _shots_only(settings: Settings, context: Context) -> list[Stage]:
    steps = settings.max_steps or _planned_steps(
        len(context.rows["shots"]), settings, _SHOTS_ONLY_EPOCHS, _FEWEST_SHOTS_ONLY_STEPS
    )
    return [PlainStage("shots", "shots", steps, settings)]


def _fine_tune(settings: ShotSettings, context: Context) -> list[Stage]:
    return [*source_stages(settings, context), shots_stage(settings, context, settings.max_steps)]


SOURCE_ONLY = Method(
    summary="Train on the source alone: the baseline for every other method.",
    needs=("source",),
    settings=Settings,
    recipe=_source_only,
    paper={**MSP_DA_PAPER, "tuning": "full"},
    any_network=True,
    parallel=True,
    label_sets=True,
)
SHOTS_ONLY = Method(
    summary="Train on the few target labels alone.",
    needs=("shots",),
    settings=Settings,
    recipe=_shots_only,
    paper=MWR_PAPER,
    any_network=True,
    parallel=True,
    label_sets=True,
)
FINE_TUNE = Method(
    summary="Train on the source, then on the few target labels.",
    needs=("source", "shots"),
    settings=ShotSettings,
    recipe=_fine_tune,
    paper={**MWR_PAPER, "shot_epochs": 5, "shot_rate_factor": 1.0},
    source_only_to_start=True,
    any_network=True,
    parallel=True,
    label_sets=True,
)
