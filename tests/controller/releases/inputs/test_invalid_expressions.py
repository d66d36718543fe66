from helmrunner.api.helmrelease import HelmRelease
from helmrunner.controller.settings import Settings
from helmrunner.operations.doctor import differences
from tests.support.releases import condition


async def test_an_unknown_variable_stalls_and_doctor_says_so(releases, tmp_path):
    await releases.publish()
    await releases.install("base")
    wrong = {"name": "base", "readyExpr": "other.metadata.name == 'base'"}
    await releases.apply(dependsOn=[{"name": "absent"}, wrong])

    obj = await releases.stalled("InvalidCELExpression")

    [refusal] = differences.stall_reasons(
        HelmRelease.parse(obj), Settings(cache_dir=tmp_path, tools=tmp_path)
    )
    assert "undeclared reference to 'other" in refusal
    assert refusal in condition(obj, "Ready")["message"]
    await releases.patch(dependsOn=[wrong | {"readyExpr": "dep.metadata.name == 'base'"}])
    await releases.ready()
