"""Taking labels out of a model, for new data that does not have them."""

from collections.abc import Collection
from dataclasses import replace

from acclimate._encoders.encoder import NetworkMember, NetworkPredictor
from acclimate._encoders.own_tagger import OwnTagger
from acclimate._encoders.tag_names import span_types, type_of
from acclimate._errors import InputError, listed
from acclimate._runtime.encoder import Head
from acclimate._runtime.tasks import build_task


def _with_tags(member: NetworkMember, tags: list[int], dropped: Collection[int]) -> NetworkMember:
    member = replace(member, head=Head(member.head.weight[tags], member.head.bias[tags]))
    if not isinstance(member, OwnTagger):
        return member
    types = [kind for at, kind in enumerate(span_types(member.names)) if at in dropped]
    if member.encoder.network.shape.own_head:  # Its outputs are a layer below the head, so they stay and mean O.
        return replace(member, names=tuple("O" if type_of(name) in types else name for name in member.names))
    return replace(member, names=tuple(name for name in member.names if type_of(name) not in types))


def drop_labels(predictor: NetworkPredictor, labels: Collection[str | None]) -> NetworkPredictor:
    """Without the outputs of those of the `labels` that it has. The next likeliest tag takes their place."""
    old, calibration = predictor.task, predictor.calibration
    if not (dropped := {at for at, label in enumerate(old.labels) if label in labels}):
        return predictor
    task = build_task(old.name, [label for label in old.labels if label not in labels], **old.options)
    if task.group_count < 2:
        raise InputError(
            f"--label-map leaves the model nothing to choose between. Its labels are {listed(old.labels)}."
        )
    tags = [tag for tag, group in enumerate(old.tag_groups) if group - old.background not in dropped]
    return replace(
        predictor,
        task=task,
        members=[_with_tags(member, tags, dropped) for member in predictor.members],
        calibration=calibration and calibration._replace(offsets=tuple(calibration.offsets[tag] for tag in tags)),
    )
