"""Predicting a random part of the target with the model and its baseline, to draw verify.csv from."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from acclimate._data.examples import Example, text_hash
from acclimate._fitting.builder import Builder
from acclimate._inference.ensemble import predict
from acclimate._inference.member import Member
from acclimate._methods.settings import Settings
from acclimate._methods.stage import FORWARD_COST, Context
from acclimate._seeds import derive_seed, sample
from acclimate._storage.model_folder import VERIFY_KEY, VERIFY_SHEET
from acclimate._verify.cells import FORMS
from acclimate._verify.sample import DISAGREE, SIZE, Pool, Pooled
from acclimate._verify.sheet import write_sheet

if TYPE_CHECKING:
    from acclimate._fitting.plans import Fitted

# Examples, and units. Frozen encoders have read the first 1,000 already, if they self-train.
_MOST_IF_ENCODED, _MOST = (1000, 12_000), (500, 6000)


def _pool_rows(builder: Builder, context: Context, settings: Settings, *, encoded: bool = False) -> int:
    job, count = builder.job, len(builder.examples.get("target", ()))
    if not (count and job.verifies):
        return 0
    if not (job.start or (job.method == "auto" and "source" in builder.examples)):
        return SIZE  # With no baseline there are no disagreements to look for.
    most, most_units = _MOST_IF_ENCODED if encoded else _MOST
    units = sum(len(row.labels) for row in context.rows["target"])
    return max(SIZE, settings.share_of(min(count, most, count * most_units // max(units, 1))))


def pool_work(builder: Builder, context: Context, settings: Settings) -> float:
    """Of one network's pass over the pool."""
    rows = _pool_rows(builder, context, settings)
    return FORWARD_COST * context.tokens("target", rows) if rows else 0


def _spelling(example: Example) -> tuple[str, str]:
    return "".join(example.text.split()), "".join((example.text_pair or "").split())


def _loose_spelling(example: Example) -> tuple[str, ...]:
    return tuple(part.casefold() for part in _spelling(example))


def count_unseen(
    target: Sequence[Example], rows: int, labelled: Sequence[Example], seen: Collection[str]
) -> list[tuple[Example, int]]:
    """The distinct texts of the first `rows` whose labels the model has not met, and how often each occurs there.

    It reads on until there are enough to fill verify.csv.
    """
    known, first, counts = set(map(_loose_spelling, labelled)), dict[object, Example](), Counter[object]()
    for number, example in enumerate(target):
        if number >= rows and len(first) >= SIZE:
            break
        if not (example.empty or _loose_spelling(example) in known or text_hash(example) in seen):
            first.setdefault(key := _spelling(example), example)
            counts[key] += 1
    return [(example, counts[key]) for key, example in first.items()]


def baseline_of(builder: Builder, fitted: "Fitted") -> tuple[list[Member], str | None]:
    """The model that the saved one has to beat, and what it is called."""
    if not (start := builder.job.start):
        return fitted.baseline, "the source model" if fitted.baseline else None
    members = fitted.baseline or start.members  # The copies know their frozen states, but not their thresholds.
    if calibration := start.members[0].calibration:
        added = (0.0,) * (members[0].task.tag_count - len(calibration.offsets))
        calibration = calibration._replace(offsets=(*calibration.offsets, *added))
    return [replace(member, calibration=calibration) for member in members], "the model it started from"


def draw_for_verify(builder: Builder, fitted: "Fitted", settings: Settings) -> tuple[dict[str, Any], dict[str, str]]:
    """A part of the report, and the files by name. Both are empty if there is no text to label."""
    job, given, context = builder.job, builder.inputs.examples, fitted.learners[0].context
    baseline, title = baseline_of(builder, fitted)
    frozen = all(member.network.states is not None for member in (*fitted.members, *baseline))
    if not (rows := _pool_rows(builder, context, settings, encoded=frozen and context.task.probe_rounds > 0)):
        return {}, {}
    shuffled = sample(given["target"], len(given["target"]), job.seed, "probe")  # As the frozen encoders read them.
    labelled = [example for role, found in given.items() if role != "target" for example in found]
    seen = set(job.start.description.get("seen_shots", ()) if job.start else ())
    if not (unseen := count_unseen(shuffled, rows, labelled, seen)):
        return {}, {}
    examples, counts = zip(*unseen, strict=True)
    ours = predict(fitted.members, examples)[0]
    theirs = predict(baseline, examples)[0] if baseline else ours
    pool = Pool(list(map(Pooled, examples, ours, theirs, counts)), builder.metric, title)
    drawn = pool.draw(derive_seed(job.seed, "verify"))
    facts = {
        "texts": len(drawn.texts),
        "disagreements": drawn.count(DISAGREE),
        "pool": drawn.pool,
        "instructions": FORMS[context.task.field].instructions(context.task.labels),
    }
    return {"verify": facts}, {VERIFY_SHEET: write_sheet(drawn), VERIFY_KEY: drawn.dumps()}
