"""The command that serves a model over HTTP."""

import socket
from contextlib import suppress
from importlib.util import find_spec
from typing import Annotated

from typer import Option

from acclimate._api import fit as api
from acclimate._cli.flags import Device, Engine, Folder
from acclimate._errors import InputError
from acclimate._terminal import say
from acclimate._training.stopping import Terminated


def serve(
    folder: Folder,
    host: Annotated[
        str, Option(help="The address to listen on. There is no authentication.", metavar="ADDRESS")
    ] = "127.0.0.1",
    port: Annotated[int, Option(help="0 takes any free port.", min=0, max=65535, metavar="N")] = 8000,
    device: Device = None,
    engine: Engine = "auto",
) -> None:
    """Serve a model: POST /predict takes {"inputs": [...]}, and GET /health says that it is up."""
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise InputError('Serving needs FastAPI and uvicorn. Run pip install ".[serve]" in Acclimate\'s checkout.')
    import uvicorn

    from acclimate._api.server import build_app

    # Bound first, so that a port which is taken is refused before the model loads.
    with socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        app = build_app(api.load(folder, device=device, engine=engine))
        say(f"Serving {folder} on port {listener.getsockname()[1]} of {host}.")
        with suppress(Terminated, KeyboardInterrupt):  # uvicorn answers the open requests, and then raises the signal.
            uvicorn.Server(uvicorn.Config(app, access_log=False, log_level="warning")).run([listener])
