// Every source, with failures first. The server searches and filters by the URL's parameters.

import { store } from "../list/store.js";
import { h, patch } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { bindKeys, stepKeys } from "../lib/keys.js";
import { query, setQuery } from "../lib/router.js";
import { checkbox, searchBox, select } from "../ui/controls.js";
import { icon } from "../ui/icons.js";
import { empty, failure, loading, notice, notices } from "../ui/states.js";
import { onFetch } from "./fetch.js";
import { SHARED_MS, sourcePoller } from "./poll.js";
import { sourceTable } from "./table.js";

const [POLL_MS, TYPING_MS] = [5000, 150];
const [PAGE, MOST] = [100, 1000];

export function sourcesView(signal) {
  const [filters, content] = [h("div.contents"), h("div.stack")];
  const search = searchBox({
    label: "Search source, URL, error or release",
    onchange: (q) => setQuery({ q }),
  });
  let [list, error, asked, limit] = [null, null, null, PAGE];

  const poll = sourcePoller({
    every: POLL_MS,
    signal,
    onAnswer(answer, caught) {
      const isRefusal = caught?.status >= 400 && caught.status < 500;
      [list, error] = [answer ?? (isRefusal ? null : list), caught];
      draw();
    },
  });

  function ask(delay) {
    const { q, namespace, source, failing } = query();
    poll({ search: q?.slice(0, 200), namespace, source, failing: failing && "true", limit }, delay);
  }

  function update() {
    document.title = "Sources · helmrunner";
    if (asked !== location.search) {
      [asked, limit] = [location.search, PAGE];
      ask(list ? TYPING_MS : 0);
    }
    draw();
  }

  function showMore() {
    limit += PAGE;
    ask();
  }

  function draw() {
    if (signal.aborted) return;
    const { q = "", namespace, source, failing } = query();
    if (search.input.value !== q) search.input.value = q;
    const isFiltered = Boolean(q || namespace || source || failing);
    patch(
      filters,
      namespaceChoice(namespace, list?.items ?? []),
      checkbox("Only failing", Boolean(failing), (on) => setQuery({ failing: on && "true" })),
      isFiltered && h("a.button.quiet", { href: "/sources" }, icon("close"), "Clear"),
      h("span.spacer.wide-only"),
      list && h("span.muted.wide-only", { "data-key": "count" }, counts(list)),
    );
    patch(
      content,
      list && error && !store.error && notice("bad", `This may be out of date: ${error.message}`),
      notices("warn", list?.notes),
      list?.items.length
        ? sourceTable(list.items, Boolean(source))
        : h("div.card", list ? none(isFiltered) : error ? failure(error, () => ask()) : loading()),
      list?.continue && more(list, limit < MOST && showMore),
      list?.items.some((each) => each.limited) &&
        h("p.muted.sources-note", "URLs are shown only for sources that you may list."),
    );
  }

  onFetch((finished) => (draw(), finished && ask(SHARED_MS)), signal);
  const focusSearch = () => (search.input.focus(), search.input.select());
  bindKeys({ "/": focusSearch, ...stepKeys(content, ".source-name") }, signal);
  const toolbar = h("div.toolbar", { role: "search" }, search.element, filters);
  return { element: h("div.stack", h("h1.visually-hidden", "Sources"), toolbar, content), update };
}

function counts({ total, failing }) {
  return (
    count(total, "source") + (failing ? `, ${failing.toLocaleString("en")} with failures` : "")
  );
}

function namespaceChoice(value, sources) {
  const names = new Set([...store.releases.values(), ...sources].map((each) => each.namespace));
  const options = [["", "All namespaces"], ...[...names].sort().map((each) => [each, each])];
  const onchange = (namespace) => setQuery({ namespace, source: "" });
  return select({ label: "Namespace", value, options, onchange });
}

function more({ items, total }, onclick) {
  const shown = `The first ${items.length.toLocaleString("en")} of ${count(total, "source")}`;
  return h(
    "p.muted.sources-note",
    { "data-key": "more" },
    onclick
      ? [shown, h("button.button.small", { onclick }, "Show more")]
      : `${shown}. Search for others.`,
  );
}

function none(isFiltered) {
  if (isFiltered)
    return empty({
      symbol: "search",
      title: "No source matches",
      text: "Try other words, or fewer filters.",
      action: h("a.button", { href: "/sources" }, "All sources"),
    });
  return empty({
    symbol: "box",
    title: "No sources to show",
    text: "Repositories and buckets appear here if you may list them, or may get a release that uses them.",
  });
}
