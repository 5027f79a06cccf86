"""A user's own transformers classifier or tagger, against transformers' `pipeline`."""

import json
import shutil
import warnings
from functools import cache

import makers
import pytest
import torch
import toys
import transformers

import acclimate
from acclimate import AcclimateWarning, InputError
from acclimate._data.reading import read_examples
from acclimate._runtime.examples import Example

CLASSES = ("POS", "NEG")
BIO = ("I-Move", "B-Attack", "O", "B-Move", "I-Attack")
SCHEMES = {
    "bio": BIO,
    "iob1": ("I-Attack", "O", "I-Move", "B-Move"),
    "plain": ("O", "Attack", "Move"),
    "bioes": ("S-Move", "B-Move", "O", "E-Move", "I-Move"),
    "bilou": ("O", "U-Move", "L-Move", "I-Move", "B-Move", "U-Attack"),
}
TEXTS = [
    "The soup was great, our bread was poor.",
    "server-log hit [SEP] the cache. Our build went. Fine",
    "unknownish 東京 café\u200b x \u200b y, 3.5",
    "the menu was fine " * 40,  # Longer than the usual max_length.
]
TOO_LONG = "the soup was awful " * 80
UPPER = {"label_map": {"POS": "pos", "NEG": "neg"}}


@pytest.fixture(scope="module")
def own(backbones, tmp_path_factory):
    @cache
    def make(family="bert", names=CLASSES, kind="Sequence", **options):
        folder = tmp_path_factory.mktemp("own")
        base = makers.unigram_encoder(backbones("bert"), folder / "u") if family == "unigram" else backbones(family)
        return makers.own_model(base, folder / "m", names, kind, **options)

    return make


def pipeline_scores(folder, inputs):
    found = transformers.pipeline("text-classification", str(folder), truncation=True, top_k=None)(inputs)
    return [pytest.approx({item["label"]: item["score"] for item in row}, abs=1e-5) for row in found]


def pipeline_events(folder, texts):
    """Less the spaces that some tokenizers leave around a span, or give as one."""
    with warnings.catch_warnings(action="ignore"):  # Of its way with tokenizers that mark no words.
        found = transformers.pipeline("token-classification", str(folder), aggregation_strategy="first")(texts)
    return [
        [
            {
                "start": item["end"] - len(text[item["start"] : item["end"]].lstrip()),
                "end": len(text[: item["end"]].rstrip()),
                "type": item["entity_group"],
                "score": pytest.approx(item["score"], abs=1e-5),
            }
            for item in row
            if text[item["start"] : item["end"]].strip()
        ]
        for text, row in zip(texts, found, strict=True)
    ]


