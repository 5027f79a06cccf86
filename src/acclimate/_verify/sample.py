"""The texts that are drawn for labelling, at known rates, from a pool: a random part of the target.

Two models differ in score only where they disagree, so most labels go there. The rest give the model's own score.
"""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from acclimate._evaluation.groups import find_groups
from acclimate._evaluation.metrics import Array, Metric, spans_of
from acclimate._evaluation.suggest import draw_systematically, proportional_probabilities
from acclimate._runtime.examples import Example, Prediction

SIZE = 100
# The models disagree; they agree on something that the metric counts; they agree on nothing, such as no span.
DISAGREE, AGREE, AGREE_ON_NOTHING = STRATA = range(3)
_FEWEST_DISAGREEMENTS, _MOST_DISAGREEMENTS = 60, 80
_AIMED_ERROR = 0.015  # The gain's standard error. It makes a 90% interval 5 points wide.
_COMMON_SHARE = 0.02  # Of the pool's rows, that one text repeats. No other label can stand in for such a text's.
_FEWEST_GROUPS = 20  # Fewer cannot show how groups vary, so their texts count as independent.


class Pooled(NamedTuple):
    """A distinct target text."""

    example: Example
    prediction: Prediction
    baseline: Prediction  # The same as `prediction` where there is no baseline.
    rows: float = 1  # How often it occurs.


class Drawn(NamedTuple):
    example: Example
    prediction: Prediction
    baseline: Prediction
    stratum: int
    group: int
    repeats: float  # Its rows after the first. Its label is theirs too.
    weight: float  # How many other rows it stands for, with its first.


class Sample(NamedTuple):
    texts: list[Drawn]  # In the order of verify.csv.
    groups: Array  # [groups, strata]: the pool's rows, less the repeats of the texts that were drawn.
    baseline: str | None  # In words, such as "the source model".
    pool: int  # Distinct texts.

    def count(self, stratum: int) -> int:
        return sum(text.stratum == stratum for text in self.texts)

    def common(self) -> list[int]:
        """The places of the texts whose repeats are much of the pool."""
        rows = self.groups.sum() + sum(text.repeats for text in self.texts)
        return [at for at, text in enumerate(self.texts) if text.repeats > max(_COMMON_SHARE * rows, 1)]

    def dumps(self) -> str:
        texts = [text._asdict() | {"example": text.example.to_json()} for text in self.texts]
        return json.dumps(self._asdict() | {"texts": texts, "groups": self.groups.tolist()}, ensure_ascii=False) + "\n"

    @classmethod
    def loads(cls, written: str) -> Self:
        """Raises `ValueError`, `KeyError` or `TypeError` for anything that `dumps` did not write."""
        stored = json.loads(written)
        texts = [Drawn(**text | {"example": Example(**text["example"])}) for text in stored["texts"]]
        groups = np.array(stored["groups"], dtype=np.float64).reshape(-1, len(STRATA))
        for text in texts:
            if not (text.stratum in STRATA and text.group in range(len(groups)) and text.weight > 0 <= text.repeats):
                raise ValueError("a value is out of range")
        return cls(**stored | {"texts": texts, "groups": groups})


def _if_right(metric: Metric, right: Prediction, text: Pooled | Drawn) -> list[int]:
    spans = tuple(spans_of(text.example, right)[1])
    gold = Example(text.example.text, label=right.get("label"), labels=tuple(right.get("labels", ())), events=spans)
    return [*metric.count(gold, text.prediction), *metric.count(gold, text.baseline)]


def supposed_counts(metric: Metric, texts: Sequence[Pooled | Drawn]) -> Array:
    """[texts, 2, 2, counts]: if the model is right, and if the baseline is, the counts of each of the two."""
    found = [_if_right(metric, right, text) for text in texts for right in (text.prediction, text.baseline)]
    return np.array(found, dtype=np.float64).reshape(len(texts), 2, 2, -1)


def _stratify(counts: Array, rows: Array) -> tuple[NDArray[np.intp], Array]:
    """Each text's stratum, and how far its label can move the score: further with more spans or a rarer class."""
    own, gaps = counts[:, 0, 0], abs(counts[:, :, 0] - counts[:, :, 1]).sum(1)
    strata = np.select([gaps.any(1), own.any(1)], [DISAGREE, AGREE], AGREE_ON_NOTHING)
    totals = 1 + rows @ (own + counts[:, 1, 1])
    leverage = np.where((strata == DISAGREE)[:, None], gaps, own) @ (1 / totals)
    return strata, np.where(strata == AGREE_ON_NOTHING, 1, leverage)


