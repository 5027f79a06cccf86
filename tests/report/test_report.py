import base64
import json
import random
import re
import subprocess
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib
import pytest
import toys
from hypothesis import given, settings
from hypothesis import strategies as st

from acclimate._report.curves import learning_curves, pacing_curves
from acclimate._report.domains import compare_domains
from acclimate._report.page import render_report, render_summary
from acclimate._report.terms import TERMS
from acclimate._runtime.examples import Example

FIXTURES = toys.FIXTURES
SECTIONS = ["verdict", "target", "candidates", "domains", "learning", "pacing", "influence", "warnings", "run"]


def texts(seed, count, extra=""):
    """Texts of eight words from one large vocabulary, so that any seed gives the same domain."""
    draw = random.Random(seed)
    return [" ".join(f"w{draw.randrange(3000)}" for _ in range(8)) + extra for _ in range(count)]


def examples(found):
    return [Example(text) for text in found]


def test_distinct_domains_and_their_words():
    source = examples(texts(0, 100, " the Film") + texts(1, 100, " the plot"))
    target = examples(texts(2, 150, " the shoe doesn\N{RIGHT SINGLE QUOTATION MARK}t") + texts(3, 50, " the 鞋子"))
    found = compare_domains(source, target, 0)
    assert found["separability"] > 0.99
    assert found["words"]["source"] == [{"word": w, "source_rate": 0.5, "target_rate": 0} for w in ("film", "plot")]
    assert [word["word"] for word in found["words"]["target"]] == ["doesn't", "shoe", "子", "鞋"]
    assert found["median_words"] == {"source": 10, "target": 11}
    assert found == compare_domains(source, target, 0) == json.loads(json.dumps(found))


ALIKE = {
    "independent": lambda seed: examples(texts(seed, 400)),
    "the same texts": lambda seed: examples(texts(0, 400)),
    "duplicates": lambda seed: examples(texts(seed, 200) * 5),
    "pairs that share a text": lambda seed: [
        Example(f"{text} w{at}", text) for text in texts(seed, 200) for at in range(4)
    ],
    "one second text": lambda seed: [Example(text, "is it good") for text in texts(seed, 400)],
    "documents": lambda seed: [Example(f"{text} w{at}", doc_id=text) for text in texts(seed, 200) for at in range(4)],
    "documents on both sides": lambda seed: [
        Example(f"{topic} {text}", doc_id=topic) for topic in texts(0, 100) for text in texts(f"{topic}{seed}", 4)
    ],
}


@pytest.mark.parametrize("make", ALIKE.values(), ids=ALIKE)
def test_alike_domains_are_not_separable(make):
    assert compare_domains(make(1), make(2), 0)["separability"] == pytest.approx(0.5, abs=0.09)


def test_near_copies_and_a_text_shared_by_all_pairs_hide_no_difference():
    source, target = ([Example(text, "is it good") for text in texts(0, 50, word)] for word in (" film", " shoe"))
    assert compare_domains(source, target, 0)["separability"] > 0.9


def test_too_few_texts_give_what_they_can():
    assert compare_domains(examples(["a b"]), [Example("A c", "c c")] * 30, 0) == {
        "separability": None,
        "words": {"source": [], "target": []},
        "unseen_share": 0.75,
        "median_words": {"source": 2, "target": 4},
        "sampled": {"source": 1, "target": 30},
    }


ODD_TEXTS = st.one_of(st.text(max_size=8), st.sampled_from(["", "?!", "🙂", "中文", "\ud800", "a"]))
ODD_EXAMPLES = st.lists(st.builds(Example, ODD_TEXTS, st.none() | ODD_TEXTS), max_size=30)


@settings(max_examples=25, deadline=None)
@given(ODD_EXAMPLES, ODD_EXAMPLES)
def test_any_texts_can_be_compared_and_shown(source, target):
    domains = json.loads(json.dumps(compare_domains(source, target, 0), allow_nan=False))
    assert Page(render_report(full_run()[0], {"domains": domains}, [])).sections == ["domains", "run"]


