// The buttons of a release: which apply now, why one cannot be used, and what came of it.

import { h } from "../lib/dom.js";
import { bindKeys } from "../lib/keys.js";
import { icon } from "../ui/icons.js";
import { toast } from "../ui/toast.js";
import { confirm } from "./confirm.js";
import * as operations from "./operations.js";
import { isActing, openRequest } from "./subject.js";

const LABELS = {
  sync: "Sync",
  rollback: "Roll back",
  terminate: "Terminate",
  suspend: "Suspend",
  resume: "Resume",
  delete: "Delete",
  deletePod: "Delete Pod",
};
const NOUNS = { sync: "Sync", rollback: "Rollback", terminate: "Termination" };

export function releaseActions(subject, signal) {
  let awaited = null;
  const track = ({ request, warnings }) => {
    awaited = request;
    if (warnings.length)
      toast("warn", `${NOUNS[request.operation]} requested`, warnings.join("\n"));
  };
  const tellOutcome = () => {
    const request = subject.detail?.request;
    if (!awaited || request?.id !== awaited.id || !request.outcome) return;
    awaited = null;
    const title = `${NOUNS[request.operation]} of ${subject.name} ${request.outcome.toLowerCase()}`;
    toast(request.outcome === "Succeeded" ? "good" : "bad", title, request.message);
  };

  /** Why an action cannot be taken now, if it cannot. The server decides again. */
  function obstacle(name) {
    const { permissions, summary } = subject.detail;
    const request = openRequest(subject.detail);
    if (!permissions[name])
      return `You may not ${LABELS[name].toLowerCase().replace(" pod", " the Pods of")} this release`;
    if (name !== "sync" && name !== "rollback")
      return name === "delete" && summary.state === "Deleting" ? "It is being deleted" : "";
    if (summary.state === "Deleting") return "It is being deleted";
    if (summary.state === "Suspended") return "Resume it first";
    if (request) return `A ${request.operation} is under way`;
    return name === "rollback" && !(summary.revision > 1) ? "There is no earlier revision" : "";
  }

  const dialogs = {
    sync: (revision) => operations.sync(subject, track, revision),
    rollback: (revision) => operations.rollback(subject, track, revision),
    terminate: () => operations.terminate(subject, track),
    suspend: () => operations.suspend(subject),
    resume: () => operations.resume(subject),
    delete: () => operations.remove(subject),
    deletePod: (pod, onDeleted) => operations.deletePod(subject, pod, onDeleted),
  };

  function ask(name, ...details) {
    if (!subject.detail) return;
    if (obstacle(name)) toast("plain", obstacle(name));
    else confirm(subject, dialogs[name](...details), signal);
  }

  // Not `disabled`, which would hide the reason from keyboards and touch screens.
  function button(name, look, ...details) {
    const why = obstacle(name);
    const properties = {
      class: look,
      title: why || null,
      "aria-disabled": Boolean(why),
      "data-key": name,
      onclick: () => ask(name, ...details),
    };
    return h(
      "button.button",
      properties,
      icon(name === "deletePod" ? "delete" : name),
      LABELS[name],
    );
  }

  subject.onChange(tellOutcome, signal);
  bindKeys({ s: () => ask("sync"), r: () => ask("rollback") }, signal);
  return {
    obstacle,
    sync: (revision) => ask("sync", revision),
    rollback: (revision) => ask("rollback", revision),
    deletePodButton: (pod, onDeleted) => button("deletePod", "risky", pod, onDeleted),
    buttons() {
      const suspended = subject.detail.object.spec.suspend;
      return [
        isActing(subject.detail) && button("terminate", "risky"),
        button("sync", !suspended && "primary"),
        button("rollback"),
        suspended ? button("resume", "primary") : button("suspend"),
        button("delete", "risky"),
      ];
    },
  };
}
