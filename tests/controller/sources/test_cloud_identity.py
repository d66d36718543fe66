import asyncio
import secrets

from aiohttp import web

from helmrunner.api import meta
from helmrunner.api.resources import BUCKET
from tests.support import charts, loopback
from tests.support.releases import condition
from tests.support.waiting import eventually


async def test_a_release_outlasts_its_providers_refusal_and_outage(
    aws, own_releases, start_controller, kube, namespace, tmp_path
):
    releases, s3 = own_releases, aws.client("s3")
    s3.create_bucket(Bucket=namespace)

    def publish(version):
        files = {"Chart.yaml": f"apiVersion: v2\nname: demo\nversion: {version}\n"}
        files |= {"templates/a.yaml": charts.CONFIG_MAP, "values.yaml": f"message: v{version}"}
        for name, text in files.items():
            s3.put_object(Bucket=namespace, Key=f"demo/{name}", Body=text)

    async def fails(saying):
        asked = {"metadata": {"annotations": {meta.REQUESTED_AT: secrets.token_hex(4)}}}
        await kube.patch(BUCKET, namespace, "charts", asked)

        async def reported():
            found = condition(await releases.find("charts", BUCKET), "Ready")
            return saying in found["message"] and found

        found = await eventually(reported)
        assert (found["status"], found["reason"]) == ("False", "AuthenticationFailed")
        assert (await releases.data())["message"] == "v0.1.0"
        return found["message"]

    def hang_up(request, _):
        request.transport.close()
        return web.Response()

    publish("0.1.0")
    environment = loopback.guarded_environment(tmp_path)
    controller = await asyncio.to_thread(start_controller, environment=environment)
    where = {"endpoint": aws.host, "insecure": True, "bucketName": namespace}
    bucket = releases.manifest(BUCKET, "charts", provider="aws", interval="1h", **where)
    await kube.apply(BUCKET, bucket, manager="test")
    await releases.apply(chart="demo", source="charts")
    reference = {"kind": "Bucket", "name": "charts"}
    await releases.patch(chart={"spec": {"sourceRef": reference}})
    await releases.ready(revision=1)
    token = aws.server.requests[-1].query["X-Amz-Security-Token"]

    aws.fault = lambda _, form: aws.refusal(form)
    publish("0.2.0")
    told = await fails("for helmrunner: An error occurred (AccessDenied)")
    aws.fault = hang_up
    told += await fails("the server closed the connection")
    assert releases.history() == ["deployed"]

    aws.fault = None
    await releases.ready(revision=2)
    assert (await releases.data())["message"] == "v0.2.0"
    told += controller.log + str(await releases.events("charts"))
    assert "hush" not in told and token not in told and "LeftLoopback" not in told
