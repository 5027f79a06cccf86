"""The networks that compare two texts by their word vectors (MWR's Table 5)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from acclimate._encoders.baselines.recurrent import Lstm, summarise
from acclimate._encoders.baselines.word_vectors import WordVectors
from acclimate._encoders.batch import Chunk, View
from acclimate._encoders.layers import feed_forward
from acclimate._encoders.network import Network, Shape
from acclimate._runtime.tasks import Task

_LSTM_WIDTH = 128
_CHANNELS = (16, 32)
_GRID = (4, 4)
_HIDDEN = 64


class SiameseLstm(Network):
    """One LSTM reads both texts, and the head sees [u, v, |u − v|, u·v]."""

    encoder: WordVectors
    epoch_factor = 3
    packs = True  # Padding costs less than another pass would.

    def __init__(self, encoder: WordVectors, shape: Shape, task: Task) -> None:
        super().__init__(shape)
        self.encoder = encoder
        self.lstm = Lstm(encoder.width, _LSTM_WIDTH)
        self.head = feed_forward([4 * _LSTM_WIDTH, *shape.head, task.tag_count])

    def features(self, chunk: Chunk) -> Tensor:
        u, v = (summarise(self.lstm(self.encoder(view.ids)), view, self.shape.pooling) for view in chunk.views)
        return torch.cat([u, v, (u - v).abs(), u * v], dim=-1)


class MatchPyramid(Network):
    """Text matching as image recognition (Pang et al. 2016): convolutions over the words' similarities."""

    encoder: WordVectors
    epoch_factor = 4
    packs = True

    def __init__(self, encoder: WordVectors, shape: Shape, task: Task) -> None:
        super().__init__(shape)
        self.encoder = encoder
        self.first = nn.Conv2d(1, _CHANNELS[0], 3, padding=1)
        self.second = nn.Conv2d(*_CHANNELS, 3, padding=1)
        self.head = feed_forward([_CHANNELS[1], _HIDDEN, *shape.head, task.tag_count])

    def _directions(self, view: View) -> Tensor:
        """Unit vectors [rows, tokens, width]. Zeros for the padding make it the same as a convolution's own border."""
        return functional.normalize(self.encoder(view.ids), dim=-1) * view.mask.unsqueeze(-1)

    def features(self, chunk: Chunk) -> Tensor:
        one, other = chunk.views
        cosines = self._directions(one) @ self._directions(other).mT  # [rows, tokens of one, tokens of the other]
        maps = self.first(cosines.unsqueeze(1))
        # Each pair's grid is laid over its own lengths, never the chunk's.
        grids = [
            functional.adaptive_max_pool2d(found[:, :height, :width], _GRID)
            for found, height, width in zip(maps, one.lengths, other.lengths, strict=True)
        ]
        return self.second(torch.stack(grids).relu()).amax((2, 3)).relu()
