"""What training and adapting do by default, task by task."""

from dataclasses import dataclass, replace

from acclimate._runtime.tasks import Task


@dataclass(frozen=True)
class TaskDefaults:
    epochs: int = 1  # Passes over a source of ordinary size.
    shot_epochs: int = 5
    shot_rate_factor: float = 0.5
    own_weights: tuple[int, float] = (2, 0.2)  # Those two for a user's own model, which knows the task already.
    mask_share: float = 0.15  # Of the tokens, that can be hidden with the label left as it was.
    replay_share: float = 0.0  # Of a self-training batch, drawn from the source.
    reversal_strength: float = 1.0  # That suits a domain classifier on the final features.
    shot_weight: float = 1.0  # Of all the shots beside all the source, when a head on frozen states learns both.
    averages_with_baseline: bool = True  # Whether the unadapted model is a useful part of an average.


_BY_UNIT = {
    "text": TaskDefaults(),
    "pair": TaskDefaults(
        mask_share=0.0,  # The label may rest on one word that the two texts share.
        reversal_strength=0.1,
    ),
    "word": TaskDefaults(
        epochs=2,  # Spans are rare, so each pass teaches less.
        shot_epochs=10,
        shot_rate_factor=1.0,
        own_weights=(4, 1.0),
        replay_share=0.25,
        reversal_strength=0.01,  # Any stronger, and the domains are made alike by erasing spans.
        shot_weight=0.5,
        averages_with_baseline=False,  # One that misses the target's spans lowers the squared error, and the F1 too.
    ),
}


def defaults_for(task: Task) -> TaskDefaults:
    if task.exclusive:
        return _BY_UNIT[task.unit]
    return replace(
        _BY_UNIT[task.unit],
        epochs=2,  # Most labels are rare, so each pass teaches less.
        shot_weight=0.3,
    )
