// A drawer about one object of the tree: its health, its events and its manifest.

import { h, patch } from "../lib/dom.js";
import { sentence } from "../lib/format.js";
import { query, setQuery, releasePath } from "../lib/router.js";
import { yamlBlock } from "../ui/code.js";
import { copyButton } from "../ui/controls.js";
import { dialogHeader, openDialog } from "../ui/dialog.js";
import { icon } from "../ui/icons.js";
import { load, notice } from "../ui/states.js";
import { badge } from "../ui/status.js";
import { eventFeed } from "./events.js";
import { objectKey, walk } from "./watch.js";

/** Returns a function that makes the drawer show the object with a key, or none. */
export function objectDrawer(watched, signal, actions) {
  let open = null;
  return (key) => {
    if (open && open.key !== key) open.close();
    if (key && !open) {
      open = { key, ...drawer(watched, key, signal, actions) };
      open.signal.addEventListener("abort", () => {
        open = null;
        if (!signal.aborted && query().object === key) setQuery({ object: "" });
      });
    }
    open?.update();
  };
}

function drawer(watched, key, parent, actions) {
  const [kind, namespace = "", name = ""] = key.split("/");
  const find = () => walk(watched.detail.objects).find((each) => objectKey(each) === key);
  const [state, body] = [h("div.stack"), h("div.stack")];
  const header = dialogHeader(name, namespace ? `${kind} in ${namespace}` : kind);
  const { close, signal } = openDialog(
    { label: `${kind} ${name}`, kind: "drawer", signal: parent },
    header,
    h("div.dialog-body", body),
  );
  const events = eventFeed(watched, { kind, objectNamespace: namespace, objectName: name }, signal);
  body.append(state, h("h3", "Events"), events.element);

  // Only top-level objects have a manifest, not owned ones such as Pods.
  if (watched.detail.permissions.manifests && watched.detail.objects.includes(find())) {
    const manifest = h("div.card");
    body.append(h("h3", "Manifest"), manifest);
    const fetch = () =>
      watched.call("GET", "/manifests", { parameters: { hooks: find()?.hook }, signal });
    load(manifest, fetch, (all) => manifestOf(all, { kind, namespace, name }), signal);
  }

  function update() {
    const node = find();
    if (!node)
      return patch(
        state,
        notice("plain", "This object is not, or no longer, part of the release."),
      );
    const isPod = kind === "Pod" && node.apiVersion === "v1";
    const link = (symbol, text, ...where) =>
      h("a.button", { href: releasePath(watched, ...where) }, icon(symbol), text);
    patch(
      state,
      h(
        "div.toolbar",
        [node.health, node.sync].filter(Boolean).map((word) => badge(word)),
        h("span.spacer"),
        node.sync === "OutOfSync" && link("diff", "Diff", "diff"),
        isPod && [
          link("logs", "Logs", "logs", { pod: name }),
          actions.deletePodButton(node, close),
        ],
      ),
      node.message && notice(node.health === "Degraded" ? "bad" : "plain", sentence(node.message)),
    );
  }
  return { close, signal, update };
}

function manifestOf({ objects, yaml, revision }, wanted) {
  // A line of a block scalar is indented, so this splits only between documents.
  const documents = yaml.split(/^---\n/m).filter(Boolean);
  const isWanted = ({ kind, metadata }) =>
    kind === wanted.kind &&
    metadata.name === wanted.name &&
    (!wanted.namespace || (metadata.namespace || wanted.namespace) === wanted.namespace);
  const text = documents[objects.findIndex(isWanted)];
  if (!text) return h("p.object-heading.muted", `Revision ${revision} has no manifest for it.`);
  return [
    h(
      "div.list-head.toolbar",
      h("span.spacer", `As stored in revision ${revision}`),
      copyButton("Copy the manifest", text),
    ),
    yamlBlock(text),
  ];
}
