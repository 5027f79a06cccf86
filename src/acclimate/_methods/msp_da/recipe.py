"""MSP-DA: a source-only warm-up, then the meta stage."""

from acclimate._methods.method import Method
from acclimate._methods.msp_da.settings import PAPER, MspDaSettings
from acclimate._methods.msp_da.stage import MspDaStage
from acclimate._methods.plain import recipe_with_target

MSP_DA = Method(
    summary="Meta Self-Paced Domain Adaptation: adapt to unlabelled target text.",
    needs=("source", "target"),
    settings=MspDaSettings,
    recipe=recipe_with_target(MspDaStage, "msp-da"),
    paper=PAPER,
    parallel=True,
    label_sets=True,
)
