"""From a filled verify.csv to the report's `verdict` and `target`."""

from collections.abc import Iterator, Mapping
from typing import Any

from acclimate._data.options import ReadOptions
from acclimate._data.reading import Data, describe
from acclimate._errors import InputError, listed
from acclimate._evaluation.choice import choose_metric
from acclimate._evaluation.diagnosis import diagnose
from acclimate._evaluation.gain import Gain
from acclimate._evaluation.metrics import Metric
from acclimate._evaluation.scoring import scoring_for
from acclimate._runtime.examples import Example, count_labels
from acclimate._storage.contents import VERIFY_KEY, Contents
from acclimate._verify.cells import FORMS, NONE
from acclimate._verify.estimate import estimate
from acclimate._verify.sample import DISAGREE, STRATA, Sample
from acclimate._verify.sheet import read_sheet

FEWEST_LABELS = 10
_KEPT = ("chosen", "encoder")  # Of fit's verdict. The rest spoke of other evidence.
_NO_BASELINE = (
    "This run made no unadapted model to compare with. `auto` with --source has one, as has any run with --from."
)


def open_sample(contents: Contents) -> Sample:
    if VERIFY_KEY not in contents.files:
        if contents.run is None and "verify" in contents.report:
            raise InputError(
                "The sample to verify is among the records of the model's run, which are not beside the model. "
                "Give their folder with --run. `fit` writes it as OUT.run."
            )
        if "verify" in contents.report:
            cause = f"its {VERIFY_KEY} is gone"
        elif "target" not in contents.description.get("inputs", ()):
            cause = "Acclimate did not fit it with --target"
        else:
            cause = "an earlier release fitted it, or it trained on the label of every target text"
        raise InputError(
            f"This model has no sample to verify: {cause}. Run `acclimate fit` with unlabelled text as --target, "
            "which writes verify.csv. To score a model on any labelled file, use `acclimate evaluate`."
        )
    try:
        return Sample.loads(contents.files[VERIFY_KEY])
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"The model's {VERIFY_KEY} is damaged ({error!r:.80}).") from error


def _gain_in_words(gain: Gain, metric: Metric, sample: Sample, labelled: int) -> str:
    if not sample.count(DISAGREE):
        return f"The saved model agrees with {sample.baseline} on all {sample.pool} target texts that were compared."
    return gain.in_words(metric, str(sample.baseline), f"{labelled} labels in verify.csv")


def _notes(sample: Sample, labels: Mapping[int, Example], known: list[str]) -> Iterator[str]:
    if blank := len(sample.texts) - len(labels):
        yield f"{blank} of the {len(sample.texts)} texts have no label yet. Labelling them would narrow the intervals."
    if common := [at + 1 for at in sample.common() if at not in labels]:  # A note goes with the model: it quotes none.
        yield (
            f"Label the text whose key ends in {listed(common, most=3)} first: the target repeats it so often that it "
            "keeps the intervals wide."
        )
    lacking = {stratum for stratum in STRATA if sample.count(stratum)} - {sample.texts[at].stratum for at in labels}
    if lacking - {DISAGREE}:
        yield "No labelled text stands for a part of the target, so the score there is a guess."
    if DISAGREE in lacking:
        yield "The two models agree on every labelled text, so the labels say nothing of the gain yet."
    if NONE not in known and (count := count_labels(labels.values()).get(NONE)):
        yield f"{count} texts are labelled {NONE!r}, which is no class of the model, so they count as errors."


def _judge(
    contents: Contents, metric: Metric, sample: Sample, labels: Mapping[int, Example], gain: Gain
) -> dict[str, Any]:
    if sample.baseline is None:
        return {"outcome": "unverified", "gain": None, "interval": None, "summary": _NO_BASELINE, "notes": []}
    new, notes = set(contents.description.get("new_labels", ())) - {contents.description.get("other")}, []
    # As with shots, a class that the baseline cannot name must not pass for a gain from adapting.
    if left_out := frozenset(at for at, example in labels.items() if count_labels([example]).keys() & new):
        notes.append(
            f"On all the texts the gain is {100 * gain.estimate:+z.1f} points of {metric.title}, but {sample.baseline} "
            f"cannot name {listed(sorted(new))} at all, so the verdict leaves out the texts of the new classes."
        )
        gain = estimate(metric, sample, labels, left_out).gain
    summary = _gain_in_words(gain, metric, sample, len(labels) - len(left_out))
    return {"outcome": gain.outcome, **gain.to_json(), "summary": summary, "notes": notes}


def verified_report(contents: Contents, data: Data, options: ReadOptions) -> dict[str, Any]:
    """The model's report, with what these labels show in place of what `fit` or earlier labels did."""
    sample, task, report = open_sample(contents), contents.predictor.task, contents.report
    labels = dict(sorted(read_sheet(data, options, sample, task).items()))
    if len(labels) < (fewest := min(FEWEST_LABELS, len(sample.texts))):
        raise InputError(
            f"A verdict takes at least {fewest} labels, and {describe(data, 'labelled sample')} has {len(labels)}. "
            f"Fill in the column 'label' from the top. {FORMS[task.field].instructions(task.labels)}"
        )
    metric = choose_metric(contents.description.get("metric"), scoring_for(task), task.labels)
    found = estimate(metric, sample, labels)
    before = report.get("fit_verdict", report.get("verdict"))
    verdict: dict[str, Any] = _judge(contents, metric, sample, labels, found.gain) | {
        **found.score.to_json(),
        "metric": metric.name,
        "evidence": "verify",
        "labelled": len(labels),
        "chosen": contents.description["method"],
        **{name: value for name, value in (before or {}).items() if name in _KEPT},
    }
    verdict["summary"] += f" {found.score.in_words(metric)}"
    verdict["notes"] += _notes(sample, labels, task.labels)
    predictions = [sample.texts[at].prediction for at in labels]
    title = f"{len(labels)} texts of verify.csv"
    target = diagnose(
        scoring_for(task), [*labels.values()], predictions, found.weights, measured_on=title, labels=task.labels
    )
    if "check" in report:  # The sample is of a later batch, so the fit's verdict stands.
        verdict["summary"] = f"These labels score the checked batch, and no gain. {found.score.in_words(metric)}"
        return report | {"check": report["check"] | {"verdict": verdict, "target": target}}
    return report | {"verdict": verdict, "target": target, "fit_verdict": before}
