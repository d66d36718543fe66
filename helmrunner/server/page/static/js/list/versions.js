// Newer chart versions in the list: their filter, their tags, and asking the sources now.

import { call } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, sentence } from "../lib/format.js";
import { icon } from "../ui/icons.js";
import { failureToast, toast } from "../ui/toast.js";
import { store } from "./store.js";

const STEPS = ["patch", "minor", "major"];
const isOutdated = (versions) => STEPS.includes(versions.behind);
/** Without a `v` and build metadata, which `valuesFiles` adds. */
const plain = (version = "") => version.replace(/^v?(\d[^+_]*).*/, "$1");
const isUnknown = (versions) => versions.behind === "unknown" || Boolean(versions.error);

/** Each has its text and its test. A release without `versions` matches none. */
export const VERSION_FILTERS = new Map([
  ["outdated", ["Outdated", isOutdated]],
  ...STEPS.map((step) => [step, [`New ${step} version`, (v) => v[step] || v.behind === step]]),
  ["deprecated", ["Deprecated", ({ deprecated }) => deprecated === true]],
  ["unknown", ["Versions not known", isUnknown]],
]);

export function matchesVersions({ versions }, filter) {
  const [, test] = VERSION_FILTERS.get(filter) ?? [];
  return !test || Boolean(versions && test(versions));
}

/** All that is known, in one line. */
export function describeVersions(versions) {
  const newer = STEPS.filter((step) => versions[step]).map((step) => `${step} ${versions[step]}`);
  const { running, allowed, deprecated, note, error } = versions;
  return [
    error,
    deprecated && "the chart is deprecated",
    newer.length && `newest ${newer.join(", ")}`,
    allowed && plain(allowed) !== plain(running) && `its range allows ${allowed}`,
    note,
  ]
    .filter(Boolean)
    .map(sentence)
    .join(" · ");
}

/** The one thing that matters most, or nothing if the release is up to date. */
export function versionTag({ versions, version }) {
  if (!versions) return null;
  const tag = (tone, ...content) =>
    h("span.tag.newer", { class: `tone-${tone}`, title: describeVersions(versions) }, content);
  if (versions.deprecated) return tag("bad", "Deprecated");
  if (isOutdated(versions)) {
    const newest = versions[versions.behind] || versions.allowed;
    // After a failed upgrade, the row already shows the newest version.
    if (plain(newest) === plain(version)) return null;
    const label = h("span.visually-hidden", `New ${versions.behind} version `);
    const tone = versions.behind === "major" ? "warn" : "busy";
    return tag(tone, icon("up"), label, h("span.clip", newest));
  }
  if (versions.error) return tag("warn", "Check failed");
  return isUnknown(versions) && tag("plain", "Unchecked");
}

/** Returns a function that makes the button. `redraw` is called when that has changed. */
export function checkButton(redraw, signal) {
  let busy = false;

  async function check({ namespace, project }) {
    if (busy) return;
    busy = true;
    redraw();
    try {
      const parameters = { namespace, project };
      const { items } = await call("GET", "/releases/outdated", { parameters, signal });
      store.noteVersions(items);
      report(items.map((each) => each.versions));
    } catch (error) {
      if (!signal.aborted) failureToast("Could not check for new versions", error);
    }
    busy = false;
    if (!signal.aborted) redraw();
  }

  return (chosen) =>
    h(
      "button.button",
      { "data-key": "check", "aria-busy": busy, onclick: () => check(chosen) },
      icon(busy ? "busy" : "sync"),
      busy ? "Checking…" : "Check now",
    );
}

function report(found) {
  if (!found.length) return toast("warn", "No release was checked", "you may get none of them");
  const failed = found.filter((each) => each.error);
  const compared = found.filter((each) => !isUnknown(each));
  const unknown = found.length - compared.length - failed.length;
  const lines = [
    unknown && `${count(unknown, "release")} cannot be compared.`,
    failed.length && `${count(failed.length, "check")} failed: ${failed[0].error}`,
  ];
  const behind = compared.filter(isOutdated).length;
  const title = `${behind} of ${count(compared.length, "release")} outdated`;
  toast(
    failed.length ? "warn" : "plain",
    compared.length ? title : "No release could be compared",
    lines.filter(Boolean).join("\n"),
  );
}
