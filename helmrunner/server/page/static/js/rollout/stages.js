// One chart's rollout: its stages side by side, each with its releases grouped by state.

import { h } from "../lib/dom.js";
import { count, fromKey, localTimes, sentence } from "../lib/format.js";
import { shortBlockedChange, shortFailure } from "../lib/messages.js";
import { releasePath } from "../lib/router.js";
import { icon } from "../ui/icons.js";
import { phrase, plainMessage } from "../ui/message.js";
import { badge, labelOf, status, toneOf } from "../ui/status.js";
import { countdown } from "./countdown.js";

const MAX_NAMES = 6;
const ABSENT = ["NotFound", "NotVisible"];

/** `folds` has the ids of the folded lists that are `open`, and `toggle(id, isOpen)`. */
export function rolloutCard(rollout, folds) {
  const { chart, version, state, stage, reached, total, stages, notes } = rollout;
  const title = chart || "No chart yet";
  const share = { "--share": `${(100 * reached) / total}%` };
  return h(
    "section.card.rollout",
    { "data-key": chart, "aria-label": title },
    h(
      "header",
      h("h2", title, " ", h("span.muted", version)),
      badge(state, stage ? `${state} in stage ${stage}` : state),
      h("span.spacer"),
      h(
        "div.reach",
        { class: [toneOf(state), !reached && "none"] },
        h("span.muted", `On ${reached.toLocaleString("en")} of ${count(total, "release")}`),
        h("span.share", { style: share }),
      ),
    ),
    h(
      "ol.stages",
      stages.map((each) => stageColumn(each, chart, folds)),
    ),
    notes.map((text) => h("p.rollout-note", icon("lock"), sentence(text))),
  );
}

function stageColumn({ number, follows, groups }, chart, folds) {
  const present = groups.filter((each) => !ABSENT.includes(each.state));
  const total = present.reduce((sum, each) => sum + each.releases.length, 0);
  const leaders = follows.length > 1 ? `${follows[0]} and others` : follows[0];
  return h(
    "li.stage",
    h(
      "header",
      h("h3", `Stage ${number}`),
      total > 0 && h("span.muted", count(total, "release")),
      leaders &&
        h("span.muted.clip.follows", { title: follows.join("\n") }, "follows ", h("code", leaders)),
    ),
    groups.map((each, index) => group(each, `${chart} ${number} ${index}`, folds)),
  );
}

function group({ state, version, wanted, health, message, until, releases }, id, folds) {
  const isAbsent = ABSENT.includes(state);
  return h(
    "div.group",
    {
      class: [toneOf(state), isAbsent && "absent", state === "Stopped" && "stopped"],
      role: "group",
      "aria-label": labelOf(state),
    },
    h(
      "div.group-line",
      status(state),
      releases.length > 1 && h("span.tag", releases.length.toLocaleString("en")),
      h("span.spacer"),
      countdown(until),
    ),
    !isAbsent &&
      h(
        "div.group-line",
        h(
          "span.versions",
          h("strong", version || "Not installed"),
          wanted && h("span.muted", { title: "It has not reached this version" }, ` → ${wanted}`),
        ),
        health !== "Unknown" && status(health),
      ),
    message && h("p.message", { title: plainMessage(message) }, explanation(message, releases[0])),
    names(releases, isAbsent, id, folds),
  );
}

/** A group's message starts with its first release's name if the others' messages differ. */
function explanation(message, first) {
  const own = phrase(localTimes(shortBlockedChange(shortFailure(first.message))));
  return message === first.message ? own : [h("span.muted", `${first.name}: `), own];
}

function titleOf({ name, message }) {
  return localTimes(plainMessage(message)) || name;
}

/** A folded list may have thousands of names, so they are drawn only once it is opened. */
function names(releases, isAbsent, id, folds) {
  const name = (each) =>
    h(
      "li",
      isAbsent
        ? h("span", each.name)
        : h("a", { href: releasePath(fromKey(each.name)), title: titleOf(each) }, each.name),
    );
  const shown = releases.length > MAX_NAMES ? MAX_NAMES - 2 : MAX_NAMES;
  const rest = releases.slice(shown);
  return [
    h("ul.names", releases.slice(0, shown).map(name)),
    rest.length > 0 &&
      h(
        "details",
        { ontoggle: ({ target }) => folds.toggle(id, target.open) },
        h("summary", icon("chevron"), `${rest.length.toLocaleString("en")} more`),
        folds.open.has(id) && h("ul.names", rest.map(name)),
      ),
  ];
}
