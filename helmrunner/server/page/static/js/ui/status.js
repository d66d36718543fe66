// One look for each word of status. An icon goes with the colour, for those who cannot tell it.

import { h } from "../lib/dom.js";
import { icon } from "./icons.js";

const LOOKS = new Map([
  ...["Ready", "Healthy", "Passed", "deployed"].map((word) => [word, ["good", "good"]]),
  ...["Failed", "Stalled", "Degraded", "failed"].map((word) => [word, ["bad", "bad"]]),
  ...["Progressing", "Deleting", "uninstalling"].map((word) => [word, ["busy", "busy"]]),
  ...["install", "upgrade", "rollback"].map((action) => [`pending-${action}`, ["busy", "busy"]]),
  ["Synced", ["good", "check"]],
  ["OutOfSync", ["warn", "diff"]],
  ["Missing", ["warn", "warning"]],
  ["Held", ["warn", "lock"]],
  ["Waiting", ["busy", "waiting"]],
  ["Suspended", ["paused", "paused"]],
]);

function look(word) {
  return LOOKS.get(word) ?? ["plain", "unknown"];
}

export function toneOf(word) {
  return `tone-${look(word)[0]}`;
}

export function wording(word) {
  return word === "OutOfSync"
    ? "Out of sync"
    : word[0].toUpperCase() + word.slice(1).replace("-", " ");
}

export function mark(word) {
  return h(
    "span.mark",
    { class: toneOf(word), role: "img", "aria-label": wording(word) },
    icon(look(word)[1]),
  );
}

/** An icon and a word, for tables. */
export function status(word) {
  return h("span.status", { class: toneOf(word) }, icon(look(word)[1]), h("span", wording(word)));
}

export function badge(word, label = wording(word)) {
  return h("span.badge", { class: toneOf(word) }, icon(look(word)[1]), label);
}

const WAITS = ["DependencyNotReady", "AwaitingApproval", "OutsideWindow"];

/** The state of a release, which seems neither busy nor failed while it only waits. */
export function stateOf({ state, reason }) {
  return ["Progressing", "Failed"].includes(state) && WAITS.includes(reason) ? "Waiting" : state;
}
