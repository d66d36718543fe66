from helmrunner.api import resources


async def test_first_claimant_keeps_the_release(releases, kube, namespace):
    await releases.publish()
    other = f"{namespace}-b"
    await kube.create(resources.NAMESPACE, {"metadata": {"name": other}})
    await releases.install("older", releaseName="spare")
    await releases.install("red", releaseName="web")
    before = await releases.find("web", resources.CONFIG_MAP)

    await releases.apply("green", releaseName="web", targetNamespace=other)
    await releases.has("Stalled", "True", "ReleaseNameTaken", "green", saying=f"'{namespace}/red'")
    await releases.delete("green")
    await releases.patch("older", releaseName="web")
    await releases.stalled("ReleaseNameTaken", "older")
    assert releases.history("spare") == releases.history("web") == ["deployed"]
    assert await releases.find("web", resources.CONFIG_MAP) == before

    await releases.annotate({"helmrunner.io/cascade": "false"}, "red")
    await releases.delete("red")
    await releases.ready("older")
    assert (releases.history("spare"), releases.history("web")) == ([], ["superseded", "deployed"])
    await kube.delete(resources.NAMESPACE, "", other)


async def test_of_two_that_arrive_together_one_installs(releases):
    await releases.publish()
    for name in "ab":
        await releases.apply(name, releaseName="web", values={"message": name})
    both = [await releases.until(lambda o: o["status"]["observedGeneration"] == 1, n) for n in "ab"]
    assert sorted("history" in obj["status"] for obj in both) == [False, True]
    assert releases.history() == ["deployed"]
