"""Reads the `Status` of a refused request: who refused it, and for which fields."""

import re

from helmrunner.api.resources import Object

_BY_WEBHOOK = r'admission webhook \\?"[^"]*" denied the request'
_DENIAL = re.compile(rf"{_BY_WEBHOOK}|ValidatingAdmissionPolicy '[^']*' .*?denied request")
_QUOTED_VALUE = re.compile(r'(?<=^Invalid value: )(?:"(?:[^"\\]|\\.)*"|[^"].*[}\])])(?=: )')
_LONGEST_VALUE = 200
_LONGEST_CAUSES = 8


def is_denial(status: Object) -> bool:
    """Whether an admission webhook or policy refused, rather than the server's validation.

    A webhook chooses its code, reason and causes, but the server writes the start of the message.
    A policy's denial has a cause with neither field nor type.
    """
    if re.match(_BY_WEBHOOK, str(status.get("message"))):
        return True
    bare = any(not cause.get("field") and not cause.get("reason") for cause in _causes(status))
    return bare and status.get("code") in (401, 403, 413, 422)


def quotes_denial(text: str) -> bool:
    """Whether a text quotes an admission denial, as Helm's output does."""
    return _DENIAL.search(text) is not None


def field_causes(status: Object) -> list[Object]:
    """The causes that the server's own validation found. It is empty for any other refusal."""
    if status.get("reason") != "Invalid" or is_denial(status):
        return []
    return [cause for cause in _causes(status) if cause.get("reason")]


def details(status: Object) -> Object:
    found = status.get("details")
    return found if isinstance(found, dict) else {}


def message(status: Object) -> str:
    """The server's message, without long values such as a Pod template.

    A value is dropped whole or not at all, so that a secret is never cut before it is masked.
    """
    said = [f"{cause.get('field', '')}: {_abridged(cause)}" for cause in field_causes(status)]
    if not said:
        return str(status.get("message") or "")
    said = [each.removeprefix("<nil>").removeprefix(": ") for each in dict.fromkeys(said)]
    more = [f"and {len(said) - _LONGEST_CAUSES} more"] if len(said) > _LONGEST_CAUSES else []
    return ", ".join([*said[:_LONGEST_CAUSES], *more])


def _abridged(cause: Object) -> str:
    # Further lines are a diff of two Pod specs.
    line = str(cause.get("message", "")).partition("\n")[0]
    return _QUOTED_VALUE.sub(lambda m: m[0] if len(m[0]) <= _LONGEST_VALUE else "...", line)


def _causes(status: Object) -> list[Object]:
    return [cause for cause in details(status).get("causes") or () if isinstance(cause, dict)]
