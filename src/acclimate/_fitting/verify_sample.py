"""Predicting a random part of the target with the model and its baseline, to draw verify.csv from."""

from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from acclimate._data.hashes import loose_spelling
from acclimate._encoders.encoder import NetworkPredictor
from acclimate._fitting.problem import Problem
from acclimate._fitting.subsets import for_verify
from acclimate._methods.stage import FORWARD_COST, Context
from acclimate._runtime.examples import Example
from acclimate._seeds import derive_seed
from acclimate._storage.contents import VERIFY_KEY, VERIFY_SHEET
from acclimate._verify.cells import FORMS
from acclimate._verify.sample import DISAGREE, SIZE, Pool, Pooled
from acclimate._verify.sheet import write_sheet

if TYPE_CHECKING:
    from acclimate._fitting.plan import Result

# Examples, and units. Frozen encoders have read the first 1,000 already, if they self-train.
_MOST_IF_ENCODED, _MOST = (1000, 12_000), (500, 6000)


def _pool_rows(problem: Problem, *, encoded: bool = False) -> int:
    job, count = problem.job, len(problem.examples.get("target", ()))
    if not (count and job.verifies):
        return 0
    if not (job.start or (job.method == "auto" and "source" in problem.examples)):
        return SIZE  # With no baseline there are no disagreements to look for.
    most, most_units = _MOST_IF_ENCODED if encoded else _MOST
    units = sum(problem.task.count_units(problem.examples["target"]))
    return max(SIZE, job.settings.share_of(min(count, most, count * most_units // max(units, 1))))


def pool_work(problem: Problem, context: Context) -> float:
    """Of one network's pass over the pool."""
    rows = _pool_rows(problem)
    return FORWARD_COST * context.tokens("target", rows) if rows else 0


def _spelling(example: Example) -> tuple[str, str]:
    return "".join(example.text.split()), "".join((example.text_pair or "").split())


def count_unseen(
    target: Sequence[Example], rows: int, labelled: Sequence[Example], seen: Container[Example]
) -> list[tuple[Example, int]]:
    """The distinct texts of the first `rows` whose labels the model has not met, and how often each occurs there.

    It reads on until there are enough to fill verify.csv.
    """
    known, first, counts = set(map(loose_spelling, labelled)), dict[object, Example](), Counter[object]()
    for number, example in enumerate(target):
        if number >= rows and len(first) >= SIZE:
            break
        if not (example.empty or loose_spelling(example) in known or example in seen):
            first.setdefault(key := _spelling(example), example)
            counts[key] += 1
    return [(example, counts[key]) for key, example in first.items()]


def _baseline_of(problem: Problem, result: "Result") -> NetworkPredictor | None:
    """The model to beat. The run's copy of a given model has its states, but not its thresholds."""
    given = problem.given_model
    return (
        replace(result.baseline, calibration=given.calibration)
        if given and result.baseline
        else result.baseline or given
    )


def kept_baseline(problem: Problem, result: "Result") -> bool:
    """Whether the model is its baseline, with at most a new temperature, which changes no prediction."""
    if not (baseline := _baseline_of(problem, result)) or result.predictor.members is not baseline.members:
        return False
    ours, theirs = (model.calibration.offsets if model.calibration else () for model in (result.predictor, baseline))
    return ours == theirs or not any((*ours, *theirs))


def draw_for_verify(problem: Problem, result: "Result") -> tuple[dict[str, Any], dict[str, str]]:
    """A part of the report, and the files by name. Both are empty if there is no text to label."""
    job, task, baseline = problem.job, problem.task, _baseline_of(problem, result)
    cached = all(item.encoder.cache for model in filter(None, (result.predictor, baseline)) for item in model.members)
    if not (rows := _pool_rows(problem, encoded=cached and task.unit != "word")):
        return {}, {}
    labelled = [row for role in ("source", "source-dev", "shots") for row in problem.inputs.examples.get(role, ())]
    if not (unseen := count_unseen(for_verify(problem), rows, labelled, problem.seen_shots)):
        return {}, {}
    examples, counts = zip(*unseen, strict=True)
    ours = result.predictor.predict(examples)
    theirs, title = (baseline.predict(examples), problem.baseline_title) if baseline else (ours, None)
    pool = Pool(list(map(Pooled, examples, ours, theirs, counts)), problem.metric, title)
    drawn = pool.draw(derive_seed(job.seed, "verify"))
    facts = {
        "texts": len(drawn.texts),
        "disagreements": drawn.count(DISAGREE),
        "pool": drawn.pool,
        "instructions": FORMS[task.field].instructions(task.labels),
    }
    return {"verify": facts}, {VERIFY_SHEET: write_sheet(drawn), VERIFY_KEY: drawn.dumps()}
