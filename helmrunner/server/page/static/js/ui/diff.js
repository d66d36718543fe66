// The differences of a set of objects, side by side or in one column.

import { h, patch } from "../lib/dom.js";
import { count, sentence } from "../lib/format.js";
import { sideBySide } from "../lib/hunks.js";
import { setPreference, getPreference } from "../lib/preferences.js";
import { lineNumber, yamlLine } from "./code.js";
import { icon } from "./icons.js";

/** The actions in the order shown. Removals come first, so that additions cannot bury them. */
const ACTIONS = {
  prune: ["Remove", "bad", "removed"],
  change: ["Change", "warn", "changed"],
  add: ["Add", "good", "added"],
  keep: ["Keep", "plain", "kept"],
};
const SEVERITIES = {
  critical: ["Critical", "bad"],
  warning: ["Warning", "warn"],
  info: ["Info", "plain"],
};
/** More findings than these that only inform are collapsed, so that they bury nothing. */
const OPEN_INFO_ROWS = 6;
/** A chart's CRDs can run to tens of thousands of lines, which are drawn only on request. */
const [LINES_AT_FIRST, LINES_OF_ONE] = [1500, 300];
const narrow = matchMedia("(max-width: 760px)");
narrow.onchange = () => document.querySelectorAll(".diff").forEach((each) => each.onrelayout());

/** What a reviewer must not miss. The server sends the most severe first. */
export function findingsView(findings) {
  const row = ({ severity, kind, message }) => {
    const [label, tone] = SEVERITIES[severity];
    return h(
      "li",
      h("span.tag", { class: `tone-${tone}` }, label),
      h("span.message", message),
      h("code.muted.wide-only", kind),
    );
  };
  const info = findings.filter((each) => each.severity === "info");
  const folded = info.length > OPEN_INFO_ROWS ? info : [];
  const shown = findings.filter((each) => !folded.includes(each));
  return h(
    "section.card.findings",
    { "aria-label": "Findings" },
    h("div.object-heading", h("strong", count(findings.length, "finding"))),
    shown.length > 0 && h("ul", shown.map(row)),
    folded.length > 0 &&
      h(
        "details",
        h("summary.object-heading", icon("chevron"), `${folded.length} for information`),
        h("ul", folded.map(row)),
      ),
  );
}

/** `sides` names the old and the new side. */
export function diffView(objects, sides) {
  const layout = narrow.matches ? "unified" : getPreference("diff", "split");
  let budget = LINES_AT_FIRST;
  const rank = ({ action }) => Object.keys(ACTIONS).indexOf(action);
  const cards = objects
    .toSorted((a, b) => rank(a) - rank(b))
    .map((object) => {
      const lines = object.diff.split("\n");
      const open = lines.length <= Math.min(budget, LINES_OF_ONE);
      if (open) budget -= lines.length;
      return card(object, lines, { open, layout, sides });
    });
  const choice = (value, label) => {
    const onclick = (event) => {
      setPreference("diff", value);
      event.target.closest(".diff").onrelayout();
    };
    return h("button", { type: "button", "aria-pressed": layout === value, onclick }, label);
  };
  const totals = Object.entries(ACTIONS).map(([action, [, tone, done]]) => {
    const number = objects.filter((each) => each.action === action).length;
    return number > 0 && h("span.total", { class: `tone-${tone}` }, `${number} ${done}`);
  });
  const layouts = h(
    "div.segmented.wide-only",
    choice("split", "Side by side"),
    choice("unified", "Unified"),
  );
  function onrelayout() {
    patch(this, [...diffView(objects, sides).childNodes]);
  }
  return h(
    "div.diff",
    { onrelayout },
    h("div.diff-totals", h("strong", count(objects.length, "object")), totals, layouts),
    cards,
  );
}

function card(object, lines, { open, layout, sides }) {
  const [label, tone] = ACTIONS[object.action];
  const [added, removed] = ["+", "-"].map(
    (sign) => lines.filter((line) => line[0] === sign).length,
  );
  const heading = [
    h("span.tag", { class: `tone-${tone}` }, label),
    h("span.muted", object.kind),
    h("strong", object.name),
    h("span.muted.wide-only", object.note ? sentence(object.note) : object.namespace),
    h("span.tally", added > 0 && h("ins", `+${added}`), removed > 0 && h("del", `−${removed}`)),
  ];
  if (!object.diff) return h("div.card.object", h("div.object-heading", heading));
  // An object that is only added or removed has no other side to show.
  const draw = () =>
    (layout === "split" && object.action === "change" ? split : unified)(
      sideBySide(object.diff),
      sides,
    );
  const ontoggle = ({ target }) =>
    target.open && !target.querySelector("table") && target.append(draw());
  const key = `${object.kind}/${object.namespace}/${object.name}/${open || layout + object.diff}`;
  const summary = h("summary.object-heading", icon("chevron"), heading);
  return h("details.card.object", { open, ontoggle, "data-key": key }, summary, open && draw());
}

function cells(line, tone) {
  if (!line) return [h("td.number.absent"), h("td.text.absent")];
  return [
    lineNumber(line.number, tone),
    h("td.text", { class: tone }, yamlLine(line.text, line.span)),
  ];
}

function gap(row, columns) {
  return h("tr.gap", h("td", { colspan: columns }, count(row.skipped, "unchanged line")));
}

function split(rows, sides) {
  const body = rows.map((row) =>
    row.skipped
      ? gap(row, 4)
      : h(
          "tr",
          cells(row.before, row.changed && "removed"),
          cells(row.after, row.changed && "added"),
        ),
  );
  const head = h(
    "thead",
    h(
      "tr",
      sides.map((side) => [h("td.number"), h("th", side)]),
    ),
  );
  return h("table.code.split", head, h("tbody", body));
}

function unified(rows) {
  const body = [];
  let added = [];
  for (const row of rows) {
    if (row.changed) {
      if (row.before) body.push(h("tr", cells(row.before, "removed")));
      if (row.after) added.push(h("tr", cells(row.after, "added")));
    } else {
      body.push(added, row.skipped ? gap(row, 2) : h("tr", cells(row.after)));
      added = [];
    }
  }
  return h("table.code", h("colgroup", h("col.number")), h("tbody", body, added));
}