def _allocate(strata: NDArray[np.intp], rows: Array) -> list[int]:
    """How many texts to draw from each stratum."""
    texts, mass = np.bincount(strata, minlength=len(STRATA)), np.bincount(strata, rows, len(STRATA))
    size = min(SIZE, len(strata))
    # Where the models differ on a share d, n labels give the gain a standard error of at most d / sqrt(n).
    share = mass[DISAGREE] / (mass[DISAGREE] + mass[AGREE] or 1)
    wanted = round(np.clip((share / _AIMED_ERROR) ** 2, _FEWEST_DISAGREEMENTS, _MOST_DISAGREEMENTS))
    first = min(texts[DISAGREE], max(wanted, size - texts[AGREE:].sum()))
    # The square root leans toward the smaller stratum, which needs some labels of its own.
    roots, left = np.sqrt(mass[AGREE:]), size - first
    last = np.clip(np.ceil(left * roots[1] / (roots.sum() or 1)), left - texts[AGREE], texts[AGREE_ON_NOTHING])
    last = min(last, left - bool(texts[AGREE]))
    return [int(first), int(left - last), int(last)]


def number_groups(examples: Sequence[Example], fewest: int = _FEWEST_GROUPS) -> NDArray[np.intp]:
    """The sentences of a document, or the pairs with one first text, are alike, and come into a target together."""
    by_text = zip(examples, find_groups(examples), strict=True)
    keys = [(item.doc_id, None) if item.doc_id is not None else (None, group) for item, group in by_text]
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    return np.array([numbers[key] for key in keys] if len(numbers) >= fewest else range(len(keys)))


def _decision(prediction: Prediction) -> Any:
    return {
        name: value for name, value in prediction.items() if name in ("label", "score", "labels", "scores", "events")
    }


class Pool:
    def __init__(self, texts: Sequence[Pooled], metric: Metric, baseline: str | None) -> None:
        self._texts, self._baseline = texts, baseline
        rows = np.array([text.rows for text in texts], dtype=np.float64)
        self._rows = rows / rows.min()  # A file that was given twice is no more evidence.
        self._strata, leverage = _stratify(supposed_counts(metric, texts), self._rows)
        self._groups = number_groups([text.example for text in texts])
        self._rates = np.zeros(len(texts))
        for stratum, count in enumerate(_allocate(self._strata, self._rows)):
            own = self._strata == stratum
            self._rates[own] = proportional_probabilities(self._rows[own] * np.sqrt(leverage[own]), count)

    def _pick(self, rng: np.random.Generator) -> NDArray[np.intp]:
        """In random order, with each stratum spread evenly, so that the first rows alone are a fair sample too."""
        picks, places = [], []
        for stratum in np.unique(self._strata):
            (own,) = (self._strata == stratum).nonzero()
            found = own[draw_systematically(self._rates[own], rng.permutation(len(own)), rng.random())]
            picks.append(rng.permutation(found))
            places.append((np.arange(len(found)) + rng.random(len(found))) / max(len(found), 1))
        return np.concatenate(picks)[np.concatenate(places).argsort()]

    def draw(self, seed: int) -> Sample:
        picks, rows, texts = self._pick(np.random.default_rng(seed)), self._rows.copy(), []
        for at in picks:
            example, prediction, baseline, _ = self._texts[at]
            repeats, stands_for = float(rows[at] - 1), float(rows[at] / self._rates[at])
            kept = Example(example.text, example.text_pair, id=example.id), _decision(prediction), _decision(baseline)
            texts.append(Drawn(*kept, int(self._strata[at]), int(self._groups[at]), repeats, stands_for - repeats))
        rows[picks] = 1
        groups = np.zeros((self._groups.max() + 1, len(STRATA)))
        np.add.at(groups, (self._groups, self._strata), rows)
        sample = Sample(texts, groups, self._baseline, len(self._texts))
        common = sample.common()  # They come first, so that a partly filled file has them.
        return sample._replace(texts=[texts[at] for at in sorted(range(len(texts)), key=lambda at: at not in common)])
