// Client-side routing. The URL has all of a view's state, so it can be linked to and reloaded.

const changes = new EventTarget();

export function onNavigate(listener, signal) {
  changes.addEventListener("change", listener, { signal });
}

export function query() {
  return Object.fromEntries(new URLSearchParams(location.search));
}

/** A path with those of `parameters` that have a value. */
export function withQuery(path, parameters = {}) {
  const given = Object.entries(parameters).filter(([, value]) => value);
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

export function releasePath({ namespace, name }, tab = "", parameters = {}) {
  const parts = [namespace, name, tab].filter(Boolean).map(encodeURIComponent);
  return withQuery(`/releases/${parts.join("/")}`, parameters);
}

/** The current URL, with some parameters changed. */
export function currentUrl(parameters) {
  return withQuery(location.pathname, { ...query(), ...parameters });
}

export function go(url, { replace = false } = {}) {
  if (replace || url === location.pathname + location.search) {
    history.replaceState(history.state, "", url);
  } else {
    const leaves = !url.startsWith(`${location.pathname}?`) && url !== location.pathname;
    history.replaceState({ scroll: scrollY }, "");
    history.pushState(null, "", url);
    if (leaves) scrollTo(0, 0);
  }
  changes.dispatchEvent(new Event("change"));
}

/** Changes parameters without adding a step to the browser's history. */
export function setQuery(parameters) {
  go(currentUrl(parameters), { replace: true });
}

addEventListener("popstate", () => {
  changes.dispatchEvent(new Event("change"));
  if (history.state?.scroll) scrollTo(0, history.state.scroll);
});

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href]");
  const modified = event.button || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey;
  if (!link || modified || event.defaultPrevented || link.target || link.download) return;
  if (link.origin !== location.origin) return;
  event.preventDefault();
  go(link.pathname + link.search);
});
