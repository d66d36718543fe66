"""Where a release would behave differently from Flux, or asks for something unsupported."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from helmrunner import cel
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import CRD, Key
from helmrunner.api.sources import Source
from helmrunner.controller.settings import Settings
from helmrunner.operations.doctor.report import Difference
from helmrunner.release import dependencies, digests, health, history, inventory
from helmrunner.release.chart import references
from helmrunner.release.objects import manifest
from helmrunner.release.record import Record
from helmrunner.sources import values


def stall_reasons(release: HelmRelease, settings: Settings) -> Iterator[str]:
    """What stalls the release until its spec, or a flag, is changed."""
    spec = release.spec
    try:
        health.HealthChecks.compile(spec.health_check_exprs)
        for dependency in spec.depends_on:
            if dependency.ready_expr:
                dependencies.compile_ready_expr(dependency.ready_expr)
    except cel.InvalidExpression as error:
        yield str(error)
    flagged = settings.no_cross_namespace_refs
    if refused := references.refusal(release, settings.feature_gates, no_cross_namespace=flagged):
        yield refused.message


def on_spec(release: HelmRelease) -> Iterator[Difference]:
    spec = release.spec
    if spec.install.skip_crds and not spec.install.crds:
        yield Difference("differs", "install.skipCRDs is honoured, where Flux ignores it")
    if spec.rollback.recreate:
        yield Difference("unsupported", "rollback.recreate has no effect: Helm 4 restarts no Pods")
    latest = history.latest(release.status.history)
    algorithm = latest.digest.partition(":")[0] if latest else ""
    if algorithm and algorithm not in digests.ALGORITHMS:
        yield Difference("unsupported", f"the history's {algorithm} digests cannot be checked")


def on_source(source: Source) -> Iterator[Difference]:
    artifact = source.status.artifact
    algorithm = artifact.digest.partition(":")[0] if artifact else "sha256"
    if algorithm not in ("sha256", "sha384", "sha512"):
        message = f"{source.kind} '{source.key}' has a {algorithm} digest, so no download can pass"
        remedy = "change source-controller's --artifact-digest-algo"
        yield Difference("unsupported", f"{message}; {remedy}")


def on_crds(release: HelmRelease, stored: Record) -> Iterator[Difference]:
    """Reports a policy that leaves a `crds/` folder outdated. Templated CRDs have no policy."""
    policy = release.spec.upgrade.crds
    if policy not in (None, "Create") or not _has_crd_folder(release, stored):
        return
    what = "Create never changes an existing CRD" if policy else "is unset, so upgrades skip CRDs"
    yield Difference("differs", f"upgrade.crds {what}; set CreateReplace to keep them up to date")


def _has_crd_folder(release: HelmRelease, stored: Record) -> bool:
    # Older versions of Flux keep no inventory, and a record keeps no subchart.
    files = (stored.body.get("chart") or {}).get("files") or []
    if any(file.get("name", "").startswith("crds/") for file in files):
        return True
    listed = inventory.objects_in(release.status.inventory)
    names = {each.name for each in listed if (each.group, each.kind) == (CRD.group, CRD.kind)}
    if not names:
        return False
    templated = [obj for obj in manifest.parse(stored.manifest) if obj["kind"] == CRD.kind]
    return bool(names - {obj["metadata"]["name"] for obj in templated})


def on_values(release: HelmRelease, objects: values.Referenced) -> Iterator[Difference]:
    for reference in release.spec.values_from:
        if reference.kind == "Secret" and reference.target_path:
            alone = release.spec.replace(values_from=[reference], values=None)
            given = values.assemble(release.replace(spec=alone), objects)
            what = f"Secret '{reference.name}' gives {reference.target_path} an integer"
            if given.inexact:
                message = f"{what} so large that installs and upgrades fail; set literal: true"
                yield Difference("unsupported", message)
            elif _has_integer(given.data):
                yield Difference("differs", f"{what}, which templates get as a float")


def _has_integer(value: object) -> bool:
    if isinstance(value, dict | list):
        return any(map(_has_integer, value.values() if isinstance(value, dict) else value))
    return type(value) is int


def between(releases: Mapping[Key, HelmRelease]) -> dict[Key, list[Difference]]:
    found, by_target = defaultdict(list), defaultdict(list)
    for key, release in releases.items():
        if cycle := dependencies.cycle_from(key, releases.get):
            path = " -> ".join(map(str, cycle))
            found[key].append(Difference("unsupported", f"dependency cycle {path}"))
        remote = release.spec.kube_config
        cluster = (release.metadata.namespace, remote) if remote else None
        by_target[cluster, release.storage_namespace, release.release_name].append(release.key)
    for keys in by_target.values():
        for key in keys:
            if others := ", ".join(str(other) for other in keys if other != key):
                message = f"its Helm release is also claimed by {others}; only one may have it"
                found[key].append(Difference("unsupported", message))
    return found
