"""Keeping the libraries' reports and progress bars out of an export."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from logging import ERROR, NullHandler, getLogger

from transformers.utils import logging


@contextmanager
def quietly() -> Iterator[None]:
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


@contextmanager
def without_exporter_notes() -> Iterator[None]:
    """On every run, PyTorch's exporter logs that torchvision is absent, and warns of its own use of `LeafSpec`."""
    logger = getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*LeafSpec", FutureWarning)
            yield
    finally:
        logger.setLevel(level)


@contextmanager
def without_quantiser_notes() -> Iterator[None]:
    """onnxruntime's quantiser logs to the root logger, which would set that up for the user's whole program."""
    root, handler = getLogger(), NullHandler()
    root.addHandler(handler)
    try:
        yield
    finally:
        root.removeHandler(handler)
