"""nginx on loopback, as an ingress would be set up: TLS outside, HTTP/1.1 inside."""

import contextlib
import os
import socket
import subprocess
import time
from types import SimpleNamespace

from helmrunner.tools import pinned
from tests.support import certificates
from tests.support.ports import free_port

PACKAGES = {"nginx": "1.30.0"}

_CONFIGURATION = """
daemon off;
master_process off;
pid {folder}/pid;
events {{}}
http {{
  access_log {folder}/access.log;
  client_body_temp_path {folder}/body;
  proxy_temp_path {folder}/proxy;
  fastcgi_temp_path {folder}/fastcgi;
  uwsgi_temp_path {folder}/uwsgi;
  scgi_temp_path {folder}/scgi;
  proxy_http_version 1.1;
  server {{
    listen 127.0.0.1:{port} ssl;
    ssl_certificate {folder}/tls.crt;
    ssl_certificate_key {folder}/tls.key;
    {locations}
  }}
}}
"""


@contextlib.contextmanager
def serve(folder, locations):
    """Gives `.url`, the file of its certificate as `.authority`, and `.access_log`."""
    program = pinned.install(PACKAGES).parent / "sbin" / "nginx"
    port, log = free_port(), folder / "error.log"
    for name, text in zip(("tls.crt", "tls.key"), certificates.self_signed("nginx"), strict=True):
        (folder / name).write_text(text)
    text = _CONFIGURATION.format(folder=folder, port=port, locations=locations)
    if os.geteuid() == 0:  # It would look for the group "nobody", which Debian lacks.
        text = f"user root;{text}"
    (folder / "nginx.conf").write_text(text)
    with subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", log]) as process:
        try:
            deadline = time.monotonic() + 30
            while not _listens(port):
                assert process.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.02)
            yield SimpleNamespace(
                url=f"https://127.0.0.1:{port}",
                authority=folder / "tls.crt",
                access_log=folder / "access.log",
            )
        finally:
            process.kill()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
