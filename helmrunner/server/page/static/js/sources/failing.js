// The failing sources above the list, so that a cause is told once and not by each of its releases.

import { h, patch } from "../lib/dom.js";
import { count, keyOf } from "../lib/format.js";
import { icon } from "../ui/icons.js";
import { plainMessage } from "../ui/message.js";
import { fetchButton, onFetch } from "./fetch.js";
import { namedAs, refOf, releasesPath, sourcePath } from "./links.js";
import { SHARED_MS, sourcePoller } from "./poll.js";
import { effect } from "./table.js";

const POLL_MS = 10_000;
const SHOWN = 3;
const FAILING = { failing: "true", limit: 100 };

export function failingSources(signal) {
  const element = h("section.failing-sources", { "aria-label": "Failing sources", hidden: true });
  let [sources, inScope, blamed] = [[], new Set(), null];

  const poll = sourcePoller({
    every: POLL_MS,
    signal,
    onAnswer(list, error) {
      // The list itself reports an outage, and its rows then say why they fail.
      sources = error ? [] : list.items.filter(isSharedCause);
      draw();
    },
  });

  function draw() {
    const found = sources.filter((each) => namedAs(each).some((ref) => inScope.has(ref)));
    const more = found.length - SHOWN;
    element.hidden = !found.length;
    patch(
      element,
      found.slice(0, SHOWN).map(entry),
      more > 0 &&
        h("a.link", { href: "/sources?failing=true" }, count(more, "more failing source")),
    );
  }

  onFetch((finished) => (draw(), finished && poll(FAILING, SHARED_MS)), signal);
  return {
    element,
    show(releases) {
      inScope = new Set(releases.map((each) => each.source));
      // A source that a release has begun to blame is asked about without waiting for the poll.
      const now = releases.filter((each) => each.sourceFails).map((each) => each.source);
      if (!blamed) poll(FAILING);
      else if (now.some((each) => !blamed.has(each))) poll(FAILING, SHARED_MS);
      blamed ??= new Set();
      for (const each of now) blamed.add(each);
      draw();
    },
  };
}

/** A registry has no status, so it shows that it is down only through its charts. */
function isSharedCause({ failing, state, failingCharts }) {
  return failing || (state === "Static" && failingCharts > 1);
}

function entry(source) {
  const name = `${source.kind} ${keyOf(source)}`;
  const link = h("a", { href: sourcePath(refOf(source)) }, name);
  const verb = source.state === "Failed" ? " fails" : ` is ${source.state.toLowerCase()}`;
  const why = plainMessage(source.failing ? source.message : source.chartFailures[0].message);
  return h(
    "div.notice",
    { "data-key": refOf(source), class: source.blocked ? "tone-bad" : "tone-warn" },
    icon(source.blocked ? "bad" : "warning"),
    h(
      "div",
      h(
        "strong",
        source.failing ? [link, verb] : [`${count(source.failingCharts, "chart")} fail in `, link],
      ),
      source.state !== "Missing" && h("p.source-error", why),
      effect(source),
    ),
    h(
      "div.source-actions",
      h("a.button.small", { href: releasesPath(source) }, "Its releases"),
      source.mayFetch && !source.cannotFetch && fetchButton(source),
    ),
  );
}
