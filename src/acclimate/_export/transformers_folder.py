"""A folder that plain `pipeline` loads: the model itself where transformers' classes can hold it, or else a student."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import nn

from acclimate._encoders.encoder import NetworkPredictor
from acclimate._errors import InputError, warn
from acclimate._export.checking import sample_examples
from acclimate._export.distilling import WORK, distil, plain_task
from acclimate._export.measuring import affordable, agreement_of, pipeline_options, run_pipeline
from acclimate._export.quiet import quietly
from acclimate._export.standard import build_standard, find_obstacle, standard_shape
from acclimate._export.texts import split_texts
from acclimate._export.tokenizer import save_tokenizer
from acclimate._runtime.examples import Example
from acclimate._terminal import say

_AIM = 0.97
_FEWEST_TEXTS = 20  # To distil from.
_MEASURING_WORK = 3e11  # Tokens times weights, for a model that is not distilled: some seconds on a CPU.
_MEASURES = {"label": "gives the same label for {}", "labels": "has labels with an F1 of {} against the model's"}
_MEASURES["events"] = "has spans with an F1 of {} against the model's"


class Written(NamedTuple):
    steps: int | None  # Of tuning, if it was distilled.
    share: float  # The agreement.
    summary: str
    options: dict[str, Any]  # Of `pipeline`.


def _is_standard(predictor: NetworkPredictor) -> bool:
    task, (first, *others) = predictor.task, predictor.members
    decodes_alike = task.options == plain_task(task).options
    return not others and decodes_alike and standard_shape(task, first.encoder) == first.encoder.network.shape


def _with_calibrated_head(predictor: NetworkPredictor) -> NetworkPredictor:
    if not (calibration := predictor.calibration):
        return predictor
    return replace(predictor, calibration=None).map_heads(
        lambda head: head.shifted(calibration.offsets).scaled(calibration.factor)
    )


def _distilled(predictor: NetworkPredictor, texts: Sequence[Example]) -> tuple[NetworkPredictor, int]:
    if len(texts) < _FEWEST_TEXTS:
        raise InputError(
            "transformers cannot hold this model as it is, and there are too few texts to distil it from. "
            "Give a few thousand unlabelled ones with --target, or export it with --to onnx."
        )
    say("transformers cannot hold this model as it is, so it is distilled into one network.")
    return distil(predictor, texts)


def _save(model: Any, predictor: NetworkPredictor, memory: dict[str, Any], folder: Path) -> None:
    table, by_token = model.get_input_embeddings(), predictor.task.unit == "word"
    if copied := save_tokenizer(predictor.members[0].encoder, folder, table.num_embeddings, by_token=by_token):
        table.weight = nn.Parameter(torch.cat([table.weight, table.weight[copied]]))
        model.config.vocab_size = len(table.weight)
    model.config.update(memory)
    model.save_pretrained(folder)
    for file in folder.glob("*.safetensors"):  # safetensors writes for its owner alone.
        file.chmod((folder / "config.json").stat().st_mode)


def write_transformers(
    predictor: NetworkPredictor, memory: dict[str, Any], texts: Sequence[Example], folder: Path
) -> Written:
    task, (training, held_out) = predictor.task, split_texts(texts)
    if all(obstacles := [find_obstacle(task, member.encoder) for member in predictor.members]):
        raise InputError(
            f"transformers' own classes cannot hold this model: {obstacles[0]}. "
            "Export it with --to onnx, or fit it again with another --backbone."
        )
    if _is_standard(predictor):
        standard, steps = _with_calibrated_head(predictor), None
    else:
        standard, steps = _distilled(predictor, training)
    with quietly():
        _save(build_standard(standard, training), standard, memory, folder)
    network = standard.members[0].encoder.network
    work = _MEASURING_WORK if steps is None else WORK[network.device.type]
    measured = affordable(standard.members[0].encoder, held_out or sample_examples(predictor), work)
    options = pipeline_options(task, network.shape.max_length)
    found = run_pipeline(folder, task, measured, device=network.device, **options)
    share = agreement_of(task, predictor.predict(measured), found)
    measure = _MEASURES[task.field].format(f"{share:.1%}")
    kind = "held-out" if held_out else "model-written"
    say(summary := f"On {len(measured)} {kind} texts, the export's pipeline {measure}.")
    if share < _AIM:
        more = "" if steps is None else "More texts in --target and a GPU may bring it closer. "
        warn(
            f"The export agrees with the model {share:.1%} of the time, short of the {_AIM:.0%} that is aimed at. "
            f"Score it with acclimate evaluate before you rely on it. {more}--to onnx keeps the model as it is."
        )
    return Written(steps, share, summary, options)
