"""`check`: a later batch beside the model's reference, and the verify.csv that can give its score."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from acclimate._atomic import require_free
from acclimate._data.hashes import SeenTexts, text_hash
from acclimate._encoders.encoder import NetworkPredictor
from acclimate._errors import InputError, warn
from acclimate._evaluation.choice import choose_metric
from acclimate._evaluation.drift import FEWEST_TEXTS, USUAL_UNFAMILIAR, Reference
from acclimate._evaluation.groups import Groups
from acclimate._evaluation.metrics import Array
from acclimate._evaluation.scoring import scoring_for
from acclimate._runtime.examples import Example, Prediction
from acclimate._seeds import derive_seed, sample
from acclimate._storage.contents import REFERENCE, VERIFY_KEY, VERIFY_SHEET, Contents
from acclimate._storage.model_folder import save_check
from acclimate._storage.run_folder import check_records_folder
from acclimate._verify.sample import Pool, Pooled, number_groups
from acclimate._verify.sheet import write_sheet

_MOST_TEXTS, _STRANGEST = 2000, 10
_ALARMS = {
    "novelty": "more of it is strange",
    "shift": "its texts differ in a common direction",
    "shares": "the shares of the predicted labels have moved",
}


class Survey(NamedTuple):
    """Of distinct texts."""

    examples: list[Example]
    rows: list[int]  # How often each occurs.
    predictions: list[Prediction]
    embeddings: Array  # [texts, features]: the mean of each one's states.
    groups: Groups
    shares: Array  # [labels]: of the rows, those that are predicted to have each.


def _labels_of(prediction: Prediction) -> set[str | None]:
    return {prediction.get("label"), *prediction.get("labels", ()), *(e["type"] for e in prediction.get("events", ()))}


def survey(predictor: NetworkPredictor, given: Sequence[Example]) -> Survey | None:
    """None if the texts are too few. Its encoders should have a cache, since the first is asked twice."""
    task, keyed = predictor.task, [(text_hash(item), item) for item in given if not item.empty]
    counts = Counter(key for key, _ in keyed)
    distinct = {key: item.without_labels() for key, item in keyed}
    examples = [distinct[key] for key in sample(sorted(distinct), _MOST_TEXTS, "check")]
    examples = [item for item, units in zip(examples, task.count_units(examples), strict=True) if units]
    if len(examples) < FEWEST_TEXTS:
        return None
    rows, predictions = [counts[text_hash(item)] for item in examples], predictor.predict(examples)
    states = task.split(examples, predictor.members[0].encoder.encode(examples).values)
    marks = [[label in found for label in task.labels] for found in map(_labels_of, predictions)]
    embeddings, shares = np.array([own.mean(0) for own in states]), np.average(marks, 0, rows)
    return Survey(examples, rows, predictions, embeddings, number_groups(examples, fewest=2), shares)


def open_reference(contents: Contents) -> Reference:
    if REFERENCE not in contents.files:
        raise InputError(
            "This model has no statistics of its texts to compare a batch with: it is from a release before 0.2.0 or "
            f"from elsewhere, or its target and shots had under {FEWEST_TEXTS} distinct texts. To add them, run "
            "`acclimate fit --from MODEL --target TEXTS --out NEW` with text of the kind that it serves well."
        )
    try:
        return Reference.loads(contents.files[REFERENCE])
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"The model's {REFERENCE} is damaged ({error!r:.80}).") from error


def _describe(reference: Reference, batch: Survey, labels: Sequence[str]) -> dict[str, Any]:
    found = reference.compare(batch.embeddings, batch.groups, batch.shares)
    unfamiliar, reasons = (
        float(np.average(found.unfamiliar, weights=batch.rows)),
        [_ALARMS[key] for key in found.alarms],
    )
    made_for = f"the {' and '.join(reference.roles)} that the model was made for"
    verdict = f"differs from {made_for}: {', and '.join(reasons)}" if reasons else f"shows no drift from {made_for}"
    shares = zip(labels, reference.shares.tolist(), batch.shares.tolist(), strict=True)
    return {
        "outcome": "drifted" if reasons else "same",
        "unfamiliar_share": unfamiliar,
        "summary": f"The batch {verdict}. Judged by {len(batch.rows):,} distinct texts, {unfamiliar:.0%} of it is "
        f"unfamiliar, where {USUAL_UNFAMILIAR:.0%} is usual.",
        "texts": len(batch.rows),
        "signals": found.signals,
        "shares": {label: {"reference": before, "batch": now} for label, before, now in shares},
        "histogram": found.histogram,
        "strangest": [
            {**batch.predictions[at], "novelty": float(found.novelty[at])}
            for at in np.argsort(-found.novelty)[:_STRANGEST]
        ],
    }


def _draw_sheet(contents: Contents, batch: Survey) -> dict[str, str]:
    task, seen = contents.predictor.task, SeenTexts.of(contents.description)
    every = map(Pooled, batch.examples, batch.predictions, batch.predictions, batch.rows)
    if not (texts := [text for text in every if text.example not in seen]):
        warn(f"The model has trained on the label of every text of this batch, so there is no {VERIFY_SHEET}.")
        return {}
    metric = choose_metric(contents.description.get("metric"), scoring_for(task), task.labels)
    drawn = Pool(texts, metric, None).draw(derive_seed("check"))
    return {VERIFY_SHEET: write_sheet(drawn), VERIFY_KEY: drawn.dumps()}


def check_batch(
    contents: Contents, reference: Reference, examples: Sequence[Example], run: Path | None
) -> dict[str, Any]:
    if run:
        require_free(run, folder=True)
    if contents.folder:
        check_records_folder(run, contents.folder)
    model = contents.predictor
    members = [replace(item, encoder=item.encoder.cached()) for item in model.members]
    if not (batch := survey(replace(model, members=members), examples)):
        raise InputError(
            f"A check takes at least {FEWEST_TEXTS} distinct texts, and this batch of {len(examples)} rows has fewer. "
            "Collect more: 200 will do."
        )
    report = _describe(reference, batch, model.task.labels)
    if run:
        save_check(contents, report, _draw_sheet(contents, batch), run)
    return report
