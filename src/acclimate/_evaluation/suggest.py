"""Which target examples are most worth labelling.

Hard examples teach the most, but a model scores worse on them than on the target as a whole, so they would overstate
the gain. Each is therefore drawn with a known probability, and carries the inverse as its weight as evidence.
"""

import random
import threading
import warnings
from collections.abc import Container, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acclimate._data.hashes import text_hash
from acclimate._errors import InputError, warn
from acclimate._runtime.encoder import Encoder
from acclimate._runtime.examples import Example
from acclimate._runtime.predictor import Predictor
from acclimate._seeds import derive_seed

_POOL_PER_PICK = 40  # More to choose from would cost time and find little better.
_SMALLEST_POOL = 2000
_EVEN_SHARE = 0.25  # Of the probability, spread evenly: no example's weight is then over 4 times a random one's.
_PICKS_PER_CLUSTER = 2
_CLUSTERING = threading.Lock()  # It changes and restores the process's warning filters and BLAS threads.

Array = NDArray[np.float64]


def _survey(predictor: Predictor[Encoder], pool: Sequence[Example]) -> tuple[Array, Array, Array]:
    """For each example: the mistakes that the model expects to make in it, its likeliest tag, and its embedding."""
    from sklearn.preprocessing import normalize

    task, probabilities = predictor.task, predictor.probabilities(pool)
    states, owners = predictor.members[0].encoder.encode(pool).values, task.owners(pool)
    embeddings = np.array([own.sum(0) for own in task.split(pool, states - states.mean(0))], np.float64)
    # An example of many units has no one class.
    classes = np.zeros(len(pool)) if task.unit == "word" else probabilities.argmax(-1).astype(np.float64)
    doubts = np.bincount(owners, task.expected_errors(probabilities), len(pool)).astype(np.float64)
    return doubts, classes, normalize(embeddings)


def proportional_probabilities(sizes: Array, count: int) -> Array:
    """Of being among `count` picks. They are in proportion to `sizes`, sum to `count`, and stop at 1."""
    certain = np.zeros(len(sizes), dtype=bool)
    while True:
        probabilities = np.where(certain, 1.0, sizes * (count - certain.sum()) / max(sizes[~certain].sum(), 1e-12))
        if not (probabilities > 1).any():
            return probabilities
        certain |= probabilities > 1


def inclusion_probabilities(doubts: Array, count: int) -> Array:
    """They rise with an example's doubt."""
    return proportional_probabilities(_EVEN_SHARE + (1 - _EVEN_SHARE) * doubts / max(doubts.mean(), 1e-12), count)


def draw_systematically(probabilities: Array, order: NDArray[np.intp], start: float) -> NDArray[np.intp]:
    """Lay the probabilities end to end in `order` and pick at `start`, `start` + 1, ...: each stretch gets its due."""
    marks = start + np.arange(round(probabilities.sum()))
    return order[np.searchsorted(np.cumsum(probabilities[order]), marks, side="right").clip(max=len(order) - 1)]


def _clusters(embeddings: Array, count: int, seed: int) -> Array:
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    with _CLUSTERING, warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # Embeddings may repeat.
        return KMeans(max(1, count // _PICKS_PER_CLUSTER), n_init=1, random_state=seed % 2**32).fit_predict(embeddings)


def suggest(
    predictor: Predictor[Encoder], examples: Sequence[Example], count: int, seen: Container[Example], seed: int
) -> list[dict[str, Any]]:
    """Rows with an empty label and a `pick_weight`, in random order, so that labelling the first few is no bias."""
    fresh = {text_hash(example): example for example in reversed(examples)}
    pool = [example for example in reversed(fresh.values()) if example not in seen]
    if not pool:
        raise InputError("The model has already trained on the label of every one of these examples. Give more text.")
    if len(pool) < count:
        warn(f"Asked for {count} examples, but there are only {len(pool)} distinct ones that are not yet labelled.")
    rng = random.Random(derive_seed(seed, "suggest"))
    pool = rng.sample(pool, min(len(pool), max(_SMALLEST_POOL, _POOL_PER_PICK * count)))
    count = min(count, len(pool))
    doubts, classes, embeddings = _survey(predictor, pool)
    probabilities = inclusion_probabilities(doubts, count)
    order = np.lexsort((_clusters(embeddings, count, derive_seed(seed, "clusters")), classes))
    picks = rng.sample(draw_systematically(probabilities, order, rng.random()).tolist(), count)
    blank = {predictor.task.field: None}
    return [
        pool[at].without_labels().to_json()
        | blank
        | {"pick_weight": round(count / len(pool) / float(probabilities[at]), 4)}
        for at in picks
    ]
