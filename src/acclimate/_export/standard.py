"""One network as one of transformers' own models: what those can hold, and how it is put into them."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForSequenceClassification, AutoModelForTokenClassification

from acclimate._encoders.backbone import find_blocks, longest_input
from acclimate._encoders.layers import Adapter
from acclimate._encoders.network import Shape
from acclimate._encoders.passes import map_units
from acclimate._encoders.tag_names import bio_names
from acclimate._encoders.transformer import TransformerNetwork
from acclimate._errors import listed
from acclimate._export.added_layers import PARTS, set_adapter, set_mean, set_unit_mean
from acclimate._export.heads import (
    SEQUENCE_HEADS,
    TOKEN_HEADS,
    Head,
    most_tags,
    set_both_layers,
    set_head,
    set_shared_head,
)
from acclimate._runtime.examples import Example
from acclimate._runtime.predictor import Member

_FEWEST_TEXTS, _TEXTS_PER_TAG = 128, 16  # To see what a network's states are usually like.


def network_of(member: Member) -> TransformerNetwork:
    assert isinstance(member.network, TransformerNetwork)
    return member.network


def loader_for(member: Member) -> Any:
    return AutoModelForTokenClassification if member.task.unit == "word" else AutoModelForSequenceClassification


def _config(member: Member) -> Any:
    return network_of(member).encoder.config


def _head(member: Member) -> Head:
    return (TOKEN_HEADS if member.task.unit == "word" else SEQUENCE_HEADS)[_config(member).model_type]


def find_obstacle(member: Member) -> str | None:
    """Why no standard model can be made from this member, even by distilling."""
    config = _config(member)
    if config.model_type not in SEQUENCE_HEADS:
        return f"its encoder is a {config.model_type}, not one of {listed(sorted(SEQUENCE_HEADS))}"
    if (most := most_tags(_head(member), config.hidden_size)) is not None and member.task.tag_count > most:
        return f"it has {member.task.tag_count} outputs, and the head of its {config.model_type} has room for {most}"
    if member.network.shape.layers and config.model_type == "modernbert":
        return "it stops before its encoder's last norm"
    return None


def _holds_adapters(member: Member) -> bool:
    config = _config(member)
    if config.model_type not in PARTS:
        return False
    activation = getattr(config, "hidden_act", None) or config.activation
    units = find_blocks(network_of(member).encoder)[0].get_parameter(f"{PARTS[config.model_type].widen}.bias")
    return bool(activation.startswith("gelu")) and member.network.shape.adapter_size <= len(units)


def _adds_pooling(member: Member) -> bool:
    parts = PARTS.get(_config(member).model_type)
    return member.task.unit != "word" and member.network.shape.pooling == "mean" and bool(parts and parts.value)


def standard_shape(member: Member) -> Shape:
    """The nearest to the member's own that `build_standard` can hold."""
    shape, network, adds_pooling = member.network.shape, network_of(member), _adds_pooling(member)
    by_token = member.task.unit == "word"
    pools_alike = by_token or shape.pooling == "first" or _config(member).model_type == "modernbert"
    is_first_layer = shape.projection == ((network.width, _head(member).activation),)
    keeps_projection = is_first_layer and pools_alike and not (shape.compares or shape.unit_length)
    keeps_own_head = shape.pooling == "first" and not (by_token or shape.compares or shape.projection)
    longest = longest_input(network.encoder, member.task.tokenizer)
    return replace(
        shape,
        architecture="cross-encoder",
        tuning="frozen" if shape.tuning == "adapters" and not _holds_adapters(member) else shape.tuning,
        pooling=shape.pooling if adds_pooling or pools_alike else "first",
        compares=False,
        head=(),
        max_length=min(shape.windows * shape.max_length, longest) if shape.windows else shape.max_length,
        projection=shape.projection if keeps_projection else (),
        own_head=shape.own_head if keeps_own_head else (),
        unit_length=adds_pooling and (shape.unit_length or 2 * member.task.tag_count + 2 > network.width),
        windows=None,
    )


