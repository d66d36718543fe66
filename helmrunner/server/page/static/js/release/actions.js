// A release's action buttons: which are shown, why one is disabled, and the outcome's toast.

import { h } from "../lib/dom.js";
import { bindKeys } from "../lib/keys.js";
import { icon } from "../ui/icons.js";
import { toast } from "../ui/toast.js";
import { confirm } from "./confirm.js";
import * as operations from "./operations.js";
import { isProgressing, openRequest } from "./watch.js";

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

export function releaseActions(watched, signal) {
  let awaited = null;
  const track = ({ request, warnings }) => {
    awaited = request;
    if (warnings.length)
      toast("warn", `${NOUNS[request.operation]} requested`, warnings.join("\n"));
  };
  const showOutcome = () => {
    const request = watched.detail?.request;
    if (!awaited || request?.id !== awaited.id || !request.outcome) return;
    awaited = null;
    const title = `${NOUNS[request.operation]} of ${watched.name} ${request.outcome.toLowerCase()}`;
    toast(request.outcome === "Succeeded" ? "good" : "bad", title, request.message);
  };

  /** Why an action cannot be taken now, if it cannot. The server checks this too. */
  function whyDisabled(name) {
    const { permissions, summary } = watched.detail;
    const request = openRequest(watched.detail);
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
    sync: (revision) => operations.sync(watched, track, revision),
    rollback: (revision) => operations.rollback(watched, track, revision),
    terminate: () => operations.terminate(watched, track),
    suspend: () => operations.suspend(watched),
    resume: () => operations.resume(watched),
    delete: () => operations.remove(watched),
    deletePod: (pod, onDeleted) => operations.deletePod(watched, pod, onDeleted),
  };

  function start(name, ...details) {
    if (!watched.detail) return;
    if (whyDisabled(name)) toast("plain", whyDisabled(name));
    else confirm(watched, dialogs[name](...details), signal);
  }

  // Uses `aria-disabled`, since `disabled` would hide the reason from keyboards and touch screens.
  function button(name, style, ...details) {
    const why = whyDisabled(name);
    const properties = {
      class: style,
      title: why || null,
      "aria-disabled": Boolean(why),
      "data-key": name,
      onclick: () => start(name, ...details),
    };
    return h(
      "button.button",
      properties,
      icon(name === "deletePod" ? "delete" : name),
      LABELS[name],
    );
  }

  watched.onChange(showOutcome, signal);
  bindKeys({ s: () => start("sync"), r: () => start("rollback") }, signal);
  return {
    whyDisabled,
    sync: (revision) => start("sync", revision),
    rollback: (revision) => start("rollback", revision),
    deletePodButton: (pod, onDeleted) => button("deletePod", "risky", pod, onDeleted),
    buttons() {
      const suspended = watched.detail.object.spec.suspend;
      return [
        isProgressing(watched.detail) && button("terminate", "risky"),
        button("sync", !suspended && "primary"),
        button("rollback"),
        suspended ? button("resume", "primary") : button("suspend"),
        button("delete", "risky"),
      ];
    },
  };
}