def test_large_inputs_are_sampled_and_long_texts_still_measured():
    found = compare_domains(examples(["a"]) * 1_000_000, examples(["word " * 100_000]) * 1000, 0)
    assert found["sampled"] == {"source": 10_000, "target": 125}
    assert found["median_words"] == {"source": 1, "target": 100_000}


class Page(HTMLParser):
    """A page as a browser reads it."""

    def __init__(self, html):
        super().__init__()
        self.elements, self.pieces = [], []
        self.feed(html)
        self.text = " ".join(" ".join(self.pieces).split())
        self.sections = [attributes["id"] for tag, attributes in self.elements if tag == "section"]
        self.images = [attributes["src"] for tag, attributes in self.elements if tag == "img"]

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.pieces.append(data)

    def left_of(self, name):
        (style,) = (attributes["style"] for _, attributes in self.elements if attributes.get("class") == name)
        return float(re.search(r"left: ([\d.]+)%", style)[1])


def full_run(text=str):
    """(description, report, history) with every section. Each string that comes from outside passes through `text`."""
    labels = [text("neg"), text("items")]
    description = {"task": "match", "labels": labels, "method": text("auto"), "seed": 3}
    description["settings"] = {text("tuning"): text("adapters"), "list": [text("entry")], "epochs": None}
    verdict = {"outcome": "helped", "chosen": text("best"), "summary": text("It helped."), "notes": [text("A note.")]}
    word = {"word": text("film"), "source_rate": 0.25, "target_rate": 0.0001}
    example = {"row": 7, "text": text("first"), "text_pair": text("second"), "label": text("own"), "alignment": 0.25}
    report = {
        "verdict": {
            **verdict,
            "metric": "accuracy",
            "gain": 0.124,
            "interval": [-0.02, 0.2],
            "level": 0.9,
            "shots": 50,
            "score": 0.81,
            "score_interval": [0.74, 0.87],
        },
        "target": {
            "measured_on": text("50 shots"),
            "weighted": False,
            "per_class": {text("seen"): {"precision": 0, "recall": 0, "f1": 0, "support": 4, "predicted": 0}},
            "confusions": [{"gold": text("missed"), "predicted": None, "count": 4, "share": 1}],
            "reliability": [{"score": 0.9, "right": 0.8, "interval": [0.7, 0.9], "count": 50}],
        },
        "candidates": [
            {"name": text("mwr"), "chosen": True, "rejected": None, "signals": {"cv_score": 0.815}},
            {"name": "probe", "chosen": False, "rejected": text("collapsed"), "signals": {text("novel"): 0.5}},
        ],
        "domains": {
            **compare_domains(examples("a"), examples("b"), 0),
            "separability": 0.975,
            "words": {"source": [word], "target": []},
        },
        "shares": {"predicted": {text("extra"): 1.0}, "source": {labels[0]: 0.4, labels[1]: 0.6}},
        "influence": {"helped": [{**example, "weight": None}], "hurt": [], "direction": text("Against the shots.")},
        "data": {"source": {"examples": 1520, "labels": {text("counted"): 9}, "cut_at_max_length": 0}},
        "stages": [{"name": text("listed"), "steps": 20}],
        "source_dev": {"accuracy": 0.9},
        "warnings": [text("Look out.")],
    }
    pacing = ["age", "class_age_0", "class_age_1", "easy_share", "target_easy_share", "layer_weight_0", "loss"]
    history = [{"stage": text("warm"), "step": step, "loss": 1 / step} for step in (10, 20)]
    history += [
        {"stage": "msp-da", "candidate": text("branch"), "step": step, **dict.fromkeys(pacing, step / 100)}
        for step in (10, 20)
    ]
    return description, report, history


