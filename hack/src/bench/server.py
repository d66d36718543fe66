"""The server and its page in Chromium, over a cluster that already holds its releases."""

import asyncio
import contextlib
import socket
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from pathlib import Path

import aiohttp
import usage
from playwright.async_api import Page, expect
from stage import CHECKOUT, Stage

from helmrunner.tools.process import with_parent_death_signal
from tests.support import browser

_OTHER_CALLERS = 4
_VIEWS = {"Dependencies": ".node, .empty", "Rollouts": ".rollout, .setup", "Sources": ".source"}
"""The link to each view, and what shows that it is drawn."""
# An input's time runs until the frame after it has been painted. Chromium reports no task under
# 50 ms, so 0 stands for those.
_OBSERVE = """
window.measured = { task: 0, input: 0, drawn: 0 };
const note = (name, ms) => (measured[name] = Math.max(measured[name], ms));
window.afterPaint = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
new PerformanceObserver((found) => found.getEntries().forEach((e) => note("task", e.duration)))
  .observe({ type: "longtask" });
for (const type of ["keydown", "change", "click"])
  addEventListener(type, ({ target, timeStamp }) => {
    if (target.closest("main"))
      afterPaint().then(() => note("input", performance.now() - timeStamp));
  }, true);
new MutationObserver((_, observer) => {
  if (!document.querySelector(".releases-row")) return;
  observer.disconnect();
  afterPaint().then(() => note("drawn", performance.now()));
}).observe(document, { childList: true, subtree: true });
"""


async def figures(on: Stage, checkout: Path = CHECKOUT) -> dict[str, float]:
    chromium, problems = browser.find_chromium() or sys.exit("chromium is not on PATH"), []
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
    started = time.monotonic()
    async with _serving(on, address, checkout) as (pid, link):
        await _until_ok(address, "healthz")
        async with usage.loop_delays(address) as delays:
            await _until_ok(address, "readyz")
            ready = time.monotonic() - started
            async with browser.open_page(chromium, problems) as page:
                page.set_default_timeout(60_000)
                await page.add_init_script(_OBSERVE)
                await page.goto(link)
                await page.wait_for_selector(".releases-row")
                await _filter(page)
                await _visit_views(page)
                measured = await page.evaluate("afterPaint().then(() => measured)")
                cookies = {each["name"]: each["value"] for each in await page.context.cookies()}
                await asyncio.gather(*(_call(address, cookies) for _ in range(_OTHER_CALLERS)))
        peak = usage.peak_mib(pid)
    if problems:
        raise RuntimeError(f"the page failed: {problems}")
    return {
        "server: ready, s": ready,
        "server: peak resident, MiB": peak,
        "server: longest block of the event loop, ms": max(delays) * 1000,
        "page: the list is drawn, s": measured["drawn"] / 1000,
        "page: slowest keystroke or filter, ms": measured["input"],
        "page: longest task, ms": measured["task"],
    }


async def _filter(page: Page) -> None:
    """Types a release's key into the search, and then uses each filter and each order."""

    async def painted() -> None:
        await page.evaluate("afterPaint()")

    rows = page.locator(".releases-row")
    key = await rows.first.get_attribute("data-key")
    await page.get_by_role("searchbox").focus()
    for press in (*key, *["Backspace"] * len(key)):
        await page.keyboard.press(press)
        await painted()
    for index in (1, 0):
        await page.get_by_label("Namespace").select_option(index=index)
        await painted()
    for control in await page.locator("a.tile").all() + await page.locator("a.tile >> nth=0").all():
        await control.click()
        await painted()
    for heading in await page.locator(".releases-head button:visible").all():
        await heading.click()
        await painted()
    await expect(rows.first).to_be_visible()


async def _visit_views(page: Page) -> None:
    for name, drawn in _VIEWS.items():
        await page.get_by_role("navigation", name="Views").get_by_role("link", name=name).click()
        await page.wait_for_selector(drawn)


async def _call(address: str, cookies: dict[str, str]) -> None:
    """Asks for all that a page does, and for the largest page of the list."""
    paths = ("releases/watch", "releases?limit=5000", "sources", "rollouts")
    async with aiohttp.ClientSession(cookies=cookies, raise_for_status=True) as session:
        for path in paths:
            async with session.get(f"http://{address}/api/v1/{path}") as response:
                async for chunk in response.content.iter_any():
                    if chunk.endswith(b"\n\n"):  # A stream's first event ends.
                        break


@contextlib.asynccontextmanager
async def _serving(on: Stage, address: str, checkout: Path) -> AsyncIterator[tuple[int, str]]:
    """Gives the process id and the sign-in link."""
    with tempfile.TemporaryDirectory() as scratch, Path(scratch, "log").open("w+") as log:
        process = await asyncio.create_subprocess_exec(
            *with_parent_death_signal(sys.executable),
            *("-m", "helmrunner", "serve", f"--listen={address}", f"--cache-dir={scratch}/cache"),
            cwd=checkout,  # `python -m` imports from here first.
            env=on.environment,
            stdout=asyncio.subprocess.PIPE,
            stderr=log,
        )
        try:
            if not (said := (await process.stdout.readline()).decode()):
                raise RuntimeError(f"the server exited:\n{Path(log.name).read_text()[-2000:]}")
            yield process.pid, said.split()[-1]
        finally:
            if process.returncode is None:
                process.kill()
            await process.wait()


async def _until_ok(address: str, probe: str) -> None:
    async with asyncio.timeout(120):
        while True:
            async with aiohttp.request("GET", f"http://{address}/{probe}") as response:
                if response.ok:
                    return
            await asyncio.sleep(0.05)
