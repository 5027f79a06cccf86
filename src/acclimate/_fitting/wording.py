"""The verdict in words."""

from torch import Tensor

from acclimate._data.hashes import loose_spelling
from acclimate._evaluation.gain import Gain
from acclimate._evaluation.metrics import Metric
from acclimate._fitting.problem import Problem

_NAMED_SHARES = 3
HOW_TO_VERIFY = "To find out, label verify.csv in the run's folder, and run `acclimate verify`."
NOTHING_TO_ADAPT_TO = "There is no target data, so nothing was adapted. Give target text with --target, or --shots."
NO_BASELINE = "There is no source model to compare with."
NO_BETTER = "They were left out, since nothing shows that the labeller knows more than the model."
BALANCED = (
    "The shots have as many of each class, so the gain and the score are for a target that has too. "
    "If its shares differ, give them with --target-prior."
)


def kept(shots: int, baseline: str) -> str:
    return f"No candidate beat {baseline} on the {shots} shots, so that is the one kept, and there is no gain."


def gain(found: Gain, metric: Metric, shots: int, baseline: str) -> str:
    measured = found.in_words(metric, baseline, f"{shots} shots")
    return f"{measured} More shots would narrow the interval." if found.outcome == "unclear" else measured


def too_few(judged: int, fewest: int) -> str:
    return f"Comparing candidates takes at least {fewest} new shots, and there are {judged}. Label more."


def grouped(shots: int, groups: int) -> str:
    return f"Shots with the same first text are not separate evidence, so the {shots} count as {groups} groups."


def skewed(label: str, share: float, factor: float) -> str:
    return (
        f"The shots do not look like a random sample of the target: {label!r} is {share:.0%} of them, and seems to be "
        f"about {share * factor:.0%} of the target. The gain and the score are for the estimated shares, and their "
        "intervals also allow for those of the shots. If you know the shares, give them with --target-prior."
    )


def shot_notes(problem: Problem, judged: int) -> list[str]:
    shots, learned, notes = problem.examples["shots"], problem.seen_shots, []
    if seen := sum(shot in learned for shot in shots):
        notes.append(f"The starting model had trained on {seen} of the shots, so those are trained on but not judged.")
    source, copies = problem.inputs.examples.get("source", ()), {loose_spelling(shot) for shot in shots}
    if count := sum(loose_spelling(example) in copies for example in source):
        notes.append(f"{count} texts of the source are also in the shots, so they were learned only as shots.")
    if repeats := len(shots) - seen - judged:
        notes.append(f"Repeated shots count once as evidence, which leaves {judged} of {judged + repeats}.")
    if len({shot.pick_weight for shot in shots}) > 1:
        notes.append("The shots were picked for being hard. Each counts by its pick_weight, which undoes that.")
    if problem.prior and all(shot.label for shot in shots):
        notes.append("Each class of shots counts by its share in --target-prior.")
    return notes


def unverified(baseline: str, *, kept_baseline: bool) -> str:
    if kept_baseline:
        return f"No candidate looked safer and surer on the target than {baseline}, so that is the one kept."
    return f"With no target labels, nothing can show that this model beats {baseline}. {HOW_TO_VERIFY}"


def cannot_self_train(problem: Problem) -> str:
    baseline = problem.baseline_title
    cause = "There is too little target text to learn from without labels"
    if problem.task.unit == "word" and problem.job.start:
        cause = "Only a head that this run fits on a source can tell whether self-training on words helps"
    if problem.new.by_threshold:
        cause = "Learning from unlabelled text would teach the model classes for the texts that fit none"
    return f"{cause}, so {baseline} is the one kept. To adapt it, label the examples that `acclimate suggest` picks."


def estimated_shares(problem: Problem, probabilities: Tensor) -> str:
    if problem.prior:
        return "The predictions were brought to the class shares of --target-prior."
    task = problem.task
    shares = sorted(task.by_label(problem.tagset.won_shares(probabilities).tolist()).items(), key=lambda item: -item[1])
    commonest = ", ".join(f"{label!r} for {share:.0%}" for label, share in shares[:_NAMED_SHARES])
    advice = " If you know the shares, give them with --target-prior." * task.exclusive
    return f"On the target's {task.unit}s it predicts {commonest}.{advice}"
