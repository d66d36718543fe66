// Not a module, so that it runs before anything is drawn and the other theme never flashes.
try {
  document.documentElement.dataset.theme = localStorage.getItem("helmrunner.theme") ?? "system";
} catch {
  // Storage is turned off, so the system's theme applies.
}
