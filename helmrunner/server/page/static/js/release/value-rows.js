// The rows of the Values tab: a value with its origin, or a change.

import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { yamlLine } from "../ui/code.js";
import { icon } from "../ui/icons.js";

const [MAX_LINES, MAX_CHARACTERS, MAX_BRIEF] = [8, 600, 60];
const TONES = { Inline: "busy", ConfigMap: "good", Secret: "paused" };
const WHY_HIDDEN = {
  secret: "Masked, since a Secret sets it or may have set it",
  unproven: "Hidden, since it may have come from a Secret",
  forbidden: "Hidden, since you may not read the object that sets it",
};
const LOOKS_TYPED = /^($|[\s"[{(]|[-+.]?\d[\d.e_+-]*$|(true|false|null|~|yes|no|on|off)$)|\s$/i;
const texts = new WeakMap();

/** What a search looks at: the path, the values and the origins. */
export function searchText(row) {
  if (!texts.has(row)) {
    const sides = row.origin ? [row] : [row.before, row.after].filter(Boolean);
    const parts = sides.flatMap(({ value, origin }) => [...lines(value), origin.kind, origin.name]);
    texts.set(row, [row.path, row.path.replaceAll("\\", ""), ...parts].join(" ").toLowerCase());
  }
  return texts.get(row);
}

export function valueRow(row) {
  const verb = row.editsList ? "Edits the list of" : "Overrides";
  const overridden = ({ origin, value }) =>
    h("p.muted", `${verb} ${nameOf(origin)} `, h("code", brief(value)));
  return h(
    "tr",
    { "data-key": row.path, class: !row.isSet && "default" },
    pathCell(row.path),
    h("td", shown(row)),
    h(
      "td",
      originOf(row.origin),
      row.copyOf && h("p.muted", "Copied from ", h("code", row.copyOf)),
      row.overrides.map(overridden),
    ),
  );
}

export function changeRow({ path, cause, before, after }, ...subjects) {
  const side = (row, tone, { current }) => {
    if (!row) return h("td.absent", h("span.muted", "Not there"));
    const isKnown = cause === "release" && row.origin.kind !== "Unknown";
    const origin = isKnown && originOf(row.origin, row.isSet && !current && "Set today by");
    return h("td", { class: tone }, shown(row), origin);
  };
  return h(
    "tr",
    { "data-key": path },
    pathCell(path),
    side(before, "removed", subjects[0]),
    side(after, "added", subjects[1]),
  );
}

function pathCell(path) {
  const keys = path.split(/(?<=(?<!\\)\.)/);
  const parents = keys.slice(0, -1).map((key) => [key, h("wbr")]);
  return h("th.mono", { scope: "row" }, h("span.muted", parents), keys.at(-1));
}

function originOf(origin, lead) {
  const { kind, name, key } = origin;
  return h(
    "p.origin",
    lead && h("span.muted", lead),
    h("span.tag", { class: `tone-${TONES[kind] ?? "plain"}` }, kind),
    name && h("span", name, h("span.muted", ` · ${key}`)),
  );
}

function nameOf({ kind, name, key }) {
  const own = { Default: "the default", Preserved: "the preserved", Unknown: "the release's" };
  return name ? `${kind} ${name} · ${key}` : (own[kind] ?? "inline");
}

function shown({ value, hidden, removed, uncertain }) {
  if (uncertain) return h("p.muted", "Null, or the subchart's own default if it has one");
  if (removed) return h("p.muted", "Removed with null");
  if (hidden) return h("p.masked", { title: WHY_HIDDEN[hidden] }, icon("lock"), h("code", value));
  const all = lines(value);
  const marked = typeof value === "object" ? yamlLine : (line) => line;
  const text = h(
    "pre",
    all.map((line, index) => [index > 0 && "\n", marked(line)]),
  );
  if (all.length <= MAX_LINES && all.join("").length <= MAX_CHARACTERS) return text;
  const size = Array.isArray(value) ? count(value.length, "item") : count(all.length, "line");
  return h("details", h("summary", size), text);
}

function brief(value) {
  const text = value && typeof value === "object" ? JSON.stringify(value) : scalar(value);
  return text.length > MAX_BRIEF ? `${text.slice(0, MAX_BRIEF)}…` : text;
}

/** A string has quotes only where it would read as something else. */
function scalar(value) {
  return typeof value === "string" && !LOOKS_TYPED.test(value) ? value : JSON.stringify(value);
}

/** The value in the manner of YAML. */
function lines(value) {
  if (typeof value === "string" && value.trimEnd().includes("\n"))
    return value.trimEnd().split("\n");
  if (!value || typeof value !== "object" || !Object.keys(value).length) return [scalar(value)];
  const indented = (some) => some.map((line) => `  ${line}`);
  return Object.entries(value).flatMap(([key, item]) => {
    const inner = lines(item);
    const isText = typeof item === "string" && inner.length > 1;
    const lead = Array.isArray(value) ? "-" : `${key}:`;
    if (isText) return [`${lead} |`, ...indented(inner)];
    const isNested = item && typeof item === "object" && Object.keys(item).length > 0;
    if (isNested && lead !== "-") return [lead, ...indented(inner)];
    return [`${lead} ${inner[0]}`, ...indented(inner.slice(1))];
  });
}
