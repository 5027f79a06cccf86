"""Reading an encoder as its makers say."""

import shutil

import makers
import pytest
import torch
import toys
import transformers
from safetensors.torch import load_file

import acclimate
from acclimate._encoders.classifiers import CLASSIFIERS
from acclimate._encoders.sentence_files import SentenceFiles
from acclimate._errors import AcclimateWarning
from acclimate._fitting.encoders import EncoderSpec, build_encoder
from acclimate._runtime.examples import Example
from acclimate._runtime.predictor import Member

TEXTS, OTHERS = ["the soup was great", "our log"], ["fine", "the build was poor"]
PAIRS = [Example(*pair) for pair in zip(TEXTS, OTHERS, strict=True)]
CLS = {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}


def encoder_on(backbone, task, **options):
    return makers.member(backbone, task, **options).encoder


def frozen_on(backbone, task, layers=None, **options):
    problem = toys.problem(backbone, task, **options)
    spec = EncoderSpec(str(backbone), "cross-encoder", "frozen", layers)
    return build_encoder(problem.job, problem.inputs, problem.task, spec)


def features(encoder, examples=PAIRS):
    return encoder.features(encoder.preprocessor.rows(examples))


@torch.no_grad()
def library_output(loader, folder, *texts):
    inputs = transformers.AutoTokenizer.from_pretrained(folder)(*texts, padding=True, return_tensors="pt")
    return loader.from_pretrained(folder)(**inputs, output_hidden_states=True)


@pytest.mark.parametrize("pooling", [CLS, {"pooling_mode": "cls"}, {"pooling_mode": ["cls"]}])
def test_prompt_pooling_and_dense_layers_are_the_makers(bert, tmp_path, pooling):
    folder = makers.sentence_encoder(bert, tmp_path / "b", pooling, (12, 8), "menu - ")
    states = library_output(transformers.AutoModel, folder, [f"menu - {text}" for text in TEXTS])[0][:, 0]
    first, second = (load_file(folder / f"{at}_Dense/model.safetensors") for at in (2, 3))
    expected = torch.tanh(states @ first["linear.weight"].T + first["linear.bias"]) @ second["linear.weight"].T
    torch.testing.assert_close(features(encoder_on(folder, "classify")), expected)
    both = features(encoder_on(folder, "match", architecture="bi-encoder"), [Example(text, text) for text in TEXTS])
    torch.testing.assert_close(both[:, :16], expected.repeat(1, 2))


def test_words_and_joined_pairs_take_the_prompt_alone(bert, tmp_path):
    folder = makers.sentence_encoder(bert, tmp_path / "b", CLS, (12,), "menu ")
    for task in ("events", "match"):
        encoder = encoder_on(folder, task)
        assert (encoder.network.shape.pooling, encoder.network.shape.projection) == ("mean", ())
        (row, _) = encoder.preprocessor.rows(PAIRS)
        assert encoder.tokenizer.pretrained.decode(row.views[0].ids).startswith("[CLS] menu the")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"settings": {"pooling": "mean"}}, ("mean", "menu ", 0)),
        ({"preset": "paper", "method": "mwr"}, ("first", "menu ", 0)),
        ({"settings": {"prompt": "none"}}, ("first", "", 1)),
        ({"settings": {"prompt": ""}}, ("first", "", 1)),
        ({"settings": {"prompt": "Our Log: ", "pooling": "auto"}}, ("first", "Our Log: ", 1)),
    ],
)
def test_settings_win(bert, tmp_path, options, expected):
    folder = makers.sentence_encoder(bert, tmp_path / "b", CLS, (12,), "menu ")
    shape = encoder_on(folder, "classify", **options).network.shape
    assert (shape.pooling, shape.prompt, len(shape.projection)) == expected


def test_a_prompt_that_leaves_no_room_is_refused(bert):
    with pytest.raises(acclimate.InputError, match="takes 8 of the 10 tokens"):
        encoder_on(bert, "events", settings={"prompt": "the " * 6, "max_length": 10})


@pytest.mark.parametrize(
    ("name", "prompt"),
    [
        *((name, "query: ") for name in ("x/e5-small-v2", "multilingual-e5-base", "models--x--e5-large/snapshots/1")),
        *((name, "") for name in ("x/multilingual-e5-large-instruct", "x/e5-mistral-7b-instruct", "x/bge5-small")),
    ],
)
def test_the_e5_family_is_known_by_name(tmp_path, name, prompt):
    assert SentenceFiles(str(tmp_path / name), None).prompt() == prompt


def test_mean_pooling_and_normalize_change_nothing(bert, tmp_path):
    folder = makers.sentence_encoder(bert, tmp_path / "b")
    assert encoder_on(folder, "classify").network.fingerprint() == encoder_on(bert, "classify").network.fingerprint()


