// Modal dialogs. The browser's own element traps the focus, and gives it back afterwards.

import { h } from "../lib/dom.js";
import { iconButton } from "./controls.js";

/** Returns `close`, and a signal that aborts once the dialog has closed for any reason. */
export function openDialog({ label, kind, signal }, ...content) {
  const lifetime = new AbortController();
  const close = () => {
    element.close();
    element.remove();
    lifetime.abort();
  };
  const element = h("dialog", { class: kind, "aria-label": label, onclose: close }, content);
  // Close on mousedown, since dragging a selection out of the dialog also ends in a click.
  element.onmousedown = (event) => {
    if (event.target !== element) return;
    event.preventDefault();
    close();
  };
  signal?.addEventListener("abort", close, { signal: lifetime.signal });
  document.body.append(element);
  element.showModal();
  return { close, signal: lifetime.signal };
}

export function dialogHeader(title, subtitle) {
  const close = (event) => event.target.closest("dialog").close();
  return h(
    "header",
    h("div", h("h2", title), subtitle && h("p", subtitle)),
    iconButton("close", "Close", close),
  );
}
