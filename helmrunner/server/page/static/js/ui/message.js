// Shows a message of the server's or the controller's, which is written for a terminal.

import { h } from "../lib/dom.js";
import { sentence } from "../lib/format.js";

/** Each command that the page has a button for, in the page's own words. */
const COMMANDS = [
  [/, then `helmrunner sync[^`]*`/g, ", then sync"],
  [/name it with `sync --change`/g, "a sync from here approves this one"],
  [/`(helmrunner sync|--change )[^`]*`/g, "a sync"],
  [/`helmrunner diff[^`]*`/g, "the diff"],
  [/`helmrunner (resume|suspend|terminate)[^`]*`/g, "$1"],
  [/`helmrunner rollback[^`]*`/g, "a rollback"],
  [/`helmrunner run`/g, "one"],
];
const CODE = /`([^`\n]+)`/;

function reworded(text) {
  return COMMANDS.reduce((now, [command, words]) => now.replace(command, words), text);
}

/** The nodes of a part of a sentence. Anything that is not a string is returned as it is. */
export function phrase(text) {
  if (Array.isArray(text)) return text.map(phrase);
  if (typeof text !== "string") return text;
  return reworded(text)
    .split(CODE)
    .map((part, index) => (index % 2 ? h("code", part) : part));
}

export function message(text) {
  return phrase(typeof text === "string" ? sentence(reworded(text)) : text);
}

/** As `message`, for where only a string will do. */
export function plainMessage(text) {
  return sentence(reworded(text)).split(CODE).join("");
}
