"""Tables, from stored results that are made up so that their figures are known."""

import json
import shutil
from itertools import count, product

import numpy as np
import pytest
import toys

from acclimate._bench import tables
from acclimate._bench.results import ResultStore
from acclimate._bench.setup import Setup
from acclimate._bench.tables.plots import draw_plots
from acclimate._errors import AcclimateWarning, InputError
from acclimate._evaluation.intervals import Paired, compare
from acclimate._evaluation.metrics import SPAN_F1

FIXTURE = toys.FIXTURES / "bench-1"
TEMPLATE = json.loads(min(FIXTURE.glob("runs/*source-only*")).read_text())


class Results:
    def __init__(self, out):
        self.store, self._numbers = ResultStore(out), count()

    def add(self, suite, cell, system, hits, seed=0, *, data="", test=None, **others):
        """A run that gets the first `hits` of 100 examples right."""
        counts = {"correct": [1] * hits + [0] * (100 - hits), "predicted": [1] * 100, "gold": [1] * 100}
        key = f"{next(self._numbers):04}"
        place = {"suite": suite, "cell": cell, "system": system, "seed": seed, "key": key, "ended": key}
        facts = {"data": {"cell": data, "target-test": test or cell}, "counts": {"target": counts, "in-domain": counts}}
        self.store.write(f"{key}.json", TEMPLATE | {"set": {}, "backbone": "tiny"} | place | facts | others)
        return key

    def report(self, suite, planned=(), **setup):
        self.markdown = tables.write_tables(self.store, Setup(suite, backbone="tiny", **setup), planned)
        return json.loads((self.store.out / f"{suite}.json").read_text())

    def rows(self, suite, planned=(), **setup):
        return {row["system"]: row for row in self.report(suite, planned, **setup)["tables"][0]["rows"]}

    def line(self, start):
        line = next(line for line in self.markdown.splitlines() if line.startswith(f"| {start} "))
        return [entry.strip() for entry in line.strip("|").split(" | ")]


@pytest.fixture
def results(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "draw_plots", lambda *_: [])  # They take most of the time.
    return Results(tmp_path)


def test_results_of_format_1_open_without_their_data(cli, tmp_path):
    out = shutil.copytree(FIXTURE, tmp_path / "out")
    flags = "--backbone tiny-bert --set max_steps=6 --set warmup_steps=2 --tables-only"
    status, printed, _ = cli("bench", "shifts", "--out", out, *flags.split())
    assert (status, printed) == (0, (out / "shifts.md").read_text(encoding="utf-8"))
    rows = json.loads((out / "shifts.json").read_text())["tables"][0]["rows"]
    assert {row["system"]: row["mean"]["score"] for row in rows} == {"source-only": 50.0, "msp-da": 95.0}
    assert (out / "shifts-table.png").read_bytes().startswith(b"\x89PNG")
    assert (out / "shifts.tex").read_text().count(r"\\") == 5


def test_a_row_has_its_spread_and_is_compared_on_the_seeds_and_cells_that_both_have(results):
    for cell, seed in product(("MR", "baby"), (0, 1)):
        results.add("fdu-mtl", cell, "msp-da", 70 + 2 * seed + 10 * (cell == "baby"), seed)
        results.add("fdu-mtl", cell, "dann", 70 + 2 * seed, seed)
    results.add("fdu-mtl", "baby", "daea", 90, 1, word_vectors={"file": None})
    results.add("fdu-mtl", "baby", "daea", 94, 2, word_vectors={"file": None})
    rows = results.rows("fdu-mtl")
    assert results.line("System") == ["System", "MR", "baby", "Mean", "Against msp-da", "p", "Reported"]
    assert results.line("msp-da") == ["msp-da", "71.0 ± 1.4 (2)", "81.0 ± 1.4 (2)", "76.0 ± 1.4 (2)", "-", "-", "93.0"]
    assert results.line("dann")[1:3] == ["71.0 ± 1.4 (2)", "71.0 ± 1.4 (2) ↓"]
    low, high = rows["dann"]["mean"]["against"]["interval"]
    assert -9 < low < rows["dann"]["mean"]["against"]["difference"] == -5 < high < -1
    assert rows["dann"]["cells"]["MR"]["against"]["p_value"] == 1
    assert [rows["daea"]["mean"]["against"][name] for name in ("difference", "seeds")] == [8, {"baby": [1]}]
    name, absent, _, mean, gap, *_ = results.line("daea")
    assert (name, absent, mean) == ("daea (input embeddings for GloVe)", "-", "[92.0 ± 2.8 (2)] 1 of 2 cells")
    assert gap.endswith("] 1 of 2 cells")
    assert "80 reviews from each source domain" in results.markdown


