"""What a protocol gives the HTTP layer, and the parts that protocols share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from litestar import HttpMethod, route
from litestar.handlers import HTTPRouteHandler
from numpy.typing import NDArray

from widemargin.model.outputs import OUTPUTS, Prediction, RequestedOutputs, requested_outputs
from widemargin_service.inference.request import InferenceRequest
from widemargin_service.inference.version import Version
from widemargin_service.settings import Settings

type Headers = tuple[tuple[bytes, bytes], ...]
type Reply = tuple[bytes, Headers]

# KServe's client reads an error only if the type is exactly this, with no charset.
JSON: Headers = ((b"content-type", b"application/json"),)

_ALIASES = {"predictions": "predict", "output-0": "predict", "predict_proba": "probabilities"}
"""V1's, KServe's and MLServer's names for outputs."""

get = partial(route, http_method=[HttpMethod.GET, HttpMethod.HEAD])
"""Litestar's `get` does not answer HEAD, which load balancers send."""


@dataclass(frozen=True)
class Protocol:
    name: str
    routes: Mapping[str, str]
    """Prediction paths and their OpenAPI operation ids. One may hold `{name}` and `{version}`, and end in a verb."""
    decode: Callable[[bytes, dict[bytes, bytes], Version, Settings], InferenceRequest]
    """Takes the whole, decompressed body and the headers. It and `encode` may run on any thread."""
    encode: Callable[[Prediction, InferenceRequest, Version], Reply]
    message_types: Callable[[], tuple[type, type]]
    """The JSON request and response, for the OpenAPI document."""
    other_media_types: Sequence[str] = ()
    handlers: Sequence[HTTPRouteHandler] = ()
    """Its other routes. They may take `registry` or `service`, and need the API key unless `opt` has `probe`."""


def outputs_named(names: Iterable[str], version: Version) -> RequestedOutputs:
    """`predict` and `classes` need no computing, so they are not in the table of outputs."""
    always = ("predict", "classes") if version.model.decision.classes else ("predict",)
    own_names = (_ALIASES.get(name, name) for name in names)
    return requested_outputs(version.model, (name for name in own_names if name not in always))


def arrays_named(names: Iterable[str], prediction: Prediction, version: Version) -> dict[str, NDArray[Any]]:
    """The outputs under the names that the caller gave them."""
    arrays = named_arrays(prediction, version)
    return {name: arrays[_ALIASES.get(name, name)] for name in names}


def named_arrays(prediction: Prediction, version: Version) -> dict[str, NDArray[Any]]:
    arrays = {"predict": prediction.predictions}
    for name, array in prediction.outputs.items():
        if OUTPUTS[name].is_public:
            arrays[name] = array
    if version.model.decision.classes:
        arrays["classes"] = version.model.classes
    return arrays
