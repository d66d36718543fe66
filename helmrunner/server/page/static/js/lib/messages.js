// All code that knows the wording of the controller's and the server's messages. It only shortens
// or colours text for display, and shows a message that it does not recognize as it is.

import { sentence } from "./format.js";

/** A failure in one line, without the release and the chart, which its table row has already. */
export function shortFailure(message) {
  const [first, diagnosis] = message.split("\n");
  const rootCause = diagnosis?.match(/^\w+\/\S+: (?:Pod \S+: )?(.+)/)?.[1];
  if (rootCause && first.startsWith("Helm ")) return sentence(rootCause);
  const prefix = /^(Helm \w+ failed for release \S+ with chart \S+|HelmChart '\S+' is not ready): /;
  const cause = first.replace(prefix, "").replace(/^(\w+\/\S+: )Pod \S+: /, "$1");
  return sentence(cause.replace(/, waiting for:$/, ""));
}

/** Why a change is blocked, without its id and without the command line. */
export function shortBlockedChange(message) {
  return sentence(message)
    .replace(/^Change \w+/, "It")
    .replace(/`helmrunner sync[^`]*`/, "a sync");
}

/** An event's own message, and Helm's log if it has one. */
export function splitHelmLog(message) {
  return message.split("\n\nLast Helm logs:\n\n");
}

export const mentionsRestarts = (message) => message.includes("restarts");
