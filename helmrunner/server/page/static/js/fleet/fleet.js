// Every release that the user may see, kept current by one stream for all views.

import { keyOf } from "../lib/format.js";
import { follow } from "../lib/stream.js";
import { paced } from "../lib/timing.js";

const REDRAW_GAP_MS = 150;
const changes = new EventTarget();

export const fleet = {
  releases: new Map(),
  loaded: false,
  /** Why the stream is down, while it is. */
  error: null,
  reconnect: null,

  onChange(listener, signal) {
    changes.addEventListener("change", listener, { signal });
  },

  dependantsOf(release) {
    return [...fleet.releases.values()]
      .filter((each) => each.dependsOn.includes(keyOf(release)))
      .map(keyOf);
  },

  /** Once `signal` aborts, nothing is left for whoever signs in next. */
  start(signal) {
    const announce = paced(() => changes.dispatchEvent(new Event("change")), REDRAW_GAP_MS, signal);
    const change = ({ items, removed = [] }) => {
      for (const key of removed) fleet.releases.delete(key);
      for (const release of items) fleet.releases.set(keyOf(release), release);
      announce();
    };
    const snapshot = (data) => {
      Object.assign(fleet, { releases: new Map(), loaded: true, error: null });
      change(data);
    };
    const forget = () => Object.assign(fleet, { releases: new Map(), loaded: false, error: null });
    const onError = (error, final) => {
      if (final) forget();
      fleet.error = error;
      if (!signal.aborted) announce();
    };
    forget();
    signal.addEventListener("abort", forget);
    fleet.reconnect = follow(
      "/releases/watch",
      {},
      { handlers: { snapshot, change }, onError, signal },
    );
  },
};
