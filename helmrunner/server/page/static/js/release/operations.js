// Each action on a release: the dry run that its dialog shows, and the call that it then makes.

import { h } from "../lib/dom.js";
import { checkbox, select } from "../ui/controls.js";
import { message } from "../ui/message.js";
import { notice, notices } from "../ui/states.js";
import { toast } from "../ui/toast.js";
import { changes } from "./changes.js";
import { effectsView, objectTotals } from "./effects.js";
import { isProgressing, openRequest } from "./watch.js";

const DRY_RUN = { dryRun: true };
const SAME = "No object would change.";

/** `track` is given the request that the controller will answer. */
export function sync(watched, track, revision = "") {
  let prune = true;
  return {
    title: revision ? `Sync ${watched.name} to ${revision}` : `Sync ${watched.name}`,
    verb: "Sync",
    wide: true,
    fingerprint: watched.fingerprint,
    options: (again) =>
      checkbox("Delete objects that are no longer wanted", prune, (on) => ((prune = on), again())),
    async preview(signal) {
      const [body, { permissions, change: known }] = [{ revision, prune }, watched.detail];
      const plan = await watched.call("POST", "/sync", {
        body: { ...body, ...DRY_RUN, diff: permissions.manifests },
        signal,
      });
      // Without a diff, approve the change that the release had when it was last read.
      const change = plan.change || known;
      const approval =
        change &&
        notice("plain", "This approves the change ", h("code", change), ", and no other.");
      return {
        content: planned(plan, ["Live", "After the sync"], approval),
        refused: Boolean(plan.refusal),
        proviso: plan.diff?.errors.length > 0 && "Sync without a complete preview",
        run: async () => track(await watched.call("POST", "/sync", { body: { ...body, change } })),
      };
    },
  };
}

export function rollback(watched, track, revision = null) {
  let stored = [];
  const describe = (each) => [
    `${each.revision}`,
    `Revision ${each.revision} · ${each.version} · ${each.status}`,
  ];
  return {
    title: `Roll back ${watched.name}`,
    verb: "Roll back",
    wide: true,
    fingerprint: watched.fingerprint,
    options(again) {
      const options = [...(revision ? [] : [["", "Choose a revision"]]), ...stored.map(describe)];
      const onchange = (value) => ((revision = Number(value)), again());
      return (
        stored.length > 0 && [
          h("span.muted", "Go back to"),
          select({ label: "Revision", value: `${revision ?? ""}`, options, onchange }),
        ]
      );
    },
    async preview(signal) {
      const [newest, ...earlier] = (
        await watched.call("GET", "/history", { signal })
      ).items.toReversed();
      stored = earlier;
      const plan = await watched.call("POST", "/rollback", {
        body: { revision, ...DRY_RUN, diff: watched.detail.permissions.manifests },
        signal,
      });
      revision = plan.revision;
      return {
        content: planned(plan, [`Revision ${newest?.revision}, now`, `Revision ${revision}`]),
        refused: Boolean(plan.refusal),
        run: async () => track(await watched.call("POST", "/rollback", { body: { revision } })),
      };
    },
  };
}

export function terminate(watched, track) {
  return {
    title: `Terminate the running action of ${watched.name}`,
    verb: "Terminate",
    danger: true,
    fingerprint: activity,
    preview: async (signal) => ({
      content: planned(await watched.call("POST", "/terminate", { body: DRY_RUN, signal })),
      run: async () => track(await watched.call("POST", "/terminate")),
    }),
  };
}

export function suspend(watched) {
  return {
    title: `Suspend ${watched.name}`,
    verb: "Suspend",
    fingerprint: (detail) => activity(detail) + detail.object.spec.suspend,
    preview: (signal) => suspension(watched, "/suspend", `Suspended ${watched.name}`, signal),
  };
}

export function resume(watched) {
  return {
    title: `Resume ${watched.name}`,
    verb: "Resume",
    wide: true,
    fingerprint: watched.fingerprint,
    preview: (signal) => suspension(watched, "/resume", `Resumed ${watched.name}`, signal),
  };
}

async function suspension(watched, path, done, signal) {
  const plan = await watched.call("POST", path, { parameters: DRY_RUN, signal });
  if (!plan.effects.length) return { content: notice("plain", plan.message), refused: true };
  const parameters = suspensionGuard(path, plan);
  return {
    content: planned(plan, ["Live", "Desired"]),
    run: async () => report(done, await watched.call("POST", path, { parameters })),
  };
}

/** A suspension releases nothing, so a late change must not keep it from being made. */
export function suspensionGuard(path, { fingerprint }) {
  return path === "/resume" ? { ifFingerprint: fingerprint } : {};
}

export function remove(watched) {
  let cascade = true;
  return {
    title: `Delete ${watched.name}`,
    subtitle: "This cannot be undone.",
    verb: "Delete",
    danger: true,
    retype: watched.name,
    // Suspension and an annotation decide whether it is uninstalled.
    fingerprint: ({ object, revision }) =>
      JSON.stringify([object.spec, object.metadata.annotations, revision]),
    options: (again) =>
      checkbox("Leave the Helm release running", !cascade, (on) => ((cascade = !on), again())),
    async preview(signal) {
      const parameters = { cascade: `${cascade}` };
      const dryRun = () =>
        watched.call("DELETE", "", { parameters: { ...parameters, ...DRY_RUN }, signal });
      const plan = await dryRun();
      return {
        content: [objectTotals(plan.effects), planned(plan)],
        // An annotation on one of its objects decides too, and the page does not see those.
        isStale: async () =>
          JSON.stringify((await dryRun()).effects) !== JSON.stringify(plan.effects),
        run: async () =>
          report(
            `Asked to delete ${watched.name}`,
            await watched.call("DELETE", "", { parameters }),
          ),
      };
    },
  };
}

export function deletePod(watched, pod, onDeleted) {
  const call = (more, signal) =>
    watched.call("DELETE", `/pods/${encodeURIComponent(pod.name)}`, {
      parameters: { podNamespace: pod.namespace, ...more },
      signal,
    });
  const run = async () => {
    report(`Deleted Pod ${pod.name}`, await call());
    onDeleted();
  };
  return {
    title: `Delete Pod ${pod.name}`,
    verb: "Delete Pod",
    danger: true,
    preview: async (signal) => ({ content: planned(await call(DRY_RUN, signal)), run }),
  };
}

/** Changes when an action or a request begins or ends. */
function activity(detail) {
  const { revision } = detail;
  return JSON.stringify([openRequest(detail)?.id, revision?.revision, isProgressing(detail)]);
}

/** The answer of a dry run. `approval` goes between its effects and its diff. */
function planned({ effects, refusal, diff, warnings }, sides, approval) {
  // A resume has no refusal, and its effects always quote the errors.
  const explained = refusal === undefined || Boolean(refusal);
  return [
    refusal && notice("bad", h("strong", "This cannot be released. "), message(refusal)),
    effectsView(effects),
    !refusal && approval,
    notices(
      "warn",
      warnings.filter((text) => !diff?.warnings.includes(text)),
    ),
    diff && changes(diff, { sides, same: SAME, explained }),
  ];
}

function report(title, { warnings }) {
  toast(warnings.length ? "warn" : "good", title, warnings.join("\n"));
}