def is_exact(member: Member) -> bool:
    """Whether `build_standard` changes a member of a standard shape by no more than rounding."""
    shape = member.network.shape
    return not (shape.tuning == "adapters" or shape.unit_length or shape.own_head or shape.prompt)


def _configure(member: Member) -> Any:
    config, names = deepcopy(_config(member)), member.task.labels
    if by_token := member.task.unit == "word":
        names = bio_names(names)
    config.id2label = dict(enumerate(names))
    config.label2id = {name: index for index, name in enumerate(names)}
    # A backbone that was once a classifier may ask for sigmoids.
    config.problem_type = None if by_token else f"{'single' if member.task.exclusive else 'multi'}_label_classification"
    if config.model_type == "modernbert":
        config.classifier_bias, config.classifier_activation = True, "gelu"
        config.classifier_pooling = "mean" if member.network.shape.pooling == "mean" else "cls"
    config.num_hidden_layers += len(network_of(member).adapters) + _adds_pooling(member)
    return config


def _watch(member: Member, examples: Sequence[Example]) -> tuple[Tensor, list[Tensor]]:
    """The features [units, features] of some examples, and the states [tokens, width] that each adapter is given."""
    network, task = network_of(member), member.task
    given: list[list[Tensor]] = [[] for _ in network.adapters]
    real: list[Tensor] = []

    def features(chunk: Any) -> Tensor:
        (view,) = chunk.views
        real[:] = [view.mask.bool()]
        return network.features(chunk)

    def keep(found: list[Tensor], states: Tensor) -> None:
        found.append((states[real[0]] if states.ndim == 3 else states).cpu())  # Packed states have no padding.

    hooks = [
        adapter.register_forward_pre_hook(lambda _, inputs, found=found: keep(found, inputs[0]))
        for adapter, found in zip(network.adapters, given, strict=True)
    ]
    rows = task.encode(examples[: _FEWEST_TEXTS + _TEXTS_PER_TAG * task.tag_count * bool(network.shape.own_head)])
    found = map_units(network, task, rows, features)
    for hook in hooks:
        hook.remove()
    return found, [torch.cat(states) for states in given]


def _copy_encoder(network: TransformerNetwork, model: Any, states: Sequence[Tensor]) -> None:
    blocks, own = find_blocks(model.base_model), find_blocks(network.encoder)
    model.base_model.load_state_dict(network.encoder.state_dict(), strict=False)  # It has no pooler.
    for at, (adapter, given) in enumerate(zip(network.adapters, states, strict=True)):
        assert isinstance(adapter, Adapter)
        blocks[2 * at].load_state_dict(own[at].state_dict())
        set_adapter(blocks[2 * at + 1], blocks[2 * at], PARTS[model.config.model_type], adapter, given)


def build_standard(member: Member, examples: Sequence[Example]) -> Any:
    """The model for a member of a standard shape. Where it cannot be exact, it is closest on such `examples`."""
    network, task, head = network_of(member), member.task, _head(member)
    features, states = (torch.empty(0), []) if is_exact(member) else _watch(member, examples)
    model = loader_for(member).from_config(_configure(member), dtype=torch.float32, trust_remote_code=False)
    _copy_encoder(network.cpu(), model, states)
    weight, bias = network.last_layer.weight, network.last_layer.bias + torch.tensor(member.logit_offset)
    if network.shape.projection:
        set_both_layers(model, head, network.projection[0], weight, bias)
        return model
    if network.shape.own_head:
        weight = weight - weight[0] if task.exclusive else weight  # The same probabilities, and one unit fewer.
        set_shared_head(model, head, network.own_head, weight, bias, features[:, : network.width])
        return model
    if _adds_pooling(member):
        (*_, below, layer), parts = find_blocks(model.base_model), PARTS[model.config.model_type]
        if network.shape.unit_length:
            weight, more = set_unit_mean(layer, below, parts, weight, features)
            bias = bias + more
        else:
            weight = set_mean(layer, parts, weight)
    set_head(model, head, weight, bias, exclusive=task.exclusive)
    return model
