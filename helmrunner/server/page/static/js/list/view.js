// The list of releases: counts by status, the search and filters, and then the table or the graph.

import { h, patch } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { bindKeys } from "../lib/keys.js";
import { go, currentUrl, query, setQuery, releasePath } from "../lib/router.js";
import { searchBox, select } from "../ui/controls.js";
import { icon } from "../ui/icons.js";
import { empty, failure, loading } from "../ui/states.js";
import { inScope, sorted, withStatus } from "./filters.js";
import { store } from "./store.js";
import { dependencyGraph } from "./graph.js";
import { releaseTable } from "./table.js";
import { checkButton, VERSION_FILTERS } from "./versions.js";

const TILES = [
  ["", "All releases", "plain", "layers"],
  ["failing", "Failing", "bad", "bad"],
  ["progressing", "Progressing", "busy", "waiting"],
  ["out-of-sync", "Out of sync", "warn", "diff"],
  ["suspended", "Suspended", "paused", "paused"],
  ["ready", "Ready", "good", "good"],
];
const NO_FILTERS = { q: "", project: "", namespace: "", status: "", versions: "" };

export function listView({ graph }, signal) {
  const title = graph ? "Dependencies" : "Releases";
  const content = (graph ? dependencyGraph : releaseTable)(signal);
  const [tiles, filters, placeholder] = [
    h("nav.tiles", { "aria-label": "Status" }),
    h("div.contents"),
    h("div.card"),
  ];
  let shown = [];
  const check = checkButton(update, signal);
  const search = searchBox({
    label: "Search name, chart, message or label=value",
    onchange: (q) => setQuery({ q }),
    onkeydown: (event) => {
      if (event.key !== "Enter" && event.key !== "ArrowDown") return;
      event.preventDefault();
      if (event.key === "Enter" && shown.length === 1 && !graph) go(releasePath(shown[0]));
      else content.focusFirst();
    },
  });

  function update() {
    const chosen = query();
    const all = [...store.releases.values()];
    const scope = inScope(all, chosen);
    shown = sorted(withStatus(scope, chosen.status), chosen.sort);
    if (search.input.value !== (chosen.q ?? "")) search.input.value = chosen.q ?? "";
    document.title = `${title} · helmrunner`;
    patch(
      tiles,
      TILES.map((each) => tile(each, scope, chosen.status ?? "")),
    );
    patch(filters, filterControls(all, shown, chosen, !graph && check));
    content.element.hidden = !shown.length;
    placeholder.hidden = shown.length > 0;
    patch(placeholder, !shown.length && emptyState());
    content.show(shown, chosen);
  }

  bindKeys({ "/": () => (search.input.focus(), search.input.select()) }, signal);
  store.onChange(update, signal);
  const toolbar = h("div.toolbar", { role: "search" }, search.element, filters);
  return {
    element: h(
      "div.stack",
      h("h1.visually-hidden", title),
      tiles,
      toolbar,
      placeholder,
      content.element,
    ),
    update,
  };
}

function tile([status, label, tone, symbol], scope, chosen) {
  const number = withStatus(scope, status).length;
  const properties = {
    href: currentUrl({ status: status === chosen ? "" : status }),
    class: [`tone-${tone}`, !number && "none"],
    "aria-current": status === chosen || null,
  };
  return h(
    "a.card.tile",
    properties,
    h("span.tile-label", icon(symbol), label),
    h("strong", store.loaded ? number.toLocaleString("en") : "–"),
    h("span.share", { style: { "--share": `${(100 * number) / (scope.length || 1)}%` } }),
  );
}

function filterControls(all, shown, chosen, check) {
  const choice = (field, label) => {
    const names = [...new Set(all.map((each) => each[field]).filter(Boolean))].sort();
    const options = [["", `All ${field}s`], ...names.map((name) => [name, name])];
    const onchange = (value) => setQuery({ [field]: value });
    return (
      (names.length > 0 || chosen[field]) &&
      select({ label, value: chosen[field], options, onchange })
    );
  };
  const filtered = Object.keys(NO_FILTERS).some((name) => chosen[name]);
  const total = count(all.length, "release");
  return [
    choice("project", "Project"),
    choice("namespace", "Namespace"),
    (all.length > 0 || chosen.versions) &&
      select({
        label: "Chart versions",
        value: chosen.versions,
        options: [["", "All versions"], ...[...VERSION_FILTERS].map(([id, [text]]) => [id, text])],
        onchange: (versions) => setQuery({ versions }),
      }),
    all.length > 0 && check && check(chosen),
    filtered && h("a.button.quiet", { href: currentUrl(NO_FILTERS) }, icon("close"), "Clear"),
    h("span.spacer.wide-only"),
    store.loaded &&
      h(
        "span.muted.wide-only",
        { "data-key": "count" },
        filtered ? `${shown.length.toLocaleString("en")} of ${total}` : total,
      ),
  ];
}

function emptyState() {
  if (!store.loaded)
    return store.error ? failure(store.error, store.reconnect) : loading("Loading releases");
  if (store.releases.size) {
    const action = h("a.button", { href: currentUrl(NO_FILTERS) }, "Clear the filters");
    return empty({
      symbol: "search",
      title: "No release matches",
      text: "Try other words, or fewer filters.",
      action,
    });
  }
  return empty({
    symbol: "layers",
    title: "No releases to show",
    text: "This cluster has no HelmRelease that you may see. One appears here as soon as it is applied.",
    action: h("code", "helmrunner apply -f release.yaml"),
  });
}
