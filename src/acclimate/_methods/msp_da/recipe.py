"""MSP-DA: training on the source alone, then the meta stage."""

from acclimate._methods.method import Method
from acclimate._methods.msp_da.settings import PAPER, MspDaSettings
from acclimate._methods.msp_da.stage import MspDaStage
from acclimate._methods.plain import recipe_with_target, source_stages
from acclimate._methods.stage import Context, Stage


def _recipe(settings: MspDaSettings, context: Context) -> list[Stage]:
    warmup, stage = recipe_with_target(MspDaStage, "msp-da")(settings, context)
    # A half-trained model neglects the rarer classes, so its shares are not those to hold.
    finishes_source = stage.holds_shares and settings.warmup_steps is None
    return [*source_stages(settings, context), stage] if finishes_source else [warmup, stage]


MSP_DA = Method(
    summary="Meta Self-Paced Domain Adaptation: adapt to unlabelled target text.",
    needs=("source", "target"),
    settings=MspDaSettings,
    recipe=_recipe,
    paper=PAPER,
    parallel=True,
    label_sets=True,
)
