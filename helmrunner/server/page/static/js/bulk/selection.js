// The releases that are ticked in the list, and the bar with the actions for them.

import { store } from "../list/store.js";
import { h, patch } from "../lib/dom.js";
import { keyOf } from "../lib/format.js";
import { iconButton } from "../ui/controls.js";
import { icon } from "../ui/icons.js";
import { bulkDialog } from "./dialog.js";
import { OPERATIONS } from "./operations.js";

/** `redraw` draws the rows again. Only the selected releases that the filters show are acted on. */
export function releaseSelection(redraw, signal) {
  const element = h("div.bulk-bar", { role: "region", "aria-label": "Selection", hidden: true });
  const selected = new Set();
  let [shown, anchor] = [[], null];

  const has = (release) => selected.has(keyOf(release));
  const isAll = () => shown.length > 0 && shown.every(has);

  function set(releases, on) {
    for (const each of releases) selected[on ? "add" : "delete"](keyOf(each));
    drawBar();
    redraw();
  }

  /** With `extend`, the rows back to the last one that was toggled follow this one. */
  function toggle(release, extend = false) {
    const ends = [anchor, keyOf(release)].map((key) => shown.findIndex((e) => keyOf(e) === key));
    const isRange = extend && !ends.includes(-1);
    anchor = keyOf(release);
    set(isRange ? shown.slice(Math.min(...ends), Math.max(...ends) + 1) : [release], !has(release));
  }

  function clear() {
    selected.clear();
    set([], false);
    document.querySelector(".select-all")?.focus({ preventScroll: true });
  }

  function drawBar() {
    const chosen = shown.filter(has);
    const hidden = selected.size - chosen.length;
    const action = ([name, operation]) =>
      h(
        "button.button",
        { disabled: !chosen.length, onclick: () => bulkDialog(operation, chosen, hidden, signal) },
        icon(name),
        operation.verb,
      );
    element.hidden = !selected.size;
    patch(
      element,
      h(
        "div",
        { role: "status" },
        h("strong", `${chosen.length.toLocaleString("en")} selected`),
        hidden > 0 && h("span.muted", `${hidden} more hidden by the filters, and left out`),
      ),
      h("div.toolbar", Object.entries(OPERATIONS).map(action)),
      iconButton("close", "Clear the selection", clear),
    );
    // No attribute sets `indeterminate`, so it is set once the head has been drawn.
    queueMicrotask(() => {
      const box = document.querySelector(".select-all");
      if (box) Object.assign(box, { checked: isAll(), indeterminate: chosen.length && !isAll() });
    });
  }

  const checkbox = (properties) =>
    h("label.select-box", h("input", { type: "checkbox", ...properties }));

  return {
    element,
    has,
    toggle: (release) => toggle(release),
    show(releases) {
      shown = releases;
      for (const key of selected) if (!store.releases.has(key)) selected.delete(key);
      drawBar();
    },
    box: (release) =>
      checkbox({
        "aria-label": `Select ${keyOf(release)}`,
        checked: has(release),
        onclick: ({ shiftKey }) => toggle(release, shiftKey),
      }),
    allBox: () =>
      checkbox({
        class: "select-all",
        "aria-label": "Select all that are shown",
        checked: isAll(),
        onclick: () => set(shown, !isAll()),
      }),
  };
}
