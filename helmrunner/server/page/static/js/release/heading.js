// The heading of a release: its state, why it fails, and what blocks a change.

import { isFailing } from "../list/filters.js";
import { store } from "../list/store.js";
import { h } from "../lib/dom.js";
import { ago, count, localTimes, sentence, timeIn } from "../lib/format.js";
import { shortBlockedChange } from "../lib/messages.js";
import { withQuery, releasePath } from "../lib/router.js";
import { countdown } from "../rollout/countdown.js";
import { icon } from "../ui/icons.js";
import { message, phrase } from "../ui/message.js";
import { notice, notices } from "../ui/states.js";
import { badge } from "../ui/status.js";
import { isProgressing, objectKey, openRequest, walk, blockedChange, leadersOf } from "./watch.js";

const MAX_CAUSES = 5;
const HOLDS = {
  rollback: "after a rollback",
  revision: "after a sync to another revision",
  local: "after a sync of local files",
  terminate: "after an action was terminated",
};

export function heading(watched, buttons) {
  const { detail, error } = watched;
  const { summary } = detail;
  return [
    h(
      "div.title",
      h("div.toolbar", h("h1", summary.name), badges(summary)),
      h("div.toolbar", { role: "group", "aria-label": "Actions" }, buttons),
    ),
    facts(detail),
    error && !store.error && notice("bad", `This may be out of date: ${error.message}`),
    cause(watched),
    stateNotices(watched),
    notices("plain", detail.notes),
  ];
}

function badges({ status, also, sync, health }) {
  const words = [...new Set([status, ...also, sync])].filter((word) => word !== "Unknown");
  // Prefix these health values with "Objects", or they seem to contradict the release's status.
  const isAmbiguous = ["Progressing", "Suspended", "Missing"].includes(health);
  return [
    words.map((word) => badge(word)),
    ![status, "Unknown"].includes(health) &&
      badge(health, isAmbiguous ? `Objects ${health.toLowerCase()}` : undefined),
  ];
}

function rolloutLink({ namespace, name }, text) {
  return h("a.link", { href: withQuery("/rollouts", { namespace, name }) }, text);
}

function facts(detail) {
  const { summary, revision, helmRelease, inRollout } = detail;
  const leaders = leadersOf(detail);
  const projects = summary.projects.map((project, index) => [
    index > 0 && ", ",
    h("a.link", { href: withQuery("/", { project }) }, project),
  ]);
  const given = {
    Chart: summary.chart ? `${summary.chart} ${summary.version}` : summary.wantedChart,
    "App version": revision?.appVersion,
    Revision: summary.revision,
    Deployed: ago(summary.deployed),
    "Helm release": helmRelease,
    [projects.length > 1 ? "Projects" : "Project"]: projects.length > 0 && projects,
    Rollout: inRollout && rolloutLink(summary, leaders ? `Follows ${leaders}` : "Leads others"),
  };
  return h(
    "dl.facts",
    Object.entries(given).map(([name, value]) => value && h("div", h("dt", name), h("dd", value))),
  );
}

