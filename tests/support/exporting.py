"""Models and texts for the tests of both export formats."""

import re
from dataclasses import replace

import makers
import torch
import toys

import acclimate
from acclimate._runtime.predictor import Member
from acclimate._runtime.tasks import build_task


@torch.no_grad()
def moved(member):
    """Far from where training starts, so that each weight shows in its predictions."""
    torch.manual_seed(0)
    for name, value in member.encoder.network.eval().named_parameters():
        value += (0.2 if name.startswith("head") else 0.1) * torch.randn_like(value)
    return Member(replace(member.encoder, cache=None), member.encoder.head.shifted(0.1))


def built(backbone, task, architecture=None, **settings):
    settings = {"max_length": 32, "adapter_size": 4, **settings}
    return moved(makers.member(backbone, task, architecture=architecture, settings=settings))


def joined(task, *members, label_sets=False, adds_logits=False, calibration=None):
    contents = makers.model_of(members[0], task)._contents
    predictor = replace(
        contents.predictor,
        task=build_task(task, contents.predictor.task.labels, label_sets=label_sets),
        members=[replace(member, weight=1.0 + at) for at, member in enumerate(members)],
        adds_logits=adds_logits,
        calibration=calibration,
    )
    return acclimate.Model(replace(contents, predictor=predictor))


def fitted(backbone, task, source=None, **settings):
    """For what needs a run. `built` is quicker."""
    source = source or toys.examples(task, "source", 24)
    options = {"backbone": backbone, "settings": {"max_steps": 1, "max_length": 32, "explain": False, **settings}}
    contents = acclimate.fit(source, method="source-only", progress=False, device="cpu", **options)._contents
    predictor = replace(contents.predictor, members=list(map(moved, contents.predictor.members)))
    return acclimate.Model(replace(contents, predictor=predictor))


def rows_to_predict(task):
    rows = [{"text": row.get("text_pair", row["text"])} for row in toys.examples(task, "target", 20, seed=3)]
    odd = [
        "",
        " ",
        "hit [SEP] left",
        "Ünï\u200bcode 東京, re-hit\tx\u0301!",
        " fine  ",
        "z" * 80,
        "we opened fire and left." * 20,
    ]
    rows += [{"text": text} for text in odd]
    return [row | {"text_pair": rows[-at]["text"]} for at, row in enumerate(rows, 1)] if task == "match" else rows


def inputs(rows):
    return [(row["text"], row["text_pair"]) if "text_pair" in row else row["text"] for row in rows]


def card_script(folder):
    return re.search(r"```python\n(.*)```", (folder / "README.md").read_text(encoding="utf-8"), re.DOTALL)[1]
