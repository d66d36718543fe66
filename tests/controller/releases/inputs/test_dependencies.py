from helmrunner.api import resources
from tests.support.releases import condition


async def test_dependants_start_by_event_across_namespaces(releases, kube, namespace):
    await releases.publish()
    other = f"{namespace}-b"
    await kube.create(resources.NAMESPACE, {"metadata": {"name": other}})
    await releases.apply("top", dependsOn=[{"name": "middle", "namespace": other}])
    await releases.not_ready("DependencyNotReady", "top", saying=f"'{other}/middle' was not found")

    middle = await releases.apply("base", values={"message": "held"}, suspend=True)
    middle["metadata"] = {"name": "middle", "namespace": other}
    middle["spec"] |= {"suspend": False, "dependsOn": [{"name": "base", "namespace": namespace}]}
    middle["spec"]["chart"]["spec"]["sourceRef"]["namespace"] = namespace
    await kube.create(resources.HELM_RELEASE, middle)
    await releases.not_ready("DependencyNotReady", "top", saying="is not ready")
    assert releases.history("top") == []

    await releases.patch("base", suspend=False)
    await releases.ready("top")
    assert await kube.find(resources.CONFIG_MAP, other, "middle")
    await kube.delete(resources.NAMESPACE, "", other)


async def test_ready_expression_replaces_the_usual_check(releases):
    await releases.publish()
    await releases.install("base", values={"message": "one"})
    lockstep = [
        {"name": "base", "readyExpr": "dep.spec.values.message == self.spec.values.message"}
    ]
    await releases.apply(dependsOn=lockstep, values={"message": "two"})
    await releases.not_ready("DependencyNotReady", saying="according to readyExpr")
    await releases.patch("base", values={"message": "two"}, suspend=True)
    await releases.ready()

    await releases.patch(dependsOn=[{"name": "base", "readyExpr": "dep.status.absent == 1"}])
    await releases.not_ready("DependencyNotReady", saying="absent")
    greedy = "[dep.kind]" + ".map(a, a + a + a + a)" * 20 + "[0].contains('?')"
    await releases.patch(dependsOn=[{"name": "base", "readyExpr": greedy}])
    await releases.not_ready("DependencyNotReady", saying="it needs more than")
    await releases.patch(dependsOn=[{"name": "base", "readyExpr": "dep.status.("}])
    await releases.stalled("InvalidCELExpression")
    await releases.patch(dependsOn=None)
    assert condition(await releases.ready(revision=1), "Stalled") is None


async def test_cycle_is_reported_with_its_path_on_every_member(releases, namespace):
    await releases.publish()
    for name, dependency in ("ab", "bc", "ca"):
        await releases.apply(name, dependsOn=[{"name": dependency}])
    for path in ("abca", "bcab", "cabc"):
        text = "dependency cycle " + " -> ".join(f"{namespace}/{name}" for name in path)
        await releases.not_ready("DependencyNotReady", path[0], saying=text)
    await releases.patch("c", dependsOn=None)
    await releases.ready("a")
