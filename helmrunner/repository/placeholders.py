"""What stands in for a secret that the files do not show: a decrypted copy, or a placeholder.

A placeholder ends in a digest of the ciphertext, so a diff shows where a changed secret goes.
"""

import hashlib
import json
import re
from collections.abc import Iterable
from typing import Any

from helmrunner.api.resources import SECRET, Key, Object
from helmrunner.files.read import entries_of
from helmrunner.formats import yaml
from helmrunner.release.objects import fields
from helmrunner.release.objects.manifest import ObjectId, as_map
from helmrunner.release.values import leaves
from helmrunner.sources.manifests.documents import has_ciphertext

PATTERN = re.compile(r"placeholder-[a-z0-9-]*[0-9a-f]{6}\b")
"""A placeholder is a valid host name and label, since a variable may become either."""

_OF_TYPE = {"int": 0, "float": 0.0, "bool": False}
GENERATOR_SUFFIX = re.compile(r"-[245-9bcdfghkmt]{10}$")
_MAKERS = {
    ("external-secrets.io", "ExternalSecret"): ("target", "name"),
    ("bitnami.com", "SealedSecret"): ("template", "metadata", "name"),
    ("cert-manager.io", "Certificate"): ("secretName",),
    ("onepassword.com", "OnePasswordItem"): ("secretName",),
    ("k8s.bitwarden.com", "BitwardenSecret"): ("secretName",),
    ("secrets.hashicorp.com", "VaultStaticSecret"): ("destination", "name"),
    ("secrets.hashicorp.com", "VaultDynamicSecret"): ("destination", "name"),
    ("secrets.infisical.com", "InfisicalSecret"): ("managedSecretReference", "secretName"),
    ("secrets.doppler.com", "DopplerSecret"): ("managedSecret", "name"),
}
"""The kinds from which an operator makes a Secret, and the field of the spec that names it."""


def of(name: str, content: object) -> str:
    words = "-".join(re.findall("[a-z0-9]+", name.lower()))[:24].strip("-")
    return f"placeholder-{words or 'value'}-{digest([name, content])[:6]}"


def as_values(text: str) -> str:
    """An entry that is read as a values file. A bare placeholder becomes a comment in it."""
    return f"# {text}\n" if PATTERN.fullmatch(text) else text


def among(value: object) -> list[str]:
    return PATTERN.findall(json.dumps(value))


def digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def without_sops(obj: Object) -> Object:
    """The object without SOPS' own fields, which a new recipient changes too."""
    return {name: value for name, value in obj.items() if name != "sops"}


def filled(obj: Object) -> Object:
    """An encrypted object, with a placeholder for each encrypted value."""
    obj = without_sops(obj)
    if obj["kind"] != SECRET.kind:
        return dict(_filled(obj, ""))
    entries = {k: _entry(k, v) for k, v in entries_of(obj).items() if not k.startswith("sops_")}
    return dict(_filled(_without_data(obj), "")) | {"stringData": entries}


def with_copy(obj: Object, copy: Object) -> tuple[Object, set[str]]:
    """An encrypted object with the values of its decrypted copy, and those that need a mask."""
    if obj["kind"] == SECRET.kind:
        data = {name: copy[name] for name in ("data", "stringData") if name in copy}
        return dict(_filled(_without_data(without_sops(obj)), "")) | data, set()
    taken: set[str] = set()
    return dict(_filled(without_sops(obj), "", copy, taken)), taken


def copy_of(obj: Object, copies: Iterable[Object], prefix: str, suffix: str) -> Object | None:
    """The decrypted copy of a built object. A copy has the name and namespace of its file."""
    id_ = ObjectId.of(obj)
    written = GENERATOR_SUFFIX.sub("", id_.name).removeprefix(prefix).removesuffix(suffix)
    named = [
        (other.namespace != id_.namespace, copy)
        for copy, other in ((copy, ObjectId.of(copy)) for copy in copies)
        if (other.group, other.kind) == (id_.group, id_.kind)
        and other.name in (id_.name, written)
        and (other.namespace in ("", id_.namespace) or not id_.namespace)
    ]
    return min(named, key=lambda each: each[0])[1] if named else None


def made_by(obj: Object) -> Key | None:
    """The Secret that an operator makes from this object."""
    id_ = ObjectId.of(obj)
    if (path := _MAKERS.get((id_.group, id_.kind))) is None:
        return None
    name = fields.get(obj, ("spec", *path))
    return Key(id_.namespace, name if isinstance(name, str) else id_.name)


def recipe(maker: Object | None, key: str | None = None) -> object:
    """What decides the value of one key of the Secret that an operator makes, or of all."""
    spec = {n: v for n, v in as_map((maker or {}).get("spec")).items() if "refresh" not in n}
    if key is None:
        return spec
    listed = spec.pop("data", None)
    own = [e for e in listed if as_map(e).get("secretKey") == key] if type(listed) is list else []
    return as_map(spec.get("encryptedData")).get(key) or [own, spec]


def _without_data(secret: Object) -> Object:
    return {name: value for name, value in secret.items() if name not in ("data", "stringData")}


def _entry(key: str, text: str) -> str:
    """An entry of a Secret. A generator's encrypted YAML file keeps its structure."""
    if not has_ciphertext(text):
        return text
    try:
        content = yaml.load(text)
    except yaml.YAMLError:
        content = None
    if isinstance(content, dict) and "sops" in content:
        return yaml.dump(_filled(without_sops(content), key))
    return of(key, text)


def _filled(value: Any, name: str, copy: Any = fields.ABSENT, taken: set[str] | None = None) -> Any:
    if isinstance(value, dict):
        return {k: _filled(v, k, fields.get(copy, (k,)), taken) for k, v in value.items()}
    if isinstance(value, list):
        return [_filled(v, name, fields.get(copy, (str(n),)), taken) for n, v in enumerate(value)]
    if not (isinstance(value, str) and has_ciphertext(value)):
        return value
    if copy is not fields.ABSENT and taken is not None:
        taken.update(leaves(copy))
        return copy
    return _OF_TYPE.get(value.rpartition("type:")[2].rstrip("]"), of(name, value))
