"""A MinIO server on loopback, as fixtures."""

import contextlib
import hashlib
import http.client
import json
import secrets
import subprocess
import time
from urllib.parse import quote

import pytest
from awscrt import auth
from awscrt.http import HttpHeaders, HttpRequest

from helmrunner.tools import pinned
from tests.support.ports import free_port

PACKAGES = {"minio-server": "2025.01.20.14.49.07"}
REGION = "test-region-1"


class Server:
    def __init__(self):
        self.endpoint = f"127.0.0.1:{free_port()}"
        self.keys = {"accesskey": "tester", "secretkey": f"hush/{secrets.token_hex(8)}+"}

    def request(self, method, path, body=b""):
        config = auth.AwsSigningConfig(
            credentials_provider=auth.AwsCredentialsProvider.new_static(*self.keys.values()),
            region=REGION,
            service="s3",
            use_double_uri_encode=False,
            signed_body_value=hashlib.sha256(body).hexdigest(),
            signed_body_header_type=auth.AwsSignedBodyHeaderType.X_AMZ_CONTENT_SHA_256,
        )
        request = HttpRequest(method, path, HttpHeaders([("host", self.endpoint)]))
        headers = dict(auth.aws_sign_request(request, config).result().headers)
        with contextlib.closing(http.client.HTTPConnection(self.endpoint, timeout=30)) as client:
            client.request(method, path, body, headers)
            response = client.getresponse()
            assert response.status < 300, response.read()


class Bucket:
    def __init__(self, server):
        self.server = server
        self.name = f"bucket-{secrets.token_hex(4)}"
        server.request("PUT", f"/{self.name}")

    def spec(self, **fields):
        """The spec of a Bucket whose keys are in the Secret `keys`. None drops a field."""
        spec = {"endpoint": self.server.endpoint, "bucketName": self.name, "insecure": True}
        spec |= {"interval": "1h", "secretRef": {"name": "keys"}, **fields}
        return {name: value for name, value in spec.items() if value is not None}

    def put(self, files):
        for key, content in files.items():
            body = content.encode() if isinstance(content, str) else content
            self.server.request("PUT", f"/{self.name}/{quote(key)}", body)

    def make_public(self):
        statement = {
            "Effect": "Allow",
            "Principal": "*",
            "Action": ["s3:GetObject", "s3:ListBucket"],
            "Resource": [f"arn:aws:s3:::{self.name}", f"arn:aws:s3:::{self.name}/*"],
        }
        policy = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
        self.server.request("PUT", f"/{self.name}?policy=", policy.encode())


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    program = pinned.install(PACKAGES, programs=["minio"]) / "minio"
    home = tmp_path_factory.mktemp("minio")
    server = Server()
    environment = {
        "HOME": str(home),
        "MINIO_ROOT_USER": server.keys["accesskey"],
        "MINIO_ROOT_PASSWORD": server.keys["secretkey"],
        "MINIO_SITE_REGION": REGION,
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        "MINIO_CALLHOME_ENABLE": "off",
        "MINIO_CI_CD": "on",  # Keeps it from reserving a gigabyte of buffers.
    }
    command = [program, "server", "--quiet", "--address", server.endpoint, home / "data"]
    log = home / "log"
    with (
        log.open("wb") as output,
        subprocess.Popen(command, env=environment, stdout=output, stderr=output) as process,
    ):
        try:
            deadline = time.monotonic() + 60
            while not _answers(server):
                assert process.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.05)
            yield server
        finally:
            process.kill()


@pytest.fixture
def bucket(s3_server):
    """An empty, private bucket of this test's own."""
    return Bucket(s3_server)


def _answers(server):
    try:
        server.request("GET", "/")
    except (OSError, AssertionError):
        return False
    return True
