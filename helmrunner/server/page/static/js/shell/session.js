// Signs in and out. All windows of a browser share one cookie, so they tell each other of a change.

import { call, inTurn, renew, session } from "../lib/api.js";
import { getShared, setPreference } from "../lib/preferences.js";

const CALLBACK = "/oidc/callback";
const [MIN_RENEW_MS, RETRY_RENEW_MS] = [500, 15_000];
const MAX_PENDING = 5;

const otherWindows = new BroadcastChannel("helmrunner.session");

/** `listener` gets whether someone is signed in now. */
export function onOtherWindow(listener) {
  otherWindows.addEventListener("message", ({ data }) => listener(data.signedIn));
}

async function change(method, path, body) {
  const answer = await inTurn(() => call(method, path, { body }));
  otherWindows.postMessage({ signedIn: method !== "DELETE" });
  return answer;
}

export function signInWithToken(token) {
  return change("POST", "/session", { token });
}

export async function signOut({ provider }) {
  await change("DELETE", "/session");
  // The provider still knows this person, and must not let the next one in as them.
  if (provider) setPreference("ask-again", "true");
}

export async function leaveForProvider() {
  const body = { askAgain: getShared("ask-again") === "true" };
  const { url, state } = await call("POST", "/session/oidc", { body });
  // The address to come back to stays in this browser, so no link can choose it.
  const here = [state, location.pathname + location.search + location.hash];
  setPreference("pending", JSON.stringify([...pending(), here].slice(-MAX_PENDING)));
  location.assign(url);
}

/** Signs in with what the address carries, and takes that out of it. */
export async function signInFromAddress() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token !== null) history.replaceState(null, "", location.pathname + location.search);
  if (token) await signInWithToken(token);
  if (location.pathname !== CALLBACK) return;

  const query = Object.fromEntries(new URLSearchParams(location.search));
  const { state, code, iss, error, error_description: why } = query;
  history.replaceState(null, "", pending().find(([each]) => each === state)?.[1] ?? "/");
  setPreference("pending", JSON.stringify(pending().filter(([each]) => each !== state)));
  const refusal = error && (why ? `${why.slice(0, 200)} (${error})` : error);
  await change("POST", "/session/oidc/callback", { state, code, iss, error: refusal });
  setPreference("ask-again", "");
}

/** Renews single sign-on ahead of time, so that open streams need not start over. */
export function keepRenewed(current, signal) {
  let timer;
  const after = (ms) => {
    clearTimeout(timer);
    if (!signal.aborted) timer = setTimeout(() => renew().catch(() => after(RETRY_RENEW_MS)), ms);
  };
  const plan = ({ renewIn }) => renewIn !== null && after(renewIn * 1000 + MIN_RENEW_MS);
  session.addEventListener("renewed", ({ detail }) => plan(detail), { signal });
  signal.addEventListener("abort", () => clearTimeout(timer));
  plan(current);
}

/** Pairs of a sign-in's `state` and the address at which it began. */
function pending() {
  try {
    return [...new Map(JSON.parse(getShared("pending", "[]")))];
  } catch {
    return [];
  }
}
