import difflib
import random
import re
from pathlib import Path

import aiohttp

from helmrunner.api import reasons
from helmrunner.server import page as package

STATIC = Path(package.__file__).parent / "static"


def test_no_script_can_turn_text_into_markup():
    sinks = re.compile(r"innerHTML|outerHTML|insertAdjacentHTML|document\.write|DOMParser|eval\(")
    scripts = list(STATIC.rglob("*.js"))
    assert scripts
    assert [path.name for path in scripts if sinks.search(path.read_text())] == []


async def test_files_are_served_without_a_token_and_checked_by_etag(server):
    async with aiohttp.ClientSession(server.url) as client:
        async with client.get("/releases/shop/web/logs") as shell:
            assert "script-src 'self';" in shell.headers["Content-Security-Policy"]
            assert await shell.text() == (STATIC / "index.html").read_text()
        async with client.get("/static/js/main.js") as script:
            assert script.content_type == "text/javascript"
            known = {"If-None-Match": script.headers["ETag"]}
        async with client.get("/static/js/main.js", headers=known) as again:
            assert again.status == 304
        async with client.get("/static/absent.js") as absent:
            assert absent.status == 404


async def test_a_side_by_side_diff_loses_no_line_and_a_graph_overlaps_no_node(page, server):
    chance = random.Random(1)
    await page.goto(server.url)

    def document():
        return [f"{chance.choice('abc')}: {chance.choice('xyé😀')}" for _ in range(30)]

    pairs = [([], document()), (document(), [])]
    for old in (document() for _ in range(50)):
        pairs.append((old, old[: chance.randrange(30)] + document()[:4] + old[20:]))
    diffs = ["\n".join([*difflib.unified_diff(*pair, lineterm="")][2:]) for pair in pairs]
    script = "async (all) => all.map((await import('/static/js/lib/hunks.js')).sideBySide)"
    for pair, diff, rows in zip(pairs, diffs, await page.evaluate(script, diffs), strict=True):
        for side, lines, sign in zip(("before", "after"), pair, "-+", strict=True):
            shown = [row[side] for row in rows if row.get(side)]
            assert [e["text"] for e in shown] == [
                x[1:] for x in diff.split("\n") if x[0] in f" {sign}"
            ]
            assert all(lines[each["number"] - 1] == each["text"] for each in shown)

    names = [f"n{number}" for number in range(40)]
    graphs = [
        [[name, chance.sample(names, chance.choice((0, 0, 1, 3)))] for name in names]
        for _ in range(20)
    ]
    heights = {name: chance.choice((54, 54, 72, 126)) for name in names}
    script = """async ([all, heights]) => {
        const { layOut } = await import('/static/js/list/layout.js');
        const heightOf = (key) => heights[key];
        return all.map((graph) => layOut(new Map(graph), heightOf)).map(({ nodes, edges }) => ({
            places: Object.fromEntries(nodes.map(({ key, x, y }) => [key, [x, y]])),
            edges: edges.map(({ from, to, cycle }) => [from, to, cycle]),
        }));
    }"""
    for graph, found in zip(graphs, await page.evaluate(script, [graphs, heights]), strict=True):
        places = found["places"]
        assert sorted(places) == sorted(names)
        assert len(found["edges"]) == sum(len(others) for _, others in graph)
        assert all(cycle or places[a][0] < places[b][0] for a, b, cycle in found["edges"])
        for name, (x, y) in places.items():
            covered = [n for n, p in places.items() if p[0] == x and 0 <= p[1] - y < heights[name]]
            assert covered == [name]


async def test_the_page_recognizes_helms_log(page, server):
    script = "async (text) => (await import('/static/js/lib/messages.js')).splitHelmLog(text)"
    await page.goto(server.url)
    assert await page.evaluate(script, f"failed{reasons.HELM_LOG_HEADING}log") == ["failed", "log"]
