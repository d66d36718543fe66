// Live events, newest first: of the whole release, or of one object.

import { apiPath } from "../lib/api.js";
import { h, patch } from "../lib/dom.js";
import { ago, count } from "../lib/format.js";
import { bindKeys } from "../lib/keys.js";
import { splitHelmLog } from "../lib/messages.js";
import { query, setQuery } from "../lib/router.js";
import { follow } from "../lib/stream.js";
import { checkbox, searchBox } from "../ui/controls.js";
import { icon } from "../ui/icons.js";
import { phrase } from "../ui/message.js";
import { empty, failure, loading, notice, notices } from "../ui/states.js";
import { objectKey } from "./watch.js";

const [MAX_KEPT, MAX_SHOWN] = [2000, 300];

export function eventsTab(watched, signal) {
  const feed = eventFeed(watched, {}, signal);
  const search = searchBox({
    label: "Filter events",
    value: query().q,
    onchange: (q) => setQuery({ q }),
  });
  const options = h("div.contents");

  function update() {
    const { q = "", type } = query();
    const words = q.toLowerCase().split(/\s+/);
    const text = (event) => `${event.reason} ${objectKey(event)} ${event.message}`.toLowerCase();
    patch(
      options,
      checkbox("Only warnings", Boolean(type), (on) => setQuery({ type: on && "Warning" })),
    );
    feed.filter(
      (event) =>
        (!type || event.type === type) && words.every((word) => text(event).includes(word)),
    );
  }
  bindKeys({ "/": () => search.input.focus() }, signal);
  return {
    element: h("div.stack", h("div.toolbar", search.element, options), feed.element),
    update,
  };
}

export function eventFeed(watched, parameters, signal) {
  const element = h("div.stack");
  const [events, notes] = [new Map(), new Set()];
  let [loaded, error, wanted] = [false, null, () => true];

  function draw() {
    if (!loaded)
      return patch(element, h("div.card", error ? failure(error, reconnect) : loading()));
    const shown = [...events].reverse().filter(([, event]) => wanted(event));
    shown.sort(([, a], [, b]) => b.time.localeCompare(a.time));
    const none = events.size
      ? empty({ symbol: "search", title: "No event matches" })
      : empty({
          symbol: "events",
          title: "No recent events",
          text: "Kubernetes keeps events for about an hour. New ones appear here.",
        });
    const rows = shown.slice(0, MAX_SHOWN).map(([key, event]) => row(key, event, !parameters.kind));
    patch(
      element,
      error && notice("bad", `New events are not arriving: ${error.message}`),
      notices(
        "plain",
        [...notes].filter((note) => !watched.detail.notes.includes(note)),
      ),
      rows.length ? h("ul.card", { "aria-label": "Events" }, rows) : h("div.card", none),
      shown.length > MAX_SHOWN &&
        h("p.muted", `Left out: ${count(shown.length - MAX_SHOWN, "older event")}.`),
    );
  }

  const handlers = {
    events(batch) {
      for (const event of batch.items) {
        // A repeated event replaces its earlier occurrence.
        const key = `${objectKey(event)} ${event.reason} ${event.message}`;
        events.delete(key);
        events.set(key, event);
        if (events.size > MAX_KEPT) events.delete(events.keys().next().value);
      }
      for (const note of batch.notes) notes.add(note);
      [loaded, error] = [true, null];
      draw();
    },
  };
  const onError = (cause) => {
    error = cause;
    draw();
  };
  const reconnect = follow(apiPath(watched, "/events/watch"), parameters, {
    handlers,
    onError,
    signal,
  });
  draw();
  return {
    element,
    filter(test) {
      wanted = test;
      draw();
    },
  };
}

function row(key, event, withObject) {
  const warning = event.type === "Warning";
  const [message, helmLog] = splitHelmLog(event.message);
  return h(
    "li.event",
    { class: warning ? "tone-warn" : "tone-plain", "data-key": key },
    icon(warning ? "warning" : "info"),
    h("strong", warning && h("span.visually-hidden", "Warning: "), event.reason),
    h(
      "div",
      h("p.message", phrase(message)),
      helmLog && h("details", h("summary", "Helm's log"), h("pre.message", helmLog)),
      withObject && h("p.muted.clip", `${event.kind} ${event.name}`),
    ),
    h("span.muted", event.count > 1 && `${event.count}× · `, ago(event.time)),
  );
}
