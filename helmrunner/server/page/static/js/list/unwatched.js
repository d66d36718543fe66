// The note for a user who may list releases but not watch them.

import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { notice } from "../ui/states.js";
import { store } from "./store.js";

const MAX_NAMED = 3;

export function unwatchedNote() {
  const { unwatched } = store;
  if (!unwatched.length) return null;
  const more = unwatched.length - MAX_NAMED;
  const named = unwatched.slice(0, MAX_NAMED).join(", ");
  const where =
    unwatched[0] === "*"
      ? ""
      : ` in ${named}${more > 0 ? ` and ${count(more, "more namespace")}` : ""}`;
  return notice(
    "plain",
    h("strong", "Not live. "),
    `You lack the right to \`watch helmreleases\`${where}, so changes show with a delay.`,
  );
}
