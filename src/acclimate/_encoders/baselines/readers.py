"""The networks of ASP-MTL and DAEA, which classify a text from its word vectors. Their methods add the rest."""

import torch
from torch import Tensor, nn

from acclimate._encoders.baselines.recurrent import BiLstm, Lstm, summarise
from acclimate._encoders.baselines.word_vectors import WordVectors
from acclimate._encoders.batch import Chunk, View
from acclimate._encoders.layers import feed_forward
from acclimate._encoders.network import Network, Shape
from acclimate._runtime.tasks import Task

_SHARED_WIDTH = 64
_WIDTH = 128
_DOMAIN_WIDTH = 64


class SharedLstm(Network):
    """ASP-MTL's shared LSTM (Liu et al. 2017), with the head that is common to the domains."""

    encoder: WordVectors
    epoch_factor = 3
    packs = True  # Padding costs less than another pass would.

    def __init__(self, encoder: WordVectors, shape: Shape, task: Task) -> None:
        super().__init__(shape)
        self.encoder = encoder
        self.lstm = self.new_lstm()
        self.head = feed_forward([_SHARED_WIDTH, *shape.head, task.tag_count])

    def new_lstm(self) -> Lstm:
        return Lstm(self.encoder.width, _SHARED_WIDTH)

    def read_with(self, lstm: nn.Module, view: View) -> Tensor:
        """[rows, width]"""
        return summarise(lstm(self.encoder(view.ids)), view, self.shape.pooling)

    def features(self, chunk: Chunk) -> Tensor:
        return self.read_with(self.lstm, chunk.views[0])


class DomainAwareLstm(Network):
    """DAEA (Cai and Wan 2019): one BiLSTM reads the domain, and guides a second one and the attention over it."""

    encoder: WordVectors
    epoch_factor = 3
    packs = True

    def __init__(self, encoder: WordVectors, shape: Shape, task: Task) -> None:
        super().__init__(shape)
        self.encoder = encoder
        self.domain_width = _DOMAIN_WIDTH
        self.domain_lstm = BiLstm(encoder.width, _DOMAIN_WIDTH)
        self.lstm = BiLstm(encoder.width + _DOMAIN_WIDTH, _WIDTH)
        self.query = nn.Linear(_DOMAIN_WIDTH, _WIDTH, bias=False)
        self.key = nn.Linear(_WIDTH, _WIDTH)
        self.score = nn.Linear(_WIDTH, 1, bias=False)
        self.head = feed_forward([_WIDTH, *shape.head, task.tag_count])

    def read_domain(self, view: View) -> tuple[Tensor, Tensor]:
        """Domain-aware word vectors [rows, tokens, vector + domain width], and domain vectors [rows, domain width]."""
        vectors = self.encoder(view.ids)
        states = self.domain_lstm(vectors, view)
        return torch.cat([vectors, states], dim=-1), summarise(states, view, "mean")

    def attend(self, words: Tensor, domain: Tensor, view: View) -> Tensor:
        """Σ_t softmax_t(v·tanh(K h_t + Q d)) h_t [rows, width], for the second BiLSTM's states h and the domain d."""
        states = self.lstm(words, view)
        scores = self.score((self.key(states) + self.query(domain).unsqueeze(1)).tanh())  # [rows, tokens, 1]
        return (scores.masked_fill(view.mask.unsqueeze(-1) == 0, -torch.inf).softmax(1) * states).sum(1)

    def features(self, chunk: Chunk) -> Tensor:
        (view,) = chunk.views
        return self.attend(*self.read_domain(view), view)
