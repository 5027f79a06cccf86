"""From minutes to settings. The clock is read once, before training, so the run itself depends on steps alone."""

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from acclimate._distributed import ONE_PROCESS
from acclimate._errors import warn
from acclimate._methods.settings import Settings
from acclimate._methods.stage import FORWARD_COST, Context, mean_loss_gradient
from acclimate._training.monitor import watched_role

if TYPE_CHECKING:
    from acclimate._fitting.plan import Plan
    from acclimate._fitting.problem import Problem

# Few and far apart, so that one budget on one machine nearly always gives one plan.
_STEP_SHARES = (1.0, 0.85, 0.7, 0.6, 0.5, 0.4, 0.3, 0.25, 0.2, 0.15, 0.1, 0.07, 0.05, 0.03, 0.02, 0.01, 0.003, 0.001)
_TIMED_STEPS = 4
_CHECKS = 4  # How often a run scores the source dev set and looks at a sample of the target, about.
_CHECKED_ROWS = 128
_SAVING_SECONDS = 5.0


def seconds_per_token(context: Context, batch_size: int) -> float:
    """Of a plain step. A frozen encoder's step has no backward pass, so that is scaled up."""
    role = next(role for role in ("source", "shots", "target") if role in context.rows)
    rows = context.rows[role]
    rates = []
    for first in range(_TIMED_STEPS + 1):
        drawn = [replace(row, labels=(0,) * len(row.labels)) for row in rows[first % len(rows) :][::7][:batch_size]]
        started = time.perf_counter()
        batch = context.network.collate(drawn, ONE_PROCESS)
        float(mean_loss_gradient(context.network, batch)[0])  # Reading it waits for a GPU.
        rates.append((time.perf_counter() - started) / sum(row.length for row in drawn))
    typical = sum(rates[1:]) / _TIMED_STEPS  # The first step pays for warming up.
    return typical / FORWARD_COST if context.network.shape.tuning == "frozen" else typical


def checking_work(context: Context, settings: Settings) -> float:
    rows, watched = context.rows, watched_role(context)
    tokens = _CHECKS * context.tokens(watched, _CHECKED_ROWS)
    if "source-dev" in rows:
        tokens += (_CHECKS - 1) * context.tokens("source-dev", len(rows["source-dev"]))
    if settings.explain and "source" in rows and watched in ("target", "shots"):
        tokens += context.tokens("source", len(rows["source"])) + 2 * context.tokens(watched, _CHECKED_ROWS)
    return FORWARD_COST * tokens


def shorter_runs(settings: Settings) -> Iterator[dict[str, Any]]:
    """Changes of settings for ever shorter runs. Explaining goes before any step does."""
    yield {"step_share": settings.step_share, "explain": settings.explain}
    yield from ({"step_share": share * settings.step_share, "explain": False} for share in _STEP_SHARES)


def plan_budget(minutes: float, spent: float, problem: "Problem", plan: "Plan") -> dict[str, Any]:
    """The settings that fit in `minutes`, of which `spent` seconds are gone."""
    started, job = time.perf_counter(), problem.job
    rate = seconds_per_token(plan.context, job.settings.batch_size) / job.processes.size
    spent += time.perf_counter() - started + _SAVING_SECONDS
    for option in plan.options(problem):
        expected = (spent + rate * plan.work(problem.with_settings(option))) / 60
        if expected <= minutes:
            break
    else:
        warn(f"Even the shortest run takes about {expected:.1f} minutes here, more than the budget of {minutes:g}.")
    return {"settings": option, "expected_minutes": round(expected, 1)}
