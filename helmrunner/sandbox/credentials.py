"""The keys, tokens and kubeconfig that one sandbox is born with."""

import base64
import secrets

from helmrunner.formats import yaml
from helmrunner.kube import certificates
from helmrunner.sandbox.folder import Folder


def generate(folder: Folder, *, api_port: int) -> None:
    ca = certificates.authority("helmrunner-sandbox")
    (folder.data / "ca.crt").write_bytes(ca.certificate)
    pairs = {
        "server": certificates.server(ca, ["127.0.0.1", "localhost"]),
        # Towards etcd and the node, so that other users of the machine can read neither.
        "client": certificates.client(ca, "kube-apiserver"),
        "service-accounts": certificates.authority("service-accounts"),
    }
    for name, pair in pairs.items():
        (folder.data / f"{name}.crt").write_bytes(pair.certificate)
        (folder.data / f"{name}.key").write_bytes(pair.key)
    token = secrets.token_urlsafe(32)
    (folder.data / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")

    cluster = {
        "server": f"https://127.0.0.1:{api_port}",
        "certificate-authority-data": base64.b64encode(ca.certificate).decode(),
    }
    context = {"cluster": "sandbox", "user": "admin", "namespace": "default"}
    kubeconfig = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "sandbox", "cluster": cluster}],
        "users": [{"name": "admin", "user": {"token": token}}],
        "contexts": [{"name": "sandbox", "context": context}],
        "current-context": "sandbox",
    }
    folder.kubeconfig.touch(mode=0o600)
    folder.kubeconfig.write_text(yaml.dump(kubeconfig))
