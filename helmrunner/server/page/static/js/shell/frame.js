// What surrounds every view: the top bar, and the warning that the connection is lost.

import { fleet } from "../fleet/fleet.js";
import { h, patch } from "../lib/dom.js";
import { sentence } from "../lib/format.js";
import { bindKeys } from "../lib/keys.js";
import { prefer, preference } from "../lib/preferences.js";
import { address, go, onNavigate, query } from "../lib/router.js";
import { iconButton } from "../ui/controls.js";
import { icon } from "../ui/icons.js";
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
    // The table and the graph share their filters, which a visit to a release does not lose.
    if (!location.pathname.startsWith("/releases/")) filters = query();
    const link = (path, text) =>
      h(
        "a",
        {
          href: address(path, filters),
          "aria-current": location.pathname === path ? "page" : null,
        },
        text,
      );
    const [tone, word] = fleet.error
      ? ["bad", "Disconnected"]
      : fleet.loaded
        ? ["good", "Live"]
        : ["plain", "Connecting"];
    patch(
      top,
      h("a.brand", { href: "/", "aria-label": "helmrunner" }, h("span.wide-only", "helmrunner")),
      h("nav", { "aria-label": "Views" }, link("/", "Releases"), link("/graph", "Dependencies")),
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
    const stale = Boolean(fleet.error && fleet.loaded);
    element.classList.toggle("stale", stale);
    patch(banner, stale && disconnected(fleet.error));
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
      a: () => go(address("/", filters)),
      g: () => go(address("/graph", filters)),
    },
    signal,
  );
  fleet.onChange(draw, signal);
  onNavigate(draw, signal);
  draw();
  return element;
}

function themeButton(redraw) {
  const stored = preference("theme", "system");
  const theme = Object.hasOwn(NEXT_THEME, stored) ? stored : "system";
  return iconButton(theme, `Theme: ${theme}`, () => {
    prefer("theme", NEXT_THEME[theme]);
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
      h("p.muted", `${sentence(error.message)}. Trying again.`),
    ),
    h("button.button.small", { onclick: fleet.reconnect }, "Try now"),
  );
}
