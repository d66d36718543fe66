import re

from playwright.async_api import expect

from helmrunner.api.resources import CONFIG_MAP, SECRET
from tests.cli.commands.test_values import FROM, supply
from tests.support.browser import sign_in

MARKUP = "<img src=x id=markup>"


async def test_a_viewer_searches_and_compares_values(page, server, users, releases, kube):
    namespace, token = releases.namespace, await users.token("viewer")
    many = {"many": {f"key{number}": number for number in range(400)}}
    await releases.publish(version="1.0.0", values={"message": "hello", "tag": "old"} | many)
    await supply(kube, namespace, CONFIG_MAP, "common", data={"values.yaml": "zone: north"})
    await supply(kube, namespace, SECRET, "db", stringData={"code": "x42"})
    await releases.install(version="1.0.0", valuesFrom=FROM, values={"message": MARKUP})
    url = f"{server.url}/releases/{namespace}/web/values"
    await sign_in(page, url, token)
    rows = page.locator(".values tbody tr")
    await expect(rows).to_have_text(
        [
            "db.code<secret>Secretdb · code",
            f"message{MARKUP}InlineOverrides the default hello",
            "zonenorthConfigMapcommon · values.yaml",
        ]
    )

    await page.get_by_label("Show defaults").check()
    await expect(rows).to_have_count(150)
    await page.get_by_role("button", name="Show more").click()
    await expect(rows).to_have_count(404)
    await page.get_by_label("Show defaults").uncheck()
    await page.get_by_label("Search values").fill("key399")
    await page.get_by_role("link", name="Show 1 matching default").click()
    await page.reload()
    await expect(rows).to_have_text(["many.key399399Default"])

    await page.goto(url)
    await releases.patch(
        suspend=True, values={"message": "two"}, chart={"spec": {"version": "2.0.0"}}
    )
    await releases.publish(version="2.0.0", values={"message": "hello", "tag": "new"} | many)
    await supply(kube, namespace, SECRET, "db", stringData={"code": "y43"})
    await releases.patch(suspend=False)
    await releases.ready(revision=2)
    await expect(page.get_by_role("heading", name="Revision 2")).to_be_visible()
    await page.get_by_label("Compare with").select_option("1")
    await expect(page).to_have_url(f"{url}?from=1&revision=2")
    own = page.get_by_role("table", name="Changed by the release").locator("tbody tr")
    await expect(own).to_have_text(
        [re.compile("db.code<secret: before>.*<secret: after>"), re.compile(f"{MARKUP}.*two")]
    )
    await expect(page.get_by_role("table", name="Changed defaults")).to_contain_text("tagoldnew")

    # Naming a ConfigMap does not show it to someone who may not read it.
    await supply(kube, namespace, CONFIG_MAP, "theirs", data={"values.yaml": "zone: z9\nplan: 1"})
    await releases.patch(suspend=True, valuesFrom=[{"kind": "ConfigMap", "name": "theirs"}])
    await page.goto(url)
    await page.get_by_role("link", name="See what would change").click()
    await expect(own.filter(has_text="zone")).to_contain_text("<hidden>")
    await expect(page.get_by_text("You may not read ConfigMap 'theirs'")).to_be_visible()
    api, path = server.api(token), f"/releases/{namespace}/web/values"
    answers = [await api.get(path, revision=each) for each in ("1", "2", "desired")]
    assert not [each for each in ("x42", "y43", "'z9'", "plan") if each in str(answers)]
    (await api.call("GET", path, params={"revision": "last"})).expect(422, "revision")
    (await api.call("GET", f"{path}/diff", params={"from": 1, "to": 7})).expect(404, "keeps 1, 2")
