"""The releases that both controllers act on, and what is compared around a move."""

import json
import secrets
import sys
import time
from collections.abc import Callable
from pathlib import Path

from trial import PATIENCE_SECONDS, Trial

from helmrunner.api import meta
from helmrunner.api.resources import Object
from helmrunner.helm.chart import Chart
from tests.support import takeover


class Releases:
    def __init__(self, trial: Trial, extras: list[Chart]) -> None:
        self.trial = trial
        self.extras = {f"extra-{chart.name}": chart.name for chart in extras}
        self.names = [*takeover.SPECS, *self.extras]

    def wanted(self, name: str, letters: str, *, failing: bool) -> Object:
        fields = takeover.fields(letters)
        if name in self.extras:  # Nothing is known of their values.
            common = {"annotations": dict.fromkeys(fields, "present")}
            spec = {"chart": {"spec": {"chart": self.extras[name]}}, "commonMetadata": common}
            return dict(takeover.release(name, spec))
        values = takeover.FAILING if failing else {}
        return dict(takeover.release(name, takeover.SPECS[name], fields=fields, **values))

    def settle(self, done: Callable[[Object], bool] = lambda _: True) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while busy := [r for r in self.releases() if not (is_settled(r) and done(r))]:
            if time.monotonic() > deadline:
                states = [f"{r['metadata']['name']}: {r['status'].get('conditions')}" for r in busy]
                sys.exit("\n".join([self.trial.log.read_text()[-4000:], "Not settled:", *states]))
            time.sleep(0.5)

    def release(self, title: str, letters: str) -> None:
        """Gives every release just these fields."""
        self.trial.apply([self.wanted(name, letters, failing=False) for name in self.names])
        self.settle()
        faults = [f"{n} is {ready}" for n, ready in self.readiness().items() if ready[0] != "True"]
        found: dict[str, set[str]] = {name: set() for name in self.names}
        for obj in self.released():
            found[obj["metadata"]["labels"][meta.ORIGIN_NAME_LABEL]] |= {*takeover.fields_in(obj)}
        faults += [f"{n} has fields {sorted(f)}" for n, f in found.items() if f != set(letters)]
        self.trial.report(title, faults)

    def stall(self, name: str, letters: str) -> None:
        self.trial.apply([self.wanted(name, letters, failing=True)])
        self.settle()
        ready = self.readiness()[name]
        stalled = ready == ("False", "RollbackSucceeded", "RetriesExceeded")
        self.trial.report(f"and rolls {name} back", [] if stalled else [f"it is {ready}"])

    def carry_on(self, title: str, before: Object) -> None:
        """Forces a reconcile, then another on a new generation, which makes more digests count."""
        token = secrets.token_hex(4)
        everything = ["--all", "-n", takeover.NAMESPACE, "--overwrite"]
        kinds = "helmrepositories,helmcharts,helmreleases"
        self.trial.run("kubectl", "annotate", kinds, *everything, f"{meta.REQUESTED_AT}={token}")
        self.settle(lambda r: r["status"].get("lastHandledReconcileAt") == token)
        patch = json.dumps({"spec": {"maxHistory": 10 + self.generation()}})
        ready = [name for name, state in self.readiness().items() if state[0] == "True"]
        self.trial.run(
            "kubectl", "patch", "hr", *ready, *everything[1:3], "--type=merge", "-p", patch
        )
        self.settle()
        after = self.observe()
        changed = sorted(k for k in before | after if before.get(k) != after.get(k))
        faults = [f"{key}: {before.get(key)} became {after.get(key)}" for key in changed]
        self.trial.report(f"{title} ({len(before)} things compared)", faults)

    def generation(self) -> int:
        return int(max(r["metadata"]["generation"] for r in self.releases()))

    def releases(self) -> list[Object]:
        return [r for r in self.trial.get("helmreleases") if r["metadata"]["name"] in self.names]

    def readiness(self) -> dict[str, tuple[str, str, str]]:
        return {r["metadata"]["name"]: readiness(r) for r in self.releases()}

    def released(self) -> list[Object]:
        kinds = self.trial.run("kubectl", "api-resources", "--verbs=list", "-oname").split()
        kinds = [k for k in kinds if "fluxcd.io" not in k and k != "componentstatuses"]
        return self.trial.get(",".join(kinds), "-l", meta.ORIGIN_NAME_LABEL)

    def observe(self) -> Object:
        """What a move must leave as it is."""
        seen: Object = {f"Ready of {name}": state for name, state in self.readiness().items()}
        for obj in [
            *self.released(),
            *self.trial.get("pods"),
            *self.trial.get("secrets", "-lowner=helm"),
        ]:
            seen[label(obj)] = obj["metadata"]["resourceVersion"]
        for obj in self.trial.get("helmcharts"):
            seen[label(obj)] = obj["metadata"]["uid"], obj["metadata"]["generation"]
        return seen

    def record(self, path: Path) -> None:
        """Keeps what the tests need: everything of the releases that are not extras."""
        objects = [r for r in self.releases() if r["metadata"]["name"] in takeover.SPECS]
        for obj in objects:
            del obj["metadata"]["managedFields"]
        for secret in self.trial.get("secrets", "-lowner=helm"):
            if secret["metadata"]["labels"]["name"] not in self.extras:
                del secret["metadata"]["managedFields"]
                objects.append(secret)
        for obj in self.trial.get(
            "configmaps,deployments,helmcharts", "-l", meta.ORIGIN_NAME_LABEL
        ):
            if obj["metadata"]["labels"][meta.ORIGIN_NAME_LABEL] in takeover.SPECS:
                obj.pop("status", None)
                owners = obj["metadata"]["managedFields"]
                owners[:] = [each for each in owners if each.get("subresource") != "status"]
                objects.append(obj)
        for obj in objects:
            for key in ("uid", "resourceVersion", "creationTimestamp"):
                del obj["metadata"][key]
        path.write_text("".join(json.dumps(o, separators=(",", ":")) + "\n" for o in objects))


def label(obj: Object) -> str:
    return f"{obj['kind']} {obj['metadata'].get('namespace', '')}/{obj['metadata']['name']}"


def readiness(release: Object) -> tuple[str, str, str]:
    """The status and reason of Ready, and the reason of Stalled."""
    conditions = {c["type"]: c for c in release["status"].get("conditions", [])}
    ready, stalled = conditions.get("Ready", {}), conditions.get("Stalled", {})
    return ready.get("status", ""), ready.get("reason", ""), stalled.get("reason", "")


def is_settled(release: Object) -> bool:
    status = release["status"]
    busy = any(c["type"] == "Reconciling" for c in status.get("conditions", []))
    return not busy and status["observedGeneration"] == release["metadata"]["generation"]
