"""A network in training, and the member of a model that it becomes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from acclimate._encoders.encoder import NetworkMember
from acclimate._methods.stage import Context
from acclimate._runtime.predictor import Member
from acclimate._runtime.rows import Row
from acclimate._training.loop import Loop


@dataclass(frozen=True)
class Learner:
    loop: Loop
    adds_recall_offsets: bool = True  # A head that was fitted on balanced tags, or the user's own, needs none.

    @property
    def context(self) -> Context:
        return self.loop.context

    def member(self, weight: float = 1.0) -> NetworkMember:
        """As it predicts now."""
        encoder, offsets = self.context.encoder, self.context.tagset.recall_offsets
        return Member(encoder, encoder.head.shifted(offsets) if self.adds_recall_offsets else encoder.head, weight)

    def finished(self, weight: float = 1.0) -> NetworkMember:
        """The member, with the threshold of label sets chosen on the held-out source."""
        context, member = self.context, self.member(weight)
        if context.task.exclusive or not (rows := context.rows.get("source-dev")):
            return member
        offsets = context.tagset.threshold_offsets(context.encoder.logits(rows), context.tags("source-dev"))
        return replace(member, head=member.head.shifted(offsets))

    def branch(self, name: str, rows: Mapping[str, list[Row]] | None = None) -> "Learner":
        """A copy to train further, with other `rows` for some roles."""
        trained = self.context.fitted or bool(self.loop.stages)
        context = replace(self.context, rows={**self.context.rows, **(rows or {})}, fitted=trained)
        return replace(self, loop=self.loop.branch(name, context))
