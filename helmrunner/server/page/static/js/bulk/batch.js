// Previews an action for many releases and then takes it, a few at a time. It draws nothing.

import { keyOf } from "../lib/format.js";
import { outcomeOf } from "./operations.js";

/** The server runs two diffs for a user, and the page's streams take two of six connections. */
const [PREVIEWS_AT_ONCE, CALLS_AT_ONCE] = [2, 3];
/** How a row that was confirmed can end without success. */
export const NOT_DONE = ["failed", "refused", "unanswered", "cancelled"];

/** Makes a function that runs `work` once fewer than `limit` others are running. */
function limiter(limit) {
  const waiting = [];
  let running = 0;
  return async (work) => {
    if (running < limit) running++;
    else await new Promise((resolve) => waiting.push(resolve));
    try {
      return await work();
    } finally {
      if (waiting.length) waiting.shift()();
      else running--;
    }
  };
}

/**
 * A row is `{release, state, included, plan, message}`. A preview takes its state from `previewing`
 * to `ready`, `skipped` or `broken`. `onChange` gets each row that has changed.
 */
export async function previewAll(operation, rows, onChange, signal) {
  const limited = limiter(PREVIEWS_AT_ONCE);
  const set = (row, fields) => onChange(Object.assign(row, fields));
  async function preview(row) {
    if (signal.aborted) return;
    try {
      const plan = await operation.preview(row.release, signal);
      const state = plan.isBroken ? "broken" : plan.skip ? "skipped" : "ready";
      set(row, { state, plan, message: plan.skip || "" });
    } catch ({ status, message }) {
      set(row, { state: [403, 404, 409].includes(status) ? "skipped" : "broken", message });
    }
  }
  for (const row of rows) set(row, { state: "previewing", plan: null, message: "" });
  await Promise.all(rows.map((row) => limited(() => preview(row))));
}

/**
 * Takes each row through `queued` and `running` to `done`, `failed`, or `refused` by the server.
 * Once `signal` aborts, the rest become `cancelled`, and those without an answer `unanswered`.
 */
export async function runAll(operation, rows, onChange, signal) {
  const [slot, limited] = [limiter(operation.atOnce), limiter(CALLS_AT_ONCE)];
  const set = (row, state, message = "") => onChange(Object.assign(row, { state, message }));

  async function run(row, needs) {
    const unmet = needs.find((each) => NOT_DONE.includes(each.state));
    if (unmet && !signal.aborted)
      return set(row, "cancelled", `its dependency ${keyOf(unmet.release)} was not synced`);
    let answer = null;
    try {
      answer = await limited(() => {
        if (signal.aborted) return null;
        set(row, "running");
        return operation.start(row.release, row.plan);
      });
      if (!answer) return set(row, "cancelled");
      if (!answer.request) return set(row, "done", answer.warnings.join("\n"));
      const onOpen = (why) => why !== row.message && set(row, "running", why);
      const found = await outcomeOf(row.release, answer.request, { limited, onOpen, signal });
      if (!found) return set(row, "unanswered", "the request was sent, and goes on");
      const message = [found.message, ...answer.warnings].join("\n");
      set(row, found.outcome === "succeeded" ? "done" : "failed", message);
    } catch ({ status, message }) {
      if (!answer && status >= 400 && status < 500) set(row, "refused", message);
      else set(row, "unanswered", `${message}, so the outcome is not known`);
    }
  }

  const byKey = new Map(rows.map((row) => [keyOf(row.release), row]));
  const runs = new Map();
  // A row counts as ended while its own dependencies are visited, so that a cycle cannot block.
  function schedule(row) {
    if (runs.has(row)) return runs.get(row);
    runs.set(row, null);
    const keys = operation.ordered ? row.release.dependsOn : [];
    const needs = keys.map((key) => byKey.get(key)).filter(Boolean);
    const before = Promise.all(needs.map(schedule));
    runs.set(
      row,
      before.then(() => slot(() => run(row, needs))),
    );
    return runs.get(row);
  }
  for (const row of rows) set(row, "queued");
  await Promise.all(rows.map(schedule));
}
