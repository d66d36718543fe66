"""It would fail: writes that the API server refuses, and renders that Helm refuses."""

import re
from collections.abc import Iterator, Sequence

from helmrunner.kube import errors
from helmrunner.masking import api_errors
from helmrunner.preview.findings import Finding, Severity, data
from helmrunner.preview.findings.transition import Transition
from helmrunner.release.objects import immutability
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.release.values.paths import spelt

REFUSED = "ObjectRefused"
TEMPLATE_FAILS = "TemplateFails"

_SCHEMA = "values don't meet the specifications of the schema"
_SCHEMA_LINE = re.compile(r"^(?:([\w.-]+):|\s*- at '(.*?)': (.*))$", re.MULTILINE)
_PROPERTIES = re.compile(r"(missing|additional) propert(?:y|ies) ('.*')")
_WRONG_TYPE = re.compile(r"got \w+, want \w+(?: or \w+)*")
_MOST_VALUES = 20
_KUBE_VERSION = re.compile(
    r"requires kubeVersion: (.+?) which is incompatible with Kubernetes (\S+)"
)
_TEMPLATE = re.compile(r"execution error at \(([^\s():]+)")
_NOT_THE_OBJECT = re.compile(r"attempting to grant RBAC permissions|not found|was found")
"""A 403 for the reader's rights, or for a Pod's account or class, which the release may add."""


def of(transitions: Sequence[Transition]) -> Iterator[Finding]:
    for each in transitions:
        if each.immutable and not each.recreated:
            cause = immutability.describe_fields(each.immutable)
            yield each.finding("ImmutableField", Severity.CRITICAL, f"cannot change, as {cause}")
        elif each.immutable and not data.holds_data(each):
            effect = f"is deleted and created again {each.recreated}"
            yield each.finding("ObjectRecreated", Severity.WARNING, effect)


def is_refusal(error: errors.ApiError) -> bool:
    """Whether a dry run failed for the object itself. Quotas and built-in admission answer 403."""
    if error.denied or error.malformed or error.status.get("code") in (400, 422):
        return True
    is_admission = isinstance(error, errors.Forbidden) and " is forbidden: " in str(error)
    is_other = api_errors.quoted_right(str(error)) or _NOT_THE_OBJECT.search(str(error))
    return is_admission and not is_other


def may_be_for_a_value(error: str) -> bool:
    """Whether a render failed in a way that a value under an outdated key may explain."""
    return _SCHEMA in error or bool(_TEMPLATE.search(error))


def refused(id_: ObjectId, cause: str) -> Finding:
    message = f"{id_} cannot be applied: {cause.removesuffix('.')}."
    return Finding(REFUSED, Severity.CRITICAL, message, id_)


def not_compared(what: str) -> Finding:
    """For a diff that lacks one side, and so must pass no gate."""
    return Finding("NotCompared", Severity.CRITICAL, f"{what}, so its risks are unknown.")


def unknown_effect() -> Finding:
    message = "An encrypted or secret input changes, whose effect these findings do not cover."
    return Finding("UnknownEffect", Severity.WARNING, message)


def of_render(error: str) -> tuple[Finding, ...]:
    """What a failed render's error says of the chart and the values. `error` must be masked."""
    if _SCHEMA in error:
        whole = Finding("ValuesSchema", Severity.CRITICAL, "The chart's schema refuses the values.")
        return tuple(dict.fromkeys(_of_schema(error)))[:_MOST_VALUES] or (whole,)
    if found := _KUBE_VERSION.search(error):
        message = f"The chart's kubeVersion {found[1]} excludes Kubernetes {found[2]}."
        return (Finding("KubeVersion", Severity.CRITICAL, message),)
    if found := _TEMPLATE.search(error):
        message = f"The chart refuses to render, with `fail` or `required` in {found[1]}."
        return (Finding(TEMPLATE_FAILS, Severity.CRITICAL, message),)
    return ()


def of_upgrade_render(error: str, *, certain: bool = False) -> Iterator[Finding]:
    """Without `certain`, the made-up answers to `lookup` may be what the chart refuses."""
    if found := _TEMPLATE.search(error):
        verb = "refuses" if certain else "may refuse"
        message = f"The chart {verb} an upgrade, with `fail` or `required` in {found[1]}."
        yield Finding(TEMPLATE_FAILS, Severity.CRITICAL if certain else Severity.WARNING, message)


def _of_schema(error: str) -> Iterator[Finding]:
    chart = ""
    for heading, pointer, cause in _SCHEMA_LINE.findall(error):
        chart = heading or chart
        if heading or cause.endswith(("failed", "none matched")):  # The causes follow.
            continue
        path = [part.replace("~1", "/").replace("~0", "~") for part in pointer.split("/")[1:]]
        # Other causes may quote the value.
        paths, verb, detail = [path], "refuses", f" ({cause})" * bool(_WRONG_TYPE.fullmatch(cause))
        if found := _PROPERTIES.match(cause):
            paths = [[*path, name] for name in re.findall("'(.*?)'", found[2])]
            verb = "requires" if found[1] == "missing" else "does not know"
        for keys in paths:
            # A pointer does not tell an index from a key, but the values themselves are a map.
            value = spelt((*keys[:1], *(int(k) if k.isdecimal() else k for k in keys[1:])))
            subject = f"the value {value}" if value else "the values"
            message = f"The schema of chart {chart} {verb} {subject}{detail}."
            yield Finding("ValuesSchema", Severity.CRITICAL, message, value=value)
