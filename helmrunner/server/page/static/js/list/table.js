// The table of releases. It draws only the rows in view, so it stays fast with thousands.

import { h, patch } from "../lib/dom.js";
import { ago, keyOf } from "../lib/format.js";
import { bindKeys } from "../lib/keys.js";
import { shortFailure } from "../lib/messages.js";
import { setQuery, releasePath } from "../lib/router.js";
import { icon } from "../ui/icons.js";
import { stateOf, status } from "../ui/status.js";
import { isFailing, readSort } from "./filters.js";
import { describeVersions, versionTag } from "./versions.js";

const OVERSCAN_ROWS = 8;
const COLUMNS = {
  name: "Release",
  status: "Status",
  sync: "Sync",
  health: "Health",
  chart: "Chart",
  project: "Project",
  deployed: "Deployed",
};

export function releaseTable(signal) {
  const head = h("div.releases-head", { role: "row", "aria-rowindex": 1 });
  const body = h("div.releases-body", { role: "rowgroup" });
  const element = h("div.card.releases", { role: "table", "aria-label": "Releases" }, head, body);
  let releases = [];
  let drawn = "";
  let showsVersions = false;

  const rowHeight = () => parseFloat(getComputedStyle(element).getPropertyValue("--row-height"));
  const focusedIndex = () => {
    const key = document.activeElement.closest(".releases-row")?.dataset.key;
    return key ? releases.findIndex((each) => keyOf(each) === key) : -1;
  };

  /** Draws the rows in view, and the row `kept`, which has the focus or is about to get it. */
  function draw(kept = focusedIndex()) {
    if (!element.isConnected) return;
    const height = rowHeight();
    body.style.height = `${releases.length * height}px`;
    const above = -body.getBoundingClientRect().top;
    const first = Math.max(0, Math.floor(above / height) - OVERSCAN_ROWS);
    const end = Math.min(
      releases.length,
      Math.ceil((above + innerHeight) / height) + OVERSCAN_ROWS,
    );
    if (drawn === `${first} ${end} ${kept}`) return;
    drawn = `${first} ${end} ${kept}`;
    const indexes = [...releases.keys()].filter(
      (index) => (index >= first && index < end) || index === kept,
    );
    patch(
      body,
      indexes.map((index) => row(releases[index], index, height, showsVersions)),
    );
  }

  function focusRow(wanted) {
    if (!releases.length) return;
    const index = Math.max(0, Math.min(releases.length - 1, wanted));
    draw(index);
    const target = body.querySelector(`[aria-rowindex="${index + 2}"]`);
    target.querySelector("a").focus({ preventScroll: true });
    target.scrollIntoView({ block: "nearest" });
  }

  const step = (by) => () => {
    const firstInView = Math.ceil(
      (head.getBoundingClientRect().bottom - body.getBoundingClientRect().top) / rowHeight(),
    );
    focusRow(focusedIndex() < 0 ? firstInView : focusedIndex() + by);
  };
  const inTable = (action) => () => focusedIndex() >= 0 && action();
  bindKeys(
    {
      j: step(1),
      k: step(-1),
      ArrowDown: inTable(step(1)),
      ArrowUp: inTable(step(-1)),
      Home: inTable(() => focusRow(0)),
      End: inTable(() => focusRow(Infinity)),
    },
    signal,
  );
  for (const type of ["scroll", "resize"])
    addEventListener(type, () => draw(), { signal, passive: true });

  return {
    element,
    focusFirst: () => focusRow(0),
    show(shown, { sort, versions }) {
      [releases, drawn, showsVersions] = [shown, "", Boolean(versions)];
      element.setAttribute("aria-rowcount", releases.length + 1);
      patch(
        head,
        Object.entries(COLUMNS).map(([column, title]) => heading(column, title, readSort(sort))),
      );
      draw();
    },
  };
}

function heading(column, title, sort) {
  const active = sort.column === column;
  const onclick = () => setQuery({ sort: active && !sort.reversed ? `-${column}` : column });
  const order = active ? (sort.reversed ? "descending" : "ascending") : null;
  const button = h("button", { onclick }, title, active && icon(sort.reversed ? "up" : "down"));
  return h("div", { role: "columnheader", class: `by-${column}`, "aria-sort": order }, button);
}

function row(release, index, height, showsVersions) {
  const cell = (column, ...content) => h("div", { role: "cell", class: `by-${column}` }, content);
  const second = (text) => text && h("span.muted.clip", text);
  const known = (word) =>
    word === "Unknown" ? h("span.muted", { "aria-label": word }, "–") : status(word);
  const properties = {
    role: "row",
    class: isFailing(release) && "failing",
    "data-key": keyOf(release),
    "aria-rowindex": index + 2,
    style: { top: `${index * height}px` },
  };
  const settled = release.state === "Ready" || release.state === "Suspended";
  const why = settled ? release.healthMessage : release.message;
  const { versions } = release;
  // A release that is up to date has no tag that could carry its note.
  const isUntold = versions?.error || (versions?.behind === "none" && versions.note);
  const ofVersions = versions && (showsVersions || isUntold) && describeVersions(versions);
  const tagged = (text) => h("div.tagged", second(text), versionTag(versions));
  return h(
    "div.releases-row",
    properties,
    cell(
      "name",
      h("a.clip", { href: releasePath(release), title: why || null }, release.name),
      tagged(release.namespace),
    ),
    cell(
      "status",
      h("div.state", status(stateOf(release)), release.held && h("span.tag.tone-warn", "Held")),
      second(shortFailure(why) || ofVersions),
    ),
    cell("sync", known(release.sync)),
    cell("health", known(release.health)),
    cell("chart", h("span.clip", release.chart), tagged(release.version)),
    cell("project", h("span.clip", release.project)),
    cell(
      "deployed",
      ago(release.deployed),
      release.revision && second(`Revision ${release.revision}`),
    ),
  );
}
