"""Which alignment path a stage takes."""

from functools import partial

from acclimate._distributed import ONE_PROCESS
from acclimate._encoders.batch import Batch
from acclimate._encoders.network import Network
from acclimate._meta import PATHS, Parts, choose_path
from acclimate._methods.settings import setting
from acclimate._methods.stage import Context

_PROBE_ROWS = 3


def alignment_setting(*without: str) -> str:
    choices = ("fast", *(path for path in PATHS if path not in without))
    return setting("fast", "alignment path; fast: the quickest that fits", choices=choices)


def loss_parts(network: Network, batch: Batch) -> Parts:
    """Each unit's loss as a term."""
    return [partial(network.losses, chunk) for chunk in batch.chunks]


def pick_path(context: Context, asked: str, *, shared_rows: bool = False) -> str:
    """`shared_rows` says that some terms are not a single row's own, which the layer-wise path needs."""
    if asked == "reference":
        return asked
    shortest = sorted(context.rows["source"], key=lambda row: row.length)[:_PROBE_ROWS]
    probe = context.network.collate(shortest, ONE_PROCESS)
    usable = ["layerwise", "forward"] if probe.rows_are_units and not shared_rows else ["forward"]
    return choose_path(context.network, loss_parts(context.network, probe), [asked] if asked in usable else usable)
