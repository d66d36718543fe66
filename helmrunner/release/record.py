"""One revision of a release, as Helm stores it."""

import base64
import gzip
import re
import zlib
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import orjson

from helmrunner.api.resources import Key, Object
from helmrunner.tools import limits

SECRET_PREFIX = "sh.helm.release.v1."
SECRET_TYPE = "helm.sh/release.v1"
OWNER_NAME_LABEL = "helmrunner.io/owner-name"
OWNER_NAMESPACE_LABEL = "helmrunner.io/owner-namespace"
SOURCE_REVISION_LABEL = "helmrunner.io/source-revision"
PINNED_LABEL = "helmrunner.io/pinned"
CHART_CONTENT_LABEL = "helmrunner.io/chart-content"
OWNER_UID_LABEL = "helmrunner.io/owner-uid"
MADE_AS_LABEL = "helmrunner.io/made-as"
POST_RENDER_LABEL = "helmrunner.io/post-render"
SECRET_PATHS_LABEL = "helmrunner.io/secret-paths"

DEPLOYED = "deployed"
SUPERSEDED = "superseded"
FAILED = "failed"
PENDING_UPGRADE = "pending-upgrade"
UNINSTALLING = "uninstalling"
UNINSTALLED = "uninstalled"

EPOCH = "1970-01-01T00:00:00Z"
_GZIP = 16 + zlib.MAX_WBITS
_REPLACED = "superseded by new release"
"""Helm's description of an uninstalled revision once the release is installed again."""
_FAILURE = re.compile(r'\w+ (".*?" )?failed|Release unlocked|Preparing upgrade|Initial install')


def revision_label(revision: str) -> str:
    """A source revision as a label value: `main@sha1:0123...` becomes `main_0123456789ab`."""
    short = re.sub(r"(?<!\w)\w++:([0-9a-f]{12})[0-9a-f]*$", r"\1", revision)
    return re.sub(r"[^-.\w]", "_", short, flags=re.ASCII)[-63:].strip("-._")


class CorruptRecord(ValueError):
    pass


class TooLarge(ValueError):
    pass


@dataclass(frozen=True)
class Record:
    body: dict[str, Any] = field(repr=False)
    """Helm's JSON, without the chart's files."""
    resource_version: str = ""
    owner: Key | None = None
    """The HelmRelease that the record was written for, if helmrunner ever wrote the release."""
    owner_uid: str = ""
    source_revision: str = ""
    pinned: bool = False
    """Whether a sync chose the commit that the chart was built from."""
    created: str = ""
    """The Secret's creation time."""
    made_as: str = ""
    """The revision that its labels were written for. Helm copies them to later ones."""
    post_render: str = ""
    """`digests.post_render_label` of the spec that it was made from."""
    chart_content: str = ""
    """The digest of its chart's files. Helm copies it to the revisions that it makes by itself."""
    secret_paths: str = ""
    """The label that `SecretPaths` reads."""

    @classmethod
    def from_secret(cls, secret: Object) -> "Record":
        body = decode(secret)
        body["chart"] = {"metadata": (body.get("chart") or {}).get("metadata") or {}}
        return cls.of(body, secret["metadata"])

    @classmethod
    def of(cls, body: dict[str, Any], metadata: Object) -> "Record":
        """Builds a record from a decoded body and the metadata of its Secret."""
        labels = metadata.get("labels") or {}
        return cls(
            body,
            resource_version=metadata.get("resourceVersion", ""),
            owner=owner_of(metadata),
            owner_uid=labels.get(OWNER_UID_LABEL, ""),
            source_revision=labels.get(SOURCE_REVISION_LABEL, ""),
            pinned=labels.get(PINNED_LABEL) == "true",
            created=metadata.get("creationTimestamp") or "",
            made_as=labels.get(MADE_AS_LABEL, ""),
            post_render=labels.get(POST_RENDER_LABEL, ""),
            chart_content=labels.get(CHART_CONTENT_LABEL, ""),
            secret_paths=labels.get(SECRET_PATHS_LABEL, ""),
        )

    @property
    def name(self) -> str:
        return str(self.body["name"])

    @property
    def namespace(self) -> str:
        return str(self.body.get("namespace", ""))

    @property
    def version(self) -> int:
        return int(self.body["version"])

    @property
    def info(self) -> dict[str, Any]:
        return dict(self.body["info"])

    @property
    def status(self) -> str:
        return str(self.body["info"].get("status", "unknown"))

    @property
    def chart(self) -> dict[str, Any]:
        return dict(self.body["chart"]["metadata"])

    @property
    def values(self) -> dict[str, Any]:
        return dict(self.body.get("config") or {})

    @property
    def manifest(self) -> str:
        return str(self.body.get("manifest", ""))

    @property
    def hooks(self) -> list[dict[str, Any]]:
        return list(self.body.get("hooks") or [])

    @property
    def server_side(self) -> bool:
        return self.body.get("apply_method") == "ssa"

    @property
    def succeeded(self) -> bool:
        """Whether the revision was ever deployed successfully.

        A failed rollback supersedes a failed revision, so then only the description tells.
        """
        if self.status != SUPERSEDED:
            return self.status == DEPLOYED
        return not self.was_uninstalled and not _FAILURE.match(self.info.get("description", ""))

    @property
    def is_rollback(self) -> bool:
        """Goes by Helm's description, because a rollback copies the labels of its target."""
        return str(self.info.get("description", "")).startswith("Rollback")

    @property
    def has_copied_labels(self) -> bool:
        """Whether plain Helm or Flux has carried our labels over from an earlier revision."""
        return self.made_as not in ("", str(self.version)) and not self.is_rollback

    @property
    def was_uninstalled(self) -> bool:
        return self.status == UNINSTALLED or self.info.get("description") == _REPLACED

    @property
    def started(self) -> str:
        """When its action began, by the earlier of Helm's time and the Secret's creation time.

        Helm's clock may be ahead, and a restored Secret is younger than its record.
        """
        times = (self.created, timestamp(self.info.get("last_deployed")))
        return min(filter(None, times), default=EPOCH)


