"""Checks of what the controller needs around it: programs, CRDs, rights, and no rival."""

import asyncio
import os
from collections.abc import Sequence
from pathlib import Path

from helmrunner.api import resources
from helmrunner.api.resources import Key, Resource
from helmrunner.api.sources import SOURCE_KINDS
from helmrunner.api.versions import Version
from helmrunner.controller import leadership
from helmrunner.controller.errors import StartError
from helmrunner.controller.settings import FLUX_NAMESPACE, Settings
from helmrunner.controller.sources import mode
from helmrunner.helm import process
from helmrunner.kube import errors, lease
from helmrunner.kube.client import KubeClient
from helmrunner.kube.discovery import Discovery
from helmrunner.operations.doctor.flux import Installation
from helmrunner.operations.doctor.report import Check

_PROGRAM_SECONDS = 20
_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
_RIGHTS: Sequence[tuple[Resource, str, str]] = (
    (resources.HELM_RELEASE, "", "get list watch patch"),
    (resources.HELM_RELEASE, "status", "patch"),
    (resources.HELM_CHART, "", "get list watch create patch delete"),
    (resources.OCI_REPOSITORY, "", "get list watch"),
    (resources.SECRET, "", "get list watch create update delete"),
    (resources.CONFIG_MAP, "", "get list watch"),
    (resources.SERVICE_ACCOUNT, "", "get impersonate"),
    (resources.EVENT, "", "create patch"),
)


async def programs(folder: Path) -> list[Check]:
    return [
        await _program(folder / "helm", "version", "--template", "{{ .Version }}"),
        await _program(folder / "kustomize", "version"),
    ]


async def _program(path: Path, *arguments: str) -> Check:
    environment = {"PATH": os.environ.get("PATH", os.defpath)}
    try:
        async with asyncio.timeout(_PROGRAM_SECONDS):
            finished = await process.run([path, *arguments], environment=environment)
    except (process.ProcessError, TimeoutError) as error:
        return Check(path.name, "problem", str(error) or f"{path} does not answer")
    if finished.returncode:
        said = finished.stderr.decode(errors="replace").strip()
        return Check(path.name, "problem", f"{path} exits with {finished.returncode}: {said}")
    printed = finished.stdout.decode(errors="replace").strip()
    return judge_helm(printed) if path.name == "helm" else Check(path.name, "ok", printed)


def judge_helm(printed: str) -> Check:
    try:
        version = Version.parse(printed)
    except ValueError as error:
        return Check("helm", "problem", f"cannot read its version: {error}")
    if version.major != 4:
        return Check("helm", "problem", f"{printed} cannot be used: helmrunner needs Helm 4")
    if version.numbers < (4, 2, 4):
        fault = "can drop a text's last newline before post-rendering; helmrunner works around it"
        return Check("helm", "note", f"{printed} {fault}")
    return Check("helm", "ok", printed)


async def crds(kube: KubeClient, *, external_artifact: bool) -> Check:
    wanted = [resources.HELM_RELEASE, *(model.resource for model in SOURCE_KINDS.values())]
    if not external_artifact:
        wanted.remove(resources.EXTERNAL_ARTIFACT)
    discovery, missing = Discovery(), []
    for resource in wanted:
        try:
            await discovery.resource(kube, resource.api_version, resource.kind)
        except errors.UnknownKind:
            missing.append(f"{resource.kind} {resource.version}")
    if not missing:
        return Check("CRDs", "ok", f"all {len(wanted)} kinds are served")
    remedy = "Upgrade Flux, or run: helmrunner crds | kubectl apply --server-side -f -"
    return Check("CRDs", "problem", f"not served: {', '.join(missing)}. {remedy}")


async def rights(kube: KubeClient, *, namespace: str, lease_namespace: str) -> Check:
    """Of whoever asks. What a chart's own objects need is not known here."""

    async def lacking(resource: Resource, subresource: str, verbs: str, where: str) -> str:
        denied = []
        for verb in verbs.split():
            attributes = {
                "group": resource.group,
                "resource": resource.plural,
                "subresource": subresource,
                "namespace": where,
                "verb": verb,
            }
            body = {"spec": {"resourceAttributes": attributes}}
            if not (await kube.request("POST", _REVIEWS, body=body))["status"]["allowed"]:
                denied.append(verb)
        return f"{', '.join(denied)} {resource.plural}/{subresource}".rstrip("/") if denied else ""

    answers = await asyncio.gather(
        *(lacking(*right, namespace) for right in _RIGHTS),
        lacking(resources.LEASE, "", "get list create update", lease_namespace),
    )
    if missing := "; ".join(filter(None, answers)):
        return Check("rights", "problem", f"a controller with your identity could not: {missing}")
    return Check("rights", "ok", "your identity has what the controller itself needs")


def installed(installations: Sequence[Installation]) -> list[Check]:
    if not installations:
        return [Check("Flux", "ok", "helm-controller is not installed; judging by default flags")]
    checks = []
    for each in installations:
        state = f"is scaled to {each.replicas}; judging by its flags"
        checks.append(Check("Flux", "note" if each.replicas else "ok", f"{each.key} {state}"))
        checks += [Check("flags", "problem", f"{each.key} has {why}") for why in each.refused]
    return checks


async def leases(kube: KubeClient, namespaces: Sequence[str]) -> list[Check]:
    held = []
    for namespace in dict.fromkeys([*namespaces, FLUX_NAMESPACE]):
        try:
            found = await kube.list(resources.LEASE, namespace)
        except errors.Forbidden as error:
            return [Check("Lease", "problem", f"cannot tell who holds it: {error}")]
        held += [
            f"{lease.holder(each)} holds {Key.of(each)}"
            for each in found
            if leadership.overlaps(leadership.lease_name(""), Key.of(each).name)
            and lease.is_current(each)
        ]
    checks = [Check("Lease", "note", f"{who}; stop it before you move") for who in held]
    return checks or [Check("Lease", "ok", "no controller holds it")]


async def sources(kube: KubeClient, settings: Settings) -> Check:
    try:
        choice = await mode.choose(kube, settings.sources, namespace=settings.runtime_namespace)
    except StartError as error:
        return Check("sources", "problem", str(error))
    return Check("sources", "ok", f"{'external' if choice.external else 'builtin'}: {choice.why}")
