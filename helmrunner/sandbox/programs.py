"""The command line and environment of each program in a sandbox."""

import contextlib
import os
import platform
import random
import socket
import sys
from collections.abc import Mapping
from dataclasses import dataclass

from helmrunner.cloud.principal import METADATA_VARIABLE
from helmrunner.errors import SandboxError
from helmrunner.sandbox import egress
from helmrunner.sandbox.folder import Folder, SandboxState
from helmrunner.tools import pinned

ETCD = "etcd"
API_SERVER = "kube-apiserver"
CONTROLLER_MANAGER = "kube-controller-manager"
NODE = "node"
EGRESS = "egress"
CHARTS = "charts"
CONTROLLER = "controller"

_PORTS = ("etcd", "etcd-peer", "api", "node", "charts", "metrics", "health")

# No endpoints controller: nothing runs behind a Service, so nothing may be sent to one.
_CONTROLLERS = (
    "clusterrole-aggregation-controller",
    "daemonset-controller",
    "deployment-controller",
    "garbage-collector-controller",
    "job-controller",
    "namespace-controller",
    "persistentvolume-protection-controller",
    "persistentvolumeclaim-protection-controller",
    "replicaset-controller",
    "serviceaccount-controller",
    "statefulset-controller",
    "ttl-after-finished-controller",
)
# No controller would lift the new Node's not-ready taint.
_DISABLED_ADMISSION = ("TaintNodesByCondition",)
_WEBHOOK_ADMISSION = ("MutatingAdmissionWebhook", "ValidatingAdmissionWebhook")

# Go collects garbage less often, which saves processor time, up to a soft memory limit.
# The environment can raise it, for a cluster with many objects.
_GO_ENVIRONMENT = {"GOGC": "300", "GOMEMLIMIT": "2GiB"}
_ARM_ETCD = {"ETCD_UNSUPPORTED_ARCH": "arm64"}


@dataclass(frozen=True)
class Launch:
    command: list[str]
    environment: Mapping[str, str]


def free_ports() -> dict[str, int]:
    """Ports below the ephemeral range, which no outgoing connection takes during a restart."""
    free = (port for port in random.SystemRandom().sample(range(20000, 32768), 500) if _free(port))
    try:
        return {name: next(free) for name in _PORTS}
    except StopIteration:
        raise SandboxError("cannot find free ports on 127.0.0.1") from None


def launch(program: str, folder: Folder, state: SandboxState) -> Launch:
    node_port, charts_port = str(state.ports["node"]), str(state.ports["charts"])
    if program == NODE:
        return _python(state, "helmrunner.sandbox.node", str(folder.path), node_port)
    if program == EGRESS:
        return _python(state, "helmrunner.sandbox.egress", node_port)
    if program == CHARTS:
        if state.charts is None:
            raise SandboxError("this sandbox was given no folder of charts")
        helm = f"{state.tools}/helm"
        return _python(state, "helmrunner.sandbox.charts", state.charts, charts_port, helm)
    if program == CONTROLLER:
        arguments = [
            *("--kubeconfig", str(folder.kubeconfig)),
            *("--metrics-addr", f"127.0.0.1:{state.ports['metrics']}"),
            *("--health-addr", f"127.0.0.1:{state.ports['health']}"),
            *("--cache-dir", str(folder.data / "cache")),
            "--feature-gates=ExternalArtifact=true",  # `check` serves ArtifactGenerators' charts.
            *(f"--allow-schema-urls={pattern}" for pattern in state.schema_urls),
            *["--user-logins"] * state.user_logins,
        ]
        return _python(state, "helmrunner", "run", *arguments, RUNTIME_NAMESPACE="default")
    flags = {ETCD: _etcd, API_SERVER: _api_server, CONTROLLER_MANAGER: _controller_manager}
    command = [f"{state.tools}/{program}", *flags[program](folder, state)]
    is_arm_etcd = program == ETCD and platform.machine() == "aarch64"
    collector = {name: os.environ.get(name, default) for name, default in _GO_ENVIRONMENT.items()}
    return Launch(command, collector | (_ARM_ETCD if is_arm_etcd else {}))


