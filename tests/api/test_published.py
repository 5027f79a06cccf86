"""A model folder that is published, on a mock of the Hugging Face hub on loopback."""

import hashlib
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import toys
from huggingface_hub import ModelCard, constants

import acclimate

COMMIT, TEXTS = "a" * 40, ["the log was fine", "our build was awful"]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        repository, _, rest = self.path.strip("/").partition("/resolve/")
        path = self.server.folder / repository / rest.partition("/")[2]
        body = path.read_bytes() if path.is_file() else b""
        self.send_response(200 if path.is_file() else 404)
        headers = {"ETag": hashlib.sha256(body).hexdigest()} if path.is_file() else {"X-Error-Code": "EntryNotFound"}
        for key, value in (headers | {"X-Repo-Commit": COMMIT, "Content-Length": len(body)}).items():
            self.send_header(key, value)
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The folder whose subfolders the hub serves."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.folder, address = tmp_path / "served", f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("DISABLE_SAFETENSORS_CONVERSION", "1")
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server.folder
    server.shutdown()
    server.server_close()


def test_a_published_folder_opens_by_its_name_and_then_offline(bert, served, monkeypatch):
    shutil.copytree(bert, served / "makers" / "encoder")
    source, out = toys.examples("classify", "source", 20), served / "user" / "name"
    model = acclimate.fit(source, method="linear-probe", backbone="makers/encoder", out=out, device="cpu")
    card = ModelCard.load(out / "README.md").data
    assert (card.base_model, card.pipeline_tag) == (["makers/encoder"], "text-classification")
    assert acclimate.load("user/name", device="cpu").predict(TEXTS) == model.predict(TEXTS)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert acclimate.load("user/name", device="cpu").report["data"] == model.report["data"]


def test_an_old_folder_opens_too_and_a_name_with_no_model_is_refused(served):
    folder = shutil.copytree(toys.FIXTURES / "release-1" / "model", served / "user" / "old")
    assert acclimate.load("user/old", device="cpu").predict(TEXTS) == acclimate.load(folder, device="cpu").predict(
        TEXTS
    )
    with pytest.raises(acclimate.InputError, match="user/empty"):
        acclimate.load("user/empty")
