// Form controls that several views share.

import { h } from "../lib/dom.js";
import { icon } from "./icons.js";
import { toast } from "./toast.js";

/** A search field. Escape clears it, and a second Escape removes the focus. */
export function searchBox({ label, value = "", onchange, onkeydown }) {
  const input = h("input", {
    type: "search",
    placeholder: label,
    "aria-label": label,
    autocomplete: "off",
    spellcheck: "false",
    value,
    oninput: () => onchange(input.value),
    onkeydown: (event) => {
      if (event.key !== "Escape") return onkeydown?.(event);
      event.preventDefault();
      if (!input.value) return input.blur();
      input.value = "";
      onchange("");
    },
  });
  return { input, element: h("label.search", icon("search"), input, h("kbd", "/")) };
}

/** `options` are pairs of a value and its text. A value from the URL is always offered. */
export function select({ label, value = "", options, onchange }) {
  const all = options.some(([each]) => each === value) ? options : [...options, [value, value]];
  const choices = all.map(([each, text]) =>
    h("option", { value: each, selected: each === value }, text),
  );
  const properties = { "aria-label": label, onchange: (event) => onchange(event.target.value) };
  return h("span.select", { "data-key": label }, h("select", properties, choices), icon("chevron"));
}

export function checkbox(label, checked, onchange) {
  const input = h("input", {
    type: "checkbox",
    checked,
    onchange: (event) => onchange(event.target.checked),
  });
  return h("label.checkbox", input, label);
}

export function iconButton(symbol, label, onclick) {
  return h(
    "button.button.quiet.square",
    { type: "button", title: label, "aria-label": label, onclick },
    icon(symbol),
  );
}

export function copyButton(label, text) {
  // Browsers offer the clipboard only over TLS and on loopback.
  if (!navigator.clipboard) return null;
  return iconButton("copy", label, () =>
    navigator.clipboard.writeText(text).then(
      () => toast("good", "Copied"),
      (error) => toast("bad", "Could not copy", error.message),
    ),
  );
}
