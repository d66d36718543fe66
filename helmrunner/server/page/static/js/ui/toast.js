// Short reports of what an action did. Failures stay until they are dismissed.

import { call } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { icon } from "./icons.js";
import { message } from "./message.js";

const [SHOWN_MS, RETRY_MS] = [6000, 2000];
const isOutage = ({ status }) => [0, 502, 503, 504].includes(status);

export const toasts = h("div.toasts", {
  popover: "manual",
  role: "status",
  "aria-label": "Notifications",
});

export function toast(tone, title, text = "") {
  const dismiss = () => element.remove();
  const element = h(
    "div.toast",
    { class: `tone-${tone}` },
    icon({ warn: "warning", plain: "info" }[tone] ?? tone),
    h("div", h("strong", title), text && h("p", message(text))),
    h("button.button.quiet.square", { "aria-label": "Dismiss", onclick: dismiss }, icon("close")),
  );
  // Show the popover again, so that it is above any dialog that has opened since.
  if (toasts.isConnected) for (const shown of [false, true]) toasts.togglePopover(shown);
  toasts.append(element);
  if (tone === "good" || tone === "plain") setTimeout(dismiss, SHOWN_MS);
  return element;
}

/** Reports a failed call. If an outage is its cause, the toast goes once that is over. */
export function failureToast(title, error) {
  const element = toast("bad", title, error.message);
  async function check() {
    if (!element.isConnected) return;
    if (await call("GET", "/session").then(() => false, isOutage)) setTimeout(check, RETRY_MS);
    else element.remove();
  }
  if (isOutage(error)) setTimeout(check, SHOWN_MS);
}
