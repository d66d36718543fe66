"""A Secret's `stringData`, which the server moves into `data` and never returns.

Neither way of applying removes a key from a field that is not stored, so we write `data` instead.
"""

import base64

from helmrunner.api.resources import Object


def is_secret(obj: Object) -> bool:
    return (obj.get("apiVersion"), obj.get("kind")) == ("v1", "Secret")


def folded(obj: Object) -> Object:
    """A Secret with `stringData` in `data`. Any other object is returned as it is."""
    if not is_secret(obj) or "stringData" not in obj:
        return obj
    texts, data = obj["stringData"] or {}, obj.get("data") or {}
    if not isinstance(texts, dict) or not isinstance(data, dict):
        return obj
    if not all(text is None or isinstance(text, str) for text in texts.values()):
        return obj  # The server will say what is wrong with it.
    encoded = {k: base64.b64encode((text or "").encode()).decode() for k, text in texts.items()}
    rest = {name: value for name, value in obj.items() if name != "stringData"}
    return rest | {"data": data | encoded} if encoded else rest


def folded_ownership(owned: Object) -> Object:
    """A Secret's `fieldsV1` with the keys of `stringData` moved to `data`."""
    if "f:stringData" not in owned:
        return owned
    keys: Object = {name: {} for name in owned["f:stringData"] if name != "."}
    rest = {name: below for name, below in owned.items() if name != "f:stringData"}
    return rest | {"f:data": owned.get("f:data", {}) | keys} if keys else rest


def keys(secret: Object) -> set[str]:
    parts = (secret.get("data"), secret.get("stringData"))
    return {key for part in parts if isinstance(part, dict) for key in part}