def approximately(value):
    if isinstance(value, dict):
        return {key: approximately(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(approximately, value))
    return pytest.approx(value, abs=1e-4) if isinstance(value, float) else value


def scores(model, data, **options):
    return [row["scores"] for row in model.predict(data, **options)]


def fit(start, **arguments):
    return acclimate.fit(from_model=start, progress=False, **arguments)


@pytest.mark.parametrize("family", [*toys.FAMILIES, "deberta-v2", "albert", "gpt2"])
def test_a_classifier_scores_texts_and_pairs_as_pipeline_does(own, family):
    folder, texts = own(family), [*(text.strip() for text in TEXTS), TOO_LONG.strip()]
    model, pairs = acclimate.load(folder), list(zip(texts, texts[::-1], strict=True))
    assert model.labels == list(CLASSES)
    assert scores(model, texts) == pipeline_scores(folder, texts)
    assert scores(model, pairs) == pipeline_scores(folder, [{"text": a, "text_pair": b} for a, b in pairs])


def test_several_labels_and_a_single_logit_are_sigmoids(own):
    folder = own(names=("a", "b", "c"), problem_type="multi_label_classification")
    rows = acclimate.load(folder).predict(TEXTS)
    assert [row["scores"] for row in rows] == pipeline_scores(folder, TEXTS)
    assert all("labels" in row for row in rows)
    single = acclimate.load(own(names=("spam",)))
    assert single.labels == ["not spam", "spam"]
    assert [{"spam": row["spam"]} for row in scores(single, TEXTS)] == pipeline_scores(own(names=("spam",)), TEXTS)


@pytest.mark.parametrize(
    ("family", "scheme"),
    [*(("bert", name) for name in SCHEMES), ("roberta", "bio"), ("unigram", "bilou"), ("modernbert", "bioes")],
)
def test_a_tagger_finds_the_spans_of_pipeline_s_first_strategy(own, family, scheme):
    folder = own(family, SCHEMES[scheme], "Token")
    texts = [
        *TEXTS[:2],
        *TEXTS[2:] * (family == "bert"),
        *(row["text"] for row in toys.examples("events", "source", 8)),
    ]
    if family == "unigram":  # Of words that it knows: on others, pipeline's spans overlap and end inside a word.
        texts = ["the soup, our bread. hit left", "menus was the tables left our plate.", "left hit the soupy menu"]
    expected = pipeline_events(folder, texts)
    assert sum(map(len, expected)) > 3
    assert [row["events"] for row in acclimate.load(folder).predict(texts)] == expected


def test_a_tagger_reads_on_where_pipeline_stops(own):
    folder = own("bert", BIO, "Token")
    ends = [acclimate.load(folder).predict([TOO_LONG])[0]["events"], *pipeline_events(folder, [TOO_LONG])]
    assert ends[0][:3] == ends[1][:3]
    assert ends[0][-1]["end"] > ends[1][-1]["end"]


def test_what_has_no_readable_head_is_refused(own, bert, tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"no trained head.*`backbone`"):
        acclimate.load(bert)
    with pytest.raises(InputError, match="regression"):
        acclimate.load(own(names=("x",), problem_type="regression"))
    untrained = shutil.copytree(bert, tmp_path / "u")
    config = json.loads((bert / "config.json").read_text())
    makers.write_json(untrained / "config.json", config | {"architectures": ["BertForSequenceClassification"]})
    with pytest.raises(InputError, match="no trained head"):
        acclimate.load(untrained)
    head = transformers.models.roberta.modeling_roberta.RobertaClassificationHead
    monkeypatch.setattr(head, "forward", lambda self, states: self.out_proj(self.dense(states.amax(1))))
    with pytest.raises(InputError, match="Cannot read the head"):
        acclimate.load(own("roberta"))


def test_labels_that_differ_point_to_the_label_map_which_works_both_ways(own):
    rows, model = toys.examples("classify", "target", 20), acclimate.load(own())
    for use in (model.evaluate, lambda rows: fit(model, shots=rows)):
        with pytest.raises(InputError, match="label_map'"):
            use(rows)
    right = sum(found["label"].lower() == row["label"] for found, row in zip(model.predict(rows), rows, strict=True))
    for label_map in (UPPER["label_map"], {"pos": "POS", "neg": "NEG"}):
        assert model.evaluate(rows, read={"label_map": label_map})["accuracy"] == right / 20
    with pytest.raises(InputError, match="cannot join"):
        model.predict(rows, read={"label_map": {"POS": "x", "NEG": "x"}})
    with pytest.warns(AcclimateWarning, match="no names.*--label-map"):
        acclimate.load(own(names=("LABEL_0", "LABEL_1")))


@pytest.mark.parametrize(
    ("task", "names", "roles"),
    [
        ("classify", CLASSES, ("target",)),
        ("match", CLASSES, ("source", "shots")),
        ("events", BIO, ("target", "shots")),
    ],
)
def test_auto_starts_from_it_untouched_and_the_model_reloads(own, tmp_path, task, names, roles):
    folder = own("roberta", names, "Token" if task == "events" else "Sequence")
    data, test = toys.data(task, "auto"), toys.examples(task, "target", 12, seed=5)
    arguments = {role: data[role][:48] for role in roles} | {
        "settings": {"folds": 2},
        "read": UPPER,
        "out": tmp_path / "m",
    }
    model, before = fit(folder, **arguments), acclimate.load(folder).predict(test, read=UPPER)
    assert model.task == task
    examples = read_examples(test, model._options(None))
    assert model._contents.baseline.predict(examples) == approximately(before)
    assert (model.report["verdict"]["chosen"] == "source") == ("shots" not in roles)
    for again in (acclimate.load(tmp_path / "m"), fit(folder, resume=True, **arguments)):
        assert again.predict(test) == approximately(model.predict(test))
    assert "against" in model.evaluate(test, read=UPPER, against=acclimate.load(folder))


def test_adapting_starts_from_the_sum_of_the_tags_that_mean_the_same(own):
    folder, text = own("bert", SCHEMES["bioes"], "Token"), "the soup went our table"
    inputs = transformers.AutoTokenizer.from_pretrained(folder)(text, return_tensors="pt")
    logits = transformers.AutoModelForTokenClassification.from_pretrained(folder)(**inputs).logits[0, 1:-1]
    single, begin, outside, end, inside = logits.detach().softmax(-1).T
    member = acclimate.load(folder)._contents.predictor.members[0]
    found = torch.from_numpy(member.encoder.encode([Example(text)], member.head).values).softmax(-1)
    torch.testing.assert_close(found, torch.stack([outside, single + begin, inside + end], dim=1))


def test_a_tagger_that_is_kept_still_predicts_as_pipeline_does(own, tmp_path):
    folder = own("roberta", SCHEMES["bioes"], "Token")
    fit(folder, target=TEXTS[:2], out=tmp_path / "m")
    found = acclimate.load(tmp_path / "m").predict(TEXTS[:2])
    assert [row["events"] for row in found] == pipeline_events(folder, TEXTS[:2])
    manifest = json.loads((tmp_path / "m/acclimate.json").read_text())
    manifest["members"][0]["own_tags"].pop()
    makers.write_json(tmp_path / "m/acclimate.json", manifest)
    with pytest.raises(InputError, match="own_tags"):
        acclimate.load(tmp_path / "m")


@pytest.mark.parametrize("tuning", ["adapters", "full"])
def test_a_named_method_tunes_a_copy(own, tmp_path, tuning):
    start, shots = acclimate.load(own("distilbert")), toys.examples("classify", "target", 32)
    before = start.evaluate(shots, read=UPPER)["accuracy"]
    settings = {"max_steps": 20, "tuning": tuning, "learning_rate": 0.01}
    fit(start, shots=shots, method="fine-tune", read=UPPER, settings=settings, out=tmp_path / "m")
    model = acclimate.load(tmp_path / "m")
    assert model._contents.predictor.members[0].encoder.network.shape.tuning == tuning
    assert model.evaluate(shots)["accuracy"] > before + 0.15
    assert start.evaluate(shots, read=UPPER)["accuracy"] == before


@pytest.mark.usefixtures("no_onnx_graphs")
def test_an_onnx_export_of_an_untouched_tagger_says_that_it_reads_other_words(own, tmp_path):
    with pytest.warns(AcclimateWarning, match="some spans can differ"):
        acclimate.load(own("bert", BIO, "Token")).export(tmp_path, to="onnx")


def test_code_that_comes_with_it_is_never_run(own, tmp_path):
    folder, mark = shutil.copytree(own(), tmp_path / "m"), tmp_path / "ran"
    (folder / "custom.py").write_text(f"open({str(mark)!r}, 'w').close()")
    loaders = dict.fromkeys(("AutoConfig", "AutoModel", "AutoModelForSequenceClassification"), "custom.Own")
    config = json.loads((folder / "config.json").read_text()) | {"auto_map": loaders}
    makers.write_json(folder / "config.json", config)
    assert scores(acclimate.load(folder), TEXTS[:1]) == pipeline_scores(own(), TEXTS[:1])
    makers.write_json(folder / "config.json", config | {"model_type": "custom"})
    with pytest.raises(InputError, match="custom code"):
        acclimate.load(folder)
    assert not mark.exists()


def test_backbone_points_to_from(own):
    with pytest.warns(AcclimateWarning, match="fine-tuned head, which --backbone drops.*--from"):
        acclimate.fit(toys.examples("classify", "source", 8), method="linear-probe", backbone=own(), progress=False)


def test_the_commands_take_it(cli, own, tmp_path):
    rows = toys.examples("match", "target", 8)
    path, renames = (
        toys.write_jsonl(tmp_path / "rows.jsonl", rows),
        ("--label-map", "POS=pos", "--label-map", "NEG=neg"),
    )
    status, out, _ = cli("predict", own(), path)
    pairs = [{"text": row["text"], "text_pair": row["text_pair"]} for row in rows]
    assert (status, [json.loads(line)["scores"] for line in out.splitlines()]) == (0, pipeline_scores(own(), pairs))
    status, out, _ = cli("evaluate", own(), path, "--against", own("roberta"), "--json", *renames)
    assert (status, json.loads(out)["examples"]) == (0, 8)
    assert cli("suggest", own(), path, "-n", 3, "--out", tmp_path / "picks.jsonl")[0] == 0
    assert (tmp_path / "picks.jsonl").read_text().count("text_pair") == 3
