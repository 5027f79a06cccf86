"""A fine-tuned transformers classifier or tagger as a model of one frozen member, which predicts as `pipeline` does."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from acclimate._data.values import parse_label
from acclimate._encoders.architectures import DEFAULT_ARCHITECTURE, build_network
from acclimate._encoders.backbone import (
    encoder_of,
    find_revision,
    head_kind,
    load_classifier,
    load_config,
    load_tokenizer,
    longest_input,
)
from acclimate._encoders.dense import Dense, shape_of, weights_of
from acclimate._encoders.encoder import NetworkEncoder, NetworkPredictor
from acclimate._encoders.head_reading import read_head
from acclimate._encoders.network import Shape
from acclimate._encoders.own_tagger import OwnTagger, own_probabilities
from acclimate._encoders.tag_names import bio_names, bio_shares, marks_endings, span_types
from acclimate._encoders.tokenizer import TransformersTokenizer
from acclimate._errors import InputError, listed, warn
from acclimate._methods.settings import Settings
from acclimate._runtime.examples import Example
from acclimate._runtime.predictor import Member, Predictor
from acclimate._runtime.tasks import build_task
from acclimate._storage.contents import Contents
from acclimate._storage.memory import memory_of

_SAMPLES = ("The soup was fine, but our bread was awful.", "Troops left Paris.")  # One is padded.
_LARGEST_GAP = 1e-3  # Of a probability.
_LONGEST = 2**16  # Tokens, for a model that states no limit.
_NAMELESS = re.compile(r"LABEL_\d+")
_AS_BACKBONE = "To train a new head on it, give it to `acclimate fit` with --backbone."


def _open(name: str, revision: str | None) -> Any:
    config = load_config(name)
    kind = head_kind(config)
    model = load_classifier(name, revision, kind) if kind else None
    if model is None:
        raise InputError(f"{name} has no trained head that classifies texts or tags tokens. {_AS_BACKBONE}")
    if config.problem_type == "regression":
        raise InputError(f"{name} is a regression model: it gives a number, and not classes. {_AS_BACKBONE}")
    return model.eval()


def _output_names(name: str, config: Any, *, tagger: bool) -> list[str]:
    """As they would be read from a file."""
    names = [parse_label(config.id2label.get(at), f"id2label of {name}") or "" for at in range(config.num_labels)]
    if not all(names) or len(set(names)) < len(names) or (tagger and not span_types(names)):
        raise InputError(
            f"The outputs of {name} are called {listed(names)}. Give each its own name, in id2label of config.json."
        )
    if all(map(_NAMELESS.fullmatch, names)):
        remedy = "Name them with --label-map LABEL_0=NAME, once for each."
        if tagger:
            remedy = "Each counts as a type of span. Name them, such as O and B-PER, in id2label of its config.json."
        warn(f"The outputs of {name} have no names but {listed(names, most=3)}. {remedy}")
    if tagger and marks_endings(names):
        warn(
            f"pipeline ends a span before an E- or L- tag, and so {name} does here until it is adapted. "
            "An adapted model joins those spans, which counts toward its gain."
        )
    return names


def _as_bio(last: Dense, names: list[str]) -> tuple[tuple[Dense, ...], Dense, list[str]]:
    """The `own_head` and the last layer that give a tagger's outputs as BIO tags, and its names in their new order."""
    if set(bio := bio_names(span_types(names))) == set(names):
        order = [names.index(name) for name in bio]
        return (), last._replace(weight=last.weight[order], bias=last.bias[order]), bio
    zeros, passed_on = torch.zeros(len(bio)), functional.pad(torch.eye(len(bio)), (last.weight.shape[1], 0))
    own_head = last._replace(activation="softmax"), Dense(bio_shares(names), zeros, "log")
    return own_head, Dense(passed_on, zeros, "identity"), names


