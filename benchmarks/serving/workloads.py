"""The served models, and requests to them in each protocol."""

import json
from typing import Any

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.preprocessing import scale

from benchmarks.cases import Split
from benchmarks.serving.load import Call


def small() -> Split:
    """scikit-learn's breast-cancer data, standardised. With it, the server's own cost is most of the total."""
    rows, target = load_breast_cancer(return_X_y=True)
    return Split(scale(rows), target, scale(rows), target)


def v1(name: str, rows: Any) -> Call:
    return Call(f"/v1/models/{name}:predict", json.dumps({"instances": rows.tolist()}).encode())


def v2(name: str, rows: Any) -> Call:
    tensor = {"name": "x", "shape": rows.shape, "datatype": "FP64", "data": rows.ravel().tolist()}
    return Call(f"/v2/models/{name}/infer", json.dumps({"inputs": [tensor]}).encode())


def v2_binary(name: str, rows: Any) -> Call:
    data = rows.astype(np.float32).tobytes()
    tensor = {"name": "x", "shape": rows.shape, "datatype": "FP32", "parameters": {"binary_data_size": len(data)}}
    head = json.dumps({"inputs": [tensor]}).encode()
    return Call(f"/v2/models/{name}/infer", head + data, {"Inference-Header-Content-Length": str(len(head))})


def labels(answer: dict[str, Any]) -> Any:
    return np.array(answer.get("predictions") or answer["outputs"][0]["data"])
