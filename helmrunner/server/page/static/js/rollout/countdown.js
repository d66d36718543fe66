// The time left until a moment. It counts down by itself, so waiting costs no request.

import { h } from "../lib/dom.js";
import { localTimes } from "../lib/format.js";

const UNITS = [
  ["d", 86400],
  ["h", 3600],
  ["m", 60],
  ["s", 1],
];

/** Once the time is up, only the controller's check is left. */
function left(until) {
  const seconds = Math.ceil((Date.parse(until) - Date.now()) / 1000);
  const at = UNITS.findIndex(([, size]) => seconds >= size);
  if (at < 0) return "due now";
  const [[unit, size], [nextUnit, nextSize] = []] = UNITS.slice(at);
  const rest = nextUnit ? ` ${`${Math.floor((seconds % size) / nextSize)}`.padStart(2, 0)}` : "";
  return `${Math.floor(seconds / size)}${unit}${rest}${nextUnit ?? ""} left`;
}

export function countdown(until) {
  if (Number.isNaN(Date.parse(until))) return "";
  const properties = { role: "timer", "data-until": until, title: `Until ${localTimes(until)}` };
  return h("span.countdown", properties, left(until));
}

setInterval(() => {
  for (const each of document.querySelectorAll(".countdown")) {
    const text = left(each.dataset.until);
    if (text !== each.textContent) each.textContent = text;
  }
}, 1000);
