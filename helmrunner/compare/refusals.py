"""The API server's objections, without the values that it quotes."""

import re

from helmrunner.api.resources import Object
from helmrunner.compare import desired
from helmrunner.kube import errors
from helmrunner.release import immutability, redaction
from helmrunner.release.manifest import ObjectId
from helmrunner.release.values import Values

_LONGEST = 500
_MISSING_RIGHT = re.compile(r'User "[^"]*" cannot \w+ resource "[^"]*"')
_KINDS_OF_CAUSE = {"FieldValueRequired": "is required", "FieldValueForbidden": "is forbidden"}


def describe(error: errors.KubeError, id_: ObjectId, values: Values) -> str:
    if not isinstance(error, errors.ApiError):
        return str(error)
    if right := _MISSING_RIGHT.search(str(error)):
        return right[0]
    causes = (error.status.get("details") or {}).get("causes") or []
    if named := [_cause(cause) for cause in causes if cause.get("field")]:
        return f"the server refuses it: {', '.join(dict.fromkeys(named))}"[:_LONGEST]
    if desired.is_secret(id_):
        # A webhook may quote the data in any form, so none of its words are passed on.
        return f"the server answered {error.code} {error.reason}".strip()
    text = redaction.redact(str(error), values, keep=(id_.name, id_.namespace))
    return " ".join(text.split())[:_LONGEST]


def _cause(cause: Object) -> str:
    if immutability.is_cause(cause):
        return f"{cause['field']} is immutable"
    return f"{cause['field']} {_KINDS_OF_CAUSE.get(cause.get('reason', ''), 'is invalid')}"
