"""What others do to a release: edits of its objects, denials, and faults of the API server."""

import base64
import json
from collections.abc import Iterator
from dataclasses import dataclass, field

from hack.src.chaos.proxy import Failure, Request
from hack.src.lifecycle.designs import KEYS, POLICY, Object
from hack.src.lifecycle.plans import Fault
from hack.src.lifecycle.promises import ADDITION
from hack.src.lifecycle.stage import GIZMO
from helmrunner.api.resources import CONFIG_MAP, DEPLOYMENT, SECRET, SERVICE
from helmrunner.kube.client import KubeClient
from tests.support import webhooks

RESOURCES = {each.kind: each for each in (CONFIG_MAP, SECRET, SERVICE, DEPLOYMENT, GIZMO)}
_MANAGER = "someone-else"


async def edit(kube: KubeClient, obj: Object, how: str, pick: int) -> None:
    where = RESOURCES[obj["kind"]], obj["metadata"]["namespace"], obj["metadata"]["name"]
    if how == "delete":
        await kube.delete(*where)
    elif how == "field":
        choices = list(_field_edits(obj))
        path, value = choices[pick % len(choices)]
        operation = {"op": "replace", "path": path, "value": value}
        await kube.patch(*where, [operation], kind="json", manager=_MANAGER)
    else:
        patch = {
            "round": {"data": {"round": "edited"}},
            "addition": {"metadata": {"labels": {ADDITION: "yes"}}},
            "keep": {"metadata": {"annotations": {POLICY: "keep"}}},
        }[how]
        await kube.patch(*where, patch, manager=_MANAGER)


def _field_edits(obj: Object) -> Iterator[tuple[str, object]]:
    match obj["kind"]:
        case "ConfigMap":
            yield from ((f"/data/{key}", "edited") for key in obj["data"])
        case "Secret":
            yield from (
                (f"/data/{key}", base64.b64encode(b"edited").decode()) for key in obj["data"]
            )
        case "Gizmo":
            yield from ((f"/spec/{key}", "edited") for key in obj["spec"] if key in KEYS)
            yield "/spec/state", "stuck"
        case "Service":
            yield from ((f"/spec/ports/{i}/port", 81) for i in range(len(obj["spec"]["ports"])))
        case "Deployment":
            container = "/spec/template/spec/containers/0"
            first = obj["spec"]["template"]["spec"]["containers"][0]["env"][0]["name"]
            source = {"fieldRef": {"fieldPath": "metadata.name"}}
            yield f"{container}/image", "example.invalid/edited:1"
            yield f"{container}/env/0", {"name": first, "valueFrom": source}


@dataclass
class Policy:
    """A webhook that quotes what it denies, as policy engines do."""

    denies: str = ""
    """`writes`, `dry runs` or nothing."""
    after: int = 0
    code: int = 403
    denials: int = 0

    def __call__(self, request: Object) -> webhooks.Deny | None:
        if self.denies != ("dry runs" if request["dryRun"] else "writes"):
            return None
        self.after -= 1
        if self.after >= 0:
            return None
        self.denials += 1
        content = {k: v for k, v in request["object"].items() if k in ("data", "spec")}
        return webhooks.Deny(f"it cannot be changed to {json.dumps(content)}", self.code)


@dataclass
class Traffic:
    """Counts one step's requests in one namespace, and fails those that its fault names."""

    fault: Fault | None = None
    requests: int = 0
    revisions: int = 0
    failed: list[str] = field(default_factory=list)
    _action_began: bool = False

    def decide(self, request: Request) -> Failure:
        self.requests += 1
        is_record = b"sh.helm.release" in request.path.encode() + request.body
        if self.fault and self._strikes(self.fault, request, is_record):
            self.failed.append(f"{request.method} {request.path}")
            return self.fault.code
        if is_record and request.acts and request.method == "POST":
            self.revisions += 1
            self._action_began = True
        return None

    def _strikes(self, fault: Fault, request: Request, is_record: bool) -> bool:
        if fault.times:
            return fault.after < self.requests <= fault.after + fault.times
        if self._action_began and request.acts and not is_record and "fluxcd" not in request.path:
            self._action_began = False
            return True
        return False
