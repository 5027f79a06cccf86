"""Scores of predictions against labelled examples, as fractions of 1."""

from collections.abc import Sequence

from acclimate._data.examples import Example, Prediction, Trigger


def count_triggers(example: Example, prediction: Prediction) -> tuple[int, int, int]:
    """(correct, predicted, gold), by exact span and type."""
    gold = set(example.events or ())
    predicted = {Trigger(event["start"], event["end"], event["type"]) for event in prediction["events"]}
    return len(gold & predicted), len(predicted), len(gold)


def _score_triggers(examples: Sequence[Example], predictions: Sequence[Prediction]) -> dict[str, float]:
    counts = [count_triggers(*pair) for pair in zip(examples, predictions, strict=True)]
    correct, predicted, gold = (sum(column) for column in zip(*counts, strict=True))
    return {
        "precision": correct / max(predicted, 1),
        "recall": correct / max(gold, 1),
        "f1": 2 * correct / max(predicted + gold, 1),
    }


def _score_labels(examples: Sequence[Example], predictions: Sequence[Prediction]) -> dict[str, float]:
    from sklearn.metrics import accuracy_score, f1_score  # Slow to import, and predicting does not need it.

    gold = [example.label for example in examples]
    predicted = [prediction["label"] for prediction in predictions]
    return {
        "accuracy": float(accuracy_score(gold, predicted)),
        "macro_f1": float(f1_score(gold, predicted, average="macro", zero_division=0)),
    }


def score(examples: Sequence[Example], predictions: Sequence[Prediction]) -> dict[str, float]:
    scorer = _score_labels if examples[0].events is None else _score_triggers
    return {"examples": len(examples), **scorer(examples, predictions)}
