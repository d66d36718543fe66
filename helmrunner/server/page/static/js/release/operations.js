// Each action on a release: what its dialog shows, and the call that it then makes.

import { store } from "../list/store.js";
import { h } from "../lib/dom.js";
import { localTimes, sentence } from "../lib/format.js";
import { isSuspensionWarning, parsePlanLine, shortBlockedChange } from "../lib/messages.js";
import { checkbox, select } from "../ui/controls.js";
import { notice, notices } from "../ui/states.js";
import { toast } from "../ui/toast.js";
import { changes } from "./changes.js";
import { blockedChange, leadersOf, openRequest, walk } from "./watch.js";

const NO_PREVIEW =
  "You may not see the release's manifests, so there is no preview of what would change.";

/** `track` is given the request that the controller will answer. */
export function sync(watched, track, revision = "") {
  let prune = true;
  return {
    title: revision ? `Sync ${watched.name} to ${revision}` : `Sync ${watched.name}`,
    subtitle: revision
      ? "Releases this revision in place of the spec's own, and holds it there."
      : "Releases what the spec asks for, corrects drift, ends a hold and forgets past failures.",
    verb: "Sync",
    wide: true,
    fingerprint: watched.fingerprint,
    options: (again) =>
      checkbox("Delete objects that are no longer wanted", prune, (on) => ((prune = on), again())),
    async preview(signal) {
      const body = { revision, prune };
      const approving = (change, content) => ({
        content: [
          overriddenLeaders(watched.detail, revision),
          change &&
            notice("plain", "This approves the change ", h("code", change), ", and no other."),
          content,
        ],
        run: async () => track(await watched.call("POST", "/sync", { body: { ...body, change } })),
      });
      // Without a diff, approve the change that the release had when it was last read.
      const { change, permissions } = watched.detail;
      if (!permissions.manifests) return approving(change, notice("warn", NO_PREVIEW));
      const plan = await watched.call("POST", "/sync", { body: { ...body, dryRun: true }, signal });
      // The notice about the leaders already says what the change waits for.
      const waiting = blockedChange(watched.detail);
      if (waiting?.reason === "AwaitingLeaders" && !revision)
        plan.diff.warnings = plan.diff.warnings.filter((text) => !text.includes(waiting.message));
      return approving(plan.change || change, plannedChanges(plan, ["Live", "After the sync"]));
    },
  };
}

/** The warning that a follower's sync does not wait for its leaders. */
function overriddenLeaders(detail, revision) {
  const [leaders, waiting] = [leadersOf(detail), blockedChange(detail)];
  if (!leaders) return null;
  const audit = " An event records who did so.";
  if (!revision && waiting?.reason === "AwaitingLeaders") {
    const why = `${localTimes(shortBlockedChange(waiting.message))}.`;
    return notice("warn", h("strong", "This overrides the leaders. "), why, audit);
  }
  if (waiting && !revision) return null;
  const text = `A sync releases what it shows, even if the leaders (${leaders}) have not passed it.`;
  return revision ? notice("warn", text, audit) : notice("plain", text);
}

export function rollback(watched, track, revision = null) {
  let stored = [];
  const describe = (each) => [
    `${each.revision}`,
    `Revision ${each.revision} · ${each.version} · ${each.status}`,
  ];
  return {
    title: `Roll back ${watched.name}`,
    subtitle: "Goes back to an earlier revision, and holds it until the next sync or change.",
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
      const run = async () =>
        track(await watched.call("POST", "/rollback", { body: { revision } }));
      if (!watched.detail.permissions.manifests)
        return { content: notice("warn", NO_PREVIEW), run };
      const plan = await watched.call("POST", "/rollback", {
        body: { revision, dryRun: true },
        signal,
      });
      revision = plan.revision;
      return {
        content: plannedChanges(plan, [
          `Revision ${newest?.revision}, now`,
          `Revision ${revision}`,
        ]),
        run,
      };
    },
  };
}

