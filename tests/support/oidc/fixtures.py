"""Providers, and a server that trusts the stand-in."""

import shutil

import pytest

from tests.support import browser
from tests.support.oidc.glewlwyd import Glewlwyd
from tests.support.oidc.stand_in import StandIn
from tests.support.server import Server


@pytest.fixture(scope="session")
def shared_stand_in():
    stand_in = StandIn()
    yield stand_in
    stand_in.stop()


@pytest.fixture
def stand_in(shared_stand_in):
    shared_stand_in.reset()
    return shared_stand_in


@pytest.fixture(scope="session")
def sso_server(shared_stand_in, cluster, tools, tmp_path_factory):
    """Like `server`, with single sign-on through `stand_in`."""
    folder = tmp_path_factory.mktemp("sso-server")
    flags = shared_stand_in.flags(folder)
    with Server(*flags, directory=folder, kubeconfig=cluster.kubeconfig).running() as shared:
        yield shared


@pytest.fixture
async def glewlwyd(tmp_path):
    program = browser.required(shutil.which("glewlwyd"), "glewlwyd")
    provider = Glewlwyd(program, tmp_path / "glewlwyd", seconds=4)
    try:
        await provider.set_up()
        yield provider
    finally:
        provider.stop()
