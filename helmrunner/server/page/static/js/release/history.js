// The release's revisions as a timeline, beside the difference between two of them.

import { h, patch } from "../lib/dom.js";
import { ago, shortRevision } from "../lib/format.js";
import { bindKeys, stepKeys } from "../lib/keys.js";
import { currentUrl, query, setQuery } from "../lib/router.js";
import { abortPrevious } from "../lib/timing.js";
import { select } from "../ui/controls.js";
import { icon } from "../ui/icons.js";
import { empty, failure, load, loading, notices } from "../ui/states.js";
import { mark, toneOf, labelOf } from "../ui/status.js";
import { changes } from "./changes.js";

export function historyTab(watched, signal, actions) {
  const [timeline, choice, result] = [
    h("ol.card.timeline", { "aria-label": "Revisions" }),
    h("div.toolbar"),
    h("div.stack"),
  ];
  const [placeholder, columns] = [
    h("div.stack", loading()),
    h("div.history", { hidden: true }, timeline, h("div.stack", choice, result)),
  ];
  const [nextList, nextDiff] = [abortPrevious(signal), abortPrevious(signal)];
  let [revisions, fingerprint, compared] = [[], null, null];

  async function read() {
    const current = nextList();
    try {
      const { items, notes } = await watched.call("GET", "/history", { signal: current });
      revisions = items.toReversed();
      const none = empty({
        symbol: "waiting",
        title: "No revisions",
        text: "Each install, upgrade and rollback will be listed here.",
      });
      patch(
        placeholder,
        notices(
          "plain",
          notes.filter((note) => !watched.detail.notes.includes(note)),
        ),
        !items.length && h("div.card", none),
      );
      draw();
    } catch (error) {
      if (!current.aborted) patch(placeholder, h("div.card", failure(error, read)));
    }
  }

  function draw() {
    columns.hidden = !revisions.length;
    if (!revisions.length) return;
    const numbers = revisions.map((each) => each.revision);
    const to = Number(query().to) || numbers[0];
    const from = Number(query().from) || numbers.find((number) => number < to);
    patch(
      timeline,
      revisions.map((each, index) =>
        entry(each, { chosen: each.revision === to, newest: !index }, actions),
      ),
    );
    const options = numbers.map((number) => [`${number}`, `Revision ${number}`]);
    const side = (label, name, number) =>
      select({
        label,
        value: `${number}`,
        options,
        onchange: (value) => setQuery({ from, to, [name]: value }),
      });
    patch(
      choice,
      from && [
        h("span.muted", "Changes from"),
        side("From", "from", from),
        h("span.muted", "to"),
        side("To", "to", to),
      ],
    );
    choice.hidden = !from;
    if (compared !== `${from} ${to}`) compare(from, to);
    compared = `${from} ${to}`;
  }

  function compare(from, to) {
    const current = nextDiff();
    const say = (symbol, title, text) =>
      patch(result, h("div.card", empty({ symbol, title, text })));
    if (!watched.detail.permissions.manifests)
      return say(
        "lock",
        "You may not see what changed",
        "It needs the right to get helmreleases/manifests.",
      );
    if (!from)
      return say(
        "diff",
        "Nothing to compare with",
        `Revision ${to} is the oldest that Helm has kept.`,
      );
    result.replaceChildren();
    const fetch = () =>
      watched.call("GET", "/history/diff", { parameters: { from, to }, signal: current });
    const sides = [`Revision ${from}`, `Revision ${to}`];
    load(
      result,
      fetch,
      (diff) => changes(diff, { sides, same: "Both revisions have the same manifests and hooks." }),
      current,
    );
  }

  function update() {
    const now = JSON.stringify(watched.detail.revision);
    if (now !== fingerprint) read();
    fingerprint = now;
    draw();
  }
  bindKeys(stepKeys(timeline, "a"), signal);
  return { element: h("div.stack", placeholder, columns), update };
}

function entry(revision, { chosen, newest }, actions) {
  const {
    revision: number,
    status,
    chart,
    version,
    appVersion,
    sourceRevision,
    deployed,
    tests,
    description,
    local,
  } = revision;
  const link = h(
    "a",
    { href: currentUrl({ to: number, from: "" }), "aria-current": chosen || null },
    `Revision ${number}`,
  );
  const canRollBack = chosen && !newest && !actions.whyDisabled("rollback");
  return h(
    "li",
    { class: chosen && "chosen", "data-key": number },
    mark(status),
    h(
      "div.toolbar",
      link,
      h("span.tag", { class: toneOf(status) }, labelOf(status)),
      local && h("span.tag.tone-warn", "Local"),
      tests && h("span.tag", { class: toneOf(tests) }, `Tests ${tests.toLowerCase()}`),
      h("span.spacer"),
      h("span.muted", ago(deployed)),
    ),
    h(
      "p",
      `${chart} ${version}`,
      appVersion && h("span.muted", ` · app ${shortRevision(appVersion)}`),
    ),
    sourceRevision &&
      sourceRevision !== appVersion &&
      h("p.mono.muted.clip", shortRevision(sourceRevision)),
    h("p.muted.message", description),
    canRollBack &&
      h(
        "button.button.small",
        { onclick: () => actions.rollback(number) },
        icon("rollback"),
        "Roll back to this",
      ),
  );
}
