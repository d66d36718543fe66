// One release in full, kept current for its heading, its tabs and its dialogs.

import { fleet } from "../fleet/fleet.js";
import { apiPath, call } from "../lib/api.js";
import { keyOf } from "../lib/format.js";
import { paced } from "../lib/timing.js";

// The fleet's stream tells of a change of the release, but not of one of its Pods.
const [BUSY_POLL_MS, CALM_POLL_MS, STUCK_MS, GAP_MS] = [2000, 15_000, 60_000, 400];

export function watchRelease(id, signal) {
  const changes = new EventTarget();
  const subject = {
    ...id,
    detail: null,
    /** Why the newest attempt to read it failed. */
    error: null,
    call: (method, rest, options) => call(method, apiPath(id, rest), options),
    onChange: (listener, until) => changes.addEventListener("change", listener, { signal: until }),
    refresh: paced(read, GAP_MS, signal),
    /** Like `refresh`, but at once, and it can be awaited. */
    read,
    /** Changes whenever a diff or a preview may have. */
    fingerprint() {
      const { object, objects, sources, revision } = subject.detail;
      return JSON.stringify([
        object.spec,
        [revision?.revision, revision?.status],
        sources.map((each) => each.revision),
        objects
          .filter((each) => each.sync === "OutOfSync")
          .map((each) => [objectKey(each), each.message]),
        withheld(subject.detail)?.message,
      ]);
    },
  };
  let [timer, changedAt, asked, answered] = [0, 0, 0, 0];

  async function read() {
    const number = ++asked;
    let [detail, error] = [null, null];
    try {
      detail = await subject.call("GET", "", { signal });
    } catch (caught) {
      error = caught;
    }
    if (signal.aborted || number < answered) return;
    answered = number;
    if (error && error.status !== 403 && error.status !== 404) detail = subject.detail;
    if (JSON.stringify(detail) !== JSON.stringify(subject.detail)) changedAt = Date.now();
    Object.assign(subject, { detail, error });
    clearTimeout(timer);
    // A rollout can be stuck for days, and each read costs the cluster a dry run of every object.
    const moving = isBusy(subject.detail) && Date.now() - changedAt < STUCK_MS;
    timer = setTimeout(
      () => document.hidden || subject.refresh(),
      moving ? BUSY_POLL_MS : CALM_POLL_MS,
    );
    changes.dispatchEvent(new Event("change"));
  }

  let listed = fleet.releases.get(keyOf(id));
  const onFleetChange = () => {
    const now = fleet.releases.get(keyOf(id));
    if (now !== listed) subject.refresh();
    listed = now;
  };
  fleet.onChange(onFleetChange, signal);
  document.addEventListener("visibilitychange", () => document.hidden || subject.refresh(), {
    signal,
  });
  subject.refresh();
  return subject;
}

export function openRequest({ request }) {
  return request && !request.outcome ? request : null;
}

/** The condition that names a change which waits for approval or for its window. */
export function withheld({ conditions }) {
  return conditions.find(
    (each) => each.type === "Synced" && ["AwaitingApproval", "OutsideWindow"].includes(each.reason),
  );
}

/** Whether the controller is at work on it, as `terminate` asks. */
export function isActing(detail) {
  const reconciling = detail.conditions.find((each) => each.type === "Reconciling");
  return Boolean(openRequest(detail)) || reconciling?.reason === "Progressing";
}

function isBusy(detail) {
  if (!detail) return false;
  return (
    isActing(detail) ||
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
