// A diff from the server, with its findings, violations, errors and warnings.

import { h } from "../lib/dom.js";
import { diffView, findingsView } from "../ui/diff.js";
import { empty, notice, notices } from "../ui/states.js";

/**
 * `sides` names the two states. `same` is what to say if nothing differs. With `explained`, the
 * caller has shown the errors and violations.
 */
export function changes(diff, { sides, same, explained = false }) {
  const unknown = diff.errors.length > 0 || diff.violations.length > 0;
  const superseded = diff.supersededWarnings ?? [];
  return [
    diff.findings?.length > 0 && findingsView(diff.findings),
    !explained && [
      diff.violations.map((each) =>
        notice("bad", h("strong", "Not allowed by the project. "), each.message),
      ),
      diff.errors.map((text) => notice("bad", h("strong", "Could not be compared. "), text)),
    ],
    notices(
      "warn",
      diff.warnings.filter((text) => !superseded.includes(text)),
    ),
    diff.objects.length > 0 && diffView(diff.objects, sides),
    !diff.differs &&
      !unknown &&
      h("div.card", empty({ symbol: "check", tone: "good", title: "No differences", text: same })),
    diff.generated.length > 0 &&
      notice(
        "plain",
        `The chart makes these up on each render, so they count as no difference:\n${diff.generated.join("\n")}`,
      ),
  ];
}
