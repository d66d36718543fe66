import pytest

from helmrunner.api.resources import NAMESPACE, SECRET
from tests.support import charts
from tests.support.oidc.fixtures import (  # noqa: F401
    glewlwyd,
    shared_stand_in,
    sso_server,
    stand_in,
)

PASSWORD = "hunter2-from-a-secret"
LOG = "        sandbox.helmrunner.io/log: started with {{ .Values.password }}\n"
TEMPLATES = {
    "deployment.yaml": charts.DEPLOYMENT.replace("annotations:\n", f"annotations:\n{LOG}"),
    "configmap.yaml": charts.CONFIG_MAP + "  password: {{ .Values.password | quote }}\n",
}


@pytest.fixture
async def neighbour(kube, namespace):
    """The name of a second namespace."""
    await kube.create(NAMESPACE, {"metadata": {"name": f"{namespace}-n"}})
    yield f"{namespace}-n"
    await kube.delete(NAMESPACE, "", f"{namespace}-n")


@pytest.fixture
async def apply_web(releases, kube, namespace):
    """Applies `web`: a Deployment and a ConfigMap that both repeat a Secret's password."""
    secret = {"metadata": {"namespace": namespace, "name": "db"}, "stringData": {"p": PASSWORD}}
    await kube.create(SECRET, secret)
    await releases.publish(TEMPLATES)
    reference = {"kind": "Secret", "name": "db", "valuesKey": "p", "targetPath": "password"}

    async def apply(**spec):
        return await releases.apply(version="0.1.0", valuesFrom=[reference], **spec)

    apply.password, apply.templates = PASSWORD, TEMPLATES
    return apply
