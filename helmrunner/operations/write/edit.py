"""Creates and updates one HelmRelease that was sent as JSON."""

from dataclasses import dataclass, field

import orjson
import pydantic

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import HELM_RELEASE, Key, Object
from helmrunner.errors import InputError
from helmrunner.files import validate
from helmrunner.formats import durations
from helmrunner.kube.client import KubeClient
from helmrunner.operations.read import listing
from helmrunner.operations.write import apply
from helmrunner.operations.write.apply import ApplyAction
from helmrunner.operations.write.requests import OperationRefused, retry_write
from helmrunner.release import annotations, requests
from helmrunner.release.objects import manifest
from helmrunner.sources.manifests.documents import Document
from helmrunner.sources.manifests.errors import ManifestError

_TYPE = {"apiVersion": HELM_RELEASE.api_version, "kind": HELM_RELEASE.kind}


@dataclass(frozen=True)
class Edit:
    action: ApplyAction
    obj: Object = field(repr=False)
    """The object as the API server stored it, or would store it."""


def validated(body: Object) -> Object:
    """The body without the fields that the server or the controller writes. Raises InputError."""
    if any(body.get(name, value) != value for name, value in _TYPE.items()):
        raise InputError(f"the body must be a {HELM_RELEASE.kind} of {HELM_RELEASE.api_version}")
    for name in ("name", "namespace"):
        if not manifest.metadata_of(body).get(name):
            raise InputError(f"metadata.{name} is missing")
    document = Document(body | _TYPE, "", 0)
    try:
        orjson.dumps(body)
        obj = validate.checked(document)
        HelmRelease.parse(obj)  # That check accepts a `${...}` placeholder for any type.
        (obj,) = apply.in_order([obj])
        annotations.check(release := HelmRelease.parse(obj))
    except orjson.JSONEncodeError as error:
        raise InputError(f"the body cannot be stored: {error}") from None
    except ManifestError as error:
        raise InputError(str(error).removeprefix(f"{document.place}: ")) from None
    except pydantic.ValidationError as error:
        raise InputError(listing.validation_message(error)) from None
    except annotations.InvalidAnnotation as error:
        raise InputError(str(error)) from None
    _check_durations(release)
    return obj


def _check_durations(release: HelmRelease) -> None:
    """Refuses durations that match the schema's pattern, but that a controller cannot parse."""
    spec = release.spec
    given = {"interval": spec.interval, "timeout": spec.timeout}
    given["chart.spec.interval"] = spec.chart.spec.interval if spec.chart else ""
    for name, text in given.items():
        try:
            durations.parse(text or "0")
        except ValueError as error:
            raise InputError(f"spec.{name}: {error}") from None


def editable(obj: Object) -> Object:
    """A live object as `validated` would leave it, and with its generation."""
    (plain,) = apply.in_order([obj])
    kept = ("namespace", "name", "generation", "creationTimestamp", "labels", "annotations")
    metadata = {name: plain["metadata"][name] for name in kept if plain["metadata"].get(name)}
    return _TYPE | {"metadata": metadata, "spec": plain.get("spec", {})}


def is_repeated(wanted: Object, live: Object) -> bool:
    """Whether `live` is what creating `wanted` gives. Others may have added to its metadata."""
    given, found = HelmRelease.parse(wanted), HelmRelease.parse(live)
    return (
        given.spec.dump() == found.spec.dump()
        and given.metadata.labels.items() <= found.metadata.labels.items()
        and given.metadata.annotations.items() <= found.metadata.annotations.items()
    )


async def create(kube: KubeClient, wanted: Object, *, dry_run: bool) -> Edit:
    """Raises Conflict if it exists."""
    query = {"fieldManager": requests.MANAGER, "dryRun": "All" if dry_run else None}
    path = HELM_RELEASE.path(Key.of(wanted).namespace)
    return Edit("created", await kube.request("POST", path, query=query, body=wanted))


async def update(
    kube: KubeClient, wanted: Object, *, generation: int | None = None, dry_run: bool
) -> Edit:
    key = Key.of(wanted)

    async def write() -> Edit:
        live = await listing.find_object(kube, key)
        refuse_deleted(live)
        if generation not in (None, now := live["metadata"]["generation"]):
            problem = f"{key} has changed: it is at generation {now}, not {generation}"
            raise OperationRefused(problem)
        obj = _merged(wanted, live)
        written = await kube.replace(HELM_RELEASE, obj, manager=requests.MANAGER, dry_run=dry_run)
        return Edit("unchanged" if editable(written) == editable(live) else "configured", written)

    return await retry_write(key, write)


def refuse_deleted(live: Object) -> None:
    if live["metadata"].get("deletionTimestamp"):
        raise OperationRefused(f"{Key.of(live)} is being deleted")


def _merged(wanted: Object, live: Object) -> Object:
    metadata = live["metadata"] | wanted["metadata"]
    present = manifest.annotations_of(live)
    one_time = {name: present[name] for name in present if name in apply.ONE_TIME_ANNOTATIONS}
    metadata["annotations"] = metadata.get("annotations", {}) | one_time
    return live | {"metadata": metadata, "spec": wanted["spec"]}
