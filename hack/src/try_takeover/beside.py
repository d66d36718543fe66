"""Runs helmrunner beside Flux's kustomize-, source- and notification-controller."""

import json
import shutil
import urllib.request
from dataclasses import dataclass

import loopback
from trial import Trial, source

from helmrunner.api import meta
from helmrunner.api.resources import Object
from helmrunner.formats import yaml
from tests.support import charts, takeover
from tests.support.ports import free_port

_NOTIFICATION = "notification.toolkit.fluxcd.io"
_NAMESPACE = f"--namespace={takeover.NAMESPACE}"
_ALERTED = ("HelmRelease", "HelmRepository", "HelmChart", "OCIRepository")
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def run(trial: Trial) -> None:
    events, webhooks = (f"127.0.0.1:{free_port()}" for _ in range(2))
    notify = f"--events-addr=http://{events}/"
    # By default it drops an event that is like one of the last five minutes.
    listening = [
        f"--events-addr={events}",
        f"--receiverAddr={webhooks}",
        "--rate-limit-interval=1s",
    ]
    with (
        loopback.serve() as (address, alerts),
        trial.flux("notification", *listening),
        trial.flux("kustomize", "--no-remote-bases", "--http-retry=0", "--requeue-dependency=2s"),
    ):
        fleet = Fleet(trial, alerts, webhooks)
        fleet.configure(address)
        with trial.source_controller(notify), trial.helmrunner("external", notify):
            fleet.create()
            fleet.fail()
            fleet.prune()
            fluxs = fleet.publish("0.2.0", "source-controller")
            fluxs.append(fleet.break_source())
        with trial.helmrunner("builtin", notify) as log:
            trial.until("the warning", lambda: "Kustomization takeover/apps" in log.read_text())
            fleet.starve()
            ours = [*fleet.publish("0.3.0", "helmrunner"), fleet.break_source()]
        pairs = zip(map(_outline, fluxs), map(_outline, ours), strict=True)
        faults = [f"{own} is not {flux}" for flux, own in pairs if flux != own]
        trial.report(f"{len(ours)} alerts have the reasons and the metadata of Flux's", faults)
        with trial.source_controller(notify), trial.helmrunner("external", notify):
            fleet.push()
            fleet.kustomization("True", "ReconciliationSucceeded")
            fleet.gone("web")
            trial.report("with source-controller back, the Kustomization works again", [])


