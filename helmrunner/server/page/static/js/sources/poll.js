// Keeps a list of sources current. It polls, since a tab's streams already take two connections.

import { call } from "../lib/api.js";
import { abortPrevious, sleep } from "../lib/timing.js";

/** The server shares one answer between its callers for a second. */
export const SHARED_MS = 1100;

/**
 * Returns `start(parameters, delay)`, which replaces the polling before it. `onAnswer` gets the
 * list, or null and an error. A hidden tab asks nothing until it is shown again.
 */
export function sourcePoller({ every, onAnswer, signal }) {
  const next = abortPrevious(signal);
  let latest = null;

  async function start(parameters, delay = 0) {
    const current = next();
    latest = parameters;
    if (delay) await sleep(delay, current);
    while (!current.aborted) {
      const [list, error] = await call("GET", "/sources", { parameters, signal: current }).then(
        (answer) => [answer, null],
        (caught) => [null, caught],
      );
      if (current.aborted) return;
      onAnswer(list, error);
      await sleep(every, current);
      if (document.hidden) return;
    }
  }

  const resume = () => latest && !document.hidden && start(latest);
  document.addEventListener("visibilitychange", resume, { signal });
  return start;
}
