// Line icons on a 16 by 16 grid.

import { svg } from "../lib/dom.js";

const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 0 0 0-12.5";
const PATHS = {
  good: `${RING}M5.4 8.2l1.8 1.8l3.4-3.8`,
  bad: `${RING}M5.9 5.9l4.2 4.2M10.1 5.9l-4.2 4.2`,
  busy: "M14.25 8A6.25 6.25 0 1 1 8 1.75",
  paused: `${RING}M6.5 5.9v4.2M9.5 5.9v4.2`,
  waiting: `${RING}M8 4.75V8l2.2 1.4`,
  unknown: `${RING}M5.5 8h5`,
  info: `${RING}M8 7.5V11M8 5.1v.1`,
  warning:
    "M7.1 2.6L1.7 12a1 1 0 0 0 .9 1.5h10.8a1 1 0 0 0 .9-1.5L8.9 2.6a1 1 0 0 0-1.8 0M8 6.3v2.8M8 11.2v.1",
  check: "M3 8.5l3.2 3.2L13 4.5",
  close: "M4 4l8 8M12 4l-8 8",
  chevron: "M6 3.5L10.5 8L6 12.5",
  up: "M8 13V3M4 7l4-4l4 4",
  down: "M8 3v10M4 9l4 4l4-4",
  search: "M7 2.25a4.75 4.75 0 1 0 0 9.5a4.75 4.75 0 0 0 0-9.5M10.5 10.5L14 14",
  sync: "M2.4 7a5.7 5.7 0 0 1 10.5-2M13.25 2v3.25H10M13.6 9a5.7 5.7 0 0 1-10.5 2M2.75 14v-3.25H6",
  rollback: "M5.5 3L2.5 6l3 3M2.5 6h7.25a3.5 3.5 0 0 1 0 7H6.5",
  terminate:
    "M5 3.5h6A1.5 1.5 0 0 1 12.5 5v6a1.5 1.5 0 0 1-1.5 1.5H5A1.5 1.5 0 0 1 3.5 11V5A1.5 1.5 0 0 1 5 3.5",
  suspend: "M5.5 3.5v9M10.5 3.5v9",
  resume: "M4.75 3v10l8-5z",
  delete: "M2.5 4.25h11M6 4V2.25h4V4M4 4.5l.6 9.25h6.8L12 4.5M6.75 7v4M9.25 7v4",
  lock: "M3.5 7.25h9v6.5h-9zM5.25 7V5a2.75 2.75 0 0 1 5.5 0v2",
  list: "M2.5 4h11M2.5 8h11M2.5 12h11",
  graph:
    "M1.75 6.25h3.5v3.5h-3.5zM10.75 2.25h3.5v3.5h-3.5zM10.75 10.25h3.5v3.5h-3.5zM5.25 8H8M10.75 4H8v8h2.75",
  diff: "M8 2.5v7M4.5 6h7M4.5 13h7",
  events: "M1.5 8h3l2-5l3 10l2-5h3",
  logs: "M3 4.5L6.5 8L3 11.5M8.5 12H13",
  file: "M3.5 1.75h5.5l3.5 3.5v9h-9zM8.75 2v3.5h3.5M6 8.75h4M6 11.25h4",
  box: "M8 1.75l5.5 3v6.5L8 14.25l-5.5-3v-6.5zM2.7 4.9L8 8l5.3-3.1M8 8v6",
  layers: "M8 2l6 3.25L8 8.5L2 5.25zM2 8.25l6 3.25l6-3.25M2 11l6 3.25L14 11",
  network: `${RING}M2 8h12M8 1.75c-3.2 3.3-3.2 9.2 0 12.5M8 1.75c3.2 3.3 3.2 9.2 0 12.5`,
  disk: "M2.75 4c0-2.7 10.5-2.7 10.5 0s-10.5 2.7-10.5 0v8c0 2.7 10.5 2.7 10.5 0V4M2.75 8c0 2.7 10.5 2.7 10.5 0",
  shield: "M8 1.75l5.25 2V8c0 3-2.2 5.2-5.25 6.25C4.95 13.2 2.75 11 2.75 8V3.75z",
  shape: "M8 1.75L14.25 8L8 14.25L1.75 8z",
  copy: "M5.75 5.75h8v8h-8zM10.25 3.5V2.25h-8v8H3.5",
  download: "M8 2.5v8M4.75 7.5L8 10.75l3.25-3.25M3 13.5h10",
  light:
    "M8 5.25a2.75 2.75 0 1 0 0 5.5a2.75 2.75 0 0 0 0-5.5M8 1.25v1.25M8 13.5v1.25M1.25 8H2.5M13.5 8h1.25M3.2 3.2l.9.9M11.9 11.9l.9.9M3.2 12.8l.9-.9M11.9 4.1l.9-.9",
  dark: "M13.6 9.6A6 6 0 1 1 6.4 2.4a5.1 5.1 0 0 0 7.2 7.2",
  system: "M1.75 2.75h12.5v8.5H1.75zM5.5 14h5M8 11.5V14",
  keyboard: "M1.5 3.75h13v8.5h-13zM4.25 6.5h.1M6.75 6.5h.1M9.25 6.5h.1M11.75 6.5h.1M5 9.6h6",
  leave: "M6.5 2.25H2.75v11.5H6.5M10.5 5l3 3l-3 3M13.25 8H6.5",
  offline:
    "M2 2l12 12M1.5 6a10 10 0 0 1 2.2-1.5M7 3.4A9.5 9.5 0 0 1 14.5 6M3.9 8.75a6 6 0 0 1 2.8-1.5M10.8 7.8l1.3.95M8 12.25v.1",
};

export function icon(name) {
  const properties = { viewBox: "0 0 16 16", "aria-hidden": true, class: `icon-${name}` };
  return svg("svg.icon", properties, svg("path", { d: PATHS[name] }));
}

const KINDS = [
  [/^Pod$/, "box"],
  [/^(Deployment|ReplicaSet|StatefulSet|DaemonSet|HelmRelease)$/, "layers"],
  [/Job$/, "waiting"],
  [/^Service$|Ingress|Route$|Gateway|NetworkPolicy/, "network"],
  [/^ConfigMap$/, "file"],
  [/Secret$|Certificate/, "lock"],
  [/Volume|Storage/, "disk"],
  [/Role|ServiceAccount/, "shield"],
];

export function kindIcon(kind) {
  return icon(KINDS.find(([pattern]) => pattern.test(kind))?.[1] ?? "shape");
}
