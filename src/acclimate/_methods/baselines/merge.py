"""Data merging: the source and the shots as one training set."""

from dataclasses import replace

from acclimate._methods.method import MWR_PAPER, Method
from acclimate._methods.plain import PlainStage, plan_source
from acclimate._methods.settings import Settings
from acclimate._methods.stage import Context, Stage
from acclimate._runtime.rows import Row


class MergeStage(PlainStage):
    @property
    def roles(self) -> list[str]:
        return ["source", "shots"]

    def rows(self, role: str) -> list[Row]:
        return self.context.rows["source"] + self.context.rows["shots"]


def _recipe(settings: Settings, context: Context) -> list[Stage]:
    """`source-only`'s two stages and rates, so that the data alone differs."""
    merged = replace(context, rows={"source": context.rows["source"] + context.rows["shots"]})
    warmup, steps, stream = plan_source(settings, merged)
    return [
        MergeStage("merge-warmup", "source", warmup.steps, settings, decay=False),
        MergeStage("merge", "source", steps, settings, start=stream.start),
    ]


MERGE = Method(
    summary="Train on the source and the few target labels as one set.",
    needs=("source", "shots"),
    settings=Settings,
    recipe=_recipe,
    paper=MWR_PAPER,
    any_network=True,
    parallel=True,
    label_sets=True,
)
