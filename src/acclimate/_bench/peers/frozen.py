"""Logistic regression on a frozen encoder's embeddings: ten lines of scikit-learn, with nothing tuned."""

from importlib.metadata import version
from typing import TYPE_CHECKING

from acclimate._bench.peers.base import Peer
from acclimate._data.inputs import Inputs
from acclimate._runtime.examples import TASKS, Example, Prediction
from acclimate._seeds import digest, hash_code

if TYPE_CHECKING:
    from acclimate._fitting.job import Job


class Frozen(Peer):
    tasks = TASKS
    needs = ("source",)
    uses = ("shots",)
    chooses_backbone = True
    seeded = False
    note = "frozen is logistic regression on a frozen encoder's embeddings, and is the same for every seed."

    def hash_code(self) -> str:
        return digest(super().hash_code(), hash_code())  # Acclimate's code reads the text.

    def versions(self) -> dict[str, str]:
        return {"scikit-learn": version("scikit-learn")}

    def predict(self, job: "Job", inputs: Inputs, texts: list[Example]) -> dict[str, list[Prediction]]:
        from acclimate._bench.peers.embeddings import predict_by_encoder  # Tables need no torch.

        return predict_by_encoder(job, inputs, texts)
