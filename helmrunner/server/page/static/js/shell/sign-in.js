// The form for a pasted token.

import { call } from "../lib/api.js";
import { h, patch } from "../lib/dom.js";
import { sentence } from "../lib/format.js";
import { notice } from "../ui/states.js";

/** `problem` says why an earlier sign-in has ended or failed. */
export function signInForm(problem, onSignedIn) {
  const trouble = h("div.stack", { role: "alert" });
  const complain = (text) => patch(trouble, text && notice("bad", sentence(text)));
  // It has no name, so that even a form that is somehow submitted puts no token in an address.
  const input = h("input.field.mono", { type: "password", required: true, autocomplete: "off" });
  const button = h("button.button.primary", "Sign in");
  const onsubmit = async (event) => {
    event.preventDefault();
    button.disabled = true;
    try {
      onSignedIn(await call("POST", "/session", { body: { token: input.value } }));
    } catch (error) {
      complain(error.message);
      button.disabled = false;
      input.select();
    }
  };
  complain(problem);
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
      trouble,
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
