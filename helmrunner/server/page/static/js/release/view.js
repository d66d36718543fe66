// One release: its heading, and beneath it the tab that the URL names.

import { h, patch } from "../lib/dom.js";
import { keyOf } from "../lib/format.js";
import { bindKeys } from "../lib/keys.js";
import { withQuery, go, releasePath } from "../lib/router.js";
import { abortPrevious } from "../lib/timing.js";
import { icon } from "../ui/icons.js";
import { empty, failure, loading } from "../ui/states.js";
import { releaseActions } from "./actions.js";
import { diffTab } from "./diff.js";
import { eventsTab } from "./events.js";
import { heading } from "./heading.js";
import { historyTab } from "./history.js";
import { logsTab } from "./logs.js";
import { resourcesTab } from "./resources.js";
import { valuesTab } from "./values.js";
import { watchRelease } from "./watch.js";

const TABS = [
  { name: "", label: "Resources", symbol: "box", open: resourcesTab },
  { name: "diff", label: "Diff", symbol: "diff", open: diffTab, needs: "manifests" },
  { name: "history", label: "History", symbol: "waiting", open: historyTab },
  { name: "events", label: "Events", symbol: "events", open: eventsTab },
  { name: "logs", label: "Logs", symbol: "logs", open: logsTab, needs: "logs" },
  { name: "values", label: "Values", symbol: "list", open: valuesTab, needs: "manifests" },
];

export function releaseView(id, signal) {
  const watched = watchRelease(id, signal);
  const actions = releaseActions(watched, signal);
  const [top, tabs, panel] = [
    h("div.stack"),
    h("nav.tabs", { "aria-label": "Parts of the release" }),
    h("div"),
  ];
  const nextTab = abortPrevious(signal);
  let [tab, shown, existed] = [null, null, false];

  function update() {
    const { detail, error } = watched;
    const wanted = TABS.find(({ name }) => name === location.pathname.split("/")[4]) ?? TABS[0];
    document.title = `${id.name} · ${wanted.label} · helmrunner`;
    tabs.hidden = !detail;
    if (!detail) {
      nextTab();
      shown = null;
      panel.replaceChildren();
      return patch(top, h("div.card", error ? errorState(error) : loading()));
    }
    existed = true;
    patch(top, heading(watched, actions.buttons()));
    const link = (each) =>
      h(
        "a",
        { href: releasePath(id, each.name), "aria-current": each === wanted ? "page" : null },
        icon(each.symbol),
        each.label,
      );
    patch(tabs, TABS.map(link));
    const allowed = !wanted.needs || detail.permissions[wanted.needs];
    if (shown !== `${wanted.name} ${allowed}`) {
      shown = `${wanted.name} ${allowed}`;
      const tabSignal = nextTab();
      tab = allowed ? wanted.open(watched, tabSignal, actions) : forbidden(wanted);
      panel.replaceChildren(tab.element);
    }
    tab.update();
  }

  function errorState(error) {
    if (error.status !== 404) return failure(error, watched.refresh);
    const title = existed ? `${keyOf(id)} was deleted` : `There is no release ${keyOf(id)}`;
    return empty({
      symbol: existed ? "delete" : "search",
      title,
      action: h("a.button", { href: "/" }, "All releases"),
    });
  }

  bindKeys(
    Object.fromEntries(TABS.map(({ name }, index) => [index + 1, () => go(releasePath(id, name))])),
    signal,
  );
  watched.onChange(update, signal);
  const crumbs = h(
    "nav.crumbs",
    { "aria-label": "Breadcrumb" },
    h("a", { href: "/" }, "Releases"),
    icon("chevron"),
    h("a", { href: withQuery("/", { namespace: id.namespace }) }, id.namespace),
  );
  return { element: h("div.stack", crumbs, top, tabs, panel), update };
}

function forbidden({ needs }) {
  const text = `It needs the right to get helmreleases/${needs}.`;
  return {
    element: h("div.card", empty({ symbol: "lock", title: "You may not see this", text })),
    update() {},
  };
}
