"""How the source and target texts differ, judged by their words alone."""

import math
import random
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from statistics import fmean, median
from typing import Any, NamedTuple

import numpy as np
import regex

from acclimate._runtime.examples import Example
from acclimate._seeds import derive_seed

# Scripts written without spaces give one word for each character.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_RUN = rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]+"
_WORD = regex.compile(rf"{_RUN}(?:'{_RUN})*|[{_UNSPACED}]\p{{M}}*", regex.VERSION1)
_ASCII_WORD = regex.compile(r"[a-z0-9]+(?:'[a-z0-9]+)*")  # The same words, found several times faster.

# Limits for each side, which bound the time on any input.
_MOST_EXAMPLES = 10_000
_MOST_WORDS = 250_000
_LONGEST_TEXT = 10_000  # Characters.
_MOST_CLASSIFIED_TEXTS = 1_500
_MOST_CLASSIFIED_WORDS = 100  # Of each text.

_FOLDS = 5
_FEWEST_TEXTS = 2 * _FOLDS
_FEWEST_USES = 3  # Texts that a word must be in, to count for anything.
_TYPICAL_WORDS = 12
_SMOOTHING = 0.005  # Added to both rates, so that a word must be common on one side, not merely absent from the other.
_TELLING_Z = 3.0  # Thousands of words are tried, and at the usual 2 chance alone would fill the list.

Words = tuple[str, ...]


class _Family(NamedTuple):
    """Texts that belong together."""

    document: str | int | None
    texts: list[Words]

    @property
    def keys(self) -> list[Hashable]:
        return [*self.texts] if self.document is None else [self.document, *self.texts]


@dataclass
class _Sample:
    """Examples of one side. A text counts once, however many examples or pairs repeat it."""

    lengths: list[float] = field(default_factory=list)  # In words, for each example.
    examples: list[_Family] = field(default_factory=list)
    texts: dict[Words, None] = field(default_factory=dict)  # A set that keeps its order.


def _split(text: str) -> Words:
    text = text[:_LONGEST_TEXT].lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    return tuple((_ASCII_WORD if text.isascii() else _WORD).findall(text))


