"""Time Acclimate and its peers in turn on real text, and print the ratios. Run nothing else meanwhile.

    cd benchmarks && python -m speed DATA

DATA is the folder of shifts. Each comparison first checks that both sides compute the same thing.
"""

import argparse
import warnings
from collections.abc import Iterator
from pathlib import Path

import torch
import transformers

from acclimate._fitting.validation import DEFAULT_BACKBONE
from acclimate._training.devices import pick_device
from speed.epochs import epoch_rows
from speed.growth import growth_line
from speed.serving import serving_rows
from speed.steps import msp_da_rows, mwr_rows
from speed.timing import matmul_rate
from speed.workload import SHIFTS, Workload

PARTS = ("mwr", "msp-da", "epoch", "serving", "growth")


def measure(workload: Workload, options: argparse.Namespace) -> Iterator[str]:
    for task in options.tasks if "mwr" in options.parts else ():
        for tuning in ("adapters",) if task == "events" else ("adapters", "full"):
            yield from mwr_rows(workload, task, tuning)
    for task in options.tasks if "msp-da" in options.parts else ():
        yield from msp_da_rows(workload, task)
    for tuning in ("adapters", "full") if "epoch" in options.parts else ():
        yield from epoch_rows(workload, tuning, options.rows)
    if "serving" in options.parts:
        yield from serving_rows(workload, options.rows)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--backbone", default=DEFAULT_BACKBONE, help="a BERT, such as google-bert/bert-base-uncased")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--tasks", nargs="+", choices=SHIFTS, default=list(SHIFTS), help="for the steps")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--steps", type=int, default=3, help="in a round")
    parser.add_argument("--rows", type=int, default=320, help="in an epoch, and texts to predict for")
    parser.add_argument("--device")
    options = parser.parse_args(arguments)
    workload = Workload(options.data, options.backbone, pick_device(options.device), options.rounds, options.steps)
    torch.manual_seed(0)
    rate, threads = matmul_rate(workload.device) / 1e9, torch.get_num_threads()
    print(f"{options.backbone} on {workload.device}, {threads} threads, {rate:.0f} GFLOP/s in float32.\n")
    print("| Work | Against | Seconds | The peer's | Time ratio (range) | Times faster | Note |\n" + "|---" * 7 + "|")
    for row in measure(workload, options):
        print(row, flush=True)
    for method in ("source-only", "msp-da") if "growth" in options.parts else ():
        print(f"\n{growth_line(workload, method, options.rows)}", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    main()
