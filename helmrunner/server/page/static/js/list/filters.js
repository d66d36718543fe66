// Filters and sorts the list of releases by the URL's query parameters.

import { chartOf } from "./cause.js";
import { searchFor, statusNamed } from "./search.js";
import { store } from "./store.js";
import { matchesVersions, VERSION_FILTERS } from "./versions.js";

const collator = new Intl.Collator("en", { numeric: true });
const listed = (text = "") => text.split(",").filter(Boolean);

export function isFailing(release) {
  return release.filters.includes("Failing");
}

/** Applies every filter except the status, so that the result can be counted by status. */
export function inScope(releases, { q, project, namespace, source, versions }) {
  const [matchesSearch, sources] = [searchFor(q ?? ""), listed(source)];
  return releases.filter(
    (each) =>
      (!namespace || each.namespace === namespace) &&
      (!project || each.projects.includes(project)) &&
      (!sources.length || sources.includes(each.source)) &&
      matchesVersions(each, versions) &&
      (!q || matchesSearch(each)),
  );
}

/** The statuses of the parameter, as the server spells them. An unknown one stays as it is. */
export function readStatus(status) {
  return listed(status).map((word) => statusNamed(word) ?? word);
}

export function withStatus(releases, status) {
  const wanted = readStatus(status);
  if (!wanted.length) return releases;
  return releases.filter(({ filters }) => wanted.some((word) => filters.includes(word)));
}

/** A parameter's word that no filter has, as `{what, word, known}`. */
export function unknownWord({ status, versions }) {
  const word = listed(status).find((each) => !statusNamed(each));
  if (word) return { what: "status", word, known: store.filters };
  if (versions && !VERSION_FILTERS.has(versions))
    return { what: "filter of versions", word: versions, known: [...VERSION_FILTERS.keys()] };
  return null;
}

const SORT_KEYS = new Map([
  ["status", (release) => store.statuses.indexOf(release.status)],
  ["name", (release) => release.name],
  ["sync", (release) => ["OutOfSync", "Unknown", "Synced"].indexOf(release.sync)],
  [
    "health",
    (release) =>
      ["Degraded", "Missing", "Unknown", "Progressing", "Suspended", "Healthy"].indexOf(
        release.health,
      ),
  ],
  ["chart", (release) => `${chartOf(release)} ${release.version}`],
  ["project", (release) => release.projects.join(" ")],
  ["deployed", (release) => -(Date.parse(release.deployed) || 0)],
]);

/** `sort` names a column, after a `-` for the reverse. By default, failures come first. */
export function readSort(sort = "") {
  const column = sort.replace(/^-/, "");
  return SORT_KEYS.has(column)
    ? { column, reversed: column !== sort }
    : { column: "status", reversed: false };
}

/** Equal releases keep their order. */
export function sorted(releases, sort) {
  const { column, reversed } = readSort(sort);
  const compare = (a, b) => (typeof a === "number" ? a - b : collator.compare(a, b));
  return releases
    .map((release) => [SORT_KEYS.get(column)(release), release])
    .sort((a, b) => compare(a[0], b[0]) * (reversed ? -1 : 1))
    .map((each) => each[1]);
}
