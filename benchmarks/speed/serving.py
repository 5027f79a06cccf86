"""From texts to labels: `predict` and the int8 export against transformers' pipeline, on one exported model."""

import runpy
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean, median

import torch
from transformers import pipeline

import acclimate
from acclimate._methods.stage import Context
from acclimate._runtime.examples import Example
from speed.epochs import useful_flops
from speed.timing import compare, matmul_rate, require_same, take_turns
from speed.workload import Workload

_BATCH_SIZES = (1, 4, 8, 16, 64)
_TRAINING_ROWS = 400


def _fit(workload: Workload, examples: list[Example], method: str, **settings: object) -> acclimate.Model:
    rows, settings = [example.to_json() for example in examples], {"dev_share": 0, **settings}
    options = {"backbone": workload.backbone, "device": str(workload.device), "progress": False}
    return acclimate.fit(rows, method=method, settings=settings, **options)


def _int8_note(model: acclimate.Model, served: object, examples: list[Example]) -> str:
    texts = [example.text for example in examples]
    exact, rough = ([row["label"] for row in side.predict(texts)] for side in (model, served))
    before, after = (100 * fmean(a == b.label for a, b in zip(side, examples, strict=True)) for side in (exact, rough))
    same = fmean(first == second for first, second in zip(exact, rough, strict=True))
    return f"accuracy {before:.1f} to {after:.1f} on {len(texts):,} texts, {same:.1%} with the same label"


def serving_rows(workload: Workload, count: int) -> Iterator[str]:
    """The pipeline can hold only a model with no adapters that reads the first token, so all sides run such a one.

    The default network has adapters and reads every token. It is timed too, against that same lighter peer.
    """
    examples = workload.inputs("classify", 10**9).examples["source"]
    cut = min(_TRAINING_ROWS, len(examples) // 2)
    model, held_out = _fit(workload, examples[:cut], "linear-probe", pooling="first"), examples[cut:]
    usual = _fit(workload, examples[: min(16, cut)], "source-only", max_steps=1)
    texts = [example.text for example in held_out[:count]]
    with tempfile.TemporaryDirectory() as scratch:
        plain, int8 = Path(scratch, "plain"), Path(scratch, "int8")
        model.export(plain, to="transformers")
        model.export(int8, to="onnx", int8=True)
        peer = pipeline("text-classification", model=str(plain), device=workload.device, truncation=True)
        served = runpy.run_path(str(int8 / "predict.py"))["Model"](int8, workers=torch.get_num_threads())
    ours, theirs = (torch.tensor([row["score"] for row in rows]) for rows in (model.predict(texts), peer(texts)))
    require_same("pipeline", ours, theirs)
    tries = {str(size): lambda _, size=size: peer(texts, batch_size=size) for size in _BATCH_SIZES}
    tried = take_turns(tries, 1, workload.device)
    best = min(tried, key=tried.get)
    note = _int8_note(model, served, held_out)
    sides = {"predict": model, "predict, adapters": usual, "ONNX int8": served}
    contenders = {name: lambda _, side=side: side.predict(texts) for name, side in sides.items()}
    seconds = take_turns(contenders | {"peer": tries[best]}, workload.rounds, workload.device)
    encoder = usual._contents.predictor.members[0].encoder
    context = Context(encoder, usual._task, {"source": encoder.preprocessor.rows(held_out[:count])})
    share = useful_flops(context, training=False) / median(seconds["predict, adapters"]) / matmul_rate(workload.device)
    notes = {"predict": "", "predict, adapters": f"{share:.0%} of the matmul rate", "ONNX int8": note}
    for name in sides:
        yield compare(name, f"pipeline, batch {best}", seconds[name], seconds["peer"], notes[name])
