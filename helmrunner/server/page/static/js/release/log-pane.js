// The lines of a log. It scrolls to the newest line until the user scrolls up.

import { h } from "../lib/dom.js";
import { icon } from "../ui/icons.js";

export const MAX_LINES = 5000;
const COLOUR_CODES = /\x1b\[[0-9;?]*[ -/]*[@-~]/g;
/** The containers' hues. Red and yellow are left for errors and warnings. */
const HUES = [250, 160, 310, 205, 280, 135];
const LEVELS = [
  ["error", /\b(ERROR|FATAL|PANIC)\b|^panic:|level"?[=:] ?"?(error|fatal)/],
  ["warning", /\bWARN(ING)?\b|level"?[=:] ?"?warn/],
];

export function logPane() {
  const list = h("div.card.log", {
    role: "log",
    "aria-live": "off",
    "aria-label": "Log",
    tabindex: 0,
  });
  const toEnd = () => (list.scrollTop = list.scrollHeight);
  const jump = h("button.button.log-end", { hidden: true, onclick: toEnd }, icon("down"), "Newest");
  const atEnd = () => list.scrollHeight - list.scrollTop - list.clientHeight < 24;
  list.onscroll = () => (jump.hidden = atEnd());
  const hues = new Map();
  let [lines, search] = [[], ""];

  function show(line) {
    const at = line.text.toLowerCase().indexOf(search);
    if (at < 0) return (line.element = null);
    if (!hues.has(line.source)) hues.set(line.source, HUES[hues.size % HUES.length]);
    const end = at + search.length;
    const level = line.source ? LEVELS.find(([, pattern]) => pattern.test(line.text))?.[0] : "note";
    line.element = h(
      "div.log-line",
      { class: level },
      line.source &&
        h("span.log-source", { style: { "--hue": hues.get(line.source) } }, line.source),
      h(
        "span",
        line.text.slice(0, at),
        search && h("mark", line.text.slice(at, end)),
        line.text.slice(end) || " ",
      ),
    );
    list.append(line.element);
  }

  return {
    elements: [list, jump],
    counts: () => ({ all: lines.length, shown: list.childElementCount }),
    text: () => lines.map(({ source, text }) => `${source} ${text}\n`).join(""),
    wrap: (on) => list.classList.toggle("wrap", on),
    /** Takes the height that the window has left beneath the release's heading. */
    fit() {
      const following = atEnd();
      list.style.setProperty(
        "--above",
        `${Math.round(list.getBoundingClientRect().top + scrollY)}px`,
      );
      if (following) toEnd();
    },
    /** A line without a `source` is a note from the server. */
    add(arrived) {
      const following = atEnd();
      for (const { source, text } of arrived.slice(-MAX_LINES)) {
        lines.push({ source, text: text.replace(COLOUR_CODES, "") });
        show(lines.at(-1));
      }
      for (const old of lines.splice(0, lines.length - MAX_LINES)) old.element?.remove();
      if (following) toEnd();
    },
    filter(text) {
      if (text.toLowerCase() === search) return;
      search = text.toLowerCase();
      list.replaceChildren();
      lines.forEach(show);
      toEnd();
    },
    clear() {
      lines = [];
      list.replaceChildren();
    },
  };
}
