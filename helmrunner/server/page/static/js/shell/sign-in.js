// The form for a pasted token.

import { call } from "../lib/api.js";
import { h, patch } from "../lib/dom.js";
import { sentence } from "../lib/format.js";
import { notice } from "../ui/states.js";

/** `problem` says why an earlier sign-in has ended or failed. */
export function signInForm(problem, onSignedIn) {
  const errorBox = h("div.stack", { role: "alert" });
  const showError = (text) => patch(errorBox, text && notice("bad", sentence(text)));
  // The input has no name, so that even a submitted form puts no token in a URL.
  const input = h("input.field.mono", { type: "password", required: true, autocomplete: "off" });
  const button = h("button.button.primary", "Sign in");
  const onsubmit = async (event) => {
    event.preventDefault();
    button.disabled = true;
    try {
      onSignedIn(await call("POST", "/session", { body: { token: input.value } }));
    } catch (error) {
      showError(error.message);
      button.disabled = false;
      input.select();
    }
  };
  showError(problem);
  return h(
    "main.sign-in",
    h(
      "form.card.stack",
      { onsubmit },
      h("img", { src: "/static/logo.svg", alt: "", width: 36, height: 36 }),
      h("h1", "Sign in to helmrunner"),
      h(
        "p.muted",
        "Use a token that your cluster accepts. Kubernetes decides what you may see and do.",
      ),
      errorBox,
      h("label", "Bearer token", input),
      button,
      h(
        "footer",
        "For a ServiceAccount's token:",
        h("code", "kubectl create token NAME"),
        "Or open the link that the server has printed.",
      ),
    ),
  );
}
