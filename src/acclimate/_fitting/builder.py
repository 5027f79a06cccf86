"""The networks of one run, each with its encoded data and its loop."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import torch

from acclimate._data.examples import Example, count_labels
from acclimate._data.inputs import Inputs, hold_out
from acclimate._encoders.architectures import ARCHITECTURES, build_network
from acclimate._encoders.backbone import (
    find_revision,
    hash_weights,
    head_kind,
    load_encoder,
    load_tokenizer,
    longest_input,
)
from acclimate._encoders.baselines.word_vectors import borrow_word_vectors, load_word_vectors
from acclimate._encoders.dense import shape_of
from acclimate._encoders.layers import HIDDEN
from acclimate._encoders.network import Network, Shape
from acclimate._encoders.states import FrozenStates
from acclimate._errors import InputError, warn
from acclimate._evaluation.choice import choose_metric
from acclimate._fitting.classes import NewClasses, find_new_classes, with_labels, with_new_tags
from acclimate._fitting.conventions import Conventions, find_conventions, plain_conventions
from acclimate._fitting.job import Job
from acclimate._inference.ensemble import predict
from acclimate._inference.member import Member
from acclimate._methods import get_method
from acclimate._methods.common.shares import labelled_shares
from acclimate._methods.stage import Context
from acclimate._seeds import derive_seed, digest, hash_code
from acclimate._tasks import TASKS, task_type
from acclimate._training.checkpoints import Checkpoints, Lineage
from acclimate._training.devices import seed_torch, wants_bfloat16
from acclimate._training.learner import Learner
from acclimate._training.loop import Loop

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

_LEAST_SHARE = 1e-4  # A share of 0 would take an infinite offset.
_THRESHOLD_SHARE = 0.1  # Of the source, held out at least, to set the threshold of "none of these" on.


def _split(job: Job, inputs: Inputs, new: NewClasses) -> dict[str, list[Example]]:
    """The examples by role, with a source dev set held out if there is none and the method trains on the source."""
    examples = dict(inputs.examples)
    if not get_method(job.method).trains_on("source"):
        examples.pop("source", None)
    elif "source" in examples and "source-dev" not in examples:
        share = max(job.settings.dev_share, _THRESHOLD_SHARE * new.other_is_new)
        split = hold_out(examples["source"], share, derive_seed(job.seed, "hold out"))
        examples["source"], examples["source-dev"] = split
    return {role: found for role, found in examples.items() if found}


def complete_prior(given: Mapping[str, float], context: Context) -> tuple[float, ...]:
    """A share for each group. Those that were not given divide the rest as they do in the labelled data."""
    task = context.task
    shares = torch.tensor([*[-1.0] * len(task.terms.background), *(given.get(label, -1.0) for label in task.labels)])
    role = next((role for role in ("source", "shots") if role in context.rows), None)
    usual = (labelled_shares(context, role) if role else torch.ones(task.group_count)) * (shares < 0)
    rest = usual / usual.sum().clamp(min=1e-12) * (1 - sum(given.values()))
    shares = torch.where(shares < 0, rest, shares).clamp(min=_LEAST_SHARE)
    return tuple((shares / shares.sum()).tolist())


class NetworkSpec(NamedTuple):
    """Which network to build."""

    backbone: str
    architecture: str
    tuning: str
    layers: int | None = None  # Keep only the encoder's first so many.
    unit_length: bool = False

    @classmethod
    def of(cls, member: Member) -> Self:
        shape = member.network.shape
        return cls(member.backbone, shape.architecture, shape.tuning, shape.layers, shape.unit_length)

    @property
    def frozen(self) -> bool:
        return self.tuning == "frozen"


class _Pretrained(NamedTuple):
    """What a network is built on."""

    encoder: torch.nn.Module
    tokenizer: "PreTrainedTokenizerBase"
    name: str
    revision: str | None
    max_length: int
    conventions: Conventions
    layers: int | None = None  # None if all are kept.


def _load_pretrained(job: Job, inputs: Inputs, spec: NetworkSpec) -> _Pretrained:
    backbone, max_length, conventions = spec.backbone, job.settings.max_length, plain_conventions(job.settings)
    if job.word_vectors:
        examples = [example for found in inputs.examples.values() for example in found]
        texts = [text for example in examples for text in (example.text, example.text_pair) if text]
        vectors = load_word_vectors(job.word_vectors, texts)
        return _Pretrained(*vectors, job.word_vectors.name, None, max_length, conventions)
    fitted = {member.backbone: member.revision for member in job.start.members} if job.start else {}
    revision = fitted[backbone] if backbone in fitted else find_revision(backbone)
    if ARCHITECTURES[spec.architecture].reads_words:
        return _Pretrained(*borrow_word_vectors(backbone, revision), backbone, revision, max_length, conventions)
    encoder, tokenizer = load_encoder(backbone, revision), load_tokenizer(backbone, revision)
    cut = spec.layers is not None and spec.layers < encoder.config.num_hidden_layers
    if not job.first_release:
        unit = TASKS[inputs.task].unit
        conventions = find_conventions(
            job.settings, backbone, revision, encoder.config, unit=unit, architecture=spec.architecture, cut=cut
        )
    max_length = min(max_length, longest_input(encoder, tokenizer), conventions.max_length or max_length)
    return _Pretrained(encoder, tokenizer, backbone, revision, max_length, conventions, spec.layers if cut else None)


class Builder:
    def __init__(self, job: Job, inputs: Inputs, checkpoints: Checkpoints | None = None) -> None:
        self.job, self.inputs, self._checkpoints = job, inputs, checkpoints
        self.new = find_new_classes(job, inputs)
        self.examples = _split(job, inputs, self.new)
        scoring = task_type(inputs.task, label_sets=inputs.label_sets).scoring
        self.metric = choose_metric(job.metric, scoring, inputs.labels)
        self._warned: set[str] = set()

    @cached_property
    def learners(self) -> list[Learner]:
        """The members of the model that the job starts from, or else a new one on its backbone."""
        job = self.job
        if job.start:
            copies = [self._copy_fitted(member, at) for at, member in enumerate(job.start.members)]
            # A method that tunes needs something to tune, which `auto`'s heads on frozen encoders lack.
            tunes = job.method != "auto" and job.settings.tuning != "frozen"
            heads = [copy.member.adds_logits and NetworkSpec.of(copy.member).frozen for copy in copies]
            pairs = zip(copies, heads, strict=True)
            return [self.unfreeze(copy, copy.loop.branch_name) if tunes and head else copy for copy, head in pairs]
        return [self.build(NetworkSpec(job.backbone, job.architecture, job.settings.tuning))]

    def hash_start(self, bases: Sequence[Learner]) -> str:
        """Of the weights that the run starts from."""
        job, member = self.job, bases[0].member
        if job.start:
            return digest([(item.weight, item.network.fingerprint()) for item in job.start.members])
        if bases[0].loop.branch_name:  # Encoders that will race.
            return digest([hash_weights(base.member.network.encoder) for base in bases])
        weights = hash_weights(member.network.encoder)
        # The same numbers under other words are other vectors.
        return digest(weights, member.task.tokenizer.get_vocab()) if job.word_vectors else weights

    def _shape(self, spec: NetworkSpec, pretrained: _Pretrained) -> Shape:
        settings, unit, conventions = self.job.settings, TASKS[self.inputs.task].unit, pretrained.conventions
        return Shape(
            architecture=spec.architecture,
            tuning=spec.tuning,
            adapter_size=settings.adapter_size,
            pooling=conventions.pooling,
            compares=unit == "pair" and (spec.architecture == "bi-encoder" or conventions.pooling == "mean"),
            head=() if spec.frozen else HIDDEN[: settings.head_layers],
            max_length=pretrained.max_length,
            domains=2 + max((example.domain for example in self.examples.get("source", ())), default=0),
            layers=pretrained.layers,
            prompt=conventions.prompt,
            projection=shape_of(conventions.projection),
            own_head=shape_of(conventions.own_head),
            whole_sentences=unit == "word" and pretrained.tokenizer.is_fast and not self.job.first_release,
            unit_length=spec.unit_length,
            windows=settings.windows if settings.windows > 1 else None,
            label_sets=self.inputs.label_sets,
        )

    def build(self, spec: NetworkSpec, name: str | None = None) -> Learner:
        """An untrained member. Any but the first of a run has a `name`."""
        job = self.job
        seed_torch(job.device, job.seed, "network")
        pretrained = _load_pretrained(job, self.inputs, spec)
        shape = self._shape(spec, pretrained)
        if shape.max_length < job.settings.max_length and not name:
            warn(f"{pretrained.name} reads at most {shape.max_length} tokens, so that is the max_length used.")
        self._warn_of_dropped_head(pretrained, shape)
        if shape.windows and not (TASKS[self.inputs.task].unit == "text" and pretrained.tokenizer.is_fast):
            raise InputError("The setting windows is for single texts and a fast tokenizer. Raise max_length instead.")
        task = shape.build_task(self.inputs.task, self.inputs.labels, pretrained.tokenizer)
        network = build_network(pretrained.encoder, shape, task)
        network.load_state_dict(pretrained.conventions.weights, strict=False)
        self._for_training(network.to(job.device))
        member = Member(network, task, pretrained.name, pretrained.revision, task.logit_offset)
        context = self.encode(member)
        if labelled := context.rows.get("source") or context.rows.get("shots"):
            network.start_at_prior(task.count_tags(labelled))
        return self._learner(member, context, name)

    def _warn_of_dropped_head(self, pretrained: _Pretrained, shape: Shape) -> None:
        name, config = pretrained.name, getattr(pretrained.encoder, "config", None)
        if name not in self.job.backbones or name in self._warned or not (config and head_kind(config)):
            return
        self._warned.add(name)
        if not name.startswith("cross-encoder/"):  # Those are published to be built on.
            fate = "uses only as an input to a new one" if shape.own_head else "drops"
            warn(f"{name} has a fine-tuned head, which --backbone {fate}. To keep it, and its labels, use --from.")

    def _copy_fitted(self, member: Member, at: int) -> Learner:
        """A copy of a fitted member, so that the caller's model stays as it is."""
        network, device = member.network, self.job.device
        member = replace(member, network=network.fork() if network.device == device else deepcopy(network).to(device))
        member = replace(member, calibration=None, own_tags=())  # They were for the model as it stood.
        member = with_labels(member, self.inputs.task, self.inputs.labels)
        self._for_training(member.network)
        return self._learner(member, replace(self.encode(member), fitted=True), f"member-{at}" if at else None)

    def unfreeze(self, learner: Learner, name: str | None) -> Learner:
        seed_torch(self.job.device, self.job.seed, "network")
        frozen = learner.context.transformer
        network = frozen.with_free_encoder() if self.job.settings.tuning == "full" else frozen.with_adapters()
        member = replace(learner.member, network=network)
        return self._learner(member, replace(learner.context, network=network), name)

    def _for_training(self, network: Network) -> Network:
        job = self.job
        network.uses_dropout, network.processes = job.settings.dropout, job.processes
        network.uses_bfloat16 = wants_bfloat16(job.settings.precision, job.device)
        return network

    def encode(self, member: Member) -> Context:
        rows = {role: member.task.encode(found) for role, found in self.examples.items()}
        if any(example.weight != 1 for example in self.examples.get("source", ())):
            rows["source"] = [
                replace(row, weight=self.examples["source"][row.example].weight) for row in rows["source"]
            ]
        context = with_new_tags(self.new, Context(member.network, member.task, rows))
        prior = self.job.target_prior
        return replace(context, target_prior=complete_prior(prior, context)) if prior else context

    def _learner(self, member: Member, context: Context, name: str | None) -> Learner:
        job, network, checkpoints = self.job, member.network, self._checkpoints
        if network.shape.tuning == "frozen" and job.method == "auto":
            network.states = FrozenStates(checkpoints.folder if checkpoints else None, network.fingerprint_states())
        elif network.shape.tuning == job.settings.tuning == "frozen":
            network.states = FrozenStates()  # Filled step by step, which would write a file for each.
        key = digest(hash_code(), job.seed, job.device.type, member.network.fingerprint())
        evaluate = dict if name else partial(self._log_scores, member)
        lineage = Lineage((name,) if name else (), key)
        return Learner(member, Loop(context, job.seed, evaluate, checkpoints, lineage, job.progress, name))

    def _log_scores(self, member: Member) -> dict[str, float]:
        return {f"source_dev_{name}": value for name, value in self.score_on_source([member]).items()}

    def score_on_source(self, members: list[Member]) -> dict[str, float]:
        dev = self.examples.get("source-dev")
        return members[0].task.scoring.headline(dev, predict(members, dev)[0]) if dev else {}

    def summarise(self, context: Context) -> dict[str, Any]:
        """The data by role, with a warning for what the model cannot see of it."""
        return {role: self._summarise(context, role, found) for role, found in self.examples.items()}

    def _summarise(self, context: Context, role: str, examples: list[Example]) -> dict[str, Any]:
        cut, unreachable = sum(row.cut for row in context.rows[role]), context.task.count_unreachable(examples)
        if cut:
            warn(f"{cut} of {len(examples)} {role} texts were cut at {context.task.limit}.")
        if unreachable:
            warn(f"{unreachable} {role} spans overlap another or end inside a word, so they cannot be learned.")
        return {
            "examples": len(examples),
            "labels": count_labels(examples),
            "cut_at_max_length": cut,
            "unreachable_triggers": unreachable,
        }
