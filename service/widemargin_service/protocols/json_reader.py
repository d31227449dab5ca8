"""JSON request bodies, as typed messages."""

import json
import re
import secrets
from collections.abc import Callable
from contextlib import suppress
from difflib import get_close_matches
from inspect import get_annotations
from typing import Any

import msgspec
import numpy as np

from widemargin.errors import InputError
from widemargin.kernels.matrix import Doubles
from widemargin.text import shown
from widemargin_service.errors import TooLargeError
from widemargin_service.inference.version import Version
from widemargin_service.protocols.number_lists import read_numbers
from widemargin_service.settings import Settings

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_DEPTH_CHANGE = np.array([(byte in b"[{") - (byte in b"]}") for byte in range(256)], np.int8)
_MOST_CONTAINERS_PER_ROW = 8
_SHORT_BYTES = 4096
_IGNORED_KEYS = "id", "parameters", "params", "signature_name"  # Clients send these routinely.
# msgspec decodes the rest of a message with this list in place of the rows. Letting it skip them, as `msgspec.Raw`,
# reads them twice: requests of 256 rows × 30 numbers then run at 2,790 a second, and this way at 3,980.
_PLACEHOLDER = [secrets.randbits(62)]
_PLACEHOLDER_TEXT = msgspec.json.encode(_PLACEHOLDER)


class JsonReader[Message]:
    def __init__(
        self, kind: type[Message], key: bytes, values: Callable[[Message], Any], nan_is_null: bool = False
    ) -> None:
        """`key` matches the name of the list that holds the rows, and `values` finds that list in a message."""
        self._known_keys = {*_IGNORED_KEYS, *get_annotations(kind)}
        self._kind, self._values = kind, values
        self._find_list = re.compile(rb'"(?:%s)"\s*:\s*(?=\[)' % key).search
        self._constants = {"NaN": None if nan_is_null else np.nan, "Infinity": np.inf, "-Infinity": -np.inf}

    def read(self, text: bytes, version: Version, settings: Settings) -> tuple[Message, Doubles | None]:
        """The message and, if its rows are many plain numbers, an array that takes the place of its list."""
        if len(text) > _SHORT_BYTES and (found := self._find_list(text, 0, _SHORT_BYTES)):
            width = version.model.inputs.schema.width
            if version.model.inputs.takes_numbers and (numbers := read_numbers(text, found.end(), width)):
                array, end = numbers
                with suppress(InputError):  # It is raised again below, with its true line and column.
                    message = self._read(text[: found.end()] + _PLACEHOLDER_TEXT + text[end:], settings)
                    if self._values(message) == _PLACEHOLDER:  # Otherwise the key was some other object's.
                        return message, array
        return self._read(text, settings), None

    def _read(self, text: bytes, settings: Settings) -> Message:
        if len(text) > _SHORT_BYTES or text.count(b"[") + text.count(b"{") > settings.max_nesting:
            _check_nesting(text, settings)
        try:
            document = self._parsed(text)
            message = msgspec.convert(document, self._kind)
        except msgspec.ValidationError as error:
            raise InputError(f"the body does not fit the protocol: {error}") from None
        except (ValueError, RecursionError) as error:
            raise InputError(f"the body is not valid JSON: {error}") from None
        if "outputs" not in document and not self._known_keys.issuperset(document):
            keys = {key.lower(): key for key in document}
            if close := get_close_matches("outputs", keys, 1, cutoff=0.8):
                raise InputError(f"the body has the unknown key {shown(keys[close[0]])}; did you mean 'outputs'?")
        return message

    def _parsed(self, text: bytes) -> Any:
        """Python's parser gives a fault's line and column, and lets NaN through to where its row can be named."""
        try:
            return msgspec.json.decode(text)
        except msgspec.DecodeError, UnicodeDecodeError, RecursionError:
            document = json.loads(text, parse_constant=self._constants.get)
            msgspec.json.encode(document)  # Refuses half a surrogate pair.
            return document


def _check_nesting(text: bytes, settings: Settings) -> None:
    """Refuse before decoding, which takes some thirty times the memory of a body that is all brackets."""
    unescaped = text.replace(b"\\\\", b"").replace(b'\\"', b"") if b"\\" in text else text
    marks = np.frombuffer(unescaped.translate(None, _NOT_STRUCTURE), np.uint8)
    changes = _DEPTH_CHANGE[marks] * ~np.logical_xor.accumulate(marks == ord('"'))
    depth, count = changes.cumsum(dtype=np.int32).max(initial=0), np.count_nonzero(changes > 0)
    if depth > settings.max_nesting:
        raise TooLargeError(f"the JSON is nested {depth} deep, and the limit is {settings.max_nesting}")
    if count > _MOST_CONTAINERS_PER_ROW * settings.max_rows + _SHORT_BYTES:
        raise TooLargeError(f"the JSON has {count} arrays and objects, far past the limit of {settings.max_rows} rows")
