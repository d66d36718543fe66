// The `dependsOn` graph: the releases that match the filters, with all their dependencies.

import { h, patch, svg } from "../lib/dom.js";
import { count, fromKey, keyOf } from "../lib/format.js";
import { bindKeys, stepKeys } from "../lib/keys.js";
import { shortBlockedChange } from "../lib/messages.js";
import { releasePath } from "../lib/router.js";
import { message, plainMessage } from "../ui/message.js";
import { empty, notice } from "../ui/states.js";
import { mark, toneOf, labelOf } from "../ui/status.js";
import { isFailing } from "./filters.js";
import { store } from "./store.js";
import { NODE, inverted, layOut, reachable } from "./layout.js";
import { addedHeight } from "./lines.js";

const [MAX_RELEASES, MAX_BLOCKED] = [200, 8];
const NOT_VISIBLE = "Not visible to you";
/** A wide graph shrinks to fit, but only as far as it stays readable. */
const [SMALLEST_ZOOM, MARGINS] = [0.75, 60];
/** The width of a node less its mark and padding. */
const TEXT_WIDTH = NODE.width - 49;

export function dependencyGraph(signal) {
  const element = h("div.stack");
  let needs = new Map();
  let layout = null;
  let [note, traced] = ["", ""];
  /** All that the drawing shows. A change to any other release leaves it alone. */
  let drawn = [];
  bindKeys(stepKeys(element, "a.node"), signal);
  addEventListener("resize", draw, { signal });

  /** Dims every release that is neither a dependency nor a dependant of this one. */
  function trace(key) {
    traced = key;
    const kept =
      needs.has(key) && new Set([...reachable(key, needs), ...reachable(key, inverted(needs))]);
    for (const each of element.querySelectorAll(".graph-canvas [data-key]")) {
      const keys = each.dataset.key.split(" ");
      each.classList.toggle("dimmed", kept && !keys.every((other) => kept.has(other)));
    }
  }

  function draw() {
    if (!needs.size) {
      const text = "None of these releases has a spec.dependsOn, or is named in one.";
      return patch(
        element,
        h("div.card", empty({ symbol: "graph", title: "No dependencies", text })),
      );
    }
    const zoom = Math.max(
      SMALLEST_ZOOM,
      Math.min(1, (element.parentElement.clientWidth - MARGINS) / layout.width),
    );
    const releases = [...needs.keys()].map((key) => store.releases.get(key)).filter(Boolean);
    const hidden = new Set(releases.flatMap((each) => each.hiddenDependencies));
    const blocked = releases.filter((each) => each.blocker);
    const blockers = new Set(blocked.map((each) => each.blocker.name));
    const facts = (key) => ({ isHidden: hidden.has(key), blocks: blockers.has(key) });
    const canvas = h(
      "div.graph-canvas",
      { style: { zoom, width: `${layout.width}px`, height: `${layout.height}px` } },
      svg(
        "svg",
        { "aria-hidden": true },
        layout.edges.map((each) => edge(each, hidden.has(each.from))),
      ),
      layout.nodes.map((each) => node(each, facts(each.key), trace)),
    );
    const cycles = layout.edges.filter((each) => each.cycle);
    patch(
      element,
      cycles.map((each) => cycleNotice(each, needs)),
      note && notice("plain", note),
      h(
        "div.card",
        { "data-key": "graph" },
        h("div.graph", { role: "group", "aria-label": "Dependency graph" }, canvas),
        legend(),
        blocked.length > 0 && blockedList(blocked),
      ),
    );
    trace(traced);
  }

  return {
    element,
    focusFirst: () => element.querySelector("a.node")?.focus(),
    show(shown) {
      const all = new Map();
      const dependants = new Map();
      for (const [key, { dependsOn }] of store.releases) {
        if (dependsOn.length) all.set(key, dependsOn);
        for (const other of dependsOn) {
          if (!dependants.has(other)) dependants.set(other, []);
          dependants.get(other).push(key);
        }
      }
      const linked = shown.map(keyOf).filter((key) => dependants.has(key) || all.has(key));
      const matched = linked.slice(0, MAX_RELEASES);
      const following = matched.flatMap((key) => dependants.get(key) ?? []);
      const around = [...new Set([...matched, ...following])];
      const keys = around.slice(0, MAX_RELEASES).flatMap((key) => [...reachable(key, all)]);
      needs = new Map(keys.map((key) => [key, [...new Set(all.get(key))]]));
      const left = new Set([...linked, ...around].filter((key) => !needs.has(key))).size;
      note = left ? `Left out: ${count(left, "more release")}. Search or filter to see them.` : "";
      const before = drawn;
      drawn = [note, ...[...needs.keys()].map((key) => store.releases.get(key) ?? key)];
      if (drawn.length === before.length && drawn.every((each, at) => each === before[at])) return;
      layout = layOut(needs, heightOf);
      draw();
    },
  };
}

