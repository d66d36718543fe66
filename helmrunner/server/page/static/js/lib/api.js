// Calls to the server. The token is in a cookie that scripts cannot read, or a proxy adds it.

import { withQuery } from "./router.js";

/** Fires `expired` when the server no longer accepts the sign-in, and `renewed` with a session. */
export const session = new EventTarget();

/** Requests name this user, so that the server refuses them once the cookie is someone else's. */
let shownUser = null;
let renewal = null;

export class ApiError extends Error {
  /** `status` is 0 if there was no answer. */
  constructor(status, message, reason = "") {
    super(message);
    this.status = status;
    this.reason = reason;
  }

  /** Whether the server refuses the sign-in itself. An outage never does. */
  get endsSession() {
    return (this.status === 401 && !this.needsRenewal) || this.reason === "TooManySignIns";
  }

  get needsRenewal() {
    return this.reason === "RenewalDue";
  }
}

export function apiPath({ namespace, name }, rest = "") {
  return `/releases/${encodeURIComponent(namespace)}/${encodeURIComponent(name)}${rest}`;
}

/** Ties this document to one user for good. Returns false if it belongs to another. */
export function belongTo(user) {
  shownUser ??= user;
  return shownUser === user;
}

/** Runs `work` in one window at a time, since a refresh token may work only once. */
export function inTurn(work) {
  return navigator.locks?.request("helmrunner.session", work) ?? work();
}

/** Has the provider vouch for the person again, unless another window has just done that. */
export async function renew() {
  // `keepalive` lets the new cookie arrive even if this window closes.
  const ask = () => call("POST", "/session/oidc/renew", { keepalive: true });
  renewal ??= inTurn(ask).finally(() => (renewal = null));
  session.dispatchEvent(new CustomEvent("renewed", { detail: await renewal }));
}

export async function send(method, path, options) {
  try {
    return await request(method, path, options);
  } catch (error) {
    if (!error.needsRenewal) throw error;
  }
  await renew();
  return request(method, path, options);
}

async function request(method, path, { parameters, body, signal, keepalive } = {}) {
  const isForUser = shownUser !== null && !path.startsWith("/session");
  const headers = {
    "X-Requested-With": "helmrunner",
    ...(isForUser && { "X-Helmrunner-User": encodeURIComponent(shownUser) }),
    ...(body && { "Content-Type": "application/json" }),
  };
  let response;
  try {
    // With its cache, Firefox holds a second window's stream back until the first one's has ended.
    const options = { method, headers, signal, keepalive, cache: "no-store", redirect: "manual" };
    const url = withQuery(`/api/v1${path}`, parameters);
    response = await fetch(url, { ...options, body: JSON.stringify(body) });
  } catch {
    throw new ApiError(0, "the server does not answer");
  }
  if (response.ok) return response;
  if (response.type === "opaqueredirect") {
    throw new ApiError(0, "a proxy redirects the page's requests; reload to sign in there again");
  }
  const details = await response.json().catch(() => null);
  const message =
    details?.message ?? `the server, or a proxy before it, answered ${response.status}`;
  throw apiError({ code: response.status, message, reason: details?.reason });
}

/** The error for a body of the server's. */
export function apiError({ code, message, reason }) {
  const error = new ApiError(code, message, reason);
  if (error.endsSession) session.dispatchEvent(new CustomEvent("expired", { detail: error }));
  return error;
}

export async function call(method, path, options) {
  const response = await send(method, path, options);
  if (response.status === 204) return null;
  return response.json().catch(() => {
    throw new ApiError(0, "the server's answer was cut off, or is not JSON");
  });
}
