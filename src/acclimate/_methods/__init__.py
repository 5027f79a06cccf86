"""The registry. A method is a recipe: a function from settings to the stages that the one loop runs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from acclimate._errors import InputError, listed

if TYPE_CHECKING:
    from acclimate._methods.method import Method

DEFAULT_METHOD = "auto"
# Imported on demand, so that a misspelt name is refused without waiting for torch.
REGISTRY = {
    "auto": "auto:AUTO",
    "source-only": "plain:SOURCE_ONLY",
    "shots-only": "plain:SHOTS_ONLY",
    "fine-tune": "plain:FINE_TUNE",
    "msp-da": "msp_da.recipe:MSP_DA",
    "mwr": "mwr:MWR",
    "self-train": "self_train:SELF_TRAIN",
    "target-mlm": "target_mlm:TARGET_MLM",
    "linear-probe": "linear_probe:LINEAR_PROBE",
    "merge": "baselines.merge:MERGE",
    "adc": "baselines.adversarial:ADC",
    "rtl": "baselines.rtl:RTL",
    "dann": "baselines.adversarial:DANN",
    "uniform": "baselines.weighting:UNIFORM",
    "focal": "baselines.weighting:FOCAL",
    "class-balanced": "baselines.weighting:CLASS_BALANCED",
    "spl": "baselines.weighting:SPL",
    "domcls": "baselines.weighting:DOMCLS",
    "daa": "baselines.daa:DAA",
    "bert-masker": "baselines.bert_masker:BERT_MASKER",
    "asp-mtl": "baselines.asp_mtl:ASP_MTL",
    "daea": "baselines.daea:DAEA",
}


def check_method(name: str | None) -> str:
    if name is None:
        return DEFAULT_METHOD
    if name not in REGISTRY:
        raise InputError(f"Unknown method {name!r}. The methods are {listed(REGISTRY)}.")
    return name


def get_method(name: str) -> "Method[Any]":
    module, _, attribute = REGISTRY[check_method(name)].partition(":")
    return getattr(import_module(f"{__name__}.{module}"), attribute)
