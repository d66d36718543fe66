"""The digests in a HelmRelease's status. They equal Flux's, so either controller can take over."""

import contextlib
import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

from helmrunner.api import kustomize
from helmrunner.api.helmrelease import HelmRelease, HelmReleaseSpec
from helmrunner.formats import go_json

ALGORITHMS = ("sha256", "sha384", "sha512", "sha1")

# Helm 3 writes an unset time as "", Go's default is the year 1, and Flux omits both.
_ZERO_TIME = "0001-01-01T00:00:00Z"
_TIMES = {"first_deployed", "last_deployed", "deleted", "started_at", "completed_at"}

# The fields of each Go struct, in order. A starred string is written even when empty.
_INFO = "first_deployed last_deployed deleted description status notes resources"
_CHART = (
    "name home sources version description keywords maintainers icon apiVersion condition tags"
    " appVersion deprecated annotations kubeVersion dependencies type"
)
_HOOK = "name kind path manifest events last_run weight delete_policies output_log_policies"
_POST_RENDERER = "kustomize"
_COMMON_METADATA = "annotations labels"
# Fields that hold a struct, or a list of them.
_NESTED = {
    "maintainers": "name email url",
    "dependencies": "name* version repository* condition tags enabled import-values alias",
    "last_run": "started_at completed_at phase*",
    "kustomize": "patches images",
    "patches": "patch* target",
    "target": "group version kind namespace name annotationSelector labelSelector",
    "images": "name* newName newTag digest",
}


def values_digest(values: Mapping[str, Any] | None, algorithm: str = "sha256") -> str:
    """The config digest. Numbers count as 64-bit floats, as they are in a Helm record."""
    from helmrunner.formats import go_yaml  # Its patterns are slow to compile, for `get`.

    return _digest(go_yaml.encode(values) if values else b"", algorithm)


def values_digest_for(release: HelmRelease, values: Mapping[str, Any]) -> str:
    """The config digest by the controller's algorithm, which the release's status shows."""
    algorithm = "sha256"
    with contextlib.suppress(ValueError):
        algorithm = algorithm_of(release.status.last_attempted_config_digest)
    return values_digest(values, algorithm)


def record_digest(record: dict[str, Any], oci_digest: str = "", algorithm: str = "sha256") -> str:
    """The digest of a decoded Helm release Secret. Running its tests does not change it."""
    hooks = [
        _struct(hook | {"last_run": hook.get("last_run") or {}}, _HOOK)
        for hook in record.get("hooks") or ()
        if "test" not in (hook.get("events") or ())
    ]
    observation = go_json.Struct(
        name=record.get("name") or "",
        version=record.get("version") or 0,
        info=_struct(record.get("info") or {}, _INFO),
        chartMetadata=_struct((record.get("chart") or {}).get("metadata") or {}, _CHART),
        config=record.get("config") or None,
        manifest=record.get("manifest") or "",
        hooks=hooks or None,
        namespace=record.get("namespace") or "",
    )
    if oci_digest:
        observation["ociDigest"] = oci_digest
    return _digest(go_json.encode(observation), algorithm)


def post_renderers_digest(post_renderers: Sequence[kustomize.PostRenderer] | None) -> str:
    """The digest of `postRenderers`. It is empty for an absent field, but not an empty list."""
    if post_renderers is None:
        return ""
    structs = [_struct(renderer.dump(), _POST_RENDERER) for renderer in post_renderers]
    return _digest(go_json.encode(structs), "sha256")


def common_metadata_digest(common_metadata: kustomize.CommonMetadata | None) -> str:
    if common_metadata is None:
        return ""
    return _digest(go_json.encode(_struct(common_metadata.dump(), _COMMON_METADATA)), "sha256")


def post_render_label(spec: HelmReleaseSpec) -> str:
    """One digest of `postRenderers` and `commonMetadata`, short enough for a label."""
    both = post_renderers_digest(spec.post_renderers), common_metadata_digest(spec.common_metadata)
    return hashlib.sha256(",".join(both).encode()).hexdigest()[:32] if any(both) else "none"


def algorithm_of(digest: str) -> str:
    """The algorithm to verify a stored digest with. ValueError if it is not one of ours."""
    algorithm, _, encoded = digest.partition(":")
    if not encoded:
        raise ValueError(f"digest {digest!r} is not of the form algorithm:hex")
    return _supported(algorithm)


def _supported(algorithm: str) -> str:
    if algorithm not in ALGORITHMS:
        raise ValueError(f"digest algorithm {algorithm!r} is not one of {', '.join(ALGORITHMS)}")
    return algorithm


def _digest(data: bytes, algorithm: str) -> str:
    return f"{algorithm}:{hashlib.new(_supported(algorithm), data).hexdigest()}"


def _struct(source: Mapping[str, Any], fields: str) -> go_json.Struct:
    struct = go_json.Struct()
    for field in fields.split():
        name = field.removesuffix("*")
        value = source.get(name)
        if name in _NESTED and isinstance(value, Mapping):
            struct[name] = _struct(value, _NESTED[name])
        elif name in _NESTED and value:
            struct[name] = [
                None if item is None else _struct(item, _NESTED[name]) for item in value
            ]
        elif field != name or (value and not (name in _TIMES and value == _ZERO_TIME)):
            struct[name] = value or ""
    return struct
