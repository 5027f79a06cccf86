"""What a peer gives the grid: the cells that it can do, what decides its result, and its predictions."""

import inspect
from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from acclimate._data.inputs import Inputs
from acclimate._runtime.examples import Example, Prediction
from acclimate._seeds import digest

if TYPE_CHECKING:
    from acclimate._fitting.job import Job


class Peer(ABC):
    # These four mean what they do for a method.
    tasks: ClassVar[tuple[str, ...]]
    label_sets: ClassVar[bool] = True
    needs: ClassVar[tuple[str, ...]]
    uses: ClassVar[tuple[str, ...]] = ()

    chooses_backbone: ClassVar[bool] = False  # When it is given none.
    seeded: ClassVar[bool] = True  # If not, one result serves every seed.
    note: ClassVar[str]  # For the tables.

    def trains_on(self, role: str) -> bool:
        return role in (*self.needs, *self.uses)

    def hash_code(self) -> str:
        """Of its module and its scoring, so that a change to Acclimate's methods does not call for its runs again."""
        files = (Path(inspect.getfile(type(self))), Path(__file__).with_name("scoring.py"))
        return digest([path.read_text(encoding="utf-8") for path in files])

    @abstractmethod
    def versions(self) -> dict[str, str]:
        """Of the libraries that it trains with. It raises `InputError` if one is missing."""

    @abstractmethod
    def predict(self, job: "Job", inputs: Inputs, texts: list[Example]) -> dict[str, list[Prediction]]:
        """For unlabelled `texts`, by the name of each encoder that it tries. The one that scores best counts.

        Of the `job` it takes the seed, the device, the backbone and the stage cache, and never the method.
        """
