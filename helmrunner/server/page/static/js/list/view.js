// The list of releases: counts by status, the search and filters, and then the table or the graph.

import { releaseSelection } from "../bulk/selection.js";
import { h, patch } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { bindKeys } from "../lib/keys.js";
import { go, currentUrl, query, setQuery, releasePath } from "../lib/router.js";
import { failingSources } from "../sources/failing.js";
import { searchBox, select } from "../ui/controls.js";
import { icon } from "../ui/icons.js";
import { empty, failure, loading } from "../ui/states.js";
import { labelOf } from "../ui/status.js";
import { inScope, readStatus, sorted, unknownWord, withStatus } from "./filters.js";
import { store } from "./store.js";
import { dependencyGraph } from "./graph.js";
import { releaseTable } from "./table.js";
import { unwatchedNote } from "./unwatched.js";
import { checkButton, VERSION_FILTERS } from "./versions.js";

const TILES = [
  ["", "All releases", "plain", "layers"],
  ["failing", "Failing", "bad", "bad"],
  ["progressing", "Progressing", "busy", "waiting"],
  ["out-of-sync", "Out of sync", "warn", "diff"],
  ["suspended", "Suspended", "paused", "paused"],
  ["ready", "Ready", "good", "good"],
];
const NO_FILTERS = { q: "", project: "", namespace: "", source: "", status: "", versions: "" };

export function listView({ graph }, signal) {
  const title = graph ? "Dependencies" : "Releases";
  const selection = graph ? null : releaseSelection(() => content.redraw(), signal);
  const sources = graph ? null : failingSources(signal);
  const content = graph ? dependencyGraph(signal) : releaseTable(selection, signal);
  const [note, tiles, filters, placeholder] = [
    h("div.contents"),
    h("nav.tiles", { "aria-label": "Status" }),
    h("div.contents"),
    h("div.card"),
  ];
  let shown = [];
  const check = checkButton(update, signal);
  const search = searchBox({
    label: "Search name, chart, status, message or label=value",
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
    const all = store.all();
    const scope = inScope(all, chosen);
    const unknown = store.loaded && unknownWord(chosen);
    shown = unknown ? [] : sorted(withStatus(scope, chosen.status), chosen.sort);
    if (search.input.value !== (chosen.q ?? "")) search.input.value = chosen.q ?? "";
    document.title = `${title} · helmrunner`;
    patch(note, unwatchedNote());
    patch(
      tiles,
      TILES.map((each) => tile(each, scope, chosen.status ?? "")),
    );
    patch(filters, filterControls(all, shown, chosen, !graph && check));
    content.element.hidden = !shown.length;
    placeholder.hidden = shown.length > 0;
    patch(placeholder, !shown.length && emptyState(unknown));
    sources?.show(scope);
    selection?.show(shown);
    content.show(shown, chosen);
  }

  bindKeys({ "/": () => (search.input.focus(), search.input.select()) }, signal);
  store.onChange(update, signal);
  const toolbar = h("div.toolbar", { role: "search" }, search.element, filters);
  return {
    element: h(
      "div.stack",
      h("h1.visually-hidden", title),
      note,
      tiles,
      toolbar,
      sources?.element,
      placeholder,
      content.element,
      selection?.element,
    ),
    update,
  };
}

function isSame(status, other) {
  return String(readStatus(status)) === String(readStatus(other));
}

function tile([status, label, tone, symbol], scope, chosen) {
  const isChosen = isSame(status, chosen);
  const number = withStatus(scope, status).length;
  const properties = {
    href: currentUrl({ status: isChosen ? "" : status }),
    class: [`tone-${tone}`, !number && "none"],
    "aria-current": isChosen || null,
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
  const choice = (field, label, names) => {
    const options = [["", `All ${field}s`], ...names.map((name) => [name, name])];
    const onchange = (value) => setQuery({ [field]: value });
    return (
      (names.length > 0 || chosen[field]) &&
      select({ label, value: chosen[field], options, onchange })
    );
  };
  const tag = (text) => h("span.tag.tone-plain.filter", h("span.clip", text));
  const filtered = Object.keys(NO_FILTERS).some((name) => chosen[name]);
  const total = count(all.length, "release");
  return [
    choice("project", "Project", [...new Set(all.flatMap((each) => each.projects))].sort()),
    choice("namespace", "Namespace", store.namespaces()),
    (all.length > 0 || chosen.versions) &&
      select({
        label: "Chart versions",
        value: chosen.versions,
        options: [["", "All versions"], ...[...VERSION_FILTERS].map(([id, [text]]) => [id, text])],
        onchange: (versions) => setQuery({ versions }),
      }),
    all.length > 0 && check && check(chosen),
    !TILES.some(([status]) => isSame(status, chosen.status)) &&
      tag(`Status: ${readStatus(chosen.status).map(labelOf).join(" or ")}`),
    chosen.source && tag(`Source: ${chosen.source.split(",")[0].replace("/", " ")}`),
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

function emptyState(unknown) {
  if (!store.loaded)
    return store.error ? failure(store.error, store.reconnect) : loading("Loading releases");
  const action = h("a.button", { href: currentUrl(NO_FILTERS) }, "Clear the filters");
  if (unknown) {
    const words = unknown.known.map((word) => labelOf(word).toLowerCase().replaceAll(" ", "-"));
    return empty({
      symbol: "warning",
      tone: "warn",
      title: `“${unknown.word}” is not a ${unknown.what}`,
      text: `Choose from ${words.join(", ")}.`,
      action,
    });
  }
  if (store.releases.size) {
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
    text: "This cluster has no HelmRelease that you may list. One appears here once it is applied.",
  });
}
