// The dialog that goes to a release by a part of its name, from any view.

import { sorted } from "../list/filters.js";
import { store } from "../list/store.js";
import { h, patch } from "../lib/dom.js";
import { keyOf } from "../lib/format.js";
import { go, releasePath } from "../lib/router.js";
import { openDialog } from "../ui/dialog.js";
import { icon } from "../ui/icons.js";
import { mark, stateOf } from "../ui/status.js";

const MAX_CHOICES = 10;

export function openJump() {
  const list = h("ul", { id: "jump-choices", role: "listbox", "aria-label": "Releases" });
  let [choices, at] = [[], 0];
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
      at = 0;
      draw();
    },
    onkeydown: (event) => {
      const by = { ArrowDown: 1, ArrowUp: -1, Enter: 0 }[event.key];
      if (by === undefined || !choices.length) return;
      event.preventDefault();
      if (!by) return visit(choices[at]);
      at = (at + by + choices.length) % choices.length;
      draw();
    },
  });

  function draw() {
    choices = best(input.value.toLowerCase().split(/\s+/).filter(Boolean));
    at = Math.max(0, Math.min(at, choices.length - 1));
    const options = choices.map((release, index) => {
      const properties = {
        id: `jump-${index}`,
        role: "option",
        "aria-selected": index === at,
        onclick: () => visit(release),
      };
      return h(
        "li",
        properties,
        mark(stateOf(release)),
        h("strong.clip", release.name),
        h("span.muted.clip", release.namespace),
      );
    });
    patch(list, options.length ? options : h("li.muted", "No release has such a name"));
    input.setAttribute("aria-activedescendant", `jump-${at}`);
  }

  const dialog = openDialog(
    { label: "Go to a release", kind: "jump-box" },
    h("label.search", icon("search"), input, h("kbd", "Esc")),
    list,
  );
  store.onChange(draw, dialog.signal);
  draw();
}

/** The best matches: an exact name first, then prefixes, and otherwise failures first. */
function best(words) {
  const found = [...store.releases.values()].filter((each) =>
    words.every((word) => keyOf(each).includes(word)),
  );
  const fit = ({ name }) => words.includes(name) + words.some((word) => name.startsWith(word));
  return sorted(found)
    .sort((a, b) => fit(b) - fit(a))
    .slice(0, MAX_CHOICES);
}
