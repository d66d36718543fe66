import pytest


@pytest.fixture(scope="session")
def chart(pytestconfig):
    return pytestconfig.rootpath / "charts/helmrunner"
