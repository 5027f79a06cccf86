"""A linear head on frozen embeddings, solved for in one step."""

from dataclasses import dataclass

from acclimate._encoders.batch import unit_tags
from acclimate._heads.logistic import fit_head, logits_of
from acclimate._heads.tags import unit_losses
from acclimate._methods.common.new_classes import rehearsal
from acclimate._methods.method import Method
from acclimate._methods.settings import Settings, setting
from acclimate._methods.stage import FORWARD_COST, Context, Drawn, Numbers, Stage, Stream

_REHEARSED_ROWS = 500


@dataclass(frozen=True)
class ProbeSettings(Settings):
    tuning: str = setting("frozen", "the encoder is not trained", choices=("frozen",))
    penalty: float | None = setting(None, "on the head's weights for the source; auto: by cross-validation", above=0)
    most_rows: int = setting(10_000, "source rows that are embedded, at most", least=2)


class ProbeStage(Stage):
    """It changes the last layer by as little as the labels call for, so shots refine what the source taught."""

    def __init__(self, role: str, size: int, penalty: float | None, settings: Settings) -> None:
        super().__init__(f"probe-{role}", 1, {role: Stream(size)}, Settings(**settings.common()))
        self._penalty = penalty

    def identity(self) -> dict[str, object]:
        return super().identity() | {"penalty": self._penalty}

    def work(self, context: Context) -> float:
        return FORWARD_COST * super().work(context)

    def step(self, rows: Drawn, step: int) -> Numbers:
        drawn = [row for some in rows.values() for row in some]
        encoder, tags = self.context.encoder, unit_tags(drawn)
        states = encoder.states(drawn)
        head = fit_head(states, tags, encoder.network.feature_blocks, self._penalty, toward=encoder.head)
        encoder.network.set_head(head)
        return {"loss": unit_losses(logits_of(head, states), tags).mean()}


def _recipe(settings: ProbeSettings, context: Context) -> list[Stage]:
    stages: list[Stage] = []
    if "source" in context.rows and not (context.fitted and "shots" in context.rows):
        stages.append(ProbeStage("source", settings.share_of(settings.most_rows), settings.penalty, settings))
    if "shots" in context.rows:
        stages.append(ProbeStage("shots", len(context.rows["shots"]), None, settings))
        stages[-1].streams = {**stages[-1].streams, **rehearsal(context, settings.share_of(_REHEARSED_ROWS))}
    return stages


LINEAR_PROBE = Method(
    summary="Fit a linear head on frozen embeddings: on the source, then on the few target labels, or on either.",
    needs=(),
    uses=("source", "shots"),
    settings=ProbeSettings,
    recipe=_recipe,
    parallel=True,
    label_sets=True,
    preferred_architecture="bi-encoder",
)
