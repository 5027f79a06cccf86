"""Fetching encoders, from a mock of the Hugging Face hub on loopback."""

import hashlib
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import makers
import pytest
import torch
import toys
import transformers
from huggingface_hub import constants
from safetensors.torch import load_file

import acclimate
from acclimate import AcclimateWarning, InputError
from acclimate._encoders.backbone import load_classifier, load_encoder, load_tokenizer

COMMIT, NAME = "a" * 40, "makers/encoder"
FILES = ("modules.json", "1_Pooling/config.json", "config_sentence_transformers.json", "sentence_bert_config.json")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, file = self.server, self.path.partition("/resolve/")[2].partition("/")[2]
        hub.asked.append(self.path)
        status, headers, body = 404, hub.not_found, b""
        if failure := hub.failures.get(file) or hub.failures.get("*"):
            status, headers = failure
        elif file and (hub.folder / file).is_file():
            body = (hub.folder / file).read_bytes()
            status, headers = 200, {"X-Repo-Commit": COMMIT, "ETag": hashlib.sha256(body).hexdigest()}
        if status is None:  # The connection is dropped.
            return
        self.send_response(status)
        for key, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(key, value)
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


def cased_encoder(bert, folder, **settings):
    """Its tokenizer is of BERT's own class, and keeps letter case."""
    makers.sentence_encoder(bert, folder, {"pooling_mode": "cls"}, prompt="menu ")
    vocabulary = transformers.AutoTokenizer.from_pretrained(bert).get_vocab()
    transformers.BertTokenizer(vocabulary, do_lower_case=False, mask_token="[UNK]").save_pretrained(folder)
    makers.write_json(folder / "sentence_bert_config.json", settings)
    return folder


@pytest.fixture
def hub(bert, tmp_path, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.folder = cased_encoder(bert, tmp_path / "served", do_lower_case=True, max_seq_length=16)
    server.asked, server.failures = [], {}
    server.not_found = {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": COMMIT}
    address = f"http://127.0.0.1:{server.server_port}"
    for key, value in {
        "ENDPOINT": address,
        "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HUB_CACHE": str(tmp_path / "cache"),
        "HF_HUB_OFFLINE": False,
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        "HF_HUB_DISABLE_TELEMETRY": True,
    }.items():
        monkeypatch.setattr(constants, key, value)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("DISABLE_SAFETENSORS_CONVERSION", "1")
    monkeypatch.setattr("acclimate._encoders.hub._paused_until", {})
    monkeypatch.setattr("time.sleep", lambda seconds: None)  # The hub's client waits between its retries.
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def member_on(name, task="classify", **options):
    return makers.member(name, task, **options)


def reading(name):
    encoder = member_on(name).encoder
    shape = encoder.network.shape
    return shape.pooling, shape.prompt, shape.max_length, encoder.tokenizer.pretrained.tokenize("The SOUP")


MAKERS = ("first", "menu ", 16, ["the", "soup"])


@pytest.mark.parametrize(
    ("file", "status"),
    [
        *((file, 429) for file in (*FILES, "tokenizer_config.json", "model.safetensors")),
        *(("modules.json", status) for status in (403, 503, None)),
    ],
)
def test_a_file_that_the_hub_fails_to_give_is_not_taken_for_absent(hub, file, status):
    hub.failures[file] = status, {}
    with pytest.raises(InputError, match=rf"its {file} is not cached.*\({f'HTTP {status}' if status else ''}"):
        reading(NAME)
    hub.failures.clear()
    assert reading(NAME) == MAKERS


@pytest.mark.parametrize("kind", ["sentence encoder", "plain encoder", "older files", "mirror"])
def test_a_cached_encoder_asks_nothing_of_the_hub(hub, kind):
    if kind != "sentence encoder":
        for file in FILES:
            (hub.folder / file).unlink()
    if kind == "mirror":
        hub.not_found = {}
    if kind == "older files":
        vocabulary = transformers.AutoTokenizer.from_pretrained(hub.folder).get_vocab()
        (hub.folder / "vocab.txt").write_text("\n".join(sorted(vocabulary, key=vocabulary.get)))
        torch.save(load_file(hub.folder / "model.safetensors"), hub.folder / "pytorch_model.bin")
        for file in ("tokenizer.json", "model.safetensors"):
            (hub.folder / file).unlink()
    first = reading(NAME)
    assert first == (MAKERS if kind == "sentence encoder" else ("mean", "", 128, ["[UNK]", "[UNK]"]))
    hub.asked.clear()
    assert reading(NAME) == first
    assert hub.asked == []


@pytest.mark.parametrize("status", [503, None, 401, 404])
def test_a_hub_that_serves_nothing_is_asked_once_about_a_cache_that_others_filled(hub, tmp_path, status):
    cached = tmp_path / "cache/models--makers--encoder"
    shutil.copytree(hub.folder, cached / "snapshots" / COMMIT)
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text(COMMIT)
    hub.failures["*"] = status, {}
    with pytest.warns(AcclimateWarning, match="cached files alone"):
        assert reading(NAME) == MAKERS
    assert len(hub.asked) == 1
    assert not (cached / ".no_exist").exists()


@pytest.mark.parametrize("use", [acclimate.load, member_on])
@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        ((401, {"X-Error-Code": "GatedRepo"}), "is gated.*hf auth login"),
        ((403, {"X-Error-Code": "GatedRepo"}), "is gated"),
        ((401, {}), "If the model is private"),
        ((404, {"X-Error-Code": "RepoNotFound"}), "Check the spelling"),
        ((429, {}), "HTTP 429"),
        ((None, {}), "could not be fetched"),
        ((404, {"X-Error-Code": "EntryNotFound"}), "has no config.json"),
    ],
)
def test_a_model_that_cannot_be_had_gets_its_cause(hub, use, failure, cause):
    hub.failures["*"] = failure
    with pytest.raises(InputError, match=cause):
        use(NAME)


