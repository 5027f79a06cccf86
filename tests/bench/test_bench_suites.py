"""The suites' protocols. Every corpus here is invented, but for the tests that need ACCLIMATE_SHARED."""

import gzip
import json
from dataclasses import replace
from itertools import product

import pytest
import samples
import toys

from acclimate._bench.grid import EVERY_RUN, plan_runs
from acclimate._bench.setup import Setup
from acclimate._bench.suites import SUITES, ace05, fdu_mtl, mwr
from acclimate._bench.suites.pairs import read_pairs
from acclimate._bench.systems import VARIANTS
from acclimate._errors import InputError
from acclimate._fitting.validation import plan_job
from acclimate._runtime.examples import count_labels


def suite(name, data, scale="small"):
    return SUITES[name](data, Setup(name, scale))


def texts(rows):
    return [example.text for example in rows.examples]


def word(number):
    return "".join("bcdfghjklm"[int(digit)] for digit in f"{number:03}")


@pytest.fixture(scope="module")
def ace(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ace")
    places = [f"English/{genre}" for genre in ("bn", "nw", "bc", "cts", "wl", "un")] + ["Arabic/nw"]
    for place, number in product(places, range(5)):
        name = f"data/{place}/timex2norm/{place.replace('/', '-')}-{number}"
        samples.write(folder, {f"{name}.sgm": samples.SGM, f"{name}.apf.xml": samples.apf((21, 28, "resigned"))})
    return folder


@pytest.fixture(scope="module")
def reviews(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fdu")
    for domain in fdu_mtl.DOMAINS:
        rows = [f"{n % 2}\t{domain.lower()} {word(n)} is n't bad .\n" for n in range(104)]
        unlabelled = f"{domain} {word(100)} isn't BAD!\nThe {domain} isn't new.\n"  # The first recurs in the test.
        files = {"train": "".join(rows[:100]), "test": "".join(rows[100:]), "unlabel": unlabelled}
        samples.write(folder, {f"{domain}.task.{part}": text for part, text in files.items()})
    return folder


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    """The four releases' own layouts. Each has 60 positive training pairs and 120 negative ones."""

    def rows(part, labels):
        count = 180 if part == "train" else 30
        return [(f'"{part} {n}', f"answer {n}", labels[n % 3 == 0]) for n in range(count)]

    def tabs(found):
        return "".join("\t".join(row) + "\n" for row in found)

    files = {}
    for part, trec in (("train", "train2393.cleanup.xml"), ("test", "test-less-than-40.manual-edit.xml")):
        files[f"WikiQACorpus/WikiQA-{part}.txt"] = tabs(rows(part, "01"))
        files[f"SciTailV1.1/tsv_format/scitail_1.0_{part}.tsv"] = tabs(rows(part, ("neutral", "entails")))
        snli = [*rows(part, ("neutral", "entailment")), ("a", "b", "contradiction"), ("a", "b", "-")]
        lines = (json.dumps(dict(zip(("sentence1", "sentence2", "gold_label"), row, strict=True))) for row in snli)
        files[f"snli_1.0/snli_1.0_{part}.jsonl.gz"] = gzip.compress("\n".join(lines).encode())
        files[f"jacana/{trec}"] = "".join(
            f"<QApairs id='1'>\n<question>\n{first}\nNN\n</question>\n<{label}>\n{second}\nNN\n</{label}>\n</QApairs>\n"
            for first, second, label in [*rows(part, ("negative", "positive")), ("long", "w\t" * 41, "negative")]
        )
    folder = tmp_path_factory.mktemp("pairs")
    samples.write(folder, files)
    return folder


def test_ace_is_split_by_documents_as_in_the_paper(ace):
    cells = [suite("ace05", ace, "paper").load(name) for name in ("bc", "wl")]
    parts = {name: {row.doc_id for row in rows.examples} for name, rows in cells[0].roles.items()}
    tests = {name: {row.doc_id for row in rows.examples} for name, rows in cells[0].tests.items()}
    assert [len(found) for found in (*parts.values(), *tests.values())] == [8, 1, 4, 2]
    assert parts["source"] | tests["in-domain"] == {f"English-{kind}-{n}" for kind in ("bn", "nw") for n in range(5)}
    assert parts["target"] | tests["target"] == {f"English-bc-{n}" for n in range(5)}
    assert not any(row.labelled for row in cells[0].roles["target"].examples)
    assert cells[0].roles["source"].sha256 == cells[1].roles["source"].sha256
    assert cells[0].facts == {"stand_in": False}
    with pytest.raises(InputError, match="no dev split"):
        plan_runs(ace, Setup("ace05", split="dev"))


def test_event_shifts_stand_in_for_ace_and_are_shrunk(tmp_path, monkeypatch, capsys):
    for task, role in product(("events", "classify"), ("source", "target", "test")):
        (tmp_path / task).mkdir(exist_ok=True)
        toys.write_jsonl(tmp_path / task / f"{role}.jsonl", toys.examples(task, "source", 50, role))
    monkeypatch.setattr(ace05, "SMALL_SOURCE", 30)
    (run,) = plan_runs(tmp_path, Setup("ace05"), ["dann"])
    assert run.record["sizes"] == {"source": 30, "target": 50, "target-test": 50, "in-domain-test": 10}
    assert (run.cell.facts, run.job.settings.epochs) == ({"stand_in": True}, 2)
    assert "Left out classify" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("labelled", "unlabelled"),
    [
        ("i ca n't say `` no '' to ann 's hat .", 'I can\'t say "no" to Ann\u2019s hat!'),
        ("i can not go", "I cannot go "),
    ],
)
def test_labelled_and_unlabelled_reviews_come_out_alike(labelled, unlabelled):
    assert fdu_mtl.normalise(labelled) == fdu_mtl.normalise(unlabelled)
    assert fdu_mtl.normalise(labelled).startswith("i can")


def test_fdu_takes_the_same_balanced_reviews_from_each_other_domain(reviews):
    fdu = suite("fdu-mtl", reviews)
    baby, dvd = fdu.load("baby"), fdu.load("dvd")
    source = baby.roles["source"].examples
    assert len({(row.domain, row.text.split()[0]) for row in source}) == len({row.domain for row in source}) == 15
    assert count_labels(row for row in source if row.domain == 14) == {"0": 40, "1": 40}
    assert {text.split()[0] for text in set(texts(baby.roles["source"])) - set(texts(dvd.roles["source"]))} == {"dvd"}
    assert (texts(baby.roles["target"]), baby.facts) == (["the baby isn ' t new"], {"dropped": 1})


def test_auto_runs_on_fdu_and_is_compared_with_its_baseline(cli, reviews, bert, tmp_path):
    flags = f"--methods auto --cells baby --backbone {bert} --set max_steps=2 --set warmup_steps=1"
    status, out, _ = cli("bench", "fdu-mtl", "--data", reviews, "--out", tmp_path, *flags.split())
    assert status == 0
    assert "| auto less its baseline |" in out


def test_fdu_drops_test_rows_from_other_domains_and_reads_mixed_encodings(reviews, tmp_path):
    files = {path.name: path.read_bytes() for path in reviews.iterdir()}
    files["dvd.task.train"] += f"1\tbaby {word(101)} is n't ba\n".encode() + b"0\tcaf\xe9 \x85 noir\n"
    samples.write(tmp_path, files)
    source = texts(suite("fdu-mtl", tmp_path, "paper").load("baby").roles["source"])
    assert len(source) == 1501
    assert "café … noir" in source


@pytest.mark.parametrize("corpus", ["wikiqa", "trecqa", "snli", "scitail"])
def test_each_release_is_read_with_the_labels_0_and_1(pairs, corpus):
    train = read_pairs(pairs, corpus, "train")
    assert count_labels(train) == {"0": 120, "1": 60}
    assert (train[0].text, train[0].text_pair, train[0].label) == ('"train 0', "answer 0", "1")


def test_only_shots_follow_the_seed_and_all_methods_get_the_same(pairs):
    filters = ["fine-tune", "shots-only"], ["snli-to-wikiqa-10", "snli-to-trecqa-10"], [0, 1]
    runs = plan_runs(pairs, Setup("mwr"), *filters)
    assert len({run.record["data"].get("source") for run in runs} - {None}) == 1
    assert len({(run.record["cell"], run.record["data"]["cell"]) for run in runs}) == 2
    shots = [run.inputs.examples["shots"] for run in runs if run.record["cell"] == "snli-to-wikiqa-10"]
    assert shots[0] == shots[1] != shots[2] == shots[3]
    assert count_labels(shots[0]) == count_labels(runs[0].cell.tests["target"].examples) == {"0": 10, "1": 10}
    assert count_labels(runs[0].inputs.examples["source"]) == {"0": 60, "1": 60}
    assert [list(run.inputs.examples) for run in runs[:2]] == [["source", "shots"], ["shots"]]
    assert runs[0].source_key == runs[2].source_key != runs[4].source_key


def test_a_target_with_too_few_rows_is_left_out_and_other_corpora_are_not_needed(pairs, tmp_path, capsys):
    for name in ("WikiQACorpus", "jacana"):
        (tmp_path / name).symlink_to(pairs / name)
    runs = plan_runs(tmp_path, Setup("mwr"), ["mwr"], ["wikiqa-to-trecqa-50", "wikiqa-to-trecqa-100"])
    assert [run.record["cell"] for run in runs] == ["wikiqa-to-trecqa-50"]
    assert "Left out wikiqa-to-trecqa-100: TrecQA has only 60" in capsys.readouterr().err


@pytest.mark.parametrize("scale", ["small", "paper"])
def test_every_system_of_the_papers_can_be_planned(ace, reviews, pairs, scale):
    grids = {"ace05": (ace, "bc"), "fdu-mtl": (reviews, "MR"), "mwr": (pairs, "wikiqa-to-trecqa-50")}
    runs = {name: plan_runs(data, Setup(name, scale), cells=[cell]) for name, (data, cell) in grids.items()}
    assert [len(found) for found in runs.values()] == [21 * (5 if scale == "paper" else 1), 6, 24]
    jobs = {(name, run.record["system"]): run.job for name, found in runs.items() for run in found}
    assert {system for _, system in jobs} >= {name for name in VARIANTS if name.startswith(("msp-da", "mwr"))}
    assert len({(repr(job.settings), job.method, job.architecture, name) for (name, _), job in jobs.items()}) == 51
    if scale == "paper":
        job = jobs["mwr", "mwr"]
        assert (job.settings.max_length, job.settings.tuning) == (40, "full")
        assert job.backbone == plan_job(runs["mwr"][5].inputs, "mwr", preset="paper").backbone
    else:
        epochs = {"shots-only": None, "mwr": 1, "mwr@bi-encoder": 1, "rtl@siamese-lstm": None}
        assert {system: jobs["mwr", system].settings.epochs for system in epochs} == epochs
        assert [jobs["fdu-mtl", system].settings.epochs for system in ("daea", "bert-masker")] == [None, 1]


@pytest.mark.parametrize(("name", "cell"), [("ace05", "bc"), ("fdu-mtl", "MR"), ("mwr", "wikiqa-to-trecqa-50")])
def test_auto_runs_as_it_does_by_default(ace, reviews, pairs, name, cell):
    (run,) = plan_runs({"ace05": ace, "fdu-mtl": reviews, "mwr": pairs}[name], Setup(name), ["auto"], [cell])
    assert replace(run.job, shared_stages=None) == plan_job(run.inputs, "auto", settings=EVERY_RUN)


@pytest.mark.parametrize("name", ["shifts", "ace05"])
def test_a_shift_s_sources_are_its_inputs_and_not_their_genres(tmp_path, name):
    for place, number in product(("source.a/bn", "source.a/nw", "source.b/nw", "target/bc", "test/wl"), range(3)):
        stem = f"{place}/{number}"
        samples.write(tmp_path, {f"{stem}.sgm": samples.SGM, f"{stem}.apf.xml": samples.apf((21, 28, "resigned"))})
    (run,) = plan_runs(tmp_path, Setup(name), ["auto"])
    assert run.inputs.sources == [("source.a", {0, 1}), ("source.b", {2})]


def test_each_other_domain_of_fdu_is_a_source(reviews):
    inputs = plan_runs(reviews, Setup("fdu-mtl"), ["auto"], ["MR"])[0].inputs
    names = {(row.text.split()[0], inputs.sources[inputs.source_of(row)].name) for row in inputs.examples["source"]}
    assert names == {(domain, domain) for domain in fdu_mtl.DOMAINS[1:]}


def test_a_thousand_shots_get_fewer_passes(pairs, monkeypatch):
    monkeypatch.setattr(mwr, "SHOTS", (10, 50))  # Which makes 50 the largest count.
    runs = plan_runs(pairs, Setup("mwr"), mwr.SYSTEMS, ["snli-to-scitail-50"])
    assert [run.record["settings"]["epochs"] for run in runs] == [2, 1, 1, 1, 1, 1]
    assert [run.job.method for run in runs if run.record["settings"].get("shot_epochs") == 1] == [
        "fine-tune",
        "rtl",
        "mwr",
    ]


@pytest.mark.parametrize(
    ("name", "words"),
    [("ace05", ".apf.xml LDC2006T06 licensed"), ("fdu-mtl", ".task.unlabel P17-1001"), ("mwr", "train-all.csv jacana")],
)
def test_a_missing_corpus_says_what_where_and_on_what_terms(cli, tmp_path, name, words):
    status, _, err = cli("bench", name, "--data", tmp_path, "--out", tmp_path / "out")
    assert status == 2
    assert all(part in err for part in ("Wanted:", "Home:", "Terms:", *words.split()))
    assert not (tmp_path / "out").exists()


def test_a_damaged_corpus_file_is_named(tmp_path):
    (tmp_path / "WikiQA-train.txt").write_text("a question without an answer\n")
    with pytest.raises(InputError, match=r"WikiQA-train\.txt is not laid out"):
        read_pairs(tmp_path, "wikiqa", "train")


def test_the_real_pairs_have_the_papers_sizes(shifts):
    real = suite("mwr", shifts.parent / "data", "paper")
    cells = [real.load(name) for name in ("trecqa-to-scitail-50", "wikiqa-to-trecqa-1000")]
    sizes = [(len(cell.roles["source"].examples), len(cell.tests["target"].examples)) for cell in cells]
    assert sizes == [(9664, 1684), (2080, 568)]


def test_no_real_test_review_is_trained_on(shifts):
    cell = suite("fdu-mtl", shifts.parent / "data").load("video")
    assert [len(rows.examples) for rows in (*cell.roles.values(), *cell.tests.values())] == [1200, 600, 400]
    assert cell.facts["dropped"] > 0
    assert not set(texts(cell.tests["target"])) & {*texts(cell.roles["source"]), *texts(cell.roles["target"])}
