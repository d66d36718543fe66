// Filters and sorts the list of releases by the URL's query parameters.

import { keyOf } from "../lib/format.js";
import { stateOf } from "../ui/status.js";
import { matchesVersions } from "./versions.js";

const collator = new Intl.Collator("en", { numeric: true });

export function isFailing(release) {
  const [state, health] = [stateOf(release), release.health];
  return state === "Failed" || state === "Stalled" || health === "Degraded" || health === "Missing";
}

export const STATUSES = new Map([
  ["failing", isFailing],
  [
    "progressing",
    (release) =>
      ["Progressing", "Waiting", "Deleting"].includes(stateOf(release)) ||
      (release.state === "Ready" && release.health === "Progressing"),
  ],
  ["out-of-sync", ({ sync }) => sync === "OutOfSync"],
  ["suspended", ({ state }) => state === "Suspended"],
  ["ready", (release) => release.state === "Ready" && !isFailing(release)],
]);
const URGENCY = [...STATUSES.values()];

/** Each word must occur somewhere in the release. `key=value` must be one of its labels. */
export function matchesSearch(release, search) {
  const { project, chart, version, state, reason, message, healthMessage, labels } = release;
  const text = [keyOf(release), project, chart, version, state, reason, message, healthMessage]
    .join(" ")
    .toLowerCase();
  return search.split(/\s+/).every((word) => {
    const [name, value] = word.split("=");
    return text.includes(word.toLowerCase()) || (value !== undefined && labels[name] === value);
  });
}

/** Applies every filter except the status, so that the result can be counted by status. */
export function inScope(releases, { q, project, namespace, versions }) {
  return releases.filter(
    (each) =>
      (!namespace || each.namespace === namespace) &&
      (!project || each.project === project) &&
      matchesVersions(each, versions) &&
      (!q || matchesSearch(each, q)),
  );
}

export function withStatus(releases, status) {
  return STATUSES.has(status) ? releases.filter(STATUSES.get(status)) : releases;
}

const SORT_KEYS = new Map([
  ["status", (release) => URGENCY.findIndex((test) => test(release))],
  ["name", (release) => release.name],
  ["sync", (release) => ["OutOfSync", "Unknown", "Synced"].indexOf(release.sync)],
  [
    "health",
    (release) =>
      ["Degraded", "Missing", "Unknown", "Progressing", "Suspended", "Healthy"].indexOf(
        release.health,
      ),
  ],
  ["chart", (release) => `${release.chart} ${release.version}`],
  ["project", (release) => release.project ?? ""],
  ["deployed", (release) => -(Date.parse(release.deployed) || 0)],
]);

/** `sort` names a column, after a `-` for the reverse. By default, failures come first. */
export function readSort(sort = "") {
  const column = sort.replace(/^-/, "");
  return SORT_KEYS.has(column)
    ? { column, reversed: column !== sort }
    : { column: "status", reversed: false };
}

export function sorted(releases, sort) {
  const { column, reversed } = readSort(sort);
  const compare = (a, b) => (typeof a === "number" ? a - b : collator.compare(a, b));
  return releases
    .map((release) => [SORT_KEYS.get(column)(release), keyOf(release), release])
    .sort((a, b) => compare(a[0], b[0]) * (reversed ? -1 : 1) || compare(a[1], b[1]))
    .map((each) => each[2]);
}
