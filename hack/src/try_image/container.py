"""Runs a command from an unpacked image with bubblewrap, as a kubelet's runtime would."""

import contextlib
import os
import secrets
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import psutil
from build import Image

from helmrunner.kube.client import KubeClient
from tests.support import pod

# /var/run is a link to /run.
_SERVICE_ACCOUNT = "/run/secrets/kubernetes.io/serviceaccount"
_UNITS = {"Ki": 2**10, "Mi": 2**20, "Gi": 2**30}


def command(image: Image, user: str, options: list[str], program: list[str]) -> list[str]:
    """The program is process 1, has no capabilities, and can write only to the given mounts.

    It really is `user`: in a user namespace, it would own the image's files.
    """
    uid, gid = user.split(":")
    return [
        *("/usr/bin/bwrap", "--bind", str(image.root), "/", "--proc", "/proc", "--dev", "/dev"),
        *("--unshare-pid", "--as-pid-1", "--unshare-ipc", "--unshare-uts", "--new-session"),
        *(*options, "--remount-ro", "/", "--chdir", image.facts["config"].get("WorkingDir", "/")),
        *("setpriv", f"--reuid={uid}", f"--regid={gid}", f"--groups={gid}", "--no-new-privs"),
        *("--bounding-set=-all", "--inh-caps=-all", "--pdeathsig=KILL", *program),
    ]


def environment(image: Image, user: str) -> dict[str, str]:
    accounts = [line.split(":") for line in (image.root / "etc/passwd").read_text().splitlines()]
    home = next((each[5] for each in accounts if each[2] == user.partition(":")[0]), "/")
    return {"HOME": home} | dict(each.split("=", 1) for each in image.facts["config"]["Env"])


def run_offline(image: Image, *program: str) -> str:
    """The output of a program that has no network and nowhere to write."""
    user = image.facts["config"]["User"]
    full = command(image, user, ["--unshare-net", "--die-with-parent"], list(program))
    done = subprocess.run(full, env=environment(image, user), capture_output=True, text=True)
    assert done.returncode == 0, f"{program[0]} exited {done.returncode}: {done.stderr}"
    return done.stdout


class Container(pod.Container):
    """Has its volumes at their own paths, and finds the cluster as a Pod does.

    It shares the machine's network, so its ports move to loopback. It has no name server.
    """

    def __init__(self, image: Image, kube: KubeClient, deployment: dict, directory: Path) -> None:
        super().__init__(kube, deployment, directory)
        self._image = image
        self.name = f"{deployment['metadata']['name']}-{secrets.token_hex(3)}"

    def processes(self) -> list[psutil.Process]:
        """Process 1 first."""
        return psutil.Process(self.process.pid).children(recursive=True)

    def terminate(self) -> None:
        if self.process.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess, IndexError):
                self.processes()[0].terminate()

    async def _command(self, mounts: dict[str, Path]) -> tuple[list[str], dict[str, str]]:
        security = self._pod["securityContext"]
        user = f"{security['runAsUser']}:{security['runAsGroup']}"
        assert self._spec["securityContext"]["readOnlyRootFilesystem"]
        options = ["--die-with-parent", "--hostname", self.name]
        options += self._volumes(mounts, security["fsGroup"])
        options += await self._kubelet_files(security["fsGroup"])
        arguments = [self._redirected(each, {m: m for m in mounts}) for each in self._spec["args"]]
        program = self._spec.get("command", self._image.facts["config"]["Entrypoint"])
        api = urlsplit(self._kube.config.server)
        assert api.hostname == "127.0.0.1"
        variables = environment(self._image, user) | self._environment() | {"HOSTNAME": self.name}
        variables["KUBERNETES_SERVICE_HOST"] = api.hostname
        variables["KUBERNETES_SERVICE_PORT"] = str(api.port)
        return command(self._image, user, options, [*program, *arguments]), variables

    def _volumes(self, mounts: dict[str, Path], group: int) -> list[str]:
        volumes = {each["name"]: each for each in self._pod["volumes"]}
        options = []
        for mount in self._spec["volumeMounts"]:
            path, empty = mount["mountPath"], volumes[mount["name"]].get("emptyDir", {})
            if empty.get("medium") == "Memory":
                size = int(empty["sizeLimit"][:-2]) * _UNITS[empty["sizeLimit"][-2:]]
                options += ["--perms", "3777", "--size", str(size), "--tmpfs", path]
            else:
                os.chown(mounts[path], 0, group)
                mounts[path].chmod(0o2777)
                bind = "--ro-bind" if mount.get("readOnly") else "--bind"
                options += [bind, str(mounts[path]), path]
        return options

    async def _kubelet_files(self, group: int) -> list[str]:
        token = await pod.token(self._kube, self._namespace, self._pod["serviceAccountName"])
        files = {
            f"{_SERVICE_ACCOUNT}/token": token,
            f"{_SERVICE_ACCOUNT}/ca.crt": self._kube.config.ca.decode(),
            f"{_SERVICE_ACCOUNT}/namespace": self._namespace,
            "/etc/hosts": f"127.0.0.1 localhost {self.name}\n",
            "/etc/resolv.conf": "nameserver 127.0.0.1\n",
        }
        options = ["--dir", _SERVICE_ACCOUNT]
        for path, text in files.items():
            file = self._directory / Path(path).name
            file.write_text(text)
            os.chown(file, 0, group)
            file.chmod(0o640)
            options += ["--ro-bind", str(file), path]
        return options
