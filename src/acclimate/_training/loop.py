"""The loop over stages. It knows no method and no task."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from acclimate._errors import TrainingError, warn
from acclimate._meta import trainable
from acclimate._methods.stage import Context, Numbers, Stage
from acclimate._seeds import derive_seed, digest
from acclimate._training.checkpoints import Checkpoints, Lineage, Saved
from acclimate._training.devices import seed_torch
from acclimate._training.monitor import Monitor
from acclimate._training.progress import stage_progress
from acclimate._training.sampling import Sampler
from acclimate._training.stopping import Timer, deferred_interrupt

_LONGEST_UNWATCHED = 150  # Predictions are checked at the end of a stage, and at least this often within it.


@dataclass
class Loop:
    context: Context
    seed: int
    evaluate: Callable[[], Mapping[str, float]] = dict  # Scores to log at the end of each stage.
    checkpoints: Checkpoints | None = None
    lineage: Lineage = field(default_factory=Lineage)
    progress: bool = False
    branch_name: str | None = None  # A branch is not watched for collapse: whoever made it judges its result.
    history: list[dict[str, Any]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    stages: list[dict[str, Any]] = field(default_factory=list)  # The name and steps of each that has run.
    source_weights: Tensor | None = None  # [source examples]: each one's mean weight, if a stage has weighed them.

    def __post_init__(self) -> None:
        self._seed("monitor")
        self.monitor = Monitor(self.context)
        self._unlogged: dict[str, list[float]] = {}
        self._unread: list[Numbers] = []  # Still on the device.
        self._loss = 0.0  # The latest that was read.

    def _seed(self, *parts: object) -> None:
        seed_torch(self.context.network.device, self.seed, *parts)

    def _warn(self, message: str) -> None:
        self.warnings.append(message)
        warn(message)

    def branch(self, name: str, context: Context) -> "Loop":
        """A loop that goes on from here with a copy of the network, and leaves this one as it is."""
        return replace(
            self,
            context=replace(context, encoder=replace(context.encoder, network=context.network.fork())),
            evaluate=dict,
            lineage=self.lineage.branch(name),
            branch_name=name,
            history=[],
            warnings=[],
            stages=[],
        )

    def run(self, stages: Sequence[Stage]) -> None:
        """Run each stage, or what the store does not hold of it."""
        pending = [stage for stage in stages if stage.steps]
        for number, stage in enumerate(pending, start=1):
            data = [digest([(row.views, row.labels) for row in self.context.rows[role]]) for role in stage.roles]
            prior = self.context.target_prior if "target" in stage.roles else None
            self.lineage = self.lineage.then(stage.name, (stage.identity(), data, prior))
            saved = self.context.network.processes.on_main(self._read)
            done = saved.facts["step"] if saved else 0
            if done < stage.steps:
                self.begin(stage)  # Before restoring: a stage sets itself up from its parent's network.
            if saved:
                self._restore(stage, saved)
            if done < stage.steps:
                place = self.branch_name or f"{number} of {len(pending)}"
                title = stage.name if place == stage.name else f"{stage.name} ({place})"
                self.train(stage, range(done, stage.steps), title)
            self.stages.append({"name": stage.name, "steps": stage.steps})
        self.context.network.eval()

    def _read(self) -> Saved | None:
        return self.checkpoints.read(self.lineage) if self.checkpoints else None

    def begin(self, stage: Stage) -> None:
        self._seed(stage.name, "setup")
        stage.setup(self.context)

    def train(self, stage: Stage, steps: range, title: str = "") -> None:
        """Run some of a stage's steps. Each draws its rows and its dropout from (seed, stage, step)."""
        samplers = {
            role: Sampler(stage.rows(role), stream, derive_seed(self.seed, role))
            for role, stream in stage.streams.items()
        }
        timer = Timer()
        self.context.network.train()
        with stage_progress(title, steps, shown=self.progress) as advance, deferred_interrupt() as interrupted:
            for step in steps:
                loss = self._step(stage, samplers, step)
                advance(step + 1, f"loss {loss:.3f}")
                stop = interrupted.is_set()
                if stop or timer.due or step + 1 == stage.steps:
                    with timer.saving():
                        self._read_numbers(stage, step + 1)
                        self._save(stage, step + 1)
                if stop:
                    break

    def _step(self, stage: Stage, samplers: Mapping[str, Sampler], step: int) -> float:
        network, done = self.context.network, step + 1
        self._seed(stage.name, step, *filter(None, [network.processes.rank]))
        stage.generator.manual_seed(derive_seed(self.seed, stage.name, step, "chance"))
        self._unread.append(stage.step({role: sampler.draw(step) for role, sampler in samplers.items()}, step))
        watch_every = math.ceil(stage.steps / math.ceil(stage.steps / _LONGEST_UNWATCHED))
        watched = done == stage.steps or done % watch_every == 0
        logged = watched or done % stage.settings.log_every == 0
        if logged or network.device.type == "cpu":  # Reading a number makes the host wait for a GPU.
            self._read_numbers(stage, done)
        if logged:
            self._log(stage, done, watched=watched and not self.branch_name)
        if done == stage.steps and stage.source_weights is not None:
            self.source_weights = stage.source_weights.means()
        return self._loss

    @torch.no_grad()
    def _read_numbers(self, stage: Stage, done: int) -> None:
        unread, self._unread = self._unread, []
        for step, numbers in enumerate(unread, start=done - len(unread) + 1):
            for name, value in numbers.items():
                self._unlogged.setdefault(name, []).append(float(value))
            self._loss = self._unlogged["loss"][-1]
            if not math.isfinite(self._loss):
                raise _diverged(f"The loss is {self._loss}", stage, step)

    def _log(self, stage: Stage, step: int, *, watched: bool) -> None:
        row = {"stage": stage.name, "step": step, **{name: fmean(values) for name, values in self._unlogged.items()}}
        self._unlogged = {}
        self.history.append(row)
        if step == stage.steps:
            row.update(self.evaluate())
        if watched:
            row.update(self.monitor.measure())
            if problem := self.monitor.diagnose(self.history):
                self._warn(f"At step {step} of the {stage.name} stage, the model {problem}.")

    def _save(self, stage: Stage, done: int) -> None:
        weights = trainable(self.context.network)
        if not all(value.isfinite().all() for value in weights.values()):
            raise _diverged("A weight is not finite", stage, done)
        if self.checkpoints and self.context.network.processes.is_main:
            parts = {
                "network": weights,
                "stage": stage.state() if done < stage.steps else {},
                "usage": {} if self.source_weights is None else {"means": self.source_weights},
            }
            facts = {"step": done, "history": self.history, "warnings": self.warnings, "unlogged": self._unlogged}
            self.checkpoints.write(self.lineage, Saved(parts, facts))

    def _restore(self, stage: Stage, saved: Saved) -> None:
        self.context.network.load_state_dict(saved.parts["network"], strict=False)
        if saved.facts["step"] < stage.steps:
            stage.load_state(saved.parts["stage"])
        self.source_weights = saved.parts.get("usage", {}).get("means")
        self.history, self.warnings, self._unlogged = (saved.facts[key] for key in ("history", "warnings", "unlogged"))


def _diverged(what: str, stage: Stage, step: int) -> TrainingError:
    return TrainingError(
        f"{what} at step {step} of {stage.name}. "
        f"The likely cause is too high a learning_rate, {stage.settings.rate:g}: try a tenth of it."
    )
