// The release's objects as a tree, beside its sources, dependencies and conditions.

import { fleet } from "../fleet/fleet.js";
import { h, patch } from "../lib/dom.js";
import { ago, count, fromKey, keyOf, sentence, shortRevision } from "../lib/format.js";
import { bindKeys, stepKeys } from "../lib/keys.js";
import { here, query, refine, releasePath } from "../lib/router.js";
import { checkbox, searchBox } from "../ui/controls.js";
import { kindIcon } from "../ui/icons.js";
import { empty } from "../ui/states.js";
import { mark, stateOf, status, toneOf } from "../ui/status.js";
import { objectDrawer } from "./object.js";
import { objectKey, walk } from "./subject.js";

const MOST_DEPENDANTS = 12;

export function resourcesTab(subject, signal, actions) {
  const [tree, side, options] = [h("div.card.tree"), h("aside.stack"), h("div.contents")];
  const search = searchBox({
    label: "Filter by kind or name",
    value: query().q,
    onchange: (q) => refine({ q }),
  });
  const showObject = objectDrawer(subject, signal, actions);

  function update() {
    const { objects, helmRelease } = subject.detail;
    const { q = "", troubled, object } = query();
    const words = q.toLowerCase().split(/\s+/);
    const wanted = (node) =>
      (!troubled || isTroubled(node)) &&
      words.every((word) => objectKey(node).toLowerCase().includes(word));
    const shown = pruned(objects, wanted);
    patch(
      options,
      checkbox("Only what needs attention", Boolean(troubled), (on) =>
        refine({ troubled: on && "true" }),
      ),
      h("span.spacer"),
      h("span.muted", count(walk(objects).length, "object")),
    );
    const head = h(
      "div.list-head",
      { "aria-hidden": true },
      h("span", "Object"),
      h("span", "Sync"),
      h("span", "Health"),
    );
    const home = helmRelease.split("/")[0];
    patch(
      tree,
      shown.length
        ? [
            head,
            h(
              "ul",
              { "aria-label": "Objects" },
              shown.map((node) => rows(node, [], home)),
            ),
          ]
        : nothing(objects),
    );
    patch(side, details(subject));
    showObject(object);
  }

  bindKeys({ ...stepKeys(tree, "a"), "/": () => search.input.focus() }, signal);
  fleet.onChange(() => patch(side, details(subject)), signal);
  return {
    element: h(
      "div.columns",
      h("div.stack", h("div.toolbar", search.element, options), tree),
      side,
    ),
    update,
  };
}

function isTroubled({ sync, health }) {
  return sync === "OutOfSync" || ["Degraded", "Missing", "Progressing"].includes(health);
}

/** Trouble first, then what runs Pods, and hooks last. */
function rank(node) {
  if (walk([node]).some(isTroubled)) return 0;
  return node.hook ? 3 : node.children.length ? 1 : 2;
}

/** The wanted nodes and those above them, in the order of their rank. */
function pruned(nodes, wanted) {
  return nodes
    .map((node) => ({ ...node, children: pruned(node.children, wanted) }))
    .filter((node) => wanted(node) || node.children.length)
    .sort((a, b) => rank(a) - rank(b));
}

function nothing(objects) {
  if (objects.length) return empty({ symbol: "search", title: "No object matches" });
  return empty({
    symbol: "box",
    title: "No objects",
    text: "They appear here once the chart has been released.",
  });
}

/** `more` says, for each level down to this one, whether a sibling follows. */
function rows(node, more, home) {
  const guides = more.map((follows, level) =>
    h("span.guide", { class: [follows && "through", level === more.length - 1 && "elbow"] }),
  );
  const tone = node.health === "Healthy" ? "tone-plain" : toneOf(node.health);
  const name = h(
    "a.clip",
    { href: here({ object: objectKey(node) }) },
    h("span.muted", node.kind),
    h("strong", node.name),
    node.namespace && node.namespace !== home && h("span.muted", `in ${node.namespace} `),
    node.hook && h("span.tag.tone-plain", "Hook"),
  );
  const worthSaying =
    node.message &&
    (node.health !== "Healthy" ||
      node.sync === "Unknown" ||
      isTroubled(node) ||
      node.message.includes("restarts"));
  const label = h(
    "div.tree-label",
    { class: [tone, node.children.length > 0 && "owner"] },
    h("span.kind", kindIcon(node.kind)),
    name,
    worthSaying && h("p.message", node.message),
  );
  return [
    h(
      "li.tree-row",
      { class: !more.length && "root", "data-key": objectKey(node), "aria-level": more.length + 1 },
      h("div.tree-name", guides, label),
      node.sync ? status(node.sync) : h("span"),
      status(node.health),
    ),
    node.children.map((child, index) =>
      rows(child, [...more, index < node.children.length - 1], home),
    ),
  ];
}

function details(subject) {
  const { sources, conditions, summary, causes } = subject.detail;
  const dependants = fleet.dependantsOf(subject);
  const more = dependants.length - MOST_DEPENDANTS;
  const rest =
    more > 0
      ? [
          h(
            "li",
            h(
              "p",
              h(
                "a.link",
                { href: `/graph?q=${encodeURIComponent(keyOf(subject))}` },
                `And ${more} more`,
              ),
            ),
          ),
        ]
      : [];
  const sections = {
    Source: sources.map(source),
    "Depends on": summary.dependsOn.map(dependency),
    "Needed by": [...dependants.slice(0, MOST_DEPENDANTS).map(dependency), ...rest],
    Conditions: conditions.map((each) => condition(each, causes)),
  };
  return Object.entries(sections).map(
    ([title, items]) =>
      items.length > 0 &&
      h("section.card", { "data-key": title }, h("h3", title), h("ul.details", items)),
  );
}

function source({ kind, state, revision, message, ...id }) {
  const what = h(
    "p",
    kind,
    revision && [" · ", h("span.mono", { title: revision }, shortRevision(revision))],
  );
  return h(
    "li",
    mark(state),
    h("strong", keyOf(id)),
    what,
    message && h("p.message", sentence(message)),
  );
}

function dependency(key) {
  const release = fleet.releases.get(key);
  if (!release)
    return h(
      "li",
      mark("Unknown"),
      h("span", key),
      fleet.loaded && h("p", "It does not exist, or you may not see it."),
    );
  return h("li", mark(stateOf(release)), h("a.link", { href: releasePath(fromKey(key)) }, key));
}

function condition({ type, status: truth, reason, message, lastTransitionTime }, causes) {
  const whenTrue = {
    Stalled: "Failed",
    Reconciling: "Waiting",
    Remediated: "Missing",
    Drifted: "OutOfSync",
  }[type];
  const whenFalse = whenTrue
    ? "Healthy"
    : type === "Synced"
      ? "OutOfSync"
      : reason === "Progressing"
        ? "Waiting"
        : "Failed";
  const word = { True: whenTrue ?? "Healthy", False: whenFalse }[truth] ?? "Unknown";
  const repeated = causes.some((cause) => message.includes(cause));
  return h(
    "li",
    h("span.contents", { "aria-hidden": true }, mark(word)),
    h("span", h("strong", type), h("span.muted", ` ${truth}`)),
    ago(lastTransitionTime),
    h(
      "p.message",
      [reason !== type && reason, !repeated && sentence(message)].filter(Boolean).join(": "),
    ),
  );
}
