"""Runs `doctor --render` on releases that Flux made, and then checks its word by upgrading."""

import json
import secrets

import loopback
from releases import Releases
from trial import Trial

from helmrunner.api import meta
from helmrunner.api.resources import Object
from helmrunner.release.objects import manifest
from tests.support import charts, takeover

_HELM3 = "--feature-gates=UseHelm3Defaults=true"
_EXTERNAL = "--sources=external"
_SCHEMA_FLAG = "--allow-schema-urls"
_BLOCK = charts.CONFIG_MAP + "  text: >\n    one\n\n      two\n    three\n  last: |\n    line\n"


def run(trial: Trial, releases: Releases) -> None:
    with loopback.serve(b'{"type": "object"}') as (schemas, _):
        special = _publish(trial, schemas)
        expected = dict.fromkeys([*takeover.SPECS, *special], ("same", ""))
        expected |= {"stalled": ("pending", "values"), "helm3": ("differs", _HELM3)}
        expected |= {"schema": ("fails", _SCHEMA_FLAG), "folded": ("differs", "line breaks")}
        with trial.source_controller():
            _release_with_flux(trial, releases, special)
            _judge(
                trial, "doctor names each release that would differ or fail", expected, _EXTERNAL
            )
        flag, expected["schema"] = f"{_SCHEMA_FLAG}={schemas}**", ("same", "")
        title = "also with the schema's flag, and source-controller out of reach"
        _judge(trial, title, expected, _EXTERNAL, flag)
        said = _judge(trial, "also for builtin sources", expected, "--sources=builtin", flag)
        for name in releases.extras:  # Nothing is expected of them.
            print(f"       {name}: {said[name]['why']}", *said[name]["changes"], flush=True)
        del said["stalled"]
        before = _objects(releases)
        with trial.helmrunner("builtin", flag):
            # A force is used up if its chart cannot be downloaded, as Flux's artifacts cannot now.
            trial.until("builtin artifacts", lambda: _is_builtin(trial))
            _force(releases, *said)
    after, readiness, faults = _objects(releases), releases.readiness(), []
    for name, render in said.items():
        old, new = before[name], after[name]
        changed = {key for key in old | new if old.get(key) != new.get(key)}
        sure, likely = _named(render["changes"]), _named(render["generated"])
        if not sure <= changed <= sure | likely or readiness[name][0] != "True":
            faults.append(f"{name} is {readiness[name]}, and changed {changed} for {sure}")
    trial.report(f"upgrades of {len(said)} releases change only what it named", faults)


def _release_with_flux(trial: Trial, releases: Releases, special: dict[str, Object]) -> None:
    with trial.helm_controller():
        releases.release(f"Flux installs {len(releases.names)} releases", "a")
        releases.names += [*special]
        trial.apply([takeover.release(name, spec) for name, spec in special.items()])
        releases.settle()
        _force(releases, "upgraded")
        releases.stall("stalled", "a")
    with trial.helm_controller(_HELM3):
        releases.names.append("helm3")
        marked = {"commonMetadata": {"labels": {"team": "a"}}, "values": {"hooked": True}}
        trial.apply([takeover.release("helm3", marked)])
        releases.settle()


def _publish(trial: Trial, schemas: str) -> dict[str, Object]:
    """Publishes charts that must raise an alarm, and one that must not. Returns their specs."""
    schema = {"values.schema.json": json.dumps({"$ref": f"{schemas}schema.json"})}
    charts.package(trial.charts, "schema", files=schema)
    charts.package(
        trial.charts, "folded", templates={"a.yaml": _BLOCK, "b.yaml": charts.DEPLOYMENT}
    )
    charts.package(trial.charts, "volatile", templates=takeover.VOLATILE)
    used = {"schema": "schema", "folded": "folded", "installed": "volatile", "upgraded": "volatile"}
    return {name: {"chart": {"spec": {"chart": chart}}} for name, chart in used.items()}


def _force(releases: Releases, *names: str) -> None:
    """Upgrades the releases, and waits until each has a new revision."""

    def revision(release: Object) -> int:
        return int(release["status"]["history"][0]["version"])

    old = {r["metadata"]["name"]: revision(r) for r in releases.releases()}
    token = secrets.token_hex(4)
    marks = ["--overwrite", *(f"{key}={token}" for key in (meta.REQUESTED_AT, meta.FORCE_AT))]
    releases.trial.run("kubectl", "annotate", "hr", *names, f"-n{takeover.NAMESPACE}", *marks)
    releases.settle(
        lambda r: (name := r["metadata"]["name"]) not in names or revision(r) > old[name]
    )


def _is_builtin(trial: Trial) -> bool:
    artifacts = (each["status"].get("artifact") for each in trial.get("helmcharts,ocirepositories"))
    return all(each and each["url"].startswith("helmrunner:") for each in artifacts)


def _judge(
    trial: Trial, title: str, expected: dict[str, tuple[str, str]], *flags: str
) -> dict[str, Object]:
    code, report = trial.doctor("--render", *flags)
    said = {each["name"]: each["render"] for each in report["releases"]}
    faults = [] if code == 1 else [f"it exited with {code}"]
    for name, (result, words) in expected.items():
        if said[name]["result"] != result or words not in said[name]["why"]:
            faults.append(f"{name} is not '{result}' but {said[name]}")
    trial.report(f"{title} ({len(said)} releases)", faults)
    return said


def _named(lines: list[str]) -> set[tuple[str, str]]:
    """The kind and name of each object that doctor lists, without the hooks."""
    ids = [line.partition(": ")[0].split("/") for line in lines if not line.startswith("hook ")]
    return {(parts[0], parts[-1]) for parts in ids}


def _objects(releases: Releases) -> dict[str, dict[tuple[str, str], Object]]:
    """What each release's objects say, without hooks and what the cluster writes."""
    found: dict[str, dict[tuple[str, str], Object]] = {name: {} for name in releases.names}
    for obj in releases.released():
        if obj["kind"] != "Endpoints" and not manifest.is_hook(obj):
            kept = {key: obj["metadata"].get(key) for key in ("uid", "labels", "annotations")}
            owner = obj["metadata"]["labels"][meta.ORIGIN_NAME_LABEL]
            found[owner][obj["kind"], obj["metadata"]["name"]] = obj | {
                "metadata": kept,
                "status": None,
            }
    return found
