"""The Deployments of helm-controller and of helmrunner, and the settings that match them."""

import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import DEPLOYMENT, Key, Object
from helmrunner.api.selectors import Selector
from helmrunner.controller.settings import FLUX_NAMESPACE, Settings
from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient

ReadFlags = Callable[[Sequence[str], str], Settings]
"""Reads the flags of `helmrunner run`, given its namespace. Raises ValueError for a refused one."""

_IMAGE = re.compile(r"(.*/)?helm-controller([:@].*)?")
# Rancher's controller has the same name, and serves another API.
_RANCHER = re.compile(r"(.*/)?rancher/")
_OUR_LABELS = {"app.kubernetes.io/name": "helmrunner", "app.kubernetes.io/component": "controller"}
_VARIABLE = re.compile(r"\$\((\w+)\)")
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/]*@")


@dataclass(frozen=True)
class Installation:
    key: Key
    is_flux: bool
    account: Key
    replicas: int
    ready_replicas: int
    settings: Settings
    flags: Sequence[str]
    refused: Sequence[str]
    """Why each of the other flags cannot be carried over."""

    @property
    def command(self) -> str:
        line = shlex.join(["helmrunner", "run", *self.flags])
        return f"RUNTIME_NAMESPACE={self.key.namespace} {_masked(line)}"

    def assuming(self, flags: Sequence[str], read_flags: ReadFlags) -> "Installation":
        every = [*self.flags, *flags]
        return replace(self, flags=every, settings=read_flags(every, self.key.namespace))

    def watches(self, release: HelmRelease) -> bool:
        selector = Selector(self.settings.watch_label_selector)
        in_scope = self.settings.watch_namespace in ("", release.metadata.namespace)
        return in_scope and selector.matches(release.metadata.labels)


async def find(kube: KubeClient, read_flags: ReadFlags) -> list[Installation]:
    """The installations of both controllers, one for each shard."""
    try:
        deployments = await kube.list(DEPLOYMENT)
    except errors.Forbidden:
        deployments = await kube.list(DEPLOYMENT, FLUX_NAMESPACE)
        if not any(map(_container, deployments)):
            raise
    return [read(each, read_flags) for each in deployments if _container(each)]


def read(deployment: Object, read_flags: ReadFlags) -> Installation:
    key = Key.of(deployment)
    flags = _flags(_container(deployment) or {}, key.namespace)
    kept: set[int] = set()
    refused: list[str] = []
    # Some flags are valid only together with others, so the refused ones get further tries.
    before = -1
    while len(kept) > before:
        before, refused = len(kept), []
        for index in sorted(set(range(len(flags))) - kept):
            try:
                read_flags([flags[each] for each in sorted({*kept, index})], key.namespace)
                kept.add(index)
            except ValueError as error:
                refused.append(_masked(f"{flags[index]}: {error}"))
    accepted = [flags[index] for index in sorted(kept)]
    settings = read_flags(accepted, key.namespace)
    spec, is_flux = deployment["spec"], not _is_ours(deployment)
    account = Key(key.namespace, spec["template"]["spec"].get("serviceAccountName") or "default")
    replicas, ready = spec.get("replicas", 1), deployment.get("status", {}).get("readyReplicas", 0)
    return Installation(key, is_flux, account, replicas, ready, settings, accepted, refused)


def _is_ours(deployment: Object) -> bool:
    return _OUR_LABELS.items() <= (deployment["metadata"].get("labels") or {}).items()


def _container(deployment: Object) -> Object | None:
    labels = deployment["metadata"].get("labels") or {}
    labelled = labels.get("app.kubernetes.io/component") == "helm-controller"
    containers: list[Object] = deployment["spec"]["template"]["spec"]["containers"]
    if _is_ours(deployment):
        return next((each for each in containers if each["name"] == "controller"), None)
    for container in containers:
        image = container.get("image", "")
        named = _IMAGE.fullmatch(image) and not _RANCHER.match(image)
        if named or (labelled and container["name"] == "manager"):
            return container
    return None


def _flags(container: Object, namespace: str) -> list[str]:
    """The container's flags, each as one word, with one flag for each feature gate."""
    variables = {env["name"]: env["value"] for env in container.get("env", []) if "value" in env}
    variables.setdefault("RUNTIME_NAMESPACE", namespace)
    joined: list[str] = []
    for word in [*container.get("command", []), *container.get("args", [])]:
        expanded = _VARIABLE.sub(lambda match: variables.get(match[1], match[0]), word)
        if expanded.startswith("-"):
            joined.append(expanded)
        elif joined and "=" not in joined[-1]:
            joined[-1] += f"={expanded}"
    flags = []
    for flag in joined:
        name, _, value = flag.partition("=")
        gates = [f"{name}={gate.strip()}" for gate in value.split(",") if gate.strip()]
        flags += gates if name == "--feature-gates" else [flag]
    return flags


def _masked(text: str) -> str:
    return _URL_CREDENTIALS.sub("REDACTED@", text)
