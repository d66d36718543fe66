// The colour and the icon of each status. The icon serves users who cannot tell colours apart.

import { h } from "../lib/dom.js";
import { icon } from "./icons.js";

const STYLES = new Map([
  ...["Ready", "Healthy", "Passed", "deployed"].map((word) => [word, ["good", "good"]]),
  ...["Failed", "Stalled", "Degraded", "failed"].map((word) => [word, ["bad", "bad"]]),
  ...["Progressing", "Deleting", "uninstalling"].map((word) => [word, ["busy", "busy"]]),
  ...["install", "upgrade", "rollback"].map((action) => [`pending-${action}`, ["busy", "busy"]]),
  ["Synced", ["good", "check"]],
  ["OutOfSync", ["warn", "diff"]],
  ["Missing", ["bad", "warning"]],
  ["Remediated", ["warn", "warning"]],
  ["Static", ["plain", "box"]],
  ["Held", ["warn", "lock"]],
  ["Waiting", ["busy", "waiting"]],
  ["Suspended", ["paused", "paused"]],
  // The other states of a rollout and of its releases.
  ["Complete", ["good", "good"]],
  ["Stopped", ["bad", "bad"]],
  ["RolledBack", ["bad", "rollback"]],
  ...["Misconfigured", "NotFound"].map((word) => [word, ["bad", "warning"]]),
  ["Upgrading", ["busy", "busy"]],
  ["Verifying", ["busy", "shield"]],
  ["Soaking", ["busy", "waiting"]],
  ["AwaitingApproval", ["warn", "lock"]],
  ["OutsideWindow", ["warn", "waiting"]],
  ["Behind", ["warn", "diff"]],
  ["NotVisible", ["plain", "lock"]],
]);

function styleOf(word) {
  return STYLES.get(word) ?? ["plain", "unknown"];
}

export function toneOf(word) {
  return `tone-${styleOf(word)[0]}`;
}

const labels = new Map();

/** `OutOfSync` reads as "Out of sync", and `pending-install` as "Pending install". */
export function labelOf(word) {
  if (!labels.has(word)) {
    const rest = word.slice(1).replace(/[A-Z](?=[a-z])/g, (letter) => ` ${letter.toLowerCase()}`);
    labels.set(word, word[0].toUpperCase() + rest.replace("-", " "));
  }
  return labels.get(word);
}

export function mark(word) {
  return h(
    "span.mark",
    { class: toneOf(word), role: "img", "aria-label": labelOf(word) },
    icon(styleOf(word)[1]),
  );
}

/** An icon and a word, for tables. */
export function status(word) {
  return h(
    "span.status",
    { class: toneOf(word) },
    icon(styleOf(word)[1]),
    h("span", labelOf(word)),
  );
}

export function badge(word, label = labelOf(word)) {
  return h("span.badge", { class: toneOf(word) }, icon(styleOf(word)[1]), label);
}

/** The reasons of Synced that name a change which waits. */
export const BLOCKED_REASONS = ["AwaitingApproval", "OutsideWindow", "AwaitingLeaders"];
