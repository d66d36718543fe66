"""Values that a chart generates on each render, and that an upgrade therefore replaces."""

import base64
import contextlib
import re
from collections.abc import Iterator, Sequence
from typing import Any

from helmrunner.masking import passwords
from helmrunner.preview.findings import Finding, Severity, workloads
from helmrunner.preview.findings.transition import Transition, at
from helmrunner.release.objects import fields, secret_data
from helmrunner.repository.cluster import listed

# A salted hash or a time differs on each render, though no password does.
_NO_PASSWORD = re.compile(r"(?:[^\s:]+:)?\$2[aby]\$\d\d\$\S+|\d{4}-\d\d-\d\d(?:[T ][\w:.+= -]+)?")
_PEM = "-----BEGIN "


def of(each: Transition, pointers: Sequence[str], *, certain: bool = True) -> Iterator[Finding]:
    """For an object with generated fields. Without `certain`, the chart may keep them."""
    paths = [fields.parse(pointer) for pointer in pointers]
    if certain and any(path[:2] == ("spec", "template") for path in paths):
        yield from workloads.restarts(each, "its Pod template has a generated value")
    if not (each.before and each.after and each.is_a("", "Secret", "ConfigMap")):
        return
    keys = {path[1] for path in paths if len(path) == 2 and path[0] in ("data", "stringData")}
    texts = {key: _text(each, key) for key in sorted(keys & secret_data.keys(each.before))}
    if each.id.kind == "ConfigMap":
        texts = {key: text for key, text in texts.items() if any(passwords.in_values({key: text}))}
    certificates = [key for key, text in texts.items() if text.startswith(_PEM)]
    others = [k for k, t in texts.items() if not (k in certificates or _NO_PASSWORD.fullmatch(t))]
    doubt = "" if certain else ", unless the chart's lookup keeps it"
    if others:
        effect = (
            f"gets a newly generated value for {listed(others)}, and the old one is lost{doubt}"
        )
        severity = Severity.CRITICAL if certain else Severity.WARNING
        yield each.finding("PasswordRegenerated", severity, effect)
    if certificates:
        effect = f"gets a newly generated value for {listed(certificates)}{doubt}"
        yield each.finding("CertificateRegenerated", Severity.INFO, effect)


def _text(each: Transition, key: str) -> str:
    value: Any = at(secret_data.folded(each.after or {}), "data", key)
    if each.id.kind == "Secret":
        with contextlib.suppress(ValueError):
            return base64.b64decode(str(value)).decode().strip()
    return str(value).strip()
