// The confirmation dialog of every action. Its button is enabled once the preview is shown.

import { h, patch } from "../lib/dom.js";
import { sentence } from "../lib/format.js";
import { abortPrevious } from "../lib/timing.js";
import { checkbox } from "../ui/controls.js";
import { dialogHeader, openDialog } from "../ui/dialog.js";
import { failure, loading, notice } from "../ui/states.js";

/**
 * `action.preview(signal)` gives `{content, run}`, where `run()` does what `content` shows.
 * It may add `refused`, which keeps the button disabled; a `proviso`, which must be ticked first;
 * and `isStale()`, which is asked last.
 * `action.options(again)` gives controls, which call `again` when they change what would happen.
 * With `action.retype`, that word must be typed first.
 * `action.fingerprint(watched.detail)` gives a string that changes whenever the preview may have.
 */
export function confirm(watched, action, parent) {
  const [body, options, proviso, errorBox] = [
    h("div.stack"),
    h("div.toolbar.spacer"),
    h("div.proviso", { hidden: true }),
    h("div.dialog-error", { role: "alert", hidden: true }),
  ];
  const button = h(
    "button.button",
    { class: action.danger ? "danger" : "primary", onclick: submit },
    action.verb,
  );
  const cancel = h("button.button", { onclick: () => close() }, "Cancel");
  const typed =
    action.retype &&
    h("input.field", {
      autocomplete: "off",
      spellcheck: "false",
      oninput: enable,
      onkeydown: ({ key }) => void (key === "Enter" && button.click()),
    });
  const retype =
    typed &&
    h("label.retype", h("span", "Type ", h("strong", action.retype), " to confirm"), typed);
  const { close, signal } = openDialog(
    { label: action.title, kind: action.wide && "wide", signal: parent },
    dialogHeader(action.title, action.subtitle),
    h("div.dialog-body", { tabindex: 0 }, body),
    retype,
    proviso,
    errorBox,
    h("footer", options, cancel, button),
  );
  const next = abortPrevious(signal);
  let [found, running, fingerprint] = [null, false, null];

  function enable() {
    const isUnticked = !proviso.hidden && !proviso.querySelector("input").checked;
    const isUntyped = Boolean(typed && typed.value !== action.retype);
    button.disabled = !found || found.refused || running || isUnticked || isUntyped;
  }

  function showError(tone, text) {
    errorBox.hidden = !text;
    patch(errorBox, text && notice(tone, sentence(text)));
  }

  async function preview() {
    const current = next();
    [found, fingerprint, proviso.hidden] = [null, null, true];
    enable();
    showError();
    patch(options, action.options?.(preview));
    body.replaceChildren(loading("Working out what would change"));
    try {
      if (action.fingerprint) await watched.read();
      if (current.aborted) return;
      fingerprint = action.fingerprint?.(watched.detail);
      const shown = await action.preview(current);
      if (current.aborted) return;
      found = shown;
      proviso.hidden = !found.proviso || found.refused;
      proviso.replaceChildren(checkbox(found.proviso, false, enable));
      patch(body, found.content);
      patch(options, action.options?.(preview));
    } catch (error) {
      if (!current.aborted) patch(body, failure(error, preview));
    }
    enable();
  }

  async function submit() {
    const [confirmed, shown] = [found, fingerprint];
    running = true;
    enable();
    try {
      // Read the release again, since the page learns of some changes only by polling.
      if (action.fingerprint) await watched.read();
      const isStale = await confirmed.isStale?.();
      if (signal.aborted) return;
      if (action.fingerprint && watched.error) showError("bad", watched.error.message);
      else if (isStale || action.fingerprint?.(watched.detail) !== shown) previewAgain();
      else if (found === confirmed) await found.run().then(close);
    } catch (error) {
      showError(
        "bad",
        error.status ? error.message : `${error.message}, so it is not known whether this was done`,
      );
    }
    running = false;
    enable();
    watched.refresh();
  }

  // A change of the release replaces the preview, so that the user confirms what will happen.
  function previewAgain() {
    preview();
    showError("warn", "The release has changed, so this preview is a new one.");
  }

  const onChange = () => {
    if (!watched.detail) close();
    else if (fingerprint && !running && action.fingerprint(watched.detail) !== fingerprint)
      previewAgain();
  };
  watched.onChange(onChange, signal);
  (typed || cancel).focus();
  preview();
}