def test_a_mistyped_path_is_not_looked_for_on_the_hub(hub, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs").mkdir()
    for name in ("nowhere", "runs/mdoel", tmp_path / "my-model", "a/b/c"):
        with pytest.raises(InputError, match="There is no folder"):
            acclimate.load(name)
    with pytest.raises(InputError, match="neither a folder nor a name"):
        member_on(tmp_path / "my-model")
    assert hub.asked == []


@pytest.mark.parametrize("with_config", [True, False])
def test_a_lora_adapter_is_refused_by_name(hub, with_config):
    makers.write_json(hub.folder / "adapter_config.json", {"peft_type": "LORA"})
    if not with_config:
        (hub.folder / "config.json").unlink()
    for name in (NAME, hub.folder):
        for use in (acclimate.load, member_on):
            with pytest.raises(InputError, match=r"LoRA.*merge_and_unload"):
                use(name)


@pytest.mark.parametrize("file", ["config_setfit.json", "model_head.pkl"])
def test_a_setfit_model_is_refused_by_name_and_serves_as_a_backbone(hub, file):
    makers.write_json(hub.folder / file, {})
    for name in (NAME, hub.folder):
        with pytest.raises(InputError, match=r"SetFit.*`backbone`"):
            acclimate.load(name)
        assert reading(name) == MAKERS


def test_lower_casing_is_saved_with_the_model_and_its_export(bert, tmp_path):
    texts = ["The SOUP was Great", "the soup was great"]
    model = makers.model_of(member_on(cased_encoder(bert, tmp_path / "b", do_lower_case=True)))
    model.save(tmp_path / "m")
    (loaded := acclimate.load(tmp_path / "m", device="cpu")).export(
        tmp_path / "e", to="transformers", target=toys.examples("classify", "target", 60)
    )
    assert loaded.predict(texts) == model.predict(texts)
    expected = transformers.AutoTokenizer.from_pretrained(tmp_path / "b").tokenize(texts[1])
    for tokenizer in (load_tokenizer(str(tmp_path / "m/member-0")), load_tokenizer(str(tmp_path / "e"))):
        assert tokenizer.tokenize(texts[0]) == expected


def test_the_makers_length_goes_with_their_pooling(bert, tmp_path):
    folder = cased_encoder(bert, tmp_path / "b", do_lower_case=False, max_seq_length=16)
    assert reading(folder) == ("first", "menu ", 16, ["[UNK]", "[UNK]"])
    for task, settings, length in [("classify", {"max_length": 12}, 12), ("classify", {"pooling": "first"}, 128)]:
        assert member_on(folder, task, settings=settings).encoder.network.shape.max_length == length
    makers.write_json(folder / "sentence_bert_config.json", {"max_seq_length": "long"})
    with pytest.warns(AcclimateWarning, match="max_seq_length.*cannot be read"):
        assert reading(folder)[2] == 128


def test_no_model_may_fetch_kernels(bert, tmp_path, monkeypatch):
    """With this flag on, transformers downloads and runs code when a model on a GPU changes mode."""
    monkeypatch.delenv("USE_HUB_KERNELS", raising=False)
    classifier = load_classifier(str(makers.cross_encoder(bert, tmp_path / "c")), None)
    assert [model.train().use_kernels for model in (load_encoder(str(bert)), classifier)] == [False, False]
