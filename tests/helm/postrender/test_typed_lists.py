"""A list of one kind, whose items name no type."""

LIST = "apiVersion: v1\nkind: ConfigMapList\nitems:\n- metadata: {name: web}\n"


async def test_items_have_the_type_of_their_list(bench):
    outcome = await bench.install(bench.chart({"a.yaml": LIST}), timeout="5s")
    assert [str(each) for each in outcome.objects] == [f"ConfigMap/{bench.namespace}/web"]
