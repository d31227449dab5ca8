"""As `fastapi_peer`, but it also takes rows by name and gives probabilities."""

from typing import Any

import numpy as np
from fastapi import FastAPI
from pydantic import BaseModel

from benchmarks.serving.fastapi_peer import sessions

app = FastAPI()
_TYPES = {"tensor(float)": np.float32, "tensor(string)": object}
_INPUTS = {name: {node.name: _TYPES[node.type] for node in session.get_inputs()} for name, session in sessions.items()}


class Request(BaseModel):
    instances: list[Any]
    outputs: list[str] = []


class Response(BaseModel):
    predictions: list[int]
    probabilities: list[list[float]] | None


@app.post("/v1/models/{name}:predict")
async def predict(name: str, request: Request) -> Response:
    rows = request.instances
    if isinstance(rows[0], dict):
        feeds = {key: np.array([row[key] for row in rows], dtype)[:, None] for key, dtype in _INPUTS[name].items()}
    else:
        feeds = {"X": np.array(rows, np.float32)}
    labels, shares = sessions[name].run(None, feeds)
    return Response(predictions=labels.tolist(), probabilities=shares.tolist() if request.outputs else None)
