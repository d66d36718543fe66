"""Checks what the controller needs in the cluster: CRDs, sources, and no other controller."""

import re
from collections.abc import Sequence

from helmrunner.api import resources
from helmrunner.api.resources import Key, Resource
from helmrunner.api.sources import SOURCE_KINDS
from helmrunner.controller.errors import StartError
from helmrunner.controller.runtime import leadership
from helmrunner.controller.settings import FLUX_NAMESPACE, Settings
from helmrunner.controller.sources import mode, readers
from helmrunner.kube import errors, lease
from helmrunner.kube.client import KubeClient
from helmrunner.kube.discovery import Discovery
from helmrunner.operations.doctor.installations import Installation
from helmrunner.operations.doctor.report import EnvironmentCheck, note, ok, problem

_DECIDING = re.compile(
    "--(default-(kubeconfig-)?service-account|no-cross-namespace-refs|insecure-kubeconfig-"
    "|feature-gates=(AllowDNSLookups|ExternalArtifact|ObjectLevelWorkloadIdentity|UseHelm3Def))"
)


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
        return ok("CRDs", f"all {len(wanted)} kinds are served")
    remedy = "Upgrade Flux, or run: helmrunner crds | kubectl apply --server-side -f -"
    return problem("CRDs", f"not served: {', '.join(missing)}. {remedy}")


def projects(*, served: bool) -> EnvironmentCheck:
    if served:
        return ok("projects", "ReleaseProject is served")
    message = "ReleaseProject is not served, so no project applies. The chart installs its CRD"
    return note("projects", message)


def installed(flux: Sequence[Installation], ours: Sequence[Installation]) -> list[EnvironmentCheck]:
    basis = "" if ours else f"; going by {'its' if flux else 'default'} flags"
    checks = [] if flux else [ok("Flux", f"helm-controller is not installed{basis}")]
    for each in flux:
        level = note if each.replicas else ok
        checks.append(level("Flux", f"{each.key} is scaled to {each.replicas}{basis}"))
    for each in ours:
        state = f"{each.key} has {each.ready_replicas} of {each.replicas} Pods ready"
        level = ok if each.ready_replicas else problem if each.replicas else note
        checks.append(level("helmrunner", f"{state}; going by its flags"))
        for other in flux:
            if why := _why_both_act(other, each):
                message = f"{other.key} and {each.key} can act on the same releases: {why}"
                checks.append(problem("Flux", message))
            if lacking := " ".join(_not_carried_over(other, each)):
                checks.append(note("flags", f"{other.key} has {lacking}, and {each.key} has not"))
    for each in ours or flux:
        checks += [problem("flags", f"{each.key} has {why}") for why in each.refused]
    return checks


def _not_carried_over(flux: Installation, ours: Installation) -> list[str]:
    """Flux's flags that decide what is released or as whom, and that the same shard lacks."""
    if flux.settings.watch_label_selector != ours.settings.watch_label_selector:
        return []
    own = {flag.removesuffix("=true") for flag in ours.flags}
    deciding = (flag for flag in flux.flags if _DECIDING.match(flag))
    return [f for f in deciding if f.removesuffix("=true") not in own and not f.endswith("=false")]


def _why_both_act(flux: Installation, ours: Installation) -> str | None:
    """Why both would act. helmrunner stands by only for a controller whose Lease it sees."""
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
            return [problem("Lease", f"cannot tell who holds it: {error}")]
        # A Lease's holder is named after its Pod.
        our_pods = tuple(f"{each.key.name}-" for each in ours if each.key.namespace == namespace)
        for each in filter(lease.is_current, found):
            if leadership.overlaps(leadership.lease_name(""), Key.of(each).name):
                held = f"{lease.holder(each)} holds {Key.of(each)}"
                is_ours = lease.holder(each).startswith(our_pods)
                warning = note("Lease", f"{held}; stop it before you move")
                checks.append(ok("Lease", held) if is_ours else warning)
    return checks or [ok("Lease", "no controller holds it")]


async def sources(kube: KubeClient, settings: Settings) -> tuple[EnvironmentCheck, bool]:
    """Checks who fetches the sources. Also returns whether that is Flux's source-controller."""
    try:
        choice = await mode.choose(kube, settings.sources, namespace=settings.runtime_namespace)
    except StartError as error:
        return problem("sources", str(error)), False
    message = f"{'external' if choice.external else 'builtin'}: {choice.why}"
    return ok("sources", message), choice.external


async def artifact_readers(kube: KubeClient, shards: Sequence[Settings]) -> list[EnvironmentCheck]:
    """What would get no artifacts if these controllers fetched the sources themselves."""
    found = [warning for each in shards for warning in await readers.warnings(kube, each)]
    return [problem("sources", warning) for warning in dict.fromkeys(found)]
