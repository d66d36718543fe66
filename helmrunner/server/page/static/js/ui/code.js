// Lines of YAML, with their keys set apart.

import { h } from "../lib/dom.js";

const KEY = /^[\s-]*[^\s:#][^\s]*:(?= |$)/;

/** `span` is a range of the text to highlight. */
export function yamlLine(text, span) {
  const [start, end] = span ?? [text.length, text.length];
  const key = Math.min(text.match(KEY)?.[0].length ?? 0, start);
  return [
    key > 0 && h("span.key", text.slice(0, key)),
    text.slice(key, start),
    start < end && h("mark", text.slice(start, end)),
    text.slice(end),
  ];
}

export function yamlBlock(text) {
  const lines = text.replace(/\n$/, "").split("\n");
  const rows = lines.map((line, index) =>
    h("tr", lineNumber(index + 1), h("td.text", yamlLine(line))),
  );
  return h("table.code", h("tbody", rows));
}

/** The style sheet draws the number, so that copied text has no numbers in it. */
export function lineNumber(number, tone) {
  return h("td.number", { class: tone, "data-number": number });
}
