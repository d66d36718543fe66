// The dialog that goes to a release by a part of its name or by its status, from any view.

import { sorted } from "../list/filters.js";
import { searchFor } from "../list/search.js";
import { store } from "../list/store.js";
import { h, patch } from "../lib/dom.js";
import { keyOf } from "../lib/format.js";
import { go, releasePath } from "../lib/router.js";
import { openDialog } from "../ui/dialog.js";
import { icon } from "../ui/icons.js";
import { status } from "../ui/status.js";

const MAX_CHOICES = 10;
const NO_CHOICE = { role: "option", "aria-disabled": true };

export function openJump() {
  const list = h("ul", { id: "jump-choices", role: "listbox", "aria-label": "Releases" });
  /** `chosen` is the key of the highlighted release, so that it stays when the rows change. */
  let [choices, chosen] = [[], null];
  const at = () => choices.findIndex((each) => keyOf(each) === chosen);
  const visit = (release) => {
    dialog.close();
    go(releasePath(release));
  };
  const input = h("input", {
    role: "combobox",
    placeholder: "Go to a release",
    spellcheck: "false",
    "aria-label": "Go to a release",
    "aria-controls": list.id,
    "aria-expanded": true,
    oninput: () => {
      chosen = null;
      draw();
    },
    onkeydown: (event) => {
      const by = { ArrowDown: 1, ArrowUp: -1, Enter: 0 }[event.key];
      if (by === undefined || !choices.length) return;
      event.preventDefault();
      if (!by) return at() >= 0 && visit(choices[at()]);
      chosen = keyOf(choices.at((Math.max(at(), by > 0 ? -1 : 0) + by) % choices.length));
      draw();
    },
  });

  function draw() {
    choices = best(input.value, chosen);
    // Nothing takes the place of a release that has gone, since Enter would open the wrong one.
    chosen ??= choices.length ? keyOf(choices[0]) : null;
    const options = choices.map((release, index) => {
      const properties = {
        id: `jump-${index}`,
        role: "option",
        "data-key": keyOf(release),
        "aria-selected": keyOf(release) === chosen,
        onclick: () => visit(release),
      };
      return h(
        "li",
        properties,
        h("div.jump-name", h("strong", release.name), " ", h("span.muted", release.namespace)),
        status(release.status),
      );
    });
    const none = store.loaded ? "No release has such a name or status" : "The list is not loaded";
    patch(list, options.length ? options : h("li.muted", NO_CHOICE, none));
    if (at() < 0) return input.removeAttribute("aria-activedescendant");
    input.setAttribute("aria-activedescendant", `jump-${at()}`);
    list.children[at()].scrollIntoView({ block: "nearest" });
  }

  const dialog = openDialog(
    { label: "Go to a release", kind: "jump-box" },
    h("label.search", icon("search"), input, h("kbd", "Esc")),
    list,
  );
  store.onChange(draw, dialog.signal);
  draw();
}

/** An exact name first, then prefixes, and otherwise the worst first. `kept` is never cut off. */
function best(search, kept) {
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  const found = store.all().filter(searchFor(search, { namesOnly: true }));
  const fit = ({ name }) => words.includes(name) + words.some((word) => name.startsWith(word));
  const ranked = sorted(found).sort((a, b) => fit(b) - fit(a));
  const late = ranked.slice(MAX_CHOICES).filter((each) => keyOf(each) === kept);
  return [...ranked.slice(0, MAX_CHOICES - late.length), ...late];
}
