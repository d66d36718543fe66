// The list's search. The words for statuses, and which of them match a release, are the server's.

import { keyOf } from "../lib/format.js";
import { labelOf } from "../ui/status.js";
import { causeOf, chartOf } from "./cause.js";
import { store } from "./store.js";

/** As in "out of sync". */
const MOST_WORDS_OF_A_STATUS = 3;
const texts = new WeakMap();

/** The server's spelling of a status such as `not-ready`, if it is one. */
export function statusNamed(text) {
  const plain = text.toLowerCase().replace(/[-\s]/g, "");
  return store.filters.find((each) => each.toLowerCase() === plain);
}

/**
 * Gives the test of a search. Each word must occur in the release, or be one of its labels as
 * `key=value`. A status is not looked for in messages, or `ready` would find "is not ready".
 * `namesOnly` looks at nothing but the namespace, the name and the status.
 */
export function searchFor(search, { namesOnly = false } = {}) {
  const words = search.split(/\s+/).filter(Boolean);
  const phrase = words.join(" ").toLowerCase();
  const tests = [];
  while (words.length) {
    let length = Math.min(MOST_WORDS_OF_A_STATUS, words.length);
    while (length > 1 && !statusNamed(words.slice(0, length).join(""))) length--;
    tests.push(testOf(words.splice(0, length).join(" "), namesOnly));
  }
  // A pasted part of a message finds it, even if one of its words is a status.
  const quotes = (release) =>
    !namesOnly && tests.length > 1 && textsOf(release).all.includes(phrase);
  return (release) => tests.every((test) => test(release)) || quotes(release);
}

function testOf(word, namesOnly) {
  const [status, plain] = [statusNamed(word), word.toLowerCase()];
  if (namesOnly)
    return (release) => keyOf(release).includes(plain) || release.filters.includes(status);
  if (status) {
    const whole = new RegExp(`(^|[^a-z])${plain}($|[^a-z])`);
    return (release) => release.filters.includes(status) || whole.test(textsOf(release).names);
  }
  const [name, value] = word.split("=");
  return (release) =>
    textsOf(release).all.includes(plain) || (value !== undefined && release.labels[name] === value);
}

function textsOf(release) {
  if (!texts.has(release)) {
    const { projects, version, status, also, sync, health, reason, cause, message } = release;
    const names = [keyOf(release), ...projects, chartOf(release), version].join(" ").toLowerCase();
    const states = [status, ...also, sync, health].map(labelOf);
    const rest = [...states, causeOf(release), cause, reason, message, release.healthMessage];
    texts.set(release, { names, all: `${names} ${rest.join("\n").toLowerCase()}` });
  }
  return texts.get(release);
}
