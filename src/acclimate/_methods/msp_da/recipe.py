"""MSP-DA: a source-only warm-up, then the meta stage."""

from acclimate._methods.method import Method
from acclimate._methods.msp_da.settings import PAPER, MspDaSettings
from acclimate._methods.msp_da.stage import MspDaStage
from acclimate._methods.plain import plan_source
from acclimate._methods.stage import Context, Stage, Stream


def _recipe(settings: MspDaSettings, context: Context) -> list[Stage]:
    warmup, steps, source = plan_source(settings, context)
    streams = {"source": source, "target": Stream(settings.target_batch_size)}
    return [warmup, MspDaStage("msp-da", steps, streams, settings)]


MSP_DA = Method(
    summary="Meta Self-Paced Domain Adaptation: adapt to unlabelled target text.",
    needs=("source", "target"),
    settings=MspDaSettings,
    recipe=_recipe,
    paper=PAPER,
    parallel=True,
)
