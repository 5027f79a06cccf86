"""Building an encoder on a backbone, as the settings say, and else as the backbone's makers do."""

from copy import deepcopy
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import torch

from acclimate._data.inputs import Inputs
from acclimate._encoders.architectures import ARCHITECTURES, build_network
from acclimate._encoders.backbone import find_revision, head_kind, load_encoder, load_tokenizer, longest_input
from acclimate._encoders.baselines.word_vectors import borrow_word_vectors, load_word_vectors
from acclimate._encoders.conventions import Conventions, find_conventions
from acclimate._encoders.dense import shape_of
from acclimate._encoders.encoder import NetworkEncoder
from acclimate._encoders.layers import HIDDEN
from acclimate._encoders.network import Network, Shape
from acclimate._encoders.tokenizer import TransformersTokenizer
from acclimate._errors import InputError, warn
from acclimate._fitting.job import Job
from acclimate._runtime.examples import UNITS
from acclimate._runtime.tasks import Task
from acclimate._training.devices import seed_torch, wants_bfloat16

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase


class EncoderSpec(NamedTuple):
    backbone: str
    architecture: str
    tuning: str
    layers: int | None = None  # Keep only the backbone's first so many.
    unit_length: bool = False
    pools_words: bool = False


class _Pretrained(NamedTuple):
    """What a network is built on."""

    module: torch.nn.Module
    tokenizer: "PreTrainedTokenizerBase"
    name: str
    revision: str | None
    max_length: int
    conventions: Conventions
    layers: int | None = None  # None if all are kept.


def _load_pretrained(job: Job, inputs: Inputs, spec: EncoderSpec) -> _Pretrained:
    backbone, settings = spec.backbone, job.settings
    plain = settings.max_length, Conventions(settings.pooling or "mean", settings.prompt or "")
    if job.word_vectors:
        examples = [example for found in inputs.examples.values() for example in found]
        texts = [text for example in examples for text in (example.text, example.text_pair) if text]
        return _Pretrained(*load_word_vectors(job.word_vectors, texts), job.word_vectors.name, None, *plain)
    fitted = {item.encoder.backbone: item.encoder.revision for item in job.start.predictor.members} if job.start else {}
    revision = fitted[backbone] if backbone in fitted else find_revision(backbone)
    if ARCHITECTURES[spec.architecture].reads_words:
        return _Pretrained(*borrow_word_vectors(backbone, revision), backbone, revision, *plain)
    module, tokenizer = load_encoder(backbone, revision), load_tokenizer(backbone, revision)
    cut = spec.layers is not None and spec.layers < module.config.num_hidden_layers
    conventions = find_conventions(
        backbone,
        revision,
        module.config,
        pooling=settings.pooling,
        prompt=settings.prompt,
        unit=UNITS[inputs.task],
        architecture=spec.architecture,
        cut=cut,
    )
    max_length = min(
        settings.max_length, longest_input(module, tokenizer), conventions.max_length or settings.max_length
    )
    return _Pretrained(module, tokenizer, backbone, revision, max_length, conventions, spec.layers if cut else None)


def _shape(job: Job, inputs: Inputs, spec: EncoderSpec, pretrained: _Pretrained) -> Shape:
    settings, unit, conventions = job.settings, UNITS[inputs.task], pretrained.conventions
    if settings.windows > 1 and not (unit == "text" and pretrained.tokenizer.is_fast):
        raise InputError("The setting windows is for single texts and a fast tokenizer. Raise max_length instead.")
    return Shape(
        architecture=spec.architecture,
        tuning=spec.tuning,
        adapter_size=settings.adapter_size,
        pooling=conventions.pooling,
        compares=unit == "pair" and (spec.architecture == "bi-encoder" or conventions.pooling == "mean"),
        head=() if spec.tuning == "frozen" else HIDDEN[: settings.head_layers],
        max_length=pretrained.max_length,
        domains=2 + max((example.domain for example in inputs.examples.get("source", ())), default=0),
        layers=pretrained.layers,
        prompt=conventions.prompt,
        projection=shape_of(conventions.projection),
        own_head=shape_of(conventions.own_head),
        whole_sentences=unit == "word" and pretrained.tokenizer.is_fast,
        unit_length=spec.unit_length,
        windows=settings.windows if settings.windows > 1 else None,
        label_sets=inputs.label_sets,
        pools_words=spec.pools_words,
    )


def _set_up(network: Network, job: Job) -> Network:
    network.uses_dropout, network.processes = job.settings.dropout, job.processes
    network.uses_bfloat16 = wants_bfloat16(job.settings.precision, job.device)
    return network.to(job.device).eval()


def build_encoder(job: Job, inputs: Inputs, task: Task, spec: EncoderSpec) -> NetworkEncoder:
    """Its adapters and its last layer are untrained."""
    seed_torch(job.device, job.seed, "network")
    pretrained = _load_pretrained(job, inputs, spec)
    shape, tokenizer = _shape(job, inputs, spec, pretrained), TransformersTokenizer(pretrained.tokenizer)
    network = build_network(pretrained.module, shape, task, tokenizer)
    network.load_state_dict(pretrained.conventions.weights, strict=False)
    try:
        return NetworkEncoder.build(_set_up(network, job), task, tokenizer, pretrained.name, pretrained.revision)
    except ValueError as error:
        raise InputError(f"{error}. Raise max_length, or give a shorter prompt or prompt=none.") from error


def for_job(encoder: NetworkEncoder, job: Job) -> NetworkEncoder:
    """A copy of a fitted model's encoder, so that the caller's model stays as it is."""
    network = encoder.network
    network = _set_up(network.fork() if network.device == job.device else deepcopy(network), job)
    return replace(encoder, network=network).on_engine(job.engine)


def warn_of_backbone(job: Job, encoder: NetworkEncoder) -> None:
    """Of what a backbone cannot do that the user may expect."""
    name, shape, config = encoder.backbone, encoder.network.shape, getattr(encoder.network.encoder, "config", None)
    if shape.max_length < job.settings.max_length and not job.chose_length:
        warn(f"{name} reads at most {shape.max_length} tokens, so that is the max_length used.")
    # A cross-encoder is published to be built on.
    if name in job.backbones and config and head_kind(config) and not name.startswith("cross-encoder/"):
        fate = "uses only as an input to a new one" if shape.own_head else "drops"
        warn(f"{name} has a fine-tuned head, which --backbone {fate}. To keep it, and its labels, use --from.")
