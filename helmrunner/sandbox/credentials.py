"""Generates a new sandbox's keys, token and kubeconfig."""

import secrets

from helmrunner.formats import yaml
from helmrunner.kube import certificates, config
from helmrunner.sandbox.folder import Folder


def generate(folder: Folder, *, api_port: int) -> None:
    ca = certificates.authority("helmrunner-sandbox")
    (folder.data / "ca.crt").write_bytes(ca.certificate)
    pairs = {
        "server": certificates.server(ca, ["127.0.0.1", "localhost"]),
        # etcd and the node require it, so that other users of the machine can read neither.
        "client": certificates.client(ca, "kube-apiserver"),
        "service-accounts": certificates.authority("service-accounts"),
    }
    for name, pair in pairs.items():
        (folder.data / f"{name}.crt").write_bytes(pair.certificate)
        (folder.data / f"{name}.key").write_bytes(pair.key)
    token = secrets.token_urlsafe(32)
    (folder.data / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    url = f"https://127.0.0.1:{api_port}"
    admin = config.for_token("sandbox", url, ca.certificate, "admin", token, namespace="default")
    folder.kubeconfig.touch(mode=0o600)
    folder.kubeconfig.write_text(yaml.dump(admin))
