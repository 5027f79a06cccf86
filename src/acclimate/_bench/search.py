"""Random search over the ranges in MSP-DA's appendix. A trial is a stored run, so a stopped search goes on."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

from acclimate._bench.grid import Run, plan_run
from acclimate._bench.results import SUMMARY_VERSION, Result, ResultStore, score_of, write_text
from acclimate._bench.setup import Setup
from acclimate._bench.suites.base import Cell, Rows, unlabelled
from acclimate._bench.systems import System
from acclimate._data.inputs import Inputs, hold_out
from acclimate._data.options import ReadOptions
from acclimate._data.reading import read_labelled
from acclimate._errors import InputError, TrainingError, listed
from acclimate._evaluation.metrics import formula_of
from acclimate._methods import get_method
from acclimate._methods.settings import parse_settings
from acclimate._runtime.examples import count_labels
from acclimate._seeds import derive_seed

METHOD = "msp-da"
_RATES = (5e-5, 1e-4, 5e-4, 1e-3, 5e-3)
RANGES: dict[str, tuple[float, ...]] = {
    "adapter_size": (48, 96, 128),
    "meta_layers": (2, 3),
    "alpha": _RATES,
    "gamma": _RATES,
    "batch": (50, 100, 150),
    "target_share": (0.2, 0.4),
    "beta": (5, 2, 1, 0.5, 0.1),
}
SELECTED_ON = {
    "target-dev": "Selected on labelled target examples (--dev). This is an oracle: the result is not label-free, and "
    "its score on those examples is optimistic.",
    "held-out-source": "Selected on held-out source examples. No target label was read, so the scores do not say how "
    "well a trial adapts.",
}
_HELD_OUT = 0.2


def require_optuna() -> ModuleType:
    try:
        import optuna
    except ImportError as error:
        raise InputError("The search needs Optuna, Acclimate's search extra. Run pip install optuna.") from error
    return optuna


def selection_cell(inputs: Inputs, dev: Path | None, options: ReadOptions) -> Cell:
    """Named for the labels that trials are scored on, which no trial trains on."""
    source = inputs.examples["source"]
    if dev:
        options = replace(options, label_sets=inputs.label_sets)
        name, scored = "target-dev", read_labelled(dev, options, role="dev", known_labels=inputs.labels)
        if unknown := [label for label in count_labels(scored) if label not in inputs.labels]:
            raise InputError(
                f"{dev} has the labels {listed(unknown)}, but the source has {listed(inputs.labels)}. "
                "Join them with --label-map target:OLD=NEW."
            )
    else:
        name, (source, scored) = "held-out-source", hold_out(source, _HELD_OUT, derive_seed("search"))
    if not count_labels(scored):
        raise InputError(f"The {name} set has no label to select on. Give a larger --source, or labelled --dev.")
    roles = {"source": Rows(source), "target": unlabelled(inputs.examples["target"])}
    return Cell(name, inputs.task, inputs.labels, roles, {"target": Rows(scored)}, {"selected_on": SELECTED_ON[name]})


def _as_settings(drawn: Mapping[str, float], batch_size: int | None) -> dict[str, object]:
    """The paper's batch counts its target rows too. With `batch_size` given, only their share is drawn."""
    share = drawn["target_share"]
    batch = drawn["batch"] if batch_size is None else batch_size / (1 - share)
    return {
        **{name: drawn[name] for name in ("adapter_size", "meta_layers", "beta")},
        **{"inner_rate": drawn["alpha"], "learning_rate": drawn["gamma"], "meta_rate": drawn["gamma"]},
        **{"batch_size": round(batch * (1 - share)), "target_batch_size": max(1, round(batch * share))},
    }


def draw_settings(count: int, seed: int, given: Mapping[str, str]) -> list[dict[str, object]]:
    """Distinct draws, less the settings that are `given`. A longer search begins with a shorter one's."""
    optuna, parsed = require_optuna(), parse_settings(get_method(METHOD).settings, given, METHOD)
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        study = optuna.create_study(sampler=optuna.samplers.RandomSampler(derive_seed(seed, "search") % 2**32))
    finally:
        optuna.logging.set_verbosity(verbosity)
    draws: list[dict[str, object]] = []
    for trial in (study.ask() for _ in range(count)):  # A random sampler needs no scores, so all are drawn at once.
        drawn = {name: trial.suggest_categorical(name, values) for name, values in RANGES.items()}
        settings = _as_settings(drawn, parsed.batch_size if "batch_size" in given else None)
        if (free := {name: value for name, value in settings.items() if name not in given}) not in draws:
            draws.append(free)
    return draws


def plan_trials(cell: Cell, setup: Setup, count: int, seed: int, device: str | None) -> list[Run]:
    draws = enumerate(draw_settings(count, seed, setup.settings), start=1)
    return [plan_run(setup, cell, System(f"trial-{number}", METHOD, drawn), seed, device) for number, drawn in draws]


def _summarise(trial: Run, result: Result | None) -> dict[str, Any]:
    values = {name: trial.record["settings"][name] for name in (*trial.system.settings, *trial.setup.settings)}
    settings = {name: "auto" if value is None else value for name, value in values.items()}
    return {"trial": trial.system.name, "score": result and round(100 * score_of(result), 4), "settings": settings}


def _as_toml(summary: Mapping[str, Any]) -> str:
    flags = f"--method {METHOD}" + " --preset paper" * bool(summary["preset"])
    comments = [
        f"For `acclimate fit {flags} --config best.toml`, with the backbone {json.dumps(summary['backbone'])}.",
        summary["statement"],
    ]
    values = (f"{name} = {json.dumps(value)}" for name, value in summary["best"]["settings"].items())
    return "\n".join([*(f"# {comment}" for comment in comments), *values]) + "\n"


def conclude(trials: list[Run], store: ResultStore) -> dict[str, Any]:
    """Write search.json and best.toml. A trial that failed has no score, and of equals the first is best."""
    cell, setup = trials[0].cell, trials[0].setup
    rows = [_summarise(trial, store.finished(trial.name)) for trial in trials]
    if not (scored := [row for row in rows if row["score"] is not None]):
        raise TrainingError(f"Every trial failed. Their errors are above, and in {store.out / 'runs'}.")
    summary = {
        **{"format_version": SUMMARY_VERSION, "method": METHOD, "preset": None if setup.small else "paper"},
        **{"backbone": setup.encoder_name, "selected_on": cell.name, "statement": SELECTED_ON[cell.name]},
        **{"label_free": cell.name != "target-dev", "examples": len(cell.tests["target"].examples)},
        "metric": formula_of(trials[0].record["metric"]).title,
        "best": max(scored, key=lambda row: row["score"]),
        "trials": rows,
    }
    write_text(store.out / "search.json", json.dumps(summary, indent=1) + "\n")
    write_text(store.out / "best.toml", _as_toml(summary))
    return summary
