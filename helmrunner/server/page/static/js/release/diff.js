// How the cluster differs from what the spec asks for, or from another version of the chart.

import { h } from "../lib/dom.js";
import { query, refine } from "../lib/router.js";
import { succession } from "../lib/timing.js";
import { icon } from "../ui/icons.js";
import { load } from "../ui/states.js";
import { changes } from "./changes.js";

export function diffTab(subject, signal, actions) {
  const result = h("div.stack");
  const next = succession(signal);
  let [revision, fingerprint] = [null, null];

  function compare() {
    const current = next();
    const fetch = () => subject.call("GET", "/diff", { parameters: { revision }, signal: current });
    const sides = ["Live", revision ? `Desired, at ${revision}` : "Desired"];
    load(
      result,
      fetch,
      (diff) => changes(diff, { sides, same: "The cluster has what the release asks for." }),
      current,
    );
  }

  const label = "Another chart version or Git revision";
  const input = h("input", { placeholder: label, "aria-label": label, spellcheck: "false" });
  const onsubmit = (event) => {
    event.preventDefault();
    fingerprint = null;
    result.replaceChildren();
    refine({ revision: input.value.trim() });
  };
  const sync = h("button.button", { type: "button", onclick: () => actions.sync(revision) });
  const toolbar = h(
    "form.toolbar",
    { onsubmit },
    subject.detail.permissions.revision && h("label.search", icon("layers"), input),
    h("button.button", subject.detail.permissions.revision ? "Compare" : "Compare again"),
    sync,
  );

  function update() {
    const asked = query().revision ?? "";
    sync.hidden = !asked || Boolean(actions.obstacle("sync"));
    sync.textContent = `Sync to ${asked}…`;
    if (asked === revision && fingerprint === subject.fingerprint()) return;
    if (asked !== revision) {
      input.value = asked;
      result.replaceChildren();
    }
    [revision, fingerprint] = [asked, subject.fingerprint()];
    compare();
  }
  return { element: h("div.stack", toolbar, result), update };
}