export function terminate(watched, track) {
  return {
    title: `Terminate the running action of ${watched.name}`,
    verb: "Terminate",
    danger: true,
    fingerprint: (detail) => JSON.stringify([openRequest(detail)?.id, detail.revision?.revision]),
    preview() {
      const request = openRequest(watched.detail);
      const content = effects(
        [
          "Stop",
          "bad",
          request
            ? `The ${request.operation} that ${request.by || "someone"} asked for`
            : sentence(watched.detail.summary.message),
        ],
        [
          "Hold",
          "warn",
          "The release is marked failed. Nothing is retried or rolled back until a sync or a change.",
        ],
        ["Keep", "plain", "Objects that were already written stay as they are."],
      );
      return { content, run: async () => track(await watched.call("POST", "/terminate")) };
    },
  };
}

export function suspend(watched) {
  const content = effects(
    ["Set", "warn", h("code", "spec.suspend: true")],
    ["Stop", "paused", "No upgrade, retry or drift correction happens until it is resumed."],
    ["Keep", "plain", "Its objects keep running, and an action that has begun goes on."],
  );
  const run = async () =>
    report(`Suspended ${watched.name}`, await watched.call("POST", "/suspend"));
  return { title: `Suspend ${watched.name}`, verb: "Suspend", preview: () => ({ content, run }) };
}

export function resume(watched) {
  return {
    title: `Resume ${watched.name}`,
    subtitle: "The controller takes the release up again, with whatever has changed meanwhile.",
    verb: "Resume",
    wide: true,
    fingerprint: watched.fingerprint,
    async preview(signal) {
      const run = async () =>
        report(`Resumed ${watched.name}`, await watched.call("POST", "/resume"));
      if (!watched.detail.permissions.manifests)
        return { content: notice("warn", NO_PREVIEW), run };
      const diff = await watched.call("GET", "/diff", { signal });
      diff.warnings = diff.warnings.filter((text) => !isSuspensionWarning(text));
      return { content: plannedChanges({ diff, warnings: [] }, ["Live", "Desired"]), run };
    },
  };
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
      const { plan, warnings } = await watched.call("DELETE", "", {
        parameters: { ...parameters, dryRun: true },
        signal,
      });
      const steps = plan
        .map(parsePlanLine)
        .map(({ object, verb, rest, destroys }) =>
          object ? ["", "", h("code", object)] : [verb, destroys ? "bad" : "plain", rest],
        );
      const run = async () =>
        report(`Asked to delete ${watched.name}`, await watched.call("DELETE", "", { parameters }));
      const dependants = store.dependantsOf(watched);
      const dependantsNotice =
        dependants.length > 0 &&
        notice(
          "warn",
          `These depend on it, and would wait for it from then on: ${dependants.join(", ")}`,
        );
      return { content: [dependantsNotice, notices("warn", warnings), effects(...steps)], run };
    },
  };
}

export function deletePod(watched, pod, onDeleted) {
  const owner = walk(watched.detail.objects).find((each) => each.children.includes(pod));
  const content = effects(
    ["Delete", "bad", `Pod ${pod.namespace}/${pod.name}`],
    [
      "Then",
      "plain",
      owner
        ? `${owner.kind} ${owner.name} starts another, if it still needs one.`
        : "Nothing owns this Pod, so nothing starts it again.",
    ],
  );
  const run = async () => {
    report(
      `Deleted Pod ${pod.name}`,
      await watched.call("DELETE", `/pods/${encodeURIComponent(pod.name)}`, {
        parameters: { podNamespace: pod.namespace },
      }),
    );
    onDeleted();
  };
  return {
    title: `Delete Pod ${pod.name}`,
    verb: "Delete Pod",
    danger: true,
    preview: () => ({ content, run }),
  };
}

function plannedChanges({ diff, warnings }, sides) {
  return changes(
    { ...diff, warnings: [...new Set([...warnings, ...diff.warnings])] },
    { sides, same: "No object would change." },
  );
}

function effects(...steps) {
  const step = ([word, tone, text]) =>
    h(
      "li",
      { class: !word && "detail" },
      word && h("span.tag", { class: `tone-${tone}` }, word),
      h("span.message", text),
    );
  return h("ul.card.consequences", steps.map(step));
}

function report(title, { warnings }) {
  toast(warnings.length ? "warn" : "good", title, warnings.join("\n"));
}
