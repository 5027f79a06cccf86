"""`acclimate serve`: its answers in this process, and its life as a process on loopback."""

import http.client
import json
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import toys
from fastapi.testclient import TestClient

import acclimate
from acclimate._api import server

TEXTS = [row["text"] for row in toys.examples("classify", "target", 12)]


@pytest.fixture(scope="module")
def model(bert):
    return acclimate.fit(toys.examples("classify", "source", 40), backbone=bert, method="linear-probe", progress=False)


@pytest.fixture
def client(model):
    with TestClient(server.build_app(model)) as opened:
        yield opened


def test_it_gives_the_rows_of_predict(client, model):
    for inputs in (TEXTS, [{"id": 7, "text": TEXTS[0]}, {"text": ""}], []):
        assert client.post("/predict", json={"inputs": inputs}).json() == {
            "predictions": inputs and model.predict(inputs)
        }
    assert client.get("/health").json() == {"status": "ok", "task": "classify", "labels": ["neg", "pos"]}


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ("{", 400, "not JSON"),
        ("[" * 100_000, 400, "not JSON"),
        ('{"inputs": "/etc/hostname"}', 422, "with a list"),
        ('["a"]', 422, "with a list"),
        ('{"inputs": [["a", "b"]]}', 422, "pair|two"),
        ('{"inputs": [{"words": {"a": 1}}]}', 422, "text"),
        (json.dumps({"inputs": ["a"] * 1001}), 413, "at most 1,000 inputs"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_request_is_told_its_cause_and_the_server_goes_on(client, body, status, cause):
    answer = client.post("/predict", content=body)
    assert (answer.status_code, bool(re.search(cause, answer.json()["detail"]))) == (status, True), answer.text
    assert client.post("/predict", json={"inputs": ["fine"]}).status_code == 200


def test_requests_that_wait_are_predicted_together_and_each_gets_its_own(client, model, monkeypatch):
    def read(inputs, options):
        arrived.release()
        return entries(inputs, options)

    def predict(given):
        for _ in TEXTS if not batches else ():  # The first batch holds the model until every request has come.
            assert arrived.acquire(timeout=60)
        batches.append(list(given))
        return stream(batches[-1])

    arrived, batches, entries, stream = threading.Semaphore(0), [], model._entries, model._stream
    monkeypatch.setattr(model, "_entries", read)
    monkeypatch.setattr(model, "_stream", predict)
    with ThreadPoolExecutor(len(TEXTS)) as pool:
        answers = list(pool.map(lambda text: client.post("/predict", json={"inputs": [text]}).json(), TEXTS))
    assert [[row["text"] for row in answer["predictions"]] for answer in answers] == [[text] for text in TEXTS]
    assert len(batches) <= 3


def test_the_command_serves_an_export_refuses_a_large_body_unread_and_stops_on_sigterm():
    export = toys.FIXTURES / "release-2" / "exports" / "classify"
    command = [sys.executable, "-m", "acclimate", "serve", export, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            port = int(re.search(r"port (\d+) of 127.0.0.1", process.stdout.readline())[1])
            connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
            connection.request("POST", "/predict", json.dumps({"inputs": ["great secret " * 200]}))
            assert json.load(connection.getresponse())["predictions"][0]["label"] in ("neg", "pos")
            connection.request("POST", "/predict", headers={"Content-Length": server.MOST_BYTES + 1})
            assert connection.getresponse().status == 413
            connection.close()
        finally:
            process.send_signal(signal.SIGTERM)
        assert (process.stdout.read(), process.wait(60)) == ("", 0)
