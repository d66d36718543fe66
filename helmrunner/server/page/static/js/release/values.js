// The values that the templates see, each with its origin, or how two revisions' values differ.

import { h, patch } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { bindKeys } from "../lib/keys.js";
import { currentUrl, query, setQuery } from "../lib/router.js";
import { abortPrevious } from "../lib/timing.js";
import { checkbox, searchBox, select } from "../ui/controls.js";
import { empty, failure, loading, notice, notices } from "../ui/states.js";
import { labelOf, toneOf } from "../ui/status.js";
import { changeRow, searchText, valueRow } from "./value-rows.js";

const [DESIRED, PAGE] = ["desired", 150];
const CAUSES = { release: "Changed by the release", chart: "Changed defaults of the chart" };

export function valuesTab(watched, signal) {
  const [options, result] = [h("div.contents"), h("div.stack")];
  const search = searchBox({
    label: "Search values",
    value: query().q,
    onchange: (q) => setQuery({ q }),
  });
  const next = abortPrevious(signal);
  let [answer, error, asked, fingerprint] = [null, null, null, null];
  let [revisions, limit, filter] = [[], PAGE, null];

  /** The newer side of a comparison, or the one revision that is shown. */
  const chosen = () => query().revision || `${revisions[0] ?? DESIRED}`;

  async function read() {
    const current = next();
    const { revision, from } = query();
    const to = revision || `${watched.detail.revision?.revision ?? DESIRED}`;
    const [path, parameters] = from
      ? ["/values/diff", { from, to }]
      : ["/values", { revision, defaults: true }];
    try {
      const found = await watched.call("GET", path, { parameters, signal: current });
      if (current.aborted) return;
      [answer, error, revisions] = [found, null, found.revisions];
    } catch (caught) {
      if (current.aborted) return;
      [answer, error] = [null, caught];
    }
    draw();
  }

  function draw() {
    const { from = "", defaults } = query();
    const choices = [
      [DESIRED, "What the spec asks for"],
      ...revisions.map((number) => [`${number}`, `Revision ${number}`]),
    ];
    const others = choices.filter(([value]) => value !== chosen() || value === from);
    patch(
      options,
      select({
        label: "Revision",
        value: chosen(),
        options: choices,
        onchange: (revision) => setQuery({ revision, from: revision === from ? "" : from }),
      }),
      select({
        label: "Compare with",
        value: from,
        options: [
          ["", from ? "Do not compare" : "Compare with…"],
          ...others.map(([value, text]) => [value, `From ${text.toLowerCase()}`]),
        ],
        onchange: (value) => setQuery({ from: value, revision: chosen() }),
      }),
      !from && checkbox("Show defaults", Boolean(defaults), (on) => setQuery({ defaults: on })),
    );
    if (!answer) return patch(result, h("div.card", error ? failure(error, retry) : loading()));
    const notes = answer.notes.filter((note) => !watched.detail.notes.includes(note));
    patch(result, notices("plain", notes), answer.changes ? comparison() : listing());
  }

  function retry() {
    error = null;
    draw();
    read();
  }

  function matching(rows) {
    const words = (query().q ?? "").toLowerCase().split(/\s+/).filter(Boolean);
    return rows.filter((row) => words.every((word) => searchText(row).includes(word)));
  }

  function listing() {
    const { subject, values, pending } = answer;
    const found = matching(values);
    const shown = query().defaults ? found : found.filter((each) => each.isSet);
    const left = found.length - shown.length;
    const showDefaults =
      left > 0 &&
      h(
        "a.link",
        { href: currentUrl({ defaults: true }) },
        `Show ${count(left, query().q ? "matching default" : "default")}`,
      );
    const unmatched = left ? "Only defaults match" : "No value matches";
    const none = query().q
      ? empty({ symbol: "search", title: unmatched, action: showDefaults })
      : empty({ symbol: "list", title: "The release sets no value", action: showDefaults });
    const origin = subject.current || !subject.revision ? "Origin" : "Set today by";
    const columns = ["Path", "Value", origin];
    const compare = currentUrl({ from: subject.revision, revision: DESIRED });
    return [
      pending &&
        subject.revision === revisions[0] &&
        notice(
          "warn",
          "The spec now asks for other values or another chart. ",
          h("a.link", { href: compare }, "See what would change"),
        ),
      !revisions.length &&
        notice("plain", "The release has no Helm revision, so none of these values runs yet."),
      h(
        "section.card.values",
        { "data-key": "values", class: origin !== "Origin" && "earlier" },
        h("header", title(subject), h("span.spacer"), tally(shown, "value")),
        shown.length ? table("Values", columns, shown, valueRow, showDefaults) : none,
      ),
    ];
  }

  function comparison() {
    const { before, after, changes } = answer;
    const found = matching(changes);
    const columns = ["Path", nameOf(before), nameOf(after)];
    const groups = Object.entries(CAUSES).map(([cause, label]) => {
      const rows = found.filter((each) => each.cause === cause);
      return (
        rows.length > 0 &&
        h(
          "section.card.values.compared",
          { "data-key": cause },
          h("header", h("h2", label), h("span.spacer"), tally(rows, "change")),
          table(label, columns, rows, (row) => changeRow(row, before, after)),
        )
      );
    });
    const none = changes.length
      ? { symbol: "search", title: "No change matches" }
      : { symbol: "check", tone: "good", title: "The values are the same" };
    return [
      h("div.values-sides", title(before, "From"), title(after, "to")),
      found.length ? groups : h("div.card", empty(none)),
    ];
  }

  function table(label, columns, rows, row, footer) {
    const more = () => {
      limit *= 4;
      draw();
    };
    const heads = columns.map((text) => h("th", { scope: "col" }, text));
    const rest = rows.length - limit;
    return [
      h(
        "table",
        { "aria-label": label },
        h("thead", h("tr", heads)),
        h("tbody", rows.slice(0, limit).map(row)),
      ),
      (rest > 0 || footer) &&
        h(
          "footer",
          rest > 0 && h("button.button.small", { onclick: more }, "Show more"),
          rest > 0 && h("span.muted", `${rest.toLocaleString("en")} left`),
          footer,
        ),
    ];
  }

  function update() {
    const { revision, from, q, defaults } = query();
    const [wanted, narrowed] = [`${revision} ${from}`, `${revision} ${from} ${q} ${defaults}`];
    if (narrowed !== filter) limit = PAGE;
    if (document.activeElement !== search.input) search.input.value = q ?? "";
    if (wanted !== asked) [answer, error] = [null, null];
    if (wanted !== asked || fingerprint !== watched.fingerprint()) read();
    [asked, fingerprint, filter] = [wanted, watched.fingerprint(), narrowed];
    draw();
  }
  bindKeys({ "/": () => search.input.focus() }, signal);
  return { element: h("div.stack", h("div.toolbar", search.element, options), result), update };
}

function nameOf({ revision }) {
  return revision ? `Revision ${revision}` : "What the spec asks for";
}

function title(subject, lead) {
  const { chart, version, status } = subject;
  return h(
    "div.values-title",
    lead && h("span.muted", lead),
    h("h2", nameOf(subject)),
    status && h("span.tag", { class: toneOf(status) }, labelOf(status)),
    chart && h("span.muted", `${chart} ${version}`),
  );
}

function tally(rows, noun) {
  return h("span.muted", { role: "status" }, count(rows.length, noun));
}
