"""A method's main stage on a real shift, ready to step."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import torch

from acclimate._data.inputs import Inputs, options_by_role, read_inputs
from acclimate._fitting.problem import Problem
from acclimate._fitting.recipe import Recipe
from acclimate._fitting.validation import plan_job
from acclimate._meta import trainable
from acclimate._methods import get_method
from acclimate._methods.settings import Settings
from acclimate._methods.stage import Context, Drawn, Stage
from acclimate._training.loop import Loop
from acclimate._training.sampling import Sampler

SHIFTS = {"classify": "movies-to-apparel", "match": "wikiqa-to-trecqa", "events": "litbank-to-timebank"}
_ROWS = 200


@cache
def _read(folder: Path) -> Inputs:
    paths = {role: [folder / f"{role}.jsonl"] for role in ("source", "target", "shots")}
    return read_inputs(paths, options_by_role({}))


@dataclass(frozen=True)
class Workload:
    data: Path
    backbone: str
    device: torch.device
    rounds: int
    steps: int  # In a round.

    def inputs(self, task: str, rows: int = _ROWS) -> Inputs:
        """Rows from all over each file."""
        whole = _read(self.data / SHIFTS[task])
        thinned = {role: found[:: max(1, len(found) // rows)][:rows] for role, found in whole.examples.items()}
        return Inputs(whole.task, whole.labels, thinned)

    def set_up(self, task: str, method: str, rows: int = _ROWS, **settings: object) -> tuple[Context, Settings]:
        """With the trainable weights off their start, where a head of zeros would give the encoder no gradient."""
        inputs, settings = self.inputs(task, rows), {"dev_share": 0, "precision": "float32", **settings}
        job = plan_job(inputs, method, backbone=self.backbone, settings=settings, device=str(self.device))
        context = Recipe(Problem.of(job, inputs)).context
        for name, value in trainable(context.network).items():
            if not name.startswith("encoder."):
                value.data += 0.02 * torch.randn_like(value)
        return context, job.settings

    def stage(self, task: str, method: str, **settings: object) -> Stage:
        context, parsed = self.set_up(task, method, warmup_steps=0, **settings)
        stage = next(stage for stage in get_method(method).recipe(parsed, context) if stage.steps)
        Loop(context, seed=0).begin(stage)
        context.network.train()
        return stage


def draw(stage: Stage, step: int) -> Drawn:
    return {role: Sampler(stage.rows(role), stream, seed=0).draw(step) for role, stream in stage.streams.items()}


def flat(vector: dict[str, torch.Tensor]) -> torch.Tensor:
    return torch.cat([vector[name].flatten() for name in sorted(vector)])
