"""`auto`'s entry in the registry. `_fitting` tries the candidates and chooses."""

from dataclasses import dataclass

from acclimate._errors import InputError
from acclimate._methods.method import Method
from acclimate._methods.plain import source_stages
from acclimate._methods.settings import Settings, setting
from acclimate._methods.stage import Context, Stage

PROBE = "linear-probe"  # Among the candidates, the heads on frozen states.


@dataclass(frozen=True)
class AutoSettings(Settings):
    candidates: str | None = setting(
        None, "methods to try in place of the usual candidates, as a,b+c (b, then c), or all"
    )
    tune: bool | None = setting(None, "also tune the best encoder; auto: if its frozen states are not known to serve")
    folds: int = setting(3, "parts that the shots are cut into for cross-validation", least=2)

    def __post_init__(self) -> None:
        if self.tune is False and set(self.named_candidates) - {PROBE}:
            raise InputError(
                f"The candidates {self.candidates} tune a network, and tune=false forbids that. Leave one out."
            )

    @property
    def named_candidates(self) -> list[str]:
        return list(dict.fromkeys(self.candidates.replace(" ", "").split(","))) if self.candidates else []


def auto_settings(settings: Settings) -> AutoSettings:
    assert isinstance(settings, AutoSettings)
    return settings


def source_recipe(settings: Settings, context: Context) -> list[Stage]:
    """What a tuned network learns once, before candidates branch from it."""
    return source_stages(settings, context) if "source" in context.rows else []


AUTO = Method(
    summary="Choose the encoders, try ways to adapt, keep the best and say whether that helped.",
    needs=(),
    uses=("source", "target", "shots"),
    settings=AutoSettings,
    recipe=source_recipe,
    parallel=True,
    label_sets=True,
)
