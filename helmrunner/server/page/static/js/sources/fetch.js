// The button that has a source fetched now, and its outcome.

import { call } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { shortRevision } from "../lib/format.js";
import { icon } from "../ui/icons.js";
import { failureToast, toast } from "../ui/toast.js";
import { refOf } from "./links.js";

/** Each takes one of the browser's six connections until it is answered. */
const AT_ONCE = 3;
const OUTCOMES = {
  Updated: ["good", "was updated"],
  Unchanged: ["good", "is up to date"],
  Failed: ["bad", "could not be fetched"],
  TimedOut: ["warn", "was not fetched in time"],
};
/** A fetch outlasts the view that began it, so that its outcome is still reported. */
const running = new Set();
const changes = new EventTarget();

/** Calls `listener(finished)` when a fetch begins or ends. */
export function onFetch(listener, signal) {
  changes.addEventListener("change", (event) => listener(event.detail), { signal });
}

export function fetchButton(source) {
  const busy = running.has(refOf(source));
  const refusal = !busy && whyNot(source);
  const properties = {
    "aria-label": `${busy ? "Fetching" : "Fetch now:"} ${source.kind} ${source.name}`,
    "aria-busy": busy,
    "aria-disabled": Boolean(refusal),
    title: refusal || null,
    onclick: () => (refusal ? toast("plain", refusal) : busy || fetchNow(source)),
  };
  const content = busy ? [icon("busy"), "Fetching…"] : [icon("sync"), "Fetch now"];
  return h("button.button.small.fetch", properties, content);
}

function whyNot({ cannotFetch, mayFetch }) {
  if (cannotFetch) return `It cannot be fetched: ${cannotFetch}`;
  if (!mayFetch) return "You may neither patch this source nor sync a release that uses it";
  return running.size >= AT_ONCE && "Wait until another fetch has ended";
}

async function fetchNow(source) {
  const [ref, name] = [refOf(source), `${source.kind} ${source.name}`];
  running.add(ref);
  changes.dispatchEvent(new CustomEvent("change", { detail: false }));
  try {
    const { outcome, message, warnings } = await call("POST", `/sources/${ref}/fetch`);
    const [tone, words] = OUTCOMES[outcome];
    const text = tone === "good" ? shortRevision(message) : message;
    toast(tone, `${name} ${words}`, [text, ...warnings].join("\n"));
  } catch (error) {
    failureToast(`Could not fetch ${name}`, error);
  }
  running.delete(ref);
  changes.dispatchEvent(new CustomEvent("change", { detail: true }));
}
