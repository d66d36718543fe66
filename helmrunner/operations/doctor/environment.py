"""Checks of what the controller needs in the cluster: CRDs, sources, and no rival."""

from collections.abc import Sequence

from helmrunner.api import resources
from helmrunner.api.resources import Key, Resource
from helmrunner.api.sources import SOURCE_KINDS
from helmrunner.controller.errors import StartError
from helmrunner.controller.runtime import leadership
from helmrunner.controller.settings import FLUX_NAMESPACE, Settings
from helmrunner.controller.sources import mode
from helmrunner.kube import errors, lease
from helmrunner.kube.client import KubeClient
from helmrunner.kube.discovery import Discovery
from helmrunner.operations.doctor.installations import Installation
from helmrunner.operations.doctor.report import EnvironmentCheck, Level


async def is_served(kube: KubeClient, resource: Resource) -> bool:
    try:
        await Discovery().resource(kube, resource.api_version, resource.kind)
    except errors.UnknownKind:
        return False
    return True


async def crds(kube: KubeClient, *, external_artifact: bool) -> EnvironmentCheck:
    wanted = [resources.HELM_RELEASE, *(model.resource for model in SOURCE_KINDS.values())]
    if not external_artifact:
        wanted.remove(resources.EXTERNAL_ARTIFACT)
    missing = [f"{each.kind} {each.version}" for each in wanted if not await is_served(kube, each)]
    if not missing:
        return EnvironmentCheck("CRDs", "ok", f"all {len(wanted)} kinds are served")
    remedy = "Upgrade Flux, or run: helmrunner crds | kubectl apply --server-side -f -"
    return EnvironmentCheck("CRDs", "problem", f"not served: {', '.join(missing)}. {remedy}")


def projects(*, served: bool) -> EnvironmentCheck:
    if served:
        return EnvironmentCheck("projects", "ok", "ReleaseProject is served")
    message = "ReleaseProject is not served, so no project applies. The chart installs its CRD"
    return EnvironmentCheck("projects", "note", message)


def installed(flux: Sequence[Installation], ours: Sequence[Installation]) -> list[EnvironmentCheck]:
    judging = "" if ours else f"; judging by {'its' if flux else 'default'} flags"
    checks = (
        []
        if flux
        else [EnvironmentCheck("Flux", "ok", f"helm-controller is not installed{judging}")]
    )
    for each in flux:
        state = f"{each.key} is scaled to {each.replicas}{judging}"
        checks.append(EnvironmentCheck("Flux", "note" if each.replicas else "ok", state))
    for each in ours:
        state = f"{each.key} has {each.ready_replicas} of {each.replicas} Pods ready"
        level: Level = "ok" if each.ready_replicas else "problem" if each.replicas else "note"
        checks.append(EnvironmentCheck("helmrunner", level, f"{state}; judging by its flags"))
        checks += [
            EnvironmentCheck(
                "Flux", "problem", f"{rival.key} and {each.key} can act on the same releases: {why}"
            )
            for rival in flux
            if (why := _why_both_act(rival, each))
        ]
    for each in ours or flux:
        checks += [
            EnvironmentCheck("flags", "problem", f"{each.key} has {why}") for why in each.refused
        ]
    return checks


def _why_both_act(flux: Installation, ours: Installation) -> str | None:
    """helmrunner stands by for a rival whose Lease it sees."""
    names = [leadership.lease_name(each.settings.watch_label_selector) for each in (flux, ours)]
    watched = {each.settings.watch_namespace for each in (flux, ours)} - {""}
    if not (flux.replicas and ours.replicas and leadership.overlaps(*names)) or len(watched) > 1:
        return None
    if not flux.settings.enable_leader_election:
        return "helm-controller holds no Lease. Scale it to zero"
    if flux.key.namespace not in (ours.key.namespace, FLUX_NAMESPACE):
        return f"helmrunner does not look for a Lease in {flux.key.namespace}. Install it there"
    return None


async def leases(
    kube: KubeClient, namespaces: Sequence[str], ours: Sequence[Installation] = ()
) -> list[EnvironmentCheck]:
    checks = []
    for namespace in dict.fromkeys([*namespaces, FLUX_NAMESPACE]):
        try:
            found = await kube.list(resources.LEASE, namespace)
        except errors.Forbidden as error:
            return [EnvironmentCheck("Lease", "problem", f"cannot tell who holds it: {error}")]
        # A holder goes by its Pod's name.
        our_pods = tuple(f"{each.key.name}-" for each in ours if each.key.namespace == namespace)
        for each in filter(lease.is_current, found):
            if leadership.overlaps(leadership.lease_name(""), Key.of(each).name):
                held = f"{lease.holder(each)} holds {Key.of(each)}"
                if lease.holder(each).startswith(our_pods):
                    checks.append(EnvironmentCheck("Lease", "ok", held))
                else:
                    checks.append(
                        EnvironmentCheck("Lease", "note", f"{held}; stop it before you move")
                    )
    return checks or [EnvironmentCheck("Lease", "ok", "no controller holds it")]


async def sources(kube: KubeClient, settings: Settings) -> tuple[EnvironmentCheck, bool]:
    """Also whether they are external."""
    try:
        choice = await mode.choose(kube, settings.sources, namespace=settings.runtime_namespace)
    except StartError as error:
        return EnvironmentCheck("sources", "problem", str(error)), False
    said = f"{'external' if choice.external else 'builtin'}: {choice.why}"
    return EnvironmentCheck("sources", "ok", said), choice.external
