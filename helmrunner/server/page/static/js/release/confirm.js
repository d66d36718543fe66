// The dialog of every action: first what would change, and only then a button that does it.

import { h, patch } from "../lib/dom.js";
import { sentence } from "../lib/format.js";
import { succession } from "../lib/timing.js";
import { dialogHeader, openDialog } from "../ui/dialog.js";
import { failure, loading, notice } from "../ui/states.js";

/**
 * `action.preview(signal)` gives `{content, run}`, where `run()` does what `content` shows.
 * `action.options(again)` gives controls, which call `again` when they change what would happen.
 * With `action.retype`, that word must be typed first.
 * `action.basis(subject.detail)` gives a string that changes whenever the preview may have.
 */
export function confirm(subject, action, parent) {
  const [body, options, trouble] = [
    h("div.stack"),
    h("div.toolbar.spacer"),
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
    trouble,
    h("footer", options, cancel, button),
  );
  const next = succession(signal);
  let [run, running, basis] = [null, false, null];

  function enable() {
    button.disabled = !run || running || Boolean(typed && typed.value !== action.retype);
  }

  function complain(tone, text) {
    trouble.hidden = !text;
    patch(trouble, text && notice(tone, sentence(text)));
  }

  async function preview() {
    const current = next();
    [run, basis] = [null, null];
    enable();
    complain();
    patch(options, action.options?.(preview));
    body.replaceChildren(loading("Working out what would change"));
    try {
      if (action.basis) await subject.read();
      if (current.aborted) return;
      basis = action.basis?.(subject.detail);
      const found = await action.preview(current);
      if (current.aborted) return;
      run = found.run;
      patch(body, found.content);
      patch(options, action.options?.(preview));
    } catch (error) {
      if (!current.aborted) patch(body, failure(error, preview));
    }
    enable();
  }

  async function submit() {
    const [confirmed, shown] = [run, basis];
    running = true;
    enable();
    try {
      // The page hears of some changes only when it next asks.
      if (action.basis) await subject.read();
      if (signal.aborted) return;
      if (action.basis && subject.error) complain("bad", subject.error.message);
      else if (action.basis?.(subject.detail) !== shown) renew();
      else if (run === confirmed) await run().then(close);
    } catch (error) {
      complain(
        "bad",
        error.status ? error.message : `${error.message}, so it is not known whether this was done`,
      );
    }
    running = false;
    enable();
    subject.refresh();
  }

  // What is confirmed must be what is on show, also if the release moves on meanwhile.
  function renew() {
    preview();
    complain("warn", "The release has changed, so this preview is a new one.");
  }

  const onChange = () => {
    if (!subject.detail) close();
    else if (basis && !running && action.basis(subject.detail) !== basis) renew();
  };
  subject.onChange(onChange, signal);
  (typed || cancel).focus();
  preview();
}