def _free(port: int) -> bool:
    with socket.socket() as probe, contextlib.suppress(OSError):
        probe.bind(("127.0.0.1", port))
        return True
    return False


# Programs run in the data folder, so the paths of their own files are relative.


def _etcd(folder: Folder, state: SandboxState) -> list[str]:
    clients = f"https://127.0.0.1:{state.ports['etcd']}"
    peers = f"https://127.0.0.1:{state.ports['etcd-peer']}"
    command = [
        "--data-dir=etcd",
        f"--listen-client-urls={clients}",
        f"--advertise-client-urls={clients}",
        f"--listen-peer-urls={peers}",
        f"--initial-advertise-peer-urls={peers}",
        f"--initial-cluster=default={peers}",
        "--enable-grpc-gateway=false",
        "--unsafe-no-fsync",
        # Even a single member waits for one election timeout at its start.
        "--heartbeat-interval=50",
        "--election-timeout=250",
        "--snapshot-count=10000",
        f"--quota-backend-bytes={8 * 2**30}",
        "--logger=zap",
        "--log-level=error",
    ]
    tls = ("cert-file=server.crt", "key-file=server.key", "trusted-ca-file=ca.crt")
    for side in ("", "peer-"):
        command += [f"--{side}{flag}" for flag in (*tls, "client-cert-auth")]
    return command


def _api_server(folder: Folder, state: SandboxState) -> list[str]:
    disabled = _DISABLED_ADMISSION + (() if state.admission else _WEBHOOK_ADMISSION)
    command = [
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        f"--secure-port={state.ports['api']}",
        "--tls-cert-file=server.crt",
        "--tls-private-key-file=server.key",
        f"--etcd-servers=https://127.0.0.1:{state.ports['etcd']}",
        "--etcd-cafile=ca.crt",
        "--etcd-certfile=client.crt",
        "--etcd-keyfile=client.key",
        "--kubelet-certificate-authority=ca.crt",
        "--kubelet-client-certificate=client.crt",
        "--kubelet-client-key=client.key",
        "--kubelet-preferred-address-types=InternalIP",
        "--token-auth-file=tokens.csv",
        "--authorization-mode=RBAC",
        "--service-account-issuer=https://kubernetes.default.svc",
        "--service-account-key-file=service-accounts.crt",
        "--service-account-signing-key-file=service-accounts.key",
        "--service-cluster-ip-range=10.96.0.0/16",
        "--allow-privileged",
        "--endpoint-reconciler-type=none",
        "--enable-aggregator-routing",
        f"--disable-admission-plugins={','.join(disabled)}",
        "--enable-priority-and-fairness=false",
        "--profiling=false",
    ]
    if state.admission:
        command.append(f"--egress-selector-config-file={egress.CONFIGURATION}")
    return command


def _controller_manager(folder: Folder, state: SandboxState) -> list[str]:
    controllers = _CONTROLLERS + (("resourcequota-controller",) if state.admission else ())
    return [
        f"--kubeconfig={folder.kubeconfig}",
        f"--controllers={','.join(controllers)}",
        "--secure-port=0",
        "--leader-elect=false",
        "--feature-gates=WatchListClient=false",  # This etcd is too old for it.
        "--kube-api-qps=1000",
        "--kube-api-burst=2000",
    ]


def _python(state: SandboxState, module: str, *arguments: str, **variables: str) -> Launch:
    environment = os.environ | {
        "PATH": os.pathsep.join([state.tools, *os.get_exec_path()]),
        "PYTHONUNBUFFERED": "1",
        # A sandbox may use its user's cloud logins, but not the identity of the machine.
        METADATA_VARIABLE: "false",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    # The variable is not set otherwise, since it would keep the controller from fetching cosign.
    if os.environ.get(pinned.OVERRIDE):
        environment[pinned.OVERRIDE] = state.tools
    return Launch([sys.executable, "-m", module, *arguments], environment | variables)
