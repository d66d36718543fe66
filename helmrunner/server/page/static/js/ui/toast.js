// Short reports of what an action did. Failures stay until they are dismissed.

import { h } from "../lib/dom.js";
import { sentence } from "../lib/format.js";
import { icon } from "./icons.js";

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
    h("div", h("strong", title), text && h("p", sentence(text))),
    h("button.button.quiet.square", { "aria-label": "Dismiss", onclick: dismiss }, icon("close")),
  );
  // Show the popover again, so that it is above any dialog that has opened since.
  if (toasts.isConnected) for (const shown of [false, true]) toasts.togglePopover(shown);
  toasts.append(element);
  if (tone === "good" || tone === "plain") setTimeout(dismiss, 6000);
}
