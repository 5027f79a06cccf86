"""The SetFit library on the shots, at its own defaults and with no limit on its steps."""

import sys
from contextlib import redirect_stdout
from importlib.metadata import PackageNotFoundError, version
from itertools import compress
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from acclimate._bench.peers.base import Peer
from acclimate._data.inputs import Inputs
from acclimate._errors import InputError
from acclimate._runtime.examples import Example, Prediction

if TYPE_CHECKING:
    from acclimate._fitting.job import Job

# None of these changes what is learned.
_QUIET = {"report_to": "none", "save_strategy": "no", "logging_strategy": "no", "show_progress_bar": False}


def _train(job: "Job", texts: list[str], tags: list[Any], strategy: str | None) -> Any:
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    model = SetFitModel.from_pretrained(job.backbone, multi_target_strategy=strategy, device=str(job.device))
    with TemporaryDirectory() as scratch, redirect_stdout(sys.stderr):  # stdout is for the tables.
        arguments = TrainingArguments(output_dir=scratch, seed=job.seed, **_QUIET)
        Trainer(model=model, args=arguments, train_dataset=Dataset.from_dict({"text": texts, "label": tags})).train()
    return model


class SetFit(Peer):
    tasks = ("classify",)
    needs = ("shots",)
    note = (
        "setfit is the SetFit library at its own defaults, with no limit on its steps. It learns from the shots alone."
    )

    def versions(self) -> dict[str, str]:
        try:
            return {name: version(name) for name in ("setfit", "sentence-transformers")}
        except PackageNotFoundError as error:
            raise InputError(
                "The peer setfit needs the SetFit library, Acclimate's setfit extra. Run pip install setfit."
            ) from error

    def predict(self, job: "Job", inputs: Inputs, texts: list[Example]) -> dict[str, list[Prediction]]:
        shots, labels = inputs.examples["shots"], inputs.labels
        learned, asked = [shot.text for shot in shots], [item.text for item in texts]
        if inputs.label_sets:
            marks = [[int(label in (shot.labels or ())) for label in labels] for shot in shots]
            found = zip(asked, _train(job, learned, marks, "one-vs-rest").predict(asked).tolist(), strict=True)
            return {job.backbone: [{"text": text, "labels": list(compress(labels, own))} for text, own in found]}
        tags = [labels.index(shot.label or "") for shot in shots]
        found = zip(asked, _train(job, learned, tags, None).predict(asked).tolist(), strict=True)
        return {job.backbone: [{"text": text, "label": labels[tag]} for text, tag in found]}
