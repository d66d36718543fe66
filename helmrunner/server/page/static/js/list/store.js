// Every release that the user may see, kept current by one stream for all views.

import { keyOf } from "../lib/format.js";
import { follow } from "../lib/stream.js";
import { throttle } from "../lib/timing.js";

const REDRAW_GAP_MS = 150;
const changes = new EventTarget();

export const store = {
  releases: new Map(),
  loaded: false,
  /** Why the stream is disconnected, or null. */
  error: null,
  reconnect: null,

  onChange(listener, signal) {
    changes.addEventListener("change", listener, { signal });
  },

  dependantsOf(release) {
    return [...store.releases.values()]
      .filter((each) => each.dependsOn.includes(keyOf(release)))
      .map(keyOf);
  },

  /** Starts the watch. Aborting `signal` clears the store, so the next user sees none of it. */
  start(signal) {
    const notify = throttle(
      () => changes.dispatchEvent(new Event("change")),
      REDRAW_GAP_MS,
      signal,
    );
    const change = ({ items, removed = [] }) => {
      for (const key of removed) store.releases.delete(key);
      for (const release of items) store.releases.set(keyOf(release), release);
      notify();
    };
    const snapshot = (data) => {
      Object.assign(store, { releases: new Map(), loaded: true, error: null });
      change(data);
    };
    const clear = () => Object.assign(store, { releases: new Map(), loaded: false, error: null });
    const onError = (error, final) => {
      if (final) clear();
      store.error = error;
      if (!signal.aborted) notify();
    };
    clear();
    signal.addEventListener("abort", clear);
    store.reconnect = follow(
      "/releases/watch",
      {},
      { handlers: { snapshot, change }, onError, signal },
    );
  },
};
