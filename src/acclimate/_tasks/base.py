"""What every task offers."""

import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeVar

import torch
from torch import Tensor
from torch.nn import functional

from acclimate._data.examples import Example, Prediction
from acclimate._data.sentences import Span
from acclimate._errors import InputError
from acclimate._evaluation.scoring import Scoring
from acclimate._report.terms import CLASS_TERMS, Terms
from acclimate._tasks.batch import NO_LABEL, Row, to_device, unit_tags

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

_Value = TypeVar("_Value")
_LEAST_PROBABILITY = 1e-37  # Near the least that float32 holds.
_RARE = 2  # Examples.
_SURE_DRIFT = 2.5  # Times the usual drift. From there on, the target's class shares are taken to differ in truth.
TEXTS_AT_ONCE = 1024
_LEAST_ROOM = 4  # Tokens that a prompt must leave for the text.
# A tokenizer keeps the options of its last call. One lock serves all, since members share them and are copied.
_TOKENIZING = threading.Lock()


def unit_losses(logits: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy of each unit, and 0 for one with no label: [units]."""
    return functional.cross_entropy(logits, labels, reduction="none", ignore_index=NO_LABEL)


class SourceSample(NamedTuple):
    """How a model does on some source rows. A fault that it shows there too says nothing of the target."""

    logits: Tensor  # [units, tags]
    shares: Tensor  # [groups], by the rows' labels.


class Task(ABC):
    """Three words: a *label* is the user's class or event type, a *tag* is one output of the head, and a *group* is
    a set of tags that count as one class. On events, B-Attack and I-Attack are one group, and "no trigger" another.
    """

    unit: ClassVar[str]  # text, pair or word.
    field: ClassVar[str] = "label"  # Of an example and of a prediction.
    terms: ClassVar[Terms] = CLASS_TERMS
    scoring: ClassVar[Scoring] = Scoring()
    losses = staticmethod(unit_losses)
    exclusive: ClassVar[bool] = True  # A unit has one tag, so the shares of the groups sum to 1.
    tag_groups: list[int]
    # The first release's pickles lack these.
    prompt = ""
    whole_sentences = False
    special_tokens = False  # A "[SEP]" that a user wrote is that token, as it is to `pipeline`, and not text.
    windows = 1  # The most that a long text is read in.

    usual_epochs = 1  # Passes over a source of ordinary size.
    shot_epochs = 5
    shot_rate_factor = 0.5
    usual_drift = 0.1  # How far a shift alone moves the predicted class shares from the source's.
    mask_share = 0.15  # Of the tokens, that can be hidden with the label left as it was.
    replay_share = 0.0  # Of a self-training batch, drawn from the source.
    reversal_strength = 1.0  # That suits a domain classifier on the final features.
    shot_weight = 1.0  # Of all the shots beside all the source, when a head on frozen states learns both.
    probe_rounds = 4  # Of such a head's self-training. With shots it takes half as many.
    averages_with_baseline = True  # Whether the unadapted model is a useful part of an average.

    def __init__(
        self, labels: Sequence[str], tokenizer: "PreTrainedTokenizerBase", max_length: int, architecture: str
    ) -> None:
        self.tag_groups = list(range(len(labels)))
        self.labels = list(labels)
        self.tokenizer = tokenizer
        self.max_length = max_length

    @property
    def tag_count(self) -> int:
        return len(self.tag_groups)

    @property
    def group_count(self) -> int:
        return len(self.terms.background) + len(self.labels)

    @property
    def limit(self) -> str:
        """Where a text is cut, in words."""
        return f"{self.windows} windows of " * (self.windows > 1) + f"max_length, {self.max_length} tokens"

    def by_label(self, values: Iterable[_Value]) -> dict[str, _Value]:
        """From a value for each group, those of the labels."""
        return dict(zip(self.labels, list(values)[len(self.terms.background) :], strict=True))

    @property
    def logit_offset(self) -> tuple[float, ...]:
        """Added to the logits before decoding, where the likeliest tag is not the best choice for the task's score."""
        return (0.0,) * self.tag_count

    def probabilities(self, logits: Tensor) -> Tensor:
        """[units, tags]"""
        return logits.softmax(-1)

    def to_logits(self, probabilities: Tensor) -> Tensor:
        """Logits that give these probabilities."""
        return probabilities.clamp(min=_LEAST_PROBABILITY).log()

    def best_tags(self, logits: Tensor) -> Tensor:
        return logits.argmax(-1)

    def truths(self, tags: Tensor) -> Tensor:
        """[units, tags]: the probabilities of a model that is sure of these tags."""
        return functional.one_hot(tags, self.tag_count)

    def doubts(self, probabilities: Tensor) -> Tensor:
        """[units]: the mistakes that a model expects to make."""
        return 1 - probabilities.max(-1).values

    def for_decoding(self, probabilities: Tensor, rows: Sequence[Row]) -> Tensor:
        """The probabilities [units, tags] of these rows, mended for what their tokens keep a network from telling."""
        return probabilities

    def groups(self, tags: Tensor) -> Tensor:
        return to_device(self.tag_groups, tags.device)[tags]

    def count_tags(self, rows: Sequence[Row]) -> Tensor:
        """Units by tag in labelled rows: [tags]."""
        return torch.bincount(unit_tags(rows), minlength=self.tag_count)

    def group_shares(self, rows: Sequence[Row]) -> Tensor:
        """The share [groups] of the units of labelled rows that is in each group."""
        counts = self.count_tags(rows).double()
        return torch.bincount(torch.tensor(self.tag_groups), counts / counts.sum())

    def won_groups(self, probabilities: Tensor) -> Tensor:
        """The group of each decision that is made from probabilities [units, tags]."""
        return self.groups(probabilities.argmax(-1))

    def won_shares(self, probabilities: Tensor) -> Tensor:
        """The share [groups] of units that are predicted to be in each group."""
        return torch.bincount(self.won_groups(probabilities), minlength=self.group_count) / len(probabilities)

    def describe_collapse(self, predicted: Sequence[str], units: int) -> str | None:
        """What is wrong with a model that predicts only these labels in that many units, if anything."""
        return f"predicts a single class, {predicted[0]!r}," if len(predicted) == 1 and units > 1 else None

    def describe_flood(self, now: Tensor, before: Tensor, least: float) -> str | None:
        """What is wrong if the shares [groups] of labelled units have grown far beyond `before`, and `least`."""
        return None

    def pseudo_labels(self, logits: Tensor, share: float) -> Tensor:
        """Tags [units], with NO_LABEL for all but the surest `share` of each class. One threshold would starve some."""
        sureness, tags = logits.log_softmax(-1).max(-1)
        kept = torch.full_like(tags, NO_LABEL)
        for tag in tags.unique().tolist():
            (peers,) = (tags == tag).nonzero(as_tuple=True)
            kept[peers[sureness[peers].topk(math.ceil(share * len(peers))).indices]] = tag
        return kept

    def balance(self, tags: Tensor) -> Tensor:
        """Weights [units] for a head on frozen states. Every class counts about the same, but for the very rarest."""
        weights = 1 / (torch.bincount(tags)[tags] + _RARE)
        return weights / weights.mean()

    def share_offsets(self, shares: Tensor) -> Tensor:
        """[tags], to add to such a head's logits in a domain with these `shares` [groups].

        For two classes that is Bayes' rule. It is ever weaker for more, whose shares are ever less well known.
        """
        return (shares.log() - shares.log().mean()) / (len(shares) - 1)

    def threshold_offsets(self, logits: Tensor, tags: Tensor) -> Tensor:
        """[tags], under which these held-out logits are decoded best. Only tags that are not `exclusive` need any."""
        return torch.zeros(self.tag_count)

    def label_ceiling(self, logits: Tensor, tags: Tensor) -> float | None:
        """The most units, as a share, that may get a label once a model with these logits has learned these tags."""
        return None

    def likely_shares(self, logits: Tensor, source: Tensor, sample: SourceSample) -> Tensor:
        """The target's shares [groups], from a source model's logits on it and the `source`'s shares.

        A shift alone moves the predicted shares by up to `usual_drift`. The further beyond that, the more they count.
        As much drift as the model shows on the `sample` is no evidence.
        """
        bias = (self.won_shares(self.probabilities(sample.logits)) - sample.shares).to(source)
        won = self.won_shares(self.probabilities(logits)).to(source)
        unbiased = functional.normalize((won - bias).clamp(min=0), p=1, dim=0)
        predicted = min(won, unbiased, key=lambda shares: float((shares - source).abs().sum()))
        drift = (predicted - source).abs().sum() / 2
        return source.lerp(predicted, ((drift / self.usual_drift - 1) / (_SURE_DRIFT - 1)).clamp(0, 1))

    def hold_labels(self, logits: Tensor, ceiling: float) -> Tensor:
        """Offsets [tags] that keep the units with a label under that ceiling."""
        return torch.zeros(self.tag_count)

    def tokenize(self, *texts: Sequence[str], truncation: bool = True, **options: Any) -> Any:
        with _TOKENIZING:
            return self.tokenizer(*map(list, texts), truncation=truncation, **options)

    def set_prompt(self, prompt: str) -> None:
        length = len(self.tokenize([prompt], truncation=False, verbose=False)["input_ids"][0])
        if length + _LEAST_ROOM > self.max_length:
            raise InputError(
                f"The prompt {prompt!r:.80} takes {length} of the {self.max_length} tokens that max_length allows. "
                "Raise max_length, or give a shorter prompt or prompt=none."
            )
        self.prompt = prompt

    @property
    def pad_id(self) -> int:
        return int(self.tokenizer.pad_token_id or 0)

    @property
    def unknown_id(self) -> int:
        return int(self.tokenizer.unk_token_id or 0)

    @property
    def blank_id(self) -> int:
        """The token that stands for a hidden one."""
        tokenizer = self.tokenizer
        return int((tokenizer.unk_token_id if tokenizer.mask_token_id is None else tokenizer.mask_token_id) or 0)

    @abstractmethod
    def encode(self, examples: Sequence[Example]) -> list[Row]:
        """Rows in example order; an example's units keep their order across its rows."""

    @abstractmethod
    def decode(self, example: Example, probabilities: Tensor) -> dict[str, Any]:
        """The predicted fields of an example, from its units' probabilities [units, tags]."""

    def name_examples(self) -> list[Example]:
        """The labels' own names as examples of them, where a name can stand for a unit."""
        return []

    def split_document(self, text: str) -> list[Span]:
        """The parts of running text that are predicted apart."""
        return [(0, len(text))]

    def join_document(self, spans: Sequence[Span], parts: Sequence[Prediction]) -> dict[str, Any]:
        """The predicted fields of a document, from those of its parts."""
        return dict(parts[0])

    def count_unreachable(self, examples: Sequence[Example]) -> int:
        """Labels that no sequence of tags can express."""
        return 0
