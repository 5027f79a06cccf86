"""The model card, and the scripts in it."""

import re
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from acclimate._export.checking import Agreement
from acclimate._methods.settings import show
from acclimate._runtime.predictor import Member
from acclimate._terminal import printable
from acclimate._version import __version__

if TYPE_CHECKING:
    from acclimate._export.transformers_folder import Written
    from acclimate._storage.model_folder import Contents

# What can start markup, HTML, mathematics or a link in the middle of a line.
_MARKUP = re.compile(r"[\\`*_\[\]<>|&~$@]|:(?=//)|(?<=www)\.")


def _as_text(value: object) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(" ".join(str(value).split())))


def render(template: str, **values: Any) -> str:
    options: dict[str, Any] = dict.fromkeys(("trim_blocks", "lstrip_blocks", "keep_trailing_newline"), True)
    environment = Environment(loader=PackageLoader(__package__), undefined=StrictUndefined, **options)
    environment.filters |= {"text": _as_text, "show": show, "backbone": _backbone}
    return environment.get_template(template).render(values)


def _backbone(member: Member) -> str:
    """One from a folder goes by its kind: its name is a path on this machine."""
    if member.revision is None:
        config: Any = member.network.encoder.config
        return f"a {config.model_type} encoder from a folder"
    return f"{member.backbone} at {member.revision[:12]}"


def render_card(contents: "Contents", to: str, agreement: "Agreement | Written", script: str, *, int8: bool) -> str:
    total = sum(member.weight for member in contents.members)
    members = [
        {"backbone": _backbone(member), "share": member.weight / total, "shape": member.network.shape}
        for member in contents.members
    ]
    export = {"to": to, "int8": int8, "agreement": agreement, "script": script, "version": __version__}
    return render("README.md.jinja", run=contents.description, report=contents.report, members=members, **export)
