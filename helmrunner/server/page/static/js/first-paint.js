// Sets the theme. It is not a module, so it runs before the first paint and nothing flashes.
try {
  document.documentElement.dataset.theme = localStorage.getItem("helmrunner.theme") ?? "system";
} catch {
  // Storage is turned off, so the system's theme applies.
}
