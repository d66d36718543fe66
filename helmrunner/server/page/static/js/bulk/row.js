// One release in the dialog of many: what will happen to it, and later what has.

import { h, patch } from "../lib/dom.js";
import { count, keyOf } from "../lib/format.js";
import { releasePath } from "../lib/router.js";
import { changes } from "../release/changes.js";
import { effectItem } from "../release/effects.js";
import { icon } from "../ui/icons.js";
import { message } from "../ui/message.js";

/** The word, the tone and the icon of each state, in the order in which the rows are shown. */
export const STATES = {
  failed: ["Failed", "bad", "bad"],
  refused: ["Not done", "warn", "warning"],
  unanswered: ["No outcome", "warn", "warning"],
  critical: ["Critical", "bad", "warning"],
  override: ["Overrides", "warn", "warning"],
  warning: ["Needs a look", "warn", "info"],
  broken: ["Cannot be done", "bad", "bad"],
  running: ["Running", "busy", "busy"],
  queued: ["Queued", "plain", "waiting"],
  cancelled: ["Not started", "plain", "unknown"],
  ready: ["Ready to go", "plain", "check"],
  previewing: ["Previewing", "plain", "waiting"],
  done: ["Done", "good", "good"],
  excluded: ["Left out", "plain", "unknown"],
  skipped: ["Skipped", "plain", "unknown"],
};

/** The row's state, or for one that awaits confirmation, the most serious thing about it. */
export function shownState({ state, included, plan }) {
  if (state !== "ready") return state;
  if (!included) return "excluded";
  const all = [...plan.effects, ...(plan.diff?.findings ?? [])];
  if (all.some((each) => each.severity === "critical")) return "critical";
  if (all.some((each) => each.action === "override")) return "override";
  const warns = all.some((each) => each.severity === "warning") || warningsOf(plan).length > 0;
  return warns ? "warning" : "ready";
}

function warningsOf({ diff }) {
  return diff?.warnings.filter((text) => !diff.supersededWarnings?.includes(text)) ?? [];
}

/** `include(on)` is given while the row may still be left out. */
export function drawRow(element, row, include) {
  const { release, plan, state } = row;
  const [label, tone, symbol] = STATES[shownState(row)];
  const box = h("input", {
    type: "checkbox",
    "aria-label": `Include ${keyOf(release)}`,
    checked: row.included && !["skipped", "broken"].includes(state),
    disabled: !include || state !== "ready",
    onchange: ({ target }) => include(target.checked),
  });
  // Following the link in this tab would close the dialog.
  const link = h("a", { href: releasePath(release), target: "_blank" }, release.name);
  patch(
    element,
    h("label.select-box", box),
    h("div.bulk-name", h("strong", link), h("span.muted", release.namespace)),
    h("span.status", { class: `tone-${tone}` }, icon(symbol), h("span", label)),
    h(
      "div.bulk-detail",
      row.message && h("p.message.muted", message(row.message)),
      (state === "ready" || state === "done") && planOf(plan, state === "done"),
    ),
  );
}

/** Once it is done, only what still keeps the release from its spec is worth saying. */
function planOf(plan, isDone) {
  const { effects, diff } = plan;
  const lasting = ({ action }) => ["wait", "hold", "fail"].includes(action);
  if (isDone) return !plan.change && h("ul", effects.filter(lasting).map(effectItem));
  const serious = (diff?.findings ?? []).filter((each) => each.severity !== "info");
  const line = (label, tone, text) =>
    h(
      "li.effect",
      h("span.tag", { class: `tone-${tone}` }, label),
      h("span.message", message(text)),
    );
  return [
    h(
      "ul",
      serious.map(({ severity, message: text }) =>
        severity === "critical" ? line("Critical", "bad", text) : line("Warning", "warn", text),
      ),
      warningsOf(plan).map((text) => line("Warning", "warn", text)),
      effects.filter((each, index) => !index || each.action !== "keep").map(effectItem),
    ),
    diff?.objects.length > 0 && lazyDiff(plan),
  ];
}

/** Hundreds of diffs are too many to draw before they are asked for. */
function lazyDiff(plan) {
  const { diff, change } = plan;
  const ontoggle = ({ target }) => {
    if (!target.open || target.querySelector(".stack")) return;
    const rest = { ...diff, warnings: [], findings: diff.findings.filter(isInfo) };
    target.append(h("div.stack", changes(rest, { sides: ["Live", "Desired"], explained: true })));
  };
  const title = `Diff of ${count(diff.objects.length, "object")}`;
  const summary = h("summary", icon("chevron"), title, change && h("code", change));
  // The key is new at each drawing, since `patch` would empty a diff that is open.
  return h("details", { ontoggle, "data-key": `${drawings++}` }, summary);
}

let drawings = 0;
const isInfo = (finding) => finding.severity === "info";
