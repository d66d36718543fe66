import pytest

from tests.support import charts
from tests.support.fleet import encrypted, release, source


@pytest.mark.own_sandbox
def test_a_check_uses_the_users_logins(fleet, registry, laptop, tools, tmp_path, monkeypatch):
    monkeypatch.setattr("helmrunner.tools.pinned.ensure", lambda *_: tools)
    monkeypatch.setenv("HELMRUNNER_TOOLS_DIR", str(tools))
    front = registry.front(login="user:hush", tokens=set())
    registry.push_chart(charts.package(tmp_path, "demo", "1.0.0", templates={}))
    laptop.docker({front.host: front.login})
    private = {"url": front.url, "type": "oci", "insecure": True}
    files = {"apps/login.yaml": encrypted("sealed", username="1", password="2")}
    for name in ("sealed", "absent"):
        files[f"apps/{name}.yaml"] = [
            source("HelmRepository", name, None, secretRef={"name": name}, **private),
            release(name, source={"kind": "HelmRepository", "name": name}),
        ]
    fleet.write(files)
    result = fleet.run("check", "-f", "clusters/main")
    assert "3 of 3 release(s) are ready" in result.err
