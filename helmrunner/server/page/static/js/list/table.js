// The table of releases. It draws only the rows in view, so it stays fast with thousands.

import { h, patch } from "../lib/dom.js";
import { ago, keyOf } from "../lib/format.js";
import { bindKeys } from "../lib/keys.js";
import { setQuery, releasePath } from "../lib/router.js";
import { icon } from "../ui/icons.js";
import { plainMessage } from "../ui/message.js";
import { status, toneOf } from "../ui/status.js";
import { causeOf, chartOf } from "./cause.js";
import { isFailing, readSort } from "./filters.js";
import { addedHeight, linesOf } from "./lines.js";
import { describeVersions, versionTag } from "./versions.js";

const OVERSCAN_ROWS = 8;
/** A cause on lines of its own. */
const CAUSE = { margins: 56, mostLines: 12 };
/** A word as wide as a tag of versions. */
const TAG = " ".padEnd(14, "x");
const COLUMNS = {
  name: "Release",
  status: "Status",
  sync: "Sync",
  health: "Health",
  chart: "Chart",
  project: "Project",
  deployed: "Deployed",
};

export function releaseTable(selection, signal) {
  const head = h("div.releases-head", { role: "row", "aria-rowindex": 1 });
  const body = h("div.releases-body", { role: "rowgroup" });
  const element = h("div.card.releases", { role: "table", "aria-label": "Releases" }, head, body);
  let releases = [];
  let drawn = "";
  let sort = readSort();
  let showsVersions = false;
  /** Where each row starts, and then where the last one ends. */
  let tops = null;
  /** Each row's height without a cause below it. */
  let heights = [];

  const rowAt = (y) => firstIndex(0, releases.length, (index) => tops[index + 1] > y);
  const focusedIndex = () => {
    const key = document.activeElement.closest(".releases-row")?.dataset.key;
    return key ? releases.findIndex((each) => keyOf(each) === key) : -1;
  };

  /** Draws the rows in view, and the row `kept`, which has the focus or is about to get it. */
  function draw(kept = focusedIndex()) {
    if (!element.isConnected) return;
    tops ??= measure();
    body.style.height = `${tops.at(-1)}px`;
    const above = -body.getBoundingClientRect().top;
    const first = Math.max(0, rowAt(above) - OVERSCAN_ROWS);
    const end = Math.min(releases.length, rowAt(above + innerHeight) + 1 + OVERSCAN_ROWS);
    if (drawn === `${first} ${end} ${kept}`) return;
    drawn = `${first} ${end} ${kept}`;
    const indexes = Array.from({ length: end - first }, (_, offset) => first + offset);
    if (kept >= end) indexes.push(kept);
    else if (kept >= 0 && kept < first) indexes.unshift(kept);
    const place = (index) => ({
      top: `${tops[index]}px`,
      height: `${tops[index + 1] - tops[index]}px`,
      "--row-height": `${heights[index]}px`,
    });
    patch(
      body,
      indexes.map((index) => row(releases[index], index, place(index), selection, showsVersions)),
    );
  }

  /** On a narrow screen, the style sheet puts a cause below its row and gives its line's height. */
  function measure() {
    const style = getComputedStyle(element);
    const [height, line] = ["--row-height", "--cause-line"].map((name) =>
      parseFloat(style.getPropertyValue(name)),
    );
    const [nameWidth, chartWidth] = [".by-name", ".by-chart"].map(
      (column) => head.querySelector(column).clientWidth,
    );
    heights = releases.map((release) => {
      const tag = !chartWidth && versionTag(release) ? TAG : "";
      return height + addedHeight(release.name, release.namespace + tag, nameWidth);
    });
    const [found, width] = [[0], element.clientWidth - CAUSE.margins];
    releases.forEach((release, index) => {
      const lines = line ? linesOf(secondLine(release, showsVersions) ?? "", width) : 0;
      found.push(found[index] + heights[index] + line * Math.min(lines, CAUSE.mostLines));
    });
    return found;
  }

  function redraw() {
    drawn = "";
    patch(
      head,
      h("div.by-select", { role: "columnheader" }, selection.allBox()),
      Object.entries(COLUMNS).map(([column, title]) => heading(column, title, sort)),
    );
    draw();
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
    if (!tops) return;
    const hidden = head.getBoundingClientRect().bottom - body.getBoundingClientRect().top;
    const firstInView = firstIndex(0, releases.length, (index) => tops[index] >= hidden - 1);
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
      x: inTable(() => void selection.toggle(releases[focusedIndex()])),
    },
    signal,
  );
  addEventListener("scroll", () => draw(), { signal, passive: true });
  addEventListener("resize", () => ((tops = null), redraw()), { signal, passive: true });

  return {
    element,
    redraw,
    focusFirst: () => focusRow(0),
    show(shown, chosen) {
      [releases, tops] = [shown, null];
      [sort, showsVersions] = [readSort(chosen.sort), Boolean(chosen.versions)];
      element.setAttribute("aria-rowcount", releases.length + 1);
      redraw();
    },
  };
}

