"""Keeping each round's held-out counts with the model, and adding their pooled gain to the verdict."""

import json
from typing import Any

from acclimate._errors import warn
from acclimate._evaluation.rounds import Round, pooled_gain
from acclimate._fitting.problem import Problem
from acclimate._storage.contents import ROUNDS


def _pooled(problem: Problem, rounds: list[Round], verdict: dict[str, Any]) -> dict[str, Any]:
    gain, shots = pooled_gain(problem.metric, rounds), sum(own.shots for own in rounds)
    note = (
        f"Over all {len(rounds)} rounds: {gain.in_words(problem.metric, 'the first baseline', f'{shots} shots')} "
        f"Each shot scores the model of its own round, and the first {rounds[0].shots} also score that baseline. "
        "So this is the mean gain of the rounds' models, and it takes all the shots to be from one target."
    )
    pooled = {"outcome": gain.outcome, **gain.to_json(), "shots": shots, "rounds": len(rounds)}
    return verdict | {"all_rounds": pooled, "notes": [*verdict["notes"], note]}


def with_earlier_rounds(
    problem: Problem, verdict: dict[str, Any], latest: Round
) -> tuple[dict[str, Any], dict[str, str]]:
    """The verdict, and the file for the next round. Other labels or another metric begin a new chain."""
    counted, rounds = {"metric": problem.metric.name, "labels": problem.task.labels}, [latest]
    if problem.job.start and (written := problem.job.start.model_files.get(ROUNDS)):
        try:
            if (stored := json.loads(written))["counted"] == counted:
                chain = [*(Round(**own) for own in stored["rounds"]), latest]
                verdict, rounds = _pooled(problem, chain, verdict), chain
        except (ValueError, LookupError, TypeError, ArithmeticError):
            warn(f"The starting model's {ROUNDS} is damaged, so the verdict leaves out its earlier rounds.")
    return verdict, {ROUNDS: json.dumps({"counted": counted, "rounds": [own._asdict() for own in rounds]}) + "\n"}
