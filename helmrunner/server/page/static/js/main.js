// Signs in, and then shows the view that the URL names.

import { store } from "./list/store.js";
import { listView } from "./list/view.js";
import { ApiError, belongTo, call, session } from "./lib/api.js";
import { h, patch } from "./lib/dom.js";
import { onNavigate } from "./lib/router.js";
import { abortPrevious } from "./lib/timing.js";
import { releaseView } from "./release/view.js";
import { rolloutView } from "./rollout/view.js";
import { frame } from "./shell/frame.js";
import { keepRenewed, onOtherWindow, signInFromAddress, signOut } from "./shell/session.js";
import { signInForm } from "./shell/sign-in.js";
import { sourcesView } from "./sources/view.js";
import { empty, failure } from "./ui/states.js";
import { failureToast, toast, toasts } from "./ui/toast.js";

const RETRY_MS = 3000;
const nextScreen = abortPrevious();
let restart = null;

/** Clears all that the screen before had started, its streams included. */
function leaveScreen() {
  clearTimeout(restart);
  toasts.replaceChildren();
  return nextScreen();
}

async function start() {
  const signal = leaveScreen();
  if (!document.querySelector(".sign-in")) document.body.replaceChildren();
  const problem = await signInFromAddress().catch((error) => error);
  try {
    // Try the session even if a link or a code was already used: the user may still be signed in.
    const current = await call("GET", "/session");
    if (signal.aborted) return;
    showApplication(current);
    if (problem) toast("warn", `You are still signed in as ${current.user}`, problem.message);
  } catch (error) {
    if (signal.aborted) return;
    if (!error.endsSession) return showOutage(error);
    showSignIn(problem ?? (error.reason === "Unauthorized" ? null : error));
  }
}

/** The sign-in may well be good, so this offers no form, and tries again by itself. */
function showOutage(error) {
  leaveScreen();
  const leave = () => signOut({ provider: true }).then(() => showSignIn(error), showOutage);
  const otherWay =
    error.reason === "ProviderFailed" &&
    h("button.button.quiet", { onclick: leave }, "Sign out and use a token");
  const outage = h("main.sign-in.outage", failure(error, start), otherWay);
  const shown = document.querySelector("main.outage");
  if (shown) patch(shown, ...outage.childNodes);
  else document.body.replaceChildren(outage);
  restart = setTimeout(start, RETRY_MS);
}

async function showSignIn(problem) {
  const signal = leaveScreen();
  document.title = "Sign in · helmrunner";
  document.body.replaceChildren();
  const sso = await call("GET", "/session/oidc").catch((error) => error);
  if (signal.aborted) return;
  if (sso instanceof Error) return showOutage(sso);
  const form = signInForm({ problem, sso, onSignedIn: showApplication });
  document.body.replaceChildren(form.element);
  form.focus();
}

function showApplication(current) {
  const { user, method } = current;
  const signal = leaveScreen();
  // Only a new document is sure to have nothing left that the former user had loaded or begun.
  if (!belongTo(user)) return location.reload();
  const main = h("main", { tabindex: -1 });
  let isLeaving = false;
  const leave = async () => {
    isLeaving = true; // The streams end with a refusal, which is no news to this window.
    await signOut(current).then(
      () => showSignIn(null),
      (error) => failureToast("You are still signed in", error),
    );
    isLeaving = false;
  };
  const onExpired = ({ detail }) => {
    if (detail.reason === "UserChanged") start();
    else if (!isLeaving) showSignIn(new ApiError(401, detail.message, "SessionEnded"));
  };
  session.addEventListener("expired", onExpired, { signal });
  keepRenewed(current, signal);
  store.start(signal);
  document.body.replaceChildren(
    frame({ user, signOut: method === "cookie" && leave }, main, signal),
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
  if (path === "/sources") return [path, sourcesView];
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
// A page that the browser has kept for the Back button has missed what other windows did.
addEventListener("pageshow", (event) => event.persisted && start());
onOtherWindow((signedIn) =>
  signedIn ? start() : showSignIn("You have signed out in another window."),
);
start();
