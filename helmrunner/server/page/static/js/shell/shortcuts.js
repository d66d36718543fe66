// The list of keyboard shortcuts.

import { h } from "../lib/dom.js";
import { dialogHeader, openDialog } from "../ui/dialog.js";

export const JUMP_KEY = /Mac|iPhone|iPad/.test(navigator.platform) ? "⌘ K" : "Ctrl K";

const GROUPS = {
  Anywhere: [
    ["Go to a release", JUMP_KEY],
    ["All releases", "a"],
    ["Dependency graph", "g"],
    ["Rollouts", "o"],
    ["Sources", "u"],
    ["Search this view", "/"],
    ["Next and previous row", "j", "k"],
    ["Open the row", "Enter"],
    ["Select the row", "x"],
    ["Close a dialog, or clear the search", "Esc"],
  ],
  "In a release": [
    ["Resources, diff, history, events, logs, values", "1", "2", "3", "4", "5", "6"],
    ["Preview a sync", "s"],
    ["Preview a rollback", "r"],
  ],
};

export function openShortcuts() {
  const line = ([text, ...keys]) =>
    h(
      "li",
      h("span.spacer", text),
      keys.map((key) => h("kbd", key)),
    );
  const groups = Object.entries(GROUPS).map(([title, lines]) => [
    h("h3", title),
    h("ul.card", lines.map(line)),
  ]);
  const label = "Keyboard shortcuts";
  openDialog(
    { label, kind: "shortcuts" },
    dialogHeader(label),
    h("div.dialog-body", h("div.stack", groups)),
  );
}
