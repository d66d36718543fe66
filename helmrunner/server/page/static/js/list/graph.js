// The `dependsOn` graph: the releases that match the filters, with all their dependencies.

import { h, patch, svg } from "../lib/dom.js";
import { count, fromKey, keyOf } from "../lib/format.js";
import { bindKeys, stepKeys } from "../lib/keys.js";
import { releasePath } from "../lib/router.js";
import { empty, notice } from "../ui/states.js";
import { mark, stateOf, toneOf, labelOf } from "../ui/status.js";
import { isFailing } from "./filters.js";
import { store } from "./store.js";
import { NODE, inverted, layOut, reachable } from "./layout.js";

const MAX_RELEASES = 200;
/** A wide graph shrinks to fit, but only as far as it stays readable. */
const [SMALLEST_ZOOM, MARGINS] = [0.75, 60];

export function dependencyGraph(signal) {
  const element = h("div.stack");
  let needs = new Map();
  let layout = null;
  let [note, traced] = ["", ""];
  bindKeys(stepKeys(element, "a.node"), signal);
  addEventListener("resize", draw, { signal });

  /** Dims every release that is neither a dependency nor a dependant of this one. */
  function trace(key) {
    traced = key;
    draw();
  }

  function draw() {
    if (!needs.size) {
      const text = "None of these releases has a spec.dependsOn, or is named in one.";
      return patch(
        element,
        h("div.card", empty({ symbol: "graph", title: "No dependencies", text })),
      );
    }
    const highlighted =
      needs.has(traced) &&
      new Set([...reachable(traced, needs), ...reachable(traced, inverted(needs))]);
    const dim = (...keys) => highlighted && !keys.every((key) => highlighted.has(key)) && "dimmed";
    const zoom = Math.max(
      SMALLEST_ZOOM,
      Math.min(1, (element.parentElement.clientWidth - MARGINS) / layout.width),
    );
    const canvas = h(
      "div.graph-canvas",
      { style: { zoom, width: `${layout.width}px`, height: `${layout.height}px` } },
      svg(
        "svg",
        { "aria-hidden": true },
        layout.edges.map((each) => edge(each, dim(each.from, each.to))),
      ),
      layout.nodes.map((each) => node(each, needs.get(each.key), dim(each.key), trace)),
    );
    const cycles = layout.edges.filter((each) => each.cycle);
    patch(
      element,
      cycles.map(({ from, to }) =>
        notice(
          "warn",
          `${to} depends on ${from}, which closes a cycle. None of its releases can start.`,
        ),
      ),
      note && notice("plain", note),
      h(
        "div.card",
        { "data-key": "graph" },
        h("div.graph", { role: "group", "aria-label": "Dependency graph" }, canvas),
        legend(),
      ),
    );
  }

  return {
    element,
    focusFirst: () => element.querySelector("a.node")?.focus(),
    show(shown) {
      const all = new Map([...store.releases].map(([key, release]) => [key, release.dependsOn]));
      const needed = new Set([...all.values()].flat());
      const linked = shown.map(keyOf).filter((key) => needed.has(key) || all.get(key).length);
      const dependants = inverted(all);
      const matched = linked.slice(0, MAX_RELEASES);
      const around = [...new Set([...matched, ...matched.flatMap((key) => dependants.get(key))])];
      const keys = around.slice(0, MAX_RELEASES).flatMap((key) => [...reachable(key, all)]);
      needs = new Map(keys.map((key) => [key, [...new Set(all.get(key))]]));
      layout = layOut(needs);
      const left = new Set([...linked, ...around].filter((key) => !needs.has(key))).size;
      note = left ? `Left out: ${count(left, "more release")}. Search or filter to see them.` : "";
      draw();
    },
  };
}

function node({ key, x, y }, others, dimmed, trace) {
  const release = store.releases.get(key);
  const { namespace, name } = fromKey(key);
  const style = {
    left: `${x}px`,
    top: `${y}px`,
    width: `${NODE.width}px`,
    height: `${NODE.height}px`,
  };
  const label = (text) =>
    h("div", h("strong.clip", name), h("span.muted.clip", `${namespace} · ${text}`));
  if (!release) {
    const title = `${key} does not exist, or you may not see it`;
    return h(
      "div.node.absent.tone-warn",
      { style, title, class: dimmed, "data-key": key },
      mark("Missing"),
      label("Not found"),
    );
  }
  const word = release.state === "Ready" && isFailing(release) ? release.health : stateOf(release);
  const [on, off] = [() => trace(key), () => trace("")];
  const properties = {
    style,
    href: releasePath(release),
    class: [toneOf(word), dimmed],
    title: others.length ? `${key} depends on ${others.join(", ")}` : key,
    "data-key": key,
  };
  return h(
    "a.node",
    { ...properties, onmouseenter: on, onfocus: on, onmouseleave: off, onblur: off },
    mark(word),
    label(labelOf(word)),
  );
}

function edge({ from, to, points, cycle }, dimmed) {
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
  const broken = !needed || isFailing(needed);
  const kind = cycle ? "cycle" : needed?.ready ? "" : `blocking${broken ? " broken" : ""}`;
  const properties = { class: [kind, dimmed], "data-key": `${from} ${to}` };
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
    sample("blocking", "Not ready yet"),
    sample("blocking broken", "Failing or missing"),
    h("span.spacer"),
    "Releases without dependencies are left out",
  );
}
