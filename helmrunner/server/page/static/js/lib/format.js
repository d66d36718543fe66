// Formats numbers, times and revisions for display.

import { h } from "./dom.js";

const UNITS = [
  ["y", 31536000],
  ["d", 86400],
  ["h", 3600],
  ["m", 60],
];
const TIMESTAMP = /\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ/g;
const exact = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "long" });

export function count(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

function age(time) {
  const seconds = (Date.now() - Date.parse(time)) / 1000;
  const unit = UNITS.find(([, length]) => seconds >= length);
  return unit ? `${Math.floor(seconds / unit[1])}${unit[0]} ago` : "just now";
}

/** An element such as "5m ago" that updates itself. Its tooltip has the exact time. */
export function ago(time) {
  if (Number.isNaN(Date.parse(time))) return "";
  return h("time", { datetime: time, title: exact.format(new Date(time)) }, age(time));
}

setInterval(() => {
  for (const each of document.querySelectorAll("time")) each.textContent = age(each.dateTime);
}, 20_000);

/** Puts the timestamps of a message in the reader's time zone, without the date if it is today. */
export function localTimes(text) {
  return text.replace(TIMESTAMP, (found) => {
    const time = new Date(found);
    if (Number.isNaN(time.getTime())) return found;
    const isToday = time.toDateString() === new Date().toDateString();
    return time.toLocaleString(undefined, {
      dateStyle: isToday ? undefined : "medium",
      timeStyle: "medium",
    });
  });
}

/** The first timestamp of a message, if it has one. */
export function timeIn(text) {
  return text.match(TIMESTAMP)?.[0] ?? "";
}

/** `main@sha1:0123456789abcdef…` as `main@0123456789ab`. */
export function shortRevision(revision) {
  return revision.replace(/sha\d+:([0-9a-f]{12})[0-9a-f]*/, "$1");
}

/** Capitalizes a message of the server's, which begins in lower case. */
export function sentence(text) {
  return text.replace(/^[a-z]+(?= )/, (word) => word[0].toUpperCase() + word.slice(1));
}

export function keyOf({ namespace, name }) {
  return `${namespace}/${name}`;
}

export function fromKey(key) {
  const [namespace, name] = key.split("/");
  return { namespace, name };
}
