// Server-sent events, read with fetch, since EventSource hides why a request was refused.

import { ApiError, apiError, send } from "./api.js";
import { sleep, abortPrevious } from "./timing.js";

const SILENCE_MS = 30_000;
/** A hidden tab disconnects after this time, since HTTP/1.1 gives all tabs only six connections. */
const HIDDEN_MS = 5_000;
const LARGE_EVENT = 1_000_000;
const RETRY_MS = [500, 1000, 2000, 4000, 8000];

/**
 * Passes each event to `handlers[name]` until `signal` aborts or the server sends `end`. After a
 * disconnect it reconnects, and the server starts over. `onError` gets each failure, and whether it
 * is final, as a 4xx other than 429 is. Returns a function that reconnects at once.
 */
export function follow(path, parameters, { handlers, onError, signal }) {
  const next = abortPrevious(signal);
  let [paused, pauseTimer, finished] = [false, 0, false];

  async function run() {
    const current = next();
    [paused, finished] = [false, false];
    for (let failures = 0; !current.aborted;) {
      try {
        for await (const [name, data] of events(path, parameters, current)) {
          if (current.aborted) return;
          if (name === "error" && data.reason === "RenewalDue") break; // Reconnecting renews.
          if (name === "error") throw apiError(data);
          failures = 0;
          handlers[name]?.(data);
          finished = name === "end";
          if (finished) return;
        }
      } catch (error) {
        if (current.aborted) return;
        if (!(error instanceof ApiError)) throw error;
        finished = error.status >= 400 && error.status < 500 && error.status !== 429;
        finished &&= !error.needsRenewal;
        onError(error, finished);
        if (finished) return;
        await sleep(RETRY_MS[Math.min(failures++, RETRY_MS.length - 1)], current);
      }
    }
  }

  const pause = () => {
    paused = !finished;
    next();
  };
  const onVisibility = () => {
    clearTimeout(pauseTimer);
    if (document.hidden) pauseTimer = setTimeout(pause, HIDDEN_MS);
    else if (paused) run();
  };
  document.addEventListener("visibilitychange", onVisibility, { signal });
  addEventListener("online", () => finished || paused || run(), { signal });
  onVisibility();
  run();
  return run;
}

/** Ends without an error if heartbeats stop, so that a reconnect tests whether the server is up. */
async function* events(path, parameters, signal) {
  const own = new AbortController();
  let watchdog = setTimeout(() => own.abort(), SILENCE_MS);
  let [buffer, received] = ["", false];
  try {
    const response = await send("GET", path, {
      parameters,
      signal: AbortSignal.any([signal, own.signal]),
    });
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    while (true) {
      const { value, done } = await reader.read().catch(() => ({ done: true }));
      if (done && received && own.signal.aborted) return;
      if (done || signal.aborted) throw new ApiError(0, "the connection to the server was lost");
      clearTimeout(watchdog);
      [watchdog, received] = [setTimeout(() => own.abort(), SILENCE_MS), true];
      buffer += value;
      if (!value.includes("\n")) continue; // An event of megabytes is split only once it ends.
      const blocks = buffer.split("\n\n");
      buffer = blocks.pop();
      for (const block of blocks) {
        const field = (name) =>
          block
            .split("\n")
            .find((line) => line.startsWith(name))
            ?.slice(name.length)
            .trim();
        // Reading, parsing and drawing a large event are separate tasks, with input between.
        const pause = () => block.length > LARGE_EVENT && sleep(0, own.signal);
        await pause();
        const event = [field("event:"), JSON.parse(field("data:") || "null")];
        await pause();
        yield event;
      }
    }
  } finally {
    clearTimeout(watchdog);
    own.abort();
  }
}
