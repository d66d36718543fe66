"""Whether an identity has the rights that the controller itself needs."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass

from helmrunner.api import resources
from helmrunner.api.resources import Key, Object, Resource
from helmrunner.controller.settings import Settings
from helmrunner.kube import errors
from helmrunner.kube.access_review import allows
from helmrunner.kube.client import KubeClient
from helmrunner.operations.doctor.report import EnvironmentCheck, note, ok, problem

_WATCH = "get list watch"
_FETCHED = (
    resources.BUCKET,
    resources.GIT_REPOSITORY,
    resources.HELM_REPOSITORY,
    resources.OCI_REPOSITORY,
)


@dataclass(frozen=True)
class Right:
    resource: Resource
    verbs: str
    namespace: str = ""
    subresource: str = ""
    name: str = ""


def needed(settings: Settings, *, namespace: str, external: bool, projects: bool) -> list[Right]:
    """The controller's own rights. Those that a chart's objects need are not included."""
    rights = [
        *_of_sources(settings, namespace, external=external),
        *_of_releases(settings, namespace),
        Right(resources.LEASE, "get list create update", settings.runtime_namespace),
    ]
    if settings.sources == "auto":
        rights.append(Right(resources.DEPLOYMENT, "list"))
    if projects:
        rights += [Right(resources.RELEASE_PROJECT, _WATCH), Right(resources.NAMESPACE, _WATCH)]
    return rights


def _of_releases(settings: Settings, namespace: str) -> Iterator[Right]:
    yield Right(resources.HELM_RELEASE, f"{_WATCH} patch", namespace)
    yield Right(resources.HELM_RELEASE, "patch", namespace, "status")
    yield Right(resources.EVENT, "create patch", namespace)
    reading = "get" if settings.feature_gates.disable_config_watchers else _WATCH
    yield Right(resources.CONFIG_MAP, reading, namespace)
    account = settings.default_service_account
    # With a default account, Helm's records are always written as a tenant.
    storing = "" if account else "list create update delete"
    yield Right(resources.SECRET, f"{reading} {storing}", namespace)
    yield Right(resources.SERVICE_ACCOUNT, "get impersonate", namespace, name=account)


def _of_sources(settings: Settings, namespace: str, *, external: bool) -> Iterator[Right]:
    yield Right(resources.HELM_CHART, f"{_WATCH} create patch delete", namespace)
    for resource in _FETCHED:
        yield Right(resource, f"{_WATCH} patch", namespace)
    if not external:
        for resource in (*_FETCHED, resources.HELM_CHART):
            yield Right(resource, "patch", namespace, "status")
    if settings.feature_gates.external_artifact:
        yield Right(resources.EXTERNAL_ARTIFACT, _WATCH, namespace)


async def check(
    kube: KubeClient, rights: list[Right], *, account: Key | None = None
) -> EnvironmentCheck:
    """Checks the rights of a ServiceAccount, or else of the caller."""
    who = f"ServiceAccount {account}" if account else "your identity"
    reviews = (_lacking(kube, right, account) for right in rights)
    answers = await asyncio.gather(*reviews, return_exceptions=True)
    for answer in answers:
        if isinstance(answer, errors.Forbidden):
            return note("rights", f"cannot check those of {who}: {answer}")
        if isinstance(answer, BaseException):
            raise answer
    if missing := "; ".join(str(answer) for answer in answers if answer):
        return problem("rights", f"a controller with {who} could not: {missing}")
    return ok("rights", f"{who} has what the controller itself needs")


async def _lacking(kube: KubeClient, right: Right, account: Key | None) -> str:
    verbs = dict.fromkeys(right.verbs.split())
    resource, subject = right.resource, _subject(account) if account else None
    asked = {"group": resource.group, "resource": resource.plural, "subresource": right.subresource}
    asked |= {"namespace": right.namespace, "name": right.name}
    denied = [verb for verb in verbs if not await allows(kube, asked | {"verb": verb}, subject)]
    what = f"{resource.plural}/{right.subresource}".rstrip("/")
    return f"{', '.join(denied)} {what}" if denied else ""


def _subject(account: Key) -> Object:
    accounts = "system:serviceaccounts"
    groups = [accounts, f"{accounts}:{account.namespace}", "system:authenticated"]
    return {"user": f"system:serviceaccount:{account.namespace}:{account.name}", "groups": groups}
