"""Which hooks an action runs."""

from collections.abc import Collection, Iterator, Sequence

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Object
from helmrunner.preview.findings import Finding, Severity
from helmrunner.preview.findings.transition import Transition, containers
from helmrunner.release.objects import manifest
from helmrunner.release.objects.manifest import ObjectId

_TESTS = ("test", "test-success")
_DELETE_POLICY = "helm.sh/hook-delete-policy"
_BEFORE_CREATION = "before-hook-creation"


def events_of(hook: Object, release: HelmRelease, action: str) -> list[str]:
    """The events of the hook that an install, upgrade, rollback or uninstall fires."""
    verb = "delete" if action == "uninstall" else action
    fired = [] if getattr(release.spec, action).disable_hooks else [f"pre-{verb}", f"post-{verb}"]
    if action in ("install", "upgrade") and _is_tested(ObjectId.of(hook).name, release):
        fired += _TESTS
    return [event for event in fired if event in _listed(hook, manifest.HOOK_ANNOTATION)]


def may_run_later(hook: Object) -> bool:
    """Whether it runs at some point in the life of an installed release that runs no tests."""
    events = _listed(hook, manifest.HOOK_ANNOTATION)
    return any(event.endswith(("-upgrade", "-rollback", "-delete")) for event in events)


def is_replaced(hook: Object) -> bool:
    """Whether Helm deletes what the hook's last run left, as it does by default."""
    return _BEFORE_CREATION in (_listed(hook, _DELETE_POLICY) or [_BEFORE_CREATION])


def delete_events(hook: Object) -> list[str]:
    events = _listed(hook, manifest.HOOK_ANNOTATION)
    return [event for event in ("pre-delete", "post-delete") if event in events]


def goes_after_success(hook: Object) -> bool:
    return "hook-succeeded" in _listed(hook, _DELETE_POLICY)


def of(running: Sequence[tuple[Transition, Collection[str]]]) -> Iterator[Finding]:
    """Leaves out the ServiceAccounts, roles and the like that only accompany a Job or a Pod."""
    workloads = [(each, at) for each, at in running if any(containers(each.after or each.before))]
    covered = {event for _, events in workloads for event in events}
    others = [(each, events) for each, events in running if covered.isdisjoint(events)]
    for each, events in (*workloads, *others):
        yield each.finding("HookRuns", Severity.INFO, f"runs as a {' and '.join(events)} hook")


def _is_tested(name: str, release: HelmRelease) -> bool:
    test = release.spec.test
    only = [each.name for each in test.filters if not each.exclude]
    excluded = any(each.exclude and each.name == name for each in test.filters)
    return test.enable and not excluded and (not only or name in only)


def _listed(hook: Object, annotation: str) -> list[str]:
    text = str(manifest.annotations_of(hook).get(annotation) or "")
    return [word for each in text.split(",") if (word := each.strip().lower())]