@pytest.mark.parametrize(("task", "shown"), [("classify", "classify"), ("match", "match"), ("events", "spans")])
def test_the_task_and_the_architecture_have_the_field_s_names(task, shown):
    description = {"task": task, "labels": ["a"], "method": "mwr", "architecture": "cross-encoder"}
    page = Page(render_report(description, {}, [])).text
    assert f"task {shown}" in page
    assert f"task {shown}" in Page(render_summary(description, {})).text
    assert ("cross-encoder" in page) == (task == "match")


def test_a_full_page_has_every_section_and_shows_points():
    page = Page(render_report(*full_run()))
    assert page.sections == SECTIONS
    assert len(set(page.images)) == 5
    for shown in [
        "Adapting helped",
        "+12.4 points of accuracy",
        "with its 90% interval",
        "−2.0",
        "81.0 accuracy on the target",
        "interval is 74.0 to 87.0",
        "seen \N{EN DASH} 0.0 0.0 4",
        "missed nothing 4 100%",
        "50 predictions: mean score 0.90, 80% right",
        "candidate cross-validated score novel mwr chosen 81.5 \N{EN DASH} probe Rejected: collapsed \N{EN DASH} 50.0",
        "The score to quote is the verdict",
        "Separability 97.5",
        "film 25.0% <0.1%",
        "class source predicted neg 40.0% 0.0% items 60.0% 0.0% extra 0.0% 100.0%",
        "first second own row 7 alignment +0.25 Warnings",
    ]:
        assert shown in page.text


@pytest.mark.parametrize("marks", [(0.04, 0.1, 0.2), (-0.3, -0.2, -0.1), (-0.05, 0.01, 0.1), (0, 0, 0)])
def test_the_gain_is_drawn_to_scale_against_zero(marks):
    description, report, _ = full_run()
    low, gain, high = marks
    report["verdict"] |= {"gain": gain, "interval": [low, high]}
    page = Page(render_report(description, report, []))
    zero, start, dot = map(page.left_of, ("zero", "range", "dot"))
    assert all(10 < place < 90 for place in (zero, start, dot))
    assert (dot > zero) == (gain > 0)
    assert (start - zero) * gain == pytest.approx((dot - zero) * low, abs=0.01)


def test_an_unverified_verdict_shows_signals_and_no_gain():
    verdict = {"outcome": "unverified", "chosen": "a", "summary": "", "notes": [], "signals": {"dev_score": 0.875}}
    page = Page(render_report(full_run()[0], {"verdict": verdict}, []))
    assert "dev score 87.5" in page.text
    assert "interval" not in page.text


def test_outside_text_stays_text_everywhere():
    """The page has the same elements as with harmless text, and shows every string as it was given."""
    given_strings = []

    def hostile(text):
        given_strings.append(f"</title><img src=x>{text}' onload='x' &amp; {{{{ 7 * 7 }}}} $\\frac$ 攻击<!--")
        return given_strings[-1]

    def shape(page):
        return [(tag, list(attributes)) for tag, attributes in page.elements]

    plain, page = Page(render_report(*full_run())), Page(render_report(*full_run(hostile)))
    assert shape(page) == shape(plain) == shape(Page(render_report(*full_run(lambda text: f'{text}" onload="x'))))
    assert page.images == plain.images
    assert len(given_strings) == 28
    for text in given_strings:
        assert text in page.text or json.dumps(text, ensure_ascii=False) in page.text


def test_a_notebook_shows_the_verdict_as_text():
    description, report, _ = full_run(lambda text: f"<script>{text}</script>")
    page = Page(render_summary(description, report))
    assert "Adapting helped <script>It helped.</script>" in page.text
    assert not {tag for tag, _ in page.elements} & {"script", "style"}
    assert "no verdict" in render_summary(description, {})


def test_a_source_score_from_a_handful_is_not_shown():
    description, report, _ = full_run()
    assert "accuracy 90.0" in Page(render_report(description, report, [])).text
    report["data"]["source-dev"] = {"examples": 5}
    assert "accuracy 90.0" not in Page(render_report(description, report, [])).text


