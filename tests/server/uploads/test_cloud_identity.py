"""Whose cloud identity the server uses, for a release of the cluster and for uploaded files."""

import asyncio
import contextlib
import json
import sys

import pytest
import yaml

from helmrunner.api.resources import BUCKET, CONFIG_MAP, HELM_RELEASE, SERVICE_ACCOUNT
from tests.support import charts, clouds, loopback
from tests.support.controller import DEDICATED
from tests.support.server import Server, rule

ROLE = "arn:aws:iam::123456789012:role/tenant"
READ = [rule("get list watch", "*", group="*"), rule("get create", "*")]


@pytest.fixture
def own_server(aws, cluster, tools, tmp_path, monkeypatch):
    for name, value in loopback.guarded_environment(tmp_path).items():
        monkeypatch.setenv(name, value)
    gate = "--feature-gates=ObjectLevelWorkloadIdentity=true"
    running = Server(gate, directory=tmp_path, kubeconfig=cluster.kubeconfig)
    with contextlib.ExitStack() as stack:
        stack.callback(running.stop)
        running.wait_until_ready()
        yield running


async def test_an_upload_never_gets_the_servers_identity(
    aws, own_server, kube, namespace, users, tmp_path
):
    def made(resource, name, annotations=None, **body):
        metadata = {"name": name, "namespace": namespace, "labels": {DEDICATED: "nobody"}}
        head = {"apiVersion": resource.api_version, "kind": resource.kind}
        return head | {"metadata": metadata | {"annotations": annotations or {}}} | body

    def bucket(**more):
        spec = {"provider": "aws", "endpoint": aws.host, "insecure": True, "interval": "1h"}
        return made(BUCKET, "charts", spec=spec | {"bucketName": namespace} | more)

    def release(**more):
        chart = {"spec": {"chart": "demo", "sourceRef": {"kind": "Bucket", "name": "charts"}}}
        return made(HELM_RELEASE, "web", spec={"interval": "1h", "chart": chart} | more)

    async def upload(token, *objects):
        (tmp_path / "web.yaml").write_text(yaml.safe_dump_all(objects))
        line = ["render", "-f", "web.yaml", "-n", namespace, "--server", own_server.url, "--yes"]
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "helmrunner", *line),
            cwd=tmp_path,
            env={"HELMRUNNER_TOKEN": token, "HOME": str(tmp_path)} | loopback.NO_CLOUD,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        return " ".join((await process.communicate())[0].decode().split())

    s3 = aws.client("s3")
    s3.create_bucket(Bucket=namespace)
    metadata = json.dumps({"apiVersion": "v2", "name": "demo", "version": "0.1.0"})
    files = {"Chart.yaml": metadata, "templates/a.yaml": charts.CONFIG_MAP}
    for name, text in (files | {"values.yaml": "message: private"}).items():
        s3.put_object(Bucket=namespace, Key=f"demo/{name}", Body=text)
    arn = "arn:aws:eks:us-east-1:123456789012:cluster/prod"
    for resource, obj in [
        (BUCKET, bucket()),
        (HELM_RELEASE, release()),
        (SERVICE_ACCOUNT, made(SERVICE_ACCOUNT, "tenant", {"eks.amazonaws.com/role-arn": ROLE})),
        (CONFIG_MAP, made(CONFIG_MAP, "remote", data={"provider": "aws", "cluster": arn})),
    ]:
        await kube.create(resource, obj)
    powerful = await users.token(rules=[rule("*", "*", group="*")])
    modest = await users.token(rules=[*READ, rule("fetch", "*", group=BUCKET.group)])

    rendered = await own_server.api(powerful).get(f"/releases/{namespace}/web/render")
    assert "private" in str(rendered)
    assert [each["RoleArn"] for each in aws.exchanges] == [clouds.OWN_ROLE]

    aws.exchanges.clear()
    by_account = bucket(serviceAccountName="tenant")
    remote = release(kubeConfig={"configMapRef": {"name": "remote"}})
    for token, objects, expected in [
        (powerful, [release()], "own cloud identity is not lent here"),
        (modest, [release(), by_account], "cannot get a token for ServiceAccount"),
    ]:
        printed = await upload(token, *objects)
        assert expected in printed and "private" not in printed
    printed = await upload(powerful, remote, by_account)
    assert "message: private" in printed and "own cloud identity is not lent here" in printed
    assert [each["RoleArn"] for each in aws.exchanges] == [ROLE]
