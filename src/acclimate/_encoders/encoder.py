"""A torch network as an encoder.

Every network ends in a linear layer, so all before it is an encoder: a frozen transformer, a tuned one or an LSTM.
That last layer serves training. A model predicts with its member's `Head`.
"""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Self, TypeAlias

import torch
from torch import Tensor, nn
from torch.nn import functional

from acclimate._encoders.backbone import hash_weights
from acclimate._encoders.engines import choose_engine, with_engine
from acclimate._encoders.network import Network
from acclimate._encoders.passes import map_units
from acclimate._encoders.states import StateCache
from acclimate._encoders.store import open_store
from acclimate._encoders.tokenizer import TransformersTokenizer
from acclimate._encoders.transformer import TransformerNetwork
from acclimate._runtime.encoder import Head, States, build_preprocessor
from acclimate._runtime.examples import Example
from acclimate._runtime.predictor import Member, Predictor
from acclimate._runtime.preprocessing import Preprocessor
from acclimate._runtime.rows import Row
from acclimate._runtime.tasks import Task
from acclimate._seeds import digest

_STATES_VERSION = 1  # Raise it when the same network and tokens come to give other states.
_NOT_IN_STATES = ("head", "domains", "max_length", "prompt", "windows", "label_sets", "adapter_size", "pools_words")


@dataclass(frozen=True, eq=False)
class NetworkEncoder:
    network: Network
    tokenizer: TransformersTokenizer
    preprocessor: Preprocessor
    backbone: str
    revision: str | None  # None for a backbone that came from a folder.
    cache: StateCache | None = None  # Only while nothing below the network's head changes.
    engine: str | None = None  # Likewise. With none, the network itself runs, as in training.

    @classmethod
    def build(
        cls, network: Network, task: Task, tokenizer: TransformersTokenizer, backbone: str, revision: str | None
    ) -> Self:
        return cls(network, tokenizer, build_preprocessor(task, tokenizer, network.shape.inputs), backbone, revision)

    @property
    def transformer(self) -> TransformerNetwork:
        """The network, for what needs a transformer's layers or tokens."""
        assert isinstance(self.network, TransformerNetwork)
        return self.network

    @property
    def frozen(self) -> bool:
        return self.network.shape.tuning == "frozen"

    @property
    def key(self) -> str:
        """A hash of all that decides its features, given the tokens."""
        network, published = self.network, self.frozen and self.revision is not None
        shape = {name: value for name, value in asdict(network.shape).items() if name not in _NOT_IN_STATES}
        parts = (part for part in network.children() if part is not network.head)
        weights = [self.revision if published and part is network.encoder else hash_weights(part) for part in parts]
        return digest(_STATES_VERSION, network.device.type, self.engine, shape, weights)

    def cached(self) -> Self:
        """A copy that encodes each row once, in this run and in later ones."""
        return self if self.cache else replace(self, cache=StateCache(self.key, open_store()))

    def on_engine(self, name: str | None) -> Self:
        """A copy with no cache. `name` may be `auto`."""
        engine = name and choose_engine(name, self.network.device, self.backbone if self.frozen else None)
        return replace(self, cache=None, engine=engine)

    @cached_property
    def _runner(self) -> Network:
        """Made at the first text that is not cached, since that takes a moment and some memory."""
        return with_engine(self.network, self.tokenizer, self.engine) if self.engine else self.network

    @property
    def head(self) -> Head:
        """The network's last layer, as it is now."""
        last = self.network.last_layer
        return Head(*(part.detach().float().cpu().numpy().copy() for part in (last.weight, last.bias)))

    def with_head(self, head: Head) -> Self:
        """A copy whose network ends in this head, to train, save or export. It shares the frozen weights."""
        network = self.network.fork()
        network.head[-1] = nn.utils.skip_init(nn.Linear, *head.weight.shape[::-1]).to(network.last_layer.weight)
        network.set_head(head)
        return replace(self, network=network, cache=None, engine=None)

    def features(self, rows: Sequence[Row], *, hold: bool = True) -> Tensor:
        """[units, features] on the CPU: what the network's head reads, before any hidden layers that it has."""

        def encode(some: Sequence[Row]) -> Tensor:
            return map_units(self._runner, some, self._runner.features)

        return self.cache.get(rows, encode, self.network.processes, hold=hold) if self.cache else encode(rows)

    @torch.no_grad()
    def _through(self, layers: Callable[[Tensor], Tensor], rows: Sequence[Row], *, hold: bool = True) -> Tensor:
        network = self.network
        if not rows:
            return layers(network.last_layer.weight.new_empty(0, network.feature_count)).cpu()
        if self.cache:
            return layers(self.features(rows, hold=hold).to(network.last_layer.weight)).cpu()
        return map_units(self._runner, rows, lambda chunk: layers(self._runner.features(chunk)))

    def states(self, rows: Sequence[Row], *, hold: bool = True) -> Tensor:
        """[units, features] on the CPU: what a linear head reads."""
        return self._through(self.network.head[:-1], rows, hold=hold)

    def logits(self, rows: Sequence[Row]) -> Tensor:
        """[units, tags] on the CPU, by the network's own last layer."""
        return self._through(self.network.head, rows)

    def encode(self, examples: Sequence[Example], head: Head | None = None) -> States:
        rows, hidden = self.preprocessor.rows(examples), self.network.head[:-1]
        if head is None:
            return States(self.states(rows).numpy(), rows)
        weight, bias = (torch.tensor(part).to(self.network.last_layer.weight) for part in head)
        return States(self._through(lambda found: functional.linear(hidden(found), weight, bias), rows).numpy(), rows)


NetworkMember: TypeAlias = Member[NetworkEncoder]
NetworkPredictor: TypeAlias = Predictor[NetworkEncoder]


def on_engine(predictor: NetworkPredictor, name: str) -> NetworkPredictor:
    return replace(
        predictor, members=[replace(item, encoder=item.encoder.on_engine(name)) for item in predictor.members]
    )
