"""New admission webhooks."""

from collections.abc import Iterator, Sequence

from helmrunner.preview.findings import Finding, Severity
from helmrunner.preview.findings.transition import Transition, maps_at, texts_at
from helmrunner.repository.cluster import listed

_GROUP = "admissionregistration.k8s.io"
_VERBS = {"MutatingWebhookConfiguration": "change", "ValidatingWebhookConfiguration": "refuse"}


def of(transitions: Sequence[Transition]) -> Iterator[Finding]:
    own = [each for each in transitions if each.is_a(_GROUP, *_VERBS)]
    # A webhook is not new for moving to another configuration.
    known = {(e.id.kind, str(w.get("name"))) for e in own for w in maps_at(e.before, "webhooks")}
    for each in own:
        hooks = maps_at(each.after, "webhooks")
        if new := [w for w in hooks if (each.id.kind, str(w.get("name"))) not in known]:
            rules = (rule for webhook in new for rule in maps_at(webhook, "rules"))
            resources = sorted({name for rule in rules for name in texts_at(rule, "resources")})
            names = listed([str(webhook.get("name")) for webhook in new])
            effect = f"adds the webhook {names}, which can {_VERBS[each.id.kind]} requests"
            effect += f" for {listed(resources)}" if resources else ""
            yield each.finding("NewWebhook", Severity.WARNING, effect)
