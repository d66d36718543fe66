// What surrounds every view: the top bar, and the warning that the connection is lost.

import { store } from "../list/store.js";
import { h, patch } from "../lib/dom.js";
import { bindKeys } from "../lib/keys.js";
import { setPreference, getPreference } from "../lib/preferences.js";
import { withQuery, go, onNavigate, query } from "../lib/router.js";
import { iconButton } from "../ui/controls.js";
import { icon } from "../ui/icons.js";
import { message } from "../ui/message.js";
import { openJump } from "./jump.js";
import { JUMP_KEY, openShortcuts } from "./shortcuts.js";

const NEXT_THEME = { system: "dark", dark: "light", light: "system" };

/** `signOut` is absent where a proxy signs the user in. */
export function frame({ user, signOut }, main, signal) {
  const [top, banner] = [h("header.top"), h("div")];
  const skip = h("button.button.skip", { onclick: () => main.focus() }, "Skip to the content");
  const element = h("div", skip, top, main, banner);
  let filters = {};

  function draw() {
    // Remember the filters of the table and the graph while another view is open.
    if (["/", "/graph"].includes(location.pathname)) filters = query();
    const link = (path, text, parameters = filters) =>
      h(
        "a",
        {
          href: withQuery(path, parameters),
          "aria-current": location.pathname === path ? "page" : null,
        },
        text,
      );
    const [tone, word] = connection();
    patch(
      top,
      h("a.brand", { href: "/", "aria-label": "helmrunner" }, h("span.wide-only", "helmrunner")),
      h(
        "nav",
        { "aria-label": "Views" },
        link("/", "Releases"),
        link("/graph", [h("span.wide-only", "Dependencies"), h("span.narrow-only", "Graph")]),
        link("/rollouts", "Rollouts", {}),
        link("/sources", "Sources", {}),
      ),
      h("span.spacer"),
      h(
        "span.connection",
        { class: `tone-${tone}`, role: "status", "aria-label": word },
        h("span.dot"),
        h("span.wide-only", word),
      ),
      h(
        "button.button.jump",
        { onclick: openJump, "aria-label": "Go to a release" },
        icon("search"),
        h("span", "Go to a release"),
        h("kbd", JUMP_KEY),
      ),
      themeButton(draw),
      h("span.contents.wide-only", iconButton("keyboard", "Keyboard shortcuts", openShortcuts)),
      h(
        "span.user.clip",
        { title: `Signed in as ${user}` },
        user.replace(/^system:serviceaccount:/, ""),
      ),
      signOut && iconButton("leave", "Sign out", signOut),
    );
    const stale = Boolean(store.error && store.loaded);
    element.classList.toggle("stale", stale);
    patch(banner, stale && disconnected(store.error));
  }

  const jumpKey = (event) => {
    if (event.key !== "k" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    if (!document.querySelector("dialog[open]")) openJump();
  };
  document.addEventListener("keydown", jumpKey, { signal });
  bindKeys(
    {
      "?": openShortcuts,
      a: () => go(withQuery("/", filters)),
      g: () => go(withQuery("/graph", filters)),
      o: () => go("/rollouts"),
      u: () => go("/sources"),
    },
    signal,
  );
  store.onChange(draw, signal);
  onNavigate(draw, signal);
  draw();
  return element;
}

function connection() {
  if (store.error) return ["bad", "Disconnected"];
  if (!store.loaded) return ["plain", "Connecting"];
  return store.unwatched.length ? ["warn", "Not live"] : ["good", "Live"];
}

function themeButton(redraw) {
  const stored = getPreference("theme", "system");
  const theme = Object.hasOwn(NEXT_THEME, stored) ? stored : "system";
  return iconButton(theme, `Theme: ${theme}`, () => {
    setPreference("theme", NEXT_THEME[theme]);
    document.documentElement.dataset.theme = NEXT_THEME[theme];
    redraw();
  });
}

function disconnected(error) {
  return h(
    "div.banner.tone-bad",
    { role: "alert" },
    icon("offline"),
    h(
      "div",
      h("strong", "Disconnected. What you see may be out of date."),
      h("p.muted", message(error.message), ". Trying again."),
    ),
    h("button.button.small", { onclick: store.reconnect }, "Try now"),
  );
}
