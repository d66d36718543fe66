// Builds and updates elements. Strings only ever become text nodes or attribute values.

const SVG = "http://www.w3.org/2000/svg";
const handlers = new WeakMap();

/** `h("a.button.small", {href, onclick}, "text", child)`. The properties may be left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElement(tag), classes, rest);
}

export function svg(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElementNS(SVG, tag), classes, rest);
}

function fill(element, classes, rest) {
  const { class: more, style, ...given } = rest[0]?.constructor === Object ? rest.shift() : {};
  const names = [...classes, more].flat().filter(Boolean).join(" ");
  if (names) element.setAttribute("class", names);
  // The content security policy refuses a style attribute, but not the object model.
  for (const [name, value] of Object.entries(style ?? {})) element.style.setProperty(name, value);
  const listeners = {};
  for (const [name, value] of Object.entries(given)) {
    if (name.startsWith("on")) listeners[name] = value;
    else if (typeof value === "boolean" && !name.startsWith("aria-"))
      element.toggleAttribute(name, value);
    else if (value != null) element.setAttribute(name, value);
  }
  listen(element, listeners);
  for (const child of nodes(rest)) element.append(child);
  return element;
}

function listen(element, listeners) {
  for (const name in handlers.get(element)) element[name] = null;
  handlers.set(element, listeners);
  Object.assign(element, listeners);
}

function nodes(children) {
  return children
    .flat(Infinity)
    .filter((child) => child != null && child !== false && child !== "")
    .map((child) => (child instanceof Node ? child : document.createTextNode(child)));
}

/**
 * Makes `parent` look as if it held `children`, but keeps the nodes that it has where it can, so
 * that a live update disturbs neither focus, selection nor scrolling. Rows name a `data-key`.
 */
export function patch(parent, ...children) {
  const focused = document.activeElement;
  reconcile(parent, nodes(children));
  if (focused?.isConnected && focused !== document.activeElement)
    focused.focus({ preventScroll: true });
}

function reconcile(parent, wanted) {
  const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;
  const spare = Map.groupBy(parent.childNodes, identity);
  const result = wanted.map((node) => {
    const existing = spare.get(identity(node))?.shift();
    return existing ? update(existing, node) : node;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const node of result) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function update(node, model) {
  if (node.nodeType === Node.TEXT_NODE) {
    if (node.data !== model.data) node.data = model.data;
    return node;
  }
  for (const name of new Set([...node.getAttributeNames(), ...model.getAttributeNames()])) {
    const value = model.getAttribute(name);
    // Leave `open` alone, since the user opens and closes a <details>.
    if (name === "open" || value === node.getAttribute(name)) continue;
    if (name === "style") node.style.cssText = model.style.cssText;
    else if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  listen(node, handlers.get(model));
  const [choice, checked] = [model.value, model.checked];
  reconcile(node, [...model.childNodes]);
  if (node instanceof HTMLSelectElement) node.value = choice;
  if (node instanceof HTMLInputElement) node.checked = checked;
  return node;
}
