"""The kinds of network, by the name that a model folder stores."""

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from acclimate._encoders.network import Network, Shape
    from acclimate._encoders.tokenizer import TransformersTokenizer
    from acclimate._runtime.tasks import Task

DEFAULT_ARCHITECTURE = "cross-encoder"


@dataclass(frozen=True)
class Architecture:
    place: str  # module:class, imported on demand.
    units: tuple[str, ...] = ("pair",)  # That it can read.
    reads_words: bool = False  # Its encoder is a table of frozen word vectors, not a transformer.
    offered: bool = True  # Whether --architecture accepts it. If not, only a method selects it.


ARCHITECTURES = {
    "cross-encoder": Architecture("transformer:TransformerNetwork", ("text", "pair", "word")),
    "bi-encoder": Architecture("transformer:TransformerNetwork"),
    "siamese-lstm": Architecture("baselines.matchers:SiameseLstm", reads_words=True),
    "match-pyramid": Architecture("baselines.matchers:MatchPyramid", reads_words=True),
    "shared-lstm": Architecture("baselines.readers:SharedLstm", ("text",), reads_words=True, offered=False),
    "domain-aware-lstm": Architecture("baselines.readers:DomainAwareLstm", ("text",), reads_words=True, offered=False),
    "masker": Architecture("baselines.masker:MaskerNetwork", ("text",), offered=False),
}
PLAIN_ENCODERS = ("cross-encoder", "bi-encoder")


def build_network(encoder: Any, shape: "Shape", task: "Task", tokenizer: "TransformersTokenizer") -> "Network":
    module, _, name = ARCHITECTURES[shape.architecture].place.partition(":")
    network = getattr(import_module(f"{__package__}.{module}"), name)(encoder, shape, task)
    network.use_tokenizer(tokenizer)
    return network
