// The ways to sign in: the provider, if the server has one, and a pasted token.

import { h, patch } from "../lib/dom.js";
import { icon } from "../ui/icons.js";
import { message } from "../ui/message.js";
import { notice } from "../ui/states.js";
import { leaveForProvider, signInWithToken } from "./session.js";

/**
 * `problem` is the error that has ended or failed an earlier sign-in, or a text that only informs.
 * `sso` is the server's answer about single sign-on.
 */
export function signInForm({ problem, sso, onSignedIn }) {
  const problemBox = h("div.stack", { role: "alert" });
  const show = (found) => patch(problemBox, found && explain(found));
  // A button keeps the focus while it waits, which `disabled` would take from it.
  const attempt = async (button, work) => {
    if (button.ariaBusy === "true") return;
    button.ariaBusy = "true";
    show(null);
    await work().catch(show);
    button.ariaBusy = null;
  };

  // The input has no name, so that even a submitted form puts no token in a URL.
  const input = h("input.field.mono", { type: "password", required: true, autocomplete: "off" });
  const submit = h("button.button", { class: !sso.enabled && "primary" }, "Sign in");
  const onsubmit = async (event) => {
    event.preventDefault();
    await attempt(submit, async () => onSignedIn(await signInWithToken(input.value)));
    input.select();
  };
  const form = h("form.stack", { onsubmit }, h("label", "Bearer token", input), submit);
  const hint = ["For a ServiceAccount's token:", h("code", "kubectl create token NAME")];
  const ways = sso.enabled
    ? [providerButton(sso, attempt), otherWay(form, hint, input)]
    : [form, h("footer", hint, "Or open the link that the server has printed.")];
  const advice = sso.enabled
    ? "Use your organization's account."
    : "Use a token that your cluster accepts.";

  show(problem);
  const element = h(
    "main.sign-in",
    h(
      "div.card.stack",
      h("img", { src: "/static/logo.svg", alt: "", width: 36, height: 36 }),
      h("h1", "Sign in to helmrunner"),
      h("p.muted", `${advice} Kubernetes decides what you may see and do.`),
      problemBox,
      ways,
    ),
  );
  return { element, focus: () => (sso.enabled ? ways[0] : input).focus() };
}

function providerButton({ provider, url }, attempt) {
  // The provider sends the browser back to one address only, which needs the attempt's cookie.
  if (url && url !== location.origin) {
    const href = url + location.pathname + location.search;
    return h("a.button.primary", { href }, h("span.clip", `Sign in at ${new URL(url).host}`));
  }
  const button = h(
    "button.button.primary",
    { onclick: () => attempt(button, leaveForProvider), title: provider },
    h("span.clip", `Continue with ${provider}`),
  );
  return button;
}

function otherWay(form, hint, input) {
  return h(
    "footer",
    h(
      "details",
      { ontoggle: (event) => event.target.open && input.focus() },
      h("summary", "Use a token instead", icon("chevron")),
      form,
      h("p", hint),
    ),
  );
}

function explain(problem) {
  if (typeof problem === "string") return notice("plain", problem);
  const isOutage = problem.status === 0 || problem.status >= 500;
  const [tone, title] = isOutage
    ? ["warn", "Your sign-in could not be checked"]
    : problem.reason === "SessionEnded"
      ? ["plain", "Your session has ended"]
      : ["bad", "You are not signed in"];
  return notice(tone, h("strong", title), h("p", message(problem.message)));
}
