"""Values that a chart generates on each render, and that an upgrade therefore replaces."""

import base64
import contextlib
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from helmrunner.masking import passwords
from helmrunner.preview.findings import Finding, Severity, workloads
from helmrunner.preview.findings.transition import Transition, at, containers, maps_at
from helmrunner.release.objects import fields, secret_data
from helmrunner.repository.cluster import listed

# A salted hash or a time differs on each render, though no password does.
_NO_PASSWORD = re.compile(r"(?:[^\s:]+:)?\$2[aby]\$\d\d\$\S+|\d{4}-\d\d-\d\d(?:[T ][\w:.+= -]+)?")
_PEM = "-----BEGIN "
_KIND = "PasswordRegenerated"


def of(
    each: Transition, pointers: Sequence[str], deleted: Collection[str], *, certain: bool = True
) -> Iterator[Finding]:
    """For an object with generated fields. Without `certain`, the chart may keep them.

    `deleted` has the keys of the Secrets that the change deletes.
    """
    paths = [fields.parse(pointer) for pointer in pointers]
    if certain and any(path[:2] == ("spec", "template") for path in paths):
        yield from workloads.restarts(each, "its Pod template has a generated value")
    texts, dropped = {}, []
    if each.after and each.is_a("", "Secret", "ConfigMap"):
        keys = {path[1] for path in paths if len(path) == 2 and path[0] in ("data", "stringData")}
        texts = {key: _text(each, key) for key in sorted(keys)}
    had = secret_data.keys(each.before or {})
    if each.id.kind == "ConfigMap":
        texts = {key: text for key, text in texts.items() if any(passwords.in_values({key: text}))}
    elif texts:
        dropped = sorted(map(str, had - secret_data.keys(each.after or {})))
        had = {*had, *deleted}
    certificates = [key for key, text in texts.items() if text.startswith(_PEM)]
    others = [k for k, t in texts.items() if not (k in certificates or _NO_PASSWORD.fullmatch(t))]
    doubt = "" if certain else ", unless the chart's lookup keeps it"
    if lost := [*(key for key in others if key in had), *_variables(each, paths)]:
        effect = f"gets a newly generated value for {listed(lost)}, and the old one is lost{doubt}"
        yield each.finding(_KIND, Severity.CRITICAL if certain else Severity.WARNING, effect)
    if dropped and (new := [key for key in others if key not in had]):
        effect = f"loses {listed(dropped)}, and gets a newly generated value for {listed(new)}"
        yield each.finding(_KIND, Severity.WARNING, effect + doubt)
    if replaced := [key for key in certificates if key in had]:
        effect = f"gets a newly generated value for {listed(replaced)}{doubt}"
        yield each.finding("CertificateRegenerated", Severity.INFO, effect)


def _variables(each: Transition, paths: Sequence[fields.Path]) -> list[str]:
    """The generated variables that a workload had before, and whose names suggest a password."""
    had = {str(e.get("name")) for own in containers(each.before) for e in maps_at(own, "env")}
    values = (path for path in paths if path[-3:-2] == ("env",) and path[-1] == "value")
    names = sorted(had & {str(at(each.after, *path[:-1], "name")) for path in values})
    # Any random text looks like a password, also one that only forces a restart.
    return [n for n in names if not each.hook and any(passwords.in_values({n: "a password"}))]


def _text(each: Transition, key: str) -> str:
    value: Any = at(secret_data.folded(each.after or {}), "data", key)
    if each.id.kind == "Secret":
        with contextlib.suppress(ValueError):
            return base64.b64decode(str(value)).decode().strip()
    return str(value).strip()
