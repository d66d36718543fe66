"""Whether an identity has the rights that the controller itself needs."""

import asyncio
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
    gates, account = settings.feature_gates, settings.default_service_account
    rights = [Right(resources.HELM_CHART, f"{_WATCH} create patch delete", namespace)]
    rights += [Right(each, f"{_WATCH} patch", namespace) for each in _FETCHED]
    if not external:
        for each in (*_FETCHED, resources.HELM_CHART):
            rights.append(Right(each, "patch", namespace, "status"))
    if gates.external_artifact:
        rights.append(Right(resources.EXTERNAL_ARTIFACT, _WATCH, namespace))
    reading = "get" if gates.disable_config_watchers else _WATCH
    # With a default account, Helm's records are always written as a tenant.
    storing = "" if account else "list create update delete"
    rights += [
        Right(resources.HELM_RELEASE, f"{_WATCH} patch", namespace),
        Right(resources.HELM_RELEASE, "patch", namespace, "status"),
        Right(resources.EVENT, "create patch", namespace),
        Right(resources.CONFIG_MAP, reading, namespace),
        Right(resources.SECRET, f"{reading} {storing}", namespace),
        Right(resources.SERVICE_ACCOUNT, "get impersonate", namespace, name=account),
        Right(resources.LEASE, "get list create update", settings.runtime_namespace),
    ]
    if settings.sources == "auto":
        rights.append(Right(resources.DEPLOYMENT, "list"))
    if projects:
        rights += [Right(resources.RELEASE_PROJECT, _WATCH), Right(resources.NAMESPACE, _WATCH)]
    return rights


async def check(
    kube: KubeClient, rights: list[Right], *, account: Key | None = None
) -> EnvironmentCheck:
    """Checks the rights of a ServiceAccount, or else of the caller."""
    who = f"ServiceAccount {account}" if account else "your identity"
    reviews = (_lacking(kube, right, _subject(account) if account else None) for right in rights)
    answers = await asyncio.gather(*reviews, return_exceptions=True)
    for answer in answers:
        if isinstance(answer, errors.Forbidden):
            return note("rights", f"cannot check those of {who}: {answer}")
        if isinstance(answer, BaseException):
            raise answer
    if missing := "; ".join(str(answer) for answer in answers if answer):
        return problem("rights", f"a controller with {who} could not: {missing}")
    return ok("rights", f"{who} has what the controller itself needs")


async def _lacking(kube: KubeClient, right: Right, subject: Object | None) -> str:
    verbs, resource = dict.fromkeys(right.verbs.split()), right.resource
    asked = {"group": resource.group, "resource": resource.plural, "subresource": right.subresource}
    asked |= {"namespace": right.namespace, "name": right.name}
    denied = [verb for verb in verbs if not await allows(kube, asked | {"verb": verb}, subject)]
    what = f"{resource.plural}/{right.subresource}".rstrip("/")
    return f"{', '.join(denied)} {what}" if denied else ""


def _subject(account: Key) -> Object:
    accounts = "system:serviceaccounts"
    groups = [accounts, f"{accounts}:{account.namespace}", "system:authenticated"]
    return {"user": f"system:serviceaccount:{account.namespace}:{account.name}", "groups": groups}