def _as_predictor(
    name: str, revision: str | None, model: Any, tokenizer: Any, names: list[str], task: str
) -> NetworkPredictor:
    """It takes over the model's encoder."""
    pooling, (*projection, last) = read_head(model, tokenizer(_SAMPLES[0], return_tensors="pt"))
    encoder, labels, own_head, own_tags = encoder_of(model, name), names, tuple[Dense, ...](), list[str]()
    if tagger := task == "events":
        labels, (own_head, last, own_tags) = span_types(names), _as_bio(last, names)
    elif len(names) == 1:  # The sigmoid of z is the softmax of 0 and z.
        labels = [f"not {names[0]}", *names]
        last = last._replace(weight=functional.pad(last.weight, (0, 0, 1, 0)), bias=functional.pad(last.bias, (1, 0)))
    shape = Shape(
        architecture=DEFAULT_ARCHITECTURE,
        tuning="frozen",
        adapter_size=Settings.adapter_size,
        pooling=pooling,
        compares=False,
        head=(),
        max_length=min(longest_input(encoder, tokenizer), _LONGEST),
        projection=shape_of(projection),
        own_head=shape_of(own_head),
        whole_sentences=tagger,
        label_sets=not tagger and len(names) > 1 and model.config.problem_type == "multi_label_classification",
        special_tokens=not (tagger or tokenizer.split_special_tokens),
    )
    built, wrapped = build_task(task, labels, label_sets=shape.label_sets), TransformersTokenizer(tokenizer)
    network = build_network(encoder, shape, built, wrapped).eval()
    weights = weights_of(projection, "projection") | weights_of(own_head, "own_head") | weights_of([last], "head")
    network.load_state_dict(weights, strict=False)
    own = NetworkEncoder.build(network, built, wrapped, name, revision)
    return Predictor(built, [OwnTagger(own, own.head, names=tuple(own_tags)) if tagger else Member(own, own.head)])


def _agrees(predictor: NetworkPredictor, names: list[str], logits: Sequence[Tensor]) -> bool:
    """Whether it gives what the library's own forward pass gave for the samples."""
    task, (member,), examples = predictor.task, predictor.members, [Example(text) for text in _SAMPLES]
    if isinstance(member, OwnTagger):
        rows, order = member.encoder.preprocessor.rows(examples), [names.index(name) for name in member.names]
        expected = torch.cat([logits[row.example][0, list(row.positions or ())] for row in rows])[:, order].softmax(-1)
        return torch.allclose(
            own_probabilities(member.encoder, member.head, rows, len(names)), expected, atol=_LARGEST_GAP
        )
    padded = functional.pad(torch.cat(list(logits)), (task.tag_count - len(names), 0))
    return np.allclose(predictor.probabilities(examples), task.probabilities(padded.numpy()), atol=_LARGEST_GAP)


@torch.no_grad()
def load(name: str, device: torch.device) -> Contents:
    """From a folder or the hub. A classifier's task is `classify`, as nothing in its files tells if it reads pairs."""
    revision = find_revision(name)
    model, tokenizer = _open(name, revision), load_tokenizer(name, revision)
    task = "events" if head_kind(model.config) == "Token" else "classify"
    if task == "events" and not tokenizer.is_fast:
        raise InputError(f"The tokenizer of {name} gives no offsets, so its tags cannot be put on words.")
    names = _output_names(name, model.config, tagger=task == "events")
    refusal = InputError(
        f"Cannot read the head of {name}, a {type(model).__name__}: it is not dense layers on a token's state, or on "
        f"the tokens' mean, that give the model's own scores. {_AS_BACKBONE}"
    )
    try:
        logits = [model(**tokenizer(text, return_tensors="pt")).logits for text in _SAMPLES]
        predictor = _as_predictor(name, revision, model, tokenizer, names, task)
        if not _agrees(predictor, names, logits):
            raise refusal
    except InputError:
        raise
    except (RuntimeError, ValueError, TypeError, LookupError, AttributeError) as error:  # An unforeseen architecture.
        raise refusal from error
    predictor.members[0].encoder.network.to(device)
    description = {
        "task": task,
        "labels": predictor.task.labels,
        "method": "none",
        "seed": 0,
        "settings": {},
        "inputs": {},
    }
    try:
        return Contents(description | memory_of(model.config.to_dict()), predictor, [], {})
    except ValueError as error:
        raise InputError(
            f"seen_texts or input_columns in config.json of {name} is damaged. Export it again."
        ) from error
