// Names a source, and links to it and to its releases.

import { withQuery } from "../lib/router.js";

export function refOf({ kind, namespace, name }) {
  return `${kind}/${namespace}/${name}`;
}

export function sourcePath(ref) {
  return withQuery("/sources", { source: ref });
}

/** The sources that its releases name: itself, and those that are made from it. */
export function namedAs(source) {
  return [refOf(source), ...source.via];
}

export function releasesPath(source) {
  return withQuery("/", { source: namedAs(source).join(",") });
}
