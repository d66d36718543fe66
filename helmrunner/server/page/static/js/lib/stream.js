// Server-sent events, read with fetch, since EventSource hides why a request was refused.

import { ApiError, refusal, send } from "./api.js";
import { pause, succession } from "./timing.js";

const SILENCE_MS = 30_000;
/** Over HTTP/1.1 a browser has six connections for all its tabs, so hidden ones give theirs up. */
const HIDDEN_MS = 5_000;
const RETRY_MS = [500, 1000, 2000, 4000, 8000];

/**
 * Hands each event to `handlers[name]` until `signal` aborts or the server says `end`. After a
 * break it connects again, and the server starts over. `onError` is told of each failure; one
 * that waiting cannot mend is final. Returns a function that starts over at once.
 */
export function follow(path, parameters, { handlers, onError, signal }) {
  const next = succession(signal);
  let [resting, restTimer, finished] = [false, 0, false];

  async function run() {
    const current = next();
    [resting, finished] = [false, false];
    for (let failures = 0; !current.aborted;) {
      try {
        for await (const [name, data] of events(path, parameters, current)) {
          if (name === "error") throw refusal(path, data.code, data.message);
          failures = 0;
          handlers[name]?.(data);
          finished = name === "end";
          if (finished) return;
        }
      } catch (error) {
        if (current.aborted) return;
        if (!(error instanceof ApiError)) throw error;
        finished = error.status >= 400 && error.status < 500 && error.status !== 429;
        onError(error, finished);
        if (finished) return;
        await pause(RETRY_MS[Math.min(failures++, RETRY_MS.length - 1)], current);
      }
    }
  }

  const rest = () => {
    resting = !finished;
    next();
  };
  const onVisibility = () => {
    clearTimeout(restTimer);
    if (document.hidden) restTimer = setTimeout(rest, HIDDEN_MS);
    else if (resting) run();
  };
  document.addEventListener("visibilitychange", onVisibility, { signal });
  addEventListener("online", () => finished || resting || run(), { signal });
  onVisibility();
  run();
  return run;
}

/** Ends without an error if heartbeats stop: a new connection will show whether the server has. */
async function* events(path, parameters, signal) {
  const own = new AbortController();
  let watchdog = setTimeout(() => own.abort(), SILENCE_MS);
  let [buffer, heard] = ["", false];
  try {
    const response = await send("GET", path, {
      parameters,
      signal: AbortSignal.any([signal, own.signal]),
    });
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    while (true) {
      const { value, done } = await reader.read().catch(() => ({ done: true }));
      if (done && heard && own.signal.aborted) return;
      if (done || signal.aborted) throw new ApiError(0, "the connection to the server was lost");
      clearTimeout(watchdog);
      [watchdog, heard] = [setTimeout(() => own.abort(), SILENCE_MS), true];
      const blocks = (buffer + value).split("\n\n");
      buffer = blocks.pop();
      for (const block of blocks) {
        const field = (name) =>
          block
            .split("\n")
            .find((line) => line.startsWith(name))
            ?.slice(name.length)
            .trim();
        yield [field("event:"), JSON.parse(field("data:") || "null")];
      }
    }
  } finally {
    clearTimeout(watchdog);
    own.abort();
  }
}