@dataclass
class Fleet:
    """One Kustomization of HelmReleases. No interval is short, so only a webhook causes a fetch."""

    trial: Trial
    alerts: list[Object]
    webhooks: str
    commits: int = 0

    def configure(self, address: str) -> None:
        everything = [{"kind": kind, "name": "*"} for kind in _ALERTED]
        alert = {"providerRef": {"name": "loopback"}, "eventSources": everything}
        image = {"url": f"oci://{self.trial.registry}/fleet", "insecure": True}
        spec = {"interval": "1h", "retryInterval": "1h", "timeout": "1m", "prune": True}
        spec |= {"wait": True, "sourceRef": {"kind": "OCIRepository", "name": "fleet"}}
        objects = [
            _object("v1", "Secret", "webhook", stringData={"token": "not-a-real-token"}),
            _notification("v1beta3", "Provider", "loopback", type="generic", address=address),
            _notification("v1beta3", "Alert", "all", **alert),
            _object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "apps", spec=spec),
            source("OCIRepository", "fleet", image),
        ]
        for kind, name in ("OCIRepository", "fleet"), ("HelmRepository", "charts"):
            target = {"resources": [{"kind": kind, "name": name}], "secretRef": {"name": "webhook"}}
            objects.append(_notification("v1", "Receiver", name, type="generic", **target))
        self.trial.apply(objects)
        self.trial.run("kubectl", "wait", "receivers", "--all", _NAMESPACE, "--for=condition=Ready")

    def create(self) -> None:
        slow = {"workload": True, "delay": "3s"}
        self.push(web={}, slow={"values": slow})
        self.kustomization("True", "ReconciliationSucceeded")
        early = [n for n in ("web", "slow") if _ready(self.find("hr", n)).get("status") != "True"]
        faults = [f"{name} is not ready" for name in early]
        self.trial.report("a Kustomization creates two releases, and waits for both", faults)
        alert = self.alert("HelmRelease", "web", "InstallSucceeded")
        wrong = alert["metadata"].get("revision") != "0.1.0" or alert["severity"] != "info"
        self.trial.report("an Alert tells of the install", [str(alert)] * wrong)

    def fail(self) -> None:
        self.push(web={}, slow={"values": takeover.FAILING})
        message = self.kustomization("False", "HealthCheckFailed")["message"]
        wrong = "HelmRelease/takeover/slow status: 'Failed'" not in message
        self.trial.report("its health check fails for a failed upgrade", [message] * wrong)
        alert = self.alert("HelmRelease", "slow", "UpgradeFailed")
        self.trial.report("an Alert tells of that", [str(alert)] * (alert["severity"] != "error"))

    def prune(self) -> None:
        self.push(web={})
        self.kustomization("True", "ReconciliationSucceeded")
        self.gone("slow")
        left = self.trial.get(
            "configmaps,deployments,helmcharts", f"-l{meta.ORIGIN_NAME_LABEL}=slow"
        )
        left += self.trial.get("secrets", "-lowner=helm,name=slow")
        faults = [f"{each['kind']} {each['metadata']['name']} is left" for each in left]
        faults += ["web has gone too"] * (not self.find("configmap", "web"))
        self.trial.report("it prunes a release, which is uninstalled", faults)

    def publish(self, version: str, fetcher: str) -> list[Object]:
        """Publishes a chart and calls the webhook. Returns the alerts about the sources."""
        self.alerts.clear()
        charts.package(self.trial.charts, version=version)
        self.call("charts")
        self.alert("HelmRelease", "web", "UpgradeSucceeded", revision=version)
        released = self.find("configmap", "web")["data"]["version"]
        title = f"a Receiver makes {fetcher} fetch {version}, which is released"
        self.trial.report(title, [f"web has {released}"] * (released != version))
        index = self.find("helmrepo", "charts")["status"]["artifact"]["revision"]
        return [
            self.alert("HelmRepository", "charts", "NewArtifact", revision=index),
            self.alert("HelmChart", "takeover-web", "ChartPullSucceeded", revision=version),
        ]

    def break_source(self) -> Object:
        """Returns the alert about a repository that has no index."""
        name = f"broken-{self.commits}"
        self.trial.apply([source("HelmRepository", name, {"url": f"{self.trial.charts_url}/no"})])
        alert = self.alert("HelmRepository", name, "Failed")
        self.trial.run("kubectl", "delete", "helmrepo", name, _NAMESPACE)
        return alert

    def starve(self) -> None:
        self.push(web={})
        self.alert("OCIRepository", "fleet", "NewArtifact", revision=self.revision())
        message = self.kustomization("False", "ArtifactFailed")["message"]
        code, report = self.trial.doctor("--sources=builtin")
        warned = code == 1 and "Kustomization takeover/apps" in json.dumps(report["checks"])
        faults = [message] * ("helmrunner://" not in message) + ["doctor is silent"] * (not warned)
        self.trial.report("builtin sources break it, as doctor and the start-up warn", faults)

    def push(self, **specs: Object) -> None:
        """Pushes just these releases, and calls the webhook."""
        self.commits += 1
        folder = self.trial.scratch / "fleet"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        marker = _object("v1", "ConfigMap", "commit", data={"number": str(self.commits)})
        for obj in marker, *(takeover.release(name, spec) for name, spec in specs.items()):
            (folder / f"{obj['metadata']['name']}.yaml").write_text(yaml.dump(obj))
        origin = ["--source=fleet", f"--revision={self.commits}", "--insecure-registry"]
        image = f"oci://{self.trial.registry}/fleet:latest"
        before = self.revision()
        self.trial.run("flux", "push", "artifact", image, f"--path={folder}", *origin)
        self.call("fleet")
        self.trial.until("the fetch", lambda: self.revision() not in ("", before))

    def call(self, receiver: str) -> None:
        path = self.find("receiver", receiver)["status"]["webhookPath"]
        _direct.open(f"http://{self.webhooks}{path}", b"{}", timeout=30).close()

    def revision(self) -> str:
        return str(self.find("ocirepo", "fleet")["status"].get("artifact", {}).get("revision", ""))

    def kustomization(self, status: str, reason: str) -> Object:
        """Waits for that Ready condition, about the newest revision unless that is unreadable."""

        def condition() -> Object | None:
            found = self.find("ks", "apps")
            ready, tried = _ready(found), found["status"].get("lastAttemptedRevision")
            current = tried == self.revision() or reason == "ArtifactFailed"
            matches = (ready.get("status"), ready.get("reason")) == (status, reason)
            return ready if current and matches else None

        return self.trial.until(f"the Kustomization's {reason}", condition)

    def gone(self, name: str) -> None:
        self.trial.until(f"the deletion of {name}", lambda: not self.find("hr", name))

    def alert(self, kind: str, name: str, reason: str, **metadata: str) -> Object:
        def matches(alert: Object) -> bool:
            about = (
                alert["involvedObject"]["kind"],
                alert["involvedObject"]["name"],
                alert["reason"],
            )
            has = metadata.items() <= (alert.get("metadata") or {}).items()
            return has and about == (kind, name, reason)

        what = f"the alert {reason} of {kind} {name}"
        return self.trial.until(what, lambda: next(filter(matches, self.alerts), None))

    def find(self, kind: str, name: str) -> Object:
        text = self.trial.run(
            "kubectl", "get", kind, name, _NAMESPACE, "-ojson", "--ignore-not-found"
        )
        return dict(json.loads(text or "{}"))


def _outline(alert: Object) -> Object:
    """What must be equal, whichever controller fetched the source."""
    same = {name: alert[name] for name in ("severity", "reason", "reportingController")}
    shapes = {name: sorted(alert.get(name) or ()) for name in ("metadata", "involvedObject")}
    return same | shapes | {"kind": alert["involvedObject"]["kind"], "fields": sorted(alert)}


def _ready(obj: Object) -> Object:
    return next(
        (c for c in obj.get("status", {}).get("conditions", []) if c["type"] == "Ready"), {}
    )


def _notification(version: str, kind: str, name: str, **spec: object) -> Object:
    return _object(f"{_NOTIFICATION}/{version}", kind, name, spec=spec)


def _object(api_version: str, kind: str, name: str, **content: object) -> Object:
    metadata = {"namespace": takeover.NAMESPACE, "name": name}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **content}