/** A binary search. `test` is false up to some index, and true from there on. */
function firstIndex(low, high, test) {
  while (low < high) {
    const middle = (low + high) >> 1;
    if (test(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

function secondLine(release, showsVersions) {
  const { versions } = release;
  // A release that is up to date has no tag that could carry its note.
  const isUntold = versions?.error || (versions?.behind === "none" && versions.note);
  const ofVersions = versions && (showsVersions || isUntold) ? describeVersions(versions) : "";
  return (showsVersions && !isFailing(release) && ofVersions) || causeOf(release) || ofVersions;
}

function others([, second, ...rest]) {
  return rest.length ? `+${rest.length + 1}: ${[second, ...rest].join(", ")}` : second;
}

function heading(column, title, sort) {
  const active = sort.column === column;
  const onclick = () => setQuery({ sort: active && !sort.reversed ? `-${column}` : column });
  const order = active ? (sort.reversed ? "descending" : "ascending") : null;
  const button = h("button", { onclick }, title, active && icon(sort.reversed ? "up" : "down"));
  return h("div", { role: "columnheader", class: `by-${column}`, "aria-sort": order }, button);
}

function row(release, index, style, selection, showsVersions) {
  const cell = (column, ...content) => h("div", { role: "cell", class: `by-${column}` }, content);
  const second = (text) => text && h("span.muted.clip", text);
  const known = (word) =>
    word === "Unknown" ? h("span.muted", { "aria-label": word }, "–") : status(word);
  const properties = {
    role: "row",
    class: [isFailing(release) && "failing", selection.has(release) && "selected"],
    "data-key": keyOf(release),
    "aria-rowindex": index + 2,
    style,
  };
  const { name, namespace, cause, projects } = release;
  const why = secondLine(release, showsVersions);
  const tagged = (content) => h("div.tagged", content, versionTag(release));
  const link = {
    href: releasePath(release),
    title: [keyOf(release), plainMessage(cause)].join("\n").trim(),
    "aria-label": name,
  };
  return h(
    "div.releases-row",
    properties,
    cell("select", selection.box(release)),
    cell(
      "name",
      h("a", link, name),
      tagged(h("span.muted.namespace", namespace)),
    ),
    cell(
      "status",
      h(
        "div.state",
        status(release.status),
        release.also.map((word) => h("span.tag", { class: toneOf(word) }, word)),
      ),
      why && h("span.muted.clip.why", why),
    ),
    cell("sync", known(release.sync)),
    cell("health", known(release.health)),
    cell(
      "chart",
      h("span.clip", chartOf(release)),
      tagged(second(release.version || (release.wantedChart && "Not installed"))),
    ),
    cell(
      "project",
      h("span.clip", projects[0]),
      projects.length > 1 && h("span.clip", { title: projects.join(", ") }, others(projects)),
    ),
    cell(
      "deployed",
      ago(release.deployed),
      release.revision && second(`Revision ${release.revision}`),
    ),
  );
}
