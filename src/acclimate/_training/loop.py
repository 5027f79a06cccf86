"""The loop over stages. It knows no method and no task."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from acclimate._errors import TrainingError, warn
from acclimate._methods.stage import Context, Stage
from acclimate._seeds import derive_seed
from acclimate._training.cache import StageCache
from acclimate._training.devices import seed_torch
from acclimate._training.monitor import Monitor
from acclimate._training.progress import stage_progress
from acclimate._training.sampling import Sampler

_LONGEST_UNWATCHED = 150  # Predictions are checked at the end of a stage, and at least this often within it.


@dataclass
class Loop:
    context: Context
    seed: int
    evaluate: Callable[[], Mapping[str, float]] = dict  # Scores to log at the end of each stage.
    cache: StageCache | None = None
    progress: bool = False
    history: list[dict[str, Any]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._seed("monitor")
        self._monitor = Monitor(self.context)

    def _seed(self, *parts: object) -> None:
        seed_torch(self.context.network.device, self.seed, *parts)

    def _warn(self, message: str) -> None:
        self.warnings.append(message)
        warn(message)

    def run(self, stages: Sequence[Stage]) -> None:
        network = self.context.network
        pending = [stage for stage in stages if stage.steps]
        for number, stage in enumerate(pending, start=1):
            if self.cache:
                self.cache.advance(stage.name, stage.identity())
                if (history := self.cache.restore(network)) is not None:
                    self.history = history
                    continue
            self.begin(stage)
            self.train(stage, range(stage.steps), f"{stage.name} ({number} of {len(pending)})")
            if self.cache:
                self.cache.store(network, self.history)
        network.eval()
        if problem := self._monitor.diagnose(self.history):
            self._warn(
                f"The trained model {problem}. Check it before you rely on it; "
                "more steps, a lower learning rate or a few target labels may help."
            )

    def begin(self, stage: Stage) -> None:
        self._seed(stage.name, "setup")
        stage.setup(self.context)

    def train(self, stage: Stage, steps: range, title: str = "") -> None:
        """Run some of a stage's steps. Each draws its rows and its dropout from (seed, stage, step)."""
        samplers = {
            role: Sampler(self.context.rows[role], stream, derive_seed(self.seed, role))
            for role, stream in stage.streams.items()
        }
        watch_every = math.ceil(stage.steps / math.ceil(stage.steps / _LONGEST_UNWATCHED))
        unlogged: dict[str, list[float]] = defaultdict(list)
        self.context.network.train()
        with stage_progress(title, stage.steps, shown=self.progress) as advance:
            for step in steps:
                self._seed(stage.name, step)
                numbers = stage.step({role: sampler.draw(step) for role, sampler in samplers.items()}, step)
                for name, value in numbers.items():
                    unlogged[name].append(float(value))
                done, loss = step + 1, unlogged["loss"][-1]
                if not math.isfinite(loss):
                    raise TrainingError(f"The loss is {loss} at step {done} of {stage.name}. Lower learning_rate.")
                watched = done == stage.steps or done % watch_every == 0
                if watched or done % stage.settings.log_every == 0:
                    self._log(stage, done, {name: fmean(values) for name, values in unlogged.items()}, watched=watched)
                    unlogged.clear()
                advance(done, loss)

    def _log(self, stage: Stage, step: int, numbers: Mapping[str, float], *, watched: bool) -> None:
        row = {"stage": stage.name, "step": step, **numbers}
        self.history.append(row)
        if step == stage.steps:
            row.update(self.evaluate())
        if watched:
            row.update(self._monitor.measure())
            if problem := self._monitor.diagnose(self.history):
                self._warn(f"At step {step} of the {stage.name} stage, the model {problem}.")
