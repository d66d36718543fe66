"""Reads the release Secret that Helm sends, in JSON or in protobuf."""

import base64
import re

import orjson

from helmrunner.api.resources import Object


def secret_in(body: bytes, name: str) -> Object:
    """The Secret in a request's body. From protobuf, it has only the record and the status."""
    if body.startswith(b"{"):
        return dict(orjson.loads(body))
    return {
        "metadata": {"name": name, "labels": {"status": status_in(body)}},
        "data": {"release": base64.b64encode(_entry(body, b"release")).decode()},
    }


def status_in(body: bytes) -> str:
    if body.startswith(b"{"):
        return str(orjson.loads(body)["metadata"].get("labels", {}).get("status", ""))
    return _entry(body, b"status").decode()


def _entry(body: bytes, key: bytes) -> bytes:
    """A map entry's value. The last match counts, as a label before the data may share its key."""
    pattern = rb"\n\x%02x%s\x12([\x80-\xff]{0,4}[\x00-\x7f])" % (len(key), key)
    value = b""
    for found in re.finditer(pattern, body):
        size = sum((byte & 0x7F) << (7 * place) for place, byte in enumerate(found[1]))
        value = body[found.end() : found.end() + size]
    return value
