"""A folder that transformers' own classes load, for the models that they can hold."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForSequenceClassification, AutoModelForTokenClassification, AutoTokenizer

from acclimate._data.examples import Example
from acclimate._errors import InputError, listed
from acclimate._export.card import render
from acclimate._export.checking import Agreement, expected_probabilities, require_agreement, sample_examples
from acclimate._export.heads import SEQUENCE_HEADS, TOKEN_HEADS, Head, most_tags, set_head
from acclimate._export.quiet import quietly
from acclimate._inference.member import Member


def _config(member: Member) -> Any:
    return member.network.encoder.config


def _head(member: Member) -> Head | None:
    return (TOKEN_HEADS if member.task.unit == "word" else SEQUENCE_HEADS).get(_config(member).model_type)


def _obstacles(member: Member) -> Iterator[tuple[str, str]]:
    """What transformers' classes cannot hold, each with the flag of `fit` that avoids it."""
    shape, kind = member.network.shape, _config(member).model_type
    head, unit = _head(member), member.task.unit
    if head is None:
        yield f"its encoder is a {kind}, not one of {listed(sorted(SEQUENCE_HEADS))}", "another --backbone"
    elif (most := most_tags(head, _config(member).hidden_size)) is not None and member.task.tag_count > most:
        yield f"it has {member.task.tag_count} outputs, and the head has room for {most}", "a wider --backbone"
    if shape.tuning == "adapters":
        yield "it has adapters", "--set tuning=full"
    if shape.unit_length:
        yield "it scales each text's vector to length 1", "--set tuning=full"
    if shape.head:
        yield "its head has hidden layers", "--set head_layers=0"
    if shape.architecture == "bi-encoder":
        yield "it reads the two texts apart", "--architecture cross-encoder"
    if shape.pooling == "mean" and unit == "pair":
        yield "it compares the means of the two texts' tokens", "--set pooling=first"
    if shape.pooling == "mean" and unit == "text" and kind != "modernbert":
        yield f"it averages the tokens, and {kind}'s classifier reads the first", "--set pooling=first"
    if shape.projection:
        yield "its encoder ends in Dense layers", "--set pooling=first"
    if shape.own_head:
        yield "it also reads its encoder's own score", "--set pooling=first"
    if shape.windows:
        yield "it reads a long text in windows", "--set windows=1"
    if shape.prompt:
        yield "it puts a prompt before each text", "--set prompt=none"
    if shape.layers and kind == "modernbert":
        yield "it stops before its encoder's last norm", "a --method other than auto"


def _require_plain(members: Sequence[Member]) -> None:
    found = dict(obstacle for member in members for obstacle in _obstacles(member))
    if len(members) > 1:
        found[f"it is an average of {len(members)} networks"] = "a --method other than auto"
    if found:
        raise InputError(
            f"transformers' own classes cannot hold this model: {'; '.join(found)}. "
            f"Export it with --to onnx, or fit it again with {', '.join(dict.fromkeys(found.values()))}."
        )


def _build(member: Member, loader: Any) -> Any:
    config, network, names = deepcopy(_config(member)), member.network, member.task.labels
    if by_token := member.task.unit == "word":
        names = ["O", *(f"{part}-{label}" for label in names for part in "BI")]
    config.id2label = dict(enumerate(names))
    config.label2id = {name: index for index, name in enumerate(names)}
    # A backbone that was once a classifier may ask for sigmoids.
    config.problem_type = None if by_token else f"{'single' if member.task.exclusive else 'multi'}_label_classification"
    if config.model_type == "modernbert":
        config.classifier_bias, config.classifier_activation = True, "gelu"
        config.classifier_pooling = "mean" if network.shape.pooling == "mean" else "cls"
    model = loader.from_config(config, dtype=torch.float32, trust_remote_code=False)
    model.base_model.load_state_dict(network.encoder.state_dict(), strict=False)  # It has no pooler.
    head = _head(member)
    assert head is not None
    bias = network.last_layer.bias + torch.tensor(member.logit_offset)
    set_head(model, head, network.last_layer.weight, bias, exclusive=member.task.exclusive)
    return model


def _save_tokenizer(member: Member, folder: Path) -> None:
    tokenizer = deepcopy(member.task.tokenizer)
    tokenizer.model_max_length = member.task.max_length
    tokenizer.padding_side = "right"
    tokenizer.split_special_tokens = tokenizer.init_kwargs["split_special_tokens"] = True
    tokenizer.backend_tokenizer.no_truncation()
    tokenizer.save_pretrained(folder)


def _read_texts(model: Any, tokenizer: Any, member: Member, examples: Sequence[Example]) -> list[Tensor]:
    pairs = None if examples[0].text_pair is None else [item.text_pair for item in examples]
    inputs = tokenizer([item.text for item in examples], pairs, truncation=True, padding=True, return_tensors="pt")
    return list(member.task.probabilities(model(**inputs).logits).split(1))


def _read_words(model: Any, tokenizer: Any, member: Member, examples: Sequence[Example]) -> list[Tensor]:
    """On the model's own windows: a pipeline cuts words and long texts its own way."""
    rows = member.task.encode(examples)
    inputs = tokenizer.pad([{"input_ids": list(row.views[0].ids)} for row in rows], return_tensors="pt")
    found: list[list[Tensor]] = [[] for _ in examples]
    for row, tokens in zip(rows, model(**inputs).logits.softmax(-1), strict=True):
        found[row.example].append(member.task.for_decoding(tokens[list(row.positions or ())], [row]))
    return [torch.cat(windows) for windows in found]


def write_transformers(members: Sequence[Member], folder: Path) -> tuple[Agreement, str]:
    """Returns how well the folder agrees with the members, and a script that uses it."""
    _require_plain(members)
    (member,), examples = members, sample_examples(members)
    by_token = member.task.unit == "word"
    loader = AutoModelForTokenClassification if by_token else AutoModelForSequenceClassification
    with quietly():
        _build(member, loader).save_pretrained(folder)
        _save_tokenizer(member, folder)
        for file in folder.glob("*.safetensors"):  # safetensors writes for its owner alone.
            file.chmod((folder / "config.json").stat().st_mode)
        model = loader.from_pretrained(folder, trust_remote_code=False)
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        found = (_read_words if by_token else _read_texts)(model, tokenizer, member, examples)
    agreement = require_agreement(expected_probabilities(members, examples), found)
    return agreement, render("pipeline.py.jinja", unit=member.task.unit)
