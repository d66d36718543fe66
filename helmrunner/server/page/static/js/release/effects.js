// What the server says that an action would do. The page adds no claim of its own.

import { h } from "../lib/dom.js";
import { count, localTimes } from "../lib/format.js";
import { icon } from "../ui/icons.js";
import { message } from "../ui/message.js";

const ACTIONS = {
  install: ["Install", "busy"],
  upgrade: ["Upgrade", "busy"],
  rollback: ["Roll back", "busy"],
  uninstall: ["Uninstall", "bad"],
  delete: ["Delete", "bad"],
  keep: ["Keep", "good"],
  run: ["Run", "busy"],
  skip: ["Skip", "plain"],
  stop: ["Stop", "paused"],
  continue: ["Continue", "warn"],
  hold: ["Hold", "warn"],
  wait: ["Wait", "warn"],
  override: ["Override", "warn"],
  fail: ["Fail", "bad"],
  unknown: ["Unknown", "warn"],
};
/** A longer list of objects is collapsed, so that it does not bury the effects after it. */
const OPEN_OBJECTS = 8;

export function effectsView(effects) {
  const properties = { "aria-label": "What will happen" };
  return effects.length > 0 && h("ul.card.consequences", properties, effects.map(effectItem));
}

/** The numbers of objects that go and stay, since the list may be longer than the dialog. */
export function objectTotals(effects) {
  const namesOf = (action) => effects.flatMap((e) => (e.action === action ? e.objects : []));
  const going = new Set(namesOf("delete"));
  const total = (action, word) => {
    const names = namesOf(action).filter((name) => action === "delete" || !going.has(name));
    const properties = { class: `tone-${ACTIONS[action][1]}` };
    return (
      names.length > 0 && h("span.tag", properties, `${count(names.length, "object")} ${word}`)
    );
  };
  return h(
    "div.toolbar",
    total("delete", "to delete"),
    total("keep", "to keep"),
    total("unknown", "not known"),
  );
}

export function effectItem({ action, severity, message: text, objects = [] }) {
  const [label, usual] = ACTIONS[action] ?? [action, "plain"];
  const tone = { critical: "bad", warning: usual === "good" && "warn" }[severity] || usual;
  const names = h(
    "ul.affected",
    objects.map((name) => h("li", h("code", name))),
  );
  const summary = h("summary", icon("chevron"), count(objects.length, "object"));
  const isFolded = objects.length > OPEN_OBJECTS && severity !== "critical";
  return h(
    "li.effect",
    { class: severity, "data-action": action },
    h("span.tag", { class: `tone-${tone}` }, label),
    h(
      "div",
      h("span.message", message(localTimes(text))),
      objects.length > 0 && (isFolded ? h("details", summary, names) : names),
    ),
  );
}
