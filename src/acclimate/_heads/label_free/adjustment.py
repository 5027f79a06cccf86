"""A change to a head, which is all that adapting without labels makes."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]


class Texts(NamedTuple):
    states: Floats  # [texts, features]
    logits: Floats  # [texts, classes], of the head that is to be adapted.


class Adjustment(NamedTuple):
    """The new logits are `scale` times the head's own, plus a linear function of the states."""

    scale: Any
    weight: Floats  # [classes, features]
    bias: Floats  # [classes]

    def logits(self, texts: Texts) -> Floats:
        return self.scale * texts.logits + texts.states @ self.weight.T + self.bias

    def shifted(self, offsets: Floats) -> "Adjustment":
        return self._replace(bias=self.bias + offsets)