@pytest.mark.parametrize(
    ("options", "damage", "cause"),
    [
        ({"pooling": {"pooling_mode_max_tokens": True}, "widths": (8,)}, None, "max_tokens, is not supported"),
        ({"pooling": {"pooling_mode": ["cls", "mean"]}}, None, "cls and mean"),
        ({"pooling": {"include_prompt": False}, "prompt": "the "}, None, "leaving the prompt out"),
        ({"last": "LayerNorm"}, None, "module LayerNorm"),
        ({"widths": (8,)}, ("2_Dense/model.safetensors", None), "model.safetensors is missing"),
        ({"widths": (8,)}, ("2_Dense/config.json", {"activation_function": "own.Tanh"}), "own.Tanh"),
        ({"widths": (8,)}, ("2_Dense/config.json", {"use_residual": True}), "not a plain layer"),
        ({}, ("modules.json", 3), "is not read wholly"),
        ({}, ("config_sentence_transformers.json", [1]), "prompts of .* cannot be read"),
    ],
)
def test_what_cannot_be_followed_gets_a_warning(bert, tmp_path, options, damage, cause):
    folder = makers.sentence_encoder(bert, tmp_path / "b", **options)
    if damage and damage[1]:
        makers.write_json(folder / damage[0], damage[1])
    elif damage:
        (folder / damage[0]).rename(folder / "2_Dense/pytorch_model.bin")
    with pytest.warns(AcclimateWarning, match=cause):
        shape = encoder_on(folder, "classify").network.shape
    assert (shape.pooling, shape.projection) == ("mean", ())


@pytest.mark.parametrize("family", CLASSIFIERS)
def test_a_cross_encoder_s_own_logits_are_features(backbones, tmp_path, family):
    folder = makers.cross_encoder(backbones(family), tmp_path / "b")
    expected = library_output(transformers.AutoModelForSequenceClassification, folder, TEXTS, OTHERS)
    expected = torch.cat([expected.hidden_states[-1][:, 0], expected.logits], dim=1)
    for encoder in (encoder_on(folder, "match"), frozen_on(folder, "match")):
        assert [width for width, _ in encoder.network.feature_blocks] == [32, 3]
        torch.testing.assert_close(features(encoder), expected, atol=1e-4, rtol=0)


def test_the_own_score_is_only_for_a_whole_cross_encoder_on_pairs(backbones, tmp_path):
    folder = makers.cross_encoder(backbones("bert"), tmp_path / "b", outputs=1)
    encoders = [
        encoder_on(folder, "classify"),
        encoder_on(folder, "match", architecture="bi-encoder"),
        encoder_on(folder, "match", settings={"pooling": "first"}),
        frozen_on(folder, "match", layers=1),
    ]
    assert [encoder.network.shape.own_head for encoder in encoders] == [()] * 4
    with pytest.warns(AcclimateWarning, match="own score is not used"):
        encoder_on(makers.cross_encoder(backbones("modernbert"), tmp_path / "c"), "match")


@pytest.mark.parametrize("method", ["source-only", "msp-da", "mwr"])
def test_training_leaves_the_own_head_as_it_is(bert, tmp_path, method):
    folder = makers.cross_encoder(bert, tmp_path / "b")
    settings = {"warmup_steps": 2, "max_steps": 2, "adapter_size": 4}
    model = acclimate.fit(
        **toys.data("match", method), method=method, backbone=folder, settings=settings, progress=False
    )
    (member,) = model._contents.predictor.members
    network = member.encoder.network
    assert torch.equal(network.own_head[2].weight, load_file(folder / "model.safetensors")["classifier.weight"])
    assert member.head.weight[:, 32:].all()
    assert network.adapters[0].up.weight.any()


@pytest.mark.parametrize("family", [*toys.FAMILIES, "albert", "deberta-v2", "mpnet"])
def test_a_cut_encoder_runs_and_saves_only_its_first_layers(backbones, tmp_path, family):
    folder = backbones(family)
    cut, whole = (frozen_on(folder, "classify", layers, settings={"pooling": "first"}) for layers in (1, 2))
    assert (cut.network.shape.layers, cut.network.layer_count, whole.network.shape.layers) == (1, 1, None)
    expected = library_output(transformers.AutoModel, folder, TEXTS).hidden_states[1][:, 0]
    torch.testing.assert_close(features(cut), expected)
    makers.model_of(Member(cut, cut.head)).save(tmp_path / "m")
    (loaded,) = acclimate.load(tmp_path / "m")._contents.predictor.members
    torch.testing.assert_close(features(loaded.encoder), expected)


@pytest.mark.parametrize(
    ("task", "make"),
    [
        ("classify", lambda *places: makers.sentence_encoder(*places, CLS)),
        ("classify", lambda *places: makers.sentence_encoder(*places, prompt="menu ")),
        ("classify", lambda *places: makers.sentence_encoder(*places, widths=(12, 8))),
        ("match", makers.cross_encoder),
        ("events", makers.unigram_encoder),
    ],
)
def test_a_folder_holds_the_makers_way_of_reading_and_goes_on_alike(bert, tmp_path, task, make):
    folder, rows = make(bert, tmp_path / "b"), toys.examples(task, "source", 24)
    options = {"settings": {"max_steps": 3, "explain": False}, "progress": False}
    model = acclimate.fit(rows, method="source-only", backbone=folder, out=tmp_path / "m", **options)
    shutil.rmtree(folder)
    later = acclimate.fit(shots=rows, method="fine-tune", from_model=tmp_path / "m", **options)
    first, loaded, tuned = (
        own._contents.predictor.members[0] for own in (model, acclimate.load(tmp_path / "m"), later)
    )
    assert first.encoder.network.shape == loaded.encoder.network.shape == tuned.encoder.network.shape
    torch.testing.assert_close(makers.logits(loaded, PAIRS), makers.logits(first, PAIRS))
