// Long names, shortened where they equal other names so that the parts that differ stay in view.

import { h } from "../lib/dom.js";

const [SHORT_NAME, CONTEXT, SHORT_PART] = [16, 8, 10];
const isSeparator = (letter) => letter === "-" || letter === ".";

/** `among` is sorted by code unit, and need not have `name`. The style sheet does the cutting. */
export function distinct(name, among) {
  if (name.length <= SHORT_NAME) return h("span.clip", name);
  const kept = Array(name.length).fill(false);
  for (const fork of forks(name, among)) {
    let [start, end] = [Math.min(fork, name.length - 1), fork + 1];
    while (start > 0 && fork - start < CONTEXT && !isSeparator(name[start])) start--;
    while (end < name.length && end - fork < CONTEXT && !isSeparator(name[end])) end++;
    kept.fill(true, start, end);
  }
  const parts = [];
  for (let start = 0, end = 1; start < name.length; start = end++) {
    while (kept[end] === kept[start]) end++;
    const text = name.slice(start, end);
    const isCommon = !kept[start] && text.length > 2;
    const kinds = [isCommon && "common", isCommon && text.length < SHORT_PART && "short"];
    parts.push(h("span.clip", { class: kinds }, text));
  }
  return h("span.distinct", parts);
}

/** Each position at which some other name stops being equal to this one. */
function* forks(name, among) {
  let [low, high] = [0, among.length];
  for (let at = 0; at <= name.length && low < high; at++) {
    const letter = name.charAt(at);
    if (among[low].charAt(at) === letter && among[high - 1].charAt(at) === letter) continue;
    yield at;
    low = firstIndex(low, high, (index) => among[index].charAt(at) >= letter);
    high = firstIndex(low, high, (index) => among[index].charAt(at) > letter);
  }
}

/** A binary search. `test` is false up to some index, and true from there on. */
export function firstIndex(low, high, test) {
  while (low < high) {
    const middle = (low + high) >> 1;
    if (test(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}
