// The actions on many releases, each made of the calls for one.

import { apiPath, call } from "../lib/api.js";
import { sleep } from "../lib/timing.js";
import { suspensionGuard } from "../release/operations.js";

const [FIRST_POLL_MS, LAST_POLL_MS] = [300, 3000];

/**
 * `preview(release, signal)` gives the dry run, and `skip` if there is nothing to confirm.
 * `start(release, plan)` makes the change. It gives the outcome, or a `request` for `outcomeOf`.
 * `atOnce` is the number of releases between those two.
 */
export const OPERATIONS = {
  sync: {
    verb: "Sync",
    atOnce: 8,
    /** A sync fails while a dependency is upgraded, so it waits for the dependency's success. */
    ordered: true,
    async preview(release, signal) {
      const body = { dryRun: true };
      const plan = await call("POST", apiPath(release, "/sync"), { body, signal });
      const unknown = plan.diff.errors.join("\n");
      const skip =
        plan.refusal ||
        ((unknown || !plan.change) &&
          `the preview is incomplete, so sync it by itself: ${unknown}`);
      return { ...plan, skip, isBroken: Boolean(skip) };
    },
    start: (release, { change, fingerprint }) =>
      call("POST", apiPath(release, "/sync"), { body: { change, ifFingerprint: fingerprint } }),
  },
  suspend: suspension("Suspend", "/suspend"),
  resume: suspension("Resume", "/resume"),
};

function suspension(verb, path) {
  return {
    verb,
    atOnce: 3,
    async preview(release, signal) {
      const parameters = { dryRun: true };
      const plan = await call("POST", apiPath(release, path), { parameters, signal });
      return { ...plan, skip: !plan.effects.length && plan.message };
    },
    start: (release, plan) =>
      call("POST", apiPath(release, path), { parameters: suspensionGuard(path, plan) }),
  };
}

/**
 * The controller's answer, or null once `signal` aborts. `limited` runs each call, and `onOpen`
 * is told why there is no answer yet.
 */
export async function outcomeOf(release, { id }, { limited, onOpen, signal }) {
  for (let pause = FIRST_POLL_MS; ; pause = Math.min(pause * 1.5, LAST_POLL_MS)) {
    await sleep(pause, signal);
    if (signal.aborted) return null;
    try {
      const options = { parameters: { id }, signal };
      const found = await limited(() => call("GET", apiPath(release, "/request"), options));
      if (found.outcome !== "open") return found;
      onOpen(found.message);
    } catch (error) {
      // The request goes on through an outage, so only a refusal ends the wait.
      if (error.status >= 400 && error.status < 500 && error.status !== 429) throw error;
      if (!signal.aborted) onOpen(error.message);
    }
  }
}