def test_half_a_surrogate_pair_can_be_saved():
    assert b"Look out.?" in render_report(*full_run(lambda text: text + "\ud800")[:2], []).encode()


def test_the_page_refers_to_nothing_outside_itself():
    html = render_report(*full_run())
    page = Page(html)
    assert not {tag for tag, _ in page.elements} & {"script", "link", "iframe", "object", "embed", "form", "base"}
    assert not re.search(r"url\(|@import|://| on\w+=", html)
    links = [attributes[name] for _, attributes in page.elements for name in ("src", "href") if name in attributes]
    assert links == ["#warnings", *page.images]
    for image in page.images:
        svg = ElementTree.fromstring(base64.b64decode(image.removeprefix("data:image/svg+xml;base64,"), validate=True))
        values = [(name, value) for element in svg.iter() for name, value in element.attrib.items()]
        assert all(value.startswith("#") for name, value in values if name.endswith("href"))
        assert not any(re.search(r"url\([^#]", value) for _, value in values)


def test_the_user_s_matplotlib_settings_neither_apply_nor_change():
    expected = render_report(*full_run())
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "red", "svg.hashsalt": None}):
        before = matplotlib.rcParams.copy()
        assert render_report(*full_run()) == expected
        assert dict.items(matplotlib.rcParams) == dict.items(before)


@pytest.mark.parametrize("task", ["match", "events"])
def test_an_older_folder_gets_the_sections_it_has_data_for(task):
    folder = FIXTURES / f"format-1-{task}"
    description, report = (json.loads((folder / name).read_text()) for name in ("acclimate.json", "report.json"))
    history = [json.loads(line) for line in (folder / "history.jsonl").read_text().splitlines()]
    page = Page(
        render_report(description, report, history, TERMS["events" if description["task"] == "events" else "label"])
    )
    assert page.sections == ["run"]
    assert "source 60 steps" in page.text
    assert ("unreachable spans" in page.text) == (task == "events")


def test_another_process_writes_the_same_bytes_and_imports_only_what_it_needs():
    script = """
import json, sys
from acclimate._report.page import render_report
description, report, history = json.load(sys.stdin)
render_report(description, report, history[:1])
assert "matplotlib" not in sys.modules
sys.stdout.buffer.write(render_report(description, report, history).encode())
assert not {"matplotlib.pyplot", "torch", "sklearn"} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], input=json.dumps(full_run()).encode(), capture_output=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout == render_report(*full_run()).encode()


def test_curves_split_by_candidate_and_lay_repeated_runs_end_to_end():
    losses = [("a", 10, 4.0), ("a", 20, 3.0), ("b", 10, 9.0), ("b", 20, 8.0), ("a", 10, float("nan")), ("a", 20, 1.0)]
    (chart,) = learning_curves([{"stage": "s", "candidate": c, "step": step, "loss": loss} for c, step, loss in losses])
    lines = {line.name: (line.steps, line.values) for line in chart.lines}
    assert lines == {"a": ([10, 20, 40], [4, 3, 1]), "b": ([10, 20], [9, 8])}


def test_a_long_history_is_thinned_and_keeps_its_end():
    (chart,) = learning_curves([{"stage": "s", "step": step, "loss": 1.0} for step in range(1, 10_000)])
    assert len(chart.lines[0].steps) <= 300
    assert chart.lines[0].steps[-1] == 9999


def test_the_first_age_of_events_is_that_of_no_trigger():
    rows = [{"stage": "msp-da", "step": step, "age": 2, "class_age_0": 1, "class_age_1": 4} for step in (1, 2)]
    (chart,) = pacing_curves(rows, ["no trigger", "Attack"])
    assert {line.name: line.values[0] for line in chart.lines} == {"no trigger": 1, "Attack": 4, "geometric mean": 2}
