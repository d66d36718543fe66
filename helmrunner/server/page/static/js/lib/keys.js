// Keyboard shortcuts. They are off while the user types in a field, or a dialog is open.

/** `bindings` maps an `event.key` to a function, which returns false to leave the key alone. */
export function bindKeys(bindings, signal) {
  const handle = (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.defaultPrevented) return;
    if (event.target.closest("input:not([type=checkbox]), select, textarea")) return;
    if (document.querySelector("dialog[open]") || !Object.hasOwn(bindings, event.key)) return;
    if (bindings[event.key](event) !== false) event.preventDefault();
  };
  document.addEventListener("keydown", handle, { signal });
}

/** Bindings that move the focus through whatever `selector` finds in `parent`. */
export function stepKeys(parent, selector) {
  const step = (by) => (event) => {
    const items = [...parent.querySelectorAll(selector)];
    const at = items.indexOf(document.activeElement);
    // Until an item has the focus, the arrows scroll as usual.
    if (at < 0 && event.key.startsWith("Arrow")) return false;
    items[Math.max(0, Math.min(items.length - 1, at + by))]?.focus();
  };
  return { j: step(1), k: step(-1), ArrowDown: step(1), ArrowUp: step(-1) };
}
