// The table of sources. A failure is told below its source's row, with what it means for releases.

import { h } from "../lib/dom.js";
import { ago, count, keyOf, sentence, shortRevision } from "../lib/format.js";
import { releasePath } from "../lib/router.js";
import { message } from "../ui/message.js";
import { mark, status } from "../ui/status.js";
import { fetchButton } from "./fetch.js";
import { refOf, releasesPath, sourcePath } from "./links.js";

const COLUMNS = { name: "Source", state: "Status", revision: "Revision", users: "Used by" };
const NAMED_RELEASES = 2;

const cell = (column, ...content) => h("div", { role: "cell", class: `of-${column}` }, content);
const second = (...content) => h("span.muted.second", content);

/** With `isAlone`, each release that the server has named is shown. */
export function sourceTable(sources, isAlone) {
  const heading = (column, title) =>
    h("div", { role: "columnheader", class: `of-${column}` }, title);
  return h(
    "div.card.sources",
    { role: "table", "aria-label": "Sources", "data-key": "table" },
    h(
      "div.sources-head",
      { role: "row" },
      Object.entries(COLUMNS).map(([column, title]) => heading(column, title)),
      heading("action", h("span.visually-hidden", "Action")),
    ),
    sources.map((source) => rows(source, isAlone)),
  );
}

function rows(source, isAlone) {
  const { kind, namespace, name, url, revision, updated, interval, failingCharts } = source;
  const tone = source.failing ? "tone-bad" : failingCharts > 0 && "tone-warn";
  const fetches = interval && !source.cannotFetch;
  return h(
    "div.source",
    { role: "rowgroup", "data-key": refOf(source), class: tone },
    h(
      "div",
      { role: "row" },
      cell(
        "name",
        h("a.source-name", { href: sourcePath(refOf(source)) }, name),
        second(`${kind} · ${namespace}`),
        url && second(url),
      ),
      cell("state", status(source.state), fetches && second(`Every ${interval}`)),
      cell(
        "revision",
        revision
          ? h("code", { title: revision }, shortRevision(revision))
          : h("span.muted", "No artifact"),
        updated && second("Changed ", ago(updated)),
      ),
      cell("users", users(source, isAlone ? Infinity : NAMED_RELEASES)),
      cell("action", fetchButton(source)),
    ),
    (source.message || failingCharts > 0) && h("div", { role: "row" }, trouble(source)),
  );
}

function users(source, most) {
  if (!source.releases) return h("span.muted", "No release that you may list");
  const named = source.usedBy.slice(0, most);
  const link = (release) =>
    h(
      "a.source-user",
      { href: releasePath(release) },
      mark(release.status),
      h("span", release.namespace === source.namespace ? release.name : keyOf(release)),
    );
  const all = `All ${count(source.releases, "release")}`;
  return [
    named.map(link),
    source.releases > named.length && h("a.link.second", { href: releasesPath(source) }, all),
  ];
}

function trouble(source) {
  const { causedBy, chartFailures, failingCharts } = source;
  const more = failingCharts - chartFailures.length;
  const cause = causedBy && h("a.link", { href: sourcePath(causedBy) }, causedBy.replace("/", " "));
  const alike = [...Map.groupBy(chartFailures, (each) => each.message)];
  return h(
    "div.source-trouble",
    { role: "cell", "aria-colspan": 5 },
    cause && h("p", "It fails because of ", cause),
    !cause && source.message && h("p.message", message(source.message)),
    effect(source),
    failingCharts > 0 &&
      h(
        "ul",
        alike.map(chartFailure),
        more > 0 && h("li", `And ${more.toLocaleString("en")} more`),
      ),
  );
}

function chartFailure([text, releases]) {
  const links = releases.map((each, index) => [
    index > 0 && ", ",
    h("a.link", { href: releasePath(each) }, keyOf(each)),
  ]);
  const [start, verb] = releases.length > 1 ? ["The charts", "fail"] : ["The chart", "fails"];
  return h("li", `${start} of `, links, ` ${verb}: `, h("span.message", text));
}

/** What a source's trouble means for its releases, and when it began. */
export function effect({ effect: text, since, failing }) {
  const parts = [text && `${sentence(text)}. `, since && failing && ["Began ", ago(since), "."]];
  return parts.some(Boolean) && h("p.source-effect", parts);
}
