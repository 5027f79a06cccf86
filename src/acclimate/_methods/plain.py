"""Ordinary supervised training, and the three methods made of nothing else."""

import math
from dataclasses import dataclass, fields, replace

from acclimate._methods.method import MSP_DA_PAPER, MWR_PAPER, Method
from acclimate._methods.settings import Settings, setting
from acclimate._methods.stage import Context, Drawn, Numbers, Stage, Stream, mean_loss_gradient

_WARMUP_SHARE = 0.6
_SHOTS_ONLY_EPOCHS = 10
# A small set gets more passes, up to a limit, since a new head needs about this many steps whatever the data.
_FEWEST_SOURCE_STEPS = 150
_FEWEST_SHOTS_ONLY_STEPS = 80
_MOST_EPOCHS = 25


class PlainStage(Stage):
    def __init__(
        self, name: str, role: str, steps: int, settings: Settings, *, start: int = 0, decay: bool = True
    ) -> None:
        # Keeping only the common settings lets different methods share a finished stage.
        common = Settings(**{item.name: getattr(settings, item.name) for item in fields(Settings)})
        common = replace(common, epochs=None, max_steps=None, warmup_steps=None)
        super().__init__(name, steps, {role: Stream(settings.batch_size, start)}, common, decay=decay)

    def step(self, rows: Drawn, step: int) -> Numbers:
        (drawn,) = rows.values()
        loss, gradient = mean_loss_gradient(self.context.network, self.context.collate(drawn))
        self.update(gradient, step)
        return {"loss": loss}


def _steps(epochs: float, rows: int, settings: Settings) -> int:
    return math.ceil(epochs * max(1, rows / settings.batch_size))


def _planned_steps(rows: int, settings: Settings, usual_epochs: float, fewest: int) -> int:
    if settings.epochs is not None:
        return _steps(settings.epochs, rows, settings)
    return max(_steps(usual_epochs, rows, settings), min(fewest, _steps(_MOST_EPOCHS, rows, settings)))


def plan_source(settings: Settings, context: Context) -> tuple[int, int]:
    """Steps of the warm-up and of the main stage, which share the epochs unless they are set."""
    total = _planned_steps(len(context.rows["source"]), settings, context.task.usual_epochs, _FEWEST_SOURCE_STEPS)
    usual = int(_WARMUP_SHARE * total)
    warmup = usual if settings.warmup_steps is None else settings.warmup_steps
    return warmup, settings.max_steps or total - min(warmup, usual)


def warmup_stage(steps: int, settings: Settings) -> Stage:
    """The rate stays at its peak: the main stage brings it down."""
    return PlainStage("warmup", "source", steps, settings, decay=False)


@dataclass(frozen=True)
class ShotSettings(Settings):
    shot_epochs: float = setting(5.0, "passes over the shots at the end", least=0)
    shot_rate_factor: float = setting(0.5, "multiplies the learning rate in those passes", above=0)


def shots_stage(settings: ShotSettings, context: Context, steps: int | None = None) -> Stage:
    slower = replace(settings, learning_rate=settings.rate * settings.shot_rate_factor)
    return PlainStage(
        "shots", "shots", steps or _steps(settings.shot_epochs, len(context.rows["shots"]), settings), slower
    )


def _source_only(settings: Settings, context: Context) -> list[Stage]:
    """The same two stages as an adapting method, on the same batches, so that the two compare step for step."""
    warmup, main = plan_source(settings, context)
    if settings.max_steps is not None and settings.warmup_steps is None:
        warmup = 0
    return [warmup_stage(warmup, settings), PlainStage("source", "source", main, settings, start=warmup)]


def _shots_only(settings: Settings, context: Context) -> list[Stage]:
    steps = settings.max_steps or _planned_steps(
        len(context.rows["shots"]), settings, _SHOTS_ONLY_EPOCHS, _FEWEST_SHOTS_ONLY_STEPS
    )
    return [PlainStage("shots", "shots", steps, settings)]


def _fine_tune(settings: ShotSettings, context: Context) -> list[Stage]:
    """The shots are the main stage, and all the source steps its warm-up."""
    if settings.warmup_steps is None:
        source = _source_only(replace(settings, max_steps=None), context)
    else:
        source = [PlainStage("source", "source", settings.warmup_steps, settings)]
    return [*source, shots_stage(settings, context, settings.max_steps)]


SOURCE_ONLY = Method(
    summary="Train on the source alone: the baseline for every other method.",
    needs=("source",),
    settings=Settings,
    recipe=_source_only,
    paper={**MSP_DA_PAPER, "tuning": "full"},
)
SHOTS_ONLY = Method(
    summary="Train on the few target labels alone.",
    needs=("shots",),
    settings=Settings,
    recipe=_shots_only,
    paper=MWR_PAPER,
)
FINE_TUNE = Method(
    summary="Train on the source, then on the few target labels.",
    needs=("source", "shots"),
    settings=ShotSettings,
    recipe=_fine_tune,
    paper={**MWR_PAPER, "shot_rate_factor": 1.0},
)
