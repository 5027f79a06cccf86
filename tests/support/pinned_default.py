"""Seeded runs of the default method, whose results from the second release are in fixtures/release-2.

Only the public API is used, so that the runs mean the same after any change inside. Paths are relative to the folder
that `lay_out` fills, since a model records the names that it was given.
"""

import random
import shutil

import toys

import acclimate

STORED = toys.FIXTURES / "release-2"
FIRST, SECOND, CROSS, DEEP = (f"encoders/{name}" for name in ("first", "second", "cross", "deep"))
NONE = "none of these"
_SIZES = {"source": ("source", 120, 0), "target": ("target", 240, 0), "shots": ("target", 36, 1)}
_VERDICT_KEYS = ("outcome", "chosen", "gain", "interval", "score", "score_interval")

# A folder takes precedence over a hub name, so tiny encoders in folders of these names stood in for the shortlist.
_SHORTLIST = {
    "intfloat/e5-small-v2": SECOND,
    "sentence-transformers/all-MiniLM-L6-v2": FIRST,
    "cross-encoder/ms-marco-MiniLM-L6-v2": CROSS,
    "cross-encoder/nli-deberta-v3-xsmall": "encoders/own-classifier",
    "FacebookAI/roberta-base": DEEP,
}


def lay_out(folder):
    """Fill a working directory with the fixtures and the stand-ins for the shortlist."""
    shutil.copytree(STORED, folder, dirs_exist_ok=True)
    for name, encoder in _SHORTLIST.items():
        shutil.copytree(folder / encoder, folder / name)


def flipped(rows, share):
    """Wrong labels also keep the probabilities away from 0 and 1, where a change would not show."""
    wrong = set(random.Random(0).sample(range(len(rows)), int(share * len(rows))))
    opposite = {"pos": "neg", "neg": "pos"}
    return [row | {"label": opposite[row["label"]]} if at in wrong else row for at, row in enumerate(rows)]


def examples(kind, domain, count, seed):
    rows = toys.examples("events" if kind == "label-sets" else kind, domain, count, seed)
    if kind in ("events", "label-sets"):  # Some spans are missed, for the same reason.
        rows = [row | {"events": row["events"][1:]} if at % 7 == 6 else row for at, row in enumerate(rows)]
    if kind == "label-sets":
        return [{"text": row["text"], "labels": sorted({span["type"] for span in row["events"]})} for row in rows]
    return rows if kind == "events" else flipped(rows, 0.1)


def data(kind, *roles):
    return {role: examples(kind, *_SIZES[role]) for role in roles}


def new_texts(kind):
    """What a pinned model predicts on. For classify, some texts have a cue of no class."""
    rows = examples(kind, "target", 8, 5) + (_third_class("", 4, 5) if kind == "classify" else [])
    return [{key: row[key] for key in ("text", "text_pair") if key in row} for row in rows]


def _third_class(label, count, seed):
    rows = [row for row in toys.examples("events", "target", 4 * count, seed) if len(row["events"]) == 2]
    return [{"text": row["text"], "label": label} for row in rows[:count]]


def _named(kind, *roles, backbone=FIRST, **options):
    """A named backbone is tuned unless `tune` is false."""
    return kind, data(kind, *roles) | {"backbone": backbone, "settings": {"tune": False}} | options


def _default(kind, *roles, **options):
    return kind, data(kind, *roles) | options


_STRAYS = data("classify", "target")["target"] + _third_class("", 40, 0)
# From a name to the kind of data and the arguments of `fit`: the runs that today's default still makes the same way.
RUNS = {
    "events from-folder shots": _default(
        "events", "target", shots=examples("events", "target", 36, 2), from_model="models/events"
    ),
    "source alone": _named("classify", "source"),
    "shots alone": _named("classify", "shots"),
    "own tagger kept": _default("events", "target", from_model="encoders/own-tagger"),
    "other by threshold": _named("classify", "source", target=_STRAYS, other=NONE),
}
_MWR = {"warmup_steps": 12, "max_steps": 6, "learning_rate": 5e-3, "adapter_size": 4}
INTERRUPTED = {
    "mwr": _named("classify", "source", "shots", method="mwr", settings=_MWR),
    "auto": _named("classify", "source", "target", "shots", backbone=[FIRST, SECOND]),
    "auto-tune": _named("events", "shots", source=examples("events", "source", 48, 0), settings={"tune": True}),
}


def fit(arguments, **options):
    return acclimate.fit(**arguments, **options, seed=3, device="cpu", progress=False)


def predictions(rows):
    """The labels, label sets or spans of predicted rows, and all their scores."""
    if "events" in rows[0]:
        labels = [[[span["start"], span["end"], span["type"]] for span in row["events"]] for row in rows]
        return {"labels": labels, "scores": [span["score"] for row in rows for span in row["events"]]}
    labels = [row["labels"] if "labels" in row else row["label"] for row in rows]
    return {"labels": labels, "scores": [score for row in rows for score in row["scores"].values()]}


def verdict_of(verdict):
    return {key: verdict.get(key) for key in _VERDICT_KEYS}


def outcome(model, kind):
    return predictions(model.predict(new_texts(kind))) | verdict_of(model.report.get("verdict", {}))
