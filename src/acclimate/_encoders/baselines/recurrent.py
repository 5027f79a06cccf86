"""LSTMs over padded rows. Padding comes last and reading goes forward, so no real token's state depends on it."""

import torch
from torch import Tensor, nn

from acclimate._encoders.batch import View


class Lstm(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.cell = nn.LSTM(inputs, width, batch_first=True)
        with torch.no_grad():  # An open forget gate lets early words reach the end (Jozefowicz et al. 2015).
            self.cell.get_parameter("bias_hh_l0")[width : 2 * width] += 1

    def forward(self, vectors: Tensor) -> Tensor:
        """[rows, tokens, inputs] to [rows, tokens, width]"""
        # Fused LSTMs have no forward-mode rule, and on CUDA no second derivative, so `plain_attention` turns them off
        # along with fused attention. cuDNN also refuses a backward pass in evaluation mode.
        aligning = not torch.backends.cuda.flash_sdp_enabled()
        if aligning or (vectors.is_cuda and torch.is_grad_enabled() and not self.training):
            return self._unrolled(vectors)
        return self.cell(vectors)[0]

    def _unrolled(self, vectors: Tensor) -> Tensor:
        """The same function in plain operations."""
        cell, width = self.cell, self.cell.hidden_size
        names = ("weight_ih_l0", "weight_hh_l0", "bias_ih_l0", "bias_hh_l0")
        from_input, from_state, bias, other_bias = (getattr(cell, name) for name in names)
        from_state, states = from_state.T, list[Tensor]()
        memory: Tensor | None = None
        for gates in (vectors @ from_input.T + (bias + other_bias)).unbind(1):
            if states:
                gates = gates + states[-1] @ from_state
            write, keep, _, show = gates.sigmoid().chunk(4, dim=1)
            written = write * gates[:, 2 * width : 3 * width].tanh()
            memory = written if memory is None else keep * memory + written
            states.append(show * memory.tanh())
        return torch.stack(states, dim=1)


class BiLstm(nn.Module):
    """Two LSTMs, one over each row reversed. On a CPU that is much faster than packed sequences."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.ahead, self.back = Lstm(inputs, width // 2), Lstm(inputs, width // 2)

    def forward(self, vectors: Tensor, view: View) -> Tensor:
        """[rows, tokens, inputs] to [rows, tokens, width]"""
        places = torch.arange(view.mask.shape[1], device=vectors.device)
        mirror = torch.where(view.mask.bool(), view.mask.sum(1, keepdim=True) - 1 - places, places).unsqueeze(-1)
        back = self.back(vectors.gather(1, mirror.expand_as(vectors)))
        return torch.cat([self.ahead(vectors), back.gather(1, mirror.expand_as(back))], dim=-1)


def summarise(states: Tensor, view: View, pooling: str) -> Tensor:
    """Token states [rows, tokens, width] to [rows, width]: their mean, or else the state at the last real token.

    `pooling=first` takes the last token, since only its state has seen the whole text.
    """
    mask = view.mask.unsqueeze(-1)
    if pooling == "mean":
        return (states * mask).sum(1) / mask.sum(1)
    return states.gather(1, (mask.sum(1, keepdim=True) - 1).expand(-1, 1, states.shape[-1])).squeeze(1)
