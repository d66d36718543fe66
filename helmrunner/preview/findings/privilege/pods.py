"""Pods that become privileged, or that get access to their node."""

from collections import Counter
from collections.abc import Iterator, Sequence

from helmrunner.api.resources import Object
from helmrunner.preview.findings import Finding, Severity
from helmrunner.preview.findings.transition import (
    Transition,
    at,
    containers,
    maps_at,
    pod_spec,
    texts_at,
)
from helmrunner.repository.cluster import listed

_Access = tuple[Severity, str]
_ROOT_ON_NODE = {"ALL", "SYS_ADMIN", "SYS_MODULE", "SYS_RAWIO", "DAC_READ_SEARCH"}
_NAMESPACES = {"hostNetwork": "network", "hostPID": "processes", "hostIPC": "IPC namespace"}


def of(transitions: Sequence[Transition]) -> Iterator[Finding]:
    for each in (each for each in transitions if each.changes):
        for kind, access_of in ("PrivilegedContainer", _privileges), ("HostAccess", _host_access):
            # Counts are compared, so that a renamed container is not new, but a second one is.
            gained = Counter(access_of(each.after)) - Counter(access_of(each.before))
            if ordered := sorted(gained, key=lambda access: -access[0].rank):
                texts = [text for _, text in ordered]
                texts = [text for text in texts if f"write access to {text}" not in texts]
                yield each.finding(kind, ordered[0][0], f"gains {listed(texts)}")


def _privileges(obj: Object | None) -> Iterator[_Access]:
    shared = at(pod_spec(obj), "securityContext")
    for container in containers(obj):
        own = container.get("securityContext")
        if at(own, "privileged") is True:
            yield Severity.CRITICAL, "a privileged container"
        if any(at(each, "windowsOptions", "hostProcess") is True for each in (own, shared)):
            yield Severity.CRITICAL, "a host process container"
        for name in {e.upper().removeprefix("CAP_") for e in texts_at(own, "capabilities", "add")}:
            # The restricted Pod Security Standard allows this one.
            if name != "NET_BIND_SERVICE":
                severity = Severity.CRITICAL if name in _ROOT_ON_NODE else Severity.WARNING
                yield severity, f"the capability {name}"
        user = at(own, "runAsUser")
        if (at(shared, "runAsUser") if user is None else user) == 0:
            yield Severity.WARNING, "a container that runs as root"


def _host_access(obj: Object | None) -> Iterator[_Access]:
    spec = pod_spec(obj)
    for name, what in _NAMESPACES.items():
        if spec.get(name) is True:
            yield Severity.CRITICAL, f"the node's {what} ({name})"
    mounts = [mount for each in containers(obj) for mount in maps_at(each, "volumeMounts")]
    for volume in maps_at(spec, "volumes"):
        if path := at(volume, "hostPath", "path"):
            yield Severity.CRITICAL, f"the host path {path}"
            if any(m.get("name") == volume.get("name") and not m.get("readOnly") for m in mounts):
                yield Severity.CRITICAL, f"write access to the host path {path}"
    for port in (port for each in containers(obj) for port in maps_at(each, "ports")):
        # On the node's network, the server makes each container port a host port.
        number = port.get("containerPort" if spec.get("hostNetwork") is True else "hostPort")
        if number:
            yield Severity.WARNING, f"the host port {number}"
