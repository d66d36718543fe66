// The details of one release, kept current for its heading, its tabs and its dialogs.

import { store } from "../list/store.js";
import { apiPath, call } from "../lib/api.js";
import { keyOf } from "../lib/format.js";
import { throttle } from "../lib/timing.js";
import { BLOCKED_REASONS } from "../ui/status.js";

// The details are also polled, since the list's stream does not report changes of Pods.
const [BUSY_POLL_MS, IDLE_POLL_MS, STUCK_MS, GAP_MS] = [2000, 15_000, 60_000, 400];

export function watchRelease(id, signal) {
  const changes = new EventTarget();
  const watched = {
    ...id,
    detail: null,
    /** Why the newest attempt to read it failed. */
    error: null,
    call: (method, rest, options) => call(method, apiPath(id, rest), options),
    onChange: (listener, until) => changes.addEventListener("change", listener, { signal: until }),
    refresh: throttle(read, GAP_MS, signal),
    /** Like `refresh`, but at once, and it can be awaited. */
    read,
    /** Changes whenever a diff or a preview may have. */
    fingerprint() {
      const { object, objects, sources, revision } = watched.detail;
      return JSON.stringify([
        [object.spec, object.metadata.generation, object.metadata.annotations],
        [watched.detail.hold, watched.detail.request?.id, watched.detail.request?.outcome],
        [revision?.revision, revision?.status],
        sources.map((each) => each.revision),
        objects
          .filter((each) => each.sync === "OutOfSync")
          .map((each) => [objectKey(each), each.message]),
        blockedChange(watched.detail)?.message,
      ]);
    },
  };
  let [timer, changedAt, started, finished] = [0, 0, 0, 0];

  async function read() {
    const number = ++started;
    let [detail, error] = [null, null];
    try {
      detail = await watched.call("GET", "", { signal });
    } catch (caught) {
      error = caught;
    }
    if (signal.aborted || number < finished) return;
    finished = number;
    if (error && error.status !== 403 && error.status !== 404) detail = watched.detail;
    if (JSON.stringify(detail) !== JSON.stringify(watched.detail)) changedAt = Date.now();
    Object.assign(watched, { detail, error });
    clearTimeout(timer);
    // Poll a stuck rollout slowly, since each read costs the cluster a dry run of every object.
    const changing = isBusy(watched.detail) && Date.now() - changedAt < STUCK_MS;
    timer = setTimeout(
      () => document.hidden || watched.refresh(),
      changing ? BUSY_POLL_MS : IDLE_POLL_MS,
    );
    changes.dispatchEvent(new Event("change"));
  }

  let listed = store.releases.get(keyOf(id));
  const onListChange = () => {
    const now = store.releases.get(keyOf(id));
    if (now !== listed) watched.refresh();
    listed = now;
  };
  store.onChange(onListChange, signal);
  document.addEventListener("visibilitychange", () => document.hidden || watched.refresh(), {
    signal,
  });
  watched.refresh();
  return watched;
}

export function openRequest({ request }) {
  return request && !request.outcome ? request : null;
}

/** The condition that names a change which waits for approval, its window or its leaders. */
export function blockedChange({ conditions }) {
  return conditions.find((each) => each.type === "Synced" && BLOCKED_REASONS.includes(each.reason));
}

/** The value of `helmrunner.io/follows`, if the release has leaders. */
export function leadersOf({ object }) {
  return object.metadata.annotations?.["helmrunner.io/follows"];
}

/** Whether a request is open or a reconcile is under way, which `terminate` requires. */
export function isProgressing(detail) {
  const reconciling = detail.conditions.find((each) => each.type === "Reconciling");
  return Boolean(openRequest(detail)) || reconciling?.reason === "Progressing";
}

function isBusy(detail) {
  if (!detail) return false;
  return (
    isProgressing(detail) ||
    detail.summary.state === "Deleting" ||
    walk(detail.objects).some((each) => each.health === "Progressing")
  );
}

/** The objects and all that they own, parents first. */
export function walk(nodes) {
  return nodes.flatMap((node) => [node, ...walk(node.children)]);
}

export function objectKey({ kind, namespace, name }) {
  return `${kind}/${namespace}/${name}`;
}
