// Calls to the server. The token is in a cookie that scripts cannot read, or a proxy adds it.

import { withQuery } from "./router.js";

/** Fires `expired` when the server no longer accepts the sign-in. */
export const session = new EventTarget();

export class ApiError extends Error {
  /** `status` is 0 if there was no answer. */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export function apiPath({ namespace, name }, rest = "") {
  return `/releases/${encodeURIComponent(namespace)}/${encodeURIComponent(name)}${rest}`;
}

export async function send(method, path, { parameters, body, signal } = {}) {
  const headers = {
    "X-Requested-With": "helmrunner",
    ...(body && { "Content-Type": "application/json" }),
  };
  let response;
  try {
    const options = { method, headers, signal, body: JSON.stringify(body), redirect: "manual" };
    response = await fetch(withQuery(`/api/v1${path}`, parameters), options);
  } catch {
    throw new ApiError(0, "the server does not answer");
  }
  if (response.ok) return response;
  if (response.type === "opaqueredirect") {
    throw new ApiError(0, "a proxy redirects the page's requests; reload to sign in there again");
  }
  const details = await response.json().catch(() => null);
  throw apiError(
    path,
    response.status,
    details?.message ?? `the server, or a proxy before it, answered ${response.status}`,
  );
}

export function apiError(path, status, message) {
  const error = new ApiError(status, message);
  if (status === 401 && path !== "/session")
    session.dispatchEvent(new CustomEvent("expired", { detail: error }));
  return error;
}

export async function call(method, path, options) {
  const response = await send(method, path, options);
  if (response.status === 204) return null;
  return response.json().catch(() => {
    throw new ApiError(0, "the server's answer was cut off, or is not JSON");
  });
}
