"""What report.json says of each source, and of the rows that look mislabelled."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import torch

from acclimate._fitting.builder import Builder
from acclimate._fitting.influence import quote
from acclimate._fitting.plans import Fitted
from acclimate._fitting.sources.appraisal import Appraisal, build_appraiser
from acclimate._inference.ensemble import probabilities
from acclimate._seeds import sample

_SAMPLE = 512
_READ_FOR_WORTH = 800  # Source examples, where no row is to be explained.
_SHOWN = 10


def appraise(builder: Builder, fitted: Fitted, *, explain: bool) -> Appraisal | None:
    """The run's own, or with several sources a new one. Without shots, the model's predictions stand in for them."""
    examples = builder.examples
    if fitted.appraisal or "source" not in examples or len(builder.inputs.sources) < 2:
        return fitted.appraisal
    base = min(fitted.learners, key=lambda learner: learner.member.network.shape.tuning != "frozen")
    appraiser = build_appraiser(builder, base) if explain else build_appraiser(builder, base, _READ_FOR_WORTH)
    role = next(role for role in ("shots", "target", "source-dev", "source") if role in examples)
    some = sample(examples[role], _SAMPLE, builder.job.seed, "appraise")
    task, tags = base.member.task, None
    if role == "target":
        tags = task.best_tags(task.to_logits(torch.cat(probabilities(fitted.members, some)[0])))
    return Appraisal(appraiser, appraiser.sources.weigh(appraiser.units(some, tags)), role)


def describe_sources(builder: Builder, appraisal: Appraisal) -> list[dict[str, Any]]:
    inputs = builder.inputs
    sizes = Counter(map(inputs.source_of, inputs.examples["source"]))
    return [
        {
            "name": source.name,
            **finding._asdict(),
            "weight": 1.0 if appraisal.weights is None else finding.weight,
            "examples": sizes[at],
            "measured_on": appraisal.measured_on,
        }
        for at, (source, finding) in enumerate(zip(inputs.sources, appraisal.trust.findings, strict=False))
    ]


def list_mislabelled(builder: Builder, appraisal: Appraisal, alignments: Sequence[float]) -> list[dict[str, Any]]:
    """The rows that pull hardest the other way. Those of an inverted source would only say that again."""
    inputs, findings = builder.inputs, appraisal.trust.findings
    suspects = [
        (alignment, example)
        for alignment, example in zip(alignments, inputs.examples["source"], strict=True)
        if alignment < 0 and not findings[inputs.source_of(example)].inverted
    ]
    return [
        {"source": inputs.source_of(example), "line": example.line, **quote(example), "alignment": alignment}
        for alignment, example in sorted(suspects, key=lambda pair: pair[0])[:_SHOWN]
    ]
