"""Which of a Secret's data must be masked wherever else a chart has put it.

Secrets also hold user names, hosts and ports. Masking those would garble a manifest.
"""

import base64
import contextlib
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from helmrunner.api.resources import Object
from helmrunner.compare import desired
from helmrunner.release import manifest, redaction
from helmrunner.release.manifest import ObjectId

_LONG = 12
_CREDENTIAL_KEY = re.compile(r"(?i)pass|pwd|secret|token|salt|cookie|credential|auth$|key$|pin$")
_PLAIN_KEY = re.compile(r"(?i)(user|name|host|port|database|db|namespace|region|bucket|type)$")
_PLAIN_VALUE = re.compile(r"[a-z0-9._:-]+")
_SHORT_SETTING = re.compile(r".{,7}|[A-Z]?[a-z]+|[a-z0-9]*([-._:/][a-z0-9]+)+")
_SWITCHES = frozenset({"true", "false", "null", "none", "enabled", "disabled"})
_ADDRESS = re.compile(r"(?:[a-z]+://)?([a-z0-9.-]+?)(?:\.svc(?:\.cluster\.local)?)?(?::\d+)?/?")
_IN_URL = re.compile(r"://[^\s:/@]*:([^\s@]+)@")
_IN_FILE = re.compile(
    r"""(?i)(?:pass(?:word|wd|phrase)?|pwd|secret|token|(?:api|secret|access)[-_]?key)"""
    r"""["']?[ \t]*[:=][ \t]*(?:"([^"\n]+)"|'([^'\n]+)'|([^\s"',;&]+))"""
)
_PRIVATE_KEY = re.compile(r"PRIVATE KEY-----([A-Za-z0-9+/=\s]+)-----END")


def of(objects: Sequence[Object], others: Iterable[Object] = ()) -> frozenset[str]:
    """Those in the Secrets among a release's `objects`, and among `others` that it has read."""
    found = {
        text
        for obj in (*objects, *others)
        for key, value in _entries(obj)
        for text in _candidates(key, value.strip())
        if len(text) >= redaction.MIN_SECRET_LENGTH and text.lower() not in _SWITCHES
    }
    if not found:
        return frozenset()
    names = "\n".join(f"{id_.name}\n{id_.namespace}" for id_ in map(ObjectId.of, objects))
    words = "\n".join({names, *_structure(list(objects))})
    return frozenset(text for text in found if not _is_public(text, names, words))


def _entries(obj: Object) -> Iterator[tuple[str, str]]:
    for each in manifest.flatten([obj]):
        if desired.is_secret(ObjectId.of(each)):
            yield from redaction.strings_in(each.get("stringData"))
            for key, encoded in redaction.strings_in(each.get("data")):
                with contextlib.suppress(ValueError):
                    yield key, base64.b64decode(encoded).decode()


def _candidates(key: str, value: str) -> Iterator[str]:
    if "\n" not in value and _is_password(key, value):
        yield value
    inner = _IN_URL.findall(value) + ["".join(groups) for groups in _IN_FILE.findall(value)]
    yield from (text for text in inner if not text.startswith(("${", "$(", "$__", "{{")))
    for body in _PRIVATE_KEY.findall(value):
        yield from (line for line in body.split() if len(line) >= _LONG)


def _is_password(key: str, value: str) -> bool:
    if _PLAIN_KEY.search(key) and _PLAIN_VALUE.fullmatch(value):
        return False
    if _CREDENTIAL_KEY.search(key) or len(value) >= _LONG:
        return True
    return not _SHORT_SETTING.fullmatch(value)


def _is_public(text: str, names: str, words: str) -> bool:
    """Masking `postgres` in an image's name would only tell that it is the password."""
    if len(text) < _LONG and text.isalpha() and text.islower() and text in words:
        return True
    address = _ADDRESS.fullmatch(text)
    return bool(address and address[1].partition(".")[0] in names.split("\n"))


def _structure(value: Any) -> Iterator[str]:
    """Field names, and the values that name something."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield str(key)
            if isinstance(item, str) and key in ("name", "image"):
                yield item
            yield from _structure(item)
    elif isinstance(value, list):
        for item in value:
            yield from _structure(item)
