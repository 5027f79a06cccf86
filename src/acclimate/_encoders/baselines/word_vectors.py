"""A frozen table of word vectors and its tokenizer, from a GloVe file or from an encoder's input embeddings."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers
from torch import Tensor, nn
from torch.nn import functional

from acclimate._encoders.backbone import load_encoder, load_tokenizer
from acclimate._encoders.baselines.glove import read_glove
from acclimate._errors import InputError, listed, warn

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

_PAD, _UNKNOWN = "[PAD]", "[UNK]"
# As in the Penn Treebank, which GloVe follows: "didn't" is "did" and "n't", and "3.5" is one word.
_WORD = r"(?i)\w+(?=n't\b)|n't\b|'(?:s|re|ve|ll|d|m)\b|\d+(?:[.,]\d+)+|\w+|\S"
_LEAST_COVERAGE = 0.9
_DROPOUT = 0.3


class WordVectors(nn.Module):
    """The encoder of the networks that read words. It is never trained, and `dropout` acts on what it gives."""

    def __init__(self, table: Tensor) -> None:
        super().__init__()
        self.weight = nn.Parameter(table, requires_grad=False)  # [words, width]

    @property
    def width(self) -> int:
        return self.weight.shape[1]

    def forward(self, ids: Tensor) -> Tensor:
        """[rows, tokens] to [rows, tokens, width]"""
        return functional.dropout(functional.embedding(ids, self.weight), _DROPOUT, self.training)


def standardise(table: Tensor, blank_ids: Sequence[int]) -> Tensor:
    """A table [words, width] centred and scaled to a mean square of 1, so that one learning rate serves any.

    The rows of `blank_ids` become zero: two unknown words, or two separators, must not look like a match.
    """
    is_word = torch.ones(len(table), dtype=torch.bool)
    is_word[list(blank_ids)] = False
    centred = (table - table[is_word].mean(0)) * is_word.unsqueeze(1)
    spread = centred.norm(dim=1, dtype=torch.float64).norm() / (int(is_word.sum()) * table.shape[1]) ** 0.5
    return centred / (float(spread) or 1.0)


def _splitter(vocabulary: Iterable[str], *, cased: bool) -> Tokenizer:
    core = Tokenizer(models.WordLevel({word: index for index, word in enumerate(vocabulary)}, unk_token=_UNKNOWN))
    steps = [normalizers.NFC(), normalizers.Replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")]
    core.normalizer = normalizers.Sequence(steps if cased else [*steps, normalizers.Lowercase()])
    core.pre_tokenizer = pre_tokenizers.Split(Regex(_WORD), "removed", invert=True)
    return core


def _count_words(texts: Iterable[str], *, cased: bool) -> Counter[str]:
    core = _splitter([_UNKNOWN], cased=cased)
    split, normalise = core.pre_tokenizer.pre_tokenize_str, core.normalizer.normalize_str
    return Counter(word for text in texts for word, _ in split(normalise(text)))


def _check_coverage(path: Path, counts: Counter[str], known: Iterable[str]) -> None:
    missing = counts.copy()
    for word in known:
        del missing[word]
    if missing.total() == counts.total():
        raise InputError(f"{path} has a vector for no word of the data. Give vectors for the data's language.")
    if (coverage := 1 - missing.total() / counts.total()) < _LEAST_COVERAGE:
        commonest = listed(word for word, _ in missing.most_common(5))
        warn(
            f"{path.name} has vectors for only {coverage:.0%} of the words in the data, and the others all look alike "
            f"to the model. The commonest that it lacks are {commonest}. A larger file may do better."
        )


def load_word_vectors(path: Path, texts: Sequence[str]) -> tuple[WordVectors, "PreTrainedTokenizerBase"]:
    """The file's commonest words, and all of those in `texts`."""
    from transformers import PreTrainedTokenizerFast

    # Whether the file is cased is known only at its end.
    counts = {cased: _count_words(texts, cased=cased) for cased in (True, False)}
    vectors, cased = read_glove(path, counts[True].keys() | counts[False].keys())
    words = [word for word in vectors if word not in (_PAD, _UNKNOWN)]
    _check_coverage(path, counts[cased], words)
    blank = np.zeros_like(vectors[words[0]])
    table = torch.from_numpy(np.stack([blank, blank, *(vectors[word] for word in words)]))
    core = _splitter([_PAD, _UNKNOWN, *words], cased=cased)
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=core, pad_token=_PAD, unk_token=_UNKNOWN)
    return WordVectors(standardise(table, tokenizer.all_special_ids)), tokenizer


def borrow_word_vectors(backbone: str, revision: str | None) -> tuple[WordVectors, "PreTrainedTokenizerBase"]:
    """An encoder's input embeddings, to stand in for a file."""
    table = load_encoder(backbone, revision).get_input_embeddings().get_parameter("weight").detach()
    tokenizer = load_tokenizer(backbone, revision)
    warn(
        f"No --word-vectors file was given, so the frozen input embeddings of {backbone} stand in for GloVe. "
        "Say so beside any figure from this model."
    )
    return WordVectors(standardise(table, [at for at in tokenizer.all_special_ids if at < len(table)])), tokenizer
