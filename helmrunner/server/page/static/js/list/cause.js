// What a row says of a release: its chart, and the cause of its status in few words.

import { localTimes } from "../lib/format.js";
import { shortBlockedChange, shortFailure } from "../lib/messages.js";
import { plainMessage } from "../ui/message.js";

const causes = new WeakMap();

export function chartOf({ chart, wantedChart }) {
  return chart || wantedChart;
}

/** A source's error is shown once above the table, so its releases only name the source. */
export function causeOf(release) {
  const { cause, source, sourceFails } = release;
  if (!cause) return "";
  if (sourceFails) return `Its source fails: ${source.replace("/", " ")}`;
  if (!causes.has(release))
    causes.set(release, localTimes(plainMessage(shortBlockedChange(shortFailure(cause)))));
  return causes.get(release);
}
