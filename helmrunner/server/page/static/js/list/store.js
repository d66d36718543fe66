// Every release that the user may see, kept current by one stream for all views.

import { keyOf } from "../lib/format.js";
import { follow } from "../lib/stream.js";
import { throttle } from "../lib/timing.js";

const REDRAW_GAP_MS = 150;
const collator = new Intl.Collator("en", { numeric: true });
const changes = new EventTarget();
/** What "Check now" has found. Each stands until the running version or the server's changes. */
const checked = new Map();
const basisOf = ({ version, versions }) => JSON.stringify([version, versions]);

/** The sorted keys and namespaces. They are dropped only when a release comes or goes. */
let index = null;

function indexed() {
  return (index ??= {
    keys: [...store.releases.keys()].sort(collator.compare),
    namespaces: [...new Set([...store.releases.values()].map((each) => each.namespace))].sort(),
  });
}

function put(release) {
  const key = keyOf(release);
  if (!store.releases.has(key)) index = null;
  const basis = basisOf(release);
  if (checked.get(key)?.basis !== basis) checked.delete(key);
  const versions = checked.get(key)?.versions ?? release.versions;
  store.releases.set(key, Object.assign(release, { versions, basis }));
}

export const store = {
  releases: new Map(),
  loaded: false,
  /** Why the stream is disconnected, or null. */
  error: null,
  reconnect: null,
  /** The namespaces that the user may list but not watch, or `*`. Those are not live. */
  unwatched: [],
  /** The server's statuses from worst to best, and the words that filter by them. */
  statuses: [],
  filters: [],

  /** By namespace and name. */
  all: () => indexed().keys.map((key) => store.releases.get(key)),
  namespaces: () => indexed().namespaces,

  onChange(listener, signal) {
    changes.addEventListener("change", listener, { signal });
  },

  dependantsOf(release) {
    return [...store.releases.values()]
      .filter((each) => each.dependsOn.includes(keyOf(release)))
      .map(keyOf);
  },

  noteVersions(items) {
    for (const { versions, ...names } of items) {
      const release = store.releases.get(keyOf(names));
      if (!release) continue;
      checked.set(keyOf(names), { basis: release.basis, versions });
      store.releases.set(keyOf(names), { ...release, versions });
    }
  },

  /** Starts the watch. Aborting `signal` clears the store, so the next user sees none of it. */
  start(signal) {
    const notify = throttle(
      () => changes.dispatchEvent(new Event("change")),
      REDRAW_GAP_MS,
      signal,
    );
    const change = ({ items, removed = [] }) => {
      for (const key of removed) for (const each of [store.releases, checked]) each.delete(key);
      if (removed.length) index = null;
      items.forEach(put);
      notify();
    };
    const snapshot = (data) => {
      const { statuses, filters, unwatched } = data;
      Object.assign(store, { releases: new Map(), loaded: true, error: null });
      Object.assign(store, { statuses, filters, unwatched });
      index = null;
      change(data);
    };
    const clear = () => {
      checked.clear();
      Object.assign(store, { releases: new Map(), loaded: false, error: null, unwatched: [] });
      index = null;
    };
    const onError = (error, final) => {
      if (final) clear();
      store.error = error;
      if (!signal.aborted) notify();
    };
    clear();
    signal.addEventListener("abort", clear);
    store.reconnect = follow(
      "/releases/watch",
      { orList: true },
      { handlers: { snapshot, change }, onError, signal },
    );
  },
};
