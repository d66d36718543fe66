"""Runs a kubeconfig's credential plugin by client-go's protocol.

Errors never quote what the plugin printed. Its stderr is ours, so a prompt shows at once.
"""

import contextlib
import json
import math
import os
import shutil
import signal
import subprocess
from dataclasses import dataclass, field
from datetime import datetime

from helmrunner.formats import yaml
from helmrunner.kube import tls
from helmrunner.kube.credentials.base import BlockingCredentials, Login
from helmrunner.kube.errors import ConfigError
from helmrunner.kube.kubeconfig import fields
from helmrunner.kube.kubeconfig.fields import Section

_VERSIONS = ("client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1")
_MODES = ("Never", "IfAvailable", "Always")
_OLD_VERSION = "client.authentication.k8s.io/v1alpha1"
"""kubectl has dropped it, but it worked with our earlier releases."""
_ZERO_TIME = "0001-01-01T00:00:00Z"
_OWN_SECONDS = 900
"""Long enough for a person to enter a device code."""
_TENANT_SECONDS = 60


@dataclass(eq=False)
class ExecPlugin(BlockingCredentials):
    """A kubeconfig's `exec` section."""

    section: Section = field(repr=False)
    cluster: Section = field(default_factory=dict, repr=False)
    """What the plugin is told if it has `provideClusterInfo`."""
    own: bool = False
    """Whether the kubeconfig is the user's. A tenant's gets no terminal, and is never quoted."""
    quiet: bool = False
    """Whether to keep the terminal and our stderr from the user's own plugin."""

    def log_in(self) -> Login:
        version = fields.text(self.section, "apiVersion")
        if version not in (*_VERSIONS, _OLD_VERSION):
            raise self._error(f"needs the apiVersion {' or '.join(_VERSIONS)}")
        spec: Section = {"interactive": self._is_interactive()}
        if fields.flag(self.section, "provideClusterInfo"):
            spec["cluster"] = self.cluster
        output = self._output({"kind": "ExecCredential", "apiVersion": version, "spec": spec})
        try:
            answer = yaml.load(output)
        except yaml.YAMLError:
            answer = None
        if not isinstance(answer, dict) or answer.get("kind") not in (None, "", "ExecCredential"):
            raise self._error("printed no ExecCredential")
        if answer.get("apiVersion") != version:
            raise self._error(f"did not answer in {version}, as the kubeconfig asks")
        return self._login_of(answer.get("status"))

    def _is_interactive(self) -> bool:
        mode = fields.text(self.section, "interactiveMode") or "IfAvailable"
        if mode not in _MODES:
            raise self._error(f"has an interactiveMode other than {', '.join(_MODES)}")
        available = self.own and not self.quiet and os.isatty(0)
        if mode == "Always" and not available:
            raise self._error("has the interactiveMode Always, but standard input is no terminal")
        return available and mode != "Never"

    def _output(self, request: Section) -> bytes:
        if not (command := fields.text(self.section, "command")):
            raise self._error("has no command")
        given = {
            fields.text(each, "name"): fields.text(each, "value")
            for each in fields.sections(self.section, "env")
        }
        if "" in given:
            raise self._error("has an env entry without a name")
        seconds = _OWN_SECONDS if self.own else _TENANT_SECONDS
        detached = self.quiet or not self.own  # In a session of its own it cannot open /dev/tty.
        try:
            # As in Go, our PATH finds the program. One in `env` serves if ours has none.
            running = subprocess.Popen(
                [command, *fields.texts(self.section, "args")],
                executable=shutil.which(command),
                env=os.environ | given | {"KUBERNETES_EXEC_INFO": json.dumps(request)},
                stdin=None if request["spec"]["interactive"] else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL if self.quiet else None,
                start_new_session=detached,
            )
        except FileNotFoundError:
            raise self._error(f"was not found{self._install_hint()}") from None
        except OSError as error:
            raise self._error(f"cannot be run: {error.strerror}") from None
        except ValueError:
            raise self._error("has a character that args or env cannot hold") from None
        with running:
            try:
                output, _ = running.communicate(timeout=seconds)
            except subprocess.TimeoutExpired:
                with contextlib.suppress(OSError):
                    (os.killpg if detached else os.kill)(running.pid, signal.SIGKILL)
                raise self._error(f"did not finish in {seconds} s") from None
        if running.returncode:
            raise self._error(f"ended with exit code {running.returncode}")
        return output

    def _login_of(self, status: object) -> Login:
        status = status if isinstance(status, dict) else {}
        names = ("token", "clientCertificateData", "clientKeyData", "expirationTimestamp")
        token, certificate, key, expiry = values = [status.get(name) or "" for name in names]
        if not all(isinstance(value, str) for value in values):
            raise self._error("printed a malformed status")
        if not token and not (certificate and key):
            raise self._error("gave no token, and no certificate with its key")
        if bool(certificate) != bool(key):
            raise self._error("gave only one of a certificate and its key")
        try:
            never = expiry in ("", _ZERO_TIME)
            expires = math.inf if never else datetime.fromisoformat(expiry).timestamp()
        except (ValueError, OverflowError):
            raise self._error("gave an expirationTimestamp that is not RFC 3339") from None
        # Nothing unusable is kept: no 401 would come to replace it.
        if not token.isprintable():
            raise self._error("gave a token with a line break or another control character")
        key_pair = (certificate.encode(), key.encode()) if key else None
        if key_pair and not tls.is_key_pair(*key_pair):
            raise self._error("gave a certificate and key that are not a pair in PEM")
        return Login(f"Bearer {token}" if token else None, key_pair, expires)

    def _install_hint(self) -> str:
        hint = fields.text(self.section, "installHint").strip() if self.own else ""
        printable = "".join(c for c in hint if c.isprintable() or c in "\n\t")
        return f"\n\n{printable}" if printable else ""

    def _error(self, problem: str) -> ConfigError:
        name = fields.text(self.section, "command") if self.own else ""
        return ConfigError(f"the kubeconfig's credential plugin failed: {name or 'it'} {problem}")
