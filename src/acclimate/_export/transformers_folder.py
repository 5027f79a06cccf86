"""A folder that plain `pipeline` loads: the model itself where transformers' classes can hold it, or else a student."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from transformers import AutoTokenizer

from acclimate._errors import InputError, warn
from acclimate._export.card import render
from acclimate._export.checking import expected_probabilities, require_agreement, sample_examples
from acclimate._export.distilling import distil
from acclimate._export.measuring import agreement_of, pipeline_arguments, run_pipeline
from acclimate._export.quiet import quietly
from acclimate._export.standard import build_standard, find_obstacle, is_exact, loader_for, standard_shape
from acclimate._export.texts import Texts, random_words
from acclimate._export.tokenizer import save_tokenizer
from acclimate._inference.ensemble import predict
from acclimate._runtime.examples import Example
from acclimate._runtime.predictor import Member
from acclimate._terminal import say

_AIM = 0.97
_RANDOM_TEXTS = 1000
_MEASURES = {"label": "gives the same label for {}", "labels": "has labels with an F1 of {} against the model's"}
_MEASURES["events"] = "has spans with an F1 of {} against the model's"


class Written(NamedTuple):
    member: Member  # That the folder holds.
    distilled: bool
    steps: int  # Of tuning.
    exact: bool  # To within rounding, given the same tokens.
    share: float  # The agreement.
    summary: str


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


def _require_exact(member: Member, folder: Path) -> None:
    examples, read = sample_examples([member]), _read_words if member.task.unit == "word" else _read_texts
    model = loader_for(member).from_pretrained(folder, trust_remote_code=False)
    tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    require_agreement(expected_probabilities([member], examples), read(model, tokenizer, member, examples))


def _save(member: Member, examples: Sequence[Example], folder: Path) -> None:
    model = build_standard(member, examples)
    table = model.get_input_embeddings()
    if copied := save_tokenizer(member.task, folder, table.num_embeddings):
        table.weight = nn.Parameter(torch.cat([table.weight, table.weight[copied]]))
        model.config.vocab_size = len(table.weight)
    model.save_pretrained(folder)
    for file in folder.glob("*.safetensors"):  # safetensors writes for its owner alone.
        file.chmod((folder / "config.json").stat().st_mode)


def _starts(members: Sequence[Member]) -> list[Member]:
    if starts := [member for member in members if not find_obstacle(member)]:
        return starts
    raise InputError(
        f"transformers' own classes cannot hold this model: {find_obstacle(members[0])}. "
        "Export it with --to onnx, or fit it again with another --backbone."
    )


def _warn_if_short(written: Written, members: Sequence[Member], texts: Texts) -> None:
    if written.distilled and not texts.held_out:
        learned = f"only {len(texts.learned)} texts" if texts.learned else "random words, as the model keeps no texts"
        warn(
            f"The export was distilled from {learned}, and may differ much from the model on real ones. "
            "Export it again with --target and a few thousand unlabelled texts."
        )
    elif written.share < _AIM:
        more = "More texts in --target and a GPU may bring it closer. " if written.distilled else ""
        alone = " A fit with one --backbone and --set tune=false needs no distilling." if len(members) > 1 else ""
        warn(
            f"The export agrees with the model {written.share:.1%} of the time, short of the {_AIM:.0%} that is aimed "
            f"at. Score it with acclimate evaluate before you rely on it. {more}"
            f"--to onnx keeps the model as it is.{alone}"
        )


def write_transformers(
    members: Sequence[Member], original: Sequence[Member], texts: Texts, folder: Path
) -> tuple[Written, str]:
    """`members` are copies of the `original`, free to be changed. Returns what was written, and a script for it."""
    device = original[0].network.device
    (member, *_), task, steps = (starts := _starts(members)), members[0].task, 0
    learned = texts.learned or random_words(task.tokenizer, _RANDOM_TEXTS, pairs=task.unit == "pair")
    held_out, role = (texts.held_out, texts.role) if texts.held_out else (sample_examples(members), "model-written")
    for each in members:
        each.network.to(device)
    expected = predict(original, held_out)[0]
    if distilled := len(members) > 1 or standard_shape(member) != member.network.shape:
        say("transformers cannot hold this model as it is, so it is distilled into one network.")
        member, steps = distil(members, starts, learned)
    with quietly():
        _save(member, learned, folder)
        if is_exact(member):
            _require_exact(member, folder)
    share = agreement_of(task, expected, run_pipeline(folder, member.task, held_out, device))
    measure = _MEASURES[task.field].format(f"{share:.1%}")
    summary = f"On {len(held_out)} {role} texts that it did not learn from, the export's pipeline {measure}."
    written = Written(member, distilled, steps, is_exact(member) and not distilled, share, summary)
    say(summary)
    _warn_if_short(written, members, texts)
    kind, options = pipeline_arguments(member.task)
    return written, render("pipeline.py.jinja", unit=task.unit, kind=kind, options=options)
