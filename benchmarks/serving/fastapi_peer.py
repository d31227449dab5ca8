"""FastAPI and onnxruntime with no metrics. Each ONNX file in the working folder is a model."""

from pathlib import Path

import numpy as np
import onnxruntime
from fastapi import FastAPI
from pydantic import BaseModel

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = options.inter_op_num_threads = 1
sessions = {path.stem: onnxruntime.InferenceSession(path, options) for path in Path().glob("*.onnx")}
app = FastAPI()


class Request(BaseModel):
    instances: list[list[float]]


class Response(BaseModel):
    predictions: list[int]


@app.post("/v1/models/{name}:predict")
async def predict(name: str, request: Request) -> Response:
    """Asynchronous, which spares it FastAPI's hop to a thread."""
    labels, _ = sessions[name].run(None, {"X": np.array(request.instances, np.float32)})
    return Response(predictions=labels.tolist())
