"""`acclimate serve` beside calling the model directly: latency, throughput with 16 clients, and memory.

python benchmarks/serving.py MODEL TEXTS [--requests 20000]
"""

import argparse
import http.client
import json
import re
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice

import psutil

import acclimate

_CLIENTS, _TIMED = 16, 200


def ask(port, texts):
    """The seconds that each request took, on one connection."""
    connection, seconds = http.client.HTTPConnection("127.0.0.1", port), []
    for text in texts:
        began = time.perf_counter()
        connection.request("POST", "/predict", json.dumps({"inputs": [text]}).encode())
        assert json.load(connection.getresponse())["predictions"]
        seconds.append(time.perf_counter() - began)
    return seconds


def timed(work, *arguments):
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def ask_together(port, texts):
    with ThreadPoolExecutor(_CLIENTS) as pool:
        list(pool.map(lambda at: ask(port, texts[at::_CLIENTS]), range(_CLIENTS)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("texts")
    parser.add_argument("--requests", type=int, default=20_000, help="for the measure of memory")
    arguments = parser.parse_args()
    model = acclimate.load(arguments.model)
    texts = [row["text"] for row in model.predict(arguments.texts)]
    command = [sys.executable, "-m", "acclimate", "serve", arguments.model, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            port, few = int(re.search(r"port (\d+)", server.stderr.readline())[1]), texts[:_TIMED]
            served = statistics.median(ask(port, few))
            direct = statistics.median(timed(model.predict, [text]) for text in few)
            print(f"One request: {1000 * served:.1f} ms served, {1000 * direct:.1f} ms directly.")
            together, at_once = timed(ask_together, port, texts), timed(model.predict, texts)
            print(f"{_CLIENTS} clients: {len(texts) / together:.0f} a second, {at_once / together:.0%} of predict's.")
            before = psutil.Process(server.pid).memory_info().rss
            ask_together(port, list(islice(cycle(texts), arguments.requests)))
            after = psutil.Process(server.pid).memory_info().rss
            print(f"Memory: {before >> 20} MiB, and {after >> 20} after {arguments.requests:,} requests.")
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
