// The dialog of an action on many releases: one preview, one confirmation, and each outcome.

import { h, patch } from "../lib/dom.js";
import { count, keyOf } from "../lib/format.js";
import { throttle } from "../lib/timing.js";
import { dialogHeader, openDialog } from "../ui/dialog.js";
import { notice } from "../ui/states.js";
import { toast } from "../ui/toast.js";
import { NOT_DONE, previewAll, runAll } from "./batch.js";
import { drawRow, shownState, STATES } from "./row.js";

const REDRAW_GAP_MS = 100;
const NAMED = 5;
const RETRIED = ["failed", "refused", "cancelled", "broken"];

/** `hidden` is the number of selected releases that the list's filters hide. */
export function bulkDialog(operation, releases, hidden, parent) {
  const title = `${operation.verb} ${count(releases.length, "release")}`;
  const rows = releases.map((release) => ({ release, included: true }));
  const items = new Map(rows.map((row) => [row, h("li", { "aria-label": keyOf(row.release) })]));
  const [totals, list, footer] = [
    h("div.bulk-totals", { role: "status" }),
    h("ul.card.bulk-rows", { "aria-label": "Releases" }, [...items.values()]),
    h("footer"),
  ];
  const leftOut =
    hidden > 0 &&
    notice("plain", `Left out: ${count(hidden, "selected release")} that the filters hide.`);
  const keys = new Set(releases.map(keyOf));
  const order =
    operation.ordered &&
    releases.some(({ dependsOn }) => dependsOn.some((key) => keys.has(key))) &&
    notice("plain", "A release starts only once its dependencies among these have succeeded.");
  const { close, signal } = openDialog(
    { label: title, kind: "wide bulk", signal: parent },
    dialogHeader(title),
    totals,
    h("div.dialog-body", { tabindex: 0 }, h("div.stack", leftOut, order, list)),
    footer,
  );
  /** `previewing`, `confirming`, `running` or `ended`. */
  let phase = "previewing";
  let [batch, stopper] = [rows, null];
  const drawSoon = throttle(drawTotals, REDRAW_GAP_MS, signal);
  const confirmed = () => rows.filter((row) => row.state === "ready" && row.included);
  const retriable = () => rows.filter((row) => RETRIED.includes(row.state));

  // A stray click beside the dialog, or a reload, would stop the run and lose its outcomes.
  const element = footer.closest("dialog");
  const keepOpen = (event) => {
    if (event.target !== element || !stopper) return;
    event.preventDefault();
    event.stopImmediatePropagation();
  };
  element.addEventListener("mousedown", keepOpen, { capture: true });
  addEventListener("beforeunload", (e) => phase === "running" && e.preventDefault(), { signal });

  function draw(row) {
    const include = (on) => ((row.included = on), draw(row), drawTotals());
    drawRow(items.get(row), row, ["previewing", "confirming"].includes(phase) && include);
    drawSoon();
  }

  /** Rows are sorted only between phases, so that none moves while it is being read. */
  function enter(next) {
    phase = next;
    if (phase === "confirming" || phase === "ended") {
      const rank = (row) => Object.keys(STATES).indexOf(shownState(row));
      list.append(...rows.toSorted((a, b) => rank(a) - rank(b)).map((row) => items.get(row)));
    }
    drawTotals();
  }

  function tally() {
    const groups = Map.groupBy(rows, shownState);
    return Object.entries(STATES)
      .filter(([state]) => groups.has(state))
      .map(([state, [label, tone]]) => {
        const group = groups.get(state);
        return { text: `${label}: ${group.length}`, tone, state, group };
      });
  }

  function drawTotals() {
    const pending = batch.filter((row) => ["previewing", "queued", "running"].includes(row.state));
    const progress = { max: batch.length, value: batch.length - pending.length };
    const isBusy = phase === "previewing" || phase === "running";
    totals.setAttribute("aria-busy", isBusy);
    patch(
      totals,
      tally().map(({ text, tone }) => h("span.tag", { class: `tone-${tone}` }, text)),
      isBusy && h("progress", { ...progress, "aria-label": "Progress" }),
    );
    const button = (key, text, onclick, more) =>
      h("button.button", { "data-key": key, onclick, ...more }, text);
    const [ready, again] = [confirmed().length, retriable().length];
    const isAsking = phase === "previewing" || phase === "confirming";
    patch(
      footer,
      !isBusy && again > 0 && button("retry", `Retry ${again}`, () => preview(retriable())),
      phase === "running"
        ? button("leave", "Stop", stop)
        : button("leave", isAsking ? "Cancel" : "Close", close),
      isAsking &&
        button("run", `${operation.verb} ${count(ready, "release")}`, run, {
          class: "primary",
          disabled: isBusy || !ready,
        }),
    );
  }

  /** Ignores the second click of a double one, since Stop takes the place of the confirmation. */
  const stop = ({ detail }) => void (detail < 2 && stopper.abort());

  /** The button that has the focus is about to go. */
  const focusLeave = () => footer.querySelector('[data-key="leave"]').focus();

  // A retry is previewed and confirmed again, since the release may have changed.
  async function preview(some) {
    batch = some;
    enter("previewing");
    focusLeave();
    await previewAll(operation, some, draw, signal);
    if (!signal.aborted) enter("confirming");
  }

  async function run() {
    [batch, stopper] = [confirmed(), new AbortController()];
    enter("running");
    for (const row of rows) {
      if (row.state === "ready" && !row.included) row.state = "excluded";
      if (!batch.includes(row)) draw(row);
    }
    focusLeave();
    await runAll(operation, batch, draw, AbortSignal.any([signal, stopper.signal]));
    if (!signal.aborted) return enter("ended");
    toast("warn", `${title}: stopped`, summary().join("\n"));
  }

  /** The totals for a dialog that has closed, with the names of the releases that need a look. */
  function summary() {
    const names = (state, group) => {
      if (!NOT_DONE.includes(state)) return "";
      const some = group.slice(0, NAMED).map((row) => keyOf(row.release));
      return ` (${[...some, ...(group.length > NAMED ? ["…"] : [])].join(", ")})`;
    };
    return tally().map(({ text, state, group }) => text + names(state, group));
  }

  for (const row of rows) row.state = "previewing";
  preview(rows);
}
