"""Whether a batch is like a model's reference texts, judged from their embeddings. docs/serving.md has the limits.

The reference is kept as averages over many texts: a mean, a few principal directions, and percentiles of one score.
"""

import json
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from acclimate._evaluation.groups import Groups
from acclimate._evaluation.metrics import Array

FEWEST_TEXTS = 50
USUAL_UNFAMILIAR = 0.05  # Of the reference's own texts.
_MOST_DIRECTIONS, _TEXTS_PER_DIRECTION = 32, 10
_MOST_OF_A_DIRECTION = 0.2  # Of its variance, that one text may give. With more, it would point at that text's state.
_FOLDS = 10
_LEVELS = np.linspace(0, 1, 21)[1:-1]  # The least and greatest scores would each be one text's.
_TINY = 1e-12
# A signal must pass so many standard errors, and also a size below which it does not matter.
_NOVELTY_ERRORS, _LEAST_NOVELTY = 2.2, 0.05
_SHIFT_ERRORS, _LEAST_SHIFT = 4.0, 0.004
_SHARE_ERRORS, _LEAST_SHARE = 4.0, 0.15


def _principal_axes(embeddings: Array, count: int) -> tuple[Array, Array]:
    """The mean, and directions [count, features] at the lengths with which `_whiten` evens out their variances."""
    mean = embeddings.mean(0)
    units = normalize(embeddings - mean)
    loadings, spreads, directions = randomized_svd(units, count, n_iter=3, random_state=0)
    shared = (loadings**2).max(0) <= _MOST_OF_A_DIRECTION
    spreads, directions = spreads[shared], directions[shared]
    rest = max((units**2).sum() - (spreads**2).sum(), 0) / (len(mean) - len(spreads))
    return mean, directions * np.sqrt(1 - np.sqrt(rest / (spreads**2 + _TINY)).clip(max=1))[:, None]


def _whiten(embeddings: Array, mean: Array, directions: Array) -> Array:
    """Their lengths are Mahalanobis distances under probabilistic PCA, but for a constant factor."""
    centred = embeddings - mean
    directions = directions.reshape(-1, len(mean))  # JSON keeps no shape for none.
    return centred - centred @ directions.T @ directions


def _oddities(embeddings: Array, whitened: Array, head: Array) -> Array:
    """[texts, 1 or 2]: the distance from the reference, and with a `head`, how little any class stands out."""
    distances = np.linalg.norm(whitened, axis=1)
    if not len(head):
        return distances[:, None]
    logits = embeddings @ head[:, :-1].T + head[:, -1]
    return np.column_stack([distances, logits.mean(1) - logits.max(1)])


def _novelty(oddities: Array, scale: Array) -> Array:
    """[texts]. A smooth maximum of the standard scores, so that a usual one does not hide the other."""
    return np.logaddexp.reduce(2 * (oddities - scale[0]) / scale[1], axis=1) / 2


def _count_peers(groups: Groups) -> float:
    """How many others are in a text's group, on average."""
    return float(np.bincount(groups)[groups].mean() - 1)


def _correlation(whitened: Array, novelty: Array, groups: Groups) -> float:
    """Within a group: of the directions or of the novelties, whichever is higher. With no groups to tell by, 1."""
    peers = (groups[:, None] == groups) & ~np.eye(len(groups), dtype=bool)
    if peers.any(1).sum() < FEWEST_TEXTS:
        return 1
    parts = normalize(whitened), ((novelty - novelty.mean()) / (novelty.std() + _TINY))[:, None]
    return float(np.clip(max((part @ part.T)[peers].mean() for part in parts), 0, 1))


class Comparison(NamedTuple):
    novelty: Array  # [texts]
    unfamiliar: NDArray[np.bool_]  # [texts]
    signals: dict[str, dict[str, float]]  # Each one's `value`, and the `limit` past which it is drift.
    histogram: list[float]  # The share of the batch in each twentieth of the reference, by novelty.

    @property
    def alarms(self) -> list[str]:
        return [name for name, signal in self.signals.items() if signal["value"] > signal["limit"]]


