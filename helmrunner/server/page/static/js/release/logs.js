// Live logs of all of the release's Pods, or of one.

import { apiPath } from "../lib/api.js";
import { h, patch } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { bindKeys } from "../lib/keys.js";
import { setPreference, getPreference } from "../lib/preferences.js";
import { query, setQuery } from "../lib/router.js";
import { follow } from "../lib/stream.js";
import { throttle, abortPrevious } from "../lib/timing.js";
import { checkbox, iconButton, searchBox, select } from "../ui/controls.js";
import { empty, failure } from "../ui/states.js";
import { MAX_LINES, logPane } from "./log-pane.js";
import { walk } from "./watch.js";

const [TAIL, REDRAW_GAP_MS] = [500, 100];
const STATES = {
  connecting: ["plain", "Connecting"],
  live: ["good", "Following"],
  ended: ["plain", "Ended"],
  broken: ["bad", "Interrupted"],
};

export function logsTab(watched, signal) {
  const pane = logPane();
  const [options, frame, footer] = [
    h("div.contents"),
    h("div.log-frame", pane.elements),
    h("div.toolbar.muted"),
  ];
  const overlay = frame.appendChild(h("div.log-overlay"));
  const search = searchBox({
    label: "Filter lines",
    value: query().q,
    onchange: (q) => setQuery({ q }),
  });
  const next = abortPrevious(signal);
  let containers = new Set();
  let [requested, state, error, arrived, reconnect] = [null, "connecting", null, [], null];

  const flush = throttle(() => (pane.add(arrived.splice(0)), draw()), REDRAW_GAP_MS, signal);
  const setState = (now, cause = null) => {
    [state, error] = [now, cause];
    flush();
  };
  const startOver = () => {
    arrived = [];
    pane.clear();
  };
  const handlers = {
    // Each connection begins with the last lines again.
    open(opened) {
      containers = new Set(opened.containers);
      startOver();
      setState("live");
    },
    end: () => setState("ended"),
    note: ({ message }) => (arrived.push({ source: "", text: message }), flush()),
    lines({ pod, container, lines }) {
      containers.add(container);
      for (const text of lines) arrived.push({ source: `${pod}/${container}`, text });
      flush();
    },
  };

  function draw() {
    const chosen = query();
    const pods = walk(watched.detail.objects).filter((each) => each.kind === "Pod");
    const choice = (name, label, names, reset) =>
      select({
        label,
        value: chosen[name],
        options: [["", `All ${label}s`], ...names.map((each) => [each, each])],
        onchange: (value) => setQuery({ [name]: value, ...reset }),
      });
    const toggle = (name, label) =>
      checkbox(label, Boolean(chosen[name]), (on) => setQuery({ [name]: on && "true" }));
    const wraps = getPreference("wrap", "true") === "true";
    pane.wrap(wraps);
    patch(
      options,
      choice(
        "pod",
        "Pod",
        pods.map((each) => each.name),
        { container: "" },
      ),
      (containers.size > 1 || chosen.container) &&
        choice("container", "container", [...containers].sort()),
      toggle("previous", "Before the restart"),
      toggle("timestamps", "Times"),
      checkbox("Wrap", wraps, (on) => (setPreference("wrap", `${on}`), draw())),
      h("span.spacer"),
      iconButton("download", "Download these lines", () =>
        download(`${watched.name}.log`, pane.text()),
      ),
    );
    pane.fit();
    const { all, shown } = pane.counts();
    const [tone, word] = STATES[state];
    const total = all < MAX_LINES ? count(all, "line") : `the last ${count(all, "line")}`;
    patch(
      footer,
      h("span.dot", { class: `tone-${tone}` }),
      error && all ? `${word}: ${error.message}` : word,
      h("span.spacer"),
      shown < all ? `${shown} of ${total}` : total,
    );
    if (shown || state === "connecting") patch(overlay);
    else if (all) patch(overlay, empty({ symbol: "search", title: "No line matches" }));
    else
      patch(
        overlay,
        error
          ? failure(error, reconnect)
          : empty({ symbol: "logs", title: "Nothing has been logged" }),
      );
  }

  function update() {
    const { pod, container, previous, timestamps, q = "" } = query();
    const parameters = {
      pod,
      container,
      previous,
      timestamps,
      tail: TAIL,
      follow: previous ? "false" : "true",
    };
    pane.filter(q);
    if (JSON.stringify(parameters) !== requested) {
      requested = JSON.stringify(parameters);
      [state, error, containers] = ["connecting", null, new Set()];
      startOver();
      reconnect = follow(apiPath(watched, "/logs"), parameters, {
        handlers,
        onError: (cause) => setState("broken", cause),
        signal: next(),
      });
    }
    draw();
  }
  bindKeys({ "/": () => search.input.focus() }, signal);
  return {
    element: h("div.stack", h("div.toolbar", search.element, options), frame, footer),
    update,
  };
}

function download(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "text/plain" }));
  h("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}