def test_seeds_on_the_same_examples_are_no_new_evidence_but_other_test_sets_are():
    ours, theirs = (np.array([[int(n < hits), 1, 1] for n in range(100)]) for hits in (54, 50))
    once = compare([Paired(SPAN_F1, ours, theirs)], 2000)
    assert once["p_value"] == pytest.approx(2 / 2**4, abs=0.02)
    seeds = compare([Paired(SPAN_F1, np.tile(ours, 2), np.tile(theirs, 2), (0.5, 0.5))], 2000)
    assert seeds == once
    cells = compare([Paired(SPAN_F1, ours, theirs, (0.5,))] * 2, 2000)
    assert cells["difference"] == pytest.approx(0.04)
    assert cells["p_value"] == pytest.approx(2 / 2**8, abs=0.006)
    assert np.ptp(cells["interval"]) < np.ptp(once["interval"])


def test_cells_with_one_test_set_are_not_counted_as_independent(results):
    for cell, (system, hits) in product("ab", {"source-only": 50, "mwr": 54}.items()):
        results.add("shifts", cell, system, hits, test="same")
    assert results.rows("shifts")["mwr"]["mean"]["against"]["p_value"] > 0.1


def test_a_method_loses_only_when_its_interval_is_below_zero(results):
    for cell, hits in {"a": 30, "b": 49}.items():
        results.add("shifts", cell, "source-only", 50)
        results.add("shifts", cell, "fine-tune", 40)
        results.add("shifts", cell, "mwr", hits)
    results.report("shifts")
    _, clear, close, mean = results.line("mwr less source-only")
    assert (clear[:5], clear[-5:], close[:4], close[-5:], mean[:5]) == ("-20.0", "loses", "-1.0", "+0.0)", "-10.5")
    assert results.line("mwr less fine-tune")[2].startswith("+9.0 (+")


def test_altered_shifts_and_a_free_choice_of_backbone_have_tables_of_their_own(results):
    results.add("shifts", "a", "source-only", 50)
    results.add("shifts", "a", "source-only", 60, altered={"skew": 0.15})
    results.add("shifts", "a", "auto", 70, method="auto", chooses_backbone=True)
    assert [row["mean"]["score"] for row in results.rows("shifts").values()] == [50]
    assert results.rows("shifts", skew=0.15)["source-only"]["mean"]["score"] == 60
    assert "Altered with --skew 0.15." in results.markdown


def test_only_results_of_the_set_up_are_used(results):
    results.add("shifts", "a", "source-only", 50)
    results.add("shifts", "a", "msp-da", 60, settings={"beta": 0.5})
    results.add("shifts", "a", "msp-da", 70, settings={"beta": 1}, set={"beta": "1"})
    for other in ({"scale": "paper"}, {"split": "dev"}, {"backbone": "big"}, {"word_vectors": {"file": "glove.txt"}}):
        results.add("shifts", "a", "source-only", 1, **other)
    assert [row["mean"]["score"] for row in results.rows("shifts").values()] == [50, 60]
    assert [row["mean"]["score"] for row in results.rows("shifts", settings={"beta": "1.0"}).values()] == [50, 70]
    with pytest.raises(InputError, match="--backbone tiny --set beta=1"):
        results.report("shifts", settings={"betta": "1"})


