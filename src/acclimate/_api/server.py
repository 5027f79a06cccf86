"""A model behind HTTP. Requests that arrive while it is busy are predicted together."""

import asyncio
import json
import warnings
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import islice
from typing import Any, NamedTuple

from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse

from acclimate._api.model import Model
from acclimate._data.parts import Entry
from acclimate._errors import AcclimateWarning, InputError
from acclimate._runtime.examples import Prediction

MOST_BYTES, MOST_INPUTS = 4 * 2**20, 1000  # Of one request.
_MOST_WAITING = 256  # Requests.


class _Work(NamedTuple):
    entries: list[Entry]
    done: asyncio.Future[list[Prediction]]

    @property
    def has_pairs(self) -> bool:
        """A user's own classifier reads texts or pairs, but not both at once."""
        return any(entry.example.text_pair is not None for entry in self.entries)


async def _read_inputs(request: Request) -> list[Any]:
    length = request.headers.get("content-length", "")
    if not length.isdecimal():
        raise HTTPException(411, "Send a Content-Length header.")
    if int(length) > MOST_BYTES:
        raise HTTPException(413, f"A request may have at most {MOST_BYTES:,} bytes, and this has {int(length):,}.")
    try:
        body = json.loads(await request.body())
    except (ValueError, RecursionError) as error:
        raise HTTPException(400, f"The body is not JSON: {error}") from None
    if not (isinstance(body, dict) and isinstance(inputs := body.get("inputs"), list)):
        raise HTTPException(422, 'The body must be {"inputs": [...]}, with a list of texts, pairs of texts or rows.')
    if len(inputs) > MOST_INPUTS:
        raise HTTPException(413, f"A request may have at most {MOST_INPUTS:,} inputs, and this has {len(inputs):,}.")
    return inputs


async def _predict_forever(model: Model, queue: asyncio.Queue[_Work]) -> None:
    def predict(batch: list[_Work]) -> list[Prediction]:
        return [result.prediction for result in model._stream(entry for work in batch for entry in work.entries)]

    while True:
        waiting = [await queue.get(), *(queue.get_nowait() for _ in range(queue.qsize()))]
        for batch in filter(None, ([work for work in waiting if work.has_pairs == pairs] for pairs in (False, True))):
            try:
                found = iter(await asyncio.to_thread(predict, batch))
            except Exception as error:  # It ends these requests, and not the server.
                for work in batch:
                    work.done.set_exception(error)
            else:
                for work in batch:
                    work.done.set_result(list(islice(found, len(work.entries))))


def build_app(model: Model) -> FastAPI:
    queue = asyncio.Queue[_Work](_MOST_WAITING)

    @asynccontextmanager
    async def running(app: FastAPI) -> AsyncIterator[None]:
        with warnings.catch_warnings(action="ignore", category=AcclimateWarning):  # They may quote a text.
            worker = asyncio.create_task(_predict_forever(model, queue))
            yield
            worker.cancel()

    app = FastAPI(lifespan=running, openapi_url=None)

    @app.get("/health")
    async def health() -> JSONResponse:
        return JSONResponse({"status": "ok", "task": model.task, "labels": model.labels})

    @app.post("/predict")
    async def predict(request: Request) -> JSONResponse:
        inputs, done = await _read_inputs(request), asyncio.get_running_loop().create_future()
        try:
            queue.put_nowait(_Work(list(model._entries(inputs, None)) if inputs else [], done))
            return JSONResponse({"predictions": await asyncio.shield(done)})
        except InputError as error:
            raise HTTPException(422, str(error).encode(errors="backslashreplace").decode()) from None
        except asyncio.QueueFull:
            raise HTTPException(503, f"{_MOST_WAITING} requests are waiting. Try again later.") from None

    return app
