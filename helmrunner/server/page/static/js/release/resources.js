// The release's objects as a tree, beside its sources, dependencies and conditions.

import { store } from "../list/store.js";
import { h, patch } from "../lib/dom.js";
import { ago, count, fromKey, keyOf, shortRevision } from "../lib/format.js";
import { bindKeys, stepKeys } from "../lib/keys.js";
import { mentionsRestarts, shortBlockedChange } from "../lib/messages.js";
import { currentUrl, query, setQuery, releasePath, withQuery } from "../lib/router.js";
import { checkbox, searchBox } from "../ui/controls.js";
import { kindIcon } from "../ui/icons.js";
import { message, phrase } from "../ui/message.js";
import { empty } from "../ui/states.js";
import { labelOf, mark, status, toneOf } from "../ui/status.js";
import { objectDrawer } from "./object.js";
import { objectKey, walk } from "./watch.js";

const MAX_DEPENDANTS = 12;

export function resourcesTab(watched, signal, actions) {
  const [tree, side, options] = [h("div.card.tree"), h("aside.stack"), h("div.contents")];
  const search = searchBox({
    label: "Filter by kind or name",
    value: query().q,
    onchange: (q) => setQuery({ q }),
  });
  const showObject = objectDrawer(watched, signal, actions);

  function update() {
    const { objects, helmRelease } = watched.detail;
    const { q = "", troubled, object } = query();
    const words = q.toLowerCase().split(/\s+/);
    const wanted = (node) =>
      (!troubled || needsAttention(node)) &&
      words.every((word) => objectKey(node).toLowerCase().includes(word));
    const shown = filtered(objects, wanted);
    patch(
      options,
      checkbox("Only what needs attention", Boolean(troubled), (on) =>
        setQuery({ troubled: on && "true" }),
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
    const targetNamespace = helmRelease.split("/")[0];
    patch(
      tree,
      shown.length
        ? [
            head,
            h(
              "ul",
              { "aria-label": "Objects" },
              shown.map((node) => rows(node, [], targetNamespace)),
            ),
          ]
        : emptyState(objects),
    );
    patch(side, details(watched));
    showObject(object);
  }

  bindKeys({ ...stepKeys(tree, "a"), "/": () => search.input.focus() }, signal);
  store.onChange(() => patch(side, details(watched)), signal);
  return {
    element: h(
      "div.columns",
      h("div.stack", h("div.toolbar", search.element, options), tree),
      side,
    ),
    update,
  };
}

function needsAttention({ sync, health }) {
  return sync === "OutOfSync" || ["Degraded", "Missing", "Progressing"].includes(health);
}

/** Sorts objects that need attention first, then those that own others, and hooks last. */
function rank(node) {
  if (walk([node]).some(needsAttention)) return 0;
  return node.hook ? 3 : node.children.length ? 1 : 2;
}

/** The wanted nodes and those above them, in the order of their rank. */
function filtered(nodes, wanted) {
  return nodes
    .map((node) => ({ ...node, children: filtered(node.children, wanted) }))
    .filter((node) => wanted(node) || node.children.length)
    .sort((a, b) => rank(a) - rank(b));
}

function emptyState(objects) {
  if (objects.length) return empty({ symbol: "search", title: "No object matches" });
  return empty({
    symbol: "box",
    title: "No objects",
    text: "They appear here once the chart has been released.",
  });
}

/** `more` says, for each level down to this one, whether a sibling follows. */
function rows(node, more, targetNamespace) {
  const guides = more.map((follows, level) =>
    h("span.guide", { class: [follows && "through", level === more.length - 1 && "elbow"] }),
  );
  const tone = node.health === "Healthy" ? "tone-plain" : toneOf(node.health);
  const name = h(
    "a",
    { href: currentUrl({ object: objectKey(node) }) },
    h("span.muted", node.kind),
    h("strong", node.name),
    node.namespace &&
      node.namespace !== targetNamespace &&
      h("span.muted", `in ${node.namespace} `),
    node.hook && h("span.tag.tone-plain", "Hook"),
  );
  const showsMessage =
    node.message &&
    (node.health !== "Healthy" ||
      node.sync === "Unknown" ||
      needsAttention(node) ||
      mentionsRestarts(node.message));
  const label = h(
    "div.tree-label",
    { class: [tone, node.children.length > 0 && "owner"] },
    h("span.kind", kindIcon(node.kind)),
    name,
    showsMessage && h("p.message", phrase(node.message)),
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
      rows(child, [...more, index < node.children.length - 1], targetNamespace),
    ),
  ];
}

function details(watched) {
  const { sources, conditions, summary, causes } = watched.detail;
  const dependants = store.dependantsOf(watched);
  const more = dependants.length - MAX_DEPENDANTS;
  const rest =
    more > 0
      ? [
          h(
            "li",
            h(
              "p",
              h(
                "a.link",
                { href: `/graph?q=${encodeURIComponent(keyOf(watched))}` },
                `And ${more} more`,
              ),
            ),
          ),
        ]
      : [];
  const sections = {
    Source: sources.map(source),
    "Depends on": [...new Set(summary.dependsOn)].map((key) => dependency(key, summary)),
    "Needed by": [...dependants.slice(0, MAX_DEPENDANTS).map((key) => dependency(key)), ...rest],
    Conditions: conditions.map((each) => condition(each, causes)),
  };
  return Object.entries(sections).map(
    ([title, items]) =>
      items.length > 0 &&
      h("section.card", { "data-key": title }, h("h3", title), h("ul.details", items)),
  );
}

function source({ kind, state, revision, message: text, ...id }) {
  const what = h(
    "p",
    kind,
    revision && [" · ", h("span.mono", { title: revision }, shortRevision(revision))],
  );
  // The sources' view has no row for the HelmChart that a release generates.
  const href = withQuery("/sources", { source: `${kind}/${keyOf(id)}` });
  return h(
    "li",
    mark(state),
    kind === "HelmChart" ? h("strong", keyOf(id)) : h("a.link", { href }, keyOf(id)),
    what,
    text && h("p.message", message(text)),
  );
}

/** A release that this one depends on or, without `summary`, one that depends on it. */
function dependency(key, summary) {
  const release = store.releases.get(key);
  const isHidden = summary?.hiddenDependencies.includes(key);
  const word = release?.status ?? (isHidden ? "NotVisible" : store.loaded ? "NotFound" : "Unknown");
  const blocker = summary?.blocker?.name === key && summary.blocker;
  return h(
    "li",
    { "data-key": key },
    mark(word),
    release ? h("a.link", { href: releasePath(fromKey(key)) }, key) : h("span", key),
    blocker && h("span", h("span.tag.tone-warn", "Blocks")),
    word !== "Unknown" && h("p", word === "NotVisible" ? "Not visible to you" : labelOf(word)),
    blocker && !isHidden && h("p.message", message(shortBlockedChange(blocker.cause))),
  );
}

function condition({ type, status: truth, reason, message: text, lastTransitionTime }, causes) {
  const whenTrue = {
    Stalled: "Failed",
    Reconciling: "Waiting",
    Remediated: "Remediated",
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
  const repeated = causes.some((cause) => text.includes(cause));
  return h(
    "li",
    h("span.contents", { "aria-hidden": true }, mark(word)),
    h("span", h("strong", type), h("span.muted", ` ${truth}`)),
    ago(lastTransitionTime),
    h(
      "p.message",
      reason !== type && [reason, !repeated && text && ": "],
      !repeated && message(text),
    ),
  );
}