/** A cycle stops its releases only once each of them waits for the next. */
function cycleNotice({ from, to }, needs) {
  const waitsFor = (key) => store.releases.get(key)?.blocker?.name;
  const waits = new Map([...needs.keys()].map((key) => [key, [waitsFor(key)].filter(Boolean)]));
  const isStuck = waitsFor(to) === from && reachable(from, waits).has(to);
  return notice(
    isStuck ? "bad" : "warn",
    `${to} depends on ${from}, which closes a cycle. `,
    isStuck
      ? "Its releases wait for each other, so none of them is installed or upgraded."
      : "It would stop its releases if none of them were Ready.",
  );
}

function blockedList(blocked) {
  const more = blocked.length - MAX_BLOCKED;
  const item = (release) =>
    h(
      "li",
      { "data-key": keyOf(release) },
      h("a.link", { href: releasePath(release) }, keyOf(release)),
      h("span.muted", message(shortBlockedChange(release.blocker.cause))),
    );
  return h(
    "ul.blocked",
    { "aria-label": "Releases that a dependency blocks" },
    blocked.slice(0, MAX_BLOCKED).map(item),
    more > 0 && h("li.muted", `And ${count(more, "more release")}. Search to see their causes.`),
  );
}

/** A node's size does not change with its state, so there is room for a long one. */
function heightOf(key) {
  const { namespace, name } = fromKey(key);
  const state = store.releases.has(key) ? "Progressing" : NOT_VISIBLE;
  return NODE.height + addedHeight(name, `${namespace} · ${state}`, TEXT_WIDTH);
}

function node({ key, x, y, height }, { isHidden, blocks }, trace) {
  const release = store.releases.get(key);
  const { namespace, name } = fromKey(key);
  const style = {
    left: `${x}px`,
    top: `${y}px`,
    width: `${NODE.width}px`,
    height: `${height}px`,
  };
  const word = release?.status ?? (isHidden ? "NotVisible" : "NotFound");
  const text = word === "NotVisible" ? NOT_VISIBLE : labelOf(word);
  const content = [
    mark(word),
    h("div", h("strong", name), h("span.muted", `${namespace} · ${text}`)),
    blocks && h("span.tag.tone-warn.blocks", "Blocks"),
  ];
  const properties = { style, class: toneOf(word), title: key, "data-key": key };
  if (!release) return h("div.node.absent", properties, content);
  const { dependsOn, cause } = release;
  const [on, off] = [() => trace(key), () => trace("")];
  const about = dependsOn.length ? `${key} depends on ${dependsOn.join(", ")}` : key;
  const link = {
    href: releasePath(release),
    title: [about, plainMessage(cause)].join("\n").trim(),
    "aria-label": [name, namespace, text, blocks && "blocks"].filter(Boolean).join(", "),
  };
  const tracing = { onmouseenter: on, onfocus: on, onmouseleave: off, onblur: off };
  return h("a.node", { ...properties, ...link, ...tracing }, content);
}

function edge({ from, to, points, cycle }, isHidden) {
  let [x, y] = [points[0].x + NODE.width, points[0].y];
  let path = `M${x} ${y}`;
  for (const point of points.slice(1)) {
    const bend = Math.max(32, (point.x - x) / 2);
    // An edge that runs backwards curves beneath the nodes.
    const dip = cycle ? NODE.height : 0;
    path += `C${x + bend} ${y + dip} ${point.x - bend} ${point.y + dip} ${point.x - 2} ${point.y}`;
    [x, y] = point === points.at(-1) ? [point.x - 2, point.y] : [point.x + NODE.width, point.y];
    path += `H${x}`;
  }
  const needed = store.releases.get(from);
  const blocks = store.releases.get(to)?.blocker?.name === from;
  const broken = needed ? isFailing(needed) : !isHidden;
  const kinds = [cycle && "cycle", blocks && "blocking", broken && "broken"];
  const properties = { class: kinds, "data-key": `${from} ${to}` };
  return svg(
    "g.edge",
    properties,
    svg("path", { d: path }),
    svg("path", { d: `M${x - 5} ${y - 4}l5 4l-5 4` }),
  );
}

function legend() {
  const sample = (kind, text) => {
    const line = svg(
      "g.edge",
      { class: kind },
      svg("path", { d: "M1 5h24" }),
      svg("path", { d: "M20 1l5 4l-5 4" }),
    );
    return h("span", svg("svg", { width: 26, height: 10, "aria-hidden": true }, line), text);
  };
  return h(
    "div.legend",
    sample("", "Comes before"),
    sample("blocking", "Blocks"),
    sample("broken", "Failing or not found"),
    h("span.spacer"),
    "Releases without dependencies are left out",
  );
}
