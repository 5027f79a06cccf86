"""The model card of a folder or an export. It is built from typed fields, since a note may quote a user's text."""

import re
from collections.abc import Mapping
from typing import Any

from huggingface_hub import ModelCardData
from jinja2 import Environment, PackageLoader, StrictUndefined

from acclimate._report.page import readable, setting
from acclimate._runtime.predictor import Predictor
from acclimate._terminal import printable
from acclimate._version import __version__

# What can start markup, HTML, mathematics or a link in the middle of a line.
_MARKUP = re.compile(r"[\\`*_\[\]<>|&~$@]|:(?=//)|(?<=www)\.")


def as_text(value: object) -> str:
    """Escape a value so that Markdown shows it as it is."""
    return _MARKUP.sub(r"\\\g<0>", printable(" ".join(str(value).split())))


def backbone_title(encoder: Any) -> str:
    """The name of a `NetworkEncoder`'s backbone. One from a folder goes by its kind, since its name is a local path."""
    if encoder.revision is not None:
        return f"{encoder.backbone} at {encoder.revision[:12]}"
    config = getattr(encoder.network.encoder, "config", None)
    return f"a {config.model_type} encoder from a folder" if config else "word vectors"


def model_card(
    description: Mapping[str, Any],
    report: Mapping[str, Any],
    predictor: Predictor[Any],
    *,
    library: str = "acclimate",
    usage: str | None = None,
) -> str:
    """README.md, with the Hugging Face hub's metadata, for the fitted model that has this manifest and report.

    An export names the `library` that runs it, and gives its own last sections, with their headings, as `usage`.
    """
    published = sorted({item.encoder.backbone for item in predictor.members if item.encoder.revision is not None})
    metadata = ModelCardData(
        base_model=published or None,
        library_name=library,
        pipeline_tag="token-classification" if predictor.task.unit == "word" else "text-classification",
        tags=["acclimate", "domain-adaptation"],
    )
    options: dict[str, Any] = dict.fromkeys(("trim_blocks", "lstrip_blocks", "keep_trailing_newline"), True)
    environment = Environment(loader=PackageLoader("acclimate._report"), undefined=StrictUndefined, **options)
    environment.filters |= {"text": as_text, "readable": readable, "setting": setting, "backbone": backbone_title}
    return environment.get_template("card.md.jinja").render(
        metadata=metadata.to_yaml(), run=description, report=report, model=predictor, usage=usage, version=__version__
    )
