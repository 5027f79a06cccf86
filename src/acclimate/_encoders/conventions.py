"""How a network reads its encoder: as the settings say, and else as the encoder's makers do."""

from typing import Any, NamedTuple

from torch import Tensor

from acclimate._encoders.architectures import PLAIN_ENCODERS
from acclimate._encoders.classifiers import read_classifier
from acclimate._encoders.dense import Dense, weights_of
from acclimate._encoders.sentence_files import SentenceFiles


class Conventions(NamedTuple):
    pooling: str
    prompt: str
    projection: tuple[Dense, ...] = ()
    own_head: tuple[Dense, ...] = ()
    max_length: int | None = None  # Tokens at which the makers cut a text.

    @property
    def weights(self) -> dict[str, Tensor]:
        return weights_of(self.projection, "projection") | weights_of(self.own_head, "own_head")


def find_conventions(
    name: str,
    revision: str | None,
    config: Any,
    *,
    pooling: str | None,
    prompt: str | None,
    unit: str,
    architecture: str,
    cut: bool,
) -> Conventions:
    """What the makers put after the encoder was trained on its last layer and their pooling, and needs both."""
    files = SentenceFiles(name, revision)
    prompt = files.prompt() if prompt is None else prompt
    if pooling or unit == "word":
        return Conventions(pooling or "mean", prompt)
    if unit == "pair" and architecture == "cross-encoder":  # A sentence encoder's pooling never saw a joined pair.
        own_head = () if cut else read_classifier(name, revision, config)
        return Conventions("first" if own_head else "mean", prompt, own_head=own_head)
    pooling, projection = files.pooling_and_dense(config.hidden_size, prompted=bool(prompt))
    projection = projection if architecture in PLAIN_ENCODERS and not cut else ()
    return Conventions(pooling, prompt, projection, max_length=files.max_length())
