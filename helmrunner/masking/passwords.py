"""Which of a release's values, and which of its Secrets' data, are credentials.

Both also hold user names, hosts and settings. Masking those would garble a cause or a manifest.
"""

import base64
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any
from urllib import parse

from helmrunner.api.resources import Object
from helmrunner.masking.search import MIN_SECRET_LENGTH, Strings
from helmrunner.release.objects import manifest
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.release.values import leaves, strings_in

_LONG = 12
_CREDENTIAL_KEY = re.compile(r"(?i)pass|pwd|secret|token|salt|cookie|credential|auth$|key$|pin$")
_PLAIN_KEY = re.compile(r"(?i)(user|name|host|port|database|db|namespace|region|bucket|type)$")
_PLAIN_VALUE = re.compile(r"[a-z0-9._:-]+")
_SHORT_SETTING = re.compile(r".{,7}|[A-Z]?[a-z]+|[a-z0-9]*([-._:/][a-z0-9]+)+")
_SWITCHES = frozenset({"true", "false", "null", "none", "enabled", "disabled"})
_ADDRESS = re.compile(r"(?:[a-z]+://)?([a-z0-9.-]+?)(?:\.svc(?:\.cluster\.local)?)?(?::\d+)?/?")
_IN_URL = re.compile(r"://[^\s:/@]{,256}:([^\s@]{1,256}(?:@[^\s@/,\"']{,256}){,4})@")
_IN_FILE = re.compile(
    r"""(?i)(?:pass(?:word|wd|phrase)?|pwd|secret|token|(?:api|secret|access)[-_]?key)"""
    r"""["']?[ \t]*[:=][ \t]*(?:"([^"\n]+)"|'([^'\n]+)'|([^\s"',;&]+))"""
)
_PRIVATE_KEY = re.compile(r"PRIVATE KEY-----([A-Za-z0-9+/=\s]+)-----END")
_PLACEHOLDERS = ("${", "$(", "$__", "{{")

# Values name far more things than a Secret does (existingSecret, topologyKey, tokenPath), so
# only the end of a key counts there.
_CREDENTIAL_VALUE_KEY = re.compile(
    r"(?:pass(?:word|wd|phrase|code)|(?<!by)(?<!com)pass|pwd|secret|token|salt|credential|dsn"
    r"|auth(?:orization)?|webhookurl|licen[sc]e|(?<![a-z])(?:pw|pin)|keybase|erlangcookie"
    r"|(?:api|app|access|secret|private|encryption|signing|master|licen[sc]e|shared|client"
    r"|account|auth|session|admin|ssh|tls)key)s?(?:hash|base64|b64|data|value)?\d*$"
)
_REFERENCE_KEY = re.compile(r"^existing|(?:pull|tls|cert|from|ca)secrets?$")
_PUBLIC_KEY = re.compile(r"(?:name|image|tag|digest|checksum|sha\d*|version|id|class|kind|type)$")
_KNOWN_TOKEN = re.compile(
    r"\b(?:gh[pousr]_|github_pat_|glpat-|xox[abprs]-|[rs]k_(?:live|test)_|sk-|hvs\.|eyJ|AKIA)"
    r"[\w.-]{16,}|(?<=Bearer )[\w.~+/=-]{8,}"
)
_RANDOM = re.compile(r"[A-Za-z0-9+/_=!#$%&*@^~-]{12,512}")
_FLAG = re.compile(r"--?[a-z][a-z0-9._-]*")
_WORDS = re.compile(r"[A-Z]?[a-z]{3,}|[A-Z]{4,}")


def of(objects: Sequence[Object], others: Iterable[Object] = ()) -> frozenset[str]:
    """The passwords in the Secrets among a release's `objects`, and `others` that it read."""
    entries = (entry for obj in (*objects, *others) for entry in _entries(obj))
    found = (text for key, value in entries for text in _candidates(key, value.strip()))
    return without_public((text for text in found if len(text) >= MIN_SECRET_LENGTH), objects)


def data_of(objects: Iterable[Object]) -> Iterator[tuple[str, bool]]:
    """Every value of the Secrets, each with whether it is a plain name such as a user or host."""
    return ((value, _is_name(key, value)) for obj in objects for key, value in _entries(obj))