class Reference(NamedTuple):
    roles: list[str]  # The inputs that its texts came from.
    texts: int
    peers: float
    correlation: float
    mean: Array  # [features]
    directions: Array  # [directions, features]
    head: Array  # [classes, features + 1], or empty. It has not trained on the reference, so it meets all text alike.
    scale: Array  # [2, oddities]: their means and standard deviations.
    percentiles: Array  # Of the novelty, at `_LEVELS`.
    shares: Array  # [labels]: of the texts, those that are predicted to have each.

    @classmethod
    def fit(cls, roles: list[str], embeddings: Array, groups: Groups, shares: Array, head: Array) -> Self:
        """Each text is scored by axes that were fitted without its group, as a new text will be."""
        count = min(_MOST_DIRECTIONS, len(embeddings) // _TEXTS_PER_DIRECTION, embeddings.shape[1] // 4)
        whitened = np.empty_like(embeddings)
        for held in (groups % _FOLDS == fold for fold in range(_FOLDS)):
            whitened[held] = _whiten(embeddings[held], *_principal_axes(embeddings[~held], count))
        oddities = _oddities(embeddings, whitened, head)
        scale = np.stack([oddities.mean(0), oddities.std(0) + _TINY])
        novelty, axes = _novelty(oddities, scale), _principal_axes(embeddings, count)
        sizes = len(embeddings), _count_peers(groups), _correlation(whitened, novelty, groups)
        return cls(roles, *sizes, *axes, head, scale, np.quantile(novelty, _LEVELS), shares)

    def _noise(self, groups: Groups, correlation: float) -> float:
        """The variance of a batch's mean less the reference's, over one text's, by Kish's design effect."""
        return (1 + correlation * self.peers) / self.texts + (1 + correlation * _count_peers(groups)) / len(groups)

    def compare(self, embeddings: Array, groups: Groups, shares: Array) -> Comparison:
        whitened = _whiten(embeddings, self.mean, self.directions)
        novelty = _novelty(_oddities(embeddings, whitened, self.head), self.scale)
        bins, noise = np.searchsorted(self.percentiles, novelty), self._noise(groups, self.correlation)
        histogram = np.bincount(bins, minlength=len(_LEVELS) + 1) / len(bins)
        # A rank test that leans to the top, where a minority of strange texts shows.
        weights = ((np.arange(len(histogram)) + 0.5) / len(histogram)) ** 4
        rise, rise_error = histogram @ weights - weights.mean(), weights.std() * noise**0.5
        # The squared shift of the mean, as the mean cosine of two texts (Chen and Qin 2010, on unit vectors).
        units = normalize(whitened)
        cosines = (units @ units.T)[groups[:, None] != groups]
        shift, shift_error = (
            cosines.mean() - (1 + self.correlation * self.peers) / self.texts,
            2**0.5 * cosines.std() * noise,
        )
        middle = (shares + self.shares) / 2  # A whole document may have one label, so its texts count as one.
        moves, limits = (
            abs(shares - self.shares),
            _SHARE_ERRORS * np.sqrt(middle * (1 - middle) * self._noise(groups, 1)),
        )
        moved = (moves / limits.clip(min=_LEAST_SHARE)).argmax()
        signals = {
            "novelty": (rise, max(_NOVELTY_ERRORS * rise_error, _LEAST_NOVELTY)),
            "shift": (shift, max(_SHIFT_ERRORS * shift_error, _LEAST_SHIFT)),
        }
        if "shots" not in self.roles:  # Those are often picked by class.
            signals["shares"] = moves[moved], max(limits[moved], _LEAST_SHARE)
        found = {name: {"value": float(value), "limit": float(limit)} for name, (value, limit) in signals.items()}
        return Comparison(novelty, bins == len(_LEVELS), found, histogram.tolist())

    def dumps(self) -> str:
        def listed(values: Array) -> Any:
            return np.char.mod("%.5g", values).astype(float).tolist()

        return json.dumps(self._asdict(), default=listed, separators=(",", ":")) + "\n"

    @classmethod
    def loads(cls, written: str) -> Self:
        """Raises `ValueError`, `KeyError` or `TypeError` for what `dumps` did not write."""
        stored = json.loads(written)
        sizes = int(stored["texts"]), float(stored["peers"]), float(stored["correlation"])
        arrays = (np.array(stored[name], np.float64) for name in cls._fields[4:])
        return cls(list(stored["roles"]), *sizes, *arrays)
