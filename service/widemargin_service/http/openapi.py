"""The OpenAPI document: Litestar's account of its own routes, and the prediction routes that stand in front of it."""

import re
from typing import Any

import msgspec
from litestar import Litestar

from widemargin_service.http import v1, v2
from widemargin_service.http.replies import Error

_REFERENCE = "#/components/schemas/{name}"
_V1, _V2 = (v1.router, v1.PredictRequest, v1.PredictResponse), (v2.router, v2.InferRequest, v2.InferResponse)
_PREDICTIONS = {
    "/predict": ("predictWithOnlyModel", *_V1),
    "/v1/models/{name}:predict": ("predict", *_V1),
    "/v1/models/{name}/versions/{version}:predict": ("predictWithVersion", *_V1),
    "/v2/models/{name}/infer": ("infer", *_V2),
    "/v2/models/{name}/versions/{version}/infer": ("inferWithVersion", *_V2),
}
_ERRORS = {
    "400": "The request is malformed, or its rows do not fit the model.",
    "401": "The API key is missing or wrong.",
    "404": "No such model or version is loaded.",
    "408": "The request took too long to arrive.",
    "413": "The request is past a limit on size, rows or nesting.",
    "415": "The body's compression is unknown.",
    "503": "The server is busy. Try again after Retry-After seconds.",
}
_VERSION_HEADERS = {
    "X-Model-Version": {"description": "The version that answered.", "schema": {"type": "string"}},
    "X-Model-Digest": {"description": "The start of its file's SHA-256.", "schema": {"type": "string"}},
}
_BINARY = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}


def _json(kind: type) -> dict[str, Any]:
    return {"application/json": {"schema": {"$ref": _REFERENCE.format(name=kind.__name__)}}}


def _errors(*statuses: str) -> dict[str, Any]:
    return {status: {"description": _ERRORS[status], "content": _json(Error)} for status in statuses}


def document(app: Litestar, has_key: bool) -> dict[str, Any]:
    spec: dict[str, Any] = app.openapi_schema.to_schema()
    for path, item in spec["paths"].items():
        responses = item["get"]["responses"]
        responses |= _errors("400", "404") if "{" in path else {}
        if has_key and item["get"].get("tags") != ["Probes"]:
            responses |= _errors("401")
            item["get"]["security"] = [{"key": []}]
    for path, (name, router, request, response) in _PREDICTIONS.items():
        binary = _BINARY if request is v2.InferRequest else {}
        answer = {"description": "The answer.", "headers": _VERSION_HEADERS, "content": _json(response) | binary}
        operation = {
            "operationId": name,
            "summary": "Predict",
            "tags": router.tags,
            "parameters": [
                {"name": parameter, "in": "path", "required": True, "schema": {"type": "string"}}
                for parameter in re.findall(r"{(\w+)}", path)
            ],
            "requestBody": {"required": True, "content": _json(request) | binary},
            "responses": {"200": answer, **_errors(*_ERRORS)},
            "security": [{"key": []}] if has_key else [],
        }
        spec["paths"][path] = {"post": operation}
    _, schemas = msgspec.json.schema_components([Error, *_V1[1:], *_V2[1:]], ref_template=_REFERENCE)
    spec["components"]["schemas"] |= schemas
    spec["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    return spec
