"""Time each engine beside sentence-transformers' backends, on the same encoder and texts.

    python benchmarks/encoding.py DATA/storms-to-fires/target.jsonl --exports FOLDER --peer torch=PYTHON
        --peer onnx=PYTHON --peer onnx-int8=PYTHON --peer openvino=PYTHON --peer openvino-int8=PYTHON

Each PYTHON has sentence-transformers with that backend's extra. The extras need older versions of transformers, so they
run in environments of their own. The first run exports the encoder for each backend, which takes some minutes.

The systems take turns. A turn is a run of texts that are neighbours by length, so that sentence-transformers pads them
no more than it would in the whole file. Tokenising is timed, and loading is not.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import torch

PEERS = ("torch", "onnx", "onnx-int8", "openvino", "openvino-int8")
PROMPT, MAX_LENGTH, TURN = "query: ", 128, 64
EQUAL = 0.999  # The least cosine with float32's centred states that counts as equal accuracy.
Encode = Callable[[list[str]], tuple[float, np.ndarray]]  # To seconds and states.


def clock(options: argparse.Namespace) -> Callable[[], float]:
    return time.process_time if options.cpu_time else time.perf_counter


def export_peer(options: argparse.Namespace, folder: Path) -> None:
    import sentence_transformers as peer

    backend, _, int8 = options.serve.partition("-")
    model = peer.SentenceTransformer(options.encoder, backend=backend, device="cpu")
    model.save_pretrained(str(folder))
    if int8 and backend == "onnx":
        kind = "avx512_vnni" if torch.cpu.get_capabilities().get("avx512_vnni") else "avx2"
        peer.export_dynamic_quantized_onnx_model(model, kind, str(folder), file_suffix="int8")
    elif int8:
        from optimum.intel import OVQuantizationConfig

        (texts := folder / "calibration").mkdir(exist_ok=True)
        rows = [json.dumps({"text": PROMPT + text}) for text in read_texts(options.data)[:32]]
        (texts / "train.jsonl").write_text("\n".join(rows), encoding="utf-8")
        config = OVQuantizationConfig(num_samples=len(rows))
        peer.export_static_quantized_openvino_model(
            model, config, str(folder), str(texts), "default", "train", "text", file_suffix="int8"
        )


def serve_peer(options: argparse.Namespace) -> None:
    """Answer each line of texts with the seconds and the states."""
    os.environ |= {"CI": "true", "NNCF_CI": "1"}  # Or OpenVINO sends telemetry.
    from sentence_transformers import SentenceTransformer

    answers, sys.stdout = sys.stdout, sys.stderr
    backend, _, int8 = options.serve.partition("-")
    if backend == "torch":
        model = SentenceTransformer(options.encoder, device="cpu")
    else:
        folder = options.exports / options.encoder.replace("/", "--") / options.serve
        name = {"onnx": "onnx/model{}.onnx", "openvino": "openvino/openvino_model{}.xml"}[backend]
        file = name.format("_int8" if int8 else "")
        if not (folder / file).exists():
            export_peer(options, folder)
        model = SentenceTransformer(str(folder), backend=backend, device="cpu", model_kwargs={"file_name": file})
    model.max_seq_length = MAX_LENGTH
    for line in sys.stdin:
        texts, began = json.loads(line), clock(options)()
        states = model.encode(texts, prompt=PROMPT)
        print(json.dumps([clock(options)() - began, states.tolist()]), file=answers, flush=True)


@contextmanager
def start_peer(name: str, python: str) -> Iterator[Encode]:
    command = [python, __file__, *sys.argv[1:], "--serve", name]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:

        def encode(texts: list[str]) -> tuple[float, np.ndarray]:
            print(json.dumps(texts), file=child.stdin, flush=True)
            if not (line := child.stdout.readline()):
                raise SystemExit(f"The peer {name} stopped. Its error is above.")
            seconds, states = json.loads(line)
            return seconds, np.array(states)

        yield encode


def own_engines(options: argparse.Namespace, texts: list[str]) -> tuple[dict[str, Encode], int, int]:
    """Each engine that suits this CPU, the texts' count of tokens, and the linear layers' operations for each token."""
    from acclimate._encoders.architectures import build_network
    from acclimate._encoders.backbone import load_encoder, load_tokenizer
    from acclimate._encoders.engines import choose_engine, with_engine
    from acclimate._encoders.network import Shape
    from acclimate._encoders.passes import map_units
    from acclimate._encoders.tokenizer import TransformersTokenizer
    from acclimate._runtime.encoder import build_preprocessor
    from acclimate._runtime.examples import Example
    from acclimate._runtime.tasks import build_task

    shape = Shape("cross-encoder", "frozen", 0, "mean", False, (), MAX_LENGTH, prompt=PROMPT, unit_length=True)
    task, tokenizer = build_task("classify", ["no", "yes"]), TransformersTokenizer(load_tokenizer(options.encoder))
    plain = build_network(load_encoder(options.encoder), shape, task, tokenizer).eval()
    preprocessor = build_preprocessor(task, tokenizer, shape.inputs)

    def rows(texts: list[str]) -> list:
        return preprocessor.rows([Example(text=text) for text in texts])

    def timed(network) -> Encode:
        def encode(texts: list[str]) -> tuple[float, np.ndarray]:
            began = clock(options)()
            states = map_units(network, rows(texts), network.features)
            return clock(options)() - began, states.numpy()

        return encode

    names = dict.fromkeys(["float32", choose_engine("auto", plain.device, options.encoder), "int8"])
    systems = {"no engine": timed(plain)} | {name: timed(with_engine(plain, tokenizer, name)) for name in names}
    weights = sum(layer.weight.numel() for layer in plain.encoder.modules() if isinstance(layer, torch.nn.Linear))
    return systems, sum(row.length for row in rows(texts)), 2 * weights


def best_matrix_rate(engine: str, now: Callable[[], float]) -> float:
    """Operations a second of the fastest bare product at this precision, over the libraries at hand."""
    left, right = torch.randn(2048, 768), torch.randn(3072, 768)
    if engine == "int8":
        codes, packed = left.abs().byte(), torch.ops.onednn.qlinear_prepack(right.char(), None)
        rest = (torch.ones(3072), torch.zeros(3072, dtype=torch.long), None, 1.0, 0, torch.float32, "none", [], "")
        products = [lambda: torch.ops.onednn.qlinear_pointwise(codes, 1.0, 0, packed, *rest)]
    elif engine == "bfloat16":
        halves = left.bfloat16(), right.bfloat16()
        products = [lambda: torch.nn.functional.linear(*halves)]
    else:
        products = [lambda: left @ right.T, lambda: left.numpy() @ right.numpy().T]
    seconds = []
    for product in products:
        for _ in range(6):
            began = now()
            product()
            seconds.append(now() - began)
    return 2 * left.numel() * len(right) / min(seconds)


def read_texts(path: Path) -> list[str]:
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line)["text"] for line in lines]


def take_turns(systems: dict[str, Encode], turns: list[list[str]]) -> tuple[dict[str, float], dict[str, np.ndarray]]:
    for encode in systems.values():
        encode(turns[0][:8])
    found = {name: [] for name in systems}
    for number, texts in enumerate(turns):
        for name in list(systems)[:: -1 if number % 2 else 1]:
            time.sleep(0.2)  # The last system's threads spin for a moment.
            found[name].append(systems[name](texts))
    seconds = {name: sum(taken for taken, _ in parts) for name, parts in found.items()}
    return seconds, {name: np.vstack([states for _, states in parts]) for name, parts in found.items()}


def centred_cosine(states: np.ndarray, exact: np.ndarray) -> float:
    centre = exact.mean(0)
    return torch.cosine_similarity(torch.tensor(states - centre), torch.tensor(exact - centre)).mean().item()


def compare(options: argparse.Namespace) -> None:
    from acclimate._bench.tables.text import markdown_table
    from acclimate._encoders.engines import ENGINES, choose_engine

    ordered = sorted(read_texts(options.data), key=len)
    starts = (np.arange(options.turns) + 0.5) / options.turns * max(len(ordered) - TURN, 0)
    turns = [ordered[int(start) : int(start) + TURN] for start in starts]
    systems, tokens, operations = own_engines(options, [text for turn in turns for text in turn])
    peers = {f"sentence-transformers, {name}": (name, python) for name, python in options.peer}
    with ExitStack() as stack:
        systems |= {title: stack.enter_context(start_peer(*peer)) for title, peer in peers.items()}
        seconds, states = take_turns(systems, turns)
    cosines = {name: centred_cosine(found, states["no engine"]) for name, found in states.items()}
    default = seconds["sentence-transformers, torch"]
    rows = []
    for name, taken in seconds.items():
        rate = tokens * operations / taken
        share = f"{rate / best_matrix_rate(name, clock(options)):.0%}" if name in ENGINES else ""
        rows.append([name, f"{tokens / taken:.0f}", f"{default / taken:.2f}", f"{cosines[name]:.4f}", share])
    cpu = torch.cpu.get_capabilities()["cpu_name"]
    print(f"{options.encoder}, {sum(map(len, turns))} texts, {tokens} tokens, {cpu}, {torch.get_num_threads()} threads")
    header = ["System", "Tokens a second", "Speed over the default", "Cosine", "Share of the best matrix rate"]
    print(markdown_table([header, *rows]))
    auto = choose_engine("auto", torch.device("cpu"), options.encoder)
    rival = min((name for name in peers if cosines[name] >= EQUAL), key=seconds.get)
    print(f"auto is {auto}: {seconds[rival] / seconds[auto]:.2f} times the speed of the fastest equal peer ({rival}).")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="JSON lines with a text each.")
    parser.add_argument("--encoder", default="intfloat/e5-base-v2", help="It must pool by the mean, to length 1.")
    parser.add_argument("--peer", action="append", type=lambda text: text.split("=", 1), required=True, help=str(PEERS))
    parser.add_argument("--exports", type=Path, required=True, help="Where the peers' exports are kept.")
    parser.add_argument("--turns", type=int, default=4)
    parser.add_argument("--cpu-time", action="store_true", help="For one thread on a busy machine.")
    parser.add_argument("--serve", choices=PEERS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if "torch" not in dict(options.peer):
        parser.error("Give --peer torch=PYTHON, which is the default that all are compared with.")
    (serve_peer if options.serve else compare)(options)


if __name__ == "__main__":
    main()
