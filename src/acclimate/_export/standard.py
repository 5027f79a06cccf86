"""One network as one of transformers' own models: what those can hold, and how it is put into them."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoModelForSequenceClassification, AutoModelForTokenClassification

from acclimate._encoders.backbone import find_blocks, longest_input
from acclimate._encoders.batch import Chunk
from acclimate._encoders.dense import Dense, DenseShape
from acclimate._encoders.encoder import NetworkEncoder, NetworkMember, NetworkPredictor
from acclimate._encoders.network import Shape
from acclimate._encoders.passes import map_units
from acclimate._encoders.tag_names import bio_names
from acclimate._errors import listed
from acclimate._export.checking import require_agreement, sample_examples
from acclimate._export.heads import (
    SEQUENCE_HEADS,
    TOKEN_HEADS,
    Places,
    most_tags,
    set_both_layers,
    set_head,
    set_shared_head,
)
from acclimate._export.pooling_layer import PARTS, set_mean, set_unit_mean
from acclimate._runtime.examples import Example
from acclimate._runtime.tasks import Task

_TEXTS_FOR_A_SHARED_HEAD = 128


def _places(task: Task, config: Any) -> Places:
    return (TOKEN_HEADS if task.unit == "word" else SEQUENCE_HEADS)[config.model_type]


def find_obstacle(task: Task, encoder: NetworkEncoder) -> str | None:
    """Why no standard model can be made from this encoder, even by distilling."""
    config = encoder.transformer.encoder.config
    if config.model_type not in SEQUENCE_HEADS:
        return f"its encoder is a {config.model_type}, not one of {listed(sorted(SEQUENCE_HEADS))}"
    if (most := most_tags(_places(task, config), config.hidden_size)) is not None and task.tag_count > most:
        return f"it has {task.tag_count} outputs, and the head of its {config.model_type} has room for {most}"
    if encoder.network.shape.layers and config.model_type == "modernbert":
        return "it stops before its encoder's last norm"
    return None


def _adds_pooling(task: Task, encoder: NetworkEncoder) -> bool:
    network = encoder.transformer
    return task.unit != "word" and network.shape.pooling == "mean" and network.encoder.config.model_type in PARTS


def standard_shape(task: Task, encoder: NetworkEncoder) -> Shape:
    """The nearest to the encoder's own that `build_standard` can hold. A field that is not named here is left out."""
    network, adds_pooling, by_token = encoder.transformer, _adds_pooling(task, encoder), task.unit == "word"
    shape, config = network.shape, network.encoder.config
    pools_alike = by_token or shape.pooling == "first" or config.model_type == "modernbert"
    is_first_layer = shape.projection == ((network.width, _places(task, config).activation),)
    keeps_projection = is_first_layer and pools_alike and not (shape.compares or shape.unit_length)
    keeps_own_head = shape.pooling == "first" and not (by_token or shape.compares or shape.projection)
    longest = longest_input(network.encoder, encoder.tokenizer.pretrained)
    same = ("adapter_size", "domains", "layers", "prompt", "whole_sentences", "label_sets", "special_tokens")
    return Shape(
        architecture="cross-encoder",
        tuning="frozen" if shape.tuning == "adapters" else shape.tuning,
        pooling=shape.pooling if adds_pooling or pools_alike else "first",
        compares=False,
        head=(),
        max_length=min(shape.windows * shape.max_length, longest) if shape.windows else shape.max_length,
        projection=shape.projection if keeps_projection else (),
        own_head=shape.own_head if keeps_own_head else (),
        unit_length=adds_pooling and (shape.unit_length or 2 * task.tag_count + 2 > network.width),
        **{name: getattr(shape, name) for name in same},
    )


def _new_model(task: Task, encoder: NetworkEncoder) -> Any:
    """With the encoder's weights, and an untrained head."""
    network, by_token = encoder.transformer, task.unit == "word"
    config: Any = deepcopy(network.encoder.config)
    config.id2label = dict(enumerate(bio_names(task.labels) if by_token else task.labels))
    config.label2id = {name: index for index, name in config.id2label.items()}
    # A backbone that was once a classifier may ask for sigmoids.
    config.problem_type = None if by_token else f"{'single' if task.exclusive else 'multi'}_label_classification"
    if config.model_type == "modernbert":
        config.classifier_bias, config.classifier_activation = True, "gelu"
        config.classifier_pooling = "mean" if network.shape.pooling == "mean" else "cls"
    config.num_hidden_layers += _adds_pooling(task, encoder)
    loader = AutoModelForTokenClassification if by_token else AutoModelForSequenceClassification
    model = loader.from_config(config, dtype=torch.float32, trust_remote_code=False)
    model.base_model.load_state_dict(network.encoder.state_dict(), strict=False)  # It has no pooler.
    return model.eval()


def _dense(layers: nn.Sequential, shape: DenseShape) -> list[Dense]:
    weights = ([value.cpu() for value in layer.parameters()] for layer in list(layers)[::2])
    return [Dense(weight, bias, activation) for (weight, bias), (_, activation) in zip(weights, shape, strict=True)]


def _set_head(model: Any, task: Task, member: NetworkMember, states: Tensor) -> None:
    """`states` [units, features] are some that the member's head reads."""
    network, places = member.encoder.transformer, _places(task, model.config)
    shape, (weight, bias) = network.shape, map(torch.tensor, member.head)
    if shape.projection:
        set_both_layers(model, places, _dense(network.projection, shape.projection)[0], weight, bias)
        return
    if task.exclusive and task.unit != "word":  # The same probabilities, from smaller logits.
        weight, bias = weight - weight[0], bias - bias[0]
    if shape.own_head:
        own = _dense(network.own_head, shape.own_head)
        set_shared_head(model, places, own, weight, bias, states[:, : network.width])
        return
    if _adds_pooling(task, member.encoder):
        (*_, below, layer), parts = find_blocks(model.base_model), PARTS[model.config.model_type]
        if shape.unit_length:
            weight, more = set_unit_mean(layer, below, parts, weight, states)
            bias = bias + more
        else:
            weight = set_mean(layer, below, parts, weight)
    set_head(model, places, weight, bias)


def _logits(model: Any, chunk: Chunk) -> Tensor:
    (view,) = chunk.views
    types = {} if view.types is None else {"token_type_ids": view.types}
    logits = model(input_ids=view.ids, attention_mask=view.mask, **types).logits
    return logits if logits.ndim == 2 else logits[chunk.unit_rows, chunk.unit_positions]


def build_standard(predictor: NetworkPredictor, texts: Sequence[Example]) -> Any:
    """The model for one member of a standard shape, checked against it. A shared head is closest on such `texts`."""
    task, (member,), samples = predictor.task, predictor.members, sample_examples(predictor)
    network, (states, rows) = member.encoder.network, member.encoder.encode(samples)
    more = member.encoder.encode(texts[:_TEXTS_FOR_A_SHARED_HEAD] if network.shape.own_head else ()).values
    model = _new_model(task, member.encoder)
    _set_head(model, task, member, torch.cat([torch.tensor(states), torch.tensor(more)]))
    model.to(network.device)
    found = task.probabilities(map_units(network, rows, lambda chunk: _logits(model, chunk)).numpy())
    kind = "rebuilt" if network.shape.own_head or _adds_pooling(task, member.encoder) else "exact"
    require_agreement(task, samples, task.probabilities(member.head.logits(states)), found, kind)
    return model.cpu()