def test_data_is_never_mixed_and_versions_are_owned_up_to(results):
    old = results.add("shifts", "a", "source-only", 50, data="old")
    results.add("shifts", "a", "msp-da", 60, data="new", acclimate_version="0.0.1")
    results.add("shifts", "a", "msp-da", 62, 1, data="new", settings={"epochs": 9})
    assert list(results.rows("shifts")) == ["msp-da"]
    for note in ("other data or backbone weights", "mix versions of acclimate: 0.0.1", "different settings for msp-da"):
        assert note in results.markdown
    assert list(results.rows("shifts", planned={old})) == ["source-only"]


def test_results_of_different_code_are_owned_up_to(results):
    results.add("shifts", "a", "source-only", 50, code="old")
    results.add("shifts", "a", "mwr", 60, code="new")
    assert "These results were not all trained by the same code." in results.report("shifts")["notes"]["others"]


def test_a_stray_file_is_left_out_and_a_later_format_refused(results):
    results.add("shifts", "a", "source-only", 50)
    (stray := results.store.out / "runs" / "notes.json").write_text("[")
    with pytest.warns(AcclimateWarning, match=r"notes\.json is not a result"):
        results.report("shifts")
    stray.write_text('{"format_version": 3}')
    with pytest.raises(InputError, match="Upgrade Acclimate"):
        results.report("shifts")


def test_ace_tables_say_what_stands_in_and_ablations_keep_to_their_cells(results):
    events = {"task": "events", "facts": {"stand_in": True}}
    counts = {
        "target": {"correct": [1], "predicted": [2], "gold": [4]},
        "in-domain": dict.fromkeys(TEMPLATE["counts"]["target"], (1,)),
    }
    for cell, system in [("a", "msp-da"), ("b", "msp-da"), ("a", "msp-da:age-50"), ("b", "self-train")]:
        results.add("ace05", cell, system, 0, counts=counts, **events)
    report = results.report("ace05")
    assert all("stand in for ACE-05" in part["title"] for part in (report, *report["tables"]))
    assert [
        (table["name"], table["cells"], [row["system"] for row in table["rows"]]) for table in report["tables"]
    ] == [
        ("table-1", ["a", "b"], ["msp-da", "self-train"]),
        ("table-4", ["a"], ["msp-da:age-50", "msp-da"]),
    ]
    assert results.line("msp-da")[1:5] == ["100.0 / 100.0 / 100.0", *["50.0 / 25.0 / 33.3"] * 2, "33.3"]


def test_mwr_has_a_block_for_each_count_of_shots_and_a_plot_across_them(results):
    for cell in ("wikiqa-to-trecqa-10", "wikiqa-to-trecqa-50", "snli-to-trecqa-50"):
        results.add("mwr", cell, "mwr", 60)
    for system in ("mwr:reptile", "mwr@bi-encoder", "adc@bi-encoder"):
        results.add("mwr", "snli-to-trecqa-50", system, 55)
    report = results.report("mwr")
    assert [(table["name"], table["reference"], table["rows"][0]["reported"]) for table in report["tables"]] == [
        ("table-3-10", "mwr", 58.05),
        ("table-3-50", "mwr", 58.71),
        ("table-4-50", "mwr", 58.67),
        ("table-5-bi-encoder-across", "mwr@bi-encoder", 55.34),
        ("table-7-across", "mwr", 58.09),
    ]
    assert draw_plots(report | {"tables": report["tables"][:2]}, results.store.out)[-1] == "mwr-shots.png"


def test_a_folders_name_stays_text(results):
    results.add("shifts", "_a|<b>[c](d) $\\nope{$ 50%\n雨", "source-only", 50)
    report = results.report("shifts")
    assert results.line("System")[1] == r"\_a\|\<b\>[c\](d) \$\\nope{\$ 50%?雨"
    latex = (results.store.out / "shifts.tex").read_text(encoding="utf-8")
    assert r"& \_a\textbar{}\textless{}b\textgreater{}{[}c{]}(d) \$\textbackslash{}nope\{\$ 50\%?雨 &" in latex
    assert draw_plots(report, results.store.out) == ["shifts-table.png"]  # As mathematics, it would not parse.
