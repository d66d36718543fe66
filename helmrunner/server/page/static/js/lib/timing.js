// Helpers that delay, throttle and cancel work.

/** Resolves after `ms`, or as soon as `signal` aborts. */
export function sleep(ms, signal) {
  return new Promise((resolve) => {
    const done = () => {
      clearTimeout(timer);
      signal.removeEventListener("abort", done);
      resolve();
    };
    const timer = setTimeout(done, signal.aborted ? 0 : ms);
    signal.addEventListener("abort", done);
  });
}

/** Runs `work` at once, and after that once more for any number of calls, `gap` ms apart. */
export function throttle(work, gap, signal) {
  let [busy, wanted] = [false, false];
  return async () => {
    wanted = true;
    if (busy) return;
    busy = true;
    try {
      while (wanted && !signal.aborted) {
        wanted = false;
        await work();
        await sleep(gap, signal);
      }
    } finally {
      busy = false;
    }
  };
}

/** Makes a function that returns a new signal, and aborts the one that it returned before. */
export function abortPrevious(parent) {
  let current;
  return () => {
    current?.abort();
    current = new AbortController();
    return parent ? AbortSignal.any([parent, current.signal]) : current.signal;
  };
}
