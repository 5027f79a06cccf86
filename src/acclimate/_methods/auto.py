"""`auto`'s entry in the registry. `_fitting.auto` tries the candidates and chooses."""

from dataclasses import dataclass

from acclimate._methods.method import Method
from acclimate._methods.plain import source_stages
from acclimate._methods.settings import Settings, setting
from acclimate._methods.stage import Context, Stage


@dataclass(frozen=True)
class AutoSettings(Settings):
    candidates: str | None = setting(None, "methods to try on one tuned backbone, as a,b+c (b, then c), or all")
    tune: bool | None = setting(None, "also tune the best encoder; auto: where heads on frozen states may fall short")
    folds: int = setting(3, "parts that the shots are cut into for cross-validation", least=2)


def _recipe(settings: AutoSettings, context: Context) -> list[Stage]:
    return source_stages(settings, context) if "source" in context.rows else []


AUTO = Method(
    summary="Choose the encoders, try ways to adapt, keep the best and say whether that helped.",
    needs=(),
    uses=("source", "target", "shots"),
    settings=AutoSettings,
    recipe=_recipe,
    parallel=True,
    label_sets=True,
)