def timestamp(text: str | None) -> str:
    """One of Helm's times as Kubernetes writes it, or empty if it is not set."""
    if not text or text.startswith("0001-"):
        return ""
    return datetime.fromisoformat(text).astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def is_pending(status: str) -> bool:
    return status.startswith("pending-")


def secret_name(release: str, version: int) -> str:
    return f"{SECRET_PREFIX}{release}.v{version}"


def version_in(secret_name: str) -> int:
    return int(secret_name.rpartition(".v")[2])


def owner_of(secret_metadata: dict[str, Any]) -> Key | None:
    labels = secret_metadata.get("labels") or {}
    key = Key(labels.get(OWNER_NAMESPACE_LABEL, ""), labels.get(OWNER_NAME_LABEL, ""))
    return key if key.name else None


def decode(secret: Object) -> dict[str, Any]:
    """A release Secret's whole JSON: gzipped, then base64 by Helm and again by Kubernetes."""
    try:
        packed = base64.b64decode(base64.b64decode(secret["data"]["release"]))
        # The limit is checked before a write, and a record grows a little after that check.
        body = orjson.loads(unpack(packed, limit=2 * limits.RELEASE_BYTES))
        if body["name"] and body["version"] > 0 and isinstance(body["info"], dict):
            return dict(body)
    except TooLarge as error:
        raise CorruptRecord(f"the Helm release in Secret {Key.of(secret)} {error}") from None
    except (KeyError, TypeError, ValueError, OSError, EOFError, zlib.error):
        pass
    raise CorruptRecord(f"Secret {Key.of(secret)} does not hold a readable Helm release")


def unpack(packed: bytes, *, limit: int) -> bytes:
    if packed[:2] != b"\x1f\x8b":
        return packed
    unpacker = zlib.decompressobj(_GZIP)
    content = unpacker.decompress(packed, limit + 1)
    if len(content) > limit:
        raise TooLarge(f"is larger than {limit // limits.MIB} MiB before compression")
    if not unpacker.eof:
        raise EOFError("the compressed record is cut short")
    return content


def encode(secret: Object, body: dict[str, Any]) -> Object:
    """The Secret with another body."""
    packed = base64.b64encode(gzip.compress(orjson.dumps(body), mtime=0))
    labels = {**secret["metadata"].get("labels", {}), "status": body["info"]["status"]}
    return {
        **secret,
        "metadata": {**secret["metadata"], "labels": labels},
        "data": {**secret["data"], "release": base64.b64encode(packed).decode()},
    }
