"""A member of a model, with the loop that trains it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from acclimate._inference.member import Member
from acclimate._inference.units import predict_logits
from acclimate._methods.stage import Context
from acclimate._tasks.batch import Row, unit_tags
from acclimate._training.loop import Loop


@dataclass(frozen=True)
class Learner:
    member: Member
    loop: Loop

    @property
    def context(self) -> Context:
        return self.loop.context

    def finished(self) -> Member:
        """The member, with its thresholds chosen on the held-out source if its task has any."""
        network, task, rows = self.context.network, self.context.task, self.context.rows.get("source-dev")
        if task.exclusive or not rows:
            return self.member
        copy = network.fork()  # Other candidates may still branch from this one.
        copy.rescale(1, task.threshold_offsets(predict_logits(network, task, rows), unit_tags(rows)))
        return replace(self.member, network=copy)

    def branch(self, name: str, rows: Mapping[str, list[Row]] | None = None) -> "Learner":
        """A copy to train further, with other `rows` for some roles."""
        trained = self.context.fitted or bool(self.loop.stages)
        loop = self.loop.branch(name, replace(self.context, rows={**self.context.rows, **(rows or {})}, fitted=trained))
        return Learner(replace(self.member, network=loop.context.network), loop)
