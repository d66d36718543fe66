// What a view shows in place of its content, or above it.

import { h, patch } from "../lib/dom.js";
import { icon } from "./icons.js";
import { message, phrase } from "./message.js";

const NOTICE_ICONS = {
  bad: "bad",
  warn: "warning",
  paused: "paused",
  busy: "busy",
  good: "good",
  plain: "info",
};

export function empty({ symbol, tone = "plain", title, text, action }) {
  return h(
    "div.empty",
    { class: `tone-${tone}`, role: tone === "bad" ? "alert" : null },
    h("div.empty-symbol", icon(symbol)),
    h("h2", title),
    text && h("p", message(text)),
    action,
  );
}

export function failure(error, retry) {
  const [symbol, title] = {
    0: ["offline", "Cannot reach the server"],
    403: ["lock", "You may not see this"],
    404: ["search", "Not found"],
    503: ["offline", "This is not available right now"],
  }[error.status] ?? ["warning", "This could not be loaded"];
  const action = retry && h("button.button", { onclick: retry }, "Try again");
  return empty({ symbol, tone: "bad", title, text: error.message, action });
}

export function loading(label = "Loading") {
  const bars = Array.from({ length: 5 }, () => h("div"));
  return h("div.skeleton", { role: "status", "aria-label": label }, bars);
}

export function notice(tone, ...content) {
  const text = h("div", phrase(content));
  return h("div.notice", { class: `tone-${tone}` }, icon(NOTICE_ICONS[tone]), text);
}

export function notices(tone, texts = []) {
  return texts.map((text) => notice(tone, message(text)));
}

/** Fills `parent` with what `draw` makes of `fetch`'s answer, or with why there is none. */
export async function load(parent, fetch, draw, signal) {
  if (!parent.hasChildNodes()) patch(parent, loading());
  let answer;
  try {
    answer = await fetch();
  } catch (error) {
    const retry = () => {
      parent.replaceChildren();
      load(parent, fetch, draw, signal);
    };
    if (!signal.aborted) patch(parent, failure(error, retry));
    return;
  }
  if (!signal.aborted) patch(parent, draw(answer));
}