def in_values(value: Any, path: str = "", key: str = "") -> Iterator[tuple[str, str]]:
    """Path and text of each value, or part of one, whose key or look suggests a credential."""
    if isinstance(value, dict):
        variable = value.get("name") if isinstance(value.get("name"), str) else ""
        for name, item in value.items():
            # The value of an environment variable goes by the variable's name.
            meaning = (variable or key) if name == "value" else name
            if _normalized(key) in ("passwords", "tokens", "apikeys", "stringdata"):
                meaning = name if _PLAIN_KEY.search(name) else "password"
            yield from in_values(item, f"{path}.{name}" if path else name, meaning)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            flag = value[index - 1] if index and _is_flag(value[index - 1]) else ""
            meaning = flag if flag and _names_credential(flag) and not _is_flag(item) else key
            yield from in_values(item, f"{path}[{index}]", meaning)
    elif _names_credential(key):
        yield from ((path, text) for text in leaves(value) if not _is_setting(text))
    elif isinstance(value, str):
        whole = _is_random(value) and not _PUBLIC_KEY.search(_normalized(key))
        parts = [value] if whole else [*_embedded(value), *_KNOWN_TOKEN.findall(value)]
        yield from ((path, text) for text in parts if len(text) >= MIN_SECRET_LENGTH)


def without_public(texts: Iterable[str], objects: Sequence[Object]) -> frozenset[str]:
    """Drops texts that the objects show anyway: masking `postgres` in an image would reveal it."""
    found = {text for text in texts if text.lower() not in _SWITCHES}
    if not found or not objects:
        return frozenset(found)
    names = {name for id_ in map(ObjectId.of, objects) for name in (id_.name, id_.namespace)} - {""}
    if words := Strings(t for t in found if len(t) < _LONG and t.isalpha() and t.islower()):
        structure = "\n".join({*names, *_structure(list(objects))})
        found -= {word for _, _, word in words.find(structure)}
    return frozenset(text for text in found if not _is_address(text, names))


def _entries(obj: Object) -> Iterator[tuple[str, str]]:
    for each in manifest.flatten([obj]):
        if manifest.is_secret(ObjectId.of(each)):
            yield from strings_in(each.get("stringData"))
            for key, encoded in strings_in(each.get("data")):
                try:
                    yield key, base64.b64decode(encoded).decode()
                except ValueError:
                    yield key, encoded  # Binary data, as from `randBytes`, appears in base64.


def _candidates(key: str, value: str) -> Iterator[str]:
    if "\n" not in value and not _is_name(key, value):
        is_setting = len(value) < _LONG and _SHORT_SETTING.fullmatch(value)
        if _CREDENTIAL_KEY.search(key) or not is_setting:
            yield value
    yield from _embedded(value)


def _embedded(value: str) -> Iterator[str]:
    inner = [text for found in _IN_URL.findall(value) for text in (found, parse.unquote(found))]
    inner += ["".join(groups) for groups in _IN_FILE.findall(value)]
    for text in inner:
        if not text.startswith(_PLACEHOLDERS) and text.lower() not in _SWITCHES:
            yield text
    for body in _PRIVATE_KEY.findall(value):
        yield from (line for line in body.split() if len(line) >= _LONG)


def _is_name(key: str, value: str) -> bool:
    return bool(_PLAIN_KEY.search(key) and _PLAIN_VALUE.fullmatch(value.strip()))


def _normalized(key: str) -> str:
    return re.sub(r"[-_. ]", "", key[-64:]).lower()


def _names_credential(key: str) -> bool:
    plain = _normalized(key)
    return bool(_CREDENTIAL_VALUE_KEY.search(plain)) and not _REFERENCE_KEY.search(plain)


def _is_flag(item: Any) -> bool:
    return isinstance(item, str) and bool(_FLAG.fullmatch(item))


def _is_setting(text: str) -> bool:
    """Whether it is a switch, a variable or a path, which a key such as `token` may hold too."""
    is_path = text.startswith("/") and not _is_random(text)
    return is_path or text.lower() in _SWITCHES or text.startswith(_PLACEHOLDERS)


def _is_random(text: str) -> bool:
    """Whether it mixes cases and digits with few words, unlike a digest, a path or `IfNeeded2`."""
    if not _RANDOM.fullmatch(text) or text.islower() or text.isupper():
        return False
    in_words = sum(map(len, _WORDS.findall(text)))
    mixed = any(map(str.isdigit, text)) and any(map(str.isalpha, text))
    return mixed and in_words < len(text) * 0.6


def _is_address(text: str, names: set[str]) -> bool:
    address = _ADDRESS.fullmatch(text) if len(text) <= 300 else None
    return bool(address and address[1].partition(".")[0] in names)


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
