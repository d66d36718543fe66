// How the cluster differs from what the spec asks for, or from another version of the chart.

import { h } from "../lib/dom.js";
import { query, setQuery } from "../lib/router.js";
import { abortPrevious } from "../lib/timing.js";
import { icon } from "../ui/icons.js";
import { load } from "../ui/states.js";
import { changes } from "./changes.js";

export function diffTab(watched, signal, actions) {
  const result = h("div.stack");
  const next = abortPrevious(signal);
  let [revision, fingerprint] = [null, null];

  function compare() {
    const current = next();
    const fetch = () => watched.call("GET", "/diff", { parameters: { revision }, signal: current });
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
    setQuery({ revision: input.value.trim() });
  };
  const sync = h("button.button", { type: "button", onclick: () => actions.sync(revision) });
  const toolbar = h(
    "form.toolbar",
    { onsubmit },
    watched.detail.permissions.revision && h("label.search", icon("layers"), input),
    h("button.button", watched.detail.permissions.revision ? "Compare" : "Compare again"),
    sync,
  );

  function update() {
    const wanted = query().revision ?? "";
    sync.hidden = !wanted || Boolean(actions.whyDisabled("sync"));
    sync.textContent = `Sync to ${wanted}…`;
    if (wanted === revision && fingerprint === watched.fingerprint()) return;
    if (wanted !== revision) {
      input.value = wanted;
      result.replaceChildren();
    }
    [revision, fingerprint] = [wanted, watched.fingerprint()];
    compare();
  }
  return { element: h("div.stack", toolbar, result), update };
}
