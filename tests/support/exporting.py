"""Models and texts for the tests of both export formats."""

import re
from dataclasses import replace

import torch
import toys

import acclimate


def fitted(backbone, task, architecture=None, source=None, **settings):
    """A model far from where training starts, so that each weight and offset shows in its predictions."""
    source = source or toys.examples(task, "source", 24)
    settings = {"max_steps": 1, "max_length": 32, "adapter_size": 4, "explain": False, **settings}
    options = {"backbone": backbone, "architecture": architecture, "settings": settings}
    model = acclimate.fit(source, method="source-only", progress=False, device="cpu", **options)
    (member,) = model._contents.members
    torch.manual_seed(0)
    with torch.no_grad():
        for name, value in member.network.named_parameters():
            value += (0.2 if name.startswith("head") else 0.1) * torch.randn_like(value)
    member = replace(member, logit_offset=tuple((0.3 * torch.randn(member.task.tag_count)).tolist()))
    return acclimate.Model(replace(model._contents, members=[member]))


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
    return re.search(r"```python\n(.*)```\n$", (folder / "README.md").read_text(encoding="utf-8"), re.DOTALL)[1]