def _sample(examples: Sequence[Example], seed: int) -> _Sample:
    sample, room = _Sample(), _MOST_WORDS
    for index in random.Random(seed).sample(range(len(examples)), min(len(examples), _MOST_EXAMPLES)):
        example = examples[index]
        parts = [(text, _split(text)) for text in (example.text, example.text_pair) if text]
        texts = [words for _, words in parts if words]
        # The length of a text that was cut is estimated from its beginning.
        sample.lengths.append(sum(len(words) * max(len(text) / _LONGEST_TEXT, 1) for text, words in parts))
        sample.examples.append(_Family(example.doc_id, texts))
        sample.texts.update(dict.fromkeys(texts))
        # Text with few words takes time to search too.
        room -= sum(max(len(words), min(len(text), _LONGEST_TEXT) // 10) for text, words in parts)
        if room <= 0:
            break
    return sample


def _families(sample: _Sample) -> list[_Family]:
    """The texts to classify, with those of one pair or document together.

    Relatives share rare words, so a classifier tested on a relative of a text it knows would tell alike domains apart.
    """
    families: list[_Family] = []
    family_of: dict[Hashable, _Family] = {}
    count = 0
    for example in sample.examples:
        family = next((family_of[key] for key in example.keys if key in family_of), None)
        if family is None:
            families.append(family := _Family(example.document, []))
        new = [text for text in dict.fromkeys(example.texts) if text not in family_of]
        family.texts.extend(new)
        for key in example.keys:
            family_of.setdefault(key, family)
        if (count := count + len(new)) >= _MOST_CLASSIFIED_TEXTS:
            break
    # One that outgrows a fold, such as all pairs with a constant second text, cannot be held out whole.
    largest = max(count // _FOLDS, 2)
    loose = [_Family(None, [text]) for family in families if len(family.texts) > largest for text in family.texts]
    return [family for family in families if len(family.texts) <= largest] + loose


def _deal(sides: Sequence[_Sample]) -> list[tuple[Words, int, int]]:
    """(text, side, fold). What is on both sides has one fold, or the classifier would learn it backwards."""
    fold_of: dict[Hashable, int] = {}
    dealt: list[tuple[Words, int, int]] = []
    for side, sample in enumerate(sides):
        sizes = [0] * _FOLDS
        for family in _families(sample):
            fold = next((fold_of[key] for key in family.keys if key in fold_of), sizes.index(min(sizes)))
            for key in family.keys:
                fold_of.setdefault(key, fold)
            sizes[fold] += len(family.texts)
            dealt += [(text, side, fold_of[text]) for text in family.texts]
    return dealt


def _separability(source: _Sample, target: _Sample) -> float | None:
    """The mean AUC, over held-out folds, of a logistic regression on TF-IDF that tells the sides apart."""
    if min(len(source.texts), len(target.texts)) < _FEWEST_TEXTS:
        return None
    # Slow to import, and showing a stored comparison does not need them.
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import roc_auc_score

    texts, side_list, fold_list = zip(*_deal([source, target]), strict=True)
    sides, folds = np.array(side_list), np.array(fold_list)
    bags = [set(text[:_MOST_CLASSIFIED_WORDS]) for text in texts]
    # Rarer words only let the classifier recognise a near copy of a text from the other side, and get it wrong.
    counts = Counter(word for bag in bags for word in bag)
    vocabulary = sorted(word for word, count in counts.items() if count >= _FEWEST_USES)
    if not vocabulary:
        return None
    features = TfidfVectorizer(analyzer=sorted, vocabulary=vocabulary).fit_transform(bags)
    scores = []
    for held in (folds == fold for fold in range(_FOLDS)):
        if len(set(sides[held])) == len(set(sides[~held])) == 2:
            classifier = LogisticRegression(solver="liblinear", class_weight="balanced", random_state=0)
            classifier.fit(features[~held], sides[~held])
            scores.append(roc_auc_score(sides[held], classifier.decision_function(features[held])))
    return fmean(scores) if scores else None


def _log_odds(rate: float) -> float:
    return math.log((rate + _SMOOTHING) / (1 - rate + _SMOOTHING))


def _typical_words(sides: dict[str, _Sample]) -> dict[str, list[dict[str, Any]]]:
    """For each side, the words whose smoothed log-odds of being in a text most exceed those on the other side."""
    sizes = {name: len(sample.texts) for name, sample in sides.items()}
    if not all(sizes.values()):
        return {name: [] for name in sides}
    counts = {name: Counter(word for text in sample.texts for word in set(text)) for name, sample in sides.items()}

    def typical(ours: str, theirs: str) -> list[dict[str, Any]]:
        ranked = []
        for word, count in counts[ours].items():
            rate, other = count / sizes[ours], counts[theirs][word] / sizes[theirs]
            pooled = (count + counts[theirs][word]) / (sizes[ours] + sizes[theirs])
            error = math.sqrt(pooled * (1 - pooled) * (1 / sizes[ours] + 1 / sizes[theirs]))
            if count >= _FEWEST_USES and rate - other > _TELLING_Z * error:
                ranked.append((_log_odds(other) - _log_odds(rate), word))
        return [
            {"word": word, **{f"{name}_rate": counts[name][word] / sizes[name] for name in sides}}
            for _, word in sorted(ranked)[:_TYPICAL_WORDS]
        ]

    return {"source": typical("source", "target"), "target": typical("target", "source")}


def _unseen_share(source: _Sample, target: _Sample) -> float | None:
    seen = set().union(*source.texts)
    words = [word for text in target.texts for word in text]
    return sum(word not in seen for word in words) / len(words) if words else None


def compare_domains(source: Sequence[Example], target: Sequence[Example], seed: int) -> dict[str, Any]:
    """Compare a sample of each side. Labels are not read, and a number that the texts cannot give is None.

    A word's rate is the share of a side's distinct texts that hold it. `unseen_share` counts running words.
    """
    sides = {
        name: _sample(examples, derive_seed(seed, "domains", name))
        for name, examples in (("source", source), ("target", target))
    }
    return {
        "separability": _separability(sides["source"], sides["target"]),
        "words": _typical_words(sides),
        "unseen_share": _unseen_share(sides["source"], sides["target"]),
        "median_words": {name: round(median(side.lengths)) if side.lengths else None for name, side in sides.items()},
        "sampled": {name: len(side.lengths) for name, side in sides.items()},
    }
