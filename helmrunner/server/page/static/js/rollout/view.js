// The staged rollouts, live. The server works them out, and the URL's parameters choose them.

import { store } from "../list/store.js";
import { unwatchedNote } from "../list/unwatched.js";
import { h, patch } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { bindKeys } from "../lib/keys.js";
import { query, setQuery } from "../lib/router.js";
import { follow } from "../lib/stream.js";
import { abortPrevious } from "../lib/timing.js";
import { searchBox, select } from "../ui/controls.js";
import { icon } from "../ui/icons.js";
import { empty, failure, loading, notice } from "../ui/states.js";
import { labelOf } from "../ui/status.js";
import { rolloutCard } from "./stages.js";

const SETUP = `metadata:
  annotations:
    helmrunner.io/follows: staging/web
    helmrunner.io/soak: 1h`;

export function rolloutView(signal) {
  const [filters, content] = [h("div.contents"), h("div.stack.rollouts")];
  const search = searchBox({
    label: "Search chart or release",
    onchange: (q) => setQuery({ q }),
  });
  const nextStream = abortPrevious(signal);
  let [rollouts, error, followed, reconnect] = [null, null, null, null];
  const folds = {
    open: new Set(),
    toggle(id, isOpen) {
      folds.open[isOpen ? "add" : "delete"](id);
      draw();
    },
  };

  function update() {
    const { namespace = "", name = "" } = query();
    if (followed !== `${namespace}/${name}`) {
      [rollouts, error, followed] = [null, null, `${namespace}/${name}`];
      const snapshot = ({ items }) => {
        [rollouts, error] = [items, null];
        draw();
      };
      const onError = (caught, final) => {
        [rollouts, error] = [final ? null : rollouts, caught];
        draw();
      };
      const options = { handlers: { snapshot }, onError, signal: nextStream() };
      reconnect = follow("/rollouts/watch", { namespace, name, orList: true }, options);
    }
    document.title = "Rollouts · helmrunner";
    draw();
  }

  function draw() {
    if (signal.aborted) return;
    const { q = "", namespace, name } = query();
    if (search.input.value !== q) search.input.value = q;
    const shown = rollouts?.filter((each) => !q || matches(each, q));
    const isFiltered = Boolean(q || namespace || name);
    patch(
      filters,
      namespaceChoice(namespace),
      name && h("span.tag.tone-plain", `Only ${name}`),
      isFiltered && h("a.button.quiet", { href: "/rollouts" }, icon("close"), "Clear"),
      h("span.spacer.wide-only"),
      shown && h("span.muted.wide-only", { "data-key": "count" }, count(shown.length, "rollout")),
    );
    patch(
      content,
      unwatchedNote(),
      shown && error && !store.error && notice("bad", `This may be out of date: ${error.message}`),
      shown?.length
        ? shown.map((each) => rolloutCard(each, folds))
        : h("div.card", shown ? none(isFiltered) : error ? failure(error, reconnect) : loading()),
    );
  }

  let namespaces = "";
  const onListChange = () => {
    const before = namespaces;
    namespaces = `${store.namespaces()} ${store.unwatched} ${Boolean(store.error)}`;
    if (namespaces !== before) draw();
  };
  store.onChange(onListChange, signal);
  bindKeys({ "/": () => (search.input.focus(), search.input.select()) }, signal);
  const toolbar = h("div.toolbar", { role: "search" }, search.element, filters);
  return { element: h("div.stack", h("h1.visually-hidden", "Rollouts"), toolbar, content), update };
}

function namespaceChoice(value) {
  const options = [["", "All namespaces"], ...store.namespaces().map((each) => [each, each])];
  const onchange = (namespace) => setQuery({ namespace, name: "" });
  return select({ label: "Namespace", value, options, onchange });
}

function matches({ chart, version, state, stages }, search) {
  const releases = stages.flatMap((each) => each.groups).flatMap((each) => each.releases);
  const shown = releases.flatMap((each) => [each.name, labelOf(each.state)]);
  const text = [chart, version, state, ...shown].join(" ").toLowerCase();
  return search.split(/\s+/).every((word) => text.includes(word.toLowerCase()));
}

function none(isFiltered) {
  if (isFiltered)
    return empty({
      symbol: "search",
      title: "No rollout matches",
      text: "No such release follows another, or leads one that you may see.",
      action: h("a.button", { href: "/rollouts" }, "All rollouts"),
    });
  return empty({
    symbol: "graph",
    title: "No staged rollouts",
    text: "No release that you may see follows another. With these annotations, a release takes a new chart version only after staging/web has run it, Ready and Healthy, for an hour.",
    action: h("code.setup", SETUP),
  });
}
