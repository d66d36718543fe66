// Signs in, and then shows the view that the URL names.

import { store } from "./list/store.js";
import { listView } from "./list/view.js";
import { call, session } from "./lib/api.js";
import { h } from "./lib/dom.js";
import { onNavigate } from "./lib/router.js";
import { abortPrevious } from "./lib/timing.js";
import { releaseView } from "./release/view.js";
import { rolloutView } from "./rollout/view.js";
import { frame } from "./shell/frame.js";
import { signInForm } from "./shell/sign-in.js";
import { empty, failure } from "./ui/states.js";
import { toast, toasts } from "./ui/toast.js";

const nextScreen = abortPrevious();

async function start() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token !== null) history.replaceState(null, "", location.pathname + location.search);
  let problem = "";
  try {
    if (token)
      await call("POST", "/session", { body: { token } }).catch(
        (error) => (problem = error.message),
      );
    // Try the session even if the link was already used, since the user may still be signed in.
    showApplication(await call("GET", "/session"));
  } catch (error) {
    if (error.status === 401) return showSignIn(problem);
    nextScreen();
    document.body.replaceChildren(h("main.sign-in", failure(error, start)));
  }
}

function showSignIn(problem) {
  nextScreen();
  toasts.replaceChildren();
  document.title = "Sign in · helmrunner";
  document.body.replaceChildren(signInForm(problem, showApplication));
  document.querySelector("input").focus();
}

function showApplication({ user, method }) {
  const signal = nextScreen();
  const main = h("main", { tabindex: -1 });
  const signOut = () =>
    call("DELETE", "/session").then(
      () => showSignIn(""),
      (error) => toast("bad", "You are still signed in", error.message),
    );
  session.addEventListener(
    "expired",
    ({ detail }) => showSignIn(`Your session has ended: ${detail.message}`),
    { signal },
  );
  store.start(signal);
  document.body.replaceChildren(
    frame({ user, signOut: method === "cookie" && signOut }, main, signal),
    toasts,
  );

  const nextView = abortPrevious(signal);
  let [view, shown] = [null, null];
  const route = () => {
    const [name, open] = viewAt(location.pathname);
    if (name !== shown) {
      [view, shown] = [open(nextView()), name];
      main.replaceChildren(view.element);
      main.focus({ preventScroll: true });
    }
    view.update();
  };
  onNavigate(route, signal);
  route();
}

/** A view's name and the function that opens it. The view is kept until the name changes. */
function viewAt(path) {
  if (path === "/" || path === "/graph")
    return [path, (signal) => listView({ graph: path !== "/" }, signal)];
  if (path === "/rollouts") return [path, rolloutView];
  const [, namespace, name] =
    path.match(/^\/releases\/([a-z0-9-]+)\/([a-z0-9.-]+)(\/[a-z]*)?$/) ?? [];
  if (name) return [`${namespace}/${name}`, (signal) => releaseView({ namespace, name }, signal)];
  const action = h("a.button", { href: "/" }, "All releases");
  return [
    "",
    () => ({
      element: empty({ symbol: "search", title: "There is no such page", action }),
      update() {},
    }),
  ];
}

// Pasting a sign-in link into this tab changes only the fragment, and reloads nothing.
addEventListener("hashchange", () => location.hash.includes("token=") && start());
start();
