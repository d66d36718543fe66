"""The chart of a `sync --chart`, and the Secrets that carry it to the controller.

They are Secrets because a chart's values, or a folder's manifests, may hold credentials.
"""

import base64
import hashlib
import re
from collections.abc import Iterable
from typing import Annotated, Self

from pydantic import Field

from helmrunner.api.base import Model
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import SECRET, Object
from helmrunner.release import record

SECRET_TYPE = "helmrunner.io/local-chart"
AFTER = "helmrunner.io/after-request"
"""The release's newest request when the Secret was written. The Secret's own is yet to follow."""

_PART_BYTES = 2**20
_MAX_PARTS = 8
MAX_BYTES = _MAX_PARTS * _PART_BYTES
_ENTRY = "chart"
_REVISION = re.compile(r"local-[0-9a-f]{12}")


class LocalChart(Model):
    """Names the Secrets of one chart archive, in the HelmRelease's namespace."""

    id: Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]
    """That of the request which brought it."""
    digest: Annotated[str, Field(pattern=r"^sha256:[0-9a-f]{64}$")]
    parts: Annotated[int, Field(ge=1, le=_MAX_PARTS)]

    @classmethod
    def of(cls, archive: bytes, request_id: str) -> Self:
        return cls(id=request_id, digest=digest_of(archive), parts=-(-len(archive) // _PART_BYTES))

    @property
    def revision(self) -> str:
        return revision_of(self.digest)

    @property
    def secret_names(self) -> list[str]:
        return [f"helmrunner.chart.{self.id}.{number}" for number in range(self.parts)]


def digest_of(archive: bytes) -> str:
    return f"sha256:{hashlib.sha256(archive).hexdigest()}"


def revision_of(digest: str) -> str:
    """What stands for the source's revision. A commit's label differs: it has `_` or no prefix."""
    return f"local-{digest.partition(':')[2][:12]}"


def is_origin_of(stored: record.Record) -> bool:
    """Whether the revision was made from local files. A rollback keeps the labels that say so."""
    return stored.pinned and bool(_REVISION.fullmatch(stored.source_revision))


def secrets(chart: LocalChart, archive: bytes, release: HelmRelease, *, after: str) -> list[Object]:
    """The Secrets, which the garbage collector deletes with the HelmRelease."""
    resource, own = release.resource, release.metadata
    owner = {"apiVersion": resource.api_version, "kind": resource.kind}
    metadata = {
        "namespace": own.namespace,
        "labels": {record.OWNER_NAME_LABEL: own.name},
        "annotations": {AFTER: after},
        "ownerReferences": [owner | {"name": own.name, "uid": own.uid}],
    }
    parts = (archive[at : at + _PART_BYTES] for at in range(0, len(archive), _PART_BYTES))
    return [
        {
            "apiVersion": SECRET.api_version,
            "kind": SECRET.kind,
            "metadata": metadata | {"name": name},
            "type": SECRET_TYPE,
            "immutable": True,
            "data": {_ENTRY: base64.b64encode(part).decode()},
        }
        for name, part in zip(chart.secret_names, parts, strict=True)
    ]


def archive_in(found: Iterable[Object]) -> bytes:
    return b"".join(base64.b64decode((each.get("data") or {}).get(_ENTRY, "")) for each in found)