function cause(watched) {
  const { summary, causes, objects, permissions, conditions, hold } = watched.detail;
  const failing = isFailing(summary);
  if (!causes.length || (!failing && blockedChange(watched.detail)?.reason === summary.reason))
    return null;
  const remediated = conditions.find(
    (each) => each.type === "Remediated" && each.status === "True",
  );
  const failed =
    remediated &&
    conditions.find(
      (each) => ["Released", "TestSuccess"].includes(each.type) && each.status === "False",
    );
  // `UpgradeFailed` reads as "Upgrade failed".
  const reason = (failed?.reason ?? summary.reason).replace(
    /(?<=[a-z])[A-Z](?=[a-z])/g,
    (letter) => ` ${letter.toLowerCase()}`,
  );
  const isTerminated = hold?.cause === "terminate" && summary.reason === "HealthCheckCanceled";
  const ofObjects =
    ["Degraded", "Missing"].includes(summary.status) ||
    (!failing && !conditions.some((each) => each.type === "Ready" && each.status === "False"));
  const title = ofObjects
    ? `Some objects are ${summary.health === "Missing" ? "missing" : "unhealthy"}`
    : isTerminated
      ? "Terminated"
      : reason || "Failed";
  const outcome = failed && !ofObjects
    ? remediated.reason.startsWith("Rollback")
      ? ", and was rolled back"
      : ", and was uninstalled"
    : "";
  const degraded = walk(objects).findLast((each) => each.health === "Degraded");
  const link = (text, ...where) => h("a.link", { href: releasePath(watched, ...where) }, text);
  return h(
    "section.cause",
    { class: failing ? "tone-bad" : "tone-warn", "aria-label": "Cause" },
    icon(failing ? "bad" : "warning"),
    h("h2", title + outcome),
    causes.slice(0, MAX_CAUSES).map((text) => h("pre.message", phrase(text))),
    causes.length > MAX_CAUSES &&
      link(`And ${count(causes.length - MAX_CAUSES, "more object")}`, "", { troubled: "true" }),
    h(
      "div.toolbar",
      degraded && link(`${degraded.kind} ${degraded.name}`, "", { object: objectKey(degraded) }),
      degraded?.kind === "Pod" &&
        permissions.logs &&
        link("Its logs", "logs", { pod: degraded.name }),
      link("Warning events", "events", { type: "Warning" }),
      h("span.spacer.wide-only"),
      summary.state === "Stalled" &&
        h("span.muted", "Nothing more is tried until a change or a sync"),
    ),
  );
}

/** Only a rollback's is a Helm revision. The others are versions, commits or digests. */
function heldAt({ cause, revision }) {
  return revision ? `at ${cause === "rollback" ? "revision " : ""}${revision} ` : "";
}

function stateNotices(watched) {
  const { summary, hold, causes, conditions } = watched.detail;
  const request = openRequest(watched.detail);
  const by = ({ by: name }) => (name ? ` by ${name}` : "");
  const waiting = blockedChange(watched.detail);
  const verifying = conditions.find((each) => each.type === "Verified" && each.status === "Unknown");
  const timeLeft = ({ message: text }) => timeIn(text) && [" (", countdown(timeIn(text)), ")"];
  const strong = (text) => h("strong", `${text} `);
  return [
    request &&
      notice(
        "busy",
        strong(`${sentence(`${request.operation} requested`)}${by(request)}.`),
        "Waiting for the outcome.",
      ),
    summary.state === "Deleting" &&
      notice(
        "busy",
        strong("Being deleted."),
        "It is gone once the controller has finished with it.",
      ),
    ["Progressing", "Waiting"].includes(summary.status) &&
      !causes.includes(summary.message) &&
      !(waiting && summary.status === "Waiting") &&
      notice("busy", message(summary.state === "Progressing" ? summary.message : summary.cause)),
    summary.state === "Suspended" &&
      notice(
        "paused",
        strong("Suspended."),
        isProgressing(watched.detail)
          ? "The action that had begun runs to its end; Terminate stops it. Nothing more is released until it is resumed."
          : "Nothing is released or corrected until it is resumed.",
      ),
    hold &&
      notice(
        "warn",
        strong(`Held ${heldAt(hold)}${HOLDS[hold.cause]}${by(hold)}.`),
        "The hold ends with a sync, or when the spec, the chart or the values change.",
      ),
    verifying &&
      notice(
        "plain",
        strong("The upgrade is being verified."),
        localTimes(verifying.message),
        timeLeft(verifying),
        ".",
      ),
    waiting &&
      notice(
        "warn",
        strong("A change is waiting."),
        localTimes(shortBlockedChange(waiting.message)),
        timeLeft(waiting),
        ". ",
        h("a.link", { href: releasePath(watched, "diff") }, "See the diff"),
        waiting.reason === "AwaitingLeaders" && [" · ", rolloutLink(summary, "See the rollout")],
      ),
  ];
}
